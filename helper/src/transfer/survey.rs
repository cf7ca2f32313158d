//! Compares a manifest with the destination, and refuses what must be refused, before any effect.

use std::collections::HashSet;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use longreach_protocol::ops::{Consent, Destination, Import, Placement, Verb};
use longreach_protocol::{ByteString, Code, Entry, Error, Identity, Kind, Metadata, Result};
use nix::fcntl::AT_FDCWD;
use nix::unistd::{AccessFlags, access};

use super::manifest::{Manifest, OfferedTree};
use super::writer::attributes;
use super::{glob, staging};
use crate::dispatch::Context;
use crate::fs::{self, Anchor, Cursor, Directory, Tree};
use crate::policy::{self, Doomed, Policy, Project, Purpose, protected};
use crate::{mkdir, platform};

/// What becomes of one entry.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Action {
    /// Its name is free. It is staged beside that name, with all below it, and then renamed.
    Create,
    /// As `Create`, but it takes the place of something.
    Replace,
    /// It is inside a directory that is being staged, and is written under its own name.
    Fill,
    /// A file of the same size is there. It is replaced if the content differs.
    Compare,
    /// A directory is there, or the same link.
    Keep,
}

impl Action {
    pub(super) fn replaces(self) -> bool {
        matches!(self, Self::Replace | Self::Compare)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub(super) action: Action,
    /// An interrupted transfer has left a staged version of it, or of a directory above it.
    pub(super) leftover: bool,
    /// It is among the project's Git control paths, and may only turn out to be unchanged.
    pub(super) guarded: bool,
    /// If what is there stays, its mode or its time must still be set.
    pub(super) outdated: bool,
}

/// A tree of the manifest at its destination.
pub(super) struct PlacedTree {
    pub(super) tree: Arc<Tree>,
    /// The root's name and path.
    pub(super) name: ByteString,
    pub(super) path: PathBuf,
    /// One for each entry. Emptied once the tree has been moved by a rename.
    pub(super) slots: Vec<Slot>,
    /// The directory that a move replaces.
    pub(super) replaced: Option<Doomed>,
}

impl PlacedTree {
    pub(super) fn final_name(&self, index: usize) -> &ByteString {
        if index == 0 { &self.name } else { &self.tree.entries()[index].name }
    }

    pub(super) fn staging_name(&self, index: usize) -> ByteString {
        staging::name(self.final_name(index), self.tree.entries()[index].metadata.kind)
    }

    pub(super) fn path_of(&self, index: usize) -> PathBuf {
        self.tree.path(&self.path, index)
    }

    /// The directory in which the content of the entry at `index` is written.
    pub(super) fn reach(&self, cursor: &mut Cursor, index: Option<usize>) -> io::Result<Directory> {
        cursor.reach(&self.tree, index, |parent, index| match self.slots[index].action {
            Action::Create | Action::Replace => {
                fs::open_directory(parent, self.staging_name(index).as_path())
            }
            _ => fs::open_directory(parent, self.final_name(index).as_path()),
        })
    }
}

pub(super) struct Survey {
    pub(super) trees: Vec<PlacedTree>,
    /// The resulting path, or the directory if there are several.
    pub(super) path: PathBuf,
    /// The directory that gets the roots, and its handle if it exists.
    container: (PathBuf, Option<Directory>),
    /// The nearest directory at or above it that existed.
    pub(super) nearest: Directory,
    /// The directories that were made for it.
    pub(super) created: Vec<PathBuf>,
}

impl Survey {
    pub(super) fn take(context: Context, import: &Import, manifest: &Manifest) -> Result<Self> {
        let destination = &import.destination;
        let (container, names) = place(destination, manifest)?;
        let existing = nearest_existing(&container)?;
        let real =
            existing.canonicalize().map_err(|error| fs::unreachable_path(existing, error))?;
        let nearest = fs::open_directory(AT_FDCWD, &real).map(Arc::new);
        let nearest = nearest.map_err(|error| fs::unreachable_path(existing, error))?;
        let handle = (existing == container).then(|| nearest.clone());

        let mut surveyor = Surveyor {
            context,
            import,
            policy: Policy::new(context, destination.workspace.as_path()),
            source: SourceIdentities::of(manifest),
            above: real.ancestors().filter_map(fs::identity_at).collect(),
            real: &real,
        };
        let mut trees = Vec::new();
        for (offered, name) in manifest.trees.iter().zip(names) {
            let path = container.join(name.as_path()).components().collect();
            let tree = offered.tree.clone();
            let mut placed = PlacedTree { tree, name, path, slots: Vec::new(), replaced: None };
            surveyor.survey(&mut placed, handle.clone())?;
            trees.push(placed);
        }
        if trees
            .iter()
            .any(|placed| matches!(placed.slots[0].action, Action::Create | Action::Replace))
        {
            access(&real, AccessFlags::W_OK)
                .map_err(|error| Error::io("write in it", error).at(existing))?;
        }
        let path = match &trees[..] {
            [only] => only.path.clone(),
            _ => destination.path.as_path().to_owned(),
        };
        Ok(Self { trees, path, container: (container, handle), nearest, created: Vec::new() })
    }

