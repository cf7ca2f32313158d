//! Lines up three texts: HEAD's, the index's and the worktree's.
//!
//! The hunks are those from HEAD to the worktree, which no staging changes. Each is a region of all
//! three texts, and its state is simply what the index holds there.

use std::collections::HashMap;
use std::ops::Range;

use longreach_protocol::Result;
use longreach_protocol::ops::{DiffText, HunkState};

use crate::diff::{self, CONTEXT, Diff, Run};

/// A stretch outside which the three texts agree.
pub(super) struct Region {
    /// Lines of HEAD.
    head: Range<usize>,
    /// Bytes of the index.
    index: Range<usize>,
    /// Lines of the worktree.
    worktree: Range<usize>,
    /// Its hunks from HEAD to the worktree: one, unless a staged change joins several or is alone.
    hunks: Range<usize>,
}

pub(super) struct Alignment<'a> {
    /// From HEAD to the worktree.
    diff: Diff<'a>,
    hunks: Vec<Vec<Run>>,
    index: &'a [u8],
    pub(super) regions: Vec<Region>,
}

impl<'a> Alignment<'a> {
    pub(super) fn new(head: &'a [u8], index: &'a [u8], worktree: &'a [u8]) -> Result<Self> {
        let diff = Diff::new(head, worktree)?;
        let hunks = diff.hunks().map(<[Run]>::to_vec).collect();
        let mut this = Self { diff, hunks, index, regions: Vec::new() };
        this.regions = match this.as_whole_hunks() {
            Some(regions) => regions,
            None => this.merged_with(&Diff::new(head, index)?),
        };
        Ok(this)
    }

    /// The regions, if the index is HEAD with some of the hunks. Trying that first matters: in
    /// repetitive text, a diff to the index may put the same change somewhere else.
    fn as_whole_hunks(&self) -> Option<Vec<Region>> {
        /// Repetitive text can be read in many ways. A few are enough to find one.
        const READINGS: usize = 32;
        let Diff { old: head, new: worktree, .. } = &self.diff;
        let after =
            |at: usize, text: &[u8]| self.index[at..].starts_with(text).then_some(at + text.len());
        // For each hunk, the index's bytes that it may be, each with the reading before it.
        let (mut steps, mut line) = (vec![vec![(0..0, 0)]], 0);
        for Run { old, new } in self.hunks.iter().map(|runs| Run::covering(runs)) {
            let mut readings = Vec::<(Range<usize>, usize)>::new();
            for (previous, (before, _)) in steps.last()?.iter().enumerate() {
                let Some(start) = after(before.end, head.slice(line..old.start)) else { continue };
                for end in [head.slice(old.clone()), worktree.slice(new.clone())]
                    .into_iter()
                    .filter_map(|text| after(start, text))
                {
                    if readings.len() < READINGS
                        && readings.iter().all(|(other, _)| other.end != end)
                    {
                        readings.push((start..end, previous));
                    }
                }
            }
            steps.push(readings);
            line = old.end;
        }
        let mut chosen = steps
            .last()?
            .iter()
            .position(|(last, _)| self.index[last.end..] == *head.slice(line..head.len()))?;
        let backwards = self.hunks.iter().enumerate().rev().map(|(number, runs)| {
            let (Run { old, new }, (index, previous)) =
                (Run::covering(runs), steps[number + 1][chosen].clone());
            chosen = previous;
            Region { head: old, index, worktree: new, hunks: number..number + 1 }
        });
        let mut regions: Vec<_> = backwards.collect();
        regions.reverse();
        Some(regions)
    }

    /// The regions in general: the hunks of both diffs from HEAD, joined where they touch.
    fn merged_with(&self, staged: &Diff) -> Vec<Region> {
        const WORKTREE: usize = 0;
        const INDEX: usize = 1;
        let ours = self.hunks.iter().map(|runs| (Run::covering(runs), WORKTREE));
        let mut spans: Vec<_> =
            ours.chain(staged.hunks().flatten().map(|run| (run.clone(), INDEX))).collect();
        spans.sort_by_key(|(span, _)| span.old.start);

        // A staged change close to a hunk is part of it, but joins it to the next only by touching both.
        let reach = |side, has_hunk| if side == WORKTREE && has_hunk { 0 } else { CONTEXT };
        // How many more lines than HEAD each text has so far.
        let (mut growth, mut hunks, mut regions) = ([0isize; 2], 0, Vec::new());
        let mut spans = spans.into_iter().peekable();
        while let Some((first, _)) = spans.peek() {
            let (mut head, before, first_hunk) = (first.old.clone(), growth, hunks);
            while let Some((span, side)) = spans.next_if(|(next, side)| {
                next.old.start <= head.end + reach(*side, hunks > first_hunk)
            }) {
                head.end = head.end.max(span.old.end);
                growth[side] += span.new.len() as isize - span.old.len() as isize;
                hunks += usize::from(side == WORKTREE);
            }
            let lines = |side: usize| {
                head.start.saturating_add_signed(before[side])
                    ..head.end.saturating_add_signed(growth[side])
            };
            regions.push(Region {
                index: staged.new.bytes(lines(INDEX)),
                worktree: lines(WORKTREE),
                hunks: first_hunk..hunks,
                head,
            });
        }
        regions
    }

