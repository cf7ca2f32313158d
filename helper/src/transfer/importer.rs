//! The end of a transfer that writes.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use longreach_protocol::ops::{
    Consent, Counts, Import, ImportOutput, ImportReply, Offer, Outcome, Piece, PlannedChange,
    PlannedEntry, Progress, Remarks, TransferEvent, Verb,
};
use longreach_protocol::{ByteString, Cancellation, Code, Entry, Error, Kind, Result};

use super::manifest::Manifest;
use super::survey::{self, Action, Survey};
use super::wants::{self, Pass};
use super::writer;
use crate::channel::{Batcher, Inlet, Outlet, join, with_ticker};
use crate::dispatch::Context;
use crate::policy::{self, Permit};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

/// What a transfer has done so far.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) counts: Counts,
    pub(super) problems: Remarks,
    pub(super) notes: Remarks,
    /// Whether anything under a final name has changed.
    pub(super) changed: bool,
}

/// What writing `entry` adds to the counts.
pub(super) fn count(entry: &Entry, action: Action) -> Counts {
    let replaced = u64::from(action.replaces());
    let none = Counts::default();
    match (entry.metadata.kind, action) {
        (Kind::Directory, Action::Keep) | (Kind::Special, _) => none,
        (_, Action::Keep) => Counts { unchanged: 1, ..none },
        (Kind::Directory, _) => Counts { directories: 1, ..none },
        (Kind::Symlink, _) => Counts { links: 1, replaced, ..none },
        (Kind::File, _) => Counts { files: 1, bytes: entry.metadata.size, replaced, ..none },
    }
}

/// The exporter's answers, one piece at a time.
pub(super) struct Answers<'a> {
    offers: Box<dyn Inlet<Offer> + 'a>,
    pieces: std::vec::IntoIter<Piece>,
}

impl Answers<'_> {
    pub(super) fn next(&mut self) -> Result<Piece> {
        loop {
            if let Some(piece) = self.pieces.next() {
                return Ok(piece);
            }
            let Offer::Content(pieces) = self.offers.recv()? else { return Err(out_of_order()) };
            self.pieces = pieces.into_iter();
        }
    }
}

pub(super) fn out_of_order() -> Error {
    Error::protocol("content out of order")
}

pub(super) struct Importer<'a> {
    verb: Verb,
    dry_run: bool,
    pub(super) survey: Survey,
    outcome: Outcome,
    /// `None` while only planning.
    pub(super) permit: Option<Permit>,
    pub(super) tally: Tally,
    pub(super) cancellation: &'a Cancellation,
}

impl<'a> Importer<'a> {
    pub(super) fn prepare(
        context: Context<'a>,
        import: &Import,
        manifest: Manifest,
    ) -> Result<Self> {
        let survey = Survey::take(context, import, &manifest)?;
        let replaced = survey.trees.iter().flat_map(|placed| &placed.replaced);
        let removals: Vec<_> = replaced.map(|doomed| doomed.removal.clone()).collect();
        let permit = policy::authorize(&removals, &import.consent)?.filter(|_| !manifest.rehearsal);
        Ok(Self {
            verb: import.verb,
            dry_run: import.consent == Consent::DryRun,
            survey,
            outcome: Outcome { removals, applied: permit.is_some() },
            permit,
            tally: Tally::default(),
            cancellation: context.cancellation,
        })
    }

    pub(super) fn run(
        mut self,
        offers: impl Inlet<Offer>,
        output: &dyn Outlet<ImportOutput>,
    ) -> Result<ImportReply> {
        let mut answers =
            Some(Answers { offers: Box::new(offers), pieces: Vec::new().into_iter() });
        let mut tally = std::mem::take(&mut self.tally);
        let result =
            self.check_guarded(&mut answers, output, &mut tally).and_then(|()| match self.permit {
                Some(_) => self.write(&mut answers, output, &mut tally),
                None => self.rehearse(&mut answers, output, &mut tally),
            });
        self.tally = tally;
        result.map_err(|error| self.abandon(error))?;
        let Tally { counts, problems, notes, .. } = self.tally;
        Ok(ImportReply {
            outcome: self.outcome,
            path: self.survey.path.into(),
            counts,
            problems,
            notes,
        })
    }

    /// Takes back the parents that were made in vain, and gives `error` its true effect.
    pub(super) fn abandon(&self, error: Error) -> Error {
        crate::mkdir::take_back(&self.survey.created, error).after_changes(self.tally.changed)
    }

