//! Our ends of a command's pipes, or of its terminal.

use std::future::poll_fn;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use longreach_protocol::ops::{Invocation, TerminalSize};
use longreach_protocol::{ByteString, CHUNK};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, InputModes, LocalModes, OptionalActions, SpecialCodeIndex, Winsize};
use tokio::io::Interest;
use tokio::net::unix::pipe;
use tokio::time::Instant;

use crate::platform;

/// How long output is still awaited after a command has ended, if something keeps its pipes open.
/// That is enough for a `tee` behind it to finish.
const LINGER: Duration = Duration::from_millis(100);

/// What a pipe holds at first, and once it has been widened.
const NARROW_PIPE: usize = 64 << 10;
const WIDE_PIPE: usize = 1 << 20;

/// What a command is connected to.
pub(crate) struct Ends {
    pub(crate) input: Option<Input>,
    pub(crate) outputs: Outputs,
}

impl Ends {
    /// Also returns the command's own stdin, stdout and stderr.
    pub(super) fn open(invocation: &Invocation) -> io::Result<(Self, [OwnedFd; 3])> {
        if let Some(size) = invocation.terminal {
            let (master, slave) = open_terminal(size)?;
            let input = Some(Input::new(master.try_clone()?)?);
            let theirs = [slave.try_clone()?, slave.try_clone()?, slave];
            return Ok((Self { input, outputs: Outputs::new(vec![master])? }, theirs));
        }
        let pipe =
            || io::pipe().map(|(reader, writer)| (OwnedFd::from(reader), OwnedFd::from(writer)));
        // Not an empty pipe, which `rg` and others would take for the thing to read.
        let (stdin, input) = match invocation.has_input {
            true => pipe().map(|(reader, writer)| (reader, Some(writer)))?,
            false => (std::fs::File::open("/dev/null")?.into(), None),
        };
        let (output, stdout) = pipe()?;
        let (outputs, stderr) = match invocation.merged {
            true => (vec![output], stdout.try_clone()?),
            false => pipe().map(|(errors, stderr)| (vec![output, errors], stderr))?,
        };
        let ours =
            Self { input: input.map(Input::new).transpose()?, outputs: Outputs::new(outputs)? };
        Ok((ours, [stdin, stdout, stderr]))
    }
}

fn open_terminal(size: TerminalSize) -> io::Result<(OwnedFd, OwnedFd)> {
    let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    pty::grantpt(&master)?;
    pty::unlockpt(&master)?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let slave = rustix::fs::open(&*pty::ptsname(&master, Vec::new())?, flags, Mode::empty())?;
    let mut modes = termios::tcgetattr(&slave)?;
    modes.input_modes |= InputModes::IUTF8;
    termios::tcsetattr(&slave, OptionalActions::Now, &modes)?;
    resize(master.as_fd(), size);
    Ok((master, slave))
}

/// Does nothing to a pipe.
pub(super) fn resize(terminal: BorrowedFd, TerminalSize { rows, columns }: TerminalSize) {
    let size = Winsize { ws_row: rows.get(), ws_col: columns.get(), ws_xpixel: 0, ws_ypixel: 0 };
    termios::tcsetwinsize(terminal, size).ok();
}

/// Tokio's pipes drive a terminal as well.
fn non_blocking(descriptor: OwnedFd) -> io::Result<OwnedFd> {
    rustix::io::ioctl_fionbio(&descriptor, true)?;
    Ok(descriptor)
}

/// Where a command's input is written.
pub(crate) struct Input {
    descriptor: pipe::Sender,
    is_mid_line: bool,
    /// A write was begun, and has not got to its end.
    pub(super) is_mid_write: bool,
    pub(super) written: u64,
}

impl Input {
    pub(crate) fn new(descriptor: OwnedFd) -> io::Result<Self> {
        Ok(Self {
            descriptor: pipe::Sender::from_owned_fd_unchecked(non_blocking(descriptor)?)?,
            is_mid_line: false,
            is_mid_write: false,
            written: 0,
        })
    }

    /// `None` for a pipe.
    pub(crate) fn terminal_size(&self) -> Option<TerminalSize> {
        let size = termios::tcgetwinsize(self).ok()?;
        Some(TerminalSize::new(size.ws_row, size.ws_col).unwrap_or_default())
    }

    /// The path by which its command knows it. `None` for a pipe.
    pub(super) fn terminal_path(&self) -> Option<ByteString> {
        pty::ptsname(self, Vec::new()).ok().map(|path| path.into_bytes().into())
    }

