//! The names and the slots of all files in a row, by which a search passes over whole directories.
//! Going through the tree itself is mostly cache misses.

use std::ffi::OsStr;
use std::ops::Range;

use memchr::memmem::Finder;

use super::directory::{Directory, Entry, Kind};
use super::filters::{Slot, Verdicts};

/// It is made anew once the directories that have changed hold this share of the entries.
const LOOSE_SHARE: usize = 8;

#[derive(Default)]
pub(super) struct Catalog {
    /// Each as [`spell`] has it.
    names: Vec<u8>,
    slots: Vec<Slot>,
}

/// Where the files in and below a directory are, and what else it has.
pub(super) struct Span {
    names: Range<usize>,
    pub(super) slots: Range<usize>,
    pub(super) has_ignored: bool,
    pub(super) has_unwatched: bool,
}

impl Catalog {
    /// The memory that it takes for a file.
    pub(super) fn weight(name_length: usize) -> usize {
        name_length + 2 + size_of::<Slot>()
    }

    pub(super) fn files(&self) -> usize {
        self.slots.len()
    }

    pub(super) fn renew_if_due(&mut self, root: &mut Directory) {
        if loose_entries(root) > self.files() / LOOSE_SHARE {
            self.names.clear();
            self.slots.clear();
            self.add(root);
            self.names.shrink_to_fit();
            self.slots.shrink_to_fit();
        }
    }

    fn add<'a>(&mut self, directory: &'a mut Directory) -> &'a Span {
        let (first_name, first_slot) = (self.names.len(), self.slots.len());
        let (mut has_ignored, mut has_unwatched) = (false, false);
        for Entry { name, kind } in &mut directory.entries {
            match kind {
                Kind::File(_) => {
                    spell(name, &mut self.names);
                    self.slots.push(kind.slot());
                }
                Kind::Directory(inner) => {
                    let inner = self.add(inner);
                    has_ignored |= inner.has_ignored;
                    has_unwatched |= inner.has_unwatched;
                }
                Kind::Unwatched => has_unwatched = true,
                Kind::IgnoredFile | Kind::IgnoredDirectory => has_ignored = true,
            }
        }
        let (names, slots) = (first_name..self.names.len(), first_slot..self.slots.len());
        directory.span.insert(Span { names, slots, has_ignored, has_unwatched })
    }
}

/// Appends `name` in lower case and between slashes, by which `*.rs` can be told from `.rst`.
fn spell(name: &OsStr, text: &mut Vec<u8>) {
    let start = text.len();
    [b"/", name.as_encoded_bytes(), b"/"].iter().for_each(|part| text.extend_from_slice(part));
    text[start..].make_ascii_lowercase();
}

/// How many a search has to go through in any case.
fn loose_entries(directory: &Directory) -> usize {
    let count = |entry: &Entry| match &entry.kind {
        Kind::Directory(inner) => 1 + loose_entries(inner),
        _ => 1,
    };
    if directory.span.is_some() { 0 } else { directory.entries.iter().map(count).sum() }
}

/// What a file must have to be a candidate.
pub(super) enum Test<'a> {
    /// This text in its name, as the catalog spells that.
    Name(&'a Finder<'a>),
    Content(Verdicts),
}

/// One search's test, of files and of whole directories.
pub(super) struct Screen<'a> {
    catalog: &'a Catalog,
    test: Test<'a>,
    /// The latest stretch without a candidate, so that a directory's children need not be read again.
    clear: Range<usize>,
    spelled: Vec<u8>,
}

impl<'a> Screen<'a> {
    pub(super) fn new(catalog: &'a Catalog, test: Test<'a>) -> Self {
        Self { catalog, test, clear: 0..0, spelled: Vec::new() }
    }

    pub(super) fn passes(&mut self, name: &OsStr, kind: &Kind) -> bool {
        match &self.test {
            Test::Content(verdicts) => verdicts.passes(kind.slot()),
            // One character rules out too little to repay spelling each name.
            Test::Name(part) if part.needle().len() == 1 => true,
            Test::Name(part) => {
                self.spelled.clear();
                spell(name, &mut self.spelled);
                part.find(&self.spelled).is_some()
            }
        }
    }

    pub(super) fn passes_any(&mut self, span: &Span) -> bool {
        let Range { start, end } = *match self.test {
            Test::Name(_) => &span.names,
            Test::Content(_) => &span.slots,
        };
        if !(self.clear.start..=self.clear.end).contains(&start) {
            self.clear = start..start;
        }
        if self.clear.end < end {
            let (Catalog { names, slots }, rest) = (self.catalog, self.clear.end..end);
            let found = match &self.test {
                Test::Name(part) => part.find(&names[rest]),
                Test::Content(verdicts) => {
                    slots[rest].iter().position(|slot| verdicts.passes(*slot))
                }
            };
            self.clear.end = found.map_or(end, |offset| self.clear.end + offset);
        }
        self.clear.end < end
    }
}
