//! The project, and what is protected because of it.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use longreach_protocol::{Code, Error, Identity, Result};

use super::Seals;
use crate::fs::{Anchor, identity_at};
use crate::git;

pub(crate) fn protected(why: impl std::fmt::Display) -> Error {
    Error::new(Code::Protected, format!("protected: {why}"))
        .hint("no option overrides this; name something inside it instead")
}

pub(super) fn in_git_directory() -> Error {
    protected("it is in the project's Git directory")
        .hint("no option overrides this; use git itself")
}

/// `path` without links, as far as it exists.
pub(super) fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// The root of the project that counts for work in `directory`.
pub(super) fn root_for(directory: &Path, workspace: &Path, home: &Path) -> Option<PathBuf> {
    let (workspace, home) = (real(workspace), real(home));
    let worktree_around = |path| git::worktree_around(path).filter(|root| !home.starts_with(root));
    if workspace == home {
        worktree_around(directory).map(Path::to_owned)
    } else {
        Some(worktree_around(&workspace).unwrap_or(&workspace).to_owned())
    }
}

/// Everything is known by identity, so no other route to it, by link or mount, gets around this.
pub(crate) struct Project {
    root: Option<PathBuf>,
    /// The Git control paths themselves.
    control: HashSet<Identity>,
    /// What can never be removed, and why.
    pillars: HashMap<Identity, &'static str>,
    /// The home and `/`.
    floors: Vec<Identity>,
}

impl Project {
    pub(super) fn new(root: Option<PathBuf>, workspace: &Path, home: &Path, seals: &Seals) -> Self {
        let worktree = root.as_deref().filter(|root| git::worktree_around(root) == Some(root));
        let control_paths = worktree.map(git::control_paths).unwrap_or_default();
        let both_ways = |path: &PathBuf| [identity_at(path), identity_at(&real(path))];
        let control = control_paths.iter().flat_map(both_ways).flatten().collect();

        // A later reason replaces an earlier one.
        let mut pillars = HashMap::new();
        let mut uphold = |path: &Path, why| {
            let real = real(path);
            // Links on the way count, but not a directory that the path leaves again by `..`.
            let spelled = path.ancestors().filter(|above| real.starts_with(self::real(above)));
            pillars.extend(
                spelled.chain(real.ancestors()).filter_map(identity_at).map(|id| (id, why)),
            );
        };
        for path in seals.existing() {
            uphold(path, "it is or holds Longreach's settings");
        }
        for path in &control_paths {
            uphold(path, "it is or holds the project's Git directory");
        }
        if let Some(root) = &root {
            let spelled = workspace.ancestors().find(|above| real(above) == *root);
            uphold(spelled.unwrap_or(root), "it is or holds the project's root");
        }
        uphold(home, "it is or holds the home directory");
        uphold(Path::new("/"), "it is the root directory");
        let floors = [&real(home), Path::new("/")].into_iter().filter_map(identity_at).collect();
        Self { root, control, pillars, floors }
    }

    pub(super) fn root(&self) -> Option<&Path> {
        self.root.as_deref()
    }

    pub(super) fn is_worktree(&self) -> bool {
        !self.control.is_empty()
    }

    pub(super) fn holds(&self, path: &Path) -> bool {
        self.root().is_some_and(|root| path.starts_with(root))
    }

    pub(crate) fn is_control_path(&self, identity: &Identity) -> bool {
        self.control.contains(identity)
    }

    /// Fails if this can never be removed.
    pub(crate) fn check_pillar(&self, identity: &Identity) -> Result<()> {
        self.pillars.get(identity).map_or(Ok(()), |why| Err(protected(why)))
    }

    /// Fails if a mirror cannot remove what is in this directory.
    pub(super) fn check_floor(&self, identity: &Identity) -> Result<()> {
        match self.floors.contains(identity) {
            true => Err(protected("a mirror removes nothing from the home directory or from /")),
            false => Ok(()),
        }
    }

    pub(super) fn check_removal(&self, anchor: &Anchor, identity: Identity) -> Result<()> {
        self.check_pillar(&identity).map_err(|error| error.at(&anchor.path))?;
        if anchor.ancestors().iter().any(|above| self.is_control_path(above)) {
            return Err(in_git_directory().at(&anchor.path));
        }
        Ok(())
    }
}
