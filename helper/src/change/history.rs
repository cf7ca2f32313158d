//! What is needed to take back the last change of each file.
//!
//! A record is named by the hash of its file's real path. It is one line of JSON, a [`Record`], and
//! then the bytes that the change took out of the middle of the file.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use longreach_protocol::ops::Version;
use longreach_protocol::{ByteString, Error, Result};
use serde::{Deserialize, Serialize};

use super::{Content, Mutation, Subject};
use crate::account::{Account, Storage};
use crate::diff;

const LIFETIME: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// Past this, the oldest records go.
const MAX_BYTES: u64 = 256 << 20;

/// Records are counted against the limit again once this much has been added.
const RECOUNT_AFTER: u64 = 32 << 20;

/// A record takes at least this much of a disk.
const BLOCK: u64 = 4096;

/// Has one byte for each block that has been added since the records were last counted.
const LEDGER: &str = "ledger";

const FORMAT: u32 = 1;

/// An index entry's mode and object id, before and after a change.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct IndexChange {
    pub(crate) before: Option<(u32, String)>,
    pub(crate) after: Option<(u32, String)>,
    pub(crate) was_intent_to_add: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Before {
    Missing,
    File,
    Link,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    format: u32,
    before: Before,
    before_version: Option<String>,
    after_version: Option<String>,
    /// It holds the whole old content of a write in place that never finished.
    pub(super) rescue: bool,
    /// How many bytes at the start and the end stayed.
    kept: (usize, usize),
    /// The old mode, if the change altered it or deleted the file.
    pub(super) mode: Option<u16>,
    /// The other file of a rename.
    pub(super) partner: Option<ByteString>,
    pub(super) made_below: Option<ByteString>,
    pub(super) index: Option<IndexChange>,
    #[serde(skip)]
    middle: Vec<u8>,
}

fn text(version: Option<Version>) -> Option<String> {
    version.map(|version| version.to_string())
}

impl Record {
    /// The record that leads from `now` to `wanted`, and the bytes that go with it. With `whole`, it
    /// takes nothing from `now`. `None` for content that is too large to be held.
    fn new<'a>(
        now: (&Content, Option<Version>),
        wanted: (&'a Content, Option<Version>),
        whole: bool,
    ) -> Option<(Self, &'a [u8])> {
        let bytes = wanted.0.bytes();
        let (front, back) = if whole { (0, 0) } else { diff::shared_ends(bytes, now.0.bytes()) };
        let record = Self {
            format: FORMAT,
            before: match wanted.0 {
                Content::Missing => Before::Missing,
                Content::File(_) => Before::File,
                Content::Link(_) => Before::Link,
                Content::Large => return None,
            },
            before_version: text(wanted.1),
            after_version: text(now.1),
            rescue: whole,
            kept: (front, back),
            mode: None,
            partner: None,
            made_below: None,
            index: None,
            middle: Vec::new(),
        };
        Some((record, &bytes[front..bytes.len() - back]))
    }

    /// The stored form of a record that leads the other way: from `subject` as it is, to `after`.
    pub(super) fn forward(subject: &Subject, after: &Content) -> Option<Vec<u8>> {
        let (record, middle) =
            Self::new((&subject.content, subject.version), (after, after.version()), false)?;
        Some(record.to_bytes(middle))
    }

    fn to_bytes(&self, middle: &[u8]) -> Vec<u8> {
        [&serde_json::to_vec(self).expect("a record is plain data"), &b"\n"[..], middle].concat()
    }

    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        let (line, middle) = bytes.split_at(memchr::memchr(b'\n', bytes)? + 1);
        let record =
            serde_json::from_slice::<Self>(line).ok().filter(|record| record.format == FORMAT)?;
        Some(Self { middle: middle.into(), ..record })
    }

    /// Whether this is the version that [`Self::restore`] gives.
    pub(super) fn leads_to(&self, version: Option<Version>) -> bool {
        text(version) == self.before_version
    }

    /// The content before the change, if `now` is still what the change left.
    pub(super) fn restore(&self, now: &Subject) -> Option<Content> {
        if !self.rescue && text(now.version) != self.after_version {
            return None;
        }
        let (bytes, (front, back)) = (now.content.bytes(), self.kept);
        let old = [bytes.get(..front)?, &self.middle, bytes.get(bytes.len().checked_sub(back)?..)?]
            .concat();
        let content = match self.before {
            Before::Missing => Content::Missing,
            Before::File => Content::File(old),
            Before::Link => Content::Link(old.into()),
        };
        // Records are not synced, so a crash may have cut this one short.
        self.leads_to(content.version()).then_some(content)
    }
}

