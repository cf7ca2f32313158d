//! Expands a copy's source as a shell would, with `**` for any number of directories.

use std::ffi::OsStr;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use globset::{Glob, GlobMatcher};
use longreach_protocol::ops::SourcePath;
use longreach_protocol::{Cancellation, Error, Result};

use crate::fs;

/// A matcher for `name`, if it is a glob.
pub(super) fn matcher(name: &[u8]) -> Result<Option<GlobMatcher>> {
    let glob = str::from_utf8(name).ok().filter(|name| name.contains(['*', '?', '[', '{']));
    glob.into_iter().try_for_each(fs::check_glob)?;
    glob.map(|glob| Ok(Glob::new(glob).map_err(fs::bad_glob)?.compile_matcher())).transpose()
}

/// The existing paths that `source` matches, in order.
pub(super) fn expand(source: &SourcePath, cancellation: &Cancellation) -> Result<Vec<PathBuf>> {
    let (literal, pattern) =
        source.path.split_at((source.literal_prefix as usize).min(source.path.len()));
    let mut paths = vec![Path::new("/").join(OsStr::from_bytes(literal))];
    let mut components =
        pattern.split(|byte| *byte == b'/').filter(|name| !name.is_empty()).peekable();
    while let Some(component) = components.next() {
        let Some(glob) = matcher(component)? else {
            paths.iter_mut().for_each(|path| path.push(OsStr::from_bytes(component)));
            continue;
        };
        let recursive = component == b"**" && components.peek().is_some();
        let mut directories = std::mem::take(&mut paths);
        while let Some(directory) = directories.pop() {
            cancellation.check()?;
            for entry in entries(&directory)? {
                let name = entry.file_name();
                if name.as_bytes().starts_with(b".") && !component.starts_with(b".") {
                    continue;
                }
                if !recursive && glob.is_match(name) {
                    paths.push(entry.path());
                } else if recursive && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    directories.push(entry.path());
                }
            }
            paths.extend(recursive.then_some(directory));
        }
    }
    paths.retain(|path| path.symlink_metadata().is_ok());
    paths.sort_unstable();
    paths.dedup();
    Ok(paths)
}

fn entries(directory: &Path) -> Result<Vec<std::fs::DirEntry>> {
    match directory.read_dir().and_then(Iterator::collect) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(Vec::new()),
        entries => entries.map_err(|error| Error::io("read the directory", error).at(directory)),
    }
}
