use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use super::Tree;

/// An open directory.
pub(crate) type Directory = Arc<OwnedFd>;

/// This many of the innermost levels stay open.
const OPEN_LEVELS: usize = 32;

/// So does every such level, which keeps the way back up a very deep tree short.
const CHECKPOINT: usize = 256;

/// Reaches the directories of a [`Tree`] one name at a time, with a bounded number of descriptors,
/// so that neither `PATH_MAX` nor a link can come between.
pub(crate) struct Cursor {
    base: Directory,
    levels: Vec<(usize, Option<Directory>)>,
}

impl Cursor {
    /// `base` is the directory that holds the tree's root.
    pub(crate) fn new(base: Directory) -> Self {
        Self { base, levels: Vec::new() }
    }

    /// The directory at `index`, or the base for `None`, as it was when `tree` was scanned.
    pub(crate) fn scanned(&mut self, tree: &Tree, index: Option<usize>) -> io::Result<Directory> {
        self.reach(tree, index, |parent, index| {
            let entry = &tree.entries()[index];
            super::reopen_directory(parent, entry.name.as_path(), entry.metadata.identity)
        })
    }

    /// The directory at `index`, or the base for `None`. `open` takes each step that is needed.
    pub(crate) fn reach(
        &mut self,
        tree: &Tree,
        index: Option<usize>,
        open: impl Fn(BorrowedFd, usize) -> io::Result<OwnedFd>,
    ) -> io::Result<Directory> {
        let mut steps = Vec::new();
        let (mut directory, mut levels) = (self.base.clone(), 0);
        for index in std::iter::successors(index, |index| tree.parent(*index)) {
            let depth = usize::from(tree.entries()[index].depth);
            if let Some((known, Some(open))) = self.levels.get(depth)
                && *known == index
            {
                (directory, levels) = (open.clone(), depth + 1);
                break;
            }
            steps.push(index);
        }
        if !steps.is_empty() {
            self.levels.truncate(levels);
        }
        for index in steps.into_iter().rev() {
            directory = Arc::new(open(directory.as_fd(), index)?);
            if let Some(depth) = self.levels.len().checked_sub(OPEN_LEVELS)
                && depth % CHECKPOINT != 0
            {
                self.levels[depth].1 = None;
            }
            self.levels.push((index, Some(directory.clone())));
        }
        Ok(directory)
    }

    /// Forgets the directories at `depth` and below, whose indices are about to be reused.
    pub(super) fn forget(&mut self, depth: u16) {
        self.levels.truncate(depth.into());
    }
}
