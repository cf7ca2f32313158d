//! Destructive work: plan, approve, apply.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Never, Operation};
use crate::{ByteString, Effect, Kind};

/// A hash of the names, kinds and inodes of all that a removal covers, and of its concern.
pub type Fingerprint = [u8; 32];

/// Why a step needs approval.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Concern {
    /// It is, is in, or holds the Git directory of a repository other than the project's.
    OtherRepository,
    /// Git tracks something at or below it.
    Tracked,
    /// Git could not say whether it is tracked.
    GitCheckFailed,
    /// A directory or link that no Git project covers.
    OutsideGitProject,
    /// A move would replace this directory, which is not empty.
    ReplacesDirectory,
    /// A mirror would remove it.
    NotInSource,
    /// An agent would upload what looks like a key or a password.
    Secret,
    /// An agent would overwrite a file on the user's machine.
    LocalFile,
}

impl fmt::Display for Concern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OtherRepository => "it is, is in, or holds another repository's Git directory",
            Self::Tracked => "Git tracks it or something in it",
            Self::GitCheckFailed => "Git could not say whether it is tracked",
            Self::OutsideGitProject => "it is not in a Git project",
            Self::ReplacesDirectory => "it is not empty, and all that it holds would be lost",
            Self::NotInSource => "the source does not have it",
            Self::Secret => "it may hold a key or a password",
            Self::LocalFile => "it is on the user's own machine",
        })
    }
}

/// One tree that a request would take away from its path or, where its concern says so, disclose.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Removal {
    pub path: ByteString,
    pub kind: Kind,
    /// How many names it covers, its own included.
    pub entries: u64,
    pub bytes: u64,
    pub concern: Option<Concern>,
    pub fingerprint: Fingerprint,
}

/// What the helper may do without coming back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Consent {
    /// Check and plan only.
    DryRun,
    /// Return a plan if there is any removal, so that a hook can see it.
    ReviewAll,
    /// Return a plan if any removal has a concern.
    AskIfConcerned,
    /// The user has answered every concern in advance.
    Yes,
    /// Apply exactly the plan with these fingerprints.
    Approved(Vec<Fingerprint>),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Outcome {
    pub removals: Vec<Removal>,
    /// If not, nothing changed and `removals` is the plan.
    pub applied: bool,
}

impl Outcome {
    pub fn effect(&self) -> Effect {
        if self.applied { Effect::Applied } else { Effect::NotApplied }
    }
}

/// Removes files and trees, after checking all of them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Delete {
    pub workspace: ByteString,
    pub paths: Vec<ByteString>,
    pub consent: Consent,
}

impl Operation for Delete {
    type Input = Never;
    type Output = Never;
    type Reply = Outcome;

    const EFFECT: Option<fn(&Self::Reply) -> Effect> = Some(Outcome::effect);

    fn mutates(&self) -> bool {
        self.consent != Consent::DryRun
    }
}
