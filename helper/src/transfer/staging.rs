//! Files and directories that are being written beside their final names.

use std::fs::{File, TryLockError};
use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::time::Duration;

use longreach_protocol::{ByteString, Cancellation, Code, Error, Kind, Metadata, Result};
use nix::fcntl::OFlag;
use nix::sys::stat::{fchmod, mkdirat};

use crate::fs::{self, Directory};
use crate::patience;

/// Long enough for a transfer that was just interrupted to let go.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) fn name(final_name: &[u8], kind: Kind) -> ByteString {
    fs::working_name(final_name, if kind == Kind::Directory { "tree" } else { "part" })
}

pub(super) fn name_clash() -> Error {
    Error::new(
        Code::AlreadyExists,
        "its name is taken: the destination folds case, or another writer came first",
    )
}

pub(super) fn write_failed(error: impl Into<io::Error>) -> Error {
    match Error::io("write it", error) {
        error if error.code == Code::AlreadyExists => name_clash(),
        error => error,
    }
}

/// Whether what an earlier run left can be built on. A predictable name may be anybody's, and
/// writing to a file with a second name would change that one too.
pub(super) fn is_reusable(found: &Metadata, kind: Kind) -> bool {
    found.kind == kind && fs::is_ours(found) && !found.hard_linked
}

pub(super) fn create_file(directory: impl AsFd, name: &Path) -> io::Result<File> {
    fs::open(directory, name, OFlag::O_RDWR | OFlag::O_CREAT | OFlag::O_EXCL)
}

pub(super) fn create_directory(parent: impl AsFd, name: &Path) -> io::Result<()> {
    Ok(mkdirat(parent, name, fs::mode(0o700))?)
}

/// Opens a file that an earlier run left, whatever mode it had given it, and makes it private again.
pub(super) fn reopen_file(directory: &Directory, name: &Path) -> io::Result<File> {
    fchmod(fs::open(directory, name, OFlag::O_RDONLY)?, fs::mode(0o600))?;
    fs::open(directory, name, OFlag::O_RDWR)
}

/// A staging name that this transfer alone uses while `lock` is open.
pub(super) struct Claim {
    pub(super) lock: File,
    /// It was there already. If not, a file's `lock` is also the handle to write it with.
    pub(super) adopted: bool,
}

fn busy() -> Error {
    Error::new(Code::Busy, "another transfer is writing it").hint("try again when that has ended")
}

/// Waits until no transfer holds the staging name `name`, and says whether something has it then.
pub(super) fn await_leftover(
    parent: impl AsFd,
    name: &Path,
    cancellation: &Cancellation,
) -> Result<bool> {
    let attempt = || {
        let found = fs::lookup(&parent, name).map_err(|error| Error::io("look at it", error))?;
        let handle = found
            .filter(|found| found.kind != Kind::Special)
            .and_then(|_| fs::open(&parent, name, OFlag::O_RDONLY).ok());
        let is_held = handle.is_some_and(|handle| {
            matches!(handle.try_lock_shared(), Err(TryLockError::WouldBlock))
        });
        Ok((!is_held).then_some(found.is_some()))
    };
    patience::poll(PATIENCE, cancellation, attempt)?.ok_or_else(busy)
}

/// Creates or adopts the staging file or directory `name`.
pub(super) fn claim(
    parent: &Directory,
    name: &ByteString,
    kind: Kind,
    cancellation: &Cancellation,
) -> Result<Claim> {
    let path = name.as_path();
    let attempt = || {
        let (lock, adopted) = match open_or_create(parent, path, kind) {
            Ok(opened) => opened,
            Err(error)
                if error.kind() == io::ErrorKind::NotFound && fs::readable(parent).is_ok() =>
            {
                return Ok(None);
            }
            // Something that cannot be opened is in the way, and no transfer can hold it.
            Err(_) if matches!(fs::lookup(parent, path), Ok(Some(_))) => {
                fs::discard(parent, name, &|| cancellation.check())?;
                return Ok(None);
            }
            Err(error) => return Err(write_failed(error)),
        };
        // Any other failure means that this filesystem has no locks.
        if matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) {
            return Ok(None);
        }
        // Whoever held the lock may have renamed it into place meanwhile.
        let found = fs::metadata(&lock).map_err(write_failed)?;
        if fs::lookup(parent, path)
            .map_err(write_failed)?
            .is_none_or(|now| now.identity != found.identity)
        {
            return Ok(None);
        }
        if !adopted || is_reusable(&found, kind) {
            return Ok(Some(Claim { lock, adopted }));
        }
        fs::discard(parent, name, &|| cancellation.check()).map(|()| None)
    };
    patience::poll(PATIENCE, cancellation, attempt)?.ok_or_else(busy)
}

fn open_or_create(parent: &Directory, name: &Path, kind: Kind) -> io::Result<(File, bool)> {
    let open = |flags| fs::open(parent, name, flags);
    let created = match kind {
        Kind::Directory => create_directory(parent, name).and_then(|()| open(OFlag::O_RDONLY)),
        _ => create_file(parent, name),
    };
    match created {
        // NFS only locks files that are open for writing.
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            Ok((open(OFlag::O_RDWR).or_else(|_| open(OFlag::O_RDONLY))?, true))
        }
        created => Ok((created?, false)),
    }
}
