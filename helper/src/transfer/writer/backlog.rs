//! Writes the small files of a new tree on several threads, since their cost is in system calls.

use std::collections::HashSet;
use std::sync::Arc;

use longreach_protocol::ops::{Counts, Digest, Piece};
use longreach_protocol::{ByteString, Entry, Error, Result};

use super::file::{seal, take_back};
use super::{Spot, Writer};
use crate::fs::{Cursor, Directory};
use crate::parallel;
use crate::transfer::content::{Hasher, write_block};
use crate::transfer::conversation::out_of_order;
use crate::transfer::importer::{count, source_failed};
use crate::transfer::staging::{self, write_failed};
use crate::transfer::survey::{Action, PlacedTree};
use crate::transfer::{batch, delta};

/// Such a file comes as one block.
pub(super) const SMALL: std::ops::RangeInclusive<u64> = 1..=64 << 10;

const MAX_ENTRIES: usize = 256;

/// What a kill loses of all that has arrived.
const MAX_BYTES: usize = 1 << 20;

/// What is still to be done in the directory that is being staged.
#[derive(Default)]
pub(super) struct Backlog {
    files: Vec<SmallFile>,
    bytes: usize,
    /// How many descriptors those may hold.
    parents: usize,
    /// Those that get their attributes once the files are there, each with its leftovers.
    pub(super) directories: Vec<(usize, HashSet<ByteString>)>,
}

struct SmallFile {
    index: usize,
    parent: Directory,
    bytes: Vec<u8>,
    size: u64,
    digest: Digest,
}

impl Backlog {
    pub(super) fn is_full(&self) -> bool {
        self.files.len() + self.directories.len() >= MAX_ENTRIES
            || self.bytes >= MAX_BYTES
            || self.parents >= *batch::CAPACITY
    }

    /// Leaves the files for the next run to build on.
    pub(super) fn salvage(&self, placed: &PlacedTree) {
        self.files.iter().for_each(|file| drop(file.write(&placed.tree.entries()[file.index])));
    }
}

impl SmallFile {
    fn is_beside(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.parent, &other.parent)
    }

    /// Returns a note, if there is one.
    fn write(&self, Entry { name, metadata, .. }: &Entry) -> Result<Option<Error>> {
        let mut hasher = Hasher::default();
        hasher.block(0, &self.bytes);
        let write = || {
            hasher.verify(self.size, self.digest)?;
            let file = staging::create_file(&self.parent, name.as_path()).map_err(write_failed)?;
            write_block(&file, 0, &self.bytes, metadata.sparse).map_err(write_failed)?;
            seal(&file, metadata, self.bytes.len() as u64, self.size)
        };
        write().map_err(|error| take_back(&self.parent, name, error))
    }
}

impl<'a> Writer<'_, 'a, '_, '_> {
    /// Takes the rest of a small file's answer.
    pub(super) fn put_off(&mut self, spot: &Spot) -> Result<()> {
        let (bytes, last) = match self.next_piece()? {
            Piece::Block { offset: 0, spans } => {
                (delta::join(spans, None).map_err(|_| out_of_order())?.0, self.next_piece()?)
            }
            last => (Vec::new(), last),
        };
        let (size, digest) = match last {
            Piece::End { size, digest } if (bytes.len() as u64..=*SMALL.end()).contains(&size) => {
                (size, digest)
            }
            Piece::Failed => return Err(source_failed()),
            _ => return Err(out_of_order()),
        };
        self.backlog.bytes += bytes.len();
        self.publisher.wrote(bytes.len(), self.unit.as_ref());
        let file =
            SmallFile { index: spot.index, parent: spot.parent.clone(), bytes, size, digest };
        self.backlog.parents +=
            usize::from(self.backlog.files.last().is_none_or(|last| !last.is_beside(&file)));
        self.backlog.files.push(file);
        Ok(())
    }

    pub(super) fn clear_backlog(
        &mut self,
        placed: &'a PlacedTree,
        cursor: &mut Cursor,
    ) -> Result<()> {
        let Backlog { files, bytes, directories, .. } = std::mem::take(&mut self.backlog);
        let entries = placed.tree.entries();
        // Threads in one directory would mostly wait for its lock.
        let shares: Vec<_> =
            files.chunk_by(SmallFile::is_beside).flat_map(|same| same.chunks(64)).collect();
        let threads = parallel::for_files(files.len(), bytes as u64);
        let write = |(): &mut (), share: &&[SmallFile]| -> Vec<_> {
            share.iter().map(|file| file.write(&entries[file.index])).collect()
        };
        let results = parallel::map(&shares, threads, || (), write);
        for (&SmallFile { index, size, .. }, result) in
            files.iter().zip(results.into_iter().flatten())
        {
            let written = result.and_then(|note| {
                self.note(placed, index, note);
                let counts = Counts { bytes: size, ..count(&entries[index], Action::Fill) };
                self.complete(index, counts, || {
                    unreachable!("a tree this large is synced as a whole")
                })
            });
            written.or_else(|error| self.give_up(placed, index, error))?;
        }
        directories.into_iter().try_for_each(|(index, leftovers)| {
            self.close_directory(placed, index, cursor, leftovers)
                .or_else(|error| self.give_up(placed, index, error))
        })
    }
}
