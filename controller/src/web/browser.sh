# shellcheck shell=sh
# Runs the target's Chromium with a fresh profile, and the DevTools protocol on stdin and stdout.

for name in chromium chromium-browser google-chrome google-chrome-stable chrome-headless-shell ''; do
    program=$(command -v "$name") && break
done
[ -n "$name" ] || exit 127

profile=$(mktemp -d) || exit
# Its other processes may still write there for a moment.
trap 'rm -rf "$profile" 2>/dev/null || { sleep 1; rm -rf "$profile"; }' EXIT
trap exit HUP INT TERM

# Chromium refuses to start as root with its sandbox.
[ "$(id -u)" != 0 ] || set -- --no-sandbox "$@"
# The home only has a say where it has certificates to trust.
[ -d "$HOME/.pki" ] || HOME=$profile
# No switch keeps it from asking for accounts and updates, so it is told to ask at a port that it refuses.
XDG_CONFIG_HOME=$profile XDG_CACHE_HOME=$profile TMPDIR=$profile "$program" "$@" \
    --headless --remote-debugging-pipe --user-data-dir="$profile/data" --hide-scrollbars --mute-audio \
    --disable-gpu --disable-quic --disable-dev-shm-usage --no-first-run --no-pings --password-store=basic \
    --disable-background-networking --disable-component-update --disable-sync --disable-default-apps \
    --disable-extensions --disable-breakpad --disable-domain-reliability \
    --disable-features=NetworkTimeServiceQuerying,OptimizationHints,MediaRouter,Translate,AutofillServerCommunication \
    --gaia-url=http://localhost:0/ --component-updater=url-source=http://localhost:0/ \
    about:blank 3<&0 4>&1 </dev/null >&2
