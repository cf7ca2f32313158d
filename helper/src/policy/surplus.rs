//! Taking away the part of a tree that its mirror's source lacks.

use longreach_protocol::ops::{Concern, Removal};
use longreach_protocol::{Cancellation, Code, Entry, Error, Kind, Result};

use super::inventory::fingerprint;
use super::{Permit, Project};
use crate::fs::{self, Anchor, Cursor, Tree};

pub(crate) struct Surplus {
    anchor: Anchor,
    /// What goes, and the directories around it.
    tree: Tree,
    goes: Vec<bool>,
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
        // The directories that lead to something that goes.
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
        Ok(Self { anchor, tree, goes, summary })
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

    /// Removes nothing if something else has taken one of the names since it was planned.
    pub(crate) fn remove(&self, _: &Permit, cancellation: &Cancellation) -> Result<()> {
        let (parent, entries) = (self.anchor.open_parent()?, self.tree.entries());
        let path = |index| self.tree.path(&self.anchor.path, index);
        let mut cursor = Cursor::new(parent.clone());
        let mut modes = Vec::new();
        for (index, Entry { name, metadata, .. }) in entries.iter().enumerate() {
            cancellation.check()?;
            if !self.goes[index] && metadata.kind != Kind::Directory {
                continue;
            }
            let found = cursor
                .scanned(&self.tree, self.tree.parent(index))
                .and_then(|directory| fs::lookup(directory, name.as_path()));
            match found.map_err(|error| Error::io("remove it", error).at(path(index)))? {
                Some(now) if (now.identity, now.kind) != (metadata.identity, metadata.kind) => {
                    let message = "it was replaced during the copy, so nothing was removed";
                    return Err(Error::new(Code::Stale, message)
                        .at(path(index))
                        .hint("run it again"));
                }
                Some(now) if !self.goes[index] && now.mode & 0o200 == 0 => {
                    modes.push((index, now.mode))
                }
                _ => {}
            }
        }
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
