//! Git's index file, as gitformat-index(5) describes it.
//!
//! libgit2 is not used for this. It takes several times as long as all the rest of a `stage` in a
//! large repository, writes back extensions that have become stale, and does not show the cached
//! trees, which spare a comparison with HEAD most of its work.

mod write;

use std::collections::HashMap;
use std::io::{ErrorKind, Read};
use std::ops::Range;

use git2::{ObjectFormat, Oid};
use longreach_protocol::{Code, Error, Metadata, Result};

pub(super) use write::Update;

use super::repository::{Blob, Repository};
use crate::fs;

const ASSUME_UNCHANGED: u16 = 0x8000;
const EXTENDED: u16 = 0x4000;
const STAGE: u16 = 0x3000;
const SKIP_WORKTREE: u16 = 0x4000;
const INTENT_TO_ADD: u16 = 0x2000;

/// The places of an entry's 32-bit fields.
const CHANGED: usize = 0;
const MODIFIED: usize = 2;
const INODE: usize = 5;
const MODE: usize = 6;
const SIZE: usize = 9;
const FIELDS: usize = 10;

pub(super) struct Entry {
    /// Where it starts in the file.
    offset: usize,
    /// Its place in the file, or for version 4 in `paths`.
    path: Range<usize>,
    flags: u16,
    extended_flags: u16,
}

impl Entry {
    pub(super) fn is_conflicted(&self) -> bool {
        self.flags & STAGE != 0
    }

    pub(super) fn is_intent_to_add(&self) -> bool {
        self.extended_flags & INTENT_TO_ADD != 0
    }

    /// In a sparse checkout, such a file counts again once it is there.
    pub(super) fn is_left_out(&self) -> bool {
        self.flags & ASSUME_UNCHANGED == 0 && self.extended_flags & SKIP_WORKTREE != 0
    }

    /// Git has been told not to look at its file.
    pub(super) fn is_skipped(&self) -> bool {
        self.flags & ASSUME_UNCHANGED != 0 || self.extended_flags & SKIP_WORKTREE != 0
    }
}

#[derive(Default)]
pub(super) struct IndexFile {
    bytes: Vec<u8>,
    /// The paths of version 4, spelled out.
    paths: Vec<u8>,
    /// Sorted by path.
    pub(super) entries: Vec<Entry>,
    /// Each with its signature and its length.
    extensions: Vec<Range<usize>>,
    version: u32,
    id_length: usize,
    /// `None` if there is no such file yet.
    pub(super) metadata: Option<Metadata>,
}

impl IndexFile {
    pub(super) fn read(repository: &Repository) -> Result<Self> {
        let id_length = if repository.format == ObjectFormat::Sha1 { 20 } else { 32 };
        let mut this = Self { id_length, ..Self::default() };
        let read =
            std::fs::File::open(repository.library.path().join("index")).and_then(|mut file| {
                this.metadata = Some(fs::metadata(&file)?);
                file.read_to_end(&mut this.bytes)
            });
        match read {
            Ok(_) => this.parse().ok_or_else(|| {
                Error::new(Code::Git, "Git's index is damaged")
                    .hint("see what `git status` says there")
            })?,
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(Error::io("read Git's index", error)),
        }
        Ok(this)
    }

