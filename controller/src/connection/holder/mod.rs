//! The holder: a background process that keeps one channel open between `ctl` commands.
//!
//! It lives exactly as long as its channel and only relays frames, so killing it loses nothing. A
//! caller sends one byte, [`ATTACH`] or [`STOP`]. To the first it gets the helper's greeting, or why
//! there is none, and then frames.

#[cfg(feature = "cli")]
mod serve;

use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use longreach_protocol::{self as protocol, Code, read_greeting};
#[cfg(feature = "cli")]
pub(crate) use serve::serve;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::helpers::HELPERS;
use super::{Connection, detach};
use crate::directories::short_hash;
use crate::targets::Route;
use crate::{Error, Result};

/// The hidden `ctl` command that runs a holder. It gets its listening socket as stdin.
pub(crate) const COMMAND: &str = "hold";

/// Carries the [`Route`] to it, as JSON.
const ROUTE_VARIABLE: &str = "LONGREACH_ROUTE";

/// Starts the names of holders' sockets.
pub(super) const PREFIX: &str = "holder-";

const ATTACH: u8 = b'A';
const STOP: u8 = b'S';

/// One for each user, build and resolved connection.
pub(super) fn socket(route: &Route) -> PathBuf {
    let key = route.key();
    let build = HELPERS.iter().map(|helper| helper.hash).chain([env!("CARGO_PKG_VERSION"), &key]);
    route.socket(&format!(
        "{PREFIX}{}",
        &short_hash(&build.map(str::as_bytes).collect::<Vec<_>>())[..16]
    ))
}

/// Held while a socket is bound or removed. The kernel releases it, so it cannot go stale.
fn lock(route: &Route) -> std::io::Result<File> {
    let directory = File::open(route.socket(""))?;
    directory.lock()?;
    Ok(directory)
}

pub(super) async fn is_running(route: &Route) -> bool {
    UnixStream::connect(socket(route)).await.is_ok()
}

/// Ends the holder, and says whether there was one.
pub(super) async fn stop(socket: &Path) -> bool {
    let Ok(mut stream) = UnixStream::connect(socket).await else { return false };
    stream.write_u8(STOP).await.ok();
    // It answers by exiting.
    stream.read_u8().await.ok();
    true
}

/// Connects through the holder, which `program` starts if there is none.
pub(super) async fn attach(program: &Path, route: &Route) -> Result<Connection> {
    let path = socket(route);
    loop {
        let (mut stream, is_new) = match UnixStream::connect(&path).await {
            Ok(stream) => (stream, false),
            Err(_) => start(program, route, &path).map_err(|error| {
                Error::local_io("start the holder", &path, error)
                    .with_hint("--no-holder works without one")
            })?,
        };
        // A holder that has failed may have said why and left already.
        stream.write_u8(ATTACH).await.ok();
        match read_greeting(&mut stream).await {
            Ok(hello) => {
                let (reader, writer) = stream.into_split();
                return Ok(Connection::over(reader, writer, hello, ()));
            }
            // It was just leaving.
            Err(protocol::Error { code: Code::ConnectionLost, .. }) if !is_new => {}
            Err(error) => return Err(error.into()),
        }
    }
}

/// A stream to the holder, and whether this call started it. The socket is bound here, so that
/// callers queue on it while the holder starts, and nobody polls.
fn start(program: &Path, route: &Route, path: &Path) -> std::io::Result<(UnixStream, bool)> {
    use std::os::unix::net;
    let _lock = lock(route)?;
    let (stream, is_new) = match net::UnixStream::connect(path) {
        Ok(stream) => (stream, false),
        Err(_) => {
            std::fs::remove_file(path).ok();
            let listener = net::UnixListener::bind(path)?;
            let stream = net::UnixStream::connect(path)?;
            let mut command = tokio::process::Command::new(program);
            command
                .args([COMMAND, &route.address.host])
                .env(ROUTE_VARIABLE, serde_json::to_string(route)?);
            command
                .stdin(OwnedFd::from(listener))
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .current_dir("/");
            detach(&mut command);
            command.spawn()?;
            (stream, true)
        }
    };
    stream.set_nonblocking(true)?;
    Ok((UnixStream::from_std(stream)?, is_new))
}
