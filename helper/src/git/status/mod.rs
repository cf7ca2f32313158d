//! Finds the files that may differ between HEAD, the index and the worktree.

mod by_git;
mod head;
mod worktree;

use std::collections::BTreeMap;

use longreach_protocol::{Cancellation, Error, Result};

use super::index_file::IndexFile;
use super::repository::{Blob, Repository};

/// What is known of a file in the worktree before it is read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sighting {
    /// It is as the index has it.
    Clean,
    /// It may not be, or it is untracked.
    Suspect,
    /// It is not there, or Git ignores it.
    Absent,
    /// Git has been told not to look, and takes it to be as the index has it.
    Skipped,
    Conflicted,
}

#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub(super) head: Option<Blob>,
    pub(super) index: Option<Blob>,
    /// The index has its name, and no content yet.
    pub(super) intent_to_add: bool,
    pub(super) worktree: Sighting,
}

#[derive(Default)]
pub(super) struct Status {
    /// By path from the worktree's root.
    pub(super) candidates: BTreeMap<Vec<u8>, Candidate>,
    /// What could not be looked at. Paths are from the root too.
    pub(super) unreadable: Vec<Error>,
}

/// The status of the file or directory `scope`, which is empty for the whole worktree.
pub(super) fn status(
    repository: &Repository,
    index: &IndexFile,
    scope: &[u8],
    cancellation: &Cancellation,
) -> Result<Status> {
    if !index.is_plain() {
        return by_git::status(repository, scope);
    }
    let staged = head::differences(repository, index, scope)?;
    let (sightings, unreadable) = worktree::differences(repository, index, scope, cancellation)?;
    let mut status = Status { candidates: BTreeMap::new(), unreadable };
    for path in staged.keys().chain(sightings.keys()) {
        let entry = index.at(path).first();
        let blob = entry.filter(|entry| !entry.is_intent_to_add()).map(|entry| index.blob(entry));
        let worktree = match entry {
            Some(entry) if entry.is_conflicted() => Sighting::Conflicted,
            Some(entry) if entry.is_skipped() && !sightings.contains_key(path) => Sighting::Skipped,
            _ => sightings.get(path).copied().unwrap_or(if entry.is_some() {
                Sighting::Clean
            } else {
                Sighting::Absent
            }),
        };
        let (head, intent_to_add) =
            (staged.get(path).copied().unwrap_or(blob), entry.is_some() && blob.is_none());
        status
            .candidates
            .insert(path.clone(), Candidate { head, index: blob, intent_to_add, worktree });
    }
    Ok(status)
}

/// The start of the paths that are in `directory`.
fn prefix(directory: &[u8]) -> Vec<u8> {
    if directory.is_empty() { Vec::new() } else { [directory, b"/"].concat() }
}

/// Splits the sorted entries below `prefix` by their next name. A name that ends in a slash stands
/// for a directory, with all that is below it.
fn children<'a>(
    index: &'a IndexFile,
    mut entries: &'a [super::index_file::Entry],
    prefix: usize,
) -> impl Iterator<Item = (&'a [u8], &'a [super::index_file::Entry])> {
    std::iter::from_fn(move || {
        let path = index.path(entries.first()?);
        let (end, count) = match memchr::memchr(b'/', &path[prefix..]) {
            Some(slash) => (
                prefix + slash + 1,
                index.with_prefix(entries, &path[..=prefix + slash]).len().max(1),
            ),
            None => {
                (path.len(), entries.iter().take_while(|entry| index.path(entry) == path).count())
            }
        };
        Some((&path[prefix..end], entries.split_off(..count)?))
    })
}
