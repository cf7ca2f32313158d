//! What helpers and keepers say to each other.
//!
//! The helper that starts a keeper is the same build. But a job's keeper runs on while builds
//! come and go, so [`Order`] and its answers are part of the format of a job's record.

use std::time::Duration;

use longreach_protocol::ops::{Exit, Signal, Started, TerminalSize};
use longreach_protocol::{ByteString, Error};
use serde::{Deserialize, Serialize};

/// The first message, which comes with the command's stdin, stdout and stderr.
#[derive(Serialize, Deserialize)]
pub(super) struct Launch {
    pub(super) program: ByteString,
    /// With the name that it is called by.
    pub(super) arguments: Vec<ByteString>,
    pub(super) directory: ByteString,
    pub(super) variables: Vec<(ByteString, ByteString)>,
    /// The path of its terminal.
    pub(super) terminal: Option<ByteString>,
    /// Whether the command is left to itself when the helper goes.
    pub(super) hangs_up: bool,
    pub(super) descriptor_limit: Option<u64>,
    pub(super) timeout: Option<Duration>,
    pub(super) grace: Duration,
}

/// From a keeper to the helper that started it.
#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    Started(Started),
    Ended(Exit),
    Failed(Error),
    Adopted,
}

/// That helper's last word. If it goes without one, the keeper ends all the command's processes.
#[derive(Serialize, Deserialize)]
pub(super) enum Verdict {
    /// The command has ended, and what it left running may stay. Comes with the outputs that this
    /// still has open.
    Release,
    /// Comes with the command's outputs, and then its input.
    Adopt(Adoption),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Adoption {
    pub(super) directory: ByteString,
    pub(super) log_limit: u64,
    pub(super) terminal: Option<TerminalSize>,
    pub(super) outputs: usize,
    /// The latest output so far, and how many bytes came before it.
    pub(super) backlog: ByteString,
    pub(super) skipped: u64,
}

/// From any helper of the account. Unless said otherwise, the answer is a [`Progress`].
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Order {
    Look,
    /// Is answered once there is more output than this, or the command has ended.
    Await(u64),
    /// For the command's process group.
    Signal(Signal),
    /// Is answered when all its processes are gone, or some have outlived being killed.
    End {
        signal: Signal,
        grace: Option<Duration>,
    },
    /// The answer comes with the command's input, if that is open.
    Input,
    CloseInput,
    /// Also says that a real terminal is attached, for as long as this line is open.
    Resize(TerminalSize),
    /// Is answered with an optional `Screen`.
    Screen,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub(crate) output_bytes: u64,
    /// Whether its ending has been recorded.
    pub(crate) has_ended: bool,
    pub(crate) has_processes: bool,
    pub(crate) survivors: u32,
    pub(crate) takes_input: bool,
    pub(crate) application_keys: bool,
}
