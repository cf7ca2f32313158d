//! Tells the exporter which files to send, and what the destination has of each.

use std::collections::HashMap;
use std::fs::File;

use longreach_protocol::ops::{Basis, ContentWant, Digest, EntryId, Piece, Reuse, Want};
use longreach_protocol::{ByteString, Entry, Kind, Metadata, Result};
use nix::fcntl::OFlag;

use super::content::{BLOCK, BlockReader};
use super::conversation::{Conversation, out_of_order};
use super::delta::{self, Chunker};
use super::staging;
use super::survey::{Action, PlacedTree, Slot, Survey};
use crate::dispatch::Context;
use crate::fs::{self, Cursor, Directory};
use crate::parallel;

/// A batch of wants ends at this many files, or once this much has been read for it. The exporter
/// works on one while the next is made.
const BATCH_FILES: usize = 512;
const BATCH_BYTES: u64 = 16 << 20;

/// Which files a pass over the manifest asks about.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pass {
    /// Compare the files among the Git control paths.
    Guarded,
    /// Compare the others, for a dry run.
    Compare,
    /// Find what large ones share with those that they replace.
    Outline,
    /// Fetch the others, where they differ.
    Fetch,
}

impl Pass {
    pub(super) fn covers(self, entry: &Entry, slot: Slot) -> bool {
        entry.metadata.kind == Kind::File
            && slot.guarded == (self == Self::Guarded)
            && match self {
                Self::Guarded | Self::Compare => slot.action == Action::Compare,
                Self::Outline => slot.has_basis && entry.metadata.size >= delta::OUTLINED_SIZE,
                Self::Fetch => true,
            }
    }
}

/// A file of the manifest at its destination.
#[derive(Clone, Copy)]
pub(super) struct Wanted<'a> {
    pub(super) placed: &'a PlacedTree,
    pub(super) id: EntryId,
}

impl Wanted<'_> {
    pub(super) fn index(&self) -> usize {
        self.id.index as usize
    }

    pub(super) fn size(&self) -> u64 {
        self.placed.tree.entries()[self.index()].metadata.size
    }

    fn slot(&self) -> Slot {
        self.placed.slots[self.index()]
    }

    fn remembered(&self) -> Option<Digest> {
        self.placed.digests.get(&self.index()).copied()
    }

    /// Whether its want takes a look at the destination.
    fn takes_reading(&self) -> bool {
        let slot = self.slot();
        (slot.action == Action::Compare && self.remembered().is_none())
            || slot.has_basis
            || slot.leftover
    }
}

/// The files of a pass, in the order of their wants and their answers.
pub(super) fn files(survey: &Survey, pass: Pass) -> impl Iterator<Item = Wanted<'_>> {
    (0..).zip(&survey.trees).flat_map(move |(tree, placed)| {
        (0..)
            .zip(placed.tree.entries().iter().zip(&placed.slots))
            .filter(move |(_, (entry, slot))| pass.covers(entry, **slot))
            .map(move |(index, _)| Wanted { placed, id: EntryId { tree, index } })
    })
}

/// Reaches the directories of the destination. What cannot be read is as good as absent.
struct Reach<'a> {
    survey: &'a Survey,
    cursor: Option<(u32, Cursor)>,
}

impl Reach<'_> {
    fn directory(&mut self, file: &Wanted) -> Option<Directory> {
        if self.cursor.as_ref().is_none_or(|(tree, _)| *tree != file.id.tree) {
            self.cursor = Some((file.id.tree, Cursor::new(self.survey.container()?)));
        }
        file.placed.reach(&mut self.cursor.as_mut()?.1, file.placed.tree.parent(file.index())).ok()
    }

    fn open(&mut self, file: &Wanted, name: &ByteString) -> Option<(File, Metadata)> {
        let opened = fs::open(self.directory(file)?, name.as_path(), OFlag::O_RDONLY).ok()?;
        let found = fs::metadata(&opened).ok().filter(|found| found.kind == Kind::File)?;
        Some((opened, found))
    }
}

pub(super) struct Asker<'a> {
    survey: &'a Survey,
    context: Context<'a>,
    seed: u64,
    outlined: HashMap<EntryId, Vec<Reuse>>,
}

