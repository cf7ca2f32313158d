# shellcheck shell=bash
# Completes ctl's commands, options, targets and places. `ctl` answers with the rest of each word.
_ctl() {
    local rests rest
    COMPREPLY=()
    if ! rests=$(command ctl completions bash -- "${COMP_LINE:0:COMP_POINT}" 2>/dev/null); then
        compopt -o bashdefault -o default
        return
    fi
    [ -n "$rests" ] || return 0
    while IFS= read -r rest; do
        COMPREPLY+=("$2${rest%%$'\t'*}")
    done <<<"$rests"
    case ${COMPREPLY[0]} in *[/:=]) compopt -o nospace ;; esac
}
complete -F _ctl ctl
