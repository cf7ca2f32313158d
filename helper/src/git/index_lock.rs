//! Changing the index under Git's own lock.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::PathBuf;
use std::time::Duration;

use git2::Oid;
use longreach_protocol::{Code, Error, Metadata, Result, Timestamp};
use nix::fcntl::AT_FDCWD;

use super::index_file::{Entry, IndexFile, Update};
use super::lock_file::{DRAFT, LockFile};
use super::repository::{Repository, SYMLINK, as_path, directories};
use crate::dispatch::Context;
use crate::patience;
use crate::receipt::{Line, Mark, Receipt, Witness};

/// Long enough for another command's `git add`. A lock that stays longer may be anybody's.
const PATIENCE: Duration = Duration::from_secs(2);

/// `index.lock`, held from before the index is read until its successor is in place.
pub(super) struct IndexLock {
    file: LockFile,
    /// The next index. `git` locks the file that it writes, so it cannot be the lock. Its name is
    /// new, since a killed helper's `git` may still be writing an earlier one.
    draft: PathBuf,
    head: Option<Oid>,
}

fn write_failed(error: std::io::Error) -> Error {
    Error::io("write Git's index", error)
}

impl IndexLock {
    pub(super) fn acquire(repository: &Repository, context: Context) -> Result<Self> {
        let directory = repository.library.path();
        context.receipt.note(|| Line::IndexLock(directory.into()));
        let attempt = || LockFile::try_acquire(directory).map_err(write_failed);
        let file = patience::poll(PATIENCE, context.cancellation, attempt)?.ok_or_else(|| {
            Error::new(
                Code::Busy,
                format!("Git's index is locked: {:?} exists", directory.join("index.lock")),
            )
            .hint("wait for the other Git command; if none is running, remove that file")
        })?;
        let draft = directory.join(format!("{DRAFT}-{}", std::process::id()));
        Ok(Self { file, draft, head: repository.head()?.map(|commit| commit.id()) })
    }

    /// Writes the index that `updates` make of `index`, and leaves the real one alone.
    pub(super) fn prepare(
        &self,
        repository: &Repository,
        index: &IndexFile,
        updates: &[Update],
        receipt: Receipt,
    ) -> Result<()> {
        self.clear_draft();
        updates.iter().try_for_each(|update| check_addable(repository, index, update))?;
        match index.is_plain() && !repository.is_shared() {
            true => self.prepare_plain(repository, index, updates)?,
            false => self.prepare_by_git(repository, index, updates)?,
        }
        if repository.head()?.map(|commit| commit.id()) != self.head {
            return Err(Error::new(Code::Stale, "HEAD has just moved").hint("run it again"));
        }
        let drafted = crate::fs::lookup(AT_FDCWD, &self.draft).map_err(write_failed)?;
        let (path, before) = (self.file.directory.join("index"), Mark::stamp(index.metadata));
        receipt.note(|| {
            Line::Witnesses(vec![Witness::new(&path, Some(before), Mark::stamp(drafted))])
        });
        Ok(())
    }

    pub(super) fn publish(self) -> Result<()> {
        fs::rename(&self.draft, self.file.directory.join("index")).map_err(write_failed)
    }

    fn prepare_plain(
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
        fs::write(&self.draft, index.updated(updates, is_racily_clean)).map_err(write_failed)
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
            fs::write(&self.draft, index.bytes())
                .and_then(|()| File::open(&self.draft)?.set_modified(time))
                .map_err(write_failed)?;
        }
        let git = |arguments: &[&str]| {
            let mut git = repository.git("to change a split, sparse or shared index", arguments);
            git.command.env("GIT_INDEX_FILE", &self.draft);
            git
        };
        let update = |option, input: Vec<u8>| match option {
            _ if input.is_empty() => Ok(Vec::new()),
            "--index-info" => git(&["update-index", "-z", option]).run(&input),
            _ => git(&["update-index", "-z", option, "--stdin"]).run(&input),
        };
        // A new entry has neither of the flags that tell Git not to look at a file.
        let (removals, additions): (Vec<_>, Vec<_>) =
            updates.iter().partition(|update| update.blob.is_none() || update.intent_to_add);
        let added_paths: HashSet<_> = additions.iter().map(|update| &update.path[..]).collect();
        let listing = if additions.is_empty() {
            Vec::new()
        } else {
            git(&["ls-files", "-z", "-v"]).run(b"")?
        };
        let flagged = |has: fn(u8) -> bool| -> Vec<u8> {
            let entries = listing.split_inclusive(|byte| *byte == 0).filter(|entry| has(entry[0]));
            entries
                .filter(|entry| added_paths.contains(&entry[2..entry.len() - 1]))
                .flat_map(|entry| entry[2..].to_vec())
                .collect()
        };

        let none = "0".repeat(repository.hash(b"")?.to_string().len());
        let removed = removals.iter().map(|update| (format!("0 {none}"), update));
        let added = additions.iter().filter_map(|update| {
            Some((update.blob.map(|blob| format!("{:o} {}", blob.mode, blob.id))?, update))
        });
        update(
            "--index-info",
            removed
                .chain(added)
                .flat_map(|(head, update)| [head.as_bytes(), b"\t", &update.path, b"\0"].concat())
                .collect(),
        )?;
        update("--skip-worktree", flagged(|tag| tag.eq_ignore_ascii_case(&b's')))?;
        update("--assume-unchanged", flagged(|tag| tag.is_ascii_lowercase())).map(drop)
    }

    fn clear_draft(&self) {
        fs::remove_file(&self.draft).ok();
        fs::remove_file(self.draft.with_extension("lock")).ok();
    }
}

impl Drop for IndexLock {
    fn drop(&mut self) {
        self.clear_draft();
    }
}

/// Refuses the paths that Git does, and one that would take the place of a conflict.
fn check_addable(repository: &Repository, index: &IndexFile, update: &Update) -> Result<()> {
    let Update { path, blob: Some(blob), .. } = update else { return Ok(()) };
    let refuse = |code, why| {
        Err(Error::new(code, format!("{:?} {why}", as_path(path)))
            .hint("see what `git status` says there"))
    };
    // Git has it on everywhere, though git-config(1) says only on Windows.
    let minds_ntfs = repository.flag("core.protectNTFS", true);
    let is_reserved = |name: &[u8]| {
        let is = |reserved: &[u8]| match name.split_at_checked(reserved.len()) {
            Some((start, rest)) if start.eq_ignore_ascii_case(reserved) => {
                // NTFS drops dots and spaces at the end, and a colon starts the name of a stream.
                let next = rest.iter().find(|byte| !b". ".contains(byte));
                rest.is_empty() || (minds_ntfs && matches!(next, None | Some(b':')))
            }
            _ => false,
        };
        is(b".git") || (minds_ntfs && is(b"git~1")) || (blob.mode == SYMLINK && is(b".gitmodules"))
    };
    if path.split(|byte| *byte == b'/' || (minds_ntfs && *byte == b'\\')).any(is_reserved) {
        return refuse(Code::Git, "is no path that Git accepts");
    }
    let above = directories(path).flat_map(|directory| index.at(directory));
    match above
        .chain(index.with_prefix(&index.entries, &[path, &b"/"[..]].concat()))
        .any(Entry::is_conflicted)
    {
        true => refuse(Code::Conflict, "would take the place of a merge conflict"),
        false => Ok(()),
    }
}