    /// The directory that gets the roots, if it exists.
    pub(super) fn container(&self) -> Option<Directory> {
        self.container.1.clone()
    }

    /// That directory, which is created if need be.
    pub(super) fn create_container(&mut self) -> Result<Directory> {
        let (path, handle) = &mut self.container;
        if let Some(directory) = handle {
            return Ok(directory.clone());
        }
        self.created = mkdir::create_all(path)?;
        let directory = fs::open_directory(AT_FDCWD, &path.join("."))
            .map_err(|error| fs::unreachable_path(path, error))?;
        Ok(handle.insert(Arc::new(directory)).clone())
    }
}

/// The directory that gets the roots, and the name of each.
fn place(destination: &Destination, manifest: &Manifest) -> Result<(PathBuf, Vec<ByteString>)> {
    let path = destination.path.as_path();
    if destination.placement == Placement::Exact && !manifest.expanded {
        return match (path.parent(), path.file_name(), manifest.trees.len()) {
            (Some(parent), Some(name), ..=1) => {
                Ok((parent.to_owned(), vec![Path::new(name).into()]))
            }
            _ => Err(Error::protocol("more than was asked for")),
        };
    }
    if destination.placement != Placement::Inside && path.is_symlink() {
        return Err(
            symlink_destination(path).hint("end the destination with / to go through the link")
        );
    }
    let literal: HashSet<_> = destination.names.iter().collect();
    let globs: Vec<_> =
        destination.names.iter().filter_map(|name| glob::matcher(name).ok()?).collect();
    let mut seen = HashSet::new();
    for OfferedTree { name, .. } in &manifest.trees {
        let matches_glob =
            || manifest.expanded && globs.iter().any(|glob| glob.is_match(name.as_path()));
        if name.is_empty() {
            return Err(Error::new(Code::InvalidInput, "/ has no name to give it in a directory")
                .hint("name the resulting path"));
        }
        if !name.is_file_name() || !(literal.contains(name) || matches_glob()) {
            return Err(Error::protocol(format!("{name:?}, which was not asked for")));
        }
        if !seen.insert(name) {
            return Err(Error::new(Code::InvalidInput, "two sources would both get this path")
                .at(path.join(name.as_path())));
        }
    }
    Ok((
        path.components().collect(),
        manifest.trees.iter().map(|offered| offered.name.clone()).collect(),
    ))
}

/// The nearest directory at or above `container`.
fn nearest_existing(container: &Path) -> Result<&Path> {
    for path in container.ancestors() {
        match path.symlink_metadata() {
            Ok(_) if path.is_dir() => return Ok(path),
            Ok(_) => return Err(Error::new(Code::WrongKind, "it is not a directory").at(path)),
            // Where `..` leads from a directory that does not exist cannot be checked.
            Err(error) if path.file_name().is_none() => {
                return Err(fs::unreachable_path(path, error));
            }
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
                ) => {}
            Err(error) => return Err(fs::unreachable_path(path, error)),
        }
    }
    Err(Error::protocol("a relative path"))
}

