//! Judges each entry of a manifest against what the destination has.

use std::collections::HashSet;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use longreach_protocol::ops::{Consent, Import, Verb};
use longreach_protocol::{ByteString, Code, Entry, Error, Identity, Kind, Metadata, Result};
use nix::fcntl::OFlag;

use super::aliases::Aliases;
use super::placement::symlink_destination;
use super::{Action, PlacedTree, Slot, git_control_path};
use crate::dispatch::Context;
use crate::fs::{self, Anchor, Cursor, Directory};
use crate::platform;
use crate::policy::{self, Policy, Project, Purpose};
use crate::transfer::manifest::{Manifest, OfferedTree};
use crate::transfer::writer::attributes;
use crate::transfer::{delta, staging};

/// The source's objects, if it may be on this machine.
#[derive(Default)]
struct SourceIdentities {
    roots: HashSet<Identity>,
    directories: HashSet<Identity>,
    ancestors: HashSet<Identity>,
}

impl SourceIdentities {
    fn of(manifest: &Manifest) -> Self {
        let mut this = Self::default();
        if manifest
            .summary
            .machine
            .as_ref()
            .zip(platform::machine())
            .is_some_and(|(theirs, ours)| *theirs != ours)
        {
            return this;
        }
        for OfferedTree { ancestors, tree, .. } in &manifest.trees {
            let directories =
                tree.entries().iter().filter(|entry| entry.metadata.kind == Kind::Directory);
            this.roots.insert(tree.root().metadata.identity);
            this.directories.extend(directories.map(|entry| entry.metadata.identity));
            this.ancestors.extend(ancestors);
        }
        this
    }

    fn overlap(&self, found: &Identity) -> Option<&'static str> {
        [
            (&self.roots, "the source and the destination are the same"),
            (&self.directories, "the destination is inside the source"),
            (&self.ancestors, "the source is inside the destination"),
        ]
        .into_iter()
        .find_map(|(identities, why)| identities.contains(found).then_some(why))
    }
}

pub(super) struct Surveyor<'a> {
    context: Context<'a>,
    import: &'a Import,
    pub(super) policy: Policy<'a>,
    source: SourceIdentities,
    aliases: Aliases,
    /// Sending less is worth comparing more.
    wants_deltas: bool,
    /// The nearest existing directory above the roots, without links, and all from there up.
    real: &'a Path,
    above: Vec<Identity>,
}

impl<'a> Surveyor<'a> {
    pub(super) fn new(
        context: Context<'a>,
        import: &'a Import,
        manifest: &Manifest,
        real: &'a Path,
    ) -> Self {
        let policy = Policy::new(context, import.destination.workspace.as_path());
        let above = real.ancestors().filter_map(fs::identity_at).collect();
        Self {
            context,
            import,
            policy,
            source: SourceIdentities::of(manifest),
            aliases: Aliases::default(),
            wants_deltas: manifest.is_from_afar && manifest.summary.enclosure.is_none(),
            real,
            above,
        }
    }

    /// Fills in what becomes of each entry of `placed`.
    pub(super) fn survey(
        &mut self,
        placed: &mut PlacedTree,
        container: Option<Directory>,
    ) -> Result<()> {
        if self.above.iter().any(|identity| self.source.directories.contains(identity)) {
            return Err(
                Error::new(Code::Overlap, "the destination is inside the source").at(&placed.path)
            );
        }
        let root = self.real.join(placed.name.as_path());
        let has_container = container.is_some();
        let is_directory =
            || has_container && root.symlink_metadata().is_ok_and(|found| found.is_dir());
        let project = self.policy.project(if is_directory() { &root } else { self.real });
        if self.above.iter().any(|identity| project.is_control_path(identity)) {
            return Err(git_control_path(&placed.path));
        }
        let is_move = self.import.verb == Verb::Move;
        if is_move && container.is_some() && self.import.consent != Consent::DryRun {
            policy::recover(&Anchor::resolve(&placed.path)?, self.context.cancellation)?;
        }

        let tree = placed.tree.clone();
        let mut cursor = container.map(Cursor::new);
        for (index, entry) in tree.entries().iter().enumerate() {
            self.context.cancellation.check()?;
            let parent = tree.parent(index).map(|parent| placed.slots[parent]);
            let slot = match (parent, &mut cursor) {
                (Some(parent), _) if parent.action != Action::Keep => {
                    Slot { action: Action::Fill, ..parent }
                }
                (_, None) => Slot {
                    action: Action::Create,
                    leftover: false,
                    guarded: false,
                    outdated: false,
                    has_basis: false,
                },
                (_, Some(cursor)) => {
                    let directory = placed.reach(cursor, tree.parent(index)).map_err(look_failed);
                    let (slot, found) = directory
                        .and_then(|directory| {
                            let name = placed.final_name(index);
                            self.judge(directory.as_fd(), name, entry, &project, parent)
                        })
                        .map_err(|error| error.at(placed.path_of(index)))?;
                    let compared = found.filter(|_| slot.action == Action::Compare);
                    let digest = compared.and_then(|found| self.context.digests.recall(&found));
                    placed.digests.extend(digest.map(|digest| (index, digest)));
                    slot
                }
            };
            placed.slots.push(slot);
        }
        check_staging_names(placed)?;
        // Only now, since recovery may have put one back.
        if is_move && is_directory() {
            let doomed = self.policy.plan(Anchor::resolve(&placed.path)?, Purpose::Replace)?;
            doomed.check_removable()?;
            placed.replaced = Some(doomed);
        }
        Ok(())
    }

