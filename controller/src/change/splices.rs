//! Sends only what differs from the file on the target.

use std::time::{Duration, Instant};

use longreach_helper::shared_ends;
use longreach_protocol::ops::{Compare, NewContent, Probes, Splice};
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

use crate::{Client, Code, Place, Result, Version};

/// Past this, a coarser difference is sent.
const DIFF_TIME: Duration = Duration::from_millis(500);

/// Smaller content is sent sooner than three more round trips would end.
const WORTH_COMPARING: usize = 4 << 20;

/// Each round narrows each end of the difference by this factor.
const PROBES: u64 = 48;

const FINEST_STEP: u64 = 512;

/// The splice for the bytes of `old`, at `offset`, that `new` does not share at either end.
fn splice(offset: usize, old: &[u8], new: &[u8]) -> Splice {
    let (front, back) = shared_ends(old, new);
    Splice {
        offset: (offset + front) as u64,
        remove: (old.len() - front - back) as u64,
        insert: new[front..new.len() - back].into(),
    }
}

pub(super) fn between(old: &[u8], new: &[u8]) -> NewContent {
    let mut splices = Vec::new();
    collect(0, old, new, Instant::now() + DIFF_TIME, &mut splices);
    NewContent::Spliced { splices, result: Version::of(new) }
}

/// Adds the splices for `old`, which starts at `offset`.
fn collect(offset: usize, old: &[u8], new: &[u8], deadline: Instant, splices: &mut Vec<Splice>) {
    let (front, back) = shared_ends(old, new);
    let (mut offset, old, new) =
        (offset + front, &old[front..old.len() - back], &new[front..new.len() - back]);
    if let Some((in_old, in_new)) = landmark(old, new) {
        collect(offset, &old[..in_old], &new[..in_new], deadline, splices);
        return collect(offset + in_old, &old[in_old..], &new[in_new..], deadline, splices);
    }
    let [old_lines, new_lines] =
        [old, new].map(|text| text.split_inclusive(|byte| *byte == b'\n').collect::<Vec<_>>());
    for step in
        capture_diff_slices_deadline(Algorithm::Myers, &old_lines, &new_lines, Some(deadline))
    {
        let removed = &old_lines[step.old_range()];
        if step.tag() != DiffTag::Equal {
            splices.push(splice(offset, &removed.concat(), &new_lines[step.new_range()].concat()));
        }
        offset += removed.iter().map(|line| line.len()).sum::<usize>();
    }
}

/// Where a stretch from the middle of a large `old` stands in both texts, if `new` has it just once.
/// Splitting there spares the diff all that lies between changes that are far apart.
fn landmark(old: &[u8], new: &[u8]) -> Option<(usize, usize)> {
    const LARGE: usize = 64 << 10;
    const STRETCH: usize = 256;
    let starts = [2, 1, 3].map(|quarter| old.len() / 4 * quarter);
    starts.into_iter().filter(|_| old.len() > LARGE).find_map(|start| {
        let mut found = memchr::memmem::find_iter(new, &old[start..start + STRETCH]);
        let first = found.next()?;
        found.next().is_none().then_some((start, first))
    })
}

/// Without a snapshot: finds what the file at `place` shares with `new` at its two ends, by
/// exchanging hashes. Returns its version and the rest, unless that would save little.
pub(super) async fn discover(
    client: &Client,
    place: &Place,
    new: &[u8],
) -> Result<Option<(Version, NewContent)>> {
    if new.len() < WORTH_COMPARING {
        return Ok(None);
    }
    let (site, length) = (client.locate(place).await?, new.len() as u64);
    let (mut front, mut back, mut step) = (0, 0, length);
    while site.location.target().is_some() {
        step = step.div_ceil(PROBES);
        let probes = |agreed, from_back| Probes {
            agreed,
            step,
            hashes: Probes::pieces(new, agreed, step, from_back).take(PROBES as usize).collect(),
        };
        let found = match site
            .call(Compare {
                path: site.path.clone(),
                front: probes(front, false),
                back: probes(back, true),
            })
            .await
        {
            Ok(found) => found,
            Err(cause) if cause.code == Code::Cancelled => return Err(site.error(cause)),
            // If it matters, the write fails in the same way.
            Err(_) => break,
        };
        let shortest = found.size.min(length);
        front = shortest.min(front + found.front.min(PROBES) * step);
        back = (shortest - front).min(back + found.back.min(PROBES) * step);
        if front + back < length / 4 {
            break;
        }
        if step <= FINEST_STEP {
            let splice = Splice {
                offset: front,
                remove: found.size - front - back,
                insert: new[front as usize..(length - back) as usize].into(),
            };
            return Ok(Some((
                found.version,
                NewContent::Spliced { splices: vec![splice], result: Version::of(new) },
            )));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), cases: 1000, ..Default::default() })]

        #[test]
        fn splices_turn_the_old_text_into_the_new(old in "[ab\n]{0,40}", new in "[ab\n]{0,40}") {
            let NewContent::Spliced { splices, .. } = between(old.as_bytes(), new.as_bytes()) else { panic!("no splices") };
            let mut text = old.into_bytes();
            for Splice { offset, remove, insert } in splices.into_iter().rev() {
                text.splice(offset as usize..(offset + remove) as usize, insert.into_vec());
            }
            prop_assert_eq!(text, new.into_bytes());
        }
    }
}
