//! Taking a planned tree away.

use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;

use longreach_protocol::ops::{Concern, Removal};
use longreach_protocol::{
    Cancellation, Code, Effect, Entry, Error, Identity, Kind, Metadata, Result,
};
use nix::unistd::symlinkat;

use super::Permit;
use super::inventory::{Inventory, fingerprint};
use crate::fs::{self, Anchor, Tree, Visitor};
use crate::platform;

/// A tree that was renamed aside and may yet be put back.
const HELD: &str = "held";
/// A tree that was renamed aside and is only waiting to be removed.
const GONE: &str = "gone";
/// What could not be removed of one, which may be something new. No later run touches it.
const KEPT: &str = "kept";
/// A link that names the inode for which a tree is held. Once that has its place, the tree can go.
const SUCCESSOR: &str = "next";

/// A tree as it was when its removal was judged.
pub(crate) struct Doomed {
    pub(crate) anchor: Anchor,
    pub(crate) tree: Arc<Tree>,
    pub(crate) removal: Removal,
    obstacle: Option<Error>,
}

/// A tree under its working name. It must be restored or removed.
#[must_use]
pub(crate) struct Aside<'a> {
    doomed: &'a Doomed,
    held: Anchor,
}

impl Doomed {
    pub(super) fn new(anchor: Anchor, inventory: Inventory, concern: Option<Concern>) -> Self {
        let removal = Removal {
            path: anchor.path.as_path().into(),
            kind: inventory.tree.root().metadata.kind,
            entries: inventory.tree.entries().len() as u64,
            bytes: inventory.tree.bytes(),
            concern,
            fingerprint: fingerprint(&anchor.real_path(), concern, inventory.tree.entries()),
        };
        Self { anchor, tree: Arc::new(inventory.tree), removal, obstacle: inventory.obstacle }
    }

    /// Fails if this account visibly cannot remove all of it.
    pub(crate) fn check_removable(&self) -> Result<()> {
        self.obstacle.clone().map_or(Ok(()), Err)
    }

    /// Fails if this account visibly cannot take it out of its directory.
    pub(crate) fn check_renamable(&self) -> Result<()> {
        let concerns_root = |obstacle: &Error| obstacle.path.as_ref() == Some(&self.removal.path);
        self.obstacle.clone().filter(concerns_root).map_or(Ok(()), Err)
    }

    /// Removes exactly what was planned. Anything that has appeared since stays, and is an error.
    pub(crate) fn remove(&self, _: &Permit, interrupt: fs::Interrupt) -> Result<()> {
        fs::remove(self.anchor.open_parent()?, &self.anchor.name, &self.tree, interrupt)
            .map_err(|failure| failure.within(&self.tree, &self.anchor.path))
    }

    /// Gives the tree another name on the same mount, by way of `rename`.
    pub(crate) fn move_by<T>(
        &self,
        _: &Permit,
        rename: impl FnOnce(&Anchor) -> Result<T>,
    ) -> Result<T> {
        rename(&self.anchor)
    }

    /// Fails unless the tree is exactly as it was planned.
    pub(crate) fn check_unchanged(&self, cancellation: &Cancellation) -> Result<()> {
        self.compare(&self.anchor, false, cancellation)
    }

    fn compare(&self, anchor: &Anchor, renamed: bool, cancellation: &Cancellation) -> Result<()> {
        let mut comparer =
            Comparer { before: self.tree.entries(), renamed, seen: 0, differing: None };
        fs::scan(anchor, &mut comparer, cancellation)?;
        let index =
            if comparer.seen == comparer.before.len() { comparer.differing } else { Some(0) };
        index.map_or(Ok(()), |index| {
            Err(Error::new(Code::Stale, "it changed during the move")
                .at(self.tree.path(&anchor.path, index)))
        })
    }

    /// Gives its name to `successor`, by way of `rename`, and removes it.
    pub(crate) fn replace(
        &self,
        permit: &Permit,
        successor: Identity,
        rename: impl FnOnce() -> Result<()>,
        cancellation: &Cancellation,
    ) -> Result<()> {
        let (parent, marker) =
            (self.anchor.open_parent()?, fs::working_name(&self.anchor.name, SUCCESSOR));
        // Without it, the user is asked to choose after a kill.
        symlinkat(&*successor.inode.to_string(), &parent, marker.as_path()).ok();
        let replaced = self.set_aside(permit, cancellation).and_then(|aside| match rename() {
            // The old tree may only go once its successor's name is on the disk.
            Ok(()) => fs::sync_directory(&parent)
                .map_err(|error| Error::io("make it durable", error))
                .and_then(|()| remove_all(vec![aside]))
                .map_err(|error| error.after_changes(true)),
            Err(error) => Err(aside.restore(error)),
        });
        fs::discard(&parent, &marker, &|| Ok(())).ok();
        replaced
    }

    /// Takes the tree off its name in one step, unless it has changed.
    pub(crate) fn set_aside(&self, _: &Permit, cancellation: &Cancellation) -> Result<Aside<'_>> {
        let held = self.anchor.renamed(fs::working_name(&self.anchor.name, HELD));
        rename(&self.anchor, &held)?;
        let aside = Aside { doomed: self, held };
        // Only now can nobody reach it by its name any more, so only this check is conclusive.
        match self.compare(&aside.held, true, cancellation) {
            Ok(()) => Ok(aside),
            Err(error) => Err(aside.restore(error)),
        }
    }
}

