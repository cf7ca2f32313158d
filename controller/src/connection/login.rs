//! OpenSSH master connections.
//!
//! They are started here and not by the `openssh` crate, whose builder overrides the user's
//! `StrictHostKeyChecking` and takes no options of ours.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use longreach_protocol::{Code, Error, Result};
use tokio::net::UnixStream;

use super::{detach, diagnose};
use crate::targets::Route;

/// What the user's config may hold for a login shell, and a connection for Longreach must not.
const OVERRIDES: [&str; 6] = [
    "ControlMaster=yes",
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
    "RequestTTY=no",
    "PermitLocalCommand=no",
    "LogLevel=ERROR",
];

/// `ConnectTimeout` covers neither a jump host nor authentication.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(60);

/// Starts the names of shared logins' sockets.
pub(super) const PREFIX: &str = "login-";

pub(super) fn shared_socket(route: &Route) -> PathBuf {
    route.socket(&format!("{PREFIX}{}", &route.resolved.key[..16]))
}

async fn is_listening(socket: &Path) -> bool {
    UnixStream::connect(socket).await.is_ok()
}

pub(super) async fn is_shared(route: &Route) -> bool {
    is_listening(&shared_socket(route)).await
}

/// The masters that may be running already: that of `connect`, and the user's own.
pub(super) fn existing(route: &Route) -> impl Iterator<Item = PathBuf> {
    std::iter::once(shared_socket(route)).chain(route.resolved.control_path.clone())
}

/// Logs in with prompts allowed, unless that has been done, for later connections to use.
pub(super) async fn share(route: &Route) -> Result<()> {
    for socket in existing(route) {
        if is_listening(&socket).await {
            return Ok(());
        }
    }
    let socket = shared_socket(route);
    std::fs::remove_file(&socket).ok();
    start(route, &socket, route.settings.keep_login(), true).await
}

/// Ends a master with all its channels, and says whether there was one.
pub(super) async fn end(socket: &Path) -> bool {
    let mut exit = tokio::process::Command::new("ssh");
    exit.args(["-F", "/dev/null", "-O", "exit", "-S"]).arg(literal(socket)).arg("unused");
    is_listening(socket).await && exit.output().await.is_ok_and(|output| output.status.success())
}

/// Logs in without any prompt, for one channel. The master ends soon after its last channel,
/// whatever happens to this process.
pub(super) async fn private(route: &Route) -> Result<PathBuf> {
    let name = tempfile::Builder::new()
        .prefix("ssh-")
        .rand_bytes(12)
        .make_in(route.socket(""), |_| Ok(()));
    let socket = name.map_err(|error| Error::io("name a socket", error))?.path().to_owned();
    match tokio::time::timeout(LOGIN_TIMEOUT, start(route, &socket, 10, false)).await {
        Ok(started) => started.map(|()| socket),
        Err(_) => Err(diagnose::unreachable(route, "the login did not end within a minute")),
    }
}

async fn start(route: &Route, socket: &Path, linger: u32, interactive: bool) -> Result<()> {
    // A file, since a pipe would be held open by the master or by its proxy.
    let log = tempfile::Builder::new().prefix("log-").append(true).tempfile_in(route.socket(""));
    let log = log.map_err(|error| Error::io("create a log for ssh", error))?;

    let mut settings: Vec<String> = OVERRIDES.map(Into::into).into();
    settings.push(format!("ControlPersist={linger}"));
    settings.extend((!route.resolved.has_connect_timeout).then(|| "ConnectTimeout=10".into()));
    if !route.resolved.has_keepalive {
        // A count of 0 does nothing without an interval, and with one ends an idle login.
        settings.extend(["ServerAliveInterval=5", "ServerAliveCountMax=3"].map(Into::into));
    }
    settings.extend(route.resolved.default_ciphers.as_deref().and_then(faster_ciphers));
    settings.extend((!interactive).then(|| "BatchMode=yes".into()));
    let mut options =
        vec!["-fN".into(), "-S".into(), literal(socket), "-E".into(), log.path().into()];
    options.extend(settings.into_iter().map(|setting| OsString::from(format!("-o{setting}"))));

    // Only when it is verbose does a lasting master let its proxy say why it failed.
    options.extend((route.resolved.has_proxy && !interactive).then(|| "-v".into()));

    let mut command = route.ssh(&options);
    command.stdout(Stdio::null());
    if !interactive {
        // A jump host's ssh gets none of these options, so it must find no way to prompt either.
        detach(&mut command);
        command.env("SSH_ASKPASS_REQUIRE", "never").env_remove("DISPLAY");
        command.stderr(
            log.as_file().try_clone().map_err(|error| Error::io("create a log for ssh", error))?,
        );
    }
    let status = command
        .status()
        .await
        .map_err(|error| Error::new(Code::Unsupported, format!("cannot run ssh: {error}")))?;
    if status.success() {
        return Ok(());
    }
    Err(diagnose::failed_login(
        route,
        &String::from_utf8_lossy(&std::fs::read(log).unwrap_or_default()),
    ))
}

/// The same ciphers, with AES-GCM first if this processor does it in hardware. ChaCha20, which
/// OpenSSH puts first, then takes half as long again.
fn faster_ciphers(offered: &str) -> Option<String> {
    #[cfg(target_arch = "x86_64")]
    let has_aes = std::arch::is_x86_feature_detected!("aes");
    #[cfg(target_arch = "aarch64")]
    let has_aes = std::arch::is_aarch64_feature_detected!("aes");
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let has_aes = false;
    let mut ciphers: Vec<_> = offered.split(',').collect();
    ciphers.sort_by_key(|cipher| *cipher != "aes256-gcm@openssh.com");
    has_aes.then(|| format!("Ciphers={}", ciphers.join(",")))
}

/// `-S` expands `%`.
fn literal(socket: &Path) -> OsString {
    let pieces: Vec<_> = socket.as_os_str().as_bytes().split(|byte| *byte == b'%').collect();
    OsString::from_vec(pieces.join(&b"%%"[..]))
}
