//! Taking away the part of a tree that its mirror's source lacks.

use longreach_protocol::ops::{Concern, Removal};
use longreach_protocol::{Cancellation, Code, Entry, Error, Kind, Metadata, Result};

use super::inventory::fingerprint;
use super::{Permit, Project};
use crate::fs::{self, Anchor, Cursor, Tree};

pub(crate) struct Surplus {
    anchor: Anchor,
    /// What goes, and the directories around it.
    tree: Tree,
    goes: Vec<bool>,
    /// It goes, or is a directory above something that does.
    matters: Vec<bool>,
    /// All of it together, under the root's path.
    pub(crate) summary: Removal,
}

impl Surplus {
    /// `lacking` marks what the source lacks. Of that, what is `spared` stays, as do the directories
    /// above it.
    pub(crate) fn plan(
        project: &Project,
        anchor: Anchor,
        tree: Tree,
        lacking: &[bool],
        spared: &[bool],
    ) -> Result<Self> {
        let entries = tree.entries();
        let mut goes: Vec<_> =
            lacking.iter().zip(spared).map(|(lacks, spared)| *lacks && !spared).collect();
        let mut matters = vec![false; entries.len()];
        for index in (1..entries.len()).rev() {
            let parent = tree.parent(index).expect("it is below the root");
            goes[parent] &= goes[index];
            matters[index] |= goes[index];
            matters[parent] |= matters[index];
            if lacking[index] && matters[index] {
                let checked = project.check_pillar(&entries[index].metadata.identity);
                checked.map_err(|error| {
                    error.at(tree.path(&anchor.path, index)).hint("leave it out with --exclude")
                })?;
                let checked = project.check_floor(&entries[parent].metadata.identity);
                checked.map_err(|error| error.at(tree.path(&anchor.path, parent)))?;
            }
        }
        let marked = |marks| {
            entries.iter().zip::<&[bool]>(marks).filter(|(_, mark)| **mark).map(|(entry, _)| entry)
        };
        let concern = Some(Concern::NotInSource);
        let summary = Removal {
            path: anchor.path.as_path().into(),
            kind: Kind::Directory,
            entries: marked(&goes).count() as u64,
            bytes: marked(&goes).map(file_size).sum(),
            concern,
            fingerprint: fingerprint(&anchor.real_path(), concern, marked(&matters)),
        };
        Ok(Self { anchor, tree, goes, matters, summary })
    }

    /// Each outermost entry that goes. They are approved as one, and so share a fingerprint.
    pub(crate) fn removals(&self) -> impl Iterator<Item = Removal> {
        let entries = self.tree.entries();
        let is_outermost = |index: &usize| {
            self.goes[*index] && self.tree.parent(*index).is_some_and(|parent| !self.goes[parent])
        };
        (0..entries.len()).filter(is_outermost).map(|index| {
            let top = &entries[index];
            let below = entries[index + 1..].iter().take_while(|entry| entry.depth > top.depth);
            Removal {
                path: self.tree.path(&self.anchor.path, index).into(),
                kind: top.metadata.kind,
                entries: 1 + below.clone().count() as u64,
                bytes: below.chain([top]).map(file_size).sum(),
                ..self.summary.clone()
            }
        })
    }

    /// Fails if something else has taken one of its names since it was planned.
    pub(crate) fn check_unchanged(&self, cancellation: &Cancellation) -> Result<()> {
        let mut cursor = Cursor::new(self.anchor.open_parent()?);
        for index in (0..self.matters.len()).filter(|index| self.matters[*index]) {
            cancellation.check()?;
            let Entry { name, metadata, .. } = &self.tree.entries()[index];
            let found = cursor
                .scanned(&self.tree, self.tree.parent(index))
                .and_then(|directory| fs::lookup(directory, name.as_path()));
            let is_same =
                |now: Metadata| (now.identity, now.kind) == (metadata.identity, metadata.kind);
            if !found.is_ok_and(|found| found.is_none_or(is_same)) {
                return Err(Error::new(
                    Code::Stale,
                    "it changed during the copy, so nothing was removed",
                )
                .at(self.tree.path(&self.anchor.path, index))
                .hint("run it again"));
            }
        }
        Ok(())
    }

    pub(crate) fn remove(&self, _: &Permit, cancellation: &Cancellation) -> Result<()> {
        let parent = self.anchor.open_parent()?;
        let mut cursor = Cursor::new(parent.clone());
        let staying =
            (0..self.goes.len()).filter(|index| self.matters[*index] && !self.goes[*index]);
        let mode = |index| {
            Some((index, fs::metadata(cursor.scanned(&self.tree, Some(index)).ok()?).ok()?.mode))
        };
        let modes: Vec<_> =
            staying.filter_map(mode).filter(|(_, mode)| mode & 0o200 == 0).collect();
        let (goes, interrupt) = (|index| self.goes[index], || cancellation.check());
        let removed = fs::remove_some(parent, &self.anchor.name, &self.tree, &goes, &interrupt);
        // Removal makes read-only directories writable.
        for (index, mode) in modes {
            let directory = cursor.scanned(&self.tree, Some(index));
            directory.and_then(|directory| fs::set_directory_mode(directory, mode)).ok();
        }
        removed.map_err(|failure| failure.within(&self.tree, &self.anchor.path))
    }
}

fn file_size(entry: &Entry) -> u64 {
    if entry.metadata.kind == Kind::File { entry.metadata.size } else { 0 }
}
