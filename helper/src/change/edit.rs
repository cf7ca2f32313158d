//! `edit`: exact text for exact text, whatever the file's encoding and line endings.

use std::borrow::Cow;
use std::collections::HashSet;
use std::path::Path;

use longreach_protocol::ops::{Edit, Guard, MAX_SNAPSHOT, Outcome};
use longreach_protocol::{Code, Error, Result};
use memchr::{memchr_iter, memmem};

use super::endings::to_crlf;
use super::subject::too_large;
use super::{Commit, Content, Mutation};
use crate::diff::shared_ends;

/// How many candidates an error names.
const NAMED: usize = 10;

pub(super) fn edit(
    commit: &mut Commit,
    path: &Path,
    guard: Guard,
    edits: &[Edit],
) -> Result<Outcome> {
    let (_locks, subject) = commit.open(path)?;
    subject.check(guard)?;
    let (mut text, mut replacements) = (Cow::Borrowed(subject.text()?), 0);
    for (number, edit) in (1..).zip(edits) {
        let (edited, count) = apply(&text, edit).map_err(|error| match edits.len() {
            1 => error.at(path),
            _ => Error { message: format!("edit {number}: {error}"), ..error }.at(path),
        })?;
        (text, replacements) = (edited.into(), replacements + count);
    }
    let after = Content::File(text.into_owned());
    commit.apply(&[Mutation { replacements, ..Mutation::new(subject, after) }])
}

/// A text with LF for each CRLF, and the way back to its own offsets.
struct Folded<'a> {
    text: Cow<'a, [u8]>,
    /// The folded offset of each newline that lost its CR.
    folds: Vec<usize>,
}

impl<'a> Folded<'a> {
    fn new(original: &'a [u8]) -> Self {
        let (mut text, mut folds, mut position) = (Vec::new(), Vec::new(), 0);
        for carriage_return in memmem::find_iter(original, b"\r\n") {
            text.extend_from_slice(&original[position..carriage_return]);
            folds.push(text.len());
            position = carriage_return + 1;
        }
        if folds.is_empty() {
            return Self::exact(original);
        }
        text.extend_from_slice(&original[position..]);
        Self { text: text.into(), folds }
    }

    fn exact(original: &'a [u8]) -> Self {
        Self { text: original.into(), folds: Vec::new() }
    }

    /// An offset at a newline comes before its CR.
    fn unfold(&self, offset: usize) -> usize {
        offset + self.folds.partition_point(|fold| *fold < offset)
    }
}

/// The text after one edit, and how many matches it replaced.
fn apply(original: &[u8], Edit { old, new, all }: &Edit) -> Result<(Vec<u8>, u64)> {
    if old.is_empty() {
        return Err(Error::new(Code::InvalidInput, "the old text is empty")
            .hint("`write` creates or appends to a file"));
    }
    // Old text with a CR means exactly those bytes, where the file has them.
    let is_exact = old.contains(&b'\r') && memmem::find(original, old).is_some();
    let fold = |text| if is_exact { Folded::exact(text) } else { Folded::new(text) };
    // CRLF in the new text alone is asked for. In both, it is just how they were saved.
    let new = if old.contains(&b'\r') { fold(new).text } else { new.into() };
    let (file, old) = (fold(original), fold(old).text);
    let starts = matches(&file.text, &old, *all)?;

    // Lines that the edit merely quotes keep their own endings.
    let (front, back) = shared_ends(&old, &new);
    let inserted = &new[front..new.len() - back];
    // The newline that follows has its CR already.
    let with_crlf = to_crlf(inserted.strip_suffix(b"\r").filter(|_| back > 0).unwrap_or(inserted));
    let (mut edited, mut position) = (Vec::with_capacity(original.len()), 0);
    let mut endings = Endings::new(original);
    for start in &starts {
        let (from, to) = (file.unfold(start + front), file.unfold(start + old.len() - back));
        edited.extend_from_slice(&original[position..from]);
        edited.extend_from_slice(if !is_exact && endings.is_crlf_at(from) {
            &with_crlf
        } else {
            inserted
        });
        position = to;
        if edited.len() as u64 > MAX_SNAPSHOT {
            return Err(too_large());
        }
    }
    edited.extend_from_slice(&original[position..]);
    Ok((edited, starts.len() as u64))
}

/// Says how the lines at rising offsets end, in one pass over the text.
struct Endings<'a> {
    text: &'a [u8],
    later: memchr::Memchr<'a>,
    newline: Option<usize>,
}

impl<'a> Endings<'a> {
    fn new(text: &'a [u8]) -> Self {
        Self { text, later: memchr_iter(b'\n', text), newline: None }
    }

    /// A last line without an ending goes by the one before.
    fn is_crlf_at(&mut self, offset: usize) -> bool {
        while self.newline.is_none_or(|newline| newline < offset)
            && let Some(next) = self.later.next()
        {
            self.newline = Some(next);
        }
        self.newline.is_some_and(|newline| self.text[..newline].ends_with(b"\r"))
    }
}

