//! Changing the text of files.

use serde::{Deserialize, Serialize};

use super::{Consent, Never, Operation, Outcome, Search, Version};
use crate::{ByteString, Effect, Error, Part};

/// What must be true of a file for a change to go ahead.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Guard {
    /// Nothing.
    #[default]
    None,
    /// It has this version.
    Version(Version),
    /// It does not exist.
    Missing,
}

/// Puts `insert` in the place of `remove` bytes at `offset` of the old content.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Splice {
    pub offset: u64,
    pub remove: u64,
    pub insert: ByteString,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum NewContent {
    Whole(ByteString),
    Appended(ByteString),
    /// In order, and not overlapping. What they make must have the version `result`.
    Spliced {
        splices: Vec<Splice>,
        result: Version,
    },
}

/// Replaces one piece of text with another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Edit {
    /// The exact text to find.
    #[serde(with = "serde_bytes")]
    pub old: Vec<u8>,
    /// What takes its place.
    #[serde(with = "serde_bytes")]
    pub new: Vec<u8>,
    /// Replace every match. If not, there must be exactly one.
    pub all: bool,
}

impl Edit {
    /// An edit that needs exactly one match.
    pub fn new(old: impl Into<Vec<u8>>, new: impl Into<Vec<u8>>) -> Self {
        Self { old: old.into(), new: new.into(), all: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum LineRole {
    Context,
    Removed,
    Added,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PatchHunk {
    /// How many lines of the old file come before it.
    pub skipped: u64,
    /// Each with its line ending, if it has one.
    pub lines: Vec<(LineRole, ByteString)>,
}

/// The three modes that Git gives a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum PatchMode {
    Regular,
    Executable,
    Symlink,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum PatchAction {
    Modify,
    Create,
    Delete,
    Rename { from: ByteString },
    Copy { from: ByteString },
}

/// What a patch says of one file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FilePatch {
    /// The relative paths that it may mean. The first that exists counts, or else the first.
    pub paths: Vec<ByteString>,
    pub action: PatchAction,
    /// Given if the file gets a mode, or is a symlink.
    pub mode: Option<PatchMode>,
    pub hunks: Vec<PatchHunk>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ChangeJob {
    Write {
        guard: Guard,
        mode: Option<u16>,
        content: NewContent,
    },
    Edit {
        guard: Guard,
        edits: Vec<Edit>,
    },
    /// Diffs, one after another. The path is a directory.
    Patch(Vec<Vec<FilePatch>>),
    /// Takes back the last change.
    Undo,
}

/// Changes files, all or none. Its [`ChangeJob`], which may be large, follows as input.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    pub workspace: ByteString,
    pub path: ByteString,
    pub consent: Consent,
}

/// What happens to a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FileAction {
    /// It is as it should be already, or the change failed before its kind was known.
    #[default]
    Unchanged,
    /// It did not exist before.
    Created,
    /// Its content or its mode changes.
    Modified,
    /// It does not exist afterwards.
    Deleted,
}

/// What became of one file, or would.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct FileReport {
    pub path: ByteString,
    pub action: FileAction,
    /// The other path of a rename, which is reported as a deletion and a creation.
    pub partner: Option<ByteString>,
    pub before: Option<Version>,
    pub after: Option<Version>,
    pub diff: DiffText,
    /// How many matches were replaced.
    pub replacements: u64,
    pub applied: bool,
    pub in_place: bool,
    pub undoable: bool,
    pub failure: Option<Error>,
}

/// The hunks of a unified diff, without the file's names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DiffText {
    /// Empty for a binary file.
    #[serde(with = "serde_bytes")]
    pub text: Vec<u8>,
    /// The text stops short, at [`DiffText::LIMIT`].
    pub cut: bool,
    /// The file is no text.
    pub binary: bool,
    /// Lines, all of them even where the text is cut.
    pub added: u64,
    /// Counted as those that are added.
    pub removed: u64,
}

impl DiffText {
    /// Three of them fit in one message.
    pub const LIMIT: usize = 512 << 10;
}

impl Operation for Change {
    type Input = Part<ChangeJob>;
    type Output = Vec<FileReport>;
    type Reply = Outcome;

    const EFFECT: Option<fn(&Self::Reply) -> Effect> = Some(Outcome::effect);

    fn mutates(&self) -> bool {
        self.consent != Consent::DryRun
    }
}

/// Replaces the matches of a search, in each file by itself. Its input is the files to keep to,
/// if any.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Replace {
    pub workspace: ByteString,
    pub search: Search,
    pub replacement: String,
    pub write: bool,
}

/// A file that a replacement keeps to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Selected {
    pub path: ByteString,
    pub version: Version,
    /// For a structural query, what the controller has made of it.
    pub splices: Option<Result<Vec<Splice>, Error>>,
}

impl Operation for Replace {
    type Input = Part<Option<Vec<Selected>>>;
    type Output = Vec<FileReport>;
    type Reply = Effect;

    const EFFECT: Option<fn(&Self::Reply) -> Effect> = Some(|effect| *effect);

    fn mutates(&self) -> bool {
        self.write
    }
}

/// Hashes of consecutive pieces of new content, going inward from one of its ends.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Probes {
    /// How many bytes at that end are known to agree.
    pub agreed: u64,
    pub step: u64,
    /// The low bits of each piece's [`Version`].
    pub hashes: Vec<u32>,
}

impl Probes {
    /// The hashes of the whole pieces of `text` that follow its first `agreed` bytes, or precede
    /// its last.
    pub fn pieces(
        text: &[u8],
        agreed: u64,
        step: u64,
        from_back: bool,
    ) -> impl Iterator<Item = u32> {
        let (agreed, step) = (agreed as usize, step.max(1) as usize);
        (0..text.len().saturating_sub(agreed) / step).map(move |number| {
            let distance = agreed + number * step;
            let start = if from_back { text.len() - distance - step } else { distance };
            Version::of(&text[start..start + step]).0 as u32
        })
    }
}

/// Finds out how much of a file's start and end agree with content that only the controller has.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compare {
    pub path: ByteString,
    pub front: Probes,
    pub back: Probes,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Comparison {
    pub version: Version,
    pub size: u64,
    /// How many of the probes at each end agree, before the first that does not.
    pub front: u64,
    pub back: u64,
}

impl Operation for Compare {
    type Input = Never;
    type Output = Never;
    type Reply = Comparison;

    fn mutates(&self) -> bool {
        false
    }
}
