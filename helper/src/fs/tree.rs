use std::alloc::System;
use std::path::{Path, PathBuf};

use longreach_protocol::{Code, Entry, Error, Kind, Result};

use crate::memory::Budget;

/// A file, or a directory and all below it, as a list in preorder.
///
/// Whoever supplied the entries, every name is one component, is unique in its directory, and has
/// a real directory for its parent. Walking a `Tree` therefore cannot lead outside its root.
pub(crate) struct Tree {
    /// The system's allocator grows a large block by remapping it. Ours would copy it, and for a
    /// moment take twice the memory.
    entries: Vec<Entry, System>,
    budget: Budget,
    parents: Vec<u32>,
    /// The latest entry at each depth down to that of the last.
    spine: Vec<u32>,
}

impl Default for Tree {
    fn default() -> Self {
        let (budget, parents, spine) = Default::default();
        Self { entries: Vec::new_in(System), budget, parents, spine }
    }
}

/// The memory that an entry takes in a tree, with what is kept beside it.
pub(crate) fn footprint(entry: &Entry) -> usize {
    size_of::<Entry>() + 24 + entry.name.len() + entry.link.as_ref().map_or(0, |link| link.len())
}

impl Tree {
    pub(crate) fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Panics if there are no entries.
    pub(crate) fn root(&self) -> &Entry {
        &self.entries[0]
    }

    pub(crate) fn parent(&self, index: usize) -> Option<usize> {
        (index > 0).then(|| self.parents[index] as usize)
    }

    /// The path of an entry, given that of the root.
    pub(crate) fn path(&self, root: &Path, index: usize) -> PathBuf {
        let lineage = std::iter::successors(Some(index), |index| self.parent(*index));
        let names: Vec<_> = lineage.map(|index| self.entries[index].name.as_path()).collect();
        let mut path = root.to_owned();
        path.extend(names.iter().rev().skip(1));
        path
    }

    /// The size of all regular files.
    pub(crate) fn bytes(&self) -> u64 {
        let files = self.entries.iter().filter(|entry| entry.metadata.kind == Kind::File);
        files.fold(0, |sum, entry| sum.saturating_add(entry.metadata.size))
    }

    pub(crate) fn push(&mut self, entry: Entry) -> Result<()> {
        if entry.depth > Entry::MAX_DEPTH {
            let message = format!("the tree is more than {} levels deep", Entry::MAX_DEPTH);
            return Err(Error::new(Code::TooLarge, message));
        }
        let depth = usize::from(entry.depth);
        let at = |depth: usize| self.spine.get(depth).map(|index| &self.entries[*index as usize]);
        let fits = match depth {
            0 => self.entries.is_empty(),
            _ => {
                entry.name.is_file_name()
                    && at(depth - 1).is_some_and(|parent| parent.metadata.kind == Kind::Directory)
                    && at(depth).is_none_or(|sibling| sibling.name < entry.name)
            }
        };
        if !fits || entry.link.is_some() != (entry.metadata.kind == Kind::Symlink) {
            return Err(Error::protocol(format!("the name {:?} where it cannot be", entry.name)));
        }
        self.budget.spend(footprint(&entry))?;
        if self.entries.len() == self.entries.capacity() {
            // Not doubled, since a limit on the address space counts what is unused too.
            self.entries.reserve_exact(self.entries.len() / 8 + 4);
        }
        self.spine.truncate(depth);
        self.parents.push(self.spine.last().copied().unwrap_or(0));
        self.spine.push(self.entries.len() as u32);
        self.entries.push(entry);
        Ok(())
    }

    pub(super) fn pop(&mut self) {
        if let Some(entry) = self.entries.pop() {
            self.budget.refund(footprint(&entry));
            self.parents.pop();
            self.spine.truncate(entry.depth.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use longreach_protocol::Metadata;

    use super::*;

    fn build(below_root: &[(u16, &str, Kind)]) -> Result<Tree> {
        let template = crate::fs::lookup(nix::fcntl::AT_FDCWD, Path::new("/")).unwrap().unwrap();
        let mut tree = Tree::default();
        for &(depth, name, kind) in [(0, "root", Kind::Directory)].iter().chain(below_root) {
            let link = (kind == Kind::Symlink).then(|| b"/etc"[..].into());
            let metadata = Metadata { kind, ..template };
            tree.push(Entry { depth, name: name.as_bytes().into(), metadata, link })?;
        }
        Ok(tree)
    }

    #[test]
    fn paths_follow_the_depths() {
        let entries = [(1, "a", Kind::Directory), (2, "b", Kind::File), (1, "c", Kind::File)];
        let tree = build(&entries).unwrap();
        let paths: Vec<_> = (0..4).map(|index| tree.path(Path::new("/r"), index)).collect();
        assert_eq!(paths, ["/r", "/r/a", "/r/a/b", "/r/c"].map(PathBuf::from));
    }

    #[test]
    fn nothing_can_lead_outside_the_root() {
        let cases: [&[_]; 9] = [
            &[(1, "..", Kind::Directory)],
            &[(1, "/etc/passwd", Kind::File)],
            &[(1, "a/b", Kind::File)],
            &[(1, "", Kind::File)],
            &[(1, "link", Kind::Symlink), (2, "passwd", Kind::File)],
            &[(1, "twice", Kind::Symlink), (1, "twice", Kind::Directory)],
            &[(1, "b", Kind::Symlink), (1, "a", Kind::File), (1, "b", Kind::Directory)],
            &[(2, "orphan", Kind::File)],
            &[(0, "second-root", Kind::File)],
        ];
        for entries in cases {
            assert_eq!(build(entries).err().map(|error| error.code), Some(Code::Protocol));
        }
    }
}
