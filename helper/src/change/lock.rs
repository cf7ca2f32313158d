//! Serialises writers, across connections and accounts.
//!
//! A rename gives a file a new inode, so it is the directory that is locked. That needs no lock
//! file, and the kernel releases it whatever happens.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use longreach_protocol::{Cancellation, Code, Error, Kind, Result};
use nix::fcntl::{AT_FDCWD, OFlag};

use crate::{fs, patience};

const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Locks {
    _held: Vec<File>,
}

impl Locks {
    /// Locks what is needed to change the files at these real paths.
    pub(crate) fn acquire<'a>(
        files: impl IntoIterator<Item = &'a Path>,
        cancellation: &Cancellation,
    ) -> Result<Self> {
        // Everyone takes them in one order, so nobody waits in a circle.
        let mut wanted = BTreeMap::new();
        for file in files {
            let directory = file.ancestors().skip(1).find(|above| above.exists());
            // Its other names are in other directories, but it is only ever written in place.
            let is_shared = fs::lookup(AT_FDCWD, file)
                .ok()
                .flatten()
                .is_some_and(|found| found.kind == Kind::File && found.hard_linked);
            for path in directory.into_iter().chain(is_shared.then_some(file)) {
                wanted.extend(
                    fs::identity_at(path).map(|identity| ((identity.device, identity.inode), path)),
                );
            }
        }
        let mut held = Vec::new();
        for path in wanted.into_values() {
            // What cannot be opened or locked at all still gets its last look before the rename.
            let Ok(handle) = fs::open(AT_FDCWD, path, OFlag::O_RDONLY) else { continue };
            let attempt =
                || Ok((!matches!(handle.try_lock(), Err(TryLockError::WouldBlock))).then_some(()));
            patience::poll(PATIENCE, cancellation, attempt)?.ok_or_else(|| {
                Error::new(Code::Busy, "another program keeps it locked")
                    .at(path)
                    .hint("try again later")
            })?;
            held.push(handle);
        }
        Ok(Self { _held: held })
    }
}
