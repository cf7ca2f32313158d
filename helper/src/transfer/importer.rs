//! The end of a transfer that writes.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use longreach_protocol::ops::{
    Consent, Counts, Import, ImportOutput, ImportReply, Offer, Outcome, Piece, Progress, Remarks,
    TransferEvent,
};
use longreach_protocol::{Code, Entry, Error, Kind, Result};

use super::conversation::{Conversation, Enclosure};
use super::manifest::Manifest;
use super::survey::{self, Action, Survey};
use super::wants::{self, Asker, Pass};
use super::{mirror, rehearsal, writer};
use crate::channel::{Batcher, Inlet, Outlet, with_ticker};
use crate::dispatch::Context;
use crate::policy::{self, Permit, Policy, Surplus};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

/// What a transfer has done so far.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) counts: Counts,
    pub(super) problems: Remarks,
    pub(super) notes: Remarks,
    /// Whether anything under a final name has changed.
    pub(super) changed: bool,
    /// Whether the exporter could not take something. Its own reply says what.
    pub(super) source_failed: bool,
}

impl Tally {
    fn is_whole(&self) -> bool {
        !self.source_failed && self.problems.count == 0
    }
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

pub(super) struct Importer<'a> {
    import: &'a Import,
    pub(super) survey: Survey,
    enclosure: Option<Enclosure>,
    outcome: Outcome,
    /// `None` while only planning.
    pub(super) permit: Option<Permit>,
    pub(super) tally: Tally,
    pub(super) context: Context<'a>,
}

impl<'a> Importer<'a> {
    pub(super) fn prepare(
        context: Context<'a>,
        import: &'a Import,
        mut manifest: Manifest,
    ) -> Result<Self> {
        let survey = Survey::take(context, import, &manifest)?;
        let replaced = survey.trees.iter().flat_map(|placed| &placed.replaced);
        let mut removals: Vec<_> = replaced.map(|doomed| doomed.removal.clone()).collect();
        for placed in survey.trees.iter().filter(|_| context.bounds.is_wary) {
            removals.extend(placed.overwrites()?);
        }
        let permit =
            policy::authorize(&removals, &import.consent)?.filter(|_| !manifest.summary.rehearsal);
        let enclosure = manifest.summary.enclosure.take();
        Ok(Self {
            import,
            survey,
            enclosure: enclosure.map(|pieces| Enclosure::new(pieces, manifest.files())),
            outcome: Outcome { removals, applied: false },
            permit,
            tally: Tally { source_failed: manifest.summary.has_problems, ..Tally::default() },
            context,
        })
    }

