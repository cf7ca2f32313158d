# shellcheck shell=sh disable=SC2317 # for_each_directory calls functions by name.
# Runs the cached helper, or installs it first. The target's `sh` gets all of this before anything
# else comes on stdin.
#
#   $1  the only directory to use, or empty
#   $2  the helpers on offer, each as CPU:NAME:SIZE:GZIP_SIZE:ZSTD_SIZE
#
# It answers in lines that start with "longreach:", among whatever start-up files have printed.

say() {
    echo
    echo "longreach: $*"
}

# Ours, no link, and writable by nobody else.
is_private() {
    # shellcheck disable=SC3067 # Every sh in use has -O.
    [ -O "$1" ] || return
    case $(ls -ld "$1") in [d-]????-??-?*) ;; *) return 1 ;; esac
}

# From here on the directory is reached as ".", so it does not matter who can write above it.
enter() {
    [ ! -L "$1" ] && cd "$1" 2>/dev/null && is_private .
}

# A helper prints the name that its own content should have.
is_sound() {
    [ -f "$1" ] && is_private "$1" && [ "$("./$1" identify 2>/dev/null </dev/null)" = "$name" ]
}

serve() {
    say ready
    exec "./$name" serve
}

run_cached() {
    [ -f "$1/$name" ] && enter "$1" && is_sound "$name" && serve
}

# Copies exactly $1 bytes, and leaves the channel open.
take() {
    if command -v head >/dev/null; then head -c "$1"; else dd bs=1 count="$1" 2>/dev/null; fi
}

install_in() {
    (umask 077 && mkdir -p "$1") 2>/dev/null || { say tried "$1: cannot be created"; return; }
    enter "$1" || { say tried "$1: is not private to this account"; return; }
    upload=$name.upload-$$
    (umask 077 && : >"$upload") 2>/dev/null || { say tried "$1: is not writable"; return; }

    if command -v zstd >/dev/null; then
        form=zstd length=$zstd_size unpack="zstd -dc"
    elif command -v gzip >/dev/null; then
        form=gzip length=$gzip_size unpack="gzip -dc"
    else
        form=plain length=$size unpack=cat
    fi
    say send "$form" "$cpu"
    # The last `cat` drains what a full disk would leave on the channel.
    if ! take "$length" | ($unpack >"$upload"; stored=$?; cat >/dev/null; exit "$stored"); then
        why="has no room"
    elif chmod 700 "$upload" && is_sound "$upload" && mv -f "$upload" "$name"; then
        serve
    else
        why="does not let programs run"
    fi
    rm -f "$upload"
    cd / && rmdir "$1" 2>/dev/null
    say tried "$1: $why"
}

for_each_directory() {
    case $chosen in
    \~/*) "$1" "$HOME/${chosen#??}/."; return ;;
    ?*) "$1" "$chosen/."; return ;;
    esac
    case ${XDG_CACHE_HOME:-} in
    /*) "$1" "$XDG_CACHE_HOME/longreach" ;;
    *) [ -d "${HOME:-}" ] && "$1" "$HOME/.cache/longreach" ;;
    esac
    for base in "${TMPDIR:-/tmp}" /var/tmp "${XDG_RUNTIME_DIR:-}" /dev/shm; do
        [ -d "$base" ] && "$1" "$base/longreach-helper-${uid:=$(id -u)}"
    done
}

for utility in uname ls mkdir cat chmod mv; do
    command -v "$utility" >/dev/null || { say lacks "$utility"; exit 1; }
done
chosen=$1 uid='' system=$(uname -sm)
for offer in $2; do
    cpu=${offer%%:*} offer=${offer#*:}
    name=${offer%%:*} offer=${offer#*:}
    size=${offer%%:*} offer=${offer#*:}
    gzip_size=${offer%%:*} zstd_size=${offer#*:}
    if [ "$system" = "Linux $cpu" ]; then
        for_each_directory run_cached
        for_each_directory install_in
        say nowhere
        exit 1
    fi
done
say unsupported "$system"
exit 1
