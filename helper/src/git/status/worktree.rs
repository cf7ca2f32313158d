//! Compares the worktree with the index, in parallel, and finds the untracked files.

use std::collections::{BTreeMap, HashSet};
use std::io::ErrorKind;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use git2::{ObjectFormat, ObjectType, Oid};
use ignore::{IncrementalIgnore, WalkBuilder};
use longreach_protocol::ops::MAX_SNAPSHOT;
use longreach_protocol::{Cancellation, Error, Kind, Metadata, Result};
use nix::fcntl::{AT_FDCWD, OFlag};
use parking_lot::Mutex;
use rayon::prelude::*;

use super::{Sighting, children, prefix};
use crate::git::index_file::{Entry, IndexFile};
use crate::git::repository::{EXECUTABLE, REGULAR, Repository, SUBMODULE, SYMLINK, as_path};
use crate::read::snapshot;
use crate::{fs, settings};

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
    let scan = Scan { index, format, minds_modes, cancellation, findings: Mutex::default() };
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
    let mut rules = (!findings.strangers.is_empty()).then(|| ignore_rules(repository)).flatten();
    while let Some((path, rules)) = findings.strangers.pop().zip(rules.as_mut()) {
        cancellation.check()?;
        if let Err(error) = findings.examine(root, &path, rules) {
            findings.unreadable.push(Error::io("read it", error).at(as_path(&path)));
        }
    }
    Ok((findings.sightings, findings.unreadable))
}

fn ignore_rules(repository: &Repository) -> Option<IncrementalIgnore> {
    let mut builder = WalkBuilder::new(&repository.root);
    builder
        .hidden(false)
        .ignore(false)
        .parents(false)
        .git_global(false)
        .current_dir(&repository.root);
    builder.ignore_case_insensitive(repository.flag("core.ignoreCase", false));
    let default = || {
        settings::xdg_directory("XDG_CONFIG_HOME", &settings::home().join(".config"))
            .join("git/ignore")
    };
    // Mostly there is no such file.
    builder.add_ignore(
        repository
            .root
            .join(repository.config.get_path("core.excludesFile").unwrap_or_else(|_| default())),
    );
    builder.build_matchers().pop()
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
        rules: &mut IncrementalIgnore,
    ) -> std::io::Result<()> {
        let absolute = root.join(as_path(path));
        let Some(Metadata { kind, .. }) = lookup(AT_FDCWD.as_fd(), &absolute)? else {
            return Ok(());
        };
        match kind {
            _ if kind == Kind::Special
                || rules.matched(as_path(path), kind == Kind::Directory).is_ignore() => {}
            // Another repository counts as one thing.
            Kind::Directory if crate::git::worktree_around(&absolute) != Some(&absolute) => {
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
    cancellation: &'a Cancellation,
    findings: Mutex<Findings>,
}

impl Scan<'_> {
    fn saw(&self, entry: &Entry, sighting: Sighting) {
        if !entry.is_skipped() {
            self.findings.lock().sightings.insert(self.index.path(entry).to_vec(), sighting);
        }
    }

    fn failed(&self, path: &[u8], error: std::io::Error) {
        self.findings.lock().unreadable.push(Error::io("read it", error).at(as_path(path)));
    }

    /// Scans the directory `name`, whose `entries` start with `prefix`.
    fn directory(&self, parent: BorrowedFd, name: &Path, prefix: &[u8], entries: &[Entry]) {
        let own_path = prefix.strip_suffix(b"/").unwrap_or(prefix);
        let mut listing = match fs::open(parent, name, OFlag::O_RDONLY | OFlag::O_DIRECTORY)
            .and_then(|opened| Ok(nix::dir::Dir::from_fd(opened.into())?))
        {
            _ if self.cancellation.is_cancelled() => return,
            Ok(listing) => listing,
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
        let known: HashSet<_> =
            children.iter().map(|(name, _)| name.strip_suffix(b"/").unwrap_or(name)).collect();
        for entry in listing.iter() {
            match entry.as_ref().map(|entry| entry.file_name().to_bytes()) {
                Ok(b"." | b".." | b".git") => {}
                Ok(name) if known.contains(name) => {}
                Ok(name) => self.findings.lock().strangers.push([prefix, name].concat()),
                Err(error) => return self.failed(own_path, (*error).into()),
            }
        }
        let directory = listing.as_fd();
        children.par_iter().for_each(|(name, entries)| match name.strip_suffix(b"/") {
            Some(bare) => {
                self.directory(directory, as_path(bare), &[prefix, name].concat(), entries)
            }
            None => self.file(directory, as_path(name), &entries[0]),
        });
    }

    fn file(&self, directory: BorrowedFd, name: &Path, entry: &Entry) {
        if entry.is_skipped() {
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