/// A record under a temporary name. It counts only once it is kept.
pub(super) struct PendingRecord {
    temporary: PathBuf,
    path: PathBuf,
    durable: bool,
}

impl PendingRecord {
    pub(super) fn keep(self) -> Result<()> {
        let sync = |()| {
            if self.durable { File::open(self.path.with_file_name(""))?.sync_all() } else { Ok(()) }
        };
        std::fs::rename(&self.temporary, &self.path).and_then(sync).map_err(save_failed)
    }
}

impl Drop for PendingRecord {
    fn drop(&mut self) {
        std::fs::remove_file(&self.temporary).ok();
    }
}

fn save_failed(error: io::Error) -> Error {
    Error::io("save the old content", error)
}

pub(crate) struct History(Storage);

impl History {
    pub(crate) fn new(account: &Account) -> Self {
        Self(account.storage("undo"))
    }

    /// `made_below` is the directory below which the file's own were made for it, if any were.
    pub(super) fn prepare(
        &self,
        mutation: &Mutation,
        made_below: Option<&Path>,
    ) -> Result<PendingRecord> {
        self.save(mutation, made_below, false)
    }

    /// The whole old content, on the disk, for a write that a crash could leave half done.
    pub(super) fn prepare_rescue(&self, mutation: &Mutation) -> Result<PendingRecord> {
        self.save(mutation, None, true)
    }

    fn save(
        &self,
        mutation: &Mutation,
        made_below: Option<&Path>,
        rescue: bool,
    ) -> Result<PendingRecord> {
        let Mutation { subject, after, mode, .. } = mutation;
        let (record, middle) =
            Record::new((after, after.version()), (&subject.content, subject.version), rescue)
                .ok_or_else(super::subject::too_large)?;
        let is_lost =
            |bits: &u16| mode.applied_to(*bits) != *bits || !matches!(after, Content::File(_));
        let record = Record {
            mode: subject.metadata.map(|found| found.mode).filter(is_lost),
            partner: mutation.partner.as_ref().map(|(_, real)| real.as_path().into()),
            made_below: made_below.map(Into::into),
            index: mutation.index.clone(),
            ..record
        };
        self.store(&subject.real, &record.to_bytes(middle), rescue)
    }

    pub(super) fn store(&self, key: &Path, bytes: &[u8], durable: bool) -> Result<PendingRecord> {
        self.0.write(|directory| save_in(directory, key, bytes, durable)).map_err(save_failed)
    }

    /// What was last stored for `key`, unless it has expired.
    pub(super) fn fetch(&self, key: &Path) -> Option<Vec<u8>> {
        let paths = self.0.existing().map(|directory| directory.join(name(key)));
        let (age, path) =
            paths.filter_map(|path| Some((age(&path.metadata().ok()?), path))).min()?;
        std::fs::read(path).ok().filter(|_| age < LIFETIME)
    }

    /// The record of the file at `real`.
    pub(super) fn load(&self, real: &Path) -> Option<Record> {
        Record::parse(&self.fetch(real)?)
    }

    pub(super) fn forget(&self, real: &Path) {
        self.0
            .existing()
            .for_each(|directory| drop(std::fs::remove_file(directory.join(name(real)))));
    }

    /// Removes expired records, and the oldest past the limit.
    pub(crate) fn prune(&self) {
        self.0.existing().for_each(|directory| prune(directory, LIFETIME, MAX_BYTES));
    }

