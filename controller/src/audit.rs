//! The audit log: a JSON line for each attempt to change something.
//!
//! A line is written before its change begins, with the effect `unknown`. Its end has a fixed width
//! and is overwritten afterwards, so not even a killed process leaves a change unrecorded.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Client, Code, Effect, Error, Result};

/// The current file is last. Once it is full, it takes the place of the other.
const FILES: [&str; 2] = ["audit.old.jsonl", "audit.jsonl"];
const MAX_FILE: u64 = 4 << 20;
const MAX_PLACES: usize = 32;
const FORMAT: u32 = 1;
const ENDING_WIDTH: usize = 80;

/// How a change was approved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Approval {
    /// It needed no approval, or got none.
    #[default]
    None,
    /// In advance, by `--yes`.
    Yes,
    /// At a prompt, or by a program's approver.
    Prompt,
    /// With `ctl approve`.
    Grant,
    /// In a form of an MCP client.
    Elicitation,
}

/// A line of the audit log. It holds no command's text, and nothing that is in a file.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AuditRecord {
    /// The version of the log's format, which is 1.
    pub format: u32,
    /// When it began, in RFC 3339.
    pub time: String,
    /// Whether an [agent](crate::ClientBuilder::agent) asked for it.
    pub agent: bool,
    /// The target that it was to change, or `None` for this machine.
    pub target: Option<String>,
    /// Such as `edit` or `job-start`.
    pub operation: String,
    /// The first 32, as URLs. A copy's or a move's destination is first.
    pub places: Vec<String>,
    /// The BLAKE3 hash of a script, of a job's input, or of arguments with NULs between them.
    pub command: Option<String>,
    /// How it was approved.
    pub approval: Approval,
    /// What came of it. It is unknown while it runs, and stays so if its caller gave up or was killed.
    pub effect: Effect,
    /// Why it failed, if it did.
    pub code: Option<Code>,
}

/// A line whose ending can still be rewritten.
pub(crate) struct Entry {
    file: File,
    ending: u64,
}

/// What is known of a change before it begins.
#[derive(Serialize)]
pub(crate) struct Beginning<'a> {
    pub(crate) agent: bool,
    pub(crate) target: Option<&'a str>,
    pub(crate) operation: &'a str,
    pub(crate) places: Vec<String>,
    pub(crate) command: Option<String>,
}

impl Entry {
    pub(crate) fn begin(directory: &Path, mut beginning: Beginning) -> Result<Self> {
        beginning.places.truncate(MAX_PLACES);
        let stamp = json!({ "format": FORMAT, "time": format!("{:.3}", jiff::Timestamp::now()) });
        let start = format!("{{{},{},", fields(&stamp), fields(&json!(beginning)));
        let append = || {
            let (file, length) = lock_current(directory)?;
            let line = format!("{start}{}\n", ending(Approval::None, Effect::Unknown, None));
            // Half a line would spoil the next.
            file.write_all_at(line.as_bytes(), length)
                .inspect_err(|_| drop(file.set_len(length)))?;
            file.unlock().ok();
            Ok(Self { file, ending: length + start.len() as u64 })
        };
        append().map_err(|error: io::Error| {
            Error::local_io("write the audit log", &directory.join(FILES[1]), error)
        })
    }

    pub(crate) fn end(&self, approval: Approval, effect: Effect, code: Option<Code>) {
        // If this fails the line says `unknown`, which is not untrue.
        self.file.write_all_at(ending(approval, effect, code).as_bytes(), self.ending).ok();
    }
}

/// An object's text without its braces.
fn fields(object: &serde_json::Value) -> String {
    let text = object.to_string();
    text[1..text.len() - 1].into()
}

fn ending(approval: Approval, effect: Effect, code: Option<Code>) -> String {
    let known = json!({ "approval": approval, "effect": effect, "code": code });
    format!("{:ENDING_WIDTH$}", fields(&known) + "}")
}

/// The file that has room, and its length.
fn lock_current(directory: &Path) -> io::Result<(File, u64)> {
    let [old, current] = FILES.map(|name| directory.join(name));
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    loop {
        let file =
            File::options().write(true).create(true).truncate(false).mode(0o600).open(&current)?;
        // Where the filesystem has no locks, only a simultaneous line could be lost.
        file.lock().ok();
        let found = file.metadata()?;
        if found.len() < MAX_FILE {
            return Ok((file, found.len()));
        }
        // Another process may have been first.
        if current.metadata().is_ok_and(|now| now.ino() == found.ino()) {
            std::fs::rename(&current, &old)?;
        }
    }
}

impl Client {
    /// What this user's clients and commands have changed or tried to, oldest first. The log keeps
    /// its latest 4 to 8 MiB. Also counts the lines that are damaged.
    pub fn audit(&self) -> Result<(Vec<AuditRecord>, u64)> {
        let (mut records, mut damaged) = (Vec::new(), 0);
        for path in FILES.map(|name| self.options().directories.state.join(name)) {
            let text = match std::fs::read(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                text => text.map_err(|error| Error::local_io("read it", &path, error))?,
            };
            for line in text.split_inclusive(|byte| *byte == b'\n') {
                serde_json::from_slice(line)
                    .map_or_else(|_| damaged += 1, |record| records.push(record));
            }
        }
        Ok((records, damaged))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Directories;

    #[test]
    fn the_log_is_bounded_and_loses_no_recent_line_to_other_writers() {
        let state = tempfile::tempdir().unwrap();
        let write = |number: usize| {
            let places = vec![format!("{number:05}"), "x".repeat(10_000)];
            let beginning =
                Beginning { agent: true, target: None, operation: "write", places, command: None };
            let entry = Entry::begin(state.path(), beginning).unwrap();
            entry.end(Approval::Elicitation, Effect::NotApplied, Some(Code::ContainerUnavailable));
        };
        (0..600).for_each(write);
        std::thread::scope(|scope| {
            for thread in 0..4 {
                scope.spawn(move || (600 + thread..1000).step_by(4).for_each(write));
            }
        });
        let directories = Directories { state: state.path().into(), ..Default::default() };
        let (records, damaged) =
            Client::builder().directories(directories).build().audit().unwrap();
        let mut numbers: Vec<usize> =
            records.iter().map(|record| record.places[0].parse().unwrap()).collect();
        numbers.sort_unstable();
        assert_eq!((damaged, &numbers), (0, &(numbers[0]..1000).collect()));
        assert!((400..600).contains(&numbers[0]), "{}", numbers[0]);
        assert!(records.iter().all(|record| record.code == Some(Code::ContainerUnavailable)));
    }
}
