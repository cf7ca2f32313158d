//! Line diffs, from the engine that Git uses, so that hunks split where `git diff` splits them.

use std::io::Write;
use std::ops::Range;

use git2::{DiffOptions, Patch};
use longreach_protocol::ops::DiffText;
use longreach_protocol::{Code, Error, Result};

/// Unchanged lines shown on each side of a change.
pub(crate) const CONTEXT: usize = 3;

/// Git's own test.
pub(crate) fn is_binary(content: &[u8]) -> bool {
    memchr::memchr(0, &content[..content.len().min(8000)]).is_some()
}

/// A text, addressed by line.
pub(crate) struct Lines<'a> {
    pub(crate) text: &'a [u8],
    /// Where each line starts, and then where the text ends.
    starts: Vec<u32>,
}

impl<'a> Lines<'a> {
    pub(crate) fn new(text: &'a [u8]) -> Self {
        let mut starts = vec![0];
        starts.extend(memchr::memchr_iter(b'\n', text).map(|newline| newline as u32 + 1));
        if !text.is_empty() && !text.ends_with(b"\n") {
            starts.push(text.len() as u32);
        }
        Self { text, starts }
    }

    pub(crate) fn len(&self) -> usize {
        self.starts.len() - 1
    }

    pub(crate) fn bytes(&self, lines: Range<usize>) -> Range<usize> {
        self.starts[lines.start] as usize..self.starts[lines.end] as usize
    }

    /// The line that starts at this offset.
    pub(crate) fn starting_at(&self, offset: usize) -> usize {
        self.starts.partition_point(|start| (*start as usize) < offset)
    }

    pub(crate) fn slice(&self, lines: Range<usize>) -> &'a [u8] {
        &self.text[self.bytes(lines)]
    }

    pub(crate) fn line(&self, index: usize) -> &'a [u8] {
        self.slice(index..index + 1)
    }
}

/// Adjacent lines that changed: their ranges in the old and the new text.
#[derive(Clone)]
pub(crate) struct Run {
    pub(crate) old: Range<usize>,
    pub(crate) new: Range<usize>,
}

impl Run {
    /// From the first of `runs` to the last.
    pub(crate) fn covering(runs: &[Self]) -> Self {
        let (first, last) = (&runs[0], &runs[runs.len() - 1]);
        Self { old: first.old.start..last.old.end, new: first.new.start..last.new.end }
    }
}

pub(crate) struct Diff<'a> {
    pub(crate) old: Lines<'a>,
    pub(crate) new: Lines<'a>,
    runs: Vec<Run>,
}

impl<'a> Diff<'a> {
    pub(crate) fn new(old: &'a [u8], new: &'a [u8]) -> Result<Self> {
        let runs = if old == new { Ok(Vec::new()) } else { runs(old, new) };
        let runs = runs.map_err(|error| {
            Error::new(Code::Internal, format!("cannot compare the texts: {error}"))
        })?;
        Ok(Self { old: Lines::new(old), new: Lines::new(new), runs })
    }

    /// The runs, grouped where their contexts touch.
    pub(crate) fn hunks(&self) -> impl Iterator<Item = &[Run]> {
        self.runs.chunk_by(|one, next| next.old.start - one.old.end <= 2 * CONTEXT)
    }

    /// Appends one hunk. `skipped` lines of the old and the new file come before these texts.
    pub(crate) fn render(&self, runs: &[Run], skipped: [usize; 2], out: &mut DiffText) {
        let Run { old, new } = Run::covering(runs);
        let (before, after) = (old.start.min(CONTEXT), (self.old.len() - old.end).min(CONTEXT));
        let span = |lines: Range<usize>, skipped| match (
            skipped + lines.start - before,
            lines.len() + before + after,
        ) {
            (start, 0) => format!("{start},0"),
            (start, 1) => format!("{}", start + 1),
            (start, count) => format!("{},{count}", start + 1),
        };
        if !out.cut {
            writeln!(
                out.text,
                "@@ -{} +{} @@",
                span(old.clone(), skipped[0]),
                span(new, skipped[1])
            )
            .expect("writing to memory");
        }
        let mut position = old.start - before;
        for run in runs {
            push_lines(b' ', &self.old, position..run.old.start, out);
            push_lines(b'-', &self.old, run.old.clone(), out);
            push_lines(b'+', &self.new, run.new.clone(), out);
            out.removed += run.old.len() as u64;
            out.added += run.new.len() as u64;
            position = run.old.end;
        }
        push_lines(b' ', &self.old, position..position + after, out);
    }
}

