//! Makes staged work durable and gives it its final names, a batch at a time.

use std::collections::HashSet;
use std::fs::File;
use std::os::fd::AsFd;
use std::sync::{Arc, LazyLock};

use longreach_protocol::ops::Counts;
use longreach_protocol::{ByteString, Cancellation, Code, Error, Result};
use nix::fcntl::renameat;
use nix::sys::resource::{Resource, getrlimit};

use super::staging::write_failed;
use super::survey::{Action, PlacedTree};
use crate::fs::{self, Directory};
use crate::policy::Permit;
use crate::{platform, workers};

/// A complete file, link or directory under its staging name.
pub(super) struct Staged<'a> {
    pub(super) placed: &'a PlacedTree,
    pub(super) index: usize,
    pub(super) parent: Directory,
    /// A link needs none.
    pub(super) lock: Option<File>,
    /// A large file that it replaces. While that is open, the rename need not wait for its blocks to
    /// be freed.
    pub(super) replaced: Option<File>,
    /// All of it has been synced already.
    pub(super) durable: bool,
    pub(super) counts: Counts,
}

/// How many staged entries one batch may hold open.
pub(super) static CAPACITY: LazyLock<usize> = LazyLock::new(|| {
    getrlimit(Resource::RLIMIT_NOFILE).map_or(16, |(limit, _)| (limit / 16).clamp(8, 2048) as usize)
});

/// More directories than this are synced with their whole filesystem.
const FEW_DIRECTORIES: usize = 8;

/// Publishes `batch`, and tells `report` how each of it fared. What fails is discarded.
pub(super) fn publish(
    batch: Vec<Staged>,
    permit: &Permit,
    cancellation: &Cancellation,
    mut report: impl FnMut(Result<Counts>),
) -> Result<()> {
    if let Err(error) = sync_filesystems(batch.iter().filter(|staged| !staged.durable)) {
        batch.iter().for_each(Staged::discard);
        return Err(error);
    }
    for staged in &batch {
        let placed = staged.placed;
        let from = (&staged.parent, &placed.staging_name(staged.index));
        let renamed = staged.check_is_named(from.1).and_then(|()| {
            take_place(placed, staged.index, from, &staged.parent, permit, cancellation)
        });
        if renamed.is_err() {
            staged.discard();
        }
        report(renamed.map(|()| staged.counts).map_err(|error| staged.locate(error)));
    }
    let mut seen = HashSet::new();
    let in_new_parent = |staged: &&Staged| seen.insert(Arc::as_ptr(&staged.parent));
    let parents: Vec<_> = batch.iter().filter(in_new_parent).collect();
    let many = parents.len() > FEW_DIRECTORIES;
    if many {
        sync_filesystems(batch.iter())?;
    }
    parents.iter().filter(|staged| !many || staged.lock.is_none()).try_for_each(|staged| {
        fs::sync_directory(&staged.parent).map_err(|error| staged.locate(write_failed(error)))
    })?;
    let replaced: Vec<_> = batch.into_iter().flat_map(|staged| staged.replaced).collect();
    if !replaced.is_empty() {
        workers::run(move || drop(replaced));
    }
    Ok(())
}

fn sync_filesystems<'a>(batch: impl Iterator<Item = &'a Staged<'a>>) -> Result<()> {
    let mut devices = HashSet::new();
    for staged in batch {
        let Some(lock) = &staged.lock else { continue };
        fs::metadata(lock)
            .and_then(|found| {
                if devices.insert(found.identity.device) {
                    platform::sync_filesystem(lock)
                } else {
                    Ok(())
                }
            })
            .map_err(|error| staged.locate(write_failed(error)))?;
    }
    Ok(())
}

/// Renames `from` to the final name of the entry at `index`, in `parent`. Only what the survey
/// found there can be replaced.
pub(super) fn take_place(
    placed: &PlacedTree,
    index: usize,
    (from_parent, from): (&Directory, &ByteString),
    parent: &Directory,
    permit: &Permit,
    cancellation: &Cancellation,
) -> Result<()> {
    let (from, to) = (from.as_path(), placed.final_name(index).as_path());
    let rename_new = || {
        platform::rename_new(from_parent.as_fd(), from, parent.as_fd(), to).map_err(write_failed)
    };
    match (placed.slots[index].action, &placed.replaced) {
        (Action::Create, _) => rename_new(),
        (_, Some(old)) if old.removal.entries > 1 => {
            let successor = fs::lookup(from_parent, from)
                .map_err(write_failed)?
                .ok_or_else(|| write_failed(std::io::ErrorKind::NotFound))?;
            old.replace(permit, successor.identity, rename_new, cancellation)
        }
        _ => renameat(from_parent, from, parent, to).map_err(write_failed),
    }
}

impl Staged<'_> {
    /// Removes it. If that fails, the next run will.
    pub(super) fn discard(&self) {
        fs::discard(&self.parent, &self.placed.staging_name(self.index), &|| Ok(())).ok();
    }

    /// Fails if something else has taken its staging name since it was written.
    fn check_is_named(&self, name: &ByteString) -> Result<()> {
        let Some(lock) = &self.lock else { return Ok(()) };
        let named = fs::lookup(&self.parent, name.as_path()).map_err(write_failed)?;
        match named.map(|found| found.identity)
            == Some(fs::metadata(lock).map_err(write_failed)?.identity)
        {
            true => Ok(()),
            false => Err(Error::new(
                Code::Stale,
                "its staged copy was taken away before it was in place",
            )),
        }
    }

    fn locate(&self, error: Error) -> Error {
        self.placed.locate(self.index, error)
    }
}
