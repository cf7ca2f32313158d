//! Starting keepers. That takes as long as a short command, so one is kept ready.

use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::keeper;

/// The line to a keeper that has no command yet. It leaves when that closes.
type Spare = Mutex<Option<UnixStream>>;

#[derive(Default)]
pub(crate) struct Keepers(Arc<Spare>);

impl Keepers {
    /// The line to a keeper without a command. With `restocks`, another is started when it has gone.
    pub(super) fn take(&self, program: &Path, restocks: bool) -> io::Result<UnixStream> {
        // A spare says nothing, so one that can be read has been killed.
        let is_alive = |mut line: &UnixStream| {
            line.read(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
        };
        let spare = self.0.lock().take().filter(is_alive);
        spare.map_or_else(
            || start(program.into(), if restocks { Arc::downgrade(&self.0) } else { Weak::new() }),
            Ok,
        )
    }
}

fn start(program: PathBuf, spare: Weak<Spare>) -> io::Result<UnixStream> {
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    let mut command = Command::new(&program);
    command.arg0(keeper::NAME).arg(keeper::COMMAND).env_clear();
    let mut keeper =
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    std::thread::Builder::new().stack_size(128 << 10).spawn(move || {
        // One that cannot even start must not be started again and again.
        let has_served = keeper.wait().is_ok_and(|status| status.success());
        if let Some(slot) = spare.upgrade().filter(|_| has_served) {
            let mut slot = slot.lock();
            *slot = slot.take().or_else(|| start(program, spare).ok());
        }
    })?;
    Ok(ours)
}
