//! Reads unified diffs, as `git diff` and `diff -u` write them and as people then save them.

mod names;

use std::collections::HashSet;
use std::iter::Peekable;

use longreach_protocol::ops::{FilePatch, LineRole, PatchAction, PatchHunk, PatchMode};
use names::Name;

use crate::{Code, Error, Result};

/// A unified diff of one or more files, for [`Client::patch`](crate::Client::patch).
#[derive(Clone, Debug)]
pub struct Patch {
    /// One for each commit of a series.
    pub(super) diffs: Vec<Vec<FilePatch>>,
    omissions: Vec<String>,
}

impl Patch {
    /// Reads a diff, passing over any text around it. `strip` takes so many leading components off
    /// its paths, as `patch -p` does. Without it, Git's `a/` and `b/` go, as do the two top
    /// directories of a `diff -r`.
    pub fn parse(text: &[u8], strip: Option<usize>) -> Result<Self> {
        super::check_size(text)?;
        if text.starts_with(b"\xff\xfe") || text.starts_with(b"\xfe\xff") {
            return Err(Error::invalid("the patch is in UTF-16")
                .with_hint("save it as UTF-8, or use `git diff --output FILE`"));
        }
        let lines: Vec<_> = text
            .strip_prefix(b"\xef\xbb\xbf")
            .unwrap_or(text)
            .split_inclusive(|byte| *byte == b'\n')
            .collect();
        let mut parser = Parser { lines: lines.into_iter().peekable(), number: 0, strip };
        let (mut diffs, mut omissions, mut touched) =
            (vec![Vec::new()], Vec::new(), HashSet::new());
        while let Some(line) = parser.next() {
            let file = if starts_commit(line) { None } else { parser.file(line)? };
            // One diff never renames a file that it also changes, so this is the next.
            let is_next = |file: &FilePatch| matches!(&file.action, PatchAction::Rename { from } if touched.contains(from));
            if starts_commit(line) || file.as_ref().is_some_and(is_next) {
                parser.skip_message(line);
                diffs.push(Vec::new());
                touched.clear();
            } else if ["Only in ", "Symbolic links ", "File "]
                .iter()
                .any(|start| line.starts_with(start.as_bytes()))
            {
                omissions.push(String::from_utf8_lossy(bare(line)).into_owned());
            }
            let changed = file
                .iter()
                .filter(|file| matches!(file.action, PatchAction::Modify | PatchAction::Create));
            touched.extend(changed.flat_map(|file| file.paths.clone()));
            diffs.last_mut().expect("there is one").extend(file);
        }
        diffs.retain(|files| !files.is_empty());
        if diffs.is_empty() {
            return Err(Error::invalid("there is no unified diff in the input")
                .with_hint("give it what `git diff` or `diff -u` prints, without colours"));
        }
        Ok(Self { diffs, omissions })
    }

    /// The lines in which `diff -r` names a difference without describing it. The patch cannot
    /// apply those.
    pub fn omissions(&self) -> &[String] {
        &self.omissions
    }
}

/// The first line of a mail from `git format-patch`, or of a commit in `git log`.
fn starts_commit(line: &[u8]) -> bool {
    let rest = line.strip_prefix(b"From ").or(line.strip_prefix(b"commit "));
    rest.and_then(|rest| rest.get(..40)).is_some_and(|id| id.iter().all(u8::is_ascii_hexdigit))
}

struct Parser<'a> {
    lines: Peekable<std::vec::IntoIter<&'a [u8]>>,
    /// Of the line that was read last.
    number: usize,
    strip: Option<usize>,
}

/// A line of a header, whatever its ending.
fn bare(line: &[u8]) -> &[u8] {
    let line = line.trim_suffix(b"\n");
    line.trim_suffix(b"\r")
}

