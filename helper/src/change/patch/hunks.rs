//! Applies one file's hunks. They may have moved, but there is no fuzz.

use std::cell::LazyCell;

use longreach_protocol::ops::{LineRole, PatchHunk};
use longreach_protocol::{ByteString, Code, Error, Result};
use memchr::memmem;

use crate::change::endings::{BOM, split_mark, to_crlf, to_lf};
use crate::diff::Lines;

pub(super) fn misfit(message: impl Into<String>) -> Error {
    Error::new(Code::Stale, message).hint("make the patch anew against the file as it is now")
}

fn is_context(line: &&(LineRole, ByteString)) -> bool {
    line.0 == LineRole::Context
}

/// Whether a patch was made with `-U0`. In any other, a hunk lacks context only where its file ends.
pub(super) fn is_without_context<'a>(files: impl Iterator<Item = &'a [PatchHunk]> + Clone) -> bool {
    let hunks = files.flatten();
    hunks.clone().any(|hunk| hunk.skipped > 0)
        && !hunks.flat_map(|hunk| &hunk.lines).any(|line| is_context(&line))
}

pub(super) fn apply(old: &[u8], hunks: &[PatchHunk], without_context: bool) -> Result<Vec<u8>> {
    // A patch that knows nothing of the byte-order mark leaves it where it is.
    let knows_mark =
        hunks.first().is_some_and(|hunk| hunk.lines.iter().any(|(_, line)| line.starts_with(BOM)));
    let (mark, old) = if knows_mark { old.split_at(0) } else { split_mark(old) };
    let exact = Lines::new(old);
    // Only a hunk that does not fit as it is needs these.
    let folded = LazyCell::new(|| to_lf(old));
    let loose = LazyCell::new(|| Lines::new(&folded));

    let (mut new, mut position, mut drift) = (mark.to_vec(), 0, 0);
    for (number, hunk) in (1..).zip(hunks) {
        let search = Search {
            hunk,
            earliest: position,
            expected: (hunk.skipped as usize).saturating_add_signed(drift),
            without_context,
        };
        let side = |without| {
            hunk.lines
                .iter()
                .filter(|(role, _)| *role != without)
                .flat_map(|(_, line)| &**line)
                .copied()
                .collect::<Vec<_>>()
        };
        let find = |text: &[u8]| {
            search
                .find(&exact, text)
                .map(|start| (start, true))
                .or_else(|| Some((search.find(&loose, &to_lf(text))?, false)))
        };
        let Some((start, is_exact)) = find(&side(LineRole::Added)) else {
            let applied = Some(side(LineRole::Removed))
                .filter(|text| !text.is_empty() && find(text).is_some());
            let already = if applied.is_some() { "; it seems to be applied already" } else { "" };
            return Err(misfit(format!(
                "hunk {number}, for line {}, does not fit{already}",
                hunk.skipped + 1
            )));
        };
        drift = start as isize - hunk.skipped as isize;
        new.extend_from_slice(exact.slice(position..start));
        position = start;
        for (role, line) in &hunk.lines {
            match role {
                LineRole::Context => new.extend_from_slice(exact.line(position)),
                LineRole::Removed => {}
                LineRole::Added if is_exact => new.extend_from_slice(line),
                // The patch has other line endings than the file, so what it adds gets the file's.
                LineRole::Added => {
                    let neighbour = Some(exact.line(position.max(start + 1) - 1))
                        .filter(|line| line.ends_with(b"\n"));
                    let is_crlf = neighbour.unwrap_or(exact.line(0)).ends_with(b"\r\n");
                    new.extend(if is_crlf { to_crlf(line) } else { to_lf(line) });
                }
            }
            position += usize::from(*role != LineRole::Added);
        }
    }
    new.extend_from_slice(exact.slice(position..exact.len()));
    Ok(new)
}

/// Where a hunk may stand.
struct Search<'a> {
    hunk: &'a PatchHunk,
    earliest: usize,
    expected: usize,
    without_context: bool,
}