    /// Decides on one entry whose directory exists.
    fn judge(
        &mut self,
        directory: BorrowedFd,
        name: &ByteString,
        entry: &Entry,
        project: &Project,
        parent: Option<Slot>,
    ) -> Result<(Slot, Option<Metadata>)> {
        // First, since a transfer that is still running will change what has the final name.
        let leftover = parent.is_none_or(|parent| parent.leftover) && {
            let staged = staging::name(name, entry.metadata.kind);
            staging::await_leftover(directory, staged.as_path(), self.context.cancellation)?
        };
        let found = fs::lookup(directory, name.as_path()).map_err(look_failed)?;
        let action = match &found {
            None => Action::Create,
            Some(found) => {
                if let Some(why) = self.source.overlap(&found.identity) {
                    return Err(Error::new(Code::Overlap, why));
                }
                self.aliases.check(directory, name, entry, found)?;
                self.action(directory, name, entry, found)?
            }
        };
        let guarded = parent.is_some_and(|parent| parent.guarded)
            || found.is_some_and(|found| project.is_control_path(&found.identity));
        if guarded && matches!(action, Action::Create | Action::Replace) {
            return Err(git_control_path(name.as_path()));
        }
        let is_outdated = |found: Metadata| match (action, found.kind) {
            (Action::Compare, _) => !attributes::agree(&found, &entry.metadata),
            (Action::Keep, Kind::Directory) => entry.depth > 0 && found.mode != entry.metadata.mode,
            _ => false,
        };
        let outdated = !guarded && found.is_some_and(is_outdated);
        // With the same size and time, it will almost certainly turn out to be unchanged.
        let is_basis = |found: Metadata| {
            found.kind == Kind::File
                && found.size.min(entry.metadata.size) >= delta::MIN_SIZE
                && (action == Action::Replace || found.modified != entry.metadata.modified)
        };
        let has_basis = self.wants_deltas && found.is_some_and(is_basis);
        let leftover = match found.filter(|_| action == Action::Keep) {
            Some(kept) => {
                kept.kind == Kind::Directory && may_hold_leftovers(directory, name, &kept)
            }
            None => leftover,
        };
        Ok((Slot { action, leftover, guarded, outdated, has_basis }, found))
    }

    fn action(
        &self,
        directory: BorrowedFd,
        name: &ByteString,
        entry: &Entry,
        found: &Metadata,
    ) -> Result<Action> {
        let is_move = self.import.verb == Verb::Move;
        let same_link = || fs::read_link(directory, name.as_path()).ok() == entry.link;
        // A move never keeps what it finds. Should that be its own source, seen through a shared
        // filesystem, the source then counts as changed, and stays.
        Ok(match (entry.metadata.kind, found.kind) {
            (Kind::Symlink, Kind::Symlink) if same_link() && !is_move => Action::Keep,
            (Kind::Symlink, Kind::Symlink) if entry.depth > 0 || same_link() => Action::Replace,
            (_, Kind::Symlink) => return Err(symlink_destination(name.as_path())),
            (Kind::Directory, Kind::Directory) if !is_move => Action::Keep,
            (Kind::File, Kind::File) if !is_move && entry.metadata.size == found.size => {
                Action::Compare
            }
            (Kind::Directory, Kind::Directory) | (Kind::File, Kind::File) => Action::Replace,
            (wanted, found) => {
                let message = format!(
                    "the source is a {} and the destination is a {}",
                    wanted.noun(),
                    found.noun()
                );
                let hint = match (entry.depth, found) {
                    (0, Kind::Directory) => {
                        "end the destination with / to put the source inside it"
                    }
                    _ => "delete one of them, or choose another destination",
                };
                return Err(Error::new(Code::WrongKind, message).hint(hint));
            }
        })
    }
}

/// One listing is cheaper than a look for each entry, unless the directory is huge.
fn may_hold_leftovers(parent: BorrowedFd, name: &ByteString, found: &Metadata) -> bool {
    let mut has_some = false;
    let mut list = || {
        let directory = fs::open(parent, name.as_path(), OFlag::O_RDONLY | OFlag::O_DIRECTORY)?;
        platform::for_each_name(&directory, |name| has_some |= fs::is_working_name(name))
    };
    found.size > 256 << 10 || list().is_err() || has_some
}

/// A source may itself hold what an interrupted transfer left, under a name that this one needs.
fn check_staging_names(placed: &PlacedTree) -> Result<()> {
    let beside = |index: usize| (placed.tree.parent(index), placed.final_name(index));
    let in_merged =
        || (0..placed.slots.len()).filter(|index| placed.slots[*index].action != Action::Fill);
    let suspects: HashSet<_> =
        in_merged().map(beside).filter(|(_, name)| fs::is_working_name(name)).collect();
    let clashes = |index: &usize| {
        suspects.contains(&(placed.tree.parent(*index), &placed.staging_name(*index)))
    };
    in_merged().filter(|_| !suspects.is_empty()).find(clashes).map_or(Ok(()), |index| {
        let message = format!(
            "the source has {:?} beside it, left by an interrupted transfer",
            placed.staging_name(index)
        );
        Err(Error::new(Code::AlreadyExists, message)
            .at(placed.path_of(index))
            .hint("delete that, or pass --exclude '.longreach-*'"))
    })
}

fn look_failed(error: io::Error) -> Error {
    Error::io("look at it", error)
}