impl<'a> Parser<'a> {
    fn next(&mut self) -> Option<&'a [u8]> {
        self.number += 1;
        self.lines.next()
    }

    /// The rest of the next line, if it has this start.
    fn after(&mut self, start: &str) -> Option<&'a [u8]> {
        let rest = self.lines.peek()?.strip_prefix(start.as_bytes())?;
        self.next().map(|_| bare(rest))
    }

    /// Passes over the message of the commit that `first` starts, if it does, whatever that quotes.
    fn skip_message(&mut self, first: &[u8]) {
        let is_message = |line: &&[u8]| {
            bare(line) != b"---" && !line.starts_with(b"diff --") && !starts_commit(line)
        };
        while starts_commit(first) && self.lines.peek().is_some_and(is_message) {
            self.next();
        }
    }

    fn fault(&self, why: &str) -> Error {
        Error::invalid(format!("line {} of the patch: {why}", self.number))
            .with_hint("make the patch anew with `git diff` or `diff -u`")
    }

    fn unsupported(&self, what: &str, hint: &str) -> Error {
        Error::new(
            Code::Unsupported,
            format!("line {} of the patch: {what} cannot be applied", self.number),
        )
        .with_hint(hint)
    }

    /// The file whose header starts with `line`, if one does.
    fn file(&mut self, line: &'a [u8]) -> Result<Option<FilePatch>> {
        // If even the header ends in CRLF, an editor has put a CR on every line.
        let is_crlf = line.ends_with(b"\r\n");
        if let Some(names) = line.strip_prefix(b"diff --git ") {
            return self.git_file(bare(names), is_crlf).map(Some);
        }
        if let Some((old, new)) =
            line.strip_prefix(b"--- ").and_then(|old| Some((bare(old), self.after("+++ ")?)))
        {
            let (old, new, hunks) = (Name::parse(old), Name::parse(new), self.hunks(is_crlf)?);
            let lacks = |role| hunks.iter().flat_map(|hunk| &hunk.lines).all(|line| line.0 == role);
            let action = match () {
                _ if old.is_absent() && lacks(LineRole::Added) => PatchAction::Create,
                _ if new.is_absent() && lacks(LineRole::Removed) => PatchAction::Delete,
                _ => PatchAction::Modify,
            };
            return Ok(Some(FilePatch {
                paths: self.paths(&old, &new)?,
                action,
                mode: None,
                hunks,
            }));
        }
        match bare(line) {
            line if line.starts_with(b"@@ -") => {
                Err(self
                    .fault("this hunk belongs to no file; the one before may have a wrong length"))
            }
            line if line.starts_with(b"diff --cc ") => {
                Err(self.unsupported("the diff of a merge", "diff against one parent"))
            }
            line if line.starts_with(b"Binary files ") && line.ends_with(b" differ") => {
                Err(self.binary())
            }
            _ => Ok(None),
        }
    }

    fn binary(&self) -> Error {
        self.unsupported(
            "the change of a binary file",
            "leave it out of the patch, and bring it with `copy`",
        )
    }

    fn paths(&self, old: &Name, new: &Name) -> Result<Vec<longreach_protocol::ByteString>> {
        Some(names::candidates(old, new, self.strip))
            .filter(|paths| !paths.is_empty())
            .ok_or_else(|| self.fault("no file name is left"))
    }

    fn git_file(&mut self, header: &[u8], is_crlf: bool) -> Result<FilePatch> {
        let (mut action, mut mode, mut target) = (PatchAction::Modify, None, None);
        // These names have no `a/` to be stripped.
        let strip = self.strip.unwrap_or(1).saturating_sub(1);
        let plain =
            |text| names::stripped(&Name::parse(text).path, strip).unwrap_or_default().into();
        loop {
            if let Some(text) = self.after("new file mode ") {
                (action, mode) = (PatchAction::Create, Some(self.mode(text)?));
            } else if let Some(text) = self.after("deleted file mode ") {
                action = self.mode(text).map(|_| PatchAction::Delete)?;
            } else if let Some(text) = self.after("new mode ") {
                mode = Some(self.mode(text)?);
            } else if let Some(text) = self.after("rename from ") {
                action = PatchAction::Rename { from: plain(text) };
            } else if let Some(text) = self.after("copy from ") {
                action = PatchAction::Copy { from: plain(text) };
            } else if let Some(text) = self.after("rename to ").or_else(|| self.after("copy to ")) {
                target = Some(plain(text));
            } else if let Some(text) = self.after("index ") {
                // The mode that it has and keeps, which only matters for a link.
                let kept = text
                    .split(|byte| *byte == b' ')
                    .nth(1)
                    .map(|text| self.mode(text))
                    .transpose()?;
                mode = mode.or(kept.filter(|kept| *kept == PatchMode::Symlink));
            } else if self
                .after("Binary files ")
                .or_else(|| self.after("GIT binary patch"))
                .is_some()
            {
                return Err(self.binary());
            } else if ["old mode ", "similarity index ", "dissimilarity index "]
                .iter()
                .all(|start| self.after(start).is_none())
            {
                break;
            }
        }
        let (named, hunks) = match self.after("--- ") {
            Some(old) => {
                let new = self.after("+++ ").ok_or_else(|| self.fault("a +++ line must follow"))?;
                (Some((Name::parse(old), Name::parse(new))), self.hunks(is_crlf)?)
            }
            None => (None, Vec::new()),
        };
        // The first line has both names even for a new file, and so shows what their prefixes are.
        let paths = match (target, names::in_git_header(header).or(named)) {
            (Some(target), _) => vec![target],
            (None, Some((old, new))) => self
                .paths(&old, &new)?
                .into_iter()
                .take(if names::is_one_file(&old, &new) { 1 } else { 2 })
                .collect(),
            (None, None) => return Err(self.fault("the file's name cannot be made out")),
        };
        Ok(FilePatch { paths, action, mode, hunks })
    }

    fn mode(&self, text: &[u8]) -> Result<PatchMode> {
        match text {
            b"120000" => Ok(PatchMode::Symlink),
            b"160000" => Err(self.unsupported(
                "the change of a submodule",
                "leave it out, with `git diff --ignore-submodules`",
            )),
            [b'1', b'0', b'0', owner, _, _] => {
                Ok(if owner & 1 == 1 { PatchMode::Executable } else { PatchMode::Regular })
            }
            _ => Err(self.fault("this is no mode that Git writes")),
        }
    }

    fn hunks(&mut self, is_crlf: bool) -> Result<Vec<PatchHunk>> {
        let mut hunks = Vec::new();
        while let Some(header) = self.after("@@ -") {
            let (start, old, new) =
                ranges(header).ok_or_else(|| self.fault("this is no hunk header"))?;
            hunks.push(PatchHunk {
                skipped: start.saturating_sub(u64::from(old > 0)),
                lines: self.hunk_lines(old, new, is_crlf)?,
            });
        }
        // Dropping such a line would apply half a change. `-- ` starts a mail's signature.
        let goes_on = |line: &&[u8]| {
            matches!(line.first(), Some(b'+' | b'-'))
                && !line.starts_with(b"--- ")
                && !matches!(bare(line), b"-- " | b"--" | b"---")
        };
        if self.lines.peek().is_some_and(goes_on) {
            self.next();
            return Err(self.fault("the hunk has more lines than its header says"));
        }
        if hunks.is_empty() { Err(self.fault("a hunk must follow")) } else { Ok(hunks) }
    }

    fn hunk_lines(
        &mut self,
        mut old: u64,
        mut new: u64,
        is_crlf: bool,
    ) -> Result<Vec<(LineRole, longreach_protocol::ByteString)>> {
        let mut lines = Vec::new();
        while old > 0 || new > 0 {
            let line = self.next().unwrap_or_default();
            let (role, text) = match line.split_first() {
                Some((b' ', text)) if old > 0 && new > 0 => (LineRole::Context, text),
                Some((b'-', text)) if old > 0 => (LineRole::Removed, text),
                Some((b'+', text)) if new > 0 => (LineRole::Added, text),
                // An editor has trimmed the space of an empty line.
                Some(_) if bare(line).is_empty() && old > 0 && new > 0 => (LineRole::Context, line),
                _ => {
                    return Err(self.fault("the hunk does not have the lines that its header says"));
                }
            };
            old -= u64::from(role != LineRole::Added);
            new -= u64::from(role != LineRole::Removed);
            let text = if is_crlf { bare(text) } else { text.trim_suffix(b"\n") };
            let ending: &[u8] = if self.after("\\ ").is_some() { b"" } else { b"\n" };
            lines.push((role, [text, ending].concat().into()));
        }
        Ok(lines)
    }
}