impl Search<'_> {
    /// The line nearest to the expected one at which the lines `wanted` start.
    fn find(&self, lines: &Lines, wanted: &[u8]) -> Option<usize> {
        let (count, hunk) = (Lines::new(wanted).len(), &self.hunk.lines);
        let latest = lines.len().checked_sub(count).filter(|latest| *latest >= self.earliest)?;
        let (leading, trailing) = (
            hunk.iter().take_while(is_context).count(),
            hunk.iter().rev().take_while(is_context).count(),
        );
        let starts_file = !self.without_context && leading == 0 && self.hunk.skipped == 0;
        // A lone replacement of the first lines may also be all that is in a patch made with `-U0`.
        let ends_file = hunk.iter().any(|(_, line)| !line.ends_with(b"\n"))
            || (!self.without_context && trailing == 0 && (leading > 0 || count == 0));
        let fits = |start: &usize| {
            (self.earliest..=latest).contains(start)
                && (!starts_file || *start == 0)
                && (!ends_file || *start == latest)
                && (*start == 0 || lines.line(start - 1).ends_with(b"\n"))
                && lines.slice(*start..start + count) == wanted
        };
        if leading + trailing == 0 || fits(&self.expected) {
            return Some(self.expected).filter(fits);
        }
        if starts_file || ends_file {
            return [0, latest].into_iter().find(fits);
        }

        // With the newline before it, a match can only be at the start of a line.
        let (needle, expected) =
            ([b"\n", wanted].concat(), self.expected.clamp(self.earliest, latest));
        let newline_before = |line: usize| lines.bytes(line..line).start.saturating_sub(1);
        let (floor, middle) = (newline_before(self.earliest), newline_before(expected));
        let later = memmem::find(&lines.text[middle..], &needle).map(|offset| middle + offset);
        let earlier =
            memmem::rfind(&lines.text[floor..lines.text.len().min(middle + needle.len())], &needle)
                .map(|offset| floor + offset);
        let candidates =
            [earlier, later].into_iter().flatten().map(|newline| lines.starting_at(newline + 1));
        candidates.chain([0]).filter(fits).min_by_key(|start| start.abs_diff(self.expected))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One hunk, after `skipped` lines. `|` parts its lines.
    fn patched(old: &str, skipped: u64, lines: &str) -> Option<String> {
        let role = |mark| {
            [("-", LineRole::Removed), ("+", LineRole::Added)]
                .iter()
                .find(|known| known.0 == mark)
                .map_or(LineRole::Context, |known| known.1)
        };
        let lines =
            lines.split('|').map(|line| (role(&line[..1]), line.as_bytes()[1..].into())).collect();
        let hunks = [PatchHunk { skipped, lines }];
        let new =
            apply(old.as_bytes(), &hunks, is_without_context([&hunks[..]].into_iter())).ok()?;
        String::from_utf8(new).ok()
    }

    #[test]
    fn a_hunk_goes_only_where_it_belongs() {
        for (old, skipped, hunk, expected) in [
            ("x\ny\na\nb\nc\n", 0, " a\n|-b\n|+B\n| c\n", Some("x\ny\na\nB\nc\n")),
            ("a\nb\nc\n", 7, " a\n|-b\n|+B\n| c\n", Some("a\nB\nc\n")),
            ("xa\nb\nc\n", 1, " a\n|-b\n|+B\n| c\n", None),
            // What ends or starts the file in the patch must do so here.
            ("a\nb\nc\n", 0, " a\n| b\n|+c\n", None),
            ("a\nb\nz\n", 0, " a\n| b\n|+c", None),
            ("top\na\n", 0, "+top\n| a\n", None),
            ("filled\n", 0, "+filled\n", None),
            ("a", 1, "+b\n", None),
            ("a\nb\n", 1, "+between\n", Some("a\nbetween\nb\n")),
            // An exact match wins, and otherwise the file's endings and mark stay.
            (
                "a\r\nb\r\nc\r\na\nb\nc\n",
                1,
                " a\n|-b\n|+B\n| c\n",
                Some("a\r\nb\r\nc\r\na\nB\nc\n"),
            ),
            ("a\r\nb", 0, " a\n|-b|+b\n|+c", Some("a\r\nb\r\nc")),
            ("\u{feff}a\n", 0, "+top\n| a\n", Some("\u{feff}top\na\n")),
            ("\u{feff}a\n", 0, "-\u{feff}a\n|+a\n", Some("a\n")),
        ] {
            assert_eq!(patched(old, skipped, hunk).as_deref(), expected, "{hunk:?} on {old:?}");
        }
    }
}