/// Compares a tree with what it was, without holding it a second time.
struct Comparer<'a> {
    before: &'a [Entry],
    renamed: bool,
    seen: usize,
    /// The last difference names what changed, where the first would name its directory.
    differing: Option<usize>,
}

impl Visitor for Comparer<'_> {
    fn see(&mut self, now: &Entry) -> Result<()> {
        if !self
            .before
            .get(self.seen)
            .is_some_and(|before| is_same(before, now, self.renamed && self.seen == 0))
        {
            self.differing = Some(self.seen);
        }
        self.seen += 1;
        Ok(())
    }

    fn admit(&mut self, _: &Path, entry: &Entry) -> bool {
        entry.metadata.kind == Kind::Directory
    }

    fn keep_empty(&mut self, _: &Path) -> bool {
        false
    }
}

/// Whether an entry is untouched, but for its own renaming if it was `renamed`.
fn is_same(before: &Entry, after: &Entry, renamed: bool) -> bool {
    // Renaming or removing one name of a file moves the change time of all its names.
    let changed =
        if renamed || before.metadata.hard_linked { before } else { after }.metadata.changed;
    let after_metadata = Metadata {
        changed,
        // These follow the allocation of blocks and other names, not the content.
        sparse: before.metadata.sparse,
        hard_linked: before.metadata.hard_linked,
        ..after.metadata
    };
    (renamed || before.name == after.name)
        && (before.depth, &before.link, before.metadata)
            == (after.depth, &after.link, after_metadata)
}

impl Aside<'_> {
    /// Puts the tree back because of `cause`, and returns the error to report.
    pub(crate) fn restore(self, cause: Error) -> Error {
        match rename(&self.held, &self.doomed.anchor) {
            Ok(()) => cause,
            Err(error) => {
                let message = format!(
                    "{cause}; it is kept beside its path as {:?} ({error})",
                    self.held.name
                );
                Error { message, ..cause }.with_effect(Effect::Partial)
            }
        }
    }
}

/// Removes trees, whether or not the request is cancelled meanwhile. All are given up before any is
/// touched, so that a kill leaves none of them held.
pub(crate) fn remove_all(asides: Vec<Aside>) -> Result<()> {
    let give_up = |Aside { doomed, held }| {
        let gone = doomed.anchor.renamed(fs::working_name(&doomed.anchor.name, GONE));
        rename(&held, &gone).map(|()| (doomed, gone))
    };
    let remove = |(doomed, gone): (&Doomed, Anchor)| {
        fs::remove(gone.open_parent()?, &gone.name, &doomed.tree, &|| Ok(())).map_err(|failure| {
            let inode = doomed.tree.root().metadata.identity.inode;
            let kept =
                gone.renamed(fs::working_name(&doomed.anchor.name, &format!("{KEPT}-{inode}")));
            let rest = if rename(&gone, &kept).is_ok() { kept } else { gone };
            failure.within(&doomed.tree, &rest.path.with_file_name(rest.name.as_path()))
        })
    };
    let given_up: Vec<_> = asides.into_iter().map(give_up).collect();
    given_up.into_iter().map(|gone| gone.and_then(remove)).fold(Ok(()), Result::and)
}

fn rename(from: &Anchor, to: &Anchor) -> Result<()> {
    let parent = from.open_parent()?;
    platform::rename_new(parent.as_fd(), from.name.as_path(), parent.as_fd(), to.name.as_path())
        .map_err(|error| Error::io("rename it", error).at(&from.path))
}

/// What [`recover`] found.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Recovery {
    Nothing,
    Restored,
    Finished,
}

/// Settles what a killed move left beside `anchor`: a tree that was only held goes back if its name
/// is still free, and one that was already given up or replaced is removed.
pub(crate) fn recover(anchor: &Anchor, cancellation: &Cancellation) -> Result<Recovery> {
    let held = anchor.renamed(fs::working_name(&anchor.name, HELD));
    let gone = anchor.renamed(fs::working_name(&anchor.name, GONE));
    let (parent, marker) = (anchor.open_parent()?, fs::working_name(&anchor.name, SUCCESSOR));
    let was_held = held.lookup()?.is_some();
    let is_successor = |found: Metadata| {
        fs::read_link(&parent, marker.as_path())
            .is_ok_and(|named| *named == *found.identity.inode.to_string().as_bytes())
    };
    if was_held && anchor.lookup()?.is_some_and(is_successor) {
        rename(&held, &gone)?;
    } else if was_held {
        rename(&held, anchor).map_err(|error| {
            let message = format!(
                "an interrupted move left its earlier content beside it as {:?}",
                held.name
            );
            Error { message, ..error }.hint("look at both, and delete the one that you do not want")
        })?;
    }
    fs::discard(&parent, &marker, &|| Ok(()))?;
    let was_gone = gone.lookup()?.is_some();
    fs::discard(&parent, &gone.name, &|| cancellation.check())
        .map_err(|error| error.at(anchor.path.with_file_name(gone.name.as_path())))?;
    Ok(if was_gone {
        Recovery::Finished
    } else if was_held {
        Recovery::Restored
    } else {
        Recovery::Nothing
    })
}
