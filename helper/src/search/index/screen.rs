//! One search's test of files, and of whole directories by the catalog.

use std::ffi::OsStr;
use std::ops::Range;

use super::catalog::{Catalog, Span};
use super::directory::Entry;
use super::filters::{Filters, Verdicts};
use super::name_parts::{Met, NameParts, spell, spelled_length};
use super::needs::Needs;

pub(super) struct Screen<'a> {
    catalog: &'a Catalog,
    test: Test<'a>,
    spelled: Vec<u8>,
}

enum Test<'a> {
    /// With a cursor for each part.
    Name(&'a NameParts, Vec<Cursor>),
    Content(Verdicts, Cursor),
}

impl<'a> Screen<'a> {
    pub(super) fn new(needs: &'a Needs, catalog: &'a Catalog, filters: &Filters) -> Self {
        let test = match needs {
            Needs::Name(name) => Test::Name(name, vec![Cursor::default(); name.parts.len()]),
            Needs::Content(need) => Test::Content(filters.test(need), Cursor::default()),
        };
        Self { catalog, test, spelled: Vec::new() }
    }

    /// What a path has met once it goes on with `name`.
    pub(super) fn meet(&mut self, met: Met, name: &OsStr) -> Met {
        let Test::Name(parts, _) = self.test else { return met };
        self.spelled.clear();
        spell(name, &mut self.spelled);
        parts.meet(met, &self.spelled)
    }

    /// `names` is the catalog's part from `file` to the end of its directory, if it has them.
    pub(super) fn passes(&mut self, met: Met, file: &Entry, names: Option<Range<usize>>) -> bool {
        match (&mut self.test, names) {
            (Test::Content(verdicts, _), _) => verdicts.passes(file.kind.slot()),
            (Test::Name(wanted, cursors), Some(names)) => wanted.suffice(met, |index| {
                let find = |rest| wanted.parts[index].find(&self.catalog.names[rest]);
                cursors[index].finds_in_first(spelled_length(&file.name), &names, find)
            }),
            (&mut Test::Name(wanted, _), None) => {
                wanted.suffice(self.meet(met, &file.name), |_| false)
            }
        }
    }

    /// Whether there is something ignored that [`Self::may_pass_any`] knows nothing of.
    pub(super) fn is_blind_to_ignored(&self, span: &Span) -> bool {
        span.has_ignored_directory
            || (span.has_ignored_file && matches!(self.test, Test::Content(..)))
    }

    pub(super) fn may_pass_any(&mut self, met: Met, span: &Span) -> bool {
        let Catalog { names, slots } = self.catalog;
        match &mut self.test {
            Test::Name(name, cursors) => name.suffice(met, |index| {
                cursors[index].finds(&span.names, |rest| name.parts[index].find(&names[rest]))
            }),
            Test::Content(verdicts, cursor) => cursor.finds(&span.slots, |rest| {
                slots[rest].iter().position(|slot| verdicts.passes(*slot))
            }),
        }
    }
}

/// Remembers the latest stretch that has nothing, so that a directory's children need not be read again.
#[derive(Clone, Default)]
struct Cursor(Range<usize>);

impl Cursor {
    /// `find` gives the offset of the first hit within a range.
    fn finds(
        &mut self,
        span: &Range<usize>,
        find: impl FnOnce(Range<usize>) -> Option<usize>,
    ) -> bool {
        self.finds_in_first(span.len(), span, find)
    }

    /// Looks on to the end of `span`, which saves a call for each name without a hit.
    #[inline(always)]
    fn finds_in_first(
        &mut self,
        length: usize,
        span: &Range<usize>,
        find: impl FnOnce(Range<usize>) -> Option<usize>,
    ) -> bool {
        let (Self(clear), end) = (self, span.start + length);
        if !(clear.start..=clear.end).contains(&span.start) {
            *clear = span.start..span.start;
        }
        if clear.end < end {
            clear.end = find(clear.end..span.end).map_or(span.end, |offset| clear.end + offset);
        }
        clear.end < end
    }
}
