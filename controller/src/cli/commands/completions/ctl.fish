# Completes ctl's commands, options, targets and places. `ctl` answers with the rest of each word.
function __ctl_complete
    set -l word (commandline --current-token --cut-at-cursor | string unescape)
    set -l before (commandline --current-process --tokenize --cut-at-cursor)
    if set -l rests (command ctl completions fish -- $before "$word" 2>/dev/null)
        string join \n -- "$word"$rests
    else
        __fish_complete_path (commandline --current-token --cut-at-cursor)
    end
end
complete --command ctl --no-files --arguments '(__ctl_complete)'
