//! Finds what a new file shares with the one that it replaces, so that only the rest is sent.
//!
//! Both are cut into chunks at places that follow their content. Large files are first compared by
//! an outline of large chunks, which both ends make at once, and only the rest by small ones. None
//! of this is trusted: the result is verified by its digest. So a failure here just ends the search.

use std::fs::File;
use std::io;
use std::ops::Range;

use fastcdc::v2020::{FastCDC, Normalization};
use foldhash::HashMap;
use longreach_protocol::ops::{Basis, Chunk, Cut, Reuse, Span};
use longreach_protocol::{CHUNK, Cancellation, Error, Result};
use twox_hash::XxHash3_64;

use super::content::{BLOCK, read_at};
use crate::platform;

/// A smaller file is sent whole.
pub(super) const MIN_SIZE: u64 = BLOCK;

/// From this size on, an outline saves more than its round trip costs.
pub(super) const OUTLINED_SIZE: u64 = 32 << 20;

/// Two lists of this length fit in a message.
const MAX_CHUNKS: usize = 32_000;

/// Bounds the memory for a file that repeats the same few chunks.
const MAX_REUSES: usize = 8 * MAX_CHUNKS;

const LOG_SIZES: std::ops::RangeInclusive<u32> = 10..=20;

/// A file that is being compared.
pub(super) struct Chunker<'a> {
    pub(super) file: &'a File,
    pub(super) size: u64,
    pub(super) cancellation: &'a Cancellation,
}

/// For the outline of a file of `size` bytes.
pub(super) fn coarse_cut(size: u64, seed: u64) -> Cut {
    Cut { log_size: (size / 8192).max(BLOCK).ilog2(), seed }
}

impl Chunker<'_> {
    pub(super) fn outline(&self, cut: Cut) -> Vec<Chunk> {
        self.chunks(0..self.size, cut).take(MAX_CHUNKS).collect()
    }

    /// Describes the old file to the exporter, given what is `known` from an outline.
    pub(super) fn basis(&self, known: Vec<Reuse>, seed: u64) -> Basis {
        let mut used: Vec<_> = known.iter().map(|run| run.from..run.from + run.length).collect();
        used.sort_unstable_by_key(|range| range.start);
        let rest = self.gaps(used);
        let bytes: u64 = rest.iter().map(|range| range.end - range.start).sum();
        // The square root balances the list against what is sent again around each change.
        let cut = Cut { log_size: bytes.isqrt().max(bytes / 8192).max(1).ilog2(), seed };
        let chunks = rest.into_iter().flat_map(|range| self.chunks(range, cut));
        Basis { chunks: chunks.take(MAX_CHUNKS).collect(), known, cut }
    }

    /// All that this new file can take from the old one, in order.
    pub(super) fn reuses(&self, known: &[Reuse], chunks: &[Chunk], cut: Cut) -> Result<Vec<Reuse>> {
        let is_sane = |run: &Reuse| run.offset.max(run.from).max(run.length) < 1 << 62;
        if !known.iter().all(is_sane) || chunks.iter().any(|chunk| chunk.offset >= 1 << 62) {
            return Err(Error::protocol("a range beyond any file"));
        }
        let rest = self.gaps(known.iter().map(|run| run.offset..run.offset + run.length));
        let rest = rest.into_iter().filter(|_| !chunks.is_empty());
        let mut reuses =
            matches(rest.flat_map(|range| self.chunks(range, cut)), chunks, MAX_REUSES);
        reuses.extend(known);
        reuses.sort_unstable_by_key(|run| run.offset);
        Ok(reuses)
    }

    /// What lies outside `ranges`, which are in the order of their starts.
    fn gaps(&self, ranges: impl IntoIterator<Item = Range<u64>>) -> Vec<Range<u64>> {
        let mut start = 0;
        let gaps = ranges.into_iter().chain(std::iter::once(self.size..self.size)).map(|range| {
            let gap = start..range.start.min(self.size);
            start = start.max(range.end);
            gap
        });
        gaps.filter(|gap| !gap.is_empty()).collect()
    }

    fn chunks(&self, mut range: Range<u64>, cut: Cut) -> impl Iterator<Item = Chunk> {
        let usual = 1 << cut.log_size.clamp(*LOG_SIZES.start(), *LOG_SIZES.end());
        // The bytes before a chunk's least size are not looked at, which matters for large files.
        // Small chunks must rather find back into step soon after a change.
        let (least, normalization) = match usual < CHUNK {
            true => (usual / 2, Normalization::Level1),
            false => (usual, Normalization::Level2),
        };
        let most = usual * 4;
        let windows = std::iter::from_fn(move || {
            self.cancellation.check().ok()?;
            range.start = platform::next_data(self.file, range.start)?;
            let wanted = range.end.saturating_sub(range.start).min((2 * most).max(1 << 20) as u64);
            let window = read_at(self.file, range.start, wanted as usize).ok()?;
            let is_last = range.start + window.len() as u64 >= range.end;
            // One that ends with the window may go on beyond it, and is cut anew with the next.
            let found = FastCDC::with_level(&window, least, usual, most, normalization)
                .filter(|chunk| is_last || chunk.offset + chunk.length < window.len());
            let describe = |fastcdc::v2020::Chunk { offset, length, .. }| Chunk {
                offset: range.start + offset as u64,
                length: length as u32,
                hash: XxHash3_64::oneshot_with_seed(cut.seed, &window[offset..offset + length]),
            };
            let chunks: Vec<_> = found.map(describe).collect();
            range.start = chunks.last().map(|last| last.offset + u64::from(last.length))?;
            Some(chunks)
        });
        windows.flatten()
    }
}

