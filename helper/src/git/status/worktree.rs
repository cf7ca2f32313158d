//! Compares the worktree with the index, in parallel, and finds the untracked files.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use git2::{ObjectFormat, ObjectType, Oid};
use gix_ignore::glob::pattern::Case;
use longreach_protocol::ops::MAX_SNAPSHOT;
use longreach_protocol::{Cancellation, Error, Kind, Metadata, Result};
use nix::fcntl::{AT_FDCWD, OFlag};
use parking_lot::Mutex;
use rayon::prelude::*;

use super::{Sighting, children, prefix};
use crate::git::ignore::IgnoreRules;
use crate::git::index_file::{Entry, IndexFile};
use crate::git::repository::{EXECUTABLE, REGULAR, Repository, SUBMODULE, SYMLINK, as_path};
use crate::git::{control_paths, worktree_around};
use crate::read::snapshot;
use crate::{fs, platform};

type Sightings = BTreeMap<Vec<u8>, Sighting>;

/// The files in `scope` that are not simply as the index has them, and what could not be read.
pub(super) fn differences(
    repository: &Repository,
    index: &IndexFile,
    scope: &[u8],
    cancellation: &Cancellation,
) -> Result<(Sightings, Vec<Error>)> {
    let (root, format, minds_modes) =
        (&*repository.root, repository.format, repository.flag("core.fileMode", true));
    let scan = Scan {
        index,
        format,
        minds_modes,
        is_sparse: repository.is_sparse(),
        folds_case: repository.case == Case::Fold,
        cancellation,
        findings: Mutex::default(),
    };
    let (at_scope, below) = (index.at(scope), index.with_prefix(&index.entries, &prefix(scope)));
    let path = root.join(as_path(scope));
    // The scope's parents are free of links, so its whole path can stand for its name.
    at_scope.first().inspect(|entry| scan.file(AT_FDCWD.as_fd(), &path, entry));
    if scope.is_empty() || !below.is_empty() {
        scan.directory(AT_FDCWD.as_fd(), &path, &prefix(scope), below);
    } else if at_scope.is_empty() {
        scan.findings.lock().strangers.push(scope.to_vec());
    }
    cancellation.check()?;

    let mut findings = scan.findings.into_inner();
    let mut rules = IgnoreRules::new(root, Some(repository));
    while let Some(path) = findings.strangers.pop() {
        cancellation.check()?;
        if let Err(error) = findings.examine(root, &path, &mut rules) {
            findings.unreadable.push(Error::io("read it", error).at(as_path(&path)));
        }
    }
    Ok((findings.sightings, findings.unreadable))
}

#[derive(Default)]
struct Findings {
    sightings: Sightings,
    /// Paths that the index does not know, which may be ignored.
    strangers: Vec<Vec<u8>>,
    unreadable: Vec<Error>,
}

impl Findings {
    fn examine(
        &mut self,
        root: &Path,
        path: &[u8],
        rules: &mut IgnoreRules,
    ) -> std::io::Result<()> {
        let absolute = root.join(as_path(path));
        let Some(Metadata { kind, .. }) = lookup(AT_FDCWD.as_fd(), &absolute)? else {
            return Ok(());
        };
        match kind {
            _ if kind == Kind::Special || rules.ignores(path, kind == Kind::Directory) => {}
            // Another repository counts as one thing.
            Kind::Directory if !is_repository(&absolute)? => {
                let names = fs::names(fs::open_directory(AT_FDCWD, &absolute)?)?;
                self.strangers.extend(
                    names
                        .iter()
                        .filter(|name| ***name != *b".git")
                        .map(|name| [path, b"/", name].concat()),
                );
            }
            _ => drop(self.sightings.insert(path.to_vec(), Sighting::Suspect)),
        }
        Ok(())
    }
}

/// To Git, a `.git` file that leads nowhere makes no repository, but one that it cannot read does.
fn is_repository(directory: &Path) -> std::io::Result<bool> {
    Ok(worktree_around(directory) == Some(directory)
        && (std::fs::File::open(directory.join(".git")).is_err()
            || lookup(AT_FDCWD.as_fd(), &control_paths(directory)[1].join("HEAD"))?.is_some()))
}

/// As [`fs::lookup`], where a file in the place of a directory just means that nothing is there.
fn lookup(directory: BorrowedFd, name: &Path) -> std::io::Result<Option<Metadata>> {
    fs::lookup(directory, name).or_else(|error| {
        if error.kind() == ErrorKind::NotADirectory { Ok(None) } else { Err(error) }
    })
}

struct Scan<'a> {
    index: &'a IndexFile,
    format: ObjectFormat,
    minds_modes: bool,
    is_sparse: bool,
    folds_case: bool,
    cancellation: &'a Cancellation,
    findings: Mutex<Findings>,
}

