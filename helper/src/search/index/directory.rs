//! What is known of a directory and its entries.

use std::ffi::OsStr;
use std::hash::BuildHasher;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::catalog::Span;
use super::filters::Slot;
use crate::search::path_list::PathList;

pub(super) struct Directory {
    pub(super) watch: i32,
    /// Sorted by name.
    pub(super) entries: Vec<Entry>,
    pub(super) stale: Stale,
    /// Whether it or a directory below it is stale, or has silent rules.
    pub(super) needs_visit: bool,
    /// The fingerprint of its ignore rules, if it has any.
    pub(super) rules: Option<u64>,
    /// Whether they can change without an event.
    pub(super) has_silent_rules: bool,
    /// What it has taken of the memory, without its subdirectories and filters.
    pub(super) weight: usize,
    /// Its part of the catalog, until anything in or below it changes.
    pub(super) span: Option<Span>,
}

/// How much has to be listed again.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stale {
    Nothing,
    /// Nothing, unless a look at any ignore file below says otherwise.
    Rules,
    Names,
    /// The rules or the permissions may have changed.
    AllBelow,
}

pub(super) struct Entry {
    pub(super) name: Box<OsStr>,
    pub(super) kind: Kind,
}

pub(super) enum Kind {
    File(Content),
    Directory(Box<Directory>),
    /// A directory that nothing can be promised of, and that each search walks.
    Unwatched,
    /// Only a glob can bring these in.
    IgnoredFile,
    IgnoredDirectory,
}

impl Kind {
    /// Whether it is a directory, and whether it is ignored.
    #[inline(always)]
    pub(super) fn nature(&self) -> (bool, bool) {
        match self {
            Self::File(_) => (false, false),
            Self::IgnoredFile => (false, true),
            Self::Directory(_) | Self::Unwatched => (true, false),
            Self::IgnoredDirectory => (true, true),
        }
    }

    #[inline(always)]
    pub(super) fn slot(&self) -> Slot {
        if let Self::File(Content::Read(_, Some(slot))) = self { *slot } else { Slot::NONE }
    }

    /// Whether it is a file that has been looked at since it got its name, and so is no new hard link.
    pub(super) fn is_familiar(&self) -> bool {
        matches!(self, Self::File(Content::Read(..) | Content::Reading) | Self::IgnoredFile)
    }
}

#[derive(Clone, Copy)]
pub(super) enum Content {
    Unread,
    /// Any event meanwhile makes it unread again, and so spoils what is being read.
    Reading,
    /// Without a filter, every search reads it.
    Read(Stamp, Option<Slot>),
}

/// Tells a file from what it was.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stamp {
    pub(super) inode: u64,
    state: u64,
}

impl Stamp {
    pub(super) fn fits(self, path: &Path) -> bool {
        path.symlink_metadata().is_ok_and(|found| Self::of(&found) == self)
    }

    pub(super) fn of(found: &std::fs::Metadata) -> Self {
        let state = (found.len(), found.nlink(), found.ctime(), found.ctime_nsec());
        Self { inode: found.ino(), state: foldhash::quality::FixedState::default().hash_one(state) }
    }
}

impl Directory {
    fn position(&self, name: &OsStr) -> Option<usize> {
        self.entries.binary_search_by(|entry| (*entry.name).cmp(name)).ok()
    }

    pub(super) fn below(&self, way: &Path) -> Option<&Self> {
        way.iter().try_fold(self, |directory, name| {
            match &directory.entries[directory.position(name)?].kind {
                Kind::Directory(inner) => Some(&**inner),
                _ => None,
            }
        })
    }

    /// The way to a change leads through here, and so takes each directory on it out of the catalog.
    pub(super) fn entry_mut(&mut self, name: &OsStr) -> Option<&mut Kind> {
        self.span = None;
        self.position(name).map(|position| &mut self.entries[position].kind)
    }

    pub(super) fn below_mut(&mut self, way: &Path) -> Option<&mut Self> {
        way.iter().try_fold(self, |directory, name| match directory.entry_mut(name)? {
            Kind::Directory(inner) => Some(&mut **inner),
            _ => None,
        })
    }

    /// Makes the directory at `way` at least that stale.
    pub(super) fn spoil(&mut self, way: &Path, stale: Stale) -> Option<&mut Self> {
        let mut directory = self;
        for name in way {
            directory.needs_visit |= stale != Stale::Nothing;
            directory = directory.below_mut(Path::new(name))?;
        }
        directory.needs_visit |= stale != Stale::Nothing;
        directory.stale = directory.stale.max(stale);
        Some(directory)
    }

    /// The way to each file of which `choose` makes something, with that. It must leave filters as they are.
    pub(super) fn gather<T>(
        &mut self,
        mut choose: impl FnMut(&mut Content) -> Option<T>,
    ) -> PathList<T> {
        let mut files = PathList::default();
        self.each_file(&mut PathBuf::new(), &mut |way, name, content| {
            if let Some(chosen) = choose(content) {
                files.push(&way.join(name), chosen);
            }
        });
        files
    }

    fn each_file(
        &mut self,
        way: &mut PathBuf,
        visit: &mut impl FnMut(&Path, &OsStr, &mut Content),
    ) {
        for Entry { name, kind } in &mut self.entries {
            match kind {
                Kind::File(content) => visit(way, name, content),
                Kind::Directory(inner) => {
                    way.push(&**name);
                    inner.each_file(way, visit);
                    way.pop();
                }
                _ => {}
            }
        }
    }
}
