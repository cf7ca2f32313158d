//! Opens one channel and gets a helper running at its other end.

use std::borrow::Cow;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use longreach_helper::platform::widen_pipe;
use longreach_protocol::{Code, Error, Hello, Result};
use openssh::{Child, Session, Stdio};
use tokio::io::{AsyncReadExt, BufReader};
use tokio::net::unix::pipe;
use tokio::time::timeout;

use super::enter::{Step, enter};
use super::helpers::{EmbeddedHelper, HELPERS};
use super::shell::{Shell, quote};
use super::{diagnose, login};
use crate::targets::Route;

/// For a master to open a channel. One that was there before may have lost its link unnoticed.
const CHANNEL_TIMEOUT: Duration = Duration::from_secs(15);

const INLINE_TIMEOUT: Duration = Duration::from_secs(8);

/// The script tries no more directories than this.
const MAX_UPLOADS: usize = 8;

/// A channel to a helper that has said hello.
pub(super) struct Channel {
    pub(super) reader: BufReader<pipe::Receiver>,
    pub(super) writer: pipe::Sender,
    pub(super) hello: Hello,
    /// Dropping it closes the channel.
    pub(super) child: Child<Arc<Session>>,
}

pub(super) async fn open(route: &Route) -> Result<Channel> {
    // A channel takes input only a round trip after its command, so the script goes in that if it can.
    let is_direct = route.settings.sudo.is_none() && route.settings.container.is_none();
    match open_with(route, is_direct).await {
        // A forced command may be a shell, which passes over ours and waits for its input.
        Err(error) if is_direct && error.code == Code::Cancelled => open_with(route, false).await,
        opened => opened,
    }
}

/// Gives up with [`Code::Cancelled`] if a script that `is_inline` does not speak soon.
async fn open_with(route: &Route, is_inline: bool) -> Result<Channel> {
    let script = script(route);
    let command = if is_inline { inline(&script) } else { "exec sh".into() };
    let mut child = start_shell(route, &command).await?;
    let lost = |error: std::io::Error| Error::connection_lost(error.to_string());
    let stdin = child.stdin().take().expect("piped").into_owned_fd().map_err(lost)?;
    let stdout = child.stdout().take().expect("piped").into_owned_fd().map_err(lost)?;
    [&stdin, &stdout].into_iter().for_each(|pipe| widen_pipe(pipe.as_fd()));
    let mut shell = Shell::new(
        pipe::Receiver::from_owned_fd(stdout).map_err(lost)?,
        pipe::Sender::from_owned_fd(stdin).map_err(lost)?,
    );

    // It must be drained for as long as the channel lives. Its start explains a failure.
    let mut stderr = child.stderr().take().expect("piped");
    let complaints = tokio::spawn(async move {
        let mut start = Vec::new();
        (&mut stderr).take(2000).read_to_end(&mut start).await.ok();
        tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await.ok();
        start
    });

    let mut step = Step::Login;
    let greeted = async {
        let first = if is_inline {
            timeout(INLINE_TIMEOUT, shell.answer()).await.map_err(|_| Error::cancelled())??
        } else {
            enter(&mut shell, route, &mut step).await?;
            shell.run(&script).await;
            shell.answer().await?
        };
        bootstrap(&mut shell, first).await
    };
    match greeted.await {
        Ok(hello) => Ok(Channel { reader: shell.reader, writer: shell.writer, hello, child }),
        Err(error) if error.code == Code::ConnectionLost => {
            // Without an exit status, it was the link that ended and not the shell.
            let ending =
                timeout(Duration::from_secs(2), async { (complaints.await, child.wait().await) })
                    .await;
            let Ok((Ok(complaints), Ok(_) | Err(openssh::Error::Remote(_)))) = ending else {
                return Err(error);
            };
            Err(step.failure(
                route,
                String::from_utf8_lossy(&[shell.last_noise, complaints].concat()).trim(),
            ))
        }
        Err(error) => Err(error),
    }
}

