#compdef ctl
# Completes ctl's commands, options, targets and places. `ctl` answers with the rest of each word.
_ctl() {
    local rests rest word
    local -a unfinished finished
    if ! rests=$(command ctl completions zsh -- "${(@Q)words[1,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null); then
        compset -P '-*='
        _files
        return
    fi
    compset -P '*[/:=]'
    for rest in ${(f)rests}; do
        word=${(Q)PREFIX}${rest%%$'\t'*}
        case $word in
        *[/:=]) unfinished+=($word) ;;
        *) finished+=("${${word//\\/\\\\}//:/\\:}${${rest#*$'\t'}:+:${rest#*$'\t'}}") ;;
        esac
    done
    compadd -S '' -a unfinished
    _describe ctl finished
    (( $#unfinished + $#finished ))
}
if [[ $funcstack[1] == _ctl ]]; then _ctl "$@"; else compdef _ctl ctl; fi
