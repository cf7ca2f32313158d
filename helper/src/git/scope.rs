//! The part of a worktree that a request names.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix_ignore::glob::pattern::Case;
use longreach_protocol::{Cancellation, Code, Error, Result};

use super::index_file::{Entry, IndexFile};
use super::repository::{Repository, SUBMODULE, as_path, directories};
use super::status::{self, Status};
use super::worktree_around;
use crate::change::real_path;
use crate::fs;

pub(super) struct Scope {
    pub(super) repository: Repository,
    /// From the worktree's root, and empty for all of it.
    pub(super) relative: Vec<u8>,
    /// As the request spelled it.
    pub(super) path: PathBuf,
}

impl Scope {
    /// A link is the file that Git tracks, unless it is spelled as a directory.
    pub(super) fn resolve(path: &Path) -> Result<Self> {
        let as_directory =
            [&b"/"[..], b"/."].iter().any(|end| path.as_os_str().as_bytes().ends_with(end));
        let real = real_path(path, as_directory)?;
        let is_directory = real.symlink_metadata().is_ok_and(|found| found.is_dir());
        let start = if is_directory { &real } else { real.parent().unwrap_or(&real) };
        let outside = || {
            Error::new(Code::NoRepository, "it is not in a Git worktree")
                .at(path)
                .hint("name a place in a repository")
        };
        let root = worktree_around(start).ok_or_else(|| match real.symlink_metadata() {
            Ok(_) => outside(),
            Err(error) => fs::unreachable_path(path, error),
        })?;
        let relative = real.strip_prefix(root).expect("an ancestor");
        if relative.iter().any(|name| name == ".git") {
            return Err(outside());
        }
        let repository = Repository::open(root).map_err(|error| error.at(path))?;
        Ok(Self {
            repository,
            relative: relative.as_os_str().as_bytes().into(),
            path: path.components().collect(),
        })
    }

    /// A path from the worktree's root, which is in this scope, as the request would spell it.
    pub(super) fn spell(&self, path: &[u8]) -> PathBuf {
        let rest = as_path(path).trim_prefix(as_path(&self.relative));
        self.path.components().chain(rest.components()).collect()
    }

    /// Takes the index's spelling, where the filesystem makes no difference between the two.
    fn respell(&mut self, index: &IndexFile) {
        let real = |relative: &[u8]| self.repository.root.join(as_path(relative));
        for end in memchr::memchr_iter(b'/', &self.relative.clone()).chain([self.relative.len()]) {
            let given = &self.relative[..end];
            if !index.at(given).is_empty()
                || !index.with_prefix(&index.entries, &[given, b"/"].concat()).is_empty()
            {
                continue;
            }
            let spellings = index.entries.iter().map(|entry| index.path(entry));
            let known = spellings
                .filter(|path| matches!(path.get(end), None | Some(b'/')))
                .find_map(|path| path.get(..end).filter(|path| path.eq_ignore_ascii_case(given)));
            let is_same = |known: &&[u8]| {
                real(known).symlink_metadata().is_ok()
                    && fs::case::are_one(&real(known), &real(given))
            };
            let Some(known) = known.filter(is_same) else { return };
            self.relative[..end].copy_from_slice(known);
        }
    }

    /// The files that may have changes. Fails if the scope is nothing that exists or that Git knows.
    pub(super) fn status(
        &mut self,
        index: &IndexFile,
        cancellation: &Cancellation,
    ) -> Result<Status> {
        if self.repository.case == Case::Fold {
            self.respell(index);
        }
        let mut above = directories(&self.relative).flat_map(|directory| index.at(directory));
        if above.any(|entry| index.mode(entry) == SUBMODULE) {
            return Err(Error::new(
                Code::NoRepository,
                "it is in a submodule that is not checked out",
            )
            .hint("run `git submodule update --init`"));
        }
        let is_for_attributes = |entry: &&Entry| {
            index.path(entry).ends_with(b".gitattributes") && !entry.is_conflicted()
        };
        let locate =
            |entry| (self.repository.root.join(as_path(index.path(entry))), index.blob(entry));
        self.repository.attribute_files.borrow_mut().staged =
            index.entries.iter().filter(is_for_attributes).map(locate).collect();

        let mut status = status::status(&self.repository, index, &self.relative, cancellation)?;
        if status.candidates.is_empty()
            && let Err(error) =
                self.repository.root.join(as_path(&self.relative)).symlink_metadata()
            && !self.is_committed()?
        {
            return Err(fs::unreachable_path(&self.path, error));
        }
        for error in &mut status.unreadable {
            error.path = error.path.as_ref().map(|path| self.spell(path).into());
        }
        Ok(status)
    }

    pub(super) fn is_committed(&self) -> Result<bool> {
        Ok(self.relative.is_empty() || self.repository.committed(&self.relative)?.is_some())
    }
}
