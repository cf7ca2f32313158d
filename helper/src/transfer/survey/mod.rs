//! Compares a manifest with the destination, and refuses what must be refused, before any effect.

mod aliases;
mod placement;
mod surveyor;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use longreach_protocol::ops::{Digest, Import, Removal};
use longreach_protocol::{ByteString, Error, Result};
use nix::fcntl::AT_FDCWD;
use nix::unistd::{AccessFlags, access};
use placement::{nearest_existing, place};
use surveyor::Surveyor;

use super::manifest::Manifest;
use super::staging;
use crate::change::real_path;
use crate::dispatch::Context;
use crate::fs::{self, Cursor, Directory, Tree};
use crate::mkdir;
use crate::policy::{Doomed, Seals, protected, wary};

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
    /// An interrupted transfer has left a staged version of it, or of a directory above it. In a
    /// directory that is kept: such a version may be in it.
    pub(super) leftover: bool,
    /// It is among the project's Git control paths, and may only turn out to be unchanged.
    pub(super) guarded: bool,
    /// If what is there stays, its mode or its time must still be set.
    pub(super) outdated: bool,
    /// Its content may be made in part from that of the file that it replaces.
    pub(super) has_basis: bool,
}

/// A tree of the manifest at its destination.
pub(super) struct PlacedTree {
    pub(super) tree: Arc<Tree>,
    /// The root's name and path.
    pub(super) name: ByteString,
    pub(super) path: PathBuf,
    /// One for each entry. Emptied once the tree has been moved by a rename.
    pub(super) slots: Vec<Slot>,
    /// The digests that are remembered of the files to be compared, by their entries' indices.
    pub(super) digests: foldhash::HashMap<usize, Digest>,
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

    /// Makes `error` that of the entry at `index`, unless it names a path already.
    pub(super) fn locate(&self, index: usize, error: Error) -> Error {
        if error.path.is_some() { error } else { error.at(self.path_of(index)) }
    }

    /// The steps of taking the place of the files and links that are there.
    pub(super) fn overwrites(&self) -> Result<Vec<Removal>> {
        let replaced = (0..self.slots.len()).filter(|index| self.slots[*index].action.replaces());
        let look =
            |path: PathBuf| fs::Anchor::resolve(&path)?.metadata().map(|found| (path, found));
        let files = replaced.map(|index| look(self.path_of(index))).collect::<Result<_>>()?;
        Ok(wary::overwrites(&self.path, files))
    }

    fn check_seals(&self, seals: &Seals) -> Result<()> {
        if seals.is_empty() {
            return Ok(());
        }
        let root = real_path(&self.path, false)?;
        self.tree.entries().iter().enumerate().try_for_each(|(index, entry)| {
            let checked = seals.check(&self.tree.path(&root, index), entry.metadata.kind);
            checked.map_err(|error| error.at(self.path_of(index)))
        })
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

        let mut surveyor = Surveyor::new(context, import, manifest, &real);
        let mut trees = Vec::new();
        for (offered, name) in manifest.trees.iter().zip(names) {
            let path = container.join(name.as_path()).components().collect();
            let tree = offered.tree.clone();
            let (slots, digests, replaced) = Default::default();
            let mut placed = PlacedTree { tree, name, path, slots, digests, replaced };
            placed.check_seals(&surveyor.policy.seals)?;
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

pub(super) fn git_control_path(path: &Path) -> Error {
    protected("this would write into the project's Git directory")
        .at(path)
        .hint("leave .git out, with --gitignore or --exclude .git")
}