    pub(crate) async fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        self.is_mid_write = true;
        while !bytes.is_empty() {
            // A full terminal that nobody has open any more would be ready for ever.
            if self.descriptor.ready(Interest::WRITABLE).await?.is_write_closed() {
                return Err(io::ErrorKind::BrokenPipe.into());
            }
            match self.descriptor.try_write(bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                written => {
                    let written = bytes.split_off(..written?).expect("no more than was offered");
                    self.written += written.len() as u64;
                    self.is_mid_line = !matches!(written.last(), Some(b'\n' | b'\r'));
                }
            }
        }
        self.is_mid_write = false;
        Ok(())
    }

    /// Types a terminal's end of file. A pipe has none, and must be closed.
    pub(crate) async fn type_end(&mut self) -> io::Result<()> {
        let modes = termios::tcgetattr(&*self)?;
        // In the middle of a line, the first one only passes on that line.
        let is_pending = self.is_mid_line && modes.local_modes.contains(LocalModes::ICANON);
        let ends = [modes.special_codes[SpecialCodeIndex::VEOF]; 2];
        self.write(&ends[..1 + usize::from(is_pending)]).await
    }
}

impl AsFd for Input {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

/// A piece of a command's output.
pub(crate) struct Printed {
    pub(crate) is_stderr: bool,
    pub(crate) bytes: Vec<u8>,
}

struct Output {
    descriptor: pipe::Receiver,
    is_stderr: bool,
    is_open: bool,
    is_wide: bool,
    /// How much more is read of it while it is being drained.
    allowance: usize,
}

fn read(pipe: &pipe::Receiver) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(CHUNK);
    rustix::io::read(pipe, rustix::buffer::spare_capacity(&mut bytes))?;
    Ok(bytes)
}

impl Output {
    fn take(&mut self, read: io::Result<Vec<u8>>) -> Option<Printed> {
        // A terminal that nobody has open fails, where a pipe would end.
        self.is_open = read.as_ref().map_or_else(
            |error| error.kind() == io::ErrorKind::WouldBlock,
            |bytes| !bytes.is_empty(),
        );
        let bytes = read.ok().filter(|_| self.is_open)?;
        // An account has room for only 64 wide pipes, so it takes a full one to get that.
        if bytes.len() >= NARROW_PIPE && !std::mem::replace(&mut self.is_wide, true) {
            platform::widen_pipe(self.descriptor.as_fd());
        }
        Some(Printed { is_stderr: self.is_stderr, bytes })
    }

    fn poll(&mut self, context: &mut Context) -> Poll<Option<Printed>> {
        while self.is_open {
            let ready = ready!(self.descriptor.poll_read_ready(context));
            let read = ready.and_then(|()| self.descriptor.try_io(|| read(&self.descriptor)));
            if let Some(printed) = self.take(read) {
                return Poll::Ready(Some(printed));
            }
        }
        Poll::Ready(None)
    }
}

/// Where a command's stdout, and perhaps its stderr, are read.
pub(crate) struct Outputs(Vec<Output>);

impl Outputs {
    pub(super) fn new(descriptors: Vec<OwnedFd>) -> io::Result<Self> {
        let output = |(index, descriptor)| {
            let descriptor = pipe::Receiver::from_owned_fd_unchecked(non_blocking(descriptor)?)?;
            Ok(Output {
                descriptor,
                is_stderr: index > 0,
                is_open: true,
                is_wide: false,
                allowance: WIDE_PIPE,
            })
        };
        descriptors.into_iter().enumerate().map(output).collect::<io::Result<_>>().map(Self)
    }

    /// The next piece, or `None` once nobody can write any more. Cancel-safe.
    pub(crate) async fn next(&mut self) -> Option<Printed> {
        // Polling alone never yields, and under a flood nothing else on this thread would run.
        tokio::task::yield_now().await;
        poll_fn(|context| {
            let mut result = Poll::Ready(None);
            for index in 0..self.0.len() {
                match self.0[index].poll(context) {
                    Poll::Ready(None) => {}
                    Poll::Pending => result = Poll::Pending,
                    printed => {
                        // They take turns.
                        self.0.rotate_left(index + 1);
                        return printed;
                    }
                }
            }
            result
        })
        .await
    }

    /// Those that something can still write to.
    pub(super) fn open_descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.0.iter().filter(|output| output.is_open).map(|output| output.descriptor.as_fd())
    }

    /// Returns once nobody can write any more.
    pub(super) async fn discard(&mut self) {
        while self.next().await.is_some() {}
    }

    /// Lets it be drained once more.
    pub(super) fn renew_allowance(&mut self) {
        self.0.iter_mut().for_each(|output| output.allowance = WIDE_PIPE);
    }

    /// Like [`Self::next`], for a command that ended at `exit`. All that it wrote itself comes
    /// out, but what it left running can neither hold this up nor keep it going.
    pub(crate) async fn drain(&mut self, exit: Instant) -> Option<Printed> {
        if exit.elapsed() < LINGER
            && let Ok(next) = tokio::time::timeout_at(exit + LINGER, self.next()).await
        {
            return next;
        }
        self.0.iter_mut().filter(|output| output.is_open && output.allowance > 0).find_map(
            |output| {
                let printed = output.take(read(&output.descriptor));
                let spent = printed.as_ref().map_or(usize::MAX, |printed| printed.bytes.len());
                output.allowance = output.allowance.saturating_sub(spent);
                printed
            },
        )
    }
}
