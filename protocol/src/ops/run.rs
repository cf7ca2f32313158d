//! Running a command while its caller waits.

use std::num::NonZeroU16;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{JobFacts, Never, NewJob, Operation};
use crate::{ByteString, Error};

/// What to run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Program {
    /// A program and its arguments, which no shell sees.
    Arguments(Vec<ByteString>),
    /// A script for the account's shell.
    Script(ByteString),
    /// The account's shell, as after a login. Losing its caller only hangs up its terminal.
    LoginShell,
}

/// The size of a terminal, in characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TerminalSize {
    /// Its height.
    pub rows: NonZeroU16,
    /// Its width.
    pub columns: NonZeroU16,
}

impl TerminalSize {
    /// The most rows, and the most columns. A job's screen is held in memory.
    pub const MAX: u16 = 1000;

    /// Cuts each measure at [`Self::MAX`]. `None` if either is 0, as on a terminal that was never told.
    pub fn new(rows: u16, columns: u16) -> Option<Self> {
        let [rows, columns] = [rows, columns].map(|count| NonZeroU16::new(count.min(Self::MAX)));
        Some(Self { rows: rows?, columns: columns? })
    }
}

/// 24 rows of 80 columns.
impl Default for TerminalSize {
    fn default() -> Self {
        Self::new(24, 80).expect("neither is 0")
    }
}

/// A signal. Its number differs between systems.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Signal {
    /// `SIGHUP`
    Hup,
    /// `SIGINT`
    Int,
    /// `SIGQUIT`
    Quit,
    /// `SIGTERM`
    Term,
    /// `SIGKILL`
    Kill,
    /// `SIGUSR1`
    Usr1,
    /// `SIGUSR2`
    Usr2,
    /// `SIGSTOP`
    Stop,
    /// `SIGCONT`
    Cont,
}

/// All that is needed to start a command.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Invocation {
    pub program: Program,
    pub directory: ByteString,
    /// Whether it gets the account's login environment, and not just the session's.
    pub login: bool,
    pub variables: Vec<(ByteString, ByteString)>,
    pub terminal: Option<TerminalSize>,
    pub has_input: bool,
    /// Whether stderr is stdout, which keeps their order.
    pub merged: bool,
    pub timeout: Option<Duration>,
    /// How long its processes have between being asked to end and being killed.
    pub grace: Duration,
}

/// Why Longreach ended a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    /// Its timeout ran out.
    TimedOut,
    /// It was asked to.
    Stopped,
}

/// How a command ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    /// As a shell reports it: what the command returned, or 128 plus its signal's number.
    pub status: u8,
    /// The signal that killed it, such as `SIGTERM`.
    pub signal: Option<String>,
    /// `None` if it ended by itself.
    pub cause: Option<Cause>,
    /// How many of its processes were to be ended and could not be, such as those that became root.
    pub survivors: u32,
}

impl Exit {
    /// Whether it ended by itself, with status 0.
    pub fn success(&self) -> bool {
        self.status == 0 && self.cause.is_none()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Started {
    pub pid: u32,
    /// The boot id and its start in clock ticks. `None` without `/proc`.
    pub identity: Option<String>,
    /// Where the process that watches over it listens.
    pub keeper: String,
}

/// Runs a command. Cancelling ends all its processes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub invocation: Invocation,
    /// After this long, it goes on as this job.
    pub handover: Option<(Duration, NewJob)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum RunInput {
    Bytes(ByteString),
    Resize(TerminalSize),
    End,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum RunOutput {
    /// Comes first.
    Started(Started),
    Stdout(ByteString),
    Stderr(ByteString),
    Note(Error),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum RunReply {
    Ended(Exit),
    /// The job's log goes on from the output that has been sent, at `cursor`.
    Job {
        job: JobFacts,
        cursor: u64,
        /// How many bytes of input it has been given.
        input_bytes: u64,
    },
}

impl Operation for Run {
    type Input = RunInput;
    type Output = RunOutput;
    type Reply = RunReply;

    fn mutates(&self) -> bool {
        true
    }
}

/// Signals a running command. It is a request of its own, so that input that the command does not
/// read cannot hold it up.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Steer {
    pub keeper: String,
    pub signal: Signal,
    /// Whether all its processes get the signal, and are killed after their grace.
    pub ends: bool,
}

impl Operation for Steer {
    type Input = Never;
    type Output = Never;
    type Reply = ();

    fn mutates(&self) -> bool {
        true
    }
}
