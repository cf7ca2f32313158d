//! `copy` and `move`, between any two machines.

mod relay;

use std::collections::HashSet;
use std::sync::Arc;

use longreach_protocol::ByteString;
use longreach_protocol::ops::{
    self, Consent, Destination, End, Export, Import, Placement, Remarks, Selection, Source,
    SourcePath, TransferReply, Verb,
};
use parking_lot::Mutex;

use crate::approval::Round;
use crate::feed::check_size;
use crate::rules::{Act, Operation, Pass, Payload};
use crate::site::{Site, each, group, locations, only_for_copies};
use crate::{
    Client, Code, Concern, Counts, Effect, Error, Filter, Kind, Location, Place, PlannedChange,
    Progress, Removal, Result, Step,
};

/// How many of the names that a transfer would write are shown for its approval.
const MAX_PREVIEWED: usize = 200;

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
        self.transfer(Verb::Move, sources, destination, &options).await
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
        let job = &Job { client: self, verb, destination, placement, options, names };
        let rounds = self.plan_and_apply(
            act,
            groups.len(),
            crate::ChangeOptions { dry_run: options.dry_run, yes: options.yes },
            |index, consent, pass| {
                // The checks may be made a second time.
                job.names.iter().filter(|_| index == 0).for_each(|names| names.lock().clear());
                job.run(&groups[index], consent, pass)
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

fn source_path(site: &Site) -> SourcePath {
    SourcePath { path: site.path.clone(), literal_prefix: site.base_length as u32 }
}

struct Job<'a> {
    client: &'a Client,
    verb: Verb,
    destination: &'a Place,
    placement: Placement,
    options: &'a CopyOptions,
    /// With sources on several machines, the names that their checks have found so far.
    names: Option<Mutex<HashSet<ByteString>>>,
}

impl Job<'_> {
    /// Transfers the sources of one machine.
    async fn run(
        &self,
        sources: &[Site],
        consent: Consent,
        pass: Pass,
    ) -> Result<Round<TransferReport>> {
        // Connections may have been lost while the user thought about the plan.
        let from = self.client.locate_end_of_copy(sources[0].location.place()).await?.with(pass);
        let to = self.client.locate_end_of_copy(self.destination).await?.with(pass);
        let paths: Vec<_> = sources.iter().map(source_path).collect();
        let CopyOptions { filter, gitignore, mirror, .. } = self.options;
        let selection = Selection { filter: filter.clone(), gitignore: *gitignore };
        let destination = Destination {
            workspace: to.workspace.as_path().into(),
            path: to.location.path().into(),
            placement: self.placement,
            names: paths.iter().map(SourcePath::name).collect(),
            mirror: mirror.then(|| selection.clone()),
        };
        let source = Source { workspace: from.workspace.as_path().into(), paths, selection };
        let is_check = consent == Consent::DryRun;
        let import = Import { verb: self.verb, destination, consent: consent.clone() };
        let export = Export { verb: self.verb, source, consent, screens: *mirror && *gitignore };

        let (mut surplus, mut bytes, mut preview) = (Vec::new(), 0, Vec::new());
        let observe = |event| {
            match event {
                ops::TransferEvent::Surplus(removals) if *mirror => {
                    bytes += removals.iter().map(|removal| removal.path.len() as u64).sum::<u64>();
                    surplus.extend(removals);
                }
                ops::TransferEvent::Planned(entries) if !self.options.dry_run => {
                    let line = |entry: &ops::PlannedEntry| {
                        format!(
                            "{:?} {}\n",
                            entry.change,
                            to.location.relate(entry.path.as_path()).url()
                        )
                    };
                    preview.extend(entries.iter().take(MAX_PREVIEWED - preview.len()).map(line));
                }
                event => self.observe(event, &to.location),
            }
            check_size(surplus.len(), bytes)
        };
        let reply = if from.shares_helper(&to) {
            let anywhere = || locations(sources).chain([&to.location]);
            relay::within(self.client, &to, export, import, observe)
                .await
                .map_err(|cause| Error::remote(cause, anywhere()))?
        } else {
            relay::between(self.client, &from, export, &to, import, observe).await.map_err(
                |(end, cause)| match end {
                    End::Source => Error::remote(cause, locations(sources)),
                    End::Destination => to.error(cause),
                },
            )?
        };
        if is_check {
            self.claim_names(reply.export.names.as_deref(), &to.location)?;
        }
        // Without sizes, so that a file that grows can be approved.
        preview.extend(is_check.then(|| format!("files in all: {}\n", reply.import.counts.files)));
        let preview = pass.preview(|| preview.concat().into());
        Ok(Round { preview, ..describe(reply, surplus, sources, &to) })
    }

    /// The destination checks that names differ too, but sees only one machine's at a time.
    fn claim_names(&self, names: Option<&[ByteString]>, destination: &Location) -> Result<()> {
        let Some(claimed) = &self.names else { return Ok(()) };
        let too_many =
            || Error::new(Code::TooLarge, "too many sources to combine with another machine's");
        let names =
            names.ok_or_else(|| too_many().with_hint("transfer from one machine at a time"))?;
        names.iter().find(|name| !claimed.lock().insert((*name).clone())).map_or(Ok(()), |name| {
            Err(Error::invalid("two sources would both get this path")
                .at(&destination.join(name.as_path())))
        })
    }

    fn observe(&self, event: ops::TransferEvent, destination: &Location) {
        let Some(observer) = &self.options.observer else { return };
        match event {
            ops::TransferEvent::Progress(progress) => observer(TransferEvent::Progress(progress)),
            ops::TransferEvent::Planned(entries) => {
                for ops::PlannedEntry { path, kind, change } in entries {
                    observer(TransferEvent::WouldWrite {
                        location: destination.relate(path.as_path()),
                        kind,
                        change,
                    });
                }
            }
            ops::TransferEvent::Surplus(_) => {}
        }
    }
}

fn describe(
    reply: TransferReply,
    mut surplus: Vec<ops::Removal>,
    sources: &[Site],
    to: &Site,
) -> Round<TransferReport> {
    let TransferReply { export, import, renamed } = reply;
    let destination = to.location.relate(import.path.as_path());
    let moved = Removal::from_reply(export.outcome.removals, locations(sources));
    let replaced = Removal::from_reply(import.outcome.removals, std::iter::once(&to.location));
    let moved = moved.into_iter().map(|removal| match removal.concern {
        Some(Concern::Secret) => Step::Upload(removal),
        _ => Step::Move(removal, destination.clone()),
    });
    let replaced = replaced.into_iter().map(|removal| match removal.concern {
        Some(Concern::LocalFile) => Step::Overwrite(removal),
        _ => Step::Replace(removal),
    });
    let failed = export.problems.count.saturating_add(import.problems.count);
    if failed > 0 {
        // That came out after the plan was made, which then is not carried out.
        surplus.clear();
    }
    let deleted =
        Removal::from_reply(surplus, std::iter::once(&to.location)).into_iter().map(Step::Delete);
    let steps: Vec<_> = moved.chain(replaced).chain(deleted).collect();

    let at_destination = |remarks: Remarks| remarks.first.into_iter().map(|cause| to.error(cause));
    let at_source =
        export.problems.first.into_iter().map(|cause| Error::remote(cause, locations(sources)));
    let report = TransferReport {
        destination,
        counts: import.counts,
        filtered: export.filtered,
        failed,
        problems: at_source.chain(at_destination(import.problems)).collect(),
        notes: at_destination(import.notes).collect(),
        steps: steps.clone(),
        renamed,
    };
    Round { is_whole: failed == 0, ..Round::new(steps, import.outcome.applied, report) }
}
