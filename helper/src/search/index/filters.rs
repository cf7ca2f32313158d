//! A Bloom filter of each file's runs of four bytes, with one hash and without regard to case.
//!
//! Filters of one size are stored across each other in groups of 64, so that one word answers for
//! 64 files. Looking at each filter by itself would cost a cache miss for each file.

use super::allowance::Allowance;
use super::needs::Need;

pub(super) const GRAM: usize = 4;

/// A filter has 2 to the power of its order in bits.
const MIN_ORDER: u32 = 8;
const MAX_ORDER: u32 = 19;

/// A filter is halved while no more than this much of it would be set.
const MAX_FILL: f32 = 0.3;

/// Maps the two cases of an ASCII letter to one byte.
pub(super) const fn fold(byte: u8) -> u8 {
    byte | 0x20
}

/// Its bit in a filter of the largest order. In a smaller one, the low bits count.
#[inline(always)]
pub(super) fn hash(gram: [u8; GRAM]) -> u32 {
    let folded = u32::from_le_bytes(gram) | u32::from_le_bytes([fold(0); GRAM]);
    (u64::from(folded).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - MAX_ORDER)) as u32
}

/// One file's, by itself.
pub(super) struct Filter(Vec<u64>);

impl Filter {
    /// An empty one, for a text of `length` bytes.
    pub(super) fn new(length: usize) -> Self {
        Self(vec![
            0;
            1 << ((length * 4).next_power_of_two().ilog2().clamp(MIN_ORDER, MAX_ORDER) - 6)
        ])
    }

    pub(super) fn add(&mut self, mut text: &[u8]) {
        let (last, words) = (self.0.len() - 1, &mut self.0[..]);
        while let Some(gram) = text.first_chunk() {
            let bit = hash(*gram);
            words[(bit >> 6) as usize & last] |= 1 << (bit & 63);
            text = &text[1..];
        }
    }

    pub(super) fn shrunk(self) -> Self {
        let Self(mut words) = self;
        while words.len() * 64 > 1 << MIN_ORDER {
            let (low, high) = words.split_at(words.len() / 2);
            let half: Vec<_> = low.iter().zip(high).map(|(low, high)| low | high).collect();
            if half.iter().map(|word| word.count_ones()).sum::<u32>() as f32
                > MAX_FILL * (half.len() * 64) as f32
            {
                break;
            }
            words = half;
        }
        Self(words)
    }
}

/// Where a file's filter is: 64 times its group, plus its bit in each of the group's words.
#[derive(Clone, Copy)]
pub(super) struct Slot(u32);

impl Slot {
    /// For a file without a filter, which passes every test.
    pub(super) const NONE: Self = Self(u32::MAX);
}

struct Group {
    words: Box<[u64]>,
    /// The lanes that have ever had a filter.
    written: u64,
}

#[derive(Default)]
pub(super) struct Filters {
    groups: Vec<Group>,
    /// For each order.
    free: [Vec<Slot>; MAX_ORDER as usize + 1],
}

impl Filters {
    /// `None` if there is no memory for it.
    pub(super) fn insert(&mut self, Filter(bits): &Filter, memory: &mut Allowance) -> Option<Slot> {
        let size = bits.len() * 64;
        let free = &mut self.free[size.ilog2() as usize];
        if free.is_empty() {
            memory.take(size * size_of::<u64>())?;
            free.extend((0..64).map(|lane| Slot(self.groups.len() as u32 * 64 + lane)));
            self.groups.push(Group { words: vec![0; size].into(), written: 0 });
        }
        let slot = free.pop()?;
        let (Group { words, written }, lane) =
            (&mut self.groups[slot.0 as usize / 64], 1 << (slot.0 % 64));
        if *written & lane != 0 {
            words.iter_mut().for_each(|word| *word &= !lane);
        }
        *written |= lane;
        for (words, mut bits) in words.as_chunks_mut::<64>().0.iter_mut().zip(bits.iter().copied())
        {
            while bits != 0 {
                words[bits.trailing_zeros() as usize] |= lane;
                bits &= bits - 1;
            }
        }
        Some(slot)
    }

    pub(super) fn remove(&mut self, slot: Slot) {
        self.free[self.groups[slot.0 as usize / 64].words.len().ilog2() as usize].push(slot);
    }

    pub(super) fn test(&self, need: &Need) -> Verdicts {
        Verdicts(self.groups.iter().map(|group| passing(need, &group.words)).collect())
    }
}

fn passing(need: &Need, words: &[u64]) -> u64 {
    match need {
        Need::Any(needs) => needs.iter().fold(0, |lanes, need| lanes | passing(need, words)),
        Need::All(needs) => needs
            .iter()
            .fold(!0, |lanes, need| if lanes == 0 { 0 } else { lanes & passing(need, words) }),
        Need::Run(grams) => {
            let mut lanes = !0;
            // Several at a time, so that their cache misses overlap.
            for grams in grams.chunks(4) {
                lanes = grams
                    .iter()
                    .fold(lanes, |lanes, gram| lanes & words[*gram as usize & (words.len() - 1)]);
                if lanes == 0 {
                    break;
                }
            }
            lanes
        }
    }
}

/// Which files may have what a search needs.
pub(super) struct Verdicts(Vec<u64>);

impl Verdicts {
    #[inline(always)]
    pub(super) fn passes(&self, Slot(slot): Slot) -> bool {
        match self.0.get(slot as usize / 64) {
            Some(lanes) => lanes >> (slot % 64) & 1 != 0,
            None => true,
        }
    }
}
