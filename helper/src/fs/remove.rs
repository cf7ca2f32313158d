//! Unlinking trees. Whether one of the user's may go is decided in [`crate::policy`].

use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use longreach_protocol::{ByteString, Code, Effect, Entry, Error, Kind, Result};
use nix::errno::Errno;
use nix::sys::stat::{FchmodatFlags, fchmodat};
use nix::unistd::{UnlinkatFlags, unlinkat};

use super::{Cursor, Directory, Tree, Visitor};
use crate::{parallel, platform};

/// How many neighbouring entries a thread takes at a time.
const SHARE: usize = 128;

/// More than the processors, since an unlink may wait for the disk or a server.
const THREADS: usize = 8;

/// A journal holds on to the blocks that removals change, at our control group's expense. Unless it
/// is made to let go after this many entries, that can get the helper killed.
const BETWEEN_SYNCS: usize = 1 << 16;

/// Fails once the work should stop.
pub(crate) type Interrupt<'a> = &'a (dyn Fn() -> Result<()> + Sync);

/// Where in a tree its removal stopped.
pub(crate) struct RemovalFailure {
    index: usize,
    error: Error,
}

impl RemovalFailure {
    pub(crate) fn within(self, tree: &Tree, root: &Path) -> Error {
        self.error.at(tree.path(root, self.index))
    }
}

/// Removes the entries of `tree`, whose root is now called `name`, and nothing else.
pub(crate) fn remove(
    parent: Directory,
    name: &ByteString,
    tree: &Tree,
    interrupt: Interrupt,
) -> Result<(), RemovalFailure> {
    remove_some(parent, name, tree, &|_| true, interrupt)
}

/// As [`remove`], for the entries whose index `goes`. With a directory, all below it must.
pub(crate) fn remove_some(
    parent: Directory,
    name: &ByteString,
    tree: &Tree,
    goes: &(dyn Fn(usize) -> bool + Sync),
    interrupt: Interrupt,
) -> Result<(), RemovalFailure> {
    let (changed, failure) = Default::default();
    let remover = Remover { name, tree, goes, interrupt, changed, failure };
    let count = tree.entries().len();
    let shares: Vec<_> =
        (0..count).step_by(SHARE).rev().map(|start| start..count.min(start + SHARE)).collect();
    let cursor = || Cursor::new(parent.clone());
    let mut spanning = Vec::new();
    for (round, shares) in shares.chunks(BETWEEN_SYNCS / SHARE).enumerate() {
        if round > 0 && remover.failure.get().is_none() {
            super::readable(&parent).and_then(|parent| platform::sync_filesystem(&parent)).ok();
        }
        spanning.extend(parallel::map(shares, THREADS, cursor, |cursor, share| {
            remover.remove_share(cursor, share.clone())
        }));
    }
    let mut cursor = cursor();
    spanning.into_iter().flatten().for_each(|index| remover.take(&mut cursor, index));
    remover.failure.into_inner().map_or(Ok(()), |(index, error)| {
        Err(RemovalFailure { index, error: error.after_changes(remover.changed.into_inner()) })
    })
}

struct Remover<'a> {
    name: &'a ByteString,
    tree: &'a Tree,
    goes: &'a (dyn Fn(usize) -> bool + Sync),
    interrupt: Interrupt<'a>,
    changed: AtomicBool,
    /// The first, which stops all threads.
    failure: OnceLock<(usize, Error)>,
}

impl Remover<'_> {
    /// Works from the back. Returns the directories that reach beyond `share`, which have to wait.
    fn remove_share(&self, cursor: &mut Cursor, share: Range<usize>) -> Vec<usize> {
        let is_last = share.end == self.tree.entries().len();
        let mut next_spanning = if is_last { None } else { self.tree.parent(share.end) };
        let mut spanning = Vec::new();
        for index in share.rev() {
            if next_spanning == Some(index) {
                spanning.push(index);
                next_spanning = self.tree.parent(index);
            } else {
                self.take(cursor, index);
            }
        }
        spanning
    }

    fn take(&self, cursor: &mut Cursor, index: usize) {
        if self.failure.get().is_none()
            && (self.goes)(index)
            && let Err(error) = (self.interrupt)().and_then(|()| self.unlink(cursor, index))
        {
            self.failure.set((index, error)).ok();
        }
    }

    fn unlink(&self, cursor: &mut Cursor, index: usize) -> Result<()> {
        let entries = self.tree.entries();
        let name_of =
            |index: usize| if index == 0 { self.name } else { &entries[index].name }.as_path();
        let directory = cursor.reach(self.tree, self.tree.parent(index), |parent, index| {
            super::reopen_directory(parent, name_of(index), entries[index].metadata.identity)
        });
        let directory = directory.map_err(|error| Error::io("remove it", error))?;
        let flag = match entries[index].metadata.kind {
            Kind::Directory => UnlinkatFlags::RemoveDir,
            _ => UnlinkatFlags::NoRemoveDir,
        };
        let unlink = || unlinkat(&directory, name_of(index), flag);
        let result = match unlink() {
            // Another thread may have been the one to make it writable.
            Err(Errno::EACCES) if index > 0 => {
                super::make_writable(directory.as_fd());
                unlink()
            }
            result => result,
        };
        match result {
            Ok(()) | Err(Errno::ENOENT) => {
                self.changed.store(true, Relaxed);
                Ok(())
            }
            Err(Errno::ENOTEMPTY) => {
                Err(Error::new(Code::Stale, "something new appeared in it, and stays"))
            }
            Err(Errno::EBUSY) => Err(Error::new(Code::Protected, "protected: it is a mount point")),
            Err(error) => Err(Error::io("remove it", error)),
        }
    }
}

/// Unlinks files as it goes, so that only directories are held in memory.
struct OwnWork<'a>(Interrupt<'a>);

impl Visitor for OwnWork<'_> {
    fn enter(&mut self, parent: BorrowedFd, directory: BorrowedFd, entry: &Entry) -> Result<bool> {
        if entry.metadata.mode & 0o500 != 0o500 && super::is_ours(&entry.metadata) {
            fchmodat(
                parent,
                entry.name.as_path(),
                super::mode(0o700),
                FchmodatFlags::FollowSymlink,
            )
            .ok();
        }
        if platform::crosses_mount(parent, directory) {
            return Ok(false);
        }
        for name in super::names(directory).unwrap_or_default() {
            self.0()?;
            // What stays is found by the scan, and fails there with its reason.
            unlinkat(directory, name.as_path(), UnlinkatFlags::NoRemoveDir).ok();
        }
        Ok(true)
    }
}

/// Removes whatever has one of Longreach's working names, or is below one.
pub(crate) fn discard(parent: &Directory, name: &ByteString, interrupt: Interrupt) -> Result<()> {
    match super::scan::scan_at(
        parent.clone(),
        name,
        name.as_path(),
        &mut OwnWork(interrupt),
        interrupt,
    ) {
        // None of it was the user's.
        Ok(tree) => remove(parent.clone(), name, &tree, interrupt)
            .map_err(|failure| failure.error.with_effect(Effect::NotApplied)),
        Err(error) if error.code == Code::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}
