//! The one place that decides whether something of the user's may be taken away.
//!
//! Only a [`Doomed`] tree or a mirror's [`Surplus`] can be removed, only this module makes them, and
//! acting on them takes the [`Permit`] that only [`authorize`] gives.

mod bounds;
mod doomed;
mod inventory;
mod project;
mod surplus;
mod temporary;
pub(crate) mod wary;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

pub(crate) use bounds::{Bounds, Seals};
pub(crate) use doomed::{Doomed, Recovery, recover, remove_all};
use inventory::Inventory;
use longreach_protocol::ops::{Concern, Consent, Removal};
use longreach_protocol::{Code, Error, Kind, MAX_MESSAGE, Result};
pub(crate) use project::{Project, protected};
pub(crate) use surplus::Surplus;
use temporary::TemporaryRoots;

use crate::dispatch::Context;
use crate::fs::Anchor;
use crate::git::{self, Trackings};

/// Why a tree would leave its path.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Delete,
    /// It is the source of a move.
    Move,
    /// It is the directory that a move replaces.
    Replace,
}

/// Proof that a plan may be applied.
pub(crate) struct Permit(());

/// The facts that one request's decisions share.
pub(crate) struct Policy<'a> {
    context: Context<'a>,
    workspace: &'a Path,
    pub(crate) seals: Seals,
    projects: HashMap<Option<PathBuf>, Rc<Project>>,
    temporary: HashMap<Option<PathBuf>, TemporaryRoots>,
    tracking: Trackings,
}

impl<'a> Policy<'a> {
    pub(crate) fn new(context: Context<'a>, workspace: &'a Path) -> Self {
        let (projects, temporary, tracking) = Default::default();
        Self { context, workspace, seals: context.bounds.seals(), projects, temporary, tracking }
    }

    /// The project that counts for work at or in `directory`, which is free of links.
    pub(crate) fn project(&mut self, directory: &Path) -> Rc<Project> {
        let home = &self.context.account.home;
        let root = project::root_for(directory, self.workspace, home);
        let build = || Rc::new(Project::new(root.clone(), self.workspace, home, &self.seals));
        self.projects.entry(root.clone()).or_insert_with(build).clone()
    }

    /// Fails if `real`, which is free of links, cannot be given something of this `kind`.
    pub(crate) fn check_write(&mut self, real: &Path, kind: Kind) -> Result<()> {
        self.context.bounds.check_inside(real)?;
        self.seals.check(real, kind)?;
        let project = self.project(real.parent().unwrap_or(real));
        match real
            .ancestors()
            .filter_map(crate::fs::identity_at)
            .any(|identity| project.is_control_path(&identity))
        {
            true => Err(project::in_git_directory()),
            false => Ok(()),
        }
    }

    /// Takes stock of what is at `anchor` and judges its removal. Fails if it is protected.
    pub(crate) fn plan(&mut self, anchor: Anchor, purpose: Purpose) -> Result<Doomed> {
        let (metadata, path) = (anchor.metadata()?, anchor.real_path());
        let directory = if metadata.kind == Kind::Directory { &path } else { &anchor.parent };
        let project = self.project(directory);
        project.check_removal(&anchor, metadata.identity)?;
        self.seals.check(&path, Kind::Directory).map_err(|error| error.at(&anchor.path))?;
        if anchor.indirect {
            let error =
                Error::new(Code::InvalidInput, "a path that ends in . or .. is never removed");
            return Err(error.at(&anchor.path).hint("name the directory itself"));
        }
        // Read in any case, so that a broken file is never passed over.
        let is_temporary =
            purpose == Purpose::Delete && self.temporary_roots(&project)?.cover(&path);

        let inventory = Inventory::take(&anchor, self.context.cancellation)?;
        let is_in_project = project.holds(&path);
        let concern = match metadata.kind {
            _ if purpose == Purpose::Replace => {
                (inventory.tree.entries().len() > 1).then_some(Concern::ReplacesDirectory)
            }
            _ if inventory.holds_git_directory()
                || anchor.parent.ancestors().any(git::is_git_directory) =>
            {
                Some(Concern::OtherRepository)
            }
            Kind::File | Kind::Special => None,
            Kind::Directory | Kind::Symlink => {
                let tracked = if is_in_project { self.tracking_concern(&anchor) } else { None };
                let is_allowed = is_temporary || (is_in_project && project.is_worktree());
                tracked.or((!is_allowed).then_some(Concern::OutsideGitProject))
            }
        };
        Ok(Doomed::new(anchor, inventory, concern))
    }

    fn temporary_roots(&mut self, project: &Project) -> Result<&TemporaryRoots> {
        use std::collections::hash_map::Entry;
        Ok(match self.temporary.entry(project.root().map(Path::to_owned)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => {
                slot.insert(TemporaryRoots::load(self.context.account, project.root())?)
            }
        })
    }

    fn tracking_concern(&mut self, anchor: &Anchor) -> Option<Concern> {
        match self.tracking.covers(&anchor.real_path()) {
            Some(tracked) => tracked.then_some(Concern::Tracked),
            None => Some(Concern::GitCheckFailed),
        }
    }
}

/// For each tree, whether an earlier one is the same or another one holds it.
pub(crate) fn covered(doomed: &[Doomed]) -> Vec<bool> {
    let all: HashSet<_> = doomed.iter().map(|doomed| doomed.anchor.real_path()).collect();
    let mut seen = HashSet::new();
    let is_covered = |Doomed { anchor, .. }: &Doomed| {
        !seen.insert(anchor.real_path())
            || anchor.parent.ancestors().any(|above| all.contains(above))
    };
    doomed.iter().map(is_covered).collect()
}

/// The permit to apply `removals`, or `None` if they must go back as a plan.
pub(crate) fn authorize(removals: &[Removal], consent: &Consent) -> Result<Option<Permit>> {
    // The reply must be able to say what was done.
    if removals.iter().map(|removal| removal.path.len() + 64).sum::<usize>() > MAX_MESSAGE / 2 {
        let error = Error::new(Code::TooLarge, "too many places for one request");
        return Err(error.hint("name fewer places at a time"));
    }
    let permitted = match consent {
        Consent::DryRun => false,
        Consent::ReviewAll => removals.is_empty(),
        Consent::AskIfConcerned => removals.iter().all(|removal| removal.concern.is_none()),
        Consent::Yes => true,
        Consent::Approved(fingerprints) => {
            let approved: HashSet<_> = fingerprints.iter().collect();
            if let Some(changed) =
                removals.iter().find(|removal| !approved.contains(&removal.fingerprint))
            {
                return Err(Error::new(Code::Stale, "it has changed since it was approved")
                    .at(changed.path.as_path())
                    .hint("run the command again to see the new plan"));
            }
            true
        }
    };
    Ok(permitted.then_some(Permit(())))
}