fn push_lines(mark: u8, text: &Lines, lines: Range<usize>, out: &mut DiffText) {
    for line in lines.map(|index| text.line(index)) {
        out.cut |= out.text.len() + line.len() > DiffText::LIMIT;
        if out.cut {
            return;
        }
        out.text.push(mark);
        out.text.extend_from_slice(line);
        if !line.ends_with(b"\n") {
            out.text.extend_from_slice(b"\n\\ No newline at end of file\n");
        }
    }
}

fn runs(old: &[u8], new: &[u8]) -> Result<Vec<Run>, git2::Error> {
    // Without context, Git shortens the texts first, which can move a change.
    let mut options = DiffOptions::new();
    options.context_lines(CONTEXT as u32).indent_heuristic(true).force_text(true);
    let patch = Patch::from_buffers(old, None, new, None, Some(&mut options))?;
    let mut runs = Vec::<Run>::new();
    for index in 0..patch.num_hunks() {
        let (hunk, lines) = patch.hunk(index)?;
        let skipped = |start: u32, count: u32| (start - u32::from(count > 0)) as usize;
        let (mut old, mut new) = (
            skipped(hunk.old_start(), hunk.old_lines()),
            skipped(hunk.new_start(), hunk.new_lines()),
        );
        for line in 0..lines {
            let (start, origin) =
                (Run { old: old..old, new: new..new }, patch.line_in_hunk(index, line)?.origin());
            old += usize::from(matches!(origin, ' ' | '-'));
            new += usize::from(matches!(origin, ' ' | '+'));
            if matches!(origin, '-' | '+') {
                let run = runs.pop_if(|last| last.old.end == start.old.end).unwrap_or(start);
                runs.push(Run { old: run.old.start..old, new: run.new.start..new });
            }
        }
    }
    Ok(runs)
}

/// How many bytes two texts share at their start, and then at their end.
pub fn shared_ends(one: &[u8], other: &[u8]) -> (usize, usize) {
    const STRIDE: usize = 1024;
    fn shared<'a, I: Iterator<Item = &'a [u8; STRIDE]>>(one: I, other: I) -> usize {
        one.zip(other).take_while(|(one, other)| one == other).count()
    }
    let (limit, strides) =
        (one.len().min(other.len()), shared(one.as_chunks().0.iter(), other.as_chunks().0.iter()));
    let front =
        (strides * STRIDE..limit).find(|index| one[*index] != other[*index]).unwrap_or(limit);
    let (one, other) = (&one[front..], &other[front..]);
    let back = shared(one.as_rchunks().1.iter().rev(), other.as_rchunks().1.iter().rev()) * STRIDE;
    let rest = one[..one.len() - back].iter().rev().zip(other[..other.len() - back].iter().rev());
    (front, back + rest.take_while(|(one, other)| one == other).count())
}

/// All hunks from `old` to `new`, which `skipped` lines of their files come before.
pub(crate) fn unified(old: &[u8], new: &[u8], skipped: [usize; 2]) -> Result<DiffText> {
    let mut out = DiffText {
        binary: old != new && (is_binary(old) || is_binary(new)),
        ..DiffText::default()
    };
    if out.binary {
        return Ok(out);
    }
    // A small change to a large file is compared only where it is.
    const MARGIN: usize = 100;
    let (front, back) = shared_ends(old, new);
    let front =
        memchr::memrchr_iter(b'\n', &old[..front]).nth(MARGIN).map_or(0, |newline| newline + 1);
    let back = memchr::memchr_iter(b'\n', &old[old.len() - back..])
        .nth(MARGIN)
        .map_or(0, |newline| back - newline - 1);
    let lines = memchr::memchr_iter(b'\n', &old[..front]).count();
    let diff = Diff::new(&old[front..old.len() - back], &new[front..new.len() - back])?;
    diff.hunks()
        .for_each(|runs| diff.render(runs, skipped.map(|skipped| skipped + lines), &mut out));
    Ok(out)
}
