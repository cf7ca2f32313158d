//! A unit is a file, a link or a whole new tree, which is staged under one name and renamed once.

use std::os::fd::AsFd;
use std::sync::atomic::Ordering::Relaxed;

use longreach_protocol::ops::Counts;
use longreach_protocol::{Code, Effect, Error, Kind, Result};

use super::{Spot, Unlocked, Writer};
use crate::fs;
use crate::transfer::batch::Staged;
use crate::transfer::staging::{self, write_failed};

impl<'a> Writer<'_, 'a, '_, '_> {
    /// Begins a unit: takes its staging name, and says whether something was there to build on.
    pub(super) fn stage(&mut self, spot: &Spot<'a>) -> Result<bool> {
        let Spot { placed, index, ref parent, .. } = *spot;
        // The directory that gets the roots is not the transfer's to change.
        if let Some(index) = placed.tree.parent(index)
            && let Some(mode) = fs::make_writable(parent.as_fd())
        {
            self.unlocked.push(Unlocked { placed, index, mode });
        }
        let (name, kind) = (placed.staging_name(index), placed.tree.entries()[index].metadata.kind);
        let claim = match kind {
            Kind::Symlink => self.discard(parent, &name).map(|()| None)?,
            _ => Some(staging::claim(parent, &name, kind, self.job.cancellation)?),
        };
        let adopted = claim.as_ref().is_some_and(|claim| claim.adopted);
        let (parent, lock) = (parent.clone(), claim.map(|claim| claim.lock));
        self.unit = Some(Staged {
            placed,
            index,
            parent,
            lock,
            replaced: None,
            durable: true,
            counts: Counts::default(),
        });
        Ok(adopted)
    }

    /// Adds a whole entry to its unit. If it is the unit's root, the unit is ready to be published.
    pub(super) fn complete(
        &mut self,
        index: usize,
        counts: Counts,
        sync: impl FnOnce() -> std::io::Result<()>,
    ) -> Result<()> {
        let unit = self.unit.as_mut().expect("whatever is written is in a unit");
        unit.counts += counts;
        match self.single_syncs.checked_sub(1) {
            Some(left) => sync().map(|()| self.single_syncs = left).map_err(write_failed)?,
            None => unit.durable = false,
        }
        self.unit
            .take_if(|unit| unit.index == index)
            .map_or(Ok(()), |unit| self.publisher.add(unit))
    }

    /// Publishes what is whole.
    pub(super) fn finish(self, written: Result<()>) -> Result<()> {
        let written = written.map_err(|error| self.leave_unit(error));
        // A failed publisher makes the writer fail too, and knows the cause.
        self.publisher.finish(self.tally).and(written)
    }

    /// An unfinished unit is kept for the next run after an interruption, and removed after any
    /// other failure, which may well be a full disk.
    fn leave_unit(&self, error: Error) -> Error {
        let Some(unit @ &Staged { placed, index, .. }) = self.unit.as_ref() else { return error };
        let has_content = placed.slots[index].leftover || self.job.done.load(Relaxed) > 0;
        if error.code != Code::Cancelled || !has_content {
            unit.discard();
            return error;
        }
        self.backlog.salvage(placed);
        let name = placed.staging_name(index);
        error.at(placed.path_of(index)).with_effect(Effect::Partial).hint(format!(
            "run it again to resume; what has arrived waits in {name:?} beside the destination"
        ))
    }
}
