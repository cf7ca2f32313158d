//! Copy and move.
//!
//! Between machines the controller relays an [`Export`] to an [`Import`]; on one machine,
//! [`Transfer`] runs both.

use serde::{Deserialize, Serialize};

use super::{Consent, Demand, ImportOutput, Never, Offer, Operation, Outcome, Removal};
use crate::{ByteString, Code, Effect, Error, Kind};

/// Globs as in a `.gitignore`, relative to each tree's root.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Filter {
    /// If there are any, only what matches one, or is in a directory that does.
    pub include: Vec<String>,
    /// Leaves out what matches one.
    pub exclude: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verb {
    Copy,
    Move,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SourcePath {
    pub path: ByteString,
    /// How many leading bytes of `path` the user did not write, so that they are never a glob.
    pub literal_prefix: u32,
}

impl SourcePath {
    /// What this source is called in a destination directory. Empty for `/`.
    pub fn name(&self) -> ByteString {
        let mut names = Vec::new();
        for name in self.path.split(|byte| *byte == b'/') {
            match name {
                b"" | b"." => {}
                b".." => drop(names.pop()),
                _ => names.push(name),
            }
        }
        names.pop().unwrap_or_default().into()
    }
}

/// What a copy takes of its trees, and what a mirror may remove.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Selection {
    pub filter: Filter,
    /// Leave out `.git` and what Git ignores.
    pub gitignore: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    pub workspace: ByteString,
    pub paths: Vec<SourcePath>,
    pub selection: Selection,
}

/// How the destination's path is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Placement {
    /// It is the resulting path, unless the source turns out to be a glob.
    Exact,
    /// It is the directory for several sources.
    Several,
    /// It was spelled as a directory, so it may be a link to one.
    Inside,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Destination {
    pub workspace: ByteString,
    pub path: ByteString,
    pub placement: Placement,
    /// The last component of each source, as a name or a glob. The exporter can place no other
    /// name in the destination directory.
    pub names: Vec<ByteString>,
    /// Afterwards, remove what this selects in each tree and the source lacks.
    pub mirror: Option<Selection>,
}

/// What the user may want to see of a running transfer.
#[derive(Debug, Serialize, Deserialize)]
pub enum TransferEvent {
    Progress(Progress),
    /// What a copy's dry run would write.
    Planned(Vec<PlannedEntry>),
    /// Part of a mirror's plan, which may be too long for a reply.
    Surplus(Vec<Removal>),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PlannedEntry {
    pub path: ByteString,
    pub kind: Kind,
    pub change: PlannedChange,
}

/// What a copy would do to one name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PlannedChange {
    /// Make it, where nothing has the name.
    Create,
    /// Put it in place of what has the name.
    Replace,
    /// Set only its mode or its time.
    Update,
}

/// How far a transfer is, in bytes of the source's files.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    /// Those that have been dealt with.
    pub done: u64,
    /// All of them.
    pub total: u64,
}

/// Messages about single entries: the first hundred, and how many there were.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Remarks {
    pub first: Vec<Error>,
    pub count: u64,
}

impl Remarks {
    pub fn push(&mut self, remark: Error) {
        self.count += 1;
        // All of them must fit in one reply, however deep the tree.
        if self.first.len() < 100 && remark.path.as_ref().is_none_or(|path| path.len() < 6000) {
            self.first.push(remark);
        }
    }

    pub fn append(&mut self, other: Self) {
        self.count += other.count.saturating_sub(other.first.len() as u64);
        other.first.into_iter().for_each(|remark| self.push(remark));
    }
}

