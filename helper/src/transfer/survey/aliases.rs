//! Notices when two names of the source lead to one thing at the destination, where the second
//! would then replace the first.

use std::collections::HashSet;
use std::os::fd::BorrowedFd;

use longreach_protocol::{Entry, Identity, Kind, Metadata, Result};

use crate::fs::case;
use crate::transfer::staging::name_clash;

#[derive(Default)]
pub(super) struct Aliases {
    /// A mount can show one directory in two places.
    directories: HashSet<Identity>,
    /// For each open directory, outermost first. The first is that of the roots of all trees.
    levels: Vec<Siblings>,
}

/// What the names so far have led to in one directory.
#[derive(Default)]
struct Siblings {
    files: HashSet<Identity>,
    folded: HashSet<u64>,
    tells_case_apart: bool,
}

impl Aliases {
    /// Takes note that `entry`, as `name` in `directory`, has led to `found`. Entries come in their tree's order.
    pub(super) fn check(
        &mut self,
        directory: BorrowedFd,
        name: &[u8],
        entry: &Entry,
        found: &Metadata,
    ) -> Result<()> {
        self.levels.resize_with(usize::from(entry.depth) + 1, Default::default);
        let siblings = self.levels.last_mut().expect("it has just been filled");
        let seen =
            if found.kind == Kind::Directory { &mut self.directories } else { &mut siblings.files };
        if !found.hard_linked && !seen.insert(found.identity) {
            return Err(name_clash());
        }
        if !siblings.tells_case_apart && !siblings.folded.insert(case::fold(name)) {
            if case::is_one_entry(directory, name) {
                return Err(name_clash());
            }
            siblings.tells_case_apart = true;
        }
        Ok(())
    }
}
