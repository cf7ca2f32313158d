//! Reads a [`Tree`] off the disk.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

use longreach_protocol::{ByteString, Cancellation, Entry, Error, Kind, Result};

use super::remove::Interrupt;
use super::{Anchor, Cursor, Directory, Tree, unreachable_path};

/// Steers a [`scan`]. Paths are relative to the root. The defaults take everything or fail.
pub(crate) trait Visitor {
    /// Is shown every entry in order, the root included, whether or not it is then admitted.
    fn see(&mut self, _entry: &Entry) -> Result<()> {
        Ok(())
    }

    /// Whether an entry below the root belongs in the tree.
    fn admit(&mut self, _relative: &Path, _entry: &Entry) -> bool {
        true
    }

    /// Whether to look inside `directory`, which is `entry` in `parent`.
    fn enter(
        &mut self,
        _parent: BorrowedFd,
        _directory: BorrowedFd,
        _entry: &Entry,
    ) -> Result<bool> {
        Ok(true)
    }

    /// Whether a directory in which nothing was admitted stays in the tree.
    fn keep_empty(&mut self, _relative: &Path) -> bool {
        true
    }

    /// Something below the root could not be read. Returning `Ok` goes on without it.
    fn unreadable(&mut self, error: Error) -> Result<()> {
        Err(error)
    }
}

/// The tree at `anchor`. No link is followed.
pub(crate) fn scan(
    anchor: &Anchor,
    visitor: &mut impl Visitor,
    cancellation: &Cancellation,
) -> Result<Tree> {
    scan_at(anchor.open_parent()?, &anchor.name, &anchor.path, visitor, &|| cancellation.check())
}

/// The tree called `name` in `parent`, which messages call `path`.
pub(super) fn scan_at(
    parent: Directory,
    name: &ByteString,
    path: &Path,
    visitor: &mut impl Visitor,
    interrupt: Interrupt,
) -> Result<Tree> {
    let root = read_entry(parent.as_fd(), name.clone(), 0)
        .and_then(|root| root.ok_or_else(|| io::ErrorKind::NotFound.into()))
        .map_err(|error| unreachable_path(path, error))?;
    let mut scan = Scan {
        root: path,
        tree: Tree::default(),
        cursor: Cursor::new(parent),
        relative: PathBuf::new(),
        unvisited: Vec::new(),
    };
    visitor.see(&root)?;
    scan.add(root, visitor)?;
    while let Some((directory, names)) = scan.unvisited.last_mut() {
        interrupt()?;
        let (directory, name) = (*directory, names.next());
        match name {
            Some(name) => scan.visit(directory, name, visitor)?,
            None => scan.leave(directory, visitor),
        }
    }
    Ok(scan.tree)
}

struct Scan<'a> {
    root: &'a Path,
    tree: Tree,
    cursor: Cursor,
    /// The path of what is being looked at.
    relative: PathBuf,
    /// The open directories, each with the names still to come.
    unvisited: Vec<(usize, std::vec::IntoIter<ByteString>)>,
}

impl Scan<'_> {
    fn visit(
        &mut self,
        directory: usize,
        name: ByteString,
        visitor: &mut impl Visitor,
    ) -> Result<()> {
        self.relative.push(name.as_path());
        let depth = self.tree.entries()[directory].depth + 1;
        let parent = self.cursor.scanned(&self.tree, Some(directory));
        match parent.and_then(|parent| read_entry(parent.as_fd(), name, depth)) {
            Ok(Some(entry)) => {
                visitor.see(&entry)?;
                if visitor.admit(&self.relative, &entry) {
                    return self.add(entry, visitor);
                }
            }
            // Gone since the directory was listed.
            Ok(None) => {}
            Err(error) => visitor.unreadable(self.here(Error::io("read it", error)))?,
        }
        self.relative.pop();
        Ok(())
    }

    fn add(&mut self, entry: Entry, visitor: &mut impl Visitor) -> Result<()> {
        let (index, kind) = (self.tree.entries().len(), entry.metadata.kind);
        self.tree.push(entry).map_err(|error| error.at(self.root))?;
        if kind != Kind::Directory {
            self.relative.pop();
            return Ok(());
        }
        let names = match self.list(index, visitor) {
            Ok(names) => names,
            Err(error) if index == 0 => return Err(self.here(error)),
            Err(error) => visitor.unreadable(self.here(error)).map(|()| Vec::new())?,
        };
        self.unvisited.push((index, names.into_iter()));
        Ok(())
    }

    fn list(&mut self, index: usize, visitor: &mut impl Visitor) -> Result<Vec<ByteString>> {
        let failed = |error| Error::io("read the directory", error);
        let parent = self.cursor.scanned(&self.tree, self.tree.parent(index)).map_err(failed)?;
        let directory = self.cursor.scanned(&self.tree, Some(index)).map_err(failed)?;
        if !visitor.enter(parent.as_fd(), directory.as_fd(), &self.tree.entries()[index])? {
            return Ok(Vec::new());
        }
        super::names(directory).map_err(failed)
    }

    fn leave(&mut self, directory: usize, visitor: &mut impl Visitor) {
        let is_empty = directory + 1 == self.tree.entries().len();
        if directory > 0 && is_empty && !visitor.keep_empty(&self.relative) {
            self.cursor.forget(self.tree.entries()[directory].depth);
            self.tree.pop();
        }
        self.unvisited.pop();
        self.relative.pop();
    }

    fn here(&self, error: Error) -> Error {
        error.at(self.root.components().chain(self.relative.components()).collect::<PathBuf>())
    }
}

fn read_entry(parent: BorrowedFd, name: ByteString, depth: u16) -> io::Result<Option<Entry>> {
    let Some(metadata) = super::lookup(parent, name.as_path())? else { return Ok(None) };
    let link = match metadata.kind {
        Kind::Symlink => Some(super::read_link(parent, name.as_path())?),
        _ => None,
    };
    Ok(Some(Entry { depth, name, metadata, link }))
}
