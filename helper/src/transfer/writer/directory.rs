//! Makes a directory before its entries, and gives it its attributes after them.

use std::collections::HashSet;

use longreach_protocol::{ByteString, Result};

use super::{Spot, Writer, attributes};
use crate::fs::{self, Cursor};
use crate::transfer::importer::count;
use crate::transfer::staging::{self, write_failed};
use crate::transfer::survey::{Action, PlacedTree};

/// A directory whose entries are being written.
pub(super) struct Level {
    pub(super) index: usize,
    pub(super) state: LevelState,
}

pub(super) enum LevelState {
    Merged,
    /// With the names that an interrupted transfer left in it and no entry has claimed yet.
    Staged(HashSet<ByteString>),
    /// It could not be made, so nothing below it can.
    Failed,
}

impl<'a> Writer<'_, 'a, '_, '_> {
    pub(super) fn create_directory(
        &mut self,
        spot: &Spot<'a>,
        cursor: &mut Cursor,
    ) -> Result<LevelState> {
        let Spot { placed, index, .. } = *spot;
        let is_inside = placed.slots[index].action == Action::Fill;
        let adopted = if is_inside { spot.adopted } else { self.stage(spot)? };
        if !adopted {
            if is_inside {
                staging::create_directory(&spot.parent, placed.final_name(index).as_path())
                    .map_err(write_failed)?;
            }
            return Ok(LevelState::Staged(HashSet::new()));
        }
        let directory = placed.reach(cursor, Some(index)).map_err(write_failed)?;
        fs::set_directory_mode(&directory, 0o700).map_err(write_failed)?;
        Ok(LevelState::Staged(fs::names(&directory).map_err(write_failed)?.into_iter().collect()))
    }

    /// Closes the open directories at `depth` and below.
    pub(super) fn leave_to(
        &mut self,
        depth: usize,
        levels: &mut Vec<Level>,
        placed: &'a PlacedTree,
        cursor: &mut Cursor,
    ) -> Result<()> {
        while levels.len() > depth {
            if let Some(Level { index, state: LevelState::Staged(leftovers) }) = levels.pop() {
                self.backlog.directories.push((index, leftovers));
                // The root of a unit.
                if placed.slots[index].action != Action::Fill {
                    self.clear_backlog(placed, cursor)?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn close_directory(
        &mut self,
        placed: &'a PlacedTree,
        index: usize,
        cursor: &mut Cursor,
        leftovers: HashSet<ByteString>,
    ) -> Result<()> {
        let directory = placed.reach(cursor, Some(index)).map_err(write_failed)?;
        leftovers.iter().try_for_each(|name| self.discard(&directory, name))?;
        let entry = &placed.tree.entries()[index];
        let handle = fs::readable(&directory).map_err(write_failed)?;
        self.note(placed, index, attributes::apply(&handle, &entry.metadata).err());
        self.complete(index, count(entry, Action::Create), || fs::sync_directory(&directory))
    }
}
