//! Unlinking trees. Whether one of the user's may go is decided in [`crate::policy`].

use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use longreach_protocol::{ByteString, Code, Entry, Error, Kind, Result};
use nix::errno::Errno;
use nix::sys::stat::{FchmodatFlags, fchmodat};
use nix::unistd::{UnlinkatFlags, unlinkat};

use super::{Cursor, Directory, Tree, Visitor};
use crate::platform;

/// Fails once the work should stop.
pub(crate) type Interrupt<'a> = &'a dyn Fn() -> Result<()>;

/// Where in a tree its removal stopped.
pub(crate) struct RemovalFailure {
    index: usize,
    error: Error,
}

impl RemovalFailure {
    pub(crate) fn within(self, tree: &Tree, root: &Path) -> Error {
        let changed = self.index + 1 < tree.entries().len();
        self.error.at(tree.path(root, self.index)).after_changes(changed)
    }
}

/// Removes the entries of `tree`, whose root is now called `name`, and nothing else.
pub(crate) fn remove(
    parent: Directory,
    name: &ByteString,
    tree: &Tree,
    interrupt: Interrupt,
) -> Result<(), RemovalFailure> {
    let entries = tree.entries();
    let name_of = |index: usize| if index == 0 { name } else { &entries[index].name }.as_path();
    let open = |parent: BorrowedFd, index: usize| {
        super::reopen_directory(parent, name_of(index), entries[index].metadata.identity)
    };
    let mut cursor = Cursor::new(parent);
    let mut remove_entry = |index: usize| {
        interrupt()?;
        let directory = cursor.reach(tree, tree.parent(index), open);
        let directory = directory.map_err(|error| Error::io("remove it", error))?;
        let flag = match entries[index].metadata.kind {
            Kind::Directory => UnlinkatFlags::RemoveDir,
            _ => UnlinkatFlags::NoRemoveDir,
        };
        let unlink = || unlinkat(&directory, name_of(index), flag);
        let result = match unlink() {
            Err(Errno::EACCES)
                if index > 0 && super::make_writable(directory.as_fd()).is_some() =>
            {
                unlink()
            }
            result => result,
        };
        match result {
            Ok(()) | Err(Errno::ENOENT) => Ok(()),
            Err(Errno::ENOTEMPTY) => {
                Err(Error::new(Code::Stale, "something new appeared in it, and stays"))
            }
            Err(Errno::EBUSY) => Err(Error::new(Code::Protected, "protected: it is a mount point")),
            Err(error) => Err(Error::io("remove it", error)),
        }
    };
    (0..entries.len())
        .rev()
        .try_for_each(|index| remove_entry(index).map_err(|error| RemovalFailure { index, error }))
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
        Ok(tree) => remove(parent.clone(), name, &tree, interrupt).map_err(|failure| failure.error),
        Err(error) if error.code == Code::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}
