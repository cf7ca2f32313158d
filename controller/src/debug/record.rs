//! What one call has to tell the next about a session. The rest is in the adapter's log.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::site::Site;
use crate::{Client, Code, Error, Result};

const FORMAT: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Record {
    format: u32,
    /// When its job started, which tells that from a later one of the same name.
    pub(super) started: (i64, u32),
    /// The number of the latest request.
    pub(super) requests: u64,
    pub(super) progress: Progress,
    pub(super) breakpoints: Vec<Wanted>,
    /// Whether the adapter has conditional breakpoints.
    #[serde(default)]
    pub(super) takes_conditions: bool,
}

/// Where the program stands, by the adapter's log up to `cursor`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Progress {
    pub(super) cursor: u64,
    pub(super) halt: Option<Halt>,
    /// The request that is to end that halt. It may never have arrived.
    pub(super) resuming: Option<u64>,
    pub(super) exit_code: Option<i64>,
    pub(super) has_ended: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Halt {
    pub(super) thread: Option<i64>,
    pub(super) reason: String,
    pub(super) description: String,
    /// The frame that the stop was shown in.
    pub(super) frame: usize,
}

/// An adapter only takes all of a file's breakpoints at once.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Wanted {
    pub(super) path: String,
    pub(super) line: u64,
    pub(super) condition: Option<String>,
}

/// A private local file. Calls may run at once, as a pause does beside a wait.
pub(super) struct Store(PathBuf);

impl Store {
    pub(super) fn new(client: &Client, site: &Site, name: &str) -> Self {
        Self(
            client
                .options()
                .directories
                .state
                .join(format!("debug/{}-{name}.json", site.machine_key())),
        )
    }

    pub(super) fn create(&self, started: (i64, u32)) -> Result<()> {
        let create = || {
            std::fs::DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(self.0.parent().expect("it was joined"))?;
            write(
                &File::options()
                    .write(true)
                    .create(true)
                    .truncate(true)
                    .mode(0o600)
                    .open(&self.0)?,
                &Record { format: FORMAT, started, ..Record::default() },
            )
        };
        create().map_err(|error| self.failure(error))
    }

    pub(super) fn read(&self) -> Result<Record> {
        self.lock().map(|(_, record)| record)
    }

    pub(super) fn update<T>(&self, change: impl FnOnce(&mut Record) -> T) -> Result<T> {
        let (file, mut record) = self.lock()?;
        let result = change(&mut record);
        write(&file, &record).map(|()| result).map_err(|error| self.failure(error))
    }

    /// The record, which stays as it is while the file is open.
    fn lock(&self) -> Result<(File, Record)> {
        let open = || {
            let (mut file, mut text) =
                (File::options().read(true).write(true).open(&self.0)?, String::new());
            file.lock()?;
            file.read_to_string(&mut text)?;
            let record =
                serde_json::from_str::<Record>(&text).ok().filter(|record| record.format == FORMAT);
            Ok((file, record.ok_or(io::ErrorKind::NotFound)?))
        };
        open().map_err(|error: io::Error| match error.kind() {
            io::ErrorKind::NotFound => no_session(),
            _ => self.failure(error),
        })
    }

    fn failure(&self, error: io::Error) -> Error {
        Error::local_io("keep the debugger's state", &self.0, error)
    }

    pub(super) fn remove(&self) {
        std::fs::remove_file(&self.0).ok();
    }
}

/// In one call that never shortens the file, so that a kill leaves it whole.
fn write(file: &File, record: &Record) -> io::Result<()> {
    let mut text = serde_json::to_vec(record)?;
    text.resize(text.len().max(file.metadata()?.len() as usize), b' ');
    file.write_all_at(&text, 0)
}

pub(super) fn no_session() -> Error {
    Error::new(Code::NotFound, "no program is being debugged there under that name").with_hint(
        "`debug launch` starts one; a session is steered from the machine that launched it",
    )
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use super::*;

    #[test]
    fn reading_leaves_the_file_as_it_is() {
        let state = tempfile::tempdir().unwrap();
        let store = Store(state.path().join("debug/session.json"));
        store.create((1, 2)).unwrap();
        store.update(|record| record.requests = 3).unwrap();
        File::open(&store.0).unwrap().set_modified(UNIX_EPOCH).unwrap();

        let Record { started, requests, .. } = store.read().unwrap();
        assert_eq!((started, requests), ((1, 2), 3));
        assert_eq!(store.0.metadata().unwrap().modified().unwrap(), UNIX_EPOCH);
    }
}
