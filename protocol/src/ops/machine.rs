//! What `doctor` asks of a machine.

use serde::{Deserialize, Serialize};

use super::{Never, Operation};
use crate::{ByteString, Result};

/// Looks at the machine and at a workspace, and changes nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Examine {
    pub workspace: ByteString,
}

/// What a machine is made of. A fact that it does not give away is `None`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct System {
    /// The distribution's name for itself.
    pub os: Option<String>,
    /// The kernel's name and release.
    pub kernel: String,
    /// As `uname -m` names it.
    pub architecture: String,
    /// The processor's model.
    pub cpu: Option<String>,
    /// How many processors the account may use at once.
    pub cores: Option<u64>,
    /// Its memory, within the limit of the account's control group.
    pub memory: Option<Capacity>,
    /// The filesystem of the workspace.
    pub disk: Option<Capacity>,
}

/// An amount in bytes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Capacity {
    /// All of it.
    pub total: u64,
    /// How much of it the account can still use.
    pub available: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct WorktreeFacts {
    pub root: ByteString,
    /// `None` for a detached HEAD.
    pub branch: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Examined {
    pub system: System,
    /// Whether the account can write in it.
    pub workspace: Result<bool>,
    pub worktree: Result<Option<WorktreeFacts>>,
}

impl Operation for Examine {
    type Input = Never;
    type Output = Never;
    type Reply = Examined;

    fn mutates(&self) -> bool {
        false
    }
}
