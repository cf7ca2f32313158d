//! Git: what it knows about a path, and the hunks between HEAD, the index and the worktree.

mod apply;
mod attributes;
mod changes;
mod convert;
mod file;
mod ignore;
mod index_file;
mod index_lock;
mod lock_file;
mod regions;
mod repository;
mod restoration;
mod scope;
mod sides;
mod status;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use git2::{ErrorCode, Index, Repository};
pub(crate) use ignore::Ignored;
#[cfg(target_os = "linux")]
pub(crate) use lock_file::release_abandoned_lock;
use longreach_protocol::ops::WorktreeFacts;
pub(crate) use restoration::IndexRestoration;

/// The root of the nearest worktree at or above `directory`.
///
/// Layout is read without libgit2, so that a repository that it refuses is still protected.
pub fn worktree_around(directory: &Path) -> Option<&Path> {
    directory.ancestors().find(|root| {
        let dot_git = root.join(".git");
        dot_git.is_file() || dot_git.join("HEAD").symlink_metadata().is_ok()
    })
}

/// The worktree around a directory that is free of links, if its repository can be used.
pub(crate) fn describe_worktree(
    directory: &Path,
) -> longreach_protocol::Result<Option<WorktreeFacts>> {
    let Some(root) = worktree_around(directory) else { return Ok(None) };
    let repository = repository::Repository::open(root)?;
    repository.head()?;
    let head = repository.library.find_reference("HEAD").map_err(repository::failed)?;
    let branch = head.symbolic_target_bytes().map(|name| name.trim_prefix(b"refs/heads/"));
    Ok(Some(WorktreeFacts {
        root: root.into(),
        branch: branch.map(|name| String::from_utf8_lossy(name).into()),
    }))
}

/// A worktree's `.git`, and the private and the common Git directory that it may lead to.
pub(crate) fn control_paths(root: &Path) -> Vec<PathBuf> {
    let pointer = |file: &Path, label: &str| {
        let text = std::fs::read(file).ok()?;
        let path = text.strip_prefix(label.as_bytes())?.trim_ascii();
        Some(file.parent()?.join(OsStr::from_bytes(path)))
    };
    let dot_git = root.join(".git");
    let private = pointer(&dot_git, "gitdir:").unwrap_or_else(|| dot_git.clone());
    let common = pointer(&private.join("commondir"), "");
    [dot_git, private].into_iter().chain(common).collect()
}

/// Whether `directory` is some repository's Git directory, bare or not.
pub(crate) fn is_git_directory(directory: &Path) -> bool {
    directory.file_name() == Some(".git".as_ref())
        || BARE_REPOSITORY.iter().all(|name| directory.join(name).symlink_metadata().is_ok())
}

/// The names by which Git itself knows a Git directory, in sorted order.
pub(crate) const BARE_REPOSITORY: [&str; 3] = ["HEAD", "objects", "refs"];

/// A worktree's index and HEAD.
struct Tracking {
    repository: Repository,
    /// `None` if libgit2 cannot read it, as when it is split or sparse.
    index: Option<Index>,
}

impl Tracking {
    fn open(root: &Path) -> Result<Self, git2::Error> {
        let repository = repository::open(root)?;
        Ok(Self { index: repository.index().ok(), repository })
    }

    /// Whether the index or HEAD has an entry at or below `relative`. `None` if Git cannot say.
    fn covers(&self, relative: &Path) -> Option<bool> {
        let path = relative.as_os_str().as_bytes();
        let is_staged = self.index.as_ref().map(|index| {
            let first_with = |prefix: &[u8]| index.get(index.find_prefix(prefix).ok()?);
            first_with(path).is_some_and(|entry| entry.path == path)
                || first_with(&[path, b"/"].concat()).is_some()
        });
        if is_staged == Some(true) {
            return is_staged;
        }
        match self.repository.head().and_then(|head| head.peel_to_tree()?.get_path(relative)) {
            Ok(_) => Some(true),
            Err(error) => is_staged
                .filter(|_| matches!(error.code(), ErrorCode::NotFound | ErrorCode::UnbornBranch)),
        }
    }
}

/// The worktrees that have been asked about. `None` stands for one that libgit2 refuses.
#[derive(Default)]
pub(crate) struct Trackings(HashMap<PathBuf, Option<Tracking>>);

impl Trackings {
    /// Whether the nearest worktree tracks something at or below `path`, whose parent is free of
    /// links. `None` if Git cannot say.
    pub(crate) fn covers(&mut self, path: &Path) -> Option<bool> {
        let Some(root) = path.parent().and_then(worktree_around) else { return Some(false) };
        let tracking = self.0.entry(root.to_owned()).or_insert_with(|| Tracking::open(root).ok());
        tracking.as_ref()?.covers(path.strip_prefix(root).expect("an ancestor"))
    }
}

/// Whether a checkout may have brought `file`: Git tracks it or a link on the way to it, or cannot say.
pub fn may_have_brought(file: &Path) -> bool {
    let is_tracked = |path: &Path| {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return false };
        let Ok(parent) = parent.canonicalize() else { return true };
        Trackings::default().covers(&parent.join(name)) != Some(false)
    };
    file.ancestors().filter(|path| *path == file || path.is_symlink()).any(is_tracked)
}