/// Where `old` starts in `text`: everywhere if `all`, and else in the one place that it must have.
fn matches(text: &[u8], old: &[u8], all: bool) -> Result<Vec<usize>> {
    let finder = memmem::Finder::new(old);
    // `aa` is in `aaa` twice, which is a choice that the caller must make.
    let after = |start: &usize| finder.find(&text[start + 1..]).map(|offset| start + 1 + offset);
    let starts: Vec<_> = match all {
        true => finder.find_iter(text).collect(),
        false => std::iter::successors(finder.find(text), after).take(NAMED + 1).collect(),
    };
    let line_at = |offset: &usize| (memchr_iter(b'\n', &text[..*offset]).count() + 1).to_string();
    match starts.len() {
        0 => Err(no_match(text, old)),
        2.. if !all => {
            let lines: Vec<_> = starts.iter().take(NAMED).map(line_at).collect();
            let more = if starts.len() > NAMED { " and more" } else { "" };
            Err(Error::new(
                Code::Ambiguous,
                format!(
                    "the old text is there more than once: at lines {}{more}",
                    lines.join(", ")
                ),
            )
            .hint("quote more of the text around the one that you mean, or pass --all"))
        }
        _ => Ok(starts),
    }
}

fn no_match(text: &[u8], old: &[u8]) -> Error {
    let error = |more: &str| Error::new(Code::NoMatch, format!("the old text is not there{more}"));
    if text.starts_with(b"\xff\xfe") || text.starts_with(b"\xfe\xff") {
        return error(": the file is UTF-16")
            .hint("give the texts in that encoding, with --old-file and --new-file");
    }
    let more = nearest(text, old).map(|(start, differing, line)| {
        let shown = String::from_utf8_lossy(&line[..line.len().min(200)]);
        let place = if start == differing { "it".into() } else { format!("line {differing}") };
        format!("; the nearest is at line {start}, and {place} reads {shown:?}")
    });
    error(&more.unwrap_or_default()).hint("the old text must match exactly, white space included")
}

/// The line at which the text most like `old` starts, and the number and text of its first line
/// that differs.
fn nearest<'a>(text: &'a [u8], old: &[u8]) -> Option<(usize, usize, &'a [u8])> {
    /// Enough of a long quotation to place it.
    const SAMPLE: usize = 8;
    let lines: Vec<_> = text.split(|byte| *byte == b'\n').collect();
    let wanted: Vec<_> = old.split(|byte| *byte == b'\n').collect();
    let pairs = |line: &'_ [u8]| {
        line.trim_ascii().windows(2).map(|pair| [pair[0], pair[1]]).collect::<HashSet<_>>()
    };
    let sample: Vec<_> = wanted.iter().take(SAMPLE).map(|line| pairs(line)).collect();
    // Shared pairs of bytes, less a little for those of a line that is merely long.
    let likeness = |start: &usize| -> i64 {
        let compare = |(line, wanted): (&&[u8], &HashSet<[u8; 2]>)| {
            let line = line.trim_ascii();
            let shared =
                line.windows(2).filter(|pair| wanted.contains(*pair)).count().min(wanted.len());
            8 * shared as i64 - line.len().saturating_sub(shared).min(4 * shared) as i64
        };
        lines[*start..].iter().zip(&sample).map(compare).sum()
    };
    let start = (0..lines.len()).rev().max_by_key(likeness)?;
    if likeness(&start) < 3 * sample.iter().map(HashSet::len).sum::<usize>().max(1) as i64 {
        return None;
    }
    let fits = |index: usize, line: &[u8]| match index {
        0 => line.ends_with(wanted[0]),
        _ if index + 1 == wanted.len() => line.starts_with(wanted[index]),
        _ => line == wanted[index],
    };
    let differing = lines[start..]
        .iter()
        .take(wanted.len())
        .enumerate()
        .position(|(index, line)| !fits(index, line));
    let differing = start + differing.unwrap_or(0);
    Some((start + 1, differing + 1, lines[differing]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_other_byte_stays() {
        let cases: [(&[u8], &str, &str, &[u8]); 12] = [
            (b"caf\xe9 old\n", "old", "new", b"caf\xe9 new\n"),
            (b"\xef\xbb\xbfold", "old", "new", b"\xef\xbb\xbfnew"),
            (b"a\r\nb\r\nc\r\n", "a\nb", "a\nx\ny", b"a\r\nx\r\ny\r\nc\r\n"),
            (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
            (b"a\r\nb\r\n", "a\n", "", b"b\r\n"),
            (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
            (b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "a\nB\nc\nd", b"a\r\nB\nc\r\nd\n"),
            (b"a\r\nb\n", "b", "x\ny", b"a\r\nx\ny\n"),
            (b"a\r\nb\r\n", "a\r\n", "a\n", b"a\nb\r\n"),
            (b"a\nb\n", "a\r\nb", "x\r\ny", b"x\ny\n"),
            (b"a\nb\n", "a\n", "a\r\n", b"a\r\nb\n"),
            (b"a\r\nb\r\n", "a\n", "x\r\n", b"x\r\nb\r\n"),
        ];
        for (file, old, new, expected) in cases {
            let (edited, _) = apply(file, &Edit::new(old, new)).unwrap();
            assert_eq!(
                edited.escape_ascii().to_string(),
                expected.escape_ascii().to_string(),
                "{old:?} to {new:?}"
            );
        }
    }

    #[test]
    fn a_miss_says_where_to_look() {
        let file = b"fn main() {\n\tlet total = 1;\n\tprint(total);\n}\naaa\n";
        for (old, expected) in [
            ("total", "more than once: at lines 2, 3"),
            ("aa", "more than once: at lines 5, 5"),
            ("let totals = 1;", r#"nearest is at line 2, and it reads "\tlet total = 1;""#),
            (
                "main() {\n    let total",
                r#"nearest is at line 1, and line 2 reads "\tlet total = 1;""#,
            ),
        ] {
            let message = apply(file, &Edit::new(old, "")).unwrap_err().message;
            assert!(message.ends_with(expected), "{message}");
        }
        assert_eq!(
            apply(file, &Edit::new("xyz", "")).unwrap_err().message,
            "the old text is not there"
        );
    }
}
