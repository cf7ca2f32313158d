//! Keeps the [`Record`] that takes back the last change of each file, under the hash of its real path.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use longreach_protocol::ops::Version;
use longreach_protocol::{Error, Result};

use super::Mutation;
use super::record::Record;
use crate::account::{Account, Storage};

const LIFETIME: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// Past this, the oldest records go.
const MAX_BYTES: u64 = 256 << 20;

/// Records are counted against the limit again once this much has been added.
const RECOUNT_AFTER: u64 = 32 << 20;

/// A record takes at least this much of a disk.
const BLOCK: u64 = 4096;

/// Has one byte for each block that has been added since the records were last counted.
const LEDGER: &str = "ledger";

/// A record under a temporary name. It counts only once it is kept.
pub(crate) struct PendingRecord {
    temporary: PathBuf,
    path: PathBuf,
    durable: bool,
}

impl PendingRecord {
    pub(crate) fn keep(self) -> Result<()> {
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
    /// Another store with the same lifetime and limit, whose content never crowds out an undo record.
    pub(crate) fn apart(account: &Account, name: &str) -> Self {
        Self(account.storage(name))
    }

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
        self.store(&mutation.subject.real, &Record::backward(mutation, made_below, rescue)?, rescue)
    }

    pub(crate) fn store(&self, key: &Path, bytes: &[u8], durable: bool) -> Result<PendingRecord> {
        self.0.write(|directory| save_in(directory, key, bytes, durable)).map_err(save_failed)
    }

    /// What was last stored for `key`, unless it has expired.
    pub(crate) fn fetch(&self, key: &Path) -> Option<Vec<u8>> {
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
    use crate::change::Subject;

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
