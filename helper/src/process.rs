//! Process discovery, from `/proc`.

use std::collections::HashMap;
use std::io::Read;

use longreach_protocol::ops::{ProcessFacts, ProcessFilter, Processes};
use longreach_protocol::{ByteString, Code, Error, Result, Timestamp};
use procfs::ProcResult;
use procfs::process::{Process, Stat};

use crate::account::{self, User};
use crate::channel::Batcher;
use crate::dispatch::{Context, Handle, Stream};
use crate::platform;

/// A command line is cut here.
const MAX_COMMAND_LINE: u64 = 256 << 10;

impl Handle for Processes {
    fn handle(self, context: Context, stream: Stream<Self>) -> Result<()> {
        let machine = Machine::read()?;
        let mut found = Batcher::new(&stream.output, |facts| facts);
        let mut push = |facts: ProcessFacts| {
            let weight =
                512 + facts.arguments.iter().map(|argument| argument.len() + 4).sum::<usize>();
            found.push(facts, weight)
        };
        match &self.filter {
            ProcessFilter::Exact { pid, identity } => {
                push(machine.exact(*pid, identity.as_deref())?)?
            }
            ProcessFilter::Text(text) => {
                // One that exits during the scan is passed over.
                for process in procfs::process::all_processes().map_err(|_| no_proc())?.flatten() {
                    context.cancellation.check()?;
                    machine
                        .describe(&process)
                        .into_iter()
                        .filter(|facts| matches(facts, text))
                        .try_for_each(&mut push)?;
                }
            }
        }
        found.flush()
    }
}

/// What no other process of any boot shares with this one, given its PID.
pub(crate) fn identity(boot_id: &str, stat: &Stat) -> String {
    format!("{}:{}", boot_id.trim(), stat.starttime)
}

fn no_proc() -> Error {
    Error::new(Code::Unsupported, "processes cannot be listed, since /proc is missing")
        .hint("mount /proc on the target")
}

fn matches(facts: &ProcessFacts, text: &str) -> bool {
    if text.is_empty() || text == facts.pid.to_string() {
        return true;
    }
    // On the local machine this process is `ctl`, whose own command line holds the text.
    if facts.pid == std::process::id() {
        return false;
    }
    let arguments: Vec<_> =
        facts.arguments.iter().map(|argument| String::from_utf8_lossy(argument)).collect();
    let line = if arguments.is_empty() { facts.name.clone() } else { arguments.join(" ") };
    if text.chars().any(char::is_uppercase) {
        line.contains(text)
    } else {
        line.to_lowercase().contains(text)
    }
}

struct Machine {
    boot_id: String,
    boot_time: u64,
    users: HashMap<u32, User>,
}

impl Machine {
    fn read() -> Result<Self> {
        Ok(Self {
            boot_id: platform::machine().ok_or_else(no_proc)?,
            boot_time: procfs::boot_time_secs().map_err(|_| no_proc())?,
            users: account::users(),
        })
    }

    fn exact(&self, pid: u32, identity: Option<&str>) -> Result<ProcessFacts> {
        let facts = Process::new(pid as i32).and_then(|process| self.describe(&process));
        let facts = facts.map_err(|_| {
            Error::new(Code::NotFound, format!("there is no process {pid}"))
                .hint("it may have ended")
        })?;
        if identity.is_some_and(|identity| identity != facts.identity) {
            return Err(Error::new(
                Code::Stale,
                format!("that process has ended, and {pid} is now another"),
            )
            .hint("search for the process again"));
        }
        Ok(facts)
    }

    /// Every fact is read through one handle, so all are of one process even if its PID is reused.
    fn describe(&self, process: &Process) -> ProcResult<ProcessFacts> {
        let (stat, mut command_line) = (process.stat()?, Vec::new());
        // procfs's own reader refuses what is not UTF-8 and drops empty arguments.
        process.open_relative("cmdline")?.take(MAX_COMMAND_LINE).read_to_end(&mut command_line)?;
        let arguments = command_line.split_inclusive(|byte| *byte == 0);
        let uid = process.status().map(|status| status.euid).or_else(|_| process.uid())?;
        let ticks = procfs::ticks_per_second();
        Ok(ProcessFacts {
            pid: stat.pid as u32,
            identity: identity(&self.boot_id, &stat),
            parent: stat.ppid as u32,
            uid,
            user: self.users.get(&uid).map(|user| user.name.clone()),
            arguments: arguments
                .map(|argument| ByteString::from(argument.trim_suffix(b"\0")))
                .collect(),
            executable: process.exe().ok().map(Into::into),
            directory: process.cwd().ok().map(Into::into),
            state: stat.state,
            started: Timestamp {
                seconds: (self.boot_time + stat.starttime / ticks) as i64,
                nanoseconds: (stat.starttime % ticks * 1_000_000_000 / ticks) as u32,
            },
            resident_bytes: stat.rss * procfs::page_size(),
            name: stat.comm,
        })
    }
}
