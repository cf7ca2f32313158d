//! Writes the trees of a manifest, in its order, as their content arrives.

pub(super) mod attributes;
mod backlog;
mod directory;
mod file;
mod publisher;
mod unit;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use longreach_protocol::ops::{Counts, Piece, Verb};
use longreach_protocol::{ByteString, Cancellation, Code, Error, Kind, Result};
use nix::unistd::symlinkat;

use super::batch::Staged;
use super::conversation::{Answers, out_of_order};
use super::importer::{Tally, count};
use super::staging::{self, write_failed};
use super::survey::{Action, PlacedTree, Survey};
use super::wants::Pass;
use crate::fs::{self, Cursor, Directory};
use crate::policy::Permit;
use backlog::Backlog;
use directory::{Level, LevelState};
use publisher::Publisher;

/// A transfer this small syncs each entry. A larger one syncs the filesystem, which is much cheaper
/// per entry but also waits for other programs' writes.
const FEW_ENTRIES: usize = 16;

pub(super) struct Job<'a> {
    pub(super) verb: Verb,
    pub(super) survey: &'a Survey,
    pub(super) container: Directory,
    pub(super) permit: &'a Permit,
    pub(super) cancellation: &'a Cancellation,
    /// Bytes of the source that have been dealt with.
    pub(super) done: &'a AtomicU64,
}

pub(super) fn write(job: &Job, answers: &mut Answers, tally: &mut Tally) -> Result<()> {
    let slots = || job.survey.trees.iter().flat_map(|placed| &placed.slots);
    let certain =
        slots().filter(|slot| !matches!(slot.action, Action::Keep | Action::Compare)).count();
    let mut unlocked = Vec::new();
    let written = std::thread::scope(|scope| {
        let mut writer = Writer {
            job,
            answers,
            tally,
            publisher: Publisher::start(scope, job),
            single_syncs: if certain <= FEW_ENTRIES { FEW_ENTRIES } else { 0 },
            unit: None,
            backlog: Backlog::default(),
            unlocked: &mut unlocked,
            in_answer: false,
        };
        let written = job.survey.trees.iter().try_for_each(|placed| writer.write_tree(placed));
        writer.finish(written)
    });
    attributes::restore_modes(job, &unlocked, tally);
    written.map(|()| attributes::settle_kept(job, tally))
}

/// A read-only directory of the destination that was made writable, and its mode before.
struct Unlocked<'a> {
    placed: &'a PlacedTree,
    index: usize,
    mode: u16,
}

struct Writer<'scope, 'a, 'b, 'c> {
    job: &'a Job<'a>,
    answers: &'b mut Answers<'c>,
    tally: &'b mut Tally,
    publisher: Publisher<'scope, 'a>,
    /// How many more entries may be synced one by one.
    single_syncs: usize,
    /// The file or the tree that is being staged.
    unit: Option<Staged<'a>>,
    backlog: Backlog,
    unlocked: &'b mut Vec<Unlocked<'a>>,
    /// Pieces of the current file are still to come.
    in_answer: bool,
}

/// An entry at its place.
struct Spot<'a> {
    placed: &'a PlacedTree,
    index: usize,
    parent: Directory,
    /// Something reusable has its name in a staged directory.
    adopted: bool,
}

