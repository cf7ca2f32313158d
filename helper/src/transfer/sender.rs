//! Reads the files of a manifest, and answers wants with their content.

use std::fs::File;
use std::path::PathBuf;

use longreach_protocol::ops::{ContentWant, Cut, Digest, EntryId, Piece, Verb};
use longreach_protocol::{Cancellation, Code, Entry, Error, Kind, Metadata, Result};
use nix::fcntl::OFlag;

use super::content::{BLOCK, BlockReader, extent};
use super::delta::{self, Chunker};
use super::digests::Digests;
use super::source::SourceTree;
use crate::fs::{self, Cursor, Directory};

pub(super) struct Sender<'a> {
    verb: Verb,
    trees: &'a [SourceTree],
    cancellation: &'a Cancellation,
    cursor: Option<(u32, Cursor)>,
}

/// A file that has been sent whole.
pub(super) struct Sent {
    pub(super) metadata: Metadata,
    pub(super) digest: Digest,
}

pub(super) fn not_offered() -> Error {
    Error::protocol("a request for something that was not offered")
}

fn read_failed(error: std::io::Error) -> Error {
    Error::io("read it", error)
}

impl<'a> Sender<'a> {
    pub(super) fn new(verb: Verb, trees: &'a [SourceTree], cancellation: &'a Cancellation) -> Self {
        Self { verb, trees, cancellation, cursor: None }
    }

    /// For an id that has been opened.
    pub(super) fn path(&self, file: EntryId) -> PathBuf {
        let source = &self.trees[file.tree as usize];
        source.tree.path(&source.anchor.path, file.index as usize)
    }

    /// A file of the manifest. Nothing else can be asked for.
    fn entry(&self, id: EntryId) -> Result<(&'a SourceTree, &'a Entry)> {
        let source = self.trees.get(id.tree as usize);
        let entry = source.and_then(|source| source.tree.entries().get(id.index as usize));
        source.zip(entry.filter(|entry| entry.metadata.kind == Kind::File)).ok_or_else(not_offered)
    }

    /// That, and its directory.
    fn find(&mut self, id: EntryId) -> Result<(&'a Entry, Directory)> {
        let ((source, entry), index) = (self.entry(id)?, id.index as usize);
        let cursor = match &mut self.cursor {
            Some((tree, cursor)) if *tree == id.tree => cursor,
            other => &mut other.insert((id.tree, Cursor::new(source.anchor.open_parent()?))).1,
        };
        Ok((entry, cursor.scanned(&source.tree, source.tree.parent(index)).map_err(read_failed)?))
    }

    fn open(&mut self, id: EntryId) -> Result<(&'a Entry, File, Metadata)> {
        let (entry, directory) = self.find(id)?;
        let file =
            fs::open(directory, entry.name.as_path(), OFlag::O_RDONLY).map_err(read_failed)?;
        let now = fs::metadata(&file).map_err(read_failed)?;
        if now.kind != Kind::File
            || (self.verb == Verb::Move && !is_same_state(&entry.metadata, &now))
        {
            return Err(changed());
        }
        Ok((entry, file, now))
    }

    /// Whether the importer has this content already. If it cannot be read, sending it says why.
    pub(super) fn is_same(&mut self, want: &ContentWant, digests: &Digests) -> bool {
        let mut digest = || {
            let entry = self.entry(want.file).ok()?.1;
            digests.recall(&entry.metadata).or_else(|| {
                digests.read(self.find(want.file).ok()?.1, entry.name.as_path(), self.cancellation)
            })
        };
        want.existing.is_some() && want.existing == digest()
    }

    /// Reads it anew, whatever is remembered of it.
    pub(super) fn digest(&mut self, id: EntryId) -> Result<Digest> {
        let (_, file, metadata) = self.open(id)?;
        BlockReader::new(&file, &metadata, self.cancellation).digest_to(extent(&metadata))
    }

    pub(super) fn outline(&mut self, id: EntryId, cut: Cut) -> Piece {
        let cancellation = self.cancellation;
        let outline = |(_, file, Metadata { size, .. })| {
            Chunker { file: &file, size, cancellation }.outline(cut)
        };
        Piece::Outline(self.open(id).map(outline).unwrap_or_default())
    }

    /// Answers a want for content that differs from the importer's.
    pub(super) fn send(
        &mut self,
        want: &ContentWant,
        mut push: impl FnMut(Piece) -> Result<()>,
    ) -> Result<Option<Sent>> {
        let (entry, file, metadata) = self.open(want.file)?;
        if !want.fetch {
            return push(Piece::Differs).map(|()| None);
        }
        let cancellation = self.cancellation;
        let from_start = || BlockReader::new(&file, &metadata, cancellation);
        let mut reader = from_start();
        if let Some((length, prefix)) = want.prefix
            && (length == metadata.size || (length < metadata.size && length % BLOCK == 0))
            && reader.digest_to(length)? != prefix
        {
            reader = from_start();
        }
        let changed_since_scan = Some(metadata).filter(|now| *now != entry.metadata);
        let chunker = Chunker { file: &file, size: metadata.size, cancellation };
        let reuses = want.basis.as_ref().map(|basis| {
            // Its outline may be of what it was before.
            let known = if changed_since_scan.is_some() { &[] } else { &basis.known[..] };
            chunker.reuses(known, &basis.chunks, basis.cut)
        });
        let reuses = reuses.transpose()?.unwrap_or_default();
        let mut reuses = &reuses[..];

        push(Piece::Begin { changed: changed_since_scan, kept: reader.offset })?;
        while let Some((offset, bytes)) = reader.next(extent(&metadata))? {
            push(Piece::Block { offset, spans: delta::split(offset, bytes, &mut reuses) })?;
        }
        let (size, digest) = (reader.offset, reader.hasher.digest(reader.offset));

        // If the file was written to meanwhile, what was read may be a mix that never existed. A
        // second reading tells that from a log that has only grown.
        let after = fs::metadata(&file).map_err(read_failed)?;
        if !is_same_state(&metadata, &after) && from_start().digest_to(size)? != digest {
            return Err(changed());
        }
        push(Piece::End { size, digest }).map(|()| Some(Sent { metadata, digest }))
    }
}

pub(super) fn changed() -> Error {
    Error::new(Code::Stale, "it changed during the transfer")
}

fn is_same_state(before: &Metadata, after: &Metadata) -> bool {
    // Removing another name of the file moves its change time.
    let state = |of: &Metadata| {
        (of.identity, of.size, of.modified, (!before.hard_linked).then_some(of.changed))
    };
    state(before) == state(after)
}
