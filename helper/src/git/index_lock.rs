//! Changing the index under Git's own lock.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use git2::{Index, IndexEntry, IndexTime, Oid};
use longreach_protocol::{Cancellation, Code, Error, Metadata, Result, Timestamp};
use nix::fcntl::AT_FDCWD;

use super::index_file::{ASSUME_UNCHANGED, Entry, IndexFile, SKIP_WORKTREE};
use super::repository::{Blob, Repository, as_path, failed};

/// Long enough for another command's `git add`. A lock that stays longer may be anybody's.
const PATIENCE: Duration = Duration::from_secs(2);

/// What one path's entry becomes.
pub(super) struct Update {
    pub(super) path: Vec<u8>,
    pub(super) blob: Option<Blob>,
    /// The file that has exactly this content, so that Git need not read it again.
    pub(super) stat: Option<Metadata>,
    /// Git has been told not to look at its file, and that must stay so.
    pub(super) skipped: bool,
}

/// `index.lock`, held from before the index is read until its successor is in place.
pub(super) struct IndexLock {
    directory: PathBuf,
    head: Option<Oid>,
}

fn write_failed(error: std::io::Error) -> Error {
    Error::io("write Git's index", error)
}

impl IndexLock {
    pub(super) fn acquire(repository: &Repository, cancellation: &Cancellation) -> Result<Self> {
        let (directory, deadline) =
            (repository.library.path().to_owned(), Instant::now() + PATIENCE);
        let path = directory.join("index.lock");
        while let Err(error) = File::create_new(&path) {
            if error.kind() != ErrorKind::AlreadyExists {
                return Err(write_failed(error));
            }
            cancellation.check()?;
            if Instant::now() > deadline {
                return Err(Error::new(
                    Code::Busy,
                    format!("Git's index is locked: {path:?} exists"),
                )
                .hint("wait for the other Git command; if none is running, remove that file"));
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        let mut this = Self { directory, head: None };
        this.head = repository.head()?.map(|commit| commit.id());
        Ok(this)
    }

    /// The next index. libgit2 and `git` each lock the file that they write, so it cannot be the lock.
    fn draft(&self) -> PathBuf {
        self.directory.join("longreach-index")
    }

    /// Writes the index that `updates` make of `index`, and leaves the real one alone.
    pub(super) fn prepare(
        &self,
        repository: &Repository,
        index: &IndexFile,
        updates: &[Update],
    ) -> Result<()> {
        self.clear_draft();
        match index.is_plain() && !repository.is_shared() {
            true => self.prepare_by_libgit2(repository, index, updates)?,
            false => self.prepare_by_git(repository, index, updates)?,
        }
        if repository.head()?.map(|commit| commit.id()) != self.head {
            return Err(Error::new(Code::Stale, "HEAD has just moved").hint("run it again"));
        }
        Ok(())
    }

    pub(super) fn publish(self) -> Result<()> {
        fs::rename(self.draft(), self.directory.join("index")).map_err(write_failed)
    }

    fn prepare_by_libgit2(
        &self,
        repository: &Repository,
        index: &IndexFile,
        updates: &[Update],
    ) -> Result<()> {
        // The new index's later time would make Git trust a racy entry, so one that is wrong is
        // marked, as Git marks it.
        let is_racily_clean = |entry: &Entry| {
            let path = || repository.root.join(as_path(index.path(entry)));
            let looks_clean = || {
                crate::fs::lookup(AT_FDCWD, &path())
                    .ok()
                    .flatten()
                    .filter(|found| index.stat_agrees_for_git(entry, found))
            };
            index.is_racy_for_git(entry)
                && index.blob(entry).is_regular()
                && looks_clean().is_some()
                && Oid::hash_file_ext(git2::ObjectType::Blob, path(), repository.format)
                    != Ok(index.blob(entry).id)
        };
        if index.metadata.is_some() {
            fs::write(self.draft(), index.for_libgit2(is_racily_clean)).map_err(write_failed)?;
        }
        let edit = || {
            let mut draft = Index::open_ext(&self.draft(), repository.format)?;
            // Removals first, since a file may take the place of a directory.
            for update in updates.iter().filter(|update| update.blob.is_none()) {
                draft.remove(as_path(&update.path), 0)?;
            }
            for (update, blob) in updates.iter().filter_map(|update| Some((update, update.blob?))) {
                draft.add(&entry(update, blob, index.at(&update.path).first()))?;
            }
            draft.write()
        };
        edit().map_err(failed)
    }

    fn prepare_by_git(
        &self,
        repository: &Repository,
        index: &IndexFile,
        updates: &[Update],
    ) -> Result<()> {
        if let Some(Metadata { modified: Timestamp { seconds, nanoseconds }, .. }) = index.metadata
        {
            // Git tells racy entries by the index's time.
            let time = std::time::UNIX_EPOCH + Duration::new(seconds as u64, nanoseconds);
            fs::write(self.draft(), index.bytes())
                .and_then(|()| File::open(self.draft())?.set_modified(time))
                .map_err(write_failed)?;
        }
        let run = |option: &[&str], input: Vec<u8>| {
            let mut git = repository.git(
                "to change a split, sparse or shared index",
                ["update-index", "-z"].iter().chain(option),
            );
            git.command.env("GIT_INDEX_FILE", self.draft());
            if input.is_empty() { Ok(()) } else { git.run(&input).map(drop) }
        };
        let none = "0".repeat(repository.hash(b"")?.to_string().len());
        let line = |update: &Update| {
            let head = update
                .blob
                .map_or(format!("0 {none}\t"), |blob| format!("{:o} {}\t", blob.mode, blob.id));
            [head.as_bytes(), &update.path, b"\0"].concat()
        };
        let (removals, additions): (Vec<_>, Vec<_>) =
            updates.iter().partition(|update| update.blob.is_none());
        run(
            &["--index-info"],
            removals.iter().chain(&additions).flat_map(|update| line(update)).collect(),
        )?;
        let skipped = additions.iter().filter(|update| update.skipped);
        run(
            &["--skip-worktree", "--stdin"],
            skipped.flat_map(|update| [&update.path[..], b"\0"].concat()).collect(),
        )
    }

    fn clear_draft(&self) {
        fs::remove_file(self.draft()).ok();
        fs::remove_file(self.draft().with_extension("lock")).ok();
    }
}

impl Drop for IndexLock {
    fn drop(&mut self) {
        self.clear_draft();
        fs::remove_file(self.directory.join("index.lock")).ok();
    }
}

fn entry(update: &Update, blob: Blob, old: Option<&Entry>) -> IndexEntry {
    let time = |time: Option<Timestamp>| {
        time.map_or(IndexTime::new(0, 0), |time| {
            IndexTime::new(time.seconds as i32, time.nanoseconds)
        })
    };
    let field = |of: fn(&Metadata) -> u64| update.stat.as_ref().map_or(0, of) as u32;
    IndexEntry {
        ctime: time(update.stat.map(|stat| stat.changed)),
        mtime: time(update.stat.map(|stat| stat.modified)),
        dev: field(|stat| stat.identity.device),
        ino: field(|stat| stat.identity.inode),
        mode: blob.mode,
        uid: field(|stat| stat.uid.into()),
        gid: field(|stat| stat.gid.into()),
        file_size: field(|stat| stat.size),
        id: blob.id,
        flags: old.map_or(0, |old| old.flags & ASSUME_UNCHANGED),
        flags_extended: old.map_or(0, |old| old.extended_flags & SKIP_WORKTREE),
        path: update.path.clone(),
    }
}