impl<'a> Asker<'a> {
    pub(super) fn new(survey: &'a Survey, context: Context<'a>) -> Self {
        Self {
            survey,
            context,
            seed: getrandom::u64().unwrap_or_default(),
            outlined: HashMap::new(),
        }
    }

    fn reach(&self) -> Reach<'a> {
        Reach { survey: self.survey, cursor: None }
    }

    /// Runs `work` on the file that `file` is to replace.
    fn with_old<T>(
        &self,
        reach: &mut Reach,
        file: &Wanted,
        work: impl FnOnce(Chunker) -> T,
    ) -> Option<T> {
        let (old, found) = reach.open(file, file.placed.final_name(file.index()))?;
        Some(work(Chunker {
            file: &old,
            size: found.size,
            cancellation: self.context.cancellation,
        }))
    }

    pub(super) fn compare_outlines(&mut self, conversation: &mut Conversation) -> Result<()> {
        let (large, seed) = (files(self.survey, Pass::Outline).collect::<Vec<_>>(), self.seed);
        if large.is_empty() {
            return Ok(());
        }
        let cut = |file: &Wanted| delta::coarse_cut(file.size(), seed);
        let wants = large.iter().map(|file| vec![Want::Outline(file.id, cut(file))]);
        conversation.exchange(wants, |answers| {
            let mut reach = self.reach();
            for file in &large {
                let old = self
                    .with_old(&mut reach, file, |old| old.outline(cut(file)))
                    .unwrap_or_default();
                let Piece::Outline(new) = answers.next()? else { return Err(out_of_order()) };
                self.outlined.insert(file.id, delta::matches(new, &old, old.len()));
            }
            Ok(())
        })
    }

    /// The wants of a pass that is about content, in batches.
    pub(super) fn wants(&self, pass: Pass) -> impl Iterator<Item = Vec<Want>> + Send {
        let mut files = files(self.survey, pass);
        std::iter::from_fn(move || {
            let (mut batch, mut read, mut bytes) = (Vec::new(), 0, 0u64);
            while batch.len() < BATCH_FILES && (bytes < BATCH_BYTES || read < parallel::cores()) {
                let Some(file) = files.next() else { break };
                if file.takes_reading() {
                    (read, bytes) = (read + 1, bytes.saturating_add(file.size()));
                }
                batch.push(file);
            }
            let want =
                |reach: &mut Reach, file: &Wanted| Want::Content(self.want(reach, file, pass));
            let threads = parallel::for_files(read, bytes);
            (!batch.is_empty()).then(|| parallel::map(&batch, threads, || self.reach(), want))
        })
    }

    fn want(&self, reach: &mut Reach, file: &Wanted, pass: Pass) -> ContentWant {
        let (slot, fetch) = (file.slot(), pass == Pass::Fetch);
        let (digests, name) = (self.context.digests, file.placed.final_name(file.index()));
        let existing = (slot.action == Action::Compare).then(|| {
            file.remembered().or_else(|| {
                digests.read(reach.directory(file)?, name.as_path(), self.context.cancellation)
            })
        });
        ContentWant {
            file: file.id,
            existing: existing.flatten(),
            prefix: (fetch && slot.leftover).then(|| self.prefix(reach, file)).flatten(),
            basis: (fetch && slot.has_basis).then(|| self.basis(reach, file)).flatten(),
            fetch,
        }
    }

    fn prefix(&self, reach: &mut Reach, file: &Wanted) -> Option<(u64, Digest)> {
        let (left, found) = match file.slot().action {
            Action::Fill => reach.open(file, file.placed.final_name(file.index())),
            _ => reach.open(file, &file.placed.staging_name(file.index())),
        }?;
        let length = match found.size {
            _ if !staging::is_reusable(&found, Kind::File) => return None,
            whole if whole == file.size() => whole,
            part if (BLOCK..file.size()).contains(&part) => part - part % BLOCK,
            _ => return None,
        };
        let mut reader = BlockReader::new(&left, &found, self.context.cancellation);
        Some((length, reader.digest_to(length).ok()?))
    }

    fn basis(&self, reach: &mut Reach, file: &Wanted) -> Option<Box<Basis>> {
        let known = match self.outlined.get(&file.id) {
            // Large files that share no large chunk are unrelated.
            Some(known) if known.is_empty() => return None,
            known => known.cloned().unwrap_or_default(),
        };
        self.with_old(reach, file, |old| Box::new(old.basis(known, self.seed)))
    }
}
