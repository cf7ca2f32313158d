//! Tells the exporter which files to send, and what the destination has of each.

use longreach_protocol::ops::{Digest, EntryId, ImportOutput, Want};
use longreach_protocol::{Cancellation, Kind, Result};
use nix::fcntl::OFlag;

use super::content::{BLOCK, BlockReader};
use super::staging;
use super::survey::{Action, PlacedTree, Slot, Survey};
use crate::channel::{Batcher, Outlet};
use crate::fs::{self, Cursor};

/// Which files a pass over the manifest asks about.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pass {
    /// Compare the files among the Git control paths.
    Guarded,
    /// Compare the others, for a dry run.
    Compare,
    /// Fetch the others, where they differ.
    Fetch,
}

impl Pass {
    pub(super) fn covers(self, kind: Kind, slot: Slot) -> bool {
        kind == Kind::File
            && slot.guarded == (self == Self::Guarded)
            && (self == Self::Fetch || slot.action == Action::Compare)
    }
}

/// The files of a pass, in the order of their wants and their answers.
pub(super) fn files(survey: &Survey, pass: Pass) -> impl Iterator<Item = (&PlacedTree, EntryId)> {
    (0..).zip(&survey.trees).flat_map(move |(tree, placed)| {
        (0..)
            .zip(placed.tree.entries().iter().zip(&placed.slots))
            .filter(move |(_, (entry, slot))| pass.covers(entry.metadata.kind, **slot))
            .map(move |(index, _)| (placed, EntryId { tree, index }))
    })
}

pub(super) fn send(
    survey: &Survey,
    pass: Pass,
    outlet: &dyn Outlet<ImportOutput>,
    cancellation: &Cancellation,
) -> Result<()> {
    let mut wants = Batcher::new(outlet, ImportOutput::Wants);
    let mut cursor = None;
    for (placed, file) in files(survey, pass) {
        cancellation.check()?;
        let index = file.index as usize;
        let (slot, size) = (placed.slots[index], placed.tree.entries()[index].metadata.size);
        if cursor.as_ref().is_none_or(|(tree, _)| *tree != file.tree) {
            cursor = survey.container().map(|container| (file.tree, Cursor::new(container)));
        }
        // What cannot be read is as good as absent.
        let mut digest = |name: &longreach_protocol::ByteString,
                          is_leftover: bool|
         -> Option<(u64, Digest)> {
            let directory =
                placed.reach(&mut cursor.as_mut()?.1, placed.tree.parent(index)).ok()?;
            let file = fs::open(directory, name.as_path(), OFlag::O_RDONLY).ok()?;
            let found = fs::metadata(&file).ok().filter(|found| found.kind == Kind::File)?;
            let length = match found.size {
                _ if is_leftover && !staging::is_reusable(&found, Kind::File) => return None,
                whole if whole == size => whole,
                part if is_leftover && (BLOCK..size).contains(&part) => part - part % BLOCK,
                _ => return None,
            };
            Some((length, BlockReader::new(&file, &found, cancellation).digest_to(length).ok()?))
        };
        let existing = (slot.action == Action::Compare)
            .then(|| digest(placed.final_name(index), false))
            .flatten();
        let prefix = match slot.action {
            _ if !slot.leftover || pass != Pass::Fetch => None,
            Action::Fill => digest(placed.final_name(index), true),
            _ => digest(&placed.staging_name(index), true),
        };
        // Hashing counts towards a batch, so that the exporter hashes at the same time.
        let hashed: u64 = [existing, prefix].into_iter().flatten().map(|(length, _)| length).sum();
        let want = Want {
            file,
            existing: existing.map(|(_, digest)| digest),
            prefix,
            fetch: pass == Pass::Fetch,
        };
        wants.push(want, 100 + (hashed / 16).min(BLOCK) as usize)?;
    }
    wants.flush()
}
