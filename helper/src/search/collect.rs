//! A search whose results stay in the helper.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use grep::regex::RegexMatcher;
use longreach_protocol::ops::{
    Report, Search, SearchBatch, SearchEvent, SearchOptions, SearchRoot,
};
use longreach_protocol::{Cancellation, Error, Result};
use parking_lot::Mutex;

use super::{Results, Walk, content};
use crate::channel::Outlet;

struct Collector<'a> {
    roots: &'a [SearchRoot],
    found: Mutex<(Vec<PathBuf>, Vec<Error>)>,
}

impl Outlet<SearchBatch> for Collector<'_> {
    fn send(&self, SearchBatch { events, text }: SearchBatch) -> Result<()> {
        let ((paths, notes), mut text) = (&mut *self.found.lock(), &text[..]);
        for event in events {
            match event {
                SearchEvent::File { root, kept, length } => {
                    assert_eq!(kept, 0, "only a search of names shortens paths");
                    let relative = Path::new(OsStr::from_bytes(
                        text.split_off(..length as usize).expect("our own batch"),
                    ));
                    paths.push(
                        self.roots[root as usize]
                            .path
                            .as_path()
                            .components()
                            .chain(relative.components())
                            .collect(),
                    );
                }
                SearchEvent::Note(note) => notes.push(*note),
                _ => {}
            }
        }
        Ok(())
    }
}

/// The sorted files of `search` in which `matcher` finds something, and what could not be read.
pub(crate) fn matching_files(
    search: &Search,
    matcher: &RegexMatcher,
    cancellation: &Cancellation,
) -> Result<(Vec<PathBuf>, Vec<Error>)> {
    let collector = Collector { roots: &search.roots, found: Mutex::default() };
    let (options, results) = (
        SearchOptions { report: Report::Name, ..search.options.clone() },
        Results::new(&collector, None, cancellation),
    );
    content::search(&Walk::new(&search.roots, &options, &results)?, matcher)?;
    results.finish()?;
    let (mut paths, notes) = std::mem::take(&mut *collector.found.lock());
    paths.sort_unstable();
    Ok((paths, notes))
}
