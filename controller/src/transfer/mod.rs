//! `copy` and `move`, between any two machines.

mod relay;
mod round;

use std::sync::Arc;

use longreach_protocol::ops::{Placement, Verb};
use parking_lot::Mutex;
use round::Transfer;

use crate::rules::{Act, Operation, Payload};
use crate::site::{Site, each, group, only_for_copies};
use crate::{
    ChangeOptions, Client, Code, Counts, Effect, Error, Filter, Kind, Location, Place,
    PlannedChange, Progress, Result, Step,
};

/// Is told how a transfer is going.
pub type Observer = Arc<dyn Fn(TransferEvent) + Send + Sync>;

/// What an [`Observer`] is told.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum TransferEvent {
    /// Comes about ten times a second.
    Progress(Progress),
    /// A copy's dry run would write this.
    WouldWrite {
        /// Its place at the destination.
        location: Location,
        /// What it is.
        kind: Kind,
        /// What would happen to it.
        change: PlannedChange,
    },
}

/// How to [copy](Client::copy).
#[derive(Clone, Default)]
pub struct CopyOptions {
    /// What to take and what to leave out.
    pub filter: Filter,
    /// Also leave out `.git` and what Git ignores.
    pub gitignore: bool,
    /// Afterwards, remove what the source lacks, which needs [approval](crate::ClientBuilder::approver).
    /// What is left out stays, as does any `.git`. If something cannot be copied, all stays.
    pub mirror: bool,
    /// Approve a mirror's removals in advance. What is protected stays so, and a hook can still refuse.
    pub yes: bool,
    /// Check, compare and report, but change nothing.
    pub dry_run: bool,
    /// Is told how it is going.
    pub observer: Option<Observer>,
}

/// How to [move](Client::move_to).
#[derive(Clone, Default)]
pub struct MoveOptions {
    /// Check and report, but change nothing.
    pub dry_run: bool,
    /// Approve in advance. What is protected stays so, and a hook can still refuse.
    pub yes: bool,
    /// Is told how it is going.
    pub observer: Option<Observer>,
}

/// What a copy or a move did, or would do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TransferReport {
    /// The resulting path, or the directory if there are several.
    pub destination: Location,
    /// What was written and what was there already.
    pub counts: Counts,
    /// Entries that a filter left out. A directory counts once.
    pub filtered: u64,
    /// Entries that could not be copied.
    pub failed: u64,
    /// Why, for the first hundred of each end.
    pub problems: Vec<Error>,
    /// Entries that were written without one of their attributes: the first hundred.
    pub notes: Vec<Error>,
    /// What was taken away: a move's sources and the directories that it replaced, or what a mirror
    /// removed.
    pub steps: Vec<Step>,
    /// The move was a rename, so no content was copied.
    pub renamed: bool,
}

impl TransferReport {
    fn merge(mut self, other: Self) -> Self {
        self.counts += other.counts;
        self.filtered += other.filtered;
        self.failed += other.failed;
        self.problems.extend(other.problems);
        self.notes.extend(other.notes);
        self.steps.extend(other.steps);
        self.renamed &= other.renamed;
        self
    }
}

impl Client {
    /// Copies files and trees, with their modes, times, holes and links.
    ///
    /// `destination` is the resulting path. With several sources, or when it is spelled as a
    /// directory (`dir/`, `.`, `~`, `vps:`), it is the directory to put them in. Directories are
    /// merged, and files whose content differs are replaced, each only by a whole and verified one.
    /// A source that does not exist is expanded as a glob.
    ///
    /// If single entries cannot be copied, the rest is, and the error is [`Code::Incomplete`] with
    /// a [report](Error::report).
    ///
    /// ```
    /// # use longreach::{Client, CopyOptions, Filter, Place};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let scratch = tempfile::tempdir()?;
    /// # std::fs::create_dir(scratch.path().join("src"))?;
    /// # for name in ["src/main.c", "src/main.o"] { std::fs::write(scratch.path().join(name), name)?; }
    /// # let client = Client::new();
    /// # let (sources, backup) = ([Place::local(&scratch).join("src")], Place::local(&scratch).join("backup"));
    /// let filter = Filter { exclude: vec!["*.o".into()], ..Default::default() };
    /// let options = CopyOptions { filter, ..Default::default() };
    /// let first = client.copy(&sources, &backup, &options).await?;
    /// assert_eq!((first.counts.files, first.filtered), (1, 1));
    ///
    /// let second = client.copy(&sources, &backup, &options).await?;
    /// assert_eq!((second.counts.files, second.counts.unchanged), (0, 1));
    /// # Ok(()) }
    /// ```
    pub async fn copy(
        &self,
        sources: &[Place],
        destination: &Place,
        options: &CopyOptions,
    ) -> Result<TransferReport> {
        let report = self.transfer(Verb::Copy, sources, destination, options).await?;
        if report.failed == 0 {
            return Ok(report);
        }
        let (entries, tense) = (
            if report.failed == 1 { "entry" } else { "entries" },
            if options.dry_run { "can" } else { "could " },
        );
        Err(Error::new(
            Code::Incomplete,
            format!("{} {entries} {tense}not be copied", report.failed),
        )
        .at(&report.destination)
        .with_effect(if options.dry_run { Effect::NotApplied } else { Effect::Partial })
        .with_hint("mend the cause and copy again, or leave them out with --exclude")
        .with_report(report))
    }