    /// Removes all records, with their directories.
    pub(crate) fn erase(&self) {
        self.0.existing().for_each(|directory| prune(directory, Duration::ZERO, 0));
        self.0.remove_if_empty();
    }
}

fn name(real: &Path) -> String {
    Version::of(real.as_os_str().as_bytes()).to_string()
}

fn age(metadata: &std::fs::Metadata) -> Duration {
    metadata
        .modified()
        .ok()
        .and_then(|written| SystemTime::now().duration_since(written).ok())
        .unwrap_or_default()
}

fn save_in(
    directory: &Path,
    real: &Path,
    bytes: &[u8],
    durable: bool,
) -> io::Result<PendingRecord> {
    let private = || File::options().create(true).mode(0o600).clone();
    let mut ledger = private().append(true).open(directory.join(LEDGER))?;
    let counted = ledger.metadata()?;
    let since_count = counted.created().ok().and_then(|counted| counted.elapsed().ok());
    if counted.len() * BLOCK > RECOUNT_AFTER || since_count.unwrap_or(age(&counted)) > LIFETIME / 7
    {
        prune(directory, LIFETIME, MAX_BYTES);
        ledger = private().append(true).open(directory.join(LEDGER))?;
    }
    ledger.write_all(&vec![0; (bytes.len() as u64).div_ceil(BLOCK) as usize])?;

    let path = directory.join(name(real));
    let pending = PendingRecord {
        temporary: path.with_extension(if durable { "rescue" } else { "new" }),
        path,
        durable,
    };
    let mut file = private().write(true).truncate(true).open(&pending.temporary)?;
    file.write_all(bytes)?;
    if durable {
        file.sync_all()?;
    }
    Ok(pending)
}

fn prune(directory: &Path, lifetime: Duration, max_bytes: u64) {
    std::fs::remove_file(directory.join(LEDGER)).ok();
    let entries = directory.read_dir().into_iter().flatten().flatten();
    let mut records: Vec<_> = entries
        .filter_map(|entry| {
            entry.metadata().ok().map(|found| (age(&found), found.len(), entry.path()))
        })
        .collect();
    records.sort_unstable();
    let mut total = 0;
    for (age, length, path) in records {
        total += length.next_multiple_of(BLOCK);
        if age >= lifetime || total > max_bytes {
            std::fs::remove_file(path).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pruning_keeps_the_newest_within_both_limits() {
        let directory = tempfile::tempdir().unwrap();
        for (name, hours) in [("new", 1), ("older", 2), ("over-the-limit", 3), ("expired", 200)] {
            let file = File::create(directory.path().join(name)).unwrap();
            file.set_len(if name == "expired" { 0 } else { 1 }).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(hours * 3600)).unwrap();
        }
        let left = |max_bytes| {
            prune(directory.path(), LIFETIME, max_bytes);
            directory.path().read_dir().unwrap().count()
        };
        assert_eq!([left(MAX_BYTES), left(2 * BLOCK)], [3, 2]);
        assert!(directory.path().join("new").exists() && directory.path().join("older").exists());
    }

    /// Records outlive the release that wrote them, so this text must stay readable as it is.
    #[test]
    fn format_one_is_read() {
        let directory = tempfile::tempdir().unwrap();
        let (history, file) = (
            History(Storage(["a", "b"].map(|name| directory.path().join(name)))),
            directory.path().join("f"),
        );
        std::fs::write(&file, "a new z").unwrap();
        let (before, after) = (Version::of(b"a old z"), Version::of(b"a new z"));
        let record = format!(
            "{{\"format\":1,\"before\":\"file\",\"before_version\":\"{before}\",\"after_version\":\"{after}\",\
             \"rescue\":false,\"kept\":[2,2],\"mode\":null,\"partner\":null,\"index\":null}}\nold"
        );
        history.store(&file, record.as_bytes(), false).unwrap().keep().unwrap();
        let restored =
            history.load(&file).unwrap().restore(&Subject::read(&file, file.clone()).unwrap());
        assert_eq!(restored.unwrap().bytes(), b"a old z");
    }
}