    pub(super) fn run(
        mut self,
        offers: impl Inlet<Offer>,
        output: &dyn Outlet<ImportOutput>,
    ) -> Result<ImportReply> {
        let mut conversation =
            Conversation::new(offers, self.enclosure.take(), output, self.context.cancellation);
        let result = self.converse(&mut conversation);
        drop(conversation);
        result.map_err(|error| self.abandon(error))?;
        let Tally { counts, problems, notes, .. } = self.tally;
        Ok(ImportReply {
            outcome: Outcome { applied: self.permit.is_some(), ..self.outcome },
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

    fn converse(&mut self, conversation: &mut Conversation) -> Result<()> {
        self.check_guarded(conversation)?;
        let surplus = self.plan_mirror(conversation)?;
        if self.permit.is_some() {
            self.write(conversation, &surplus)?;
        } else if self.import.consent == Consent::DryRun {
            let asker = Asker::new(&self.survey, self.context);
            rehearsal::count_changes(
                self.import.verb,
                &self.survey,
                &asker,
                conversation,
                &mut self.tally,
            )?;
            let due = surplus.iter().filter(|_| self.tally.is_whole());
            self.tally.counts.removed = due.map(|surplus| surplus.summary.entries).sum();
        }
        if self.import.destination.mirror.is_some() && !self.tally.is_whole() {
            let note = Error::new(
                Code::Incomplete,
                "nothing is removed, since not all of the source can be copied",
            );
            self.tally.notes.push(note.at(&self.survey.path));
        }
        Ok(())
    }

    /// Git control paths may be part of a copy only if it leaves them as they are.
    fn check_guarded(&mut self, conversation: &mut Conversation) -> Result<()> {
        let mut guarded = wants::files(&self.survey, Pass::Guarded).peekable();
        if guarded.peek().is_none() {
            return Ok(());
        }
        conversation.exchange(
            Asker::new(&self.survey, self.context).wants(Pass::Guarded),
            |answers| {
                for file in guarded {
                    let Piece::Same = answers.next()? else {
                        return Err(survey::git_control_path(&file.placed.path_of(file.index())));
                    };
                    self.tally.counts.unchanged += 1;
                }
                Ok(())
            },
        )
    }

    /// Finds and reports what a mirror is to remove. Without consent to that, nothing is copied either.
    fn plan_mirror(&mut self, conversation: &mut Conversation) -> Result<Vec<Surplus>> {
        let destination = &self.import.destination;
        let Some(selection) = destination.mirror.as_ref().filter(|_| self.tally.is_whole()) else {
            return Ok(Vec::new());
        };
        let (mut policy, mut all) =
            (Policy::new(self.context, destination.workspace.as_path()), Vec::new());
        for tree in (0..).zip(&self.survey.trees) {
            all.extend(mirror::plan(self.context, &mut policy, tree, selection, conversation)?);
        }
        let summaries: Vec<_> = all.iter().map(|surplus| surplus.summary.clone()).collect();
        self.permit = self.permit.take().and(policy::authorize(&summaries, &self.import.consent)?);
        let mut plan = Batcher::new(conversation.output, |removals| {
            ImportOutput::Event(TransferEvent::Surplus(removals))
        });
        for removal in all.iter().flat_map(Surplus::removals) {
            let weight = removal.path.len() + 64;
            plan.push(removal, weight)?;
        }
        plan.flush().map(|()| all)
    }

    fn write(&mut self, conversation: &mut Conversation, surplus: &[Surplus]) -> Result<()> {
        if self.survey.trees.iter().all(|placed| placed.slots.is_empty()) {
            return Ok(());
        }
        let container = self.survey.create_container()?;
        let (survey, tally, output) = (&self.survey, &mut self.tally, conversation.output);
        let total =
            wants::files(survey, Pass::Fetch).map(|file| file.size()).fold(0, u64::saturating_add);
        let done = AtomicU64::new(0);
        let report = || {
            let progress = Progress { done: done.load(Relaxed), total };
            output.send(ImportOutput::Event(TransferEvent::Progress(progress))).ok();
        };
        let job = writer::Job {
            verb: self.import.verb,
            survey,
            container,
            permit: self.permit.as_ref().expect("only a permitted import writes"),
            cancellation: self.context.cancellation,
            done: &done,
        };
        let mut asker = Asker::new(survey, self.context);
        with_ticker(PROGRESS_INTERVAL, report, || {
            asker.compare_outlines(conversation)?;
            conversation
                .exchange(asker.wants(Pass::Fetch), |answers| writer::write(&job, answers, tally))
        })?;
        if surplus.is_empty() || !tally.is_whole() {
            return Ok(());
        }
        surplus.iter().try_for_each(|surplus| surplus.check_unchanged(job.cancellation))?;
        for surplus in surplus {
            surplus.remove(job.permit, job.cancellation)?;
            tally.counts.removed += surplus.summary.entries;
            tally.changed = true;
        }
        // Removal has moved the times of directories.
        writer::attributes::settle_kept(&job, tally);
        Ok(())
    }
}

/// The exporter could not read a file of a move. Its own error says why.
pub(super) fn source_failed() -> Error {
    Error::new(Code::Incomplete, "the source could not be read")
}
