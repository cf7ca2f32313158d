//! Hunks between HEAD, the index and the worktree.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Consent, DiffText, Never, Operation, Outcome};
use crate::{ByteString, Effect, Error};

/// Names a hunk by its file, its text and its surroundings in HEAD. Staging it or a neighbour does
/// not change that, nor do lines that shift it. It is written `CHANGE#` and twelve hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct HunkAnchor(pub [u8; 6]);

impl fmt::Display for HunkAnchor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("CHANGE#")?;
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl FromStr for HunkAnchor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let digits = text.trim_prefix("CHANGE#");
        let number = u64::from_str_radix(digits, 16).ok().filter(|_| digits.len() == 12);
        let [_, _, bytes @ ..] =
            number.ok_or("an anchor is CHANGE# and twelve hex digits")?.to_be_bytes();
        Ok(Self(bytes))
    }
}

/// What the index holds where a hunk is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HunkState {
    /// The same as the worktree.
    Staged,
    /// The same as HEAD.
    Unstaged,
    /// Neither.
    Partial,
}

/// What sort of change a hunk is. All but `Lines` and `Mode` cover their whole file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HunkKind {
    /// Some lines of a text file.
    Lines,
    /// The executable bit.
    Mode,
    /// Neither HEAD nor the index has the file.
    Untracked,
    /// HEAD lacks the file, and the index has it.
    Added,
    /// HEAD has the file, and the worktree lacks it.
    Deleted,
    /// A binary or very large file, a symlink, a submodule, or a change from one such to another.
    Whole,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Hunk {
    pub path: ByteString,
    pub anchor: HunkAnchor,
    pub kind: HunkKind,
    pub state: HunkState,
    /// Where it starts in the worktree's file.
    pub line: u64,
    /// From HEAD to the worktree.
    pub diff: DiffText,
    /// For a partial hunk: from HEAD to the index, and from there to the worktree.
    pub halves: Option<Box<[DiffText; 2]>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum HunkOutput {
    Hunk(Hunk),
    /// A file that has no hunks to show, such as a conflicted one.
    Note(Error),
}

/// Lists the hunks of a file or a tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Changes {
    pub path: ByteString,
}

impl Operation for Changes {
    type Input = Never;
    type Output = Vec<HunkOutput>;
    type Reply = ();

    fn mutates(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HunkAction {
    /// Make the index as the worktree.
    Stage,
    /// Make the index as HEAD.
    Unstage,
    /// Make both as HEAD.
    Undo,
}

/// Acts on the hunks with these anchors, or without any on all. Its output is those hunks as they
/// were, or before a `stale` failure all the current ones.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ApplyHunks {
    pub workspace: ByteString,
    pub path: ByteString,
    pub action: HunkAction,
    pub anchors: Vec<HunkAnchor>,
    pub consent: Consent,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct HunkReply {
    pub outcome: Outcome,
    pub index_changed: bool,
    pub worktree_changed: bool,
}

impl Operation for ApplyHunks {
    type Input = Never;
    type Output = Vec<HunkOutput>;
    type Reply = HunkReply;

    const EFFECT: Option<fn(&Self::Reply) -> Effect> = Some(|reply| reply.outcome.effect());

    fn mutates(&self) -> bool {
        self.consent != Consent::DryRun
    }
}
