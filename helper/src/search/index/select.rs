//! Picks from a tree what a search has to look at.

use std::path::{Path, PathBuf};

use super::filters::Verdicts;
use super::needs::Needs;
use super::tree::{Content, Directory, Entry, Kind, Tree};
use crate::search::walk::{Admits, Shortlist};

impl Tree {
    /// For the directory at `way`, which the search spells as `directory`. `None` if that is not watched.
    pub(super) fn shortlist(
        &mut self,
        way: &Path,
        directory: &Path,
        needs: &Needs,
        admits: Option<Admits>,
    ) -> Option<Shortlist> {
        let start = self.root.below(way).filter(|_| self.outside.hold_for(way))?;
        let verdicts = self.store.filters.test(&needs.content);
        let mut picker = Picker {
            verdicts,
            part_of_name: needs.name.as_bytes(),
            admits,
            shortlist: Shortlist::default(),
        };
        picker.pick(start, &mut directory.to_owned());
        Some(picker.shortlist)
    }
}

struct Picker<'a> {
    verdicts: Verdicts,
    part_of_name: &'a [u8],
    admits: Option<Admits<'a>>,
    shortlist: Shortlist,
}

impl Picker<'_> {
    fn pick(&mut self, directory: &Directory, path: &mut PathBuf) {
        for Entry { name, kind } in &directory.entries {
            let (is_directory, is_ignored) = kind.nature();
            let may_match = match kind {
                Kind::File(Content::Read(_, Some(slot))) if !self.verdicts.passes(*slot) => false,
                _ => {
                    is_directory
                        || self.part_of_name.is_empty()
                        || has_part(name.as_encoded_bytes(), self.part_of_name)
                }
            };
            // Most entries end here, without their paths being put together.
            if self.admits.is_none() && (is_ignored || !may_match) {
                self.shortlist.ruled_out += u64::from(!is_ignored);
                continue;
            }
            path.push(&**name);
            match kind {
                _ if self.admits.is_some_and(|admits| !admits(path, is_directory, is_ignored)) => {}
                Kind::Directory(inner) => self.pick(inner, path),
                _ if is_directory => self.shortlist.directories.push(path.clone()),
                _ if may_match => self.shortlist.files.push(path.clone()),
                _ => self.shortlist.ruled_out += 1,
            }
            path.pop();
        }
    }
}

fn has_part(name: &[u8], part: &[u8]) -> bool {
    let first = part[0].to_ascii_lowercase();
    let starts = 0..(name.len() + 1).saturating_sub(part.len());
    starts.into_iter().any(|start| {
        name[start].to_ascii_lowercase() == first
            && name[start..start + part.len()].eq_ignore_ascii_case(part)
    })
}