/// The old start, the old length and the new length in `1,3 +1,4 @@`.
fn ranges(header: &[u8]) -> Option<(u64, u64, u64)> {
    let header = String::from_utf8_lossy(header);
    let (old, new) = header.split_once(" @@")?.0.split_once(" +")?;
    let range = |text: &str| -> Option<(u32, u32)> {
        let (start, length) = text.split_once(',').unwrap_or((text, "1"));
        Some((start.parse().ok()?, length.parse().ok()?))
    };
    Some((range(old)?.0.into(), range(old)?.1.into(), range(new)?.1.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const BODY: &str = "@@ -1,3 +1,3 @@\n a\n \n-b\n+c\n";

    #[test]
    fn a_patch_reads_the_same_however_it_was_saved() {
        let clean = format!("diff --git a/f b/f\nindex 1..2 100644\n--- a/f\n+++ b/f\n{BODY}");
        let expected = Patch::parse(clean.as_bytes(), None).unwrap().diffs;
        for saved in [
            clean.replace('\n', "\r\n"),
            format!("\u{feff}{clean}"),
            clean.trim_end().into(),
            clean.replace("\n \n", "\n\n"),
            format!(
                "From {:040} Mon\n\nBinary files a and b differ\n---\n f | 2 +-\n\n{clean}-- \n2.47.3\n",
                1
            ),
            format!("```diff\n--- f.orig\t2027-01-01\n+++ f\t2027-01-02\n{BODY}```\n")
                .replace("f.orig", "f"),
        ] {
            assert_eq!(Patch::parse(saved.as_bytes(), None).unwrap().diffs, expected, "{saved}");
        }
    }

    #[test]
    fn a_broken_patch_names_its_fault() {
        for (text, fault) in [
            (
                format!("--- f\n+++ f\n{BODY}+more\n"),
                "line 8 of the patch: the hunk has more lines",
            ),
            (
                format!("--- f\n+++ f\n{}", BODY.replace("+c\n", "")),
                "line 7 of the patch: the hunk does not have",
            ),
            (
                format!("--- f\n+++ f\n{BODY} extra\n{BODY}"),
                "line 9 of the patch: this hunk belongs to no file",
            ),
            ("--- f\n+++ f\n@@ -x +1 @@\n".into(), "no hunk header"),
            ("--- f\n+++ f\n".into(), "a hunk must follow"),
            (
                "diff --git a/x b/x\nindex 1..2\nBinary files a/x and b/x differ\n".into(),
                "binary file",
            ),
            ("diff --git a/x b/x\nindex 1..2 160000\n".into(), "submodule"),
            ("hello\n".into(), "no unified diff"),
        ] {
            let message = Patch::parse(text.as_bytes(), None).unwrap_err().to_string();
            assert!(message.contains(fault), "{message}");
        }
    }
}