/// The `new` chunks that are among the `old`, joined into at most `limit` runs.
pub(super) fn matches(
    new: impl IntoIterator<Item = Chunk>,
    old: &[Chunk],
    limit: usize,
) -> Vec<Reuse> {
    let old: HashMap<_, _> =
        old.iter().map(|chunk| ((chunk.hash, chunk.length), chunk.offset)).collect();
    let mut runs = Vec::<Reuse>::new();
    for Chunk { offset, length, hash } in new {
        let Some(&from) = old.get(&(hash, length)) else { continue };
        let has_room = runs.len() < limit;
        match runs.last_mut() {
            Some(run)
                if (run.offset.wrapping_add(run.length), run.from + run.length)
                    == (offset, from) =>
            {
                run.length += u64::from(length)
            }
            _ if has_room => runs.push(Reuse { offset, from, length: length.into() }),
            _ => break,
        }
    }
    runs
}

/// The block at `offset` as spans. Passes over the `reuses` that end within it.
pub(super) fn split(offset: u64, block: Vec<u8>, reuses: &mut &[Reuse]) -> Vec<Span> {
    let (mut spans, mut done) = (Vec::new(), 0);
    let within = |position: u64| position.saturating_sub(offset).min(block.len() as u64) as usize;
    while let Some(run) = reuses.first().filter(|run| within(run.offset) < block.len()) {
        let (start, end) = (within(run.offset).max(done), within(run.offset + run.length));
        if start < end {
            spans.extend((done < start).then(|| Span::New(block[done..start].into())));
            let from = run.from + (offset + start as u64 - run.offset);
            spans.push(Span::Old { from, length: (end - start) as u32 });
            done = end;
        }
        if end == block.len() {
            break;
        }
        reuses.split_off_first();
    }
    match done {
        0 => spans.push(Span::New(block.into())),
        _ => spans.extend((done < block.len()).then(|| Span::New(block[done..].into()))),
    }
    spans
}

/// The bytes of a block, and how many of them came from the `old` file.
pub(super) fn join(spans: Vec<Span>, old: Option<&File>) -> io::Result<(Vec<u8>, u64)> {
    let (mut block, mut reused) = (Vec::new(), 0);
    for span in spans {
        let bytes = match (span, old) {
            (Span::New(bytes), _) => bytes.into_vec(),
            (Span::Old { from, length }, Some(old)) if block.len() + length as usize <= CHUNK => {
                reused += u64::from(length);
                read_at(old, from, length as usize)?
            }
            (Span::Old { .. }, _) => return Err(io::ErrorKind::InvalidData.into()),
        };
        if block.is_empty() { block = bytes } else { block.extend(bytes) }
    }
    Ok((block, reused))
}