/// Starts `sh` on the target, over a login that exists or else a new one.
async fn start_shell(route: &Route, command: &str) -> Result<Child<Arc<Session>>> {
    for socket in login::existing(route) {
        // It may be gone, or have reached the server's `MaxSessions`.
        if let Ok(child) = spawn_shell(socket, command).await {
            return Ok(child);
        }
    }
    let socket = login::private(route).await?;
    let child = spawn_shell(socket.clone(), command).await;
    // The master now takes no other client, and ends with this channel.
    Session::resume_mux(socket.into(), None).close().await.ok();
    child.map_err(|why| diagnose::unreachable(route, &format!("no session could be opened: {why}")))
}

async fn spawn_shell(socket: PathBuf, command: &str) -> Result<Child<Arc<Session>>, String> {
    let mut command = Arc::new(Session::resume_mux(socket.into(), None)).arc_raw_command(command);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let spawned = timeout(CHANNEL_TIMEOUT, command.spawn()).await;
    spawned.map_err(|error| error.to_string())?.map_err(|error| error.to_string())
}

fn script(route: &Route) -> String {
    let offer = |helper: &EmbeddedHelper| {
        let EmbeddedHelper { cpu, hash, size, gzip, zstd, .. } = helper;
        format!("{cpu}:helper-{hash}:{size}:{}:{}", gzip.len(), zstd.len())
    };
    let offers = HELPERS.iter().map(offer).collect::<Vec<_>>().join(" ");
    let directory = route.settings.helper_dir.as_deref().unwrap_or_default();
    let arguments = quote([directory, &offers]);
    let lines =
        include_str!("bootstrap.sh").lines().map(str::trim).filter(|line| !line.starts_with('#'));
    format!("set -- {arguments}\n{}", lines.collect::<Vec<_>>().join("\n"))
}

/// A command that runs `script`, and means the same to every login shell: between its single quotes
/// is no quote, `!`, line break or double backslash.
fn inline(script: &str) -> String {
    let escape = |byte: u8| match byte {
        b'\'' | b'!' | b'\\' | ..=0x1f | 0x7f.. => format!("\\0{byte:03o}"),
        _ => char::from(byte).into(),
    };
    let escaped: String = script.bytes().map(escape).collect();
    format!(r#"exec sh -c 'eval "$(printf %b "$1")"' sh '{escaped}'"#)
}

/// Plays the controller's part of `bootstrap.sh`.
async fn bootstrap(shell: &mut Shell, mut answer: (String, String)) -> Result<Hello> {
    let (mut tried, mut uploads) = (Vec::new(), 0);
    loop {
        let (word, rest) = answer;
        match (&*word, &*rest) {
            ("ready", _) => return shell.greeting().await,
            ("send", request) if uploads < MAX_UPLOADS => {
                uploads += 1;
                shell.send(&payload(request)?).await;
            }
            ("lacks", utility) => {
                return Err(Error::new(Code::DeployFailed, format!("the target has no `{utility}`"))
                    .hint("besides `sh`, installing the helper takes a few of the usual utilities; BusyBox has them all"));
            }
            ("tried", why) => tried.push(why.to_owned()),
            ("nowhere", _) => {
                return Err(Error::new(
                    Code::DeployFailed,
                    format!("the helper has no place to run: {}", tried.join("; ")),
                )
                .hint("name a private directory as `helper_dir` for this target in config.toml"));
            }
            ("unsupported", system) => return Err(unsupported(system)),
            _ => {}
        }
        answer = shell.answer().await?;
    }
}

/// The bytes for the script's request, which is a form and a CPU.
fn payload(request: &str) -> Result<Cow<'static, [u8]>> {
    let (form, cpu) = request.split_once(' ').unwrap_or_default();
    let helper = HELPERS
        .iter()
        .find(|helper| helper.cpu == cpu)
        .ok_or_else(|| Error::protocol("a request for an unknown helper"))?;
    Ok(match form {
        "zstd" => helper.zstd.into(),
        "gzip" => helper.gzip.into(),
        _ => helper.unpack().into(),
    })
}

fn unsupported(system: &str) -> Error {
    let hint = match system.strip_prefix("Linux ") {
        Some("x86_64" | "aarch64") => {
            "the ctl of a release archive has it. Or run `cross/setup x86_64 aarch64` in Longreach's \
             source, and build again with LONGREACH_HELPERS='x86_64 aarch64'"
        }
        _ => "a target must run Linux on x86_64 or aarch64",
    };
    Error::new(Code::Unsupported, format!("this build has no helper for {system}")).hint(hint)
}