/// What a transfer did, or would do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// Regular files written.
    pub files: u64,
    /// The size of those files.
    pub bytes: u64,
    /// Directories created.
    pub directories: u64,
    /// Symlinks written.
    pub links: u64,
    /// Files and links that took the place of an older one.
    pub replaced: u64,
    /// Files and links that had the right content already.
    pub unchanged: u64,
    /// Unchanged files, and directories, of which only the mode or the time was set.
    pub updated: u64,
    /// Bytes that an interrupted transfer had already brought.
    pub resumed_bytes: u64,
    /// Bytes that were taken from the files that they replace, and so not sent.
    pub reused_bytes: u64,
    /// Entries that a mirror removed.
    pub removed: u64,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        let add = |sum: &mut u64, more| *sum = sum.saturating_add(more);
        add(&mut self.files, other.files);
        add(&mut self.bytes, other.bytes);
        add(&mut self.directories, other.directories);
        add(&mut self.links, other.links);
        add(&mut self.replaced, other.replaced);
        add(&mut self.unchanged, other.unchanged);
        add(&mut self.updated, other.updated);
        add(&mut self.resumed_bytes, other.resumed_bytes);
        add(&mut self.reused_bytes, other.reused_bytes);
        add(&mut self.removed, other.removed);
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ExportReply {
    pub outcome: Outcome,
    /// What its trees are called, unless they are too many to list.
    pub names: Option<Vec<ByteString>>,
    /// Entries that a filter left out. A directory counts once.
    pub filtered: u64,
    /// Entries that could not be copied.
    pub problems: Remarks,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ImportReply {
    /// Its removals are the directories that a move replaces.
    pub outcome: Outcome,
    /// The resulting path, or the directory if there are several.
    pub path: ByteString,
    pub counts: Counts,
    /// Entries that could not be written.
    pub problems: Remarks,
    /// Entries that were written, though not quite as the source has them.
    pub notes: Remarks,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Export {
    pub verb: Verb,
    pub source: Source,
    pub consent: Consent,
    /// The importer is a mirror, which may ask what Git ignores.
    pub screens: bool,
}

impl Operation for Export {
    type Input = Demand;
    type Output = Offer;
    type Reply = ExportReply;

    const EFFECT: Option<fn(&Self::Reply) -> Effect> = Some(|reply| reply.outcome.effect());

    fn mutates(&self) -> bool {
        self.verb == Verb::Move && self.consent != Consent::DryRun
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Import {
    pub verb: Verb,
    pub destination: Destination,
    pub consent: Consent,
}

impl Operation for Import {
    type Input = Offer;
    type Output = ImportOutput;
    type Reply = ImportReply;

    /// The source has yet to say whether it could read everything, or to be removed.
    const EFFECT: Option<fn(&Self::Reply) -> Effect> =
        Some(|reply| if reply.outcome.applied { Effect::Partial } else { Effect::NotApplied });

    fn mutates(&self) -> bool {
        self.consent != Consent::DryRun
    }
}

/// Both ends on one machine. No content crosses the link, and a move is a rename if it can be.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Transfer {
    pub export: Export,
    pub import: Import,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TransferReply {
    pub export: ExportReply,
    pub import: ImportReply,
    pub renamed: bool,
}

impl Operation for Transfer {
    type Input = Never;
    type Output = TransferEvent;
    type Reply = TransferReply;

    const EFFECT: Option<fn(&Self::Reply) -> Effect> =
        Some(|TransferReply { export, import, .. }| match import.outcome.effect() {
            Effect::Applied if export.problems.count + import.problems.count > 0 => Effect::Partial,
            effect => effect,
        });

    fn mutates(&self) -> bool {
        self.import.mutates()
    }
}

/// One end of a transfer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Source,
    Destination,
}

impl TransferReply {
    /// What the results of both ends amount to. When one fails, the other is cancelled, so this
    /// picks the failure that was the cause and gives it the effect of both.
    pub fn combine(
        export: Result<ExportReply, Error>,
        import: Result<ImportReply, Error>,
    ) -> Result<Self, (End, Error)> {
        match (export, import) {
            (Ok(export), Ok(import)) => Ok(Self { export, import, renamed: false }),
            (Err(error), Ok(import)) if !import.outcome.applied => {
                Err((End::Source, error.with_effect(Effect::NotApplied)))
            }
            (Err(error), Ok(_)) => Err((End::Source, error.after_changes(true))),
            // The source is only ever touched after the destination has ended well.
            (Err(cause), Err(consequence))
                if cause.code != Code::Cancelled
                    && matches!(consequence.code, Code::Cancelled | Code::Incomplete) =>
            {
                let hint = cause.hint.clone().or(consequence.hint);
                Err((End::Source, Error { hint, ..cause }.with_effect(consequence.effect)))
            }
            (_, Err(error)) => Err((End::Destination, error)),
        }
    }
}
