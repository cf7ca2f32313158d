//! `index.lock`, made so that one that a killed helper has left can be told from anyone else's.
//!
//! It is a second name of `longreach-lock`, which names this machine and which the helper keeps
//! locked in the kernel. Git only sees that the name exists.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::fs::identity_at;
use crate::platform;

const GITS: &str = "index.lock";
const OURS: &str = "longreach-lock";

/// Starts the names of indexes that are being prepared.
pub(super) const DRAFT: &str = "longreach-index";

pub(super) struct LockFile {
    pub(super) directory: PathBuf,
    /// `None` on a filesystem without locks, or where another account has left the file.
    ours: Option<File>,
}

enum Turn {
    /// And whether Git's lock is ours already, from a helper that was killed.
    Ours(File, bool),
    Another,
    Unknowable,
}

fn take_turn(directory: &Path) -> Turn {
    let path = directory.join(OURS);
    let Ok(mut file) = File::options().read(true).append(true).create(true).open(&path) else {
        return Turn::Unknowable;
    };
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => return Turn::Another,
        Err(TryLockError::Error(_)) => {
            fs::remove_file(path).ok();
            return Turn::Unknowable;
        }
    }
    let identity = crate::fs::metadata(&file).ok().map(|found| found.identity);
    if identity != identity_at(&path) {
        return Turn::Another;
    }
    let (host, mut named) = (platform::host_name(), String::new());
    file.read_to_string(&mut named).ok();
    match identity == identity_at(&directory.join(GITS)) {
        // A network filesystem's locks may not reach from that machine to this one.
        true if named != host => Turn::Another,
        true => Turn::Ours(file, true),
        false => {
            // On a full disk it names no machine, and is then never taken over.
            file.set_len(0).and_then(|()| file.write_all(host.as_bytes())).ok();
            Turn::Ours(file, false)
        }
    }
}

impl LockFile {
    /// `None` if someone else has it.
    pub(super) fn try_acquire(directory: &Path) -> io::Result<Option<Self>> {
        let (ours, was_abandoned) = match take_turn(directory) {
            Turn::Ours(file, was_abandoned) => (Some(file), was_abandoned),
            Turn::Another => return Ok(None),
            Turn::Unknowable => (None, false),
        };
        let gits = directory.join(GITS);
        if was_abandoned {
            clear_leftovers(directory);
        } else if ours.is_none() || fs::hard_link(directory.join(OURS), &gits).is_err() {
            // Some filesystems have no links.
            if let Err(error) = File::create_new(gits) {
                ours.inspect(|_| drop(fs::remove_file(directory.join(OURS))));
                return if error.kind() == ErrorKind::AlreadyExists {
                    Ok(None)
                } else {
                    Err(error)
                };
            }
        }
        Ok(Some(Self { directory: directory.into(), ours }))
    }
}

/// Removes a killed helper's drafts, and the object that it was writing.
fn clear_leftovers(directory: &Path) {
    let starting = |directory: PathBuf, prefix: &'static str| {
        let entries = directory.read_dir().into_iter().flatten().flatten();
        entries
            .filter(move |entry| {
                entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes())
            })
            .map(|entry| entry.path())
    };
    let origin =
        |path: &Path| path.symlink_metadata().ok().map(|found| (found.uid(), found.mtime()));
    // libgit2 chooses that name. If another program of the account is writing one within a minute of
    // the lock's making, that write fails.
    let is_of_lock = |object: &PathBuf| {
        origin(object).zip(origin(&directory.join(OURS))).is_some_and(|(object, lock)| {
            object.0 == lock.0 && (0..60).contains(&(object.1 - lock.1))
        })
    };
    let common = fs::read_to_string(directory.join("commondir")).unwrap_or_default();
    let objects = starting(directory.join(common.trim()).join("objects"), "tmp_object_git2_")
        .filter(is_of_lock);
    starting(directory.into(), DRAFT).chain(objects).for_each(|path| drop(fs::remove_file(path)));
}

impl Drop for LockFile {
    fn drop(&mut self) {
        fs::remove_file(self.directory.join(GITS)).ok();
        self.ours.as_ref().inspect(|_| drop(fs::remove_file(self.directory.join(OURS))));
    }
}

/// Removes what a killed helper has left in a Git directory, and nothing of anyone else's.
#[cfg(target_os = "linux")]
pub(crate) fn release_abandoned_lock(directory: &Path) {
    if directory.join(OURS).exists() {
        LockFile::try_acquire(directory).ok();
    }
}