impl Scan<'_> {
    fn saw(&self, entry: &Entry, sighting: Sighting) {
        if !entry.is_skipped() || sighting == Sighting::Suspect {
            self.findings.lock().sightings.insert(self.index.path(entry).to_vec(), sighting);
        }
    }

    fn failed(&self, path: &[u8], error: std::io::Error) {
        self.findings.lock().unreadable.push(Error::io("read it", error).at(as_path(path)));
    }

    /// Scans the directory `name`, whose `entries` start with `prefix`.
    fn directory(&self, parent: BorrowedFd, name: &Path, prefix: &[u8], entries: &[Entry]) {
        let own_path = prefix.trim_suffix(b"/");
        let directory = match fs::open(parent, name, OFlag::O_RDONLY | OFlag::O_DIRECTORY) {
            _ if self.cancellation.is_cancelled() => return,
            Ok(directory) => directory,
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                return self.failed(own_path, error);
            }
            // It is gone, or something else has its name.
            Err(_) => {
                entries.iter().for_each(|entry| self.saw(entry, Sighting::Absent));
                return self.findings.lock().strangers.push(own_path.to_vec());
            }
        };
        let children: Vec<_> = children(self.index, entries, prefix.len()).collect();
        let known: foldhash::HashSet<_> =
            children.iter().map(|(name, _)| name.trim_suffix(b"/")).collect();
        // Git goes on calling a file by the index's spelling.
        let is_respelled = |name: &[u8]| {
            known.iter().any(|other| {
                other.eq_ignore_ascii_case(name)
                    && matches!(fs::lookup(&directory, as_path(other)), Ok(Some(_)))
                    && fs::case::is_one_entry(&directory, name)
            })
        };
        let listed = platform::for_each_name(&directory, |name| {
            let is_known = known.contains(name) || (self.folds_case && is_respelled(name));
            if !is_known && !matches!(name, b"." | b".." | b".git") {
                self.findings.lock().strangers.push([prefix, name].concat());
            }
        });
        if let Err(error) = listed {
            return self.failed(own_path, error);
        }
        let (directories, files): (Vec<_>, Vec<_>) =
            children.into_iter().partition(|(name, _)| name.ends_with(b"/"));
        files
            .par_iter()
            .with_min_len(64)
            .for_each(|(name, entries)| self.file(directory.as_fd(), as_path(name), &entries[0]));
        directories.par_iter().for_each(|(name, entries)| {
            self.directory(
                directory.as_fd(),
                as_path(&name[..name.len() - 1]),
                &[prefix, name].concat(),
                entries,
            );
        });
    }

    fn file(&self, directory: BorrowedFd, name: &Path, entry: &Entry) {
        if entry.is_skipped() && !(self.is_sparse && entry.is_left_out()) {
            return;
        }
        let (path, mode) = (self.index.path(entry), self.index.mode(entry));
        let found = match lookup(directory, name) {
            Ok(Some(found)) => found,
            Ok(None) => return self.saw(entry, Sighting::Absent),
            Err(error) => return self.failed(path, error),
        };
        let has_same_mode = match (found.kind, mode) {
            (Kind::Directory, SUBMODULE) => false,
            (Kind::Directory, _) => {
                self.findings.lock().strangers.push(path.to_vec());
                return self.saw(entry, Sighting::Absent);
            }
            (Kind::File, REGULAR | EXECUTABLE) => {
                !self.minds_modes || (found.mode & 0o100 != 0) == (mode == EXECUTABLE)
            }
            (kind, mode) => kind == Kind::Symlink && mode == SYMLINK,
        };
        let is_vouched_for = self.index.stat_agrees(entry, &found) && !self.index.is_racy(entry);
        if !has_same_mode
            || entry.is_intent_to_add()
            || !(is_vouched_for || self.has_same_bytes(directory, name, &found, entry))
        {
            self.saw(entry, Sighting::Suspect);
        }
    }

    /// A file that was merely touched, as all are after a copy, is ruled out here, in parallel.
    fn has_same_bytes(
        &self,
        directory: BorrowedFd,
        name: &Path,
        found: &Metadata,
        entry: &Entry,
    ) -> bool {
        let read = || snapshot(&fs::open(directory, name, OFlag::O_RDONLY).ok()?).ok()?;
        let bytes = (found.kind == Kind::File && found.size <= MAX_SNAPSHOT).then(read).flatten();
        bytes.is_some_and(|bytes| {
            Oid::hash_object_ext(ObjectType::Blob, &bytes, self.format)
                == Ok(self.index.blob(entry).id)
        })
    }
}