    /// Moves files and trees. `destination` is as for [`Client::copy`], and is replaced if it exists.
    ///
    /// Within one filesystem this is a rename. Otherwise the source goes only once the destination
    /// is durable, and only if nothing in it has changed. A directory or link takes the checks of
    /// [`Client::delete`], without the exception for temporary places.
    ///
    /// ```
    /// # use longreach::{Client, MoveOptions, Place};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let scratch = tempfile::tempdir()?;
    /// # std::fs::write(scratch.path().join("today.log"), "started\n")?;
    /// # let (client, logs) = (Client::new(), Place::local(&scratch));
    /// let (today, archive) = (logs.join("today.log"), logs.join("archive/"));
    /// let report = client.move_to(&[today], &archive, &MoveOptions::default()).await?;
    /// assert!(report.renamed);
    /// assert_eq!(client.read(report.destination.place()).await?, b"started\n");
    /// # Ok(()) }
    /// ```
    pub async fn move_to(
        &self,
        sources: &[Place],
        destination: &Place,
        options: &MoveOptions,
    ) -> Result<TransferReport> {
        let MoveOptions { dry_run, yes, observer } = options.clone();
        let options = CopyOptions { dry_run, yes, observer, ..Default::default() };
        let moved = self.transfer(Verb::Move, sources, destination, &options).await;
        moved.map_err(|error| error.of_removal(sources.len()))
    }

    async fn transfer(
        &self,
        verb: Verb,
        sources: &[Place],
        destination: &Place,
        options: &CopyOptions,
    ) -> Result<TransferReport> {
        let placement = match sources.len() {
            _ if destination.is_spelled_as_directory() => Placement::Inside,
            1 => Placement::Exact,
            _ => Placement::Several,
        };
        // Both ends connect at the same time.
        let (sites, to) = tokio::try_join!(
            each(sources, |source| self.locate_end_of_copy(source)),
            self.locate_end_of_copy(destination)
        )?;
        let is_local = |site: &&Site| site.location.target().is_none();
        let misplaced = match (verb, sites.iter().find(is_local), Some(&to).filter(is_local)) {
            (Verb::Copy, source, destination) => source.and(destination),
            (Verb::Move, source, destination) => source.or(destination),
        };
        if let Some(site) = misplaced.filter(|_| self.options().is_agent) {
            return Err(only_for_copies(site.location.place()));
        }
        let act = match verb {
            Verb::Copy => Act { read: sites.clone(), ..Act::new(Operation::Copy, [to.clone()]) },
            Verb::Move => Act::new(Operation::Move, [&to].into_iter().chain(&sites).cloned()),
        };
        let mirrors = if options.mirror { ", as a mirror" } else { "" };
        let act = act.with(Payload::Remark(format!("to {}{mirrors}\n", to.location.url())));
        let groups = &group(sites);
        if options.mirror && groups.len() > 1 {
            // The first machine's removals would come before the second's files have been read.
            return Err(Error::invalid("a mirror takes its sources from one machine")
                .with_hint("mirror from one at a time"));
        }
        let names = (groups.len() > 1).then(Mutex::default);
        let transfer = &Transfer { client: self, verb, destination, placement, options, names };
        let rounds = self.plan_and_apply(
            act,
            groups.len(),
            ChangeOptions { dry_run: options.dry_run, yes: options.yes },
            |index, consent, pass| {
                // The checks may be made a second time.
                transfer.names.iter().filter(|_| index == 0).for_each(|names| names.lock().clear());
                transfer.run(&groups[index], consent, pass)
            },
        );
        let reports = rounds.await?.into_iter().map(|round| round.result);
        let mut report = reports.reduce(TransferReport::merge).expect("there is a source");
        if groups.len() > 1 {
            report.destination = to.location;
        }
        Ok(report)
    }
}
