//! Receives one regular file.

use std::fs::File;
use std::sync::atomic::Ordering::Relaxed;

use longreach_protocol::ops::{Counts, Piece};
use longreach_protocol::{ByteString, Code, Error, Metadata, Result};
use nix::fcntl::OFlag;

use super::backlog::SMALL;
use super::{Spot, Writer, attributes};
use crate::fs::{self, Directory};
use crate::transfer::content::{BLOCK, BlockReader, Hasher, write_block};
use crate::transfer::conversation::out_of_order;
use crate::transfer::delta;
use crate::transfer::importer::{count, source_failed};
use crate::transfer::staging::{self, write_failed};
use crate::transfer::survey::Action;

impl<'a> Writer<'_, 'a, '_, '_> {
    pub(super) fn write_file(&mut self, spot: &Spot<'a>) -> Result<()> {
        let Spot { placed, index, ref parent, .. } = *spot;
        let (entry, action) = (&placed.tree.entries()[index], placed.slots[index].action);
        let received = match self.next_piece()? {
            Piece::Same if action == Action::Compare => return self.keep_file(spot),
            Piece::Begin { changed: None, kept: 0 }
                if action == Action::Fill
                    && !spot.adopted
                    && self.single_syncs == 0
                    && SMALL.contains(&entry.metadata.size) =>
            {
                return self.put_off(spot);
            }
            Piece::Begin { changed, kept } => {
                self.receive(spot, &changed.unwrap_or(entry.metadata), kept)
            }
            Piece::Failed => Err(source_failed()),
            _ => return Err(out_of_order()),
        };
        match received {
            Ok((file, counts)) => self.complete(index, counts, || file.sync_all()),
            Err(error) if action == Action::Fill => Err(take_back(parent, &entry.name, error)),
            Err(error) => Err(error),
        }
    }

    /// The content is right, so only the attributes may need to follow.
    fn keep_file(&mut self, spot: &Spot<'a>) -> Result<()> {
        let Spot { placed, index, ref parent, .. } = *spot;
        let entry = &placed.tree.entries()[index];
        self.tally.counts += count(entry, Action::Keep);
        if placed.slots[index].leftover {
            self.stage(spot)?;
            self.unit.take().inspect(|unit| unit.discard());
        }
        let name = placed.final_name(index).as_path();
        if placed.slots[index].outdated {
            self.tally.counts.updated += 1;
            let file = fs::open(parent, name, OFlag::O_RDONLY).map_err(write_failed)?;
            self.tally.changed = true;
            self.note(placed, index, attributes::apply(&file, &entry.metadata).err());
        }
        Ok(())
    }

    /// Writes and verifies the content. Returns the file, and what it adds to the counts.
    fn receive(
        &mut self,
        spot: &Spot<'a>,
        metadata: &Metadata,
        kept: u64,
    ) -> Result<(File, Counts)> {
        let (file, mut hasher) = self.open_for_writing(spot, kept)?;
        let Spot { placed, index, ref parent, .. } = *spot;
        let (slot, name) = (placed.slots[index], placed.final_name(index).as_path());
        let old = slot.has_basis.then(|| fs::open(parent, name, OFlag::O_RDONLY).ok()).flatten();
        let (done, mut end, mut reused_bytes) = (self.job.done.load(Relaxed), kept, 0);
        let (size, digest) = loop {
            match self.next_piece()? {
                Piece::Block { offset, spans }
                    if offset >= end && offset % BLOCK == 0 && offset < 1 << 62 =>
                {
                    let (bytes, reused) =
                        delta::join(spans, old.as_ref()).map_err(|_| basis_changed())?;
                    reused_bytes += reused;
                    hasher.block(offset, &bytes);
                    write_block(&file, offset, &bytes, metadata.sparse).map_err(write_failed)?;
                    end = offset + bytes.len() as u64;
                    self.job.done.store(done.saturating_add(end), Relaxed);
                    self.publisher.wrote(bytes.len(), self.unit.as_ref());
                }
                Piece::End { size, digest } if size >= end => break (size, digest),
                Piece::Failed => return Err(source_failed()),
                _ => return Err(out_of_order()),
            }
        };
        hasher
            .verify(size, digest)
            .map_err(|error| if reused_bytes > 0 { basis_changed() } else { error })?;
        if slot.action.replaces() {
            attributes::inherit_owner(&file, parent, name);
        }
        self.note(placed, index, seal(&file, metadata, end, size)?);
        if let Some(unit) = self.unit.as_mut().filter(|_| size >= delta::OUTLINED_SIZE) {
            unit.replaced = old;
        }
        let counts = count(&placed.tree.entries()[index], slot.action);
        Ok((file, Counts { bytes: size, resumed_bytes: kept, reused_bytes, ..counts }))
    }

    /// The file, cut to its first `kept` bytes, and a hasher that has seen those.
    fn open_for_writing(&mut self, spot: &Spot<'a>, kept: u64) -> Result<(File, Hasher)> {
        let Spot { placed, index, ref parent, .. } = *spot;
        let name = placed.final_name(index).as_path();
        let (file, adopted) = match placed.slots[index].action {
            Action::Fill if spot.adopted => (staging::reopen_file(parent, name), true),
            Action::Fill => (staging::create_file(parent, name), false),
            _ if self.stage(spot)? => {
                (staging::reopen_file(parent, placed.staging_name(index).as_path()), true)
            }
            _ => (
                self.unit
                    .as_ref()
                    .and_then(|unit| unit.lock.as_ref())
                    .expect("a file is locked")
                    .try_clone(),
                false,
            ),
        };
        let file = file.map_err(write_failed)?;
        if !adopted && kept == 0 {
            return Ok((file, Hasher::default()));
        }
        // Hashed again now that it is locked, so the final digest covers what is really there.
        let found = file.set_len(kept).and_then(|()| fs::metadata(&file)).map_err(write_failed)?;
        let mut reader = BlockReader::new(&file, &found, self.job.cancellation);
        reader.digest_to(kept)?;
        let hasher = reader.hasher;
        Ok((file, hasher))
    }
}

/// Gives a file that has been written up to `end` its size and attributes. Returns a note, if there is one.
pub(super) fn seal(file: &File, source: &Metadata, end: u64, size: u64) -> Result<Option<Error>> {
    if source.sparse || size != end {
        file.set_len(size).map_err(write_failed)?;
    }
    Ok(attributes::apply(file, source).err())
}

/// Half a file must not be published with its directory.
pub(super) fn take_back(parent: &Directory, name: &ByteString, error: Error) -> Error {
    let is_harmless = matches!(error.code, Code::Cancelled | Code::AlreadyExists);
    match is_harmless || fs::discard(parent, name, &|| Ok(())).is_ok() {
        true => error,
        false => Error { code: Code::Internal, ..error },
    }
}

fn basis_changed() -> Error {
    Error::new(Code::Stale, "it or its source changed during the transfer").hint("run it again")
}