impl<'a> Writer<'_, 'a, '_, '_> {
    fn write_tree(&mut self, placed: &'a PlacedTree) -> Result<()> {
        let mut cursor = Cursor::new(self.job.container.clone());
        let mut levels = Vec::<Level>::new();
        for (index, (entry, slot)) in placed.tree.entries().iter().zip(&placed.slots).enumerate() {
            self.job.cancellation.check()?;
            self.leave_to(entry.depth.into(), &mut levels, placed, &mut cursor)?;
            let (kind, done) = (entry.metadata.kind, self.job.done.load(Relaxed));
            self.in_answer = Pass::Fetch.covers(entry, *slot);
            let answered = self.in_answer;

            let written = match levels.last_mut().map(|level| &mut level.state) {
                Some(LevelState::Failed) => Ok(LevelState::Failed),
                parent => self.write_entry(placed, index, &mut cursor, parent),
            };
            let state = written
                .or_else(|error| self.give_up(placed, index, error).map(|()| LevelState::Failed))?;
            while self.in_answer {
                self.next_piece()?;
            }
            if self.backlog.is_full() {
                self.clear_backlog(placed, &mut cursor)?;
            }
            if kind == Kind::Directory {
                levels.push(Level { index, state });
            } else if answered {
                self.job.done.store(done.saturating_add(entry.metadata.size), Relaxed);
            }
        }
        self.leave_to(0, &mut levels, placed, &mut cursor)
    }

    /// Writes one entry. For a directory, returns how its own entries are to be written.
    fn write_entry(
        &mut self,
        placed: &'a PlacedTree,
        index: usize,
        cursor: &mut Cursor,
        level: Option<&mut LevelState>,
    ) -> Result<LevelState> {
        let (entry, slot) = (&placed.tree.entries()[index], placed.slots[index]);
        let kind = entry.metadata.kind;
        if slot.guarded && kind == Kind::File {
            return Ok(LevelState::Merged);
        }
        let parent = placed.reach(cursor, placed.tree.parent(index)).map_err(write_failed)?;
        let mut spot = Spot { placed, index, parent, adopted: false };
        if let Some(LevelState::Staged(leftovers)) = level
            && !leftovers.is_empty()
            && leftovers.remove(&entry.name)
        {
            let found = fs::lookup(&spot.parent, entry.name.as_path()).map_err(write_failed)?;
            spot.adopted = kind != Kind::Symlink
                && found.is_some_and(|found| staging::is_reusable(&found, kind));
            if !spot.adopted {
                self.discard(&spot.parent, &entry.name)?;
            }
        }
        match (kind, slot.action) {
            (Kind::Special, _) => return Err(Error::protocol("a special file")),
            (_, Action::Keep) => {
                self.tally.counts +=
                    Counts { updated: slot.outdated.into(), ..count(entry, Action::Keep) }
            }
            (Kind::Directory, _) => return self.create_directory(&spot, cursor),
            (Kind::Symlink, _) => self.write_link(&spot)?,
            (Kind::File, _) => self.write_file(&spot)?,
        }
        Ok(LevelState::Merged)
    }

    /// Records a failure that concerns one entry, or returns one that ends the transfer.
    fn give_up(&mut self, placed: &PlacedTree, index: usize, error: Error) -> Result<()> {
        if error.code == Code::Cancelled {
            return Err(error);
        }
        self.unit.take_if(|unit| unit.index == index).inspect(Staged::discard);
        let error = placed.locate(index, error);
        match error.code {
            // The exporter reports this one.
            Code::Incomplete if self.job.verb == Verb::Copy => Ok(()),
            _ => self.job.tolerate(error).map(|problem| self.tally.problems.push(problem)),
        }
    }

    fn note(&mut self, placed: &PlacedTree, index: usize, note: Option<Error>) {
        note.into_iter().for_each(|note| self.tally.notes.push(note.at(placed.path_of(index))));
    }

    fn next_piece(&mut self) -> Result<Piece> {
        let piece = self.answers.next()?;
        self.in_answer = matches!(piece, Piece::Begin { .. } | Piece::Block { .. });
        self.tally.source_failed |= matches!(piece, Piece::Failed);
        match piece {
            Piece::Differs | Piece::Outline(_) | Piece::Ignored(_) => Err(out_of_order()),
            piece => Ok(piece),
        }
    }

    fn discard(&self, parent: &Directory, name: &ByteString) -> Result<()> {
        fs::discard(parent, name, &|| self.job.cancellation.check())
    }

    fn write_link(&mut self, spot: &Spot<'a>) -> Result<()> {
        let Spot { placed, index, ref parent, .. } = *spot;
        let (entry, action) = (&placed.tree.entries()[index], placed.slots[index].action);
        let name = match action {
            Action::Fill => entry.name.clone(),
            _ => self.stage(spot).map(|_| placed.staging_name(index))?,
        };
        let target = entry.link.as_ref().expect("a tree's links have targets");
        symlinkat(target.as_path(), parent, name.as_path()).map_err(write_failed)?;
        // Not every filesystem keeps a link's time.
        attributes::set_time(parent, name.as_path(), &entry.metadata).ok();
        // A link is synced with its directory.
        self.complete(index, count(entry, action), || Ok(()))
    }
}

impl Job<'_> {
    /// Returns a failure as `Ok` if the transfer can go on without that entry.
    fn tolerate(&self, error: Error) -> Result<Error> {
        let path = error.path.as_ref().map(ByteString::as_path);
        let is_only_entry = matches!(&self.survey.trees[..], [only] if path == Some(&only.path));
        let is_general = matches!(
            error.code,
            Code::NoSpace | Code::Protocol | Code::Cancelled | Code::Busy | Code::Internal
        );
        if self.verb == Verb::Move || is_general || is_only_entry { Err(error) } else { Ok(error) }
    }
}
