//! Lending this process's stdio, terminal and signals to a command elsewhere.

mod printer;
mod signals;

use std::io::{self, IsTerminal, Read};

use longreach_protocol::CHUNK;
use nix::sys::stat::{SFlag, fstat, stat};
use nix::sys::termios::{SetArg, Termios, cfmakeraw, tcgetattr, tcsetattr};
pub(super) use printer::{Printer, Stream};
pub(super) use signals::{Resizes, Signals};
use tokio::sync::mpsc;

use crate::{Error, TerminalSize};

/// The size of the terminal that this process is on, if it is on one.
pub(super) fn terminal_size() -> Option<TerminalSize> {
    let (columns, rows) = terminal_size::terminal_size()?;
    TerminalSize::new(rows.0, columns.0)
}

/// Whether stdin is something that was given to be read: no terminal, and not `/dev/null`.
pub(super) fn has_piped_input() -> bool {
    let is_null = |(found, null): (nix::sys::stat::FileStat, nix::sys::stat::FileStat)| {
        SFlag::from_bits_truncate(found.st_mode) & SFlag::S_IFMT == SFlag::S_IFCHR
            && found.st_rdev == null.st_rdev
    };
    !io::stdin().is_terminal()
        && !fstat(io::stdin()).ok().zip(stat("/dev/null").ok()).is_some_and(is_null)
}

/// While this lives, every key goes to the other end as it is typed, Ctrl-C included.
pub(super) struct RawMode(Termios);

impl RawMode {
    /// `None` if stdin is no terminal.
    pub(super) fn enter() -> Option<Self> {
        let before = tcgetattr(io::stdin()).ok()?;
        let mut raw = before.clone();
        cfmakeraw(&mut raw);
        tcsetattr(io::stdin(), SetArg::TCSANOW, &raw).ok().map(|()| Self(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        tcsetattr(io::stdin(), SetArg::TCSANOW, &self.0).ok();
    }
}

/// Stdin, read on a thread, since other processes share it and it must stay blocking.
pub(super) struct Stdin(mpsc::Receiver<io::Result<Vec<u8>>>);

impl Stdin {
    pub(super) fn open() -> Self {
        let (sender, chunks) = mpsc::channel(2);
        std::thread::spawn(move || {
            let mut buffer = vec![0; CHUNK];
            loop {
                let chunk = match io::stdin().read(&mut buffer) {
                    Ok(0) => return,
                    Err(error) if waited_out(&error, io::stdin(), nix::poll::PollFlags::POLLIN) => {
                        continue;
                    }
                    read => read.map(|length| buffer[..length].to_vec()),
                };
                if sender.blocking_send(chunk).is_err() {
                    return;
                }
            }
        });
        Self(chunks)
    }

    /// The next piece, or `None` at the end. Cancel-safe.
    pub(super) async fn next(&mut self) -> Result<Option<Vec<u8>>, Error> {
        let chunk = self.0.recv().await.transpose();
        chunk.map_err(|error| longreach_protocol::Error::io("read the input", error).into())
    }
}

/// Whether a call is worth making again. Another process may have made the descriptor non-blocking,
/// and then this waits for it.
fn waited_out(
    error: &io::Error,
    descriptor: impl std::os::fd::AsFd,
    event: nix::poll::PollFlags,
) -> bool {
    if error.kind() == io::ErrorKind::WouldBlock {
        nix::poll::poll(
            &mut [nix::poll::PollFd::new(descriptor.as_fd(), event)],
            nix::poll::PollTimeout::NONE,
        )
        .ok();
    }
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}
