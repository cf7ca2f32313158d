//! Where the roots of a manifest go.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use longreach_protocol::ops::{Destination, Placement};
use longreach_protocol::{ByteString, Code, Error, Result};

use crate::fs;
use crate::transfer::glob;
use crate::transfer::manifest::{Manifest, OfferedTree};

/// The directory that gets the roots, and the name of each.
pub(super) fn place(
    destination: &Destination,
    manifest: &Manifest,
) -> Result<(PathBuf, Vec<ByteString>)> {
    let path = destination.path.as_path();
    if destination.placement == Placement::Exact && !manifest.summary.expanded {
        return match (path.parent(), path.file_name(), manifest.trees.len()) {
            (Some(parent), Some(name), ..=1) => {
                Ok((parent.to_owned(), vec![Path::new(name).into()]))
            }
            _ => Err(Error::protocol("more than was asked for")),
        };
    }
    if destination.placement != Placement::Inside && path.is_symlink() {
        return Err(
            symlink_destination(path).hint("end the destination with / to go through the link")
        );
    }
    let literal: HashSet<_> = destination.names.iter().collect();
    let globs: Vec<_> =
        destination.names.iter().filter_map(|name| glob::matcher(name).ok()?).collect();
    let mut seen = HashSet::new();
    for OfferedTree { name, .. } in &manifest.trees {
        let matches_glob =
            || manifest.summary.expanded && globs.iter().any(|glob| glob.is_match(name.as_path()));
        if name.is_empty() {
            return Err(Error::new(Code::InvalidInput, "/ has no name to give it in a directory")
                .hint("name the resulting path"));
        }
        if !name.is_file_name() || !(literal.contains(name) || matches_glob()) {
            return Err(Error::protocol(format!("{name:?}, which was not asked for")));
        }
        if !seen.insert(name) {
            return Err(Error::new(Code::InvalidInput, "two sources would both get this path")
                .at(path.join(name.as_path())));
        }
    }
    Ok((
        path.components().collect(),
        manifest.trees.iter().map(|offered| offered.name.clone()).collect(),
    ))
}

/// The nearest directory at or above `container`.
pub(super) fn nearest_existing(container: &Path) -> Result<&Path> {
    for path in container.ancestors() {
        match path.symlink_metadata() {
            Ok(_) if path.is_dir() => return Ok(path),
            Ok(_) => return Err(Error::new(Code::WrongKind, "it is not a directory").at(path)),
            // Where `..` leads from a directory that does not exist cannot be checked.
            Err(error) if path.file_name().is_none() => {
                return Err(fs::unreachable_path(path, error));
            }
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
                ) => {}
            Err(error) => return Err(fs::unreachable_path(path, error)),
        }
    }
    Err(Error::protocol("a relative path"))
}

pub(super) fn symlink_destination(path: &Path) -> Error {
    Error::new(Code::WrongKind, "the destination is a symlink, which is never followed or replaced")
        .at(path)
        .hint("name what it points to, or delete it first")
}
