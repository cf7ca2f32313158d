//! A file's content as aligned blocks, and its digest.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use longreach_protocol::ops::Digest;
use longreach_protocol::{CHUNK, Cancellation, Code, Error, Metadata, Result};
use rustix::buffer::spare_capacity;
use rustix::io::{pread, retry_on_intr};

use crate::platform;

pub(super) const BLOCK: u64 = CHUNK as u64;

/// The unit in which filesystems make holes.
const PAGE: usize = 4096;

fn is_zero(bytes: &[u8]) -> bool {
    static ZEROS: [u8; PAGE] = [0; PAGE];
    bytes.chunks(PAGE).all(|page| page == &ZEROS[..page.len()])
}

/// Hashes blocks of zeros as gaps, so that a hole costs nothing and equals written zeros.
#[derive(Clone, Default)]
pub(super) struct Hasher {
    data: blake3::Hasher,
    gaps: blake3::Hasher,
    next: u64,
}

impl Hasher {
    pub(super) fn block(&mut self, offset: u64, bytes: &[u8]) {
        if is_zero(bytes) {
            return;
        }
        if offset != self.next {
            self.gaps.update(&self.next.to_be_bytes()).update(&offset.to_be_bytes());
        }
        self.data.update(bytes);
        self.next = offset + bytes.len() as u64;
    }

    pub(super) fn digest(&self, size: u64) -> Digest {
        self.gaps
            .clone()
            .update(&size.to_be_bytes())
            .update(self.data.finalize().as_bytes())
            .finalize()
            .into()
    }

    pub(super) fn verify(&self, size: u64, sent: Digest) -> Result<()> {
        match self.digest(size) == sent {
            true => Ok(()),
            false => Err(Error::new(Code::Io, "what arrived differs from what was sent")
                .hint("run it again")),
        }
    }
}

/// Reads a file from start to end, hashing as it goes.
pub(super) struct BlockReader<'a> {
    file: &'a File,
    sparse: bool,
    cancellation: &'a Cancellation,
    pub(super) hasher: Hasher,
    pub(super) offset: u64,
}

impl<'a> BlockReader<'a> {
    pub(super) fn new(file: &'a File, metadata: &Metadata, cancellation: &'a Cancellation) -> Self {
        let sparse = metadata.sparse && metadata.size > BLOCK;
        Self { file, sparse, cancellation, hasher: Hasher::default(), offset: 0 }
    }

    /// The next block before `end` that is not wholly in a hole, with its offset.
    pub(super) fn next(&mut self, end: u64) -> Result<Option<(u64, Vec<u8>)>> {
        self.cancellation.check()?;
        if self.sparse && self.offset < end {
            let data = platform::next_data(self.file, self.offset);
            self.offset = data.map_or(end, |data| (data - data % BLOCK).clamp(self.offset, end));
        }
        let (offset, length) = (self.offset, end.saturating_sub(self.offset).min(BLOCK));
        let block = read_at(self.file, offset, length as usize)
            .map_err(|error| Error::io("read it", error))?;
        self.hasher.block(offset, &block);
        self.offset += block.len() as u64;
        Ok((!block.is_empty()).then_some((offset, block)))
    }

    /// Reads on to `end`, or to the end of the file, and gives the digest of all so far.
    pub(super) fn digest_to(&mut self, end: u64) -> Result<Digest> {
        while self.next(end)?.is_some() {}
        Ok(self.hasher.digest(self.offset))
    }
}

/// `length` bytes, or fewer at the end of the file.
pub(super) fn read_at(file: &File, offset: u64, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length);
    while bytes.len() < length {
        let position = offset.saturating_add(bytes.len() as u64);
        if retry_on_intr(|| pread(file, spare_capacity(&mut bytes), position))? == 0 {
            break;
        }
    }
    bytes.truncate(length);
    Ok(bytes)
}

/// How far to read a file. Kernel files claim to be empty; others are taken as long as they were
/// when opened, so that a growing log has an end.
pub(super) fn extent(metadata: &Metadata) -> u64 {
    if metadata.size == 0 { u64::MAX } else { metadata.size }
}

/// Writes a block into space that reads as zeros so far, leaving holes if `sparse`.
pub(super) fn write_block(file: &File, offset: u64, bytes: &[u8], sparse: bool) -> io::Result<()> {
    if !sparse {
        return file.write_all_at(bytes, offset);
    }
    let zero_pages: Vec<_> = bytes.chunks(PAGE).map(is_zero).collect();
    let mut start = 0;
    for run in zero_pages.chunk_by(|one, next| one == next) {
        let end = bytes.len().min(start + run.len() * PAGE);
        if !run[0] {
            file.write_all_at(&bytes[start..end], offset + start as u64)?;
        }
        start = end;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digest(blocks: &[(u64, u8)], size: u64) -> Digest {
        let mut hasher = Hasher::default();
        blocks.iter().for_each(|(index, byte)| hasher.block(index * BLOCK, &[*byte; CHUNK]));
        hasher.digest(size * BLOCK)
    }

    #[test]
    fn a_hole_equals_zeros_and_nothing_else() {
        let reference = digest(&[(1, 7)], 3);
        assert_eq!(digest(&[(0, 0), (1, 7), (2, 0)], 3), reference);
        for other in
            [digest(&[(0, 7)], 3), digest(&[(2, 7)], 3), digest(&[(1, 7)], 2), digest(&[(1, 8)], 3)]
        {
            assert_ne!(other, reference);
        }
    }
}
