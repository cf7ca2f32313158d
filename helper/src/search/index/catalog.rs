//! The names and the slots of all files in a row, by which a search passes over whole directories.
//! Going through the tree itself is mostly cache misses.

use std::ffi::OsStr;
use std::ops::Range;

use super::directory::{Directory, Entry, Kind};
use super::filters::Slot;
use super::name_parts::{spell, spelled_length};

/// It is made anew once the directories that have changed or gone hold this share of the entries.
const LOOSE_SHARE: usize = 8;

#[derive(Default)]
pub(super) struct Catalog {
    /// Those of directories and ignored files too, each as [`spell`] has it.
    pub(super) names: Vec<u8>,
    pub(super) slots: Vec<Slot>,
}

/// Where the files in and below a directory are, and what else it has.
pub(super) struct Span {
    pub(super) names: Range<usize>,
    pub(super) slots: Range<usize>,
    pub(super) has_ignored_file: bool,
    pub(super) has_ignored_directory: bool,
    pub(super) has_unwatched: bool,
}

/// `names` without the entry that it starts with, as [`Catalog::add`] has laid that out.
#[inline(always)]
pub(super) fn past(Entry { name, kind }: &Entry, names: Range<usize>) -> Option<Range<usize>> {
    let start = match kind {
        Kind::File(_) | Kind::IgnoredFile => names.start + spelled_length(name),
        Kind::Directory(inner) => inner.span.as_ref()?.names.end,
        Kind::Unwatched | Kind::IgnoredDirectory => names.start,
    };
    Some(start..names.end)
}

impl Catalog {
    /// The memory that it takes for an entry, at most.
    pub(super) fn weight(name: &OsStr) -> usize {
        spelled_length(name) + size_of::<Slot>()
    }

    pub(super) fn files(&self) -> usize {
        self.slots.len()
    }

    pub(super) fn renew_if_due(&mut self, root: &mut Directory) {
        let (mut loose, mut covered) = (0, 0);
        survey(root, &mut loose, &mut covered);
        if loose.max(self.files() - covered) > self.files() / LOOSE_SHARE {
            self.names.clear();
            self.slots.clear();
            self.add(root);
            self.names.shrink_to_fit();
            self.slots.shrink_to_fit();
        }
    }

    fn add<'a>(&mut self, directory: &'a mut Directory) -> &'a Span {
        let (first_name, first_slot) = (self.names.len(), self.slots.len());
        let [mut has_ignored_file, mut has_ignored_directory, mut has_unwatched] = [false; 3];
        for Entry { name, kind } in &mut directory.entries {
            match kind {
                Kind::File(_) => {
                    spell(name, &mut self.names);
                    self.slots.push(kind.slot());
                }
                Kind::Directory(inner) => {
                    spell(name, &mut self.names);
                    let inner = self.add(inner);
                    has_ignored_file |= inner.has_ignored_file;
                    has_ignored_directory |= inner.has_ignored_directory;
                    has_unwatched |= inner.has_unwatched;
                }
                Kind::Unwatched => has_unwatched = true,
                Kind::IgnoredFile => {
                    spell(name, &mut self.names);
                    has_ignored_file = true;
                }
                Kind::IgnoredDirectory => has_ignored_directory = true,
            }
        }
        let (names, slots) = (first_name..self.names.len(), first_slot..self.slots.len());
        directory.span.insert(Span {
            names,
            slots,
            has_ignored_file,
            has_ignored_directory,
            has_unwatched,
        })
    }
}

/// Counts the entries of the directories that have changed, and the files of those that have not.
fn survey(directory: &Directory, loose: &mut usize, covered: &mut usize) {
    if let Some(span) = &directory.span {
        *covered += span.slots.len();
        return;
    }
    *loose += directory.entries.len();
    for entry in &directory.entries {
        if let Kind::Directory(inner) = &entry.kind {
            survey(inner, loose, covered);
        }
    }
}
