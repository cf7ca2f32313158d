//! Commands that outlive their connection.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Exit, Invocation, Key, Never, Operation, Program, Signal, TerminalSize};
use crate::{ByteString, Code, Effect, Error, Result, Timestamp};

/// Refuses what cannot be a job's name, which is also a file name and part of a URL.
pub fn check_job_name(name: &str) -> Result<()> {
    let is_allowed =
        |character: char| character.is_ascii_alphanumeric() || "._-".contains(character);
    if (1..=64).contains(&name.len())
        && !name.starts_with(['.', '-'])
        && name.chars().all(is_allowed)
    {
        return Ok(());
    }
    Err(Error::new(Code::InvalidInput, format!("{name:?} is no job's name"))
        .hint("a name has up to 64 letters, digits, `.`, `_` and `-`, and starts with neither `.` nor `-`"))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewJob {
    pub name: String,
    /// The most bytes of output that are kept.
    pub log_limit: u64,
}

/// Where a job stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JobState {
    /// Its command has not ended.
    Running,
    /// It runs, but the process that watched over it is gone. Its output and its status are not recorded.
    Orphaned,
    /// Its command has ended, in this way.
    Ended(Exit),
    /// It is gone, and how it ended is not known. The machine has restarted, or the like.
    Lost,
    /// It was started on the machine with this name, which shares the home directory.
    Elsewhere(String),
}

impl JobState {
    /// Whether its command is known to run.
    pub fn is_running(&self) -> bool {
        matches!(self, Self::Running | Self::Orphaned)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobFacts {
    pub name: String,
    pub program: Program,
    pub directory: ByteString,
    pub pid: u32,
    pub identity: Option<String>,
    pub has_terminal: bool,
    pub started: Timestamp,
    pub ended: Option<Timestamp>,
    pub state: JobState,
    pub output_bytes: u64,
    pub takes_input: bool,
    pub has_leftovers: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StartJob {
    pub invocation: Invocation,
    pub job: NewJob,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct JobStarted {
    pub job: JobFacts,
    pub note: Option<Error>,
}

impl Operation for StartJob {
    type Input = Never;
    type Output = Never;
    type Reply = JobStarted;

    const EFFECT: Option<fn(&Self::Reply) -> Effect> = Some(|_| Effect::Applied);

    fn mutates(&self) -> bool {
        true
    }
}

/// Describes the named job, or all of the account's, oldest first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Jobs {
    pub name: Option<String>,
}

impl Operation for Jobs {
    type Input = Never;
    type Output = Result<JobFacts>;
    type Reply = ();

    fn mutates(&self) -> bool {
        false
    }
}

/// Where in a job's output to begin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum LogStart {
    /// At the first byte that it has printed.
    #[default]
    Beginning,
    /// After this many bytes of all that it has printed.
    Cursor(u64),
    /// This many lines before the end.
    Tail(u64),
}

/// Goes through a job's log, and may wait for more.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WatchJob {
    pub name: String,
    pub start: LogStart,
    /// Whether the output is wanted, and not just the reply.
    pub sends: bool,
    /// Whether to go on until the job has ended.
    pub follows: bool,
    pub timeout: Option<Duration>,
    /// A regex. The first line that it matches ends the watch.
    pub until: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum LogOutput {
    /// Comes first. Each later message moves the cursor by its length.
    Begin {
        started: Timestamp,
        cursor: u64,
    },
    Bytes(ByteString),
    Dropped(u64),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Watched {
    pub job: JobFacts,
    pub cursor: u64,
    pub matched: Option<ByteString>,
    /// How many bytes on the way were no longer in the log.
    pub dropped: u64,
}

impl Operation for WatchJob {
    type Input = Never;
    type Output = LogOutput;
    type Reply = Watched;

    fn mutates(&self) -> bool {
        false
    }
}

/// What a job's terminal shows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Screen {
    /// The terminal's size.
    pub size: TerminalSize,
    /// Each row as plain text, without trailing spaces.
    pub rows: Vec<String>,
    /// The row and the column of the caret, from 0.
    pub caret: (u16, u16),
    /// Escape sequences that make a terminal of this size show the same, in the same modes.
    pub paint: String,
    /// The place in the job's output that this is the screen of.
    pub cursor: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobScreen {
    pub name: String,
}

impl Operation for JobScreen {
    type Input = Never;
    type Output = Never;
    type Reply = (JobFacts, Screen);

    fn mutates(&self) -> bool {
        false
    }
}

/// Passes input to a job, in order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SendToJob {
    pub name: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum JobInput {
    Bytes(ByteString),
    Key(Key),
    Signal(Signal),
    Resize(TerminalSize),
    /// The job reads the end of its input.
    End,
    /// Nothing more comes with this request.
    Done,
}

impl Operation for SendToJob {
    type Input = JobInput;
    type Output = Never;
    /// The job's cursor from before the first input, after which any answer comes.
    type Reply = u64;

    fn mutates(&self) -> bool {
        true
    }
}

/// Ends all of a job's processes, and returns when they are gone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StopJob {
    pub name: String,
    pub signal: Signal,
    /// In place of the grace that it was started with.
    pub grace: Option<Duration>,
}

impl Operation for StopJob {
    type Input = Never;
    type Output = Never;
    type Reply = JobFacts;

    fn mutates(&self) -> bool {
        true
    }
}

/// Removes a job's record and log. Unless `force` stops it first, a running job is refused.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RemoveJob {
    pub name: String,
    pub force: bool,
}

impl Operation for RemoveJob {
    type Input = Never;
    type Output = Never;
    type Reply = ();

    fn mutates(&self) -> bool {
        true
    }
}