    fn parse(&mut self) -> Option<()> {
        let bytes = self.bytes.get(..self.bytes.len().checked_sub(self.id_length)?)?;
        let u32_at =
            |at: usize| Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?) as usize);
        let u16_at = |at: usize| Some(u16::from_be_bytes(*bytes.get(at..)?.first_chunk()?));
        let version =
            u32_at(4).filter(|version| bytes.starts_with(b"DIRC") && (2..=4).contains(version))?;
        self.version = version as u32;
        self.entries.reserve(u32_at(8)?.min(bytes.len()));
        let (mut at, mut previous) = (12, 0..0);
        for _ in 0..u32_at(8)? {
            let (offset, start) = (at, self.paths.len());
            at += 4 * FIELDS + self.id_length + 2;
            let flags = u16_at(at - 2)?;
            let extended_flags =
                if flags & EXTENDED == 0 { 0 } else { u16_at(at).inspect(|_| at += 2)? };
            if version == 4 {
                // The path starts as the one before, less so many bytes.
                let mut dropped = usize::from(bytes.get(at)? & 0x7f);
                while bytes[at] & 0x80 != 0 {
                    at += 1;
                    dropped = (dropped + 1).checked_mul(0x80)? | usize::from(bytes.get(at)? & 0x7f);
                }
                at += 1;
                self.paths.extend_from_within(
                    previous.start..previous.start + previous.len().checked_sub(dropped)?,
                );
            }
            let length = memchr::memchr(0, bytes.get(at..)?)?;
            if version == 4 {
                self.paths.extend_from_slice(&bytes[at..at + length]);
                (previous, at) = (start..self.paths.len(), at + length + 1);
            } else {
                (previous, at) =
                    (at..at + length, offset + (at - offset + length + 1).next_multiple_of(8));
            }
            self.entries.push(Entry { offset, path: previous.clone(), flags, extended_flags });
        }
        while at < bytes.len() {
            let end = (at + 8).checked_add(u32_at(at + 4)?).filter(|end| *end <= bytes.len())?;
            self.extensions.push(std::mem::replace(&mut at, end)..end);
        }
        (at == bytes.len()).then_some(())
    }

    /// Whether it is whole in itself. A split or a sparse index is not, and needs `git`.
    pub(super) fn is_plain(&self) -> bool {
        self.extensions.iter().all(|extension| self.bytes[extension.start].is_ascii_uppercase())
    }

    pub(super) fn path(&self, entry: &Entry) -> &[u8] {
        &(if self.version == 4 { &self.paths } else { &self.bytes })[entry.path.clone()]
    }

    fn field(&self, entry: &Entry, field: usize) -> u32 {
        u32::from_be_bytes(
            *self.bytes[entry.offset + 4 * field..].first_chunk().expect("it was parsed"),
        )
    }

    pub(super) fn mode(&self, entry: &Entry) -> u32 {
        self.field(entry, MODE)
    }

    pub(super) fn blob(&self, entry: &Entry) -> Blob {
        let id = &self.bytes[entry.offset + 4 * FIELDS..][..self.id_length];
        Blob { mode: self.mode(entry), id: Oid::from_bytes(id).expect("it has an id's length") }
    }

    /// Of sorted `entries`, those whose paths start with `prefix`.
    pub(super) fn with_prefix<'a>(&self, entries: &'a [Entry], prefix: &[u8]) -> &'a [Entry] {
        let from = &entries[entries.partition_point(|entry| self.path(entry) < prefix)..];
        &from[..from.partition_point(|entry| self.path(entry).starts_with(prefix))]
    }

    /// The entries of exactly this path: one, or those of a conflict.
    pub(super) fn at(&self, path: &[u8]) -> &[Entry] {
        let from = self.with_prefix(&self.entries, path);
        &from[..from.partition_point(|entry| self.path(entry) == path)]
    }

    /// Whether a file still has the size, times and inode that Git saw.
    pub(super) fn stat_agrees(&self, entry: &Entry, found: &Metadata) -> bool {
        let time = |at| (self.field(entry, at), self.field(entry, at + 1));
        time(CHANGED) == (found.changed.seconds as u32, found.changed.nanoseconds)
            && time(MODIFIED) == (found.modified.seconds as u32, found.modified.nanoseconds)
            && (self.field(entry, INODE), self.field(entry, SIZE))
                == (found.identity.inode as u32, found.size as u32)
    }

    /// The same for Git, which may go by whole seconds.
    pub(super) fn stat_agrees_for_git(&self, entry: &Entry, found: &Metadata) -> bool {
        (self.field(entry, MODIFIED), self.field(entry, SIZE))
            == (found.modified.seconds as u32, found.size as u32)
    }

    /// Whether its file may have changed again in the tick in which Git saw it.
    pub(super) fn is_racy(&self, entry: &Entry) -> bool {
        let modified = (self.field(entry, MODIFIED), self.field(entry, MODIFIED + 1));
        self.metadata.is_some_and(|index| {
            modified >= (index.modified.seconds as u32, index.modified.nanoseconds)
        })
    }

    /// Whether Git, which may go by whole seconds, counts it as racy.
    pub(super) fn is_racy_for_git(&self, entry: &Entry) -> bool {
        self.metadata
            .is_some_and(|index| self.field(entry, MODIFIED) >= index.modified.seconds as u32)
    }

    fn extension(&self, signature: &[u8]) -> Option<&[u8]> {
        let found = self
            .extensions
            .iter()
            .find(|extension| self.bytes[extension.start..].starts_with(signature))?;
        Some(&self.bytes[found.start + 8..found.end])
    }

    /// The tree that each directory's entries amount to, where Git has worked that out, by the
    /// start of the paths in it.
    pub(super) fn cached_trees(&self) -> HashMap<Vec<u8>, Oid> {
        self.cached_tree_list()
            .filter_map(|tree| Some((tree.prefix, Oid::from_bytes(tree.id).ok()?)))
            .collect()
    }

    fn cached_tree_list(&self) -> impl Iterator<Item = CachedTree<'_>> {
        // The open directories, each with how many of its subdirectories are still to come.
        let (mut rest, mut open) =
            (self.extension(b"TREE").unwrap_or_default(), Vec::<(Vec<u8>, u64)>::new());
        std::iter::from_fn(move || {
            let (name, counts) = rest.split_at(memchr::memchr(0, rest)?);
            let (counts, after) = counts.split_at(memchr::memchr(b'\n', counts)? + 1);
            let (entries, subdirectories) =
                str::from_utf8(&counts[1..]).ok()?.trim_end().split_once(' ')?;
            let (id, subdirectories) = (
                after.get(..if entries.starts_with('-') { 0 } else { self.id_length })?,
                subdirectories.parse().ok()?,
            );
            while open.pop_if(|(_, left)| *left == 0).is_some() {}
            let prefix = open.last_mut().map_or(Vec::new(), |(parent, left)| {
                *left -= 1;
                [parent, name, b"/"].concat()
            });
            open.push((prefix.clone(), subdirectories));
            Some(CachedTree {
                bytes: rest.split_off(..name.len() + counts.len() + id.len())?,
                prefix,
                name,
                subdirectories,
                id,
            })
        })
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

/// One directory in the extension `TREE`.
struct CachedTree<'a> {
    bytes: &'a [u8],
    prefix: Vec<u8>,
    name: &'a [u8],
    subdirectories: u64,
    /// Empty if it is out of date.
    id: &'a [u8],
}
