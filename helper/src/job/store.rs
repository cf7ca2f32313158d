//! A job's directory, which is all that is known of it when its keeper has gone.
//!
//! | File | Holds |
//! |---|---|
//! | `job.json` | a [`Record`], from before anyone is told of the job |
//! | `ending.json` | spaces, and then an [`Ending`], for which even a full disk thus has room |
//! | `screen.json` | its terminal's last `Screen` |
//! | `log-CURSOR` | its output |

use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use longreach_protocol::ops::{
    Exit, Invocation, JobFacts, JobState, Program, Screen, Started, check_job_name,
};
use longreach_protocol::{ByteString, Code, Error, Result, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::log::LogReader;
use crate::account::{Account, Storage};
use crate::platform;
use crate::run::line::Line;
use crate::run::orders::{Order, Progress};
use crate::run::tree::Member;

const FORMAT: u32 = 1;
const RECORD: &str = "job.json";
const ENDING: &str = "ending.json";
const SCREEN: &str = "screen.json";

/// How long a keeper may take to answer.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
pub(crate) struct Record {
    format: u32,
    program: Program,
    directory: ByteString,
    has_terminal: bool,
    pub(super) grace: Duration,
    started: Timestamp,
    host: String,
    pid: u32,
    identity: Option<String>,
    keeper: String,
}

#[derive(Serialize, Deserialize)]
struct Ending {
    exit: Exit,
    time: Timestamp,
    output_bytes: u64,
}

fn timestamp(time: SystemTime) -> Timestamp {
    let since = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    Timestamp { seconds: since.as_secs() as i64, nanoseconds: since.subsec_nanos() }
}

impl Record {
    pub(crate) fn new(invocation: &Invocation, started: &Started, time: SystemTime) -> Self {
        let Started { pid, identity, keeper } = started.clone();
        Self {
            format: FORMAT,
            program: invocation.program.clone(),
            directory: invocation.directory.clone(),
            has_terminal: invocation.terminal.is_some(),
            grace: invocation.grace,
            started: timestamp(time),
            host: platform::host_name(),
            pid,
            identity,
            keeper,
        }
    }

    /// Its command, if that still runs.
    pub(super) fn process(&self) -> Option<Member> {
        Member::find(self.pid, self.identity.as_deref())
    }

    fn is_of_another_boot(&self) -> bool {
        let boot = platform::machine();
        self.identity
            .as_ref()
            .zip(boot)
            .is_some_and(|(identity, boot)| !identity.starts_with(boot.trim()))
    }
}

/// A job at one moment.
pub(crate) struct Look {
    pub(crate) facts: JobFacts,
    pub(super) record: Record,
    pub(super) keeper: Option<Line>,
}

pub(crate) struct JobDirectory(PathBuf);

fn storage(account: &Account) -> Storage {
    account.storage("jobs")
}

fn save_failed(error: io::Error) -> Error {
    Error::io("record the job", error)
}

impl JobDirectory {
    pub(crate) fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    pub(super) fn name(&self) -> String {
        self.0.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub(super) fn all(account: &Account) -> Vec<Self> {
        let storage = storage(account);
        let entries =
            storage.existing().flat_map(|directory| directory.read_dir()).flatten().flatten();
        entries
            .map(|entry| Self(entry.path()))
            .filter(|job| check_job_name(&job.name()).is_ok())
            .collect()
    }

    /// Removes the directories that held jobs, if they are empty.
    pub(super) fn tidy(account: &Account) {
        storage(account).remove_if_empty();
    }

    pub(super) fn find(account: &Account, name: &str) -> Result<Self> {
        check_job_name(name)?;
        let found = storage(account)
            .existing()
            .map(|directory| directory.join(name))
            .find(|path| path.is_dir());
        found.map(Self).ok_or_else(|| not_found(name))
    }

    pub(crate) fn check_free(account: &Account, name: &str) -> Result<()> {
        match Self::find(account, name) {
            Ok(_) => Err(taken(name)),
            Err(error) if error.code == Code::NotFound => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Takes `name` for a new job.
    pub(crate) fn create(account: &Account, name: &str) -> Result<Self> {
        Self::check_free(account, name)?;
        let created = storage(account).write(|parent| {
            let directory = Self(parent.join(name));
            match DirBuilder::new().mode(0o700).create(&directory.0) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(None),
                created => created?,
            }
            let reserved = directory.open(ENDING).and_then(|mut file| file.write_all(&[b' '; 512]));
            reserved.inspect_err(|_| drop(directory.remove()))?;
            Ok(Some(directory))
        });
        created.map_err(save_failed)?.ok_or_else(|| taken(name))
    }

    fn open(&self, name: &str) -> io::Result<File> {
        File::options().write(true).create(true).truncate(false).mode(0o600).open(self.0.join(name))
    }

    fn write(&self, name: &str, value: &impl Serialize) -> io::Result<File> {
        let mut file = self.open(name)?;
        file.write_all(&serde_json::to_vec(value)?).map(|()| file)
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> io::Result<T> {
        Ok(serde_json::from_slice(&std::fs::read(self.0.join(name))?)?)
    }

    pub(crate) fn save(&self, record: &Record) -> Result<()> {
        let save = || {
            self.write("job.new", record)?.sync_all()?;
            std::fs::rename(self.0.join("job.new"), self.0.join(RECORD))
        };
        save().map_err(save_failed)
    }

    /// A keeper has nobody to tell of a failure. The job then counts as lost.
    pub(crate) fn save_ending(&self, exit: Exit, output_bytes: u64, screen: Option<Screen>) {
        screen.map(|screen| self.write(SCREEN, &screen));
        let ending = Ending { exit, time: timestamp(SystemTime::now()), output_bytes };
        self.write(ENDING, &ending).and_then(|file| file.sync_all()).ok();
    }

    pub(super) fn last_screen(&self) -> Option<Screen> {
        self.read(SCREEN).ok()
    }

    pub(crate) fn remove(&self) -> Result<()> {
        // The record goes first, so that what an interruption leaves is no job.
        std::fs::remove_file(self.0.join(RECORD)).ok();
        std::fs::remove_dir_all(&self.0)
            .map_err(|error| Error::io("remove the job's record", error))
    }

    fn record(&self) -> Result<Record> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let name = self.name();
        let unreadable = |error: io::Error| match error.kind() {
            ErrorKind::NotFound => not_found(&name),
            _ => Error::io(&format!("read the record of the job {name}"), error)
                .hint("`ctl job remove --force` removes it"),
        };
        if self.read::<Header>(RECORD).map_err(unreadable)?.format > FORMAT {
            return Err(Error::new(
                Code::Unsupported,
                format!("a later release has started the job {name}"),
            )
            .hint("use that release of ctl"));
        }
        self.read(RECORD).map_err(unreadable)
    }

    pub(crate) async fn look(&self) -> Result<Look> {
        let record = self.record()?;
        let is_of_another_boot = record.is_of_another_boot();
        let mut keeper = match is_of_another_boot {
            true => None,
            false => Line::connect(&record.keeper)
                .await
                .map_err(|error| Error::io("reach the job", error))?,
        };
        let ask = async { keeper.as_mut()?.ask::<Progress>(&Order::Look).await };
        let progress = tokio::time::timeout(PATIENCE, ask).await.map_err(|_| {
            Error::new(Code::Busy, format!("the keeper of the job {} does not answer", self.name()))
                .hint("it may be suspended, or waiting for a disk; try again")
        })?;
        // Read after that, since a keeper records the ending before it goes.
        let ending = self
            .read::<Ending>(ENDING)
            .ok()
            .filter(|_| progress.is_none_or(|progress| progress.has_ended));
        let state = match (&ending, progress) {
            (Some(ending), _) => JobState::Ended(ending.exit.clone()),
            (None, Some(progress)) if !progress.has_ended => JobState::Running,
            _ if record.process().is_some() => JobState::Orphaned,
            _ if record.host != platform::host_name() => JobState::Elsewhere(record.host.clone()),
            _ => JobState::Lost,
        };
        let logged = || LogReader::new(&self.0).end().unwrap_or_default();
        let recorded = ending.as_ref().map_or(0, |ending| ending.output_bytes);
        let facts = JobFacts {
            name: self.name(),
            program: record.program.clone(),
            directory: record.directory.clone(),
            pid: record.pid,
            identity: record.identity.clone(),
            has_terminal: record.has_terminal,
            started: record.started,
            ended: ending.map(|ending| ending.time),
            state,
            output_bytes: progress
                .map_or_else(|| logged().max(recorded), |progress| progress.output_bytes),
            takes_input: progress.is_some_and(|progress| progress.takes_input),
            has_leftovers: progress
                .is_some_and(|progress| progress.has_ended && progress.has_processes),
        };
        Ok(Look { facts, record, keeper: keeper.filter(|_| progress.is_some()) })
    }
}

fn not_found(name: &str) -> Error {
    Error::new(Code::NotFound, format!("there is no job named {name}"))
        .hint("a job on a target is TARGET:NAME; `ctl job list TARGET` shows those that there are")
}

fn taken(name: &str) -> Error {
    Error::new(Code::AlreadyExists, format!("there is a job named {name} already"))
        .hint("choose another name, or first remove that job with `ctl job remove`")
}
