//! Taking a planned tree away.

use std::os::fd::AsFd;
use std::sync::Arc;

use longreach_protocol::ops::{Concern, Removal};
use longreach_protocol::{Cancellation, Code, Effect, Entry, Error, Metadata, Result};
use nix::fcntl::renameat;

use super::Permit;
use super::inventory::Inventory;
use crate::fs::{self, Anchor, Tree};
use crate::platform;

/// A tree that was renamed aside and may yet be put back.
const HELD: &str = "held";
/// A tree that was renamed aside and is only waiting to be removed.
const GONE: &str = "gone";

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
            fingerprint: inventory.fingerprint(&anchor.real_path(), concern),
        };
        Self { anchor, tree: Arc::new(inventory.tree), removal, obstacle: inventory.obstacle }
    }

    /// Fails if this account visibly cannot remove all of it.
    pub(crate) fn check_removable(&self) -> Result<()> {
        self.obstacle.clone().map_or(Ok(()), Err)
    }

    /// Removes exactly what was planned. Anything that has appeared since stays, and is an error.
    pub(crate) fn remove(&self, _: &Permit, cancellation: &Cancellation) -> Result<()> {
        fs::remove(self.anchor.open_parent()?, &self.anchor.name, &self.tree, &|| {
            cancellation.check()
        })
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
        let now = fs::scan(anchor, &mut (), cancellation)?;
        let (before, after) = (self.tree.entries(), now.entries());
        let differs = |index: &usize| match (before.get(*index), after.get(*index)) {
            (Some(before), Some(after)) => !is_same(before, after, renamed && *index == 0),
            _ => true,
        };
        // The last difference names what changed, where the first would name its directory.
        let mut differing = (0..before.len().max(after.len())).filter(differs);
        let index = if before.len() == after.len() { differing.next_back() } else { Some(0) };
        index.map_or(Ok(()), |index| {
            Err(Error::new(Code::Stale, "it changed during the move")
                .at(self.tree.path(&anchor.path, index)))
        })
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

    /// Removes the tree, whether or not the request is cancelled meanwhile.
    pub(crate) fn remove(self) -> Result<()> {
        let Doomed { anchor, tree, .. } = self.doomed;
        let (parent, gone) = (anchor.open_parent()?, fs::working_name(&anchor.name, GONE));
        renameat(&parent, self.held.name.as_path(), &parent, gone.as_path())
            .map_err(|error| Error::io("remove it", error).at(&anchor.path))?;
        fs::remove(parent, &gone, tree, &|| Ok(()))
            .map_err(|failure| failure.within(tree, &anchor.path.with_file_name(gone.as_path())))
    }
}

fn rename(from: &Anchor, to: &Anchor) -> Result<()> {
    let parent = from.open_parent()?;
    platform::rename_new(parent.as_fd(), from.name.as_path(), parent.as_fd(), to.name.as_path())
        .map_err(|error| Error::io("rename it", error).at(&from.path))
}

/// Settles what a killed move left beside `anchor`: a tree that was only held goes back if its name
/// is still free, and one that was already given up is removed.
pub(crate) fn recover(anchor: &Anchor, cancellation: &Cancellation) -> Result<()> {
    let held = anchor.renamed(fs::working_name(&anchor.name, HELD));
    if held.lookup()?.is_some() {
        rename(&held, anchor).map_err(|error| {
            let message = format!(
                "an interrupted move left its earlier content beside it as {:?}",
                held.name
            );
            Error { message, ..error }.hint("look at both, and delete the one that you do not want")
        })?;
    }
    let gone = fs::working_name(&anchor.name, GONE);
    fs::discard(&anchor.open_parent()?, &gone, &|| cancellation.check())
        .map_err(|error| error.at(anchor.path.with_file_name(gone.as_path())))
}