    fn texts(&self, region: &Region) -> [&'a [u8]; 3] {
        [
            self.diff.old.slice(region.head.clone()),
            &self.index[region.index.clone()],
            self.diff.new.slice(region.worktree.clone()),
        ]
    }

    pub(super) fn state(&self, region: &Region) -> HunkState {
        let [head, index, worktree] = self.texts(region);
        super::file::state(head, index, worktree)
    }

    /// Where it starts in the worktree.
    pub(super) fn line(&self, region: &Region) -> u64 {
        region.worktree.start as u64 + 1
    }

    /// For each region, what tells it from every other of this file.
    ///
    /// That is its text, the lines of HEAD before it, and how often those have come up already. No
    /// line number is part of it, so committing another hunk changes nothing either.
    pub(super) fn identities(&self) -> Vec<blake3::Hash> {
        let Diff { old: head, new: worktree, .. } = &self.diff;
        let parts = |region: &Region| -> Vec<(Range<usize>, &[u8])> {
            let spans = self.hunks[region.hunks.clone()].iter().map(|runs| Run::covering(runs));
            match region.hunks.is_empty() {
                true => vec![(region.head.clone(), self.texts(region)[1])],
                false => spans.map(|Run { old, new }| (old, worktree.slice(new))).collect(),
            }
        };
        let before = |line: usize| head.slice(line.saturating_sub(CONTEXT)..line);
        let mut seen: HashMap<_, u64> = self
            .regions
            .iter()
            .flat_map(parts)
            .map(|(lines, _)| (before(lines.start), 0))
            .collect();
        let mut counted = 0;
        let identify = |region| {
            let mut hasher = blake3::Hasher::new();
            for (lines, text) in parts(region) {
                for line in std::mem::replace(&mut counted, lines.start)..lines.start {
                    seen.entry(before(line)).and_modify(|count| *count += 1);
                }
                for piece in [
                    &seen[before(lines.start)].to_be_bytes(),
                    before(lines.start),
                    head.slice(lines),
                    text,
                ] {
                    hasher.update(&(piece.len() as u64).to_be_bytes()).update(piece);
                }
            }
            hasher.update(&[region.hunks.is_empty().into()]).finalize()
        };
        self.regions.iter().map(identify).collect()
    }

    /// The diff from HEAD to the worktree.
    pub(super) fn render(&self, region: &Region) -> DiffText {
        let mut text = DiffText::default();
        self.hunks[region.hunks.clone()]
            .iter()
            .for_each(|runs| self.diff.render(runs, [0, 0], &mut text));
        text
    }

    /// The diffs from HEAD to the index, and from there to the worktree.
    pub(super) fn render_halves(&self, region: &Region) -> Result<[DiffText; 2]> {
        let (head, Range { start, end }) = (&self.diff.old, region.head.clone());
        let (before, after) =
            (start.saturating_sub(CONTEXT)..start, end..head.len().min(end + CONTEXT));
        let [old, staged, new] = self
            .texts(region)
            .map(|text| [head.slice(before.clone()), text, head.slice(after.clone())].concat());
        let in_index = memchr::memchr_iter(b'\n', &self.index[..region.index.start]).count();
        let [in_head, in_index, in_worktree] =
            [start, in_index, region.worktree.start].map(|line| line.saturating_sub(before.len()));
        Ok([
            diff::unified(&old, &staged, [in_head, in_index])?,
            diff::unified(&staged, &new, [in_index, in_worktree])?,
        ])
    }

    /// The index, with the worktree's text in the `chosen` regions if `staging`, and else HEAD's.
    pub(super) fn new_index(&self, chosen: &[&Region], staging: bool) -> Vec<u8> {
        let text = |region| self.texts(region)[if staging { 2 } else { 0 }];
        replace(self.index, chosen.iter().map(|region| (region.index.clone(), text(region))))
    }

    /// The worktree, with HEAD's text in the `chosen` regions.
    pub(super) fn reverted_worktree(&self, chosen: &[&Region]) -> Vec<u8> {
        let worktree = &self.diff.new;
        replace(
            worktree.text,
            chosen
                .iter()
                .map(|region| (worktree.bytes(region.worktree.clone()), self.texts(region)[0])),
        )
    }
}

fn replace<'a>(
    text: &[u8],
    replacements: impl Iterator<Item = (Range<usize>, &'a [u8])>,
) -> Vec<u8> {
    let (mut result, mut position) = (Vec::with_capacity(text.len()), 0);
    for (range, replacement) in replacements {
        result.extend_from_slice(&text[position..range.start]);
        result.extend_from_slice(replacement);
        position = range.end;
    }
    result.extend_from_slice(&text[position..]);
    result
}