    /// Sends the wants of `pass` from another thread, while `consume` takes their answers.
    fn exchange(
        &self,
        pass: Pass,
        answers: &mut Option<Answers>,
        output: &dyn Outlet<ImportOutput>,
        consume: impl FnOnce(&mut Answers) -> Result<()>,
    ) -> Result<()> {
        let (survey, cancellation) = (&self.survey, self.cancellation);
        let mut taken = answers.take().expect("no exchange follows a failed one");
        if wants::files(survey, pass).next().is_none() {
            return consume(answers.insert(taken));
        }
        std::thread::scope(|scope| {
            let asking = scope.spawn(|| wants::send(survey, pass, output, cancellation));
            let consumed = {
                // Whatever ends the consumer, a panic included, must wake a blocked asker.
                let mut stop = StopOnDrop(Some(cancellation));
                let consumed = consume(&mut taken);
                if consumed.is_ok() {
                    stop.0 = None;
                }
                consumed.map(|()| taken)
            };
            *answers = Some(consumed?);
            join(asking)
        })
    }

    /// Git control paths may be part of a copy only if it leaves them as they are.
    fn check_guarded(
        &self,
        answers: &mut Option<Answers>,
        output: &dyn Outlet<ImportOutput>,
        tally: &mut Tally,
    ) -> Result<()> {
        self.exchange(Pass::Guarded, answers, output, |answers| {
            for (placed, file) in wants::files(&self.survey, Pass::Guarded) {
                let Piece::Same = answers.next()? else {
                    return Err(survey::git_control_path(&placed.path_of(file.index as usize)));
                };
                tally.counts.unchanged += 1;
            }
            Ok(())
        })
    }

    /// Counts what would be done.
    fn rehearse(
        &self,
        answers: &mut Option<Answers>,
        output: &dyn Outlet<ImportOutput>,
        tally: &mut Tally,
    ) -> Result<()> {
        if !self.dry_run {
            return Ok(());
        }
        let mut changing = Vec::new();
        self.exchange(Pass::Compare, answers, output, |answers| {
            for placed in &self.survey.trees {
                for (index, (entry, slot)) in
                    placed.tree.entries().iter().zip(&placed.slots).enumerate()
                {
                    let compared = Pass::Compare.covers(entry.metadata.kind, *slot);
                    let action = match compared.then(|| answers.next()).transpose()? {
                        None if Pass::Guarded.covers(entry.metadata.kind, *slot) => continue,
                        Some(Piece::Failed) => continue,
                        Some(Piece::Same) => Action::Keep,
                        Some(Piece::Differs) | None => slot.action,
                        Some(_) => return Err(out_of_order()),
                    };
                    tally.counts += count(entry, action);
                    let change = match action {
                        Action::Keep => slot.outdated.then_some(PlannedChange::Update),
                        Action::Replace | Action::Compare => Some(PlannedChange::Replace),
                        Action::Create | Action::Fill => Some(PlannedChange::Create),
                    };
                    tally.counts.updated += u64::from(change == Some(PlannedChange::Update));
                    changing.extend(
                        change
                            .filter(|_| self.verb == Verb::Copy)
                            .map(|change| (placed, index, change)),
                    );
                }
            }
            Ok(())
        })?;
        // Not sent during the exchange, where waiting behind the wants would stall their answers.
        let mut planned =
            Batcher::new(output, |entries| ImportOutput::Event(TransferEvent::Planned(entries)));
        for (placed, index, change) in changing {
            let (path, kind) = (
                ByteString::from(placed.path_of(index)),
                placed.tree.entries()[index].metadata.kind,
            );
            let weight = path.len() + 8;
            planned.push(PlannedEntry { path, kind, change }, weight)?;
        }
        planned.flush()
    }

    fn write(
        &mut self,
        answers: &mut Option<Answers>,
        output: &dyn Outlet<ImportOutput>,
        tally: &mut Tally,
    ) -> Result<()> {
        if self.survey.trees.iter().all(|placed| placed.slots.is_empty()) {
            return Ok(());
        }
        let container = self.survey.create_container()?;
        let size = |(placed, file): (&survey::PlacedTree, longreach_protocol::ops::EntryId)| {
            placed.tree.entries()[file.index as usize].metadata.size
        };
        let total = wants::files(&self.survey, Pass::Fetch).map(size).fold(0, u64::saturating_add);
        let done = AtomicU64::new(0);
        let report = || {
            let progress = Progress { done: done.load(Relaxed), total };
            output.send(ImportOutput::Event(TransferEvent::Progress(progress))).ok();
        };
        let job = writer::Job {
            verb: self.verb,
            survey: &self.survey,
            container,
            permit: self.permit.as_ref().expect("only a permitted import writes"),
            cancellation: self.cancellation,
            done: &done,
        };
        with_ticker(PROGRESS_INTERVAL, report, || {
            self.exchange(Pass::Fetch, answers, output, |answers| {
                writer::write(&job, answers, tally)
            })
        })
    }
}

struct StopOnDrop<'a>(Option<&'a Cancellation>);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.inspect(|cancellation| cancellation.cancel());
    }
}

/// The exporter could not read a file of a move. Its own error says why.
pub(super) fn source_failed() -> Error {
    Error::new(Code::Incomplete, "the source could not be read")
}
