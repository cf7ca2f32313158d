//! Receipts: what a helper notes of each change, so that its successor can say what became of it.
//!
//! A helper has a directory beside its own file, which it keeps locked for life. In it, each change
//! has a file of JSON lines, written before its first effect. A change without one never began. So
//! if a line cannot be written, the whole directory goes, and nothing is known. Receipts are not
//! synced, and count only within one boot.

#[cfg(target_os = "linux")]
mod settle;
mod witness;

use std::collections::VecDeque;
use std::fs::{DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use longreach_protocol::ops::{ReceiptBook, Ticket};
use longreach_protocol::{ByteString, Effect, Error};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
pub(crate) use witness::{Mark, Witness};

use crate::platform;

/// Follows a helper's name in that of its directory.
pub(crate) const INFIX: &str = ".receipts-";

/// A page goes this long after its change has ended, or once there are too many.
const LIFETIME: Duration = Duration::from_secs(120);
const MAX_KEPT: usize = 8192;

/// Is written anew whenever a page goes before its time.
const OVERFLOWED: &str = "overflowed";

/// How long a directory stays after its helper was first seen to be gone.
const AFTERLIFE: Duration = Duration::from_secs(600);

#[derive(Serialize, Deserialize)]
pub(crate) enum Line {
    /// From here on it may do things that no witness shows.
    Unwitnessed,
    /// It is about to make these changes.
    Witnesses(Vec<Witness>),
    /// Those may not be all that it was to do.
    OpenEnded,
    /// It may hold the lock of the index in this Git directory.
    IndexLock(ByteString),
    Ended(Result<Effect, Error>),
}

pub(crate) struct Book {
    pub(crate) name: ReceiptBook,
    _lock: File,
    ended: Mutex<VecDeque<(Instant, Ticket)>>,
}

fn machine() -> String {
    platform::machine().unwrap_or_else(platform::host_name)
}

fn page(book: &ReceiptBook, Ticket { session, stream }: Ticket) -> PathBuf {
    book.directory.as_path().join(format!("{session:x}-{stream}"))
}

impl Book {
    /// `None` where it cannot be written or locked.
    pub(crate) fn open(executable: &Path) -> Option<Self> {
        let mut directory = executable.as_os_str().to_owned();
        directory.push(format!("{INFIX}{:016x}", getrandom::u64().ok()?));
        DirBuilder::new().mode(0o700).create(&directory).ok()?;
        let lock = File::open(&directory).and_then(|lock| lock.lock().map(|()| lock));
        let lock = lock.inspect_err(|_| drop(std::fs::remove_dir(&directory))).ok()?;
        let pid = std::process::id();
        #[cfg(target_os = "linux")]
        let identity = crate::run::tree::identity(pid);
        #[cfg(not(target_os = "linux"))]
        let identity = None;
        let name = ReceiptBook { directory: directory.into(), machine: machine(), pid, identity };
        Some(Self { name, _lock: lock, ended: Mutex::default() })
    }
}

/// One request's page of the book. Without a book, it notes nothing.
#[derive(Clone, Copy, Default)]
pub(crate) struct Receipt<'a>(Option<(&'a Book, Ticket)>);

impl<'a> Receipt<'a> {
    pub(crate) fn new(book: Option<&'a Book>, ticket: Ticket) -> Self {
        let Some(book) = book else { return Self(None) };
        let mut ended = book.ended.lock();
        let mut excess = ended.len().saturating_sub(MAX_KEPT);
        let directory = book.name.directory.as_path();
        if excess > 0 && std::fs::write(directory.join(OVERFLOWED), "").is_err() {
            void(directory);
        }
        while let Some((_, old)) =
            ended.pop_front_if(|(time, _)| excess > 0 || time.elapsed() > LIFETIME)
        {
            excess = excess.saturating_sub(1);
            std::fs::remove_file(page(&book.name, old)).ok();
        }
        Self(Some((book, ticket)))
    }

    /// `line` is only worked out if there is a book.
    pub(crate) fn note(self, line: impl FnOnce() -> Line) {
        let Some((book, ticket)) = self.0 else { return };
        let mut text = serde_json::to_vec(&line()).expect("a line is plain data");
        text.push(b'\n');
        let file = File::options().append(true).create(true).open(page(&book.name, ticket));
        if file.and_then(|mut file| file.write_all(&text)).is_err() {
            void(book.name.directory.as_path());
        }
    }

    pub(crate) fn end(self, result: impl FnOnce() -> Result<Effect, Error>) {
        self.note(|| Line::Ended(result()));
        self.0.inspect(|(book, ticket)| book.ended.lock().push_back((Instant::now(), *ticket)));
    }
}

/// Its mode is changed first, which takes no room, so that no kill can leave it half emptied and believed.
pub(crate) fn void(directory: &Path) {
    std::fs::set_permissions(directory, std::os::unix::fs::PermissionsExt::from_mode(VOID_MODE))
        .ok();
    std::fs::remove_dir_all(directory).ok();
}

const VOID_MODE: u32 = 0o1700;

/// Whether the helper of this directory still runs. Those who ask take a shared lock, and so do not
/// pass for it.
fn is_open(directory: &File) -> bool {
    directory.try_lock_shared().is_err()
}

/// Removes another helper's directory, once nobody can have a use for it.
pub(crate) fn prune(directory: &Path) {
    if File::open(directory).is_ok_and(|directory| !is_open(&directory)) {
        let closed = directory.join("closed");
        File::create_new(&closed).ok();
        if age(&closed).is_some_and(|age| age > AFTERLIFE) {
            void(directory);
        }
    }
}

fn age(file: &Path) -> Option<Duration> {
    Some(file.metadata().and_then(|found| found.modified()).ok()?.elapsed().unwrap_or_default())
}