fn symlink_destination(path: &Path) -> Error {
    Error::new(Code::WrongKind, "the destination is a symlink, which is never followed or replaced")
        .at(path)
        .hint("name what it points to, or delete it first")
}

pub(super) fn git_control_path(path: &Path) -> Error {
    protected("this would write into the project's Git directory")
        .at(path)
        .hint("leave .git out, with --gitignore or --exclude .git")
}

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

struct Surveyor<'a> {
    context: Context<'a>,
    import: &'a Import,
    policy: Policy<'a>,
    source: SourceIdentities,
    /// The nearest existing directory above the roots, without links, and all from there up.
    real: &'a Path,
    above: Vec<Identity>,
}

impl Surveyor<'_> {
    fn survey(&mut self, placed: &mut PlacedTree, container: Option<Directory>) -> Result<()> {
        if self.above.iter().any(|identity| self.source.directories.contains(identity)) {
            return Err(
                Error::new(Code::Overlap, "the destination is inside the source").at(&placed.path)
            );
        }
        let root = self.real.join(placed.name.as_path());
        let is_directory =
            container.is_some() && root.symlink_metadata().is_ok_and(|found| found.is_dir());
        let project = self.policy.project(if is_directory { &root } else { self.real });
        if self.above.iter().any(|identity| project.is_control_path(identity)) {
            return Err(git_control_path(&placed.path));
        }
        let is_move = self.import.verb == Verb::Move;
        if is_move && container.is_some() && self.import.consent != Consent::DryRun {
            policy::recover(&Anchor::resolve(&placed.path)?, self.context.cancellation)?;
        }

        let tree = placed.tree.clone();
        let mut cursor = container.map(Cursor::new);
        let mut claimed = HashSet::new();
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
                },
                (_, Some(cursor)) => {
                    let guarded = parent.is_some_and(|parent| parent.guarded);
                    let directory = placed.reach(cursor, tree.parent(index)).map_err(look_failed);
                    directory
                        .and_then(|directory| {
                            let name = placed.final_name(index);
                            self.judge(
                                directory.as_fd(),
                                name,
                                entry,
                                &project,
                                guarded,
                                &mut claimed,
                            )
                        })
                        .map_err(|error| error.at(placed.path_of(index)))?
                }
            };
            placed.slots.push(slot);
        }
        check_staging_names(placed)?;
        if is_move && is_directory {
            let doomed = self.policy.plan(Anchor::resolve(&placed.path)?, Purpose::Replace)?;
            doomed.check_removable()?;
            placed.replaced = Some(doomed);
        }
        Ok(())
    }

    /// Decides on one entry whose directory exists. `claimed` holds what earlier names led to.
    fn judge(
        &self,
        directory: BorrowedFd,
        name: &ByteString,
        entry: &Entry,
        project: &Project,
        in_guarded: bool,
        claimed: &mut HashSet<Identity>,
    ) -> Result<Slot> {
        // First, since a transfer that is still running will change what has the final name.
        let staged = staging::name(name, entry.metadata.kind);
        let leftover =
            staging::await_leftover(directory, staged.as_path(), self.context.cancellation)?;
        let found = fs::lookup(directory, name.as_path()).map_err(look_failed)?;
        let action = match &found {
            None => Action::Create,
            Some(found) => {
                if let Some(why) = self.source.overlap(&found.identity) {
                    return Err(Error::new(Code::Overlap, why));
                }
                if !found.hard_linked && !claimed.insert(found.identity) {
                    return Err(staging::name_clash());
                }
                self.action(directory, name, entry, found)?
            }
        };
        let guarded =
            in_guarded || found.is_some_and(|found| project.is_control_path(&found.identity));
        if guarded && matches!(action, Action::Create | Action::Replace) {
            return Err(git_control_path(name.as_path()));
        }
        let is_outdated = |found: Metadata| match (action, found.kind) {
            (Action::Compare, _) => !attributes::agree(&found, &entry.metadata),
            (Action::Keep, Kind::Directory) => entry.depth > 0 && found.mode != entry.metadata.mode,
            _ => false,
        };
        let outdated = !guarded && found.is_some_and(is_outdated);
        Ok(Slot { action, leftover: leftover && action != Action::Keep, guarded, outdated })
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
