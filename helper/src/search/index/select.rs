//! Picks from a tree what a search has to look at.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::catalog;
use super::directory::{Content, Directory, Entry, Kind, Stamp};
use super::name_parts::Met;
use super::needs::Needs;
use super::screen::Screen;
use super::tree::{CHECK_OVERDUE, Tree};
use crate::parallel;
use crate::search::path_list::PathList;
use crate::search::walk::{Admits, Shortlist};

/// Each walk compiles the ignore files above it, so with more of them one of the whole is faster.
const MAX_WALKS: usize = 256;

#[derive(Default)]
pub(super) struct Selection {
    shortlist: Shortlist,
    /// Ruled out only if they are still as they were.
    doubted: PathList<Stamp>,
}

impl Selection {
    /// Needs the tree no longer.
    pub(super) fn settle(self) -> Shortlist {
        let Self { mut shortlist, doubted } = self;
        let fits = parallel::map(
            &doubted.items,
            parallel::for_files(doubted.items.len(), 0),
            Vec::new,
            |buffer, item| item.value.fits(doubted.path(item, buffer)),
        );
        for (item, fits) in doubted.items.iter().zip(fits) {
            if fits {
                shortlist.ruled_out += 1
            } else {
                shortlist.files.push(doubted.path(item, &mut Vec::new()), ())
            }
        }
        shortlist
    }
}

impl Tree {
    /// For the directory at `way`, which the search spells as `directory`. `None` if that is not watched.
    pub(super) fn select(
        &self,
        way: &Path,
        directory: &Path,
        needs: &Needs,
        admits: Option<Admits>,
    ) -> Option<Selection> {
        let start = self.root.below(way).filter(|_| self.outside.hold_for(way))?;
        let mut picker = Picker {
            screen: Screen::new(needs, &self.catalog, &self.store.filters),
            is_in_doubt: needs.reads_content() && self.is_in_doubt(CHECK_OVERDUE),
            admits,
            selection: Selection::default(),
        };
        let path = directory.as_os_str().as_bytes();
        picker.pick(start, Met::default(), &mut path.trim_suffix(b"/").to_vec());
        Some(picker.selection)
            .filter(|selection| selection.shortlist.directories.len() <= MAX_WALKS)
    }
}

struct Picker<'a> {
    screen: Screen<'a>,
    is_in_doubt: bool,
    admits: Option<Admits<'a>>,
    selection: Selection,
}

impl Picker<'_> {
    fn pick(&mut self, directory: &Directory, met: Met, bytes: &mut Vec<u8>) {
        if let Some(span) = &directory.span
            && !(self.is_in_doubt
                || span.has_unwatched
                || (self.admits.is_some() && self.screen.is_blind_to_ignored(span)))
            && !self.screen.may_pass_any(met, span)
        {
            self.selection.shortlist.ruled_out += span.slots.len() as u64;
            return;
        }
        let length = bytes.len();
        let mut names = directory.span.as_ref().map(|span| span.names.clone());
        for entry @ Entry { name, kind } in &directory.entries {
            let (is_directory, is_ignored) = kind.nature();
            let may_match = is_directory || self.screen.passes(met, entry, names.clone());
            names = names.and_then(|names| catalog::past(entry, names));
            let doubt = match kind {
                Kind::File(Content::Read(stamp, _)) if self.is_in_doubt && !may_match => {
                    Some(*stamp)
                }
                _ => None,
            };
            // Most entries end here, before their paths are put together or matched against globs.
            if (!may_match && doubt.is_none()) || (is_ignored && self.admits.is_none()) {
                self.selection.shortlist.ruled_out += u64::from(!is_ignored);
                continue;
            }
            bytes.push(b'/');
            bytes.extend_from_slice(name.as_bytes());
            let (path, shortlist) =
                (Path::new(OsStr::from_bytes(bytes)), &mut self.selection.shortlist);
            match (kind, doubt) {
                _ if self.admits.is_some_and(|admits| !admits(path, is_directory, is_ignored)) => {}
                (Kind::Directory(inner), _) => {
                    let met = self.screen.meet(met, name);
                    self.pick(inner, met, bytes);
                }
                (_, Some(stamp)) => self.selection.doubted.push(path, stamp),
                _ if is_directory => shortlist.directories.push(path.into()),
                _ => shortlist.files.push(path, ()),
            }
            bytes.truncate(length);
        }
        debug_assert!(names.is_none_or(|names| names.is_empty()), "the catalog is out of step");
    }
}
