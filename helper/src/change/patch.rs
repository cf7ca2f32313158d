//! `patch`: every file is checked before any is changed.

use std::collections::{HashMap, HashSet};
use std::path::{Component, Path, PathBuf};

use longreach_protocol::ops::{FilePatch, LineRole, Outcome, PatchAction, PatchHunk, PatchMode};
use longreach_protocol::{ByteString, Code, Error, Result};

use super::subject::too_large;
use super::{Commit, Content, Locks, Mode, Mutation, Subject, real_path};
use crate::diff::Lines;
use crate::fs;

/// A file of the patch: its path as spelled, and as it really is.
type Place = (PathBuf, PathBuf);

pub(super) fn patch(commit: &mut Commit, directory: &Path, files: &[FilePatch]) -> Result<Outcome> {
    let top = directory
        .join(".")
        .canonicalize()
        .map_err(|error| fs::unreachable_path(directory, error))?;
    if !top.is_dir() {
        return Err(Error::new(Code::WrongKind, "it is not a directory")
            .at(directory)
            .hint("name the directory that the patch's paths start at"));
    }
    let mut located = Vec::new();
    for file in files {
        let exists = |path: &&ByteString| top.join(path.as_path()).symlink_metadata().is_ok();
        let path = file
            .paths
            .iter()
            .find(exists)
            .or(file.paths.first())
            .ok_or_else(|| Error::protocol("a patch without a path"))?;
        let source = match &file.action {
            PatchAction::Rename { from } | PatchAction::Copy { from } => {
                Some(locate(directory, &top, from, false)?)
            }
            _ => None,
        };
        // Only a change of text goes through a link.
        let follow = file.action == PatchAction::Modify && file.mode != Some(PatchMode::Symlink);
        located.push((file, locate(directory, &top, path, follow)?, source));
    }
    let reals = located
        .iter()
        .flat_map(|(_, place, source)| [Some(place), source.as_ref()])
        .flatten()
        .map(|(_, real)| &**real);
    let _locks = Locks::acquire(reals, commit.context.cancellation)?;

    let mut draft = Draft { top: &top, mutations: Vec::new(), by_path: HashMap::new() };
    for (file, place, source) in &located {
        commit.context.cancellation.check()?;
        if let Err(error) = draft.apply(file, place, source.as_ref()) {
            commit.reject(
                &error.path.as_ref().map_or(place.0.clone(), |path| path.as_path().into()),
                error,
            );
        }
    }
    let rejected: HashSet<_> = commit.reports.iter().map(|report| report.path.as_path()).collect();
    draft.mutations.retain(|mutation| !rejected.contains(&*mutation.subject.path));
    commit.apply(&draft.mutations)
}

/// Resolves a path of the patch, which must stay below `top`.
fn locate(directory: &Path, top: &Path, relative: &ByteString, follow: bool) -> Result<Place> {
    let (relative, path) = (relative.as_path(), directory.join(relative.as_path()));
    let is_plain = relative.components().all(|name| match name {
        Component::Normal(name) => !name.eq_ignore_ascii_case(".git"),
        other => other == Component::CurDir,
    });
    let real = is_plain.then(|| real_path(&path, follow)).transpose()?;
    let real = real.filter(|real| real.starts_with(top) && real != top).ok_or_else(|| {
        Error::new(
            Code::InvalidInput,
            format!("the patch names {relative:?}, which leads outside the directory or into .git"),
        )
        .at(directory)
        .hint("--strip N takes leading components off its paths")
    })?;
    Ok((path.components().collect(), real))
}

/// The files as the patch has left them so far. One may come up several times.
struct Draft<'a> {
    top: &'a Path,
    mutations: Vec<Mutation>,
    by_path: HashMap<PathBuf, usize>,
}

impl Draft<'_> {
    fn file(&mut self, (path, real): &Place) -> Result<&mut Mutation> {
        if !self.by_path.contains_key(real) {
            let subject = Subject::read(path, real.clone())?;
            if subject.content == Content::Large {
                return Err(too_large().at(path));
            }
            let unchanged = subject.content.clone();
            self.mutations.push(Mutation {
                tidy_up_to: Some(self.top.into()),
                ..Mutation::new(subject, unchanged)
            });
            self.by_path.insert(real.clone(), self.mutations.len() - 1);
        }
        Ok(&mut self.mutations[self.by_path[real]])
    }

    fn apply(&mut self, patch: &FilePatch, place: &Place, source: Option<&Place>) -> Result<()> {
        let missing =
            |place: &Place| fs::unreachable_path(&place.0, std::io::ErrorKind::NotFound.into());
        let current = self.file(place)?.after.clone();
        let (old, template) = match (&patch.action, source) {
            (PatchAction::Modify | PatchAction::Delete, _) if current == Content::Missing => {
                return Err(missing(place));
            }
            (PatchAction::Modify | PatchAction::Delete, _) => (current, None),
            _ if current != Content::Missing => {
                return Err(Error::new(
                    Code::AlreadyExists,
                    "the patch would create it, but it exists",
                ));
            }
            (_, None) => (Content::Missing, None),
            // Git describes a copy against its source as it was before the patch.
            (action, Some(source)) => match self.file(source)? {
                Mutation { subject, after, .. }
                    if matches!(action, PatchAction::Rename { .. })
                        || subject.content == Content::Missing =>
                {
                    (after.clone(), subject.metadata)
                }
                Mutation { subject, .. } => (subject.content.clone(), subject.metadata),
            },
        };
        if let Some(source) = source.filter(|_| old == Content::Missing) {
            return Err(missing(source));
        }
        let text = apply_hunks(old.bytes(), &patch.hunks)?;
        let is_link =
            patch.mode.map_or(matches!(old, Content::Link(_)), |mode| mode == PatchMode::Symlink);

        let file = self.file(place)?;
        file.after = match patch.action {
            PatchAction::Delete if text.is_empty() => Content::Missing,
            PatchAction::Delete => {
                return Err(misfit(
                    "the patch would delete it, but it holds more than the patch says",
                ));
            }
            _ if is_link => Content::Link(text.into()),
            _ => Content::File(text),
        };
        file.mode =
            patch.mode.map_or(file.mode, |mode| Mode::Executable(mode == PatchMode::Executable));
        if let Some(source) = source {
            file.template = template
                .filter(|_| matches!(old, Content::File(_)))
                .map(|found| (source.1.clone(), found));
            if let PatchAction::Rename { .. } = patch.action {
                file.partner = Some(source.clone());
                let from = self.file(source)?;
                (from.after, from.partner) = (Content::Missing, Some(place.clone()));
            }
        }
        Ok(())
    }
}

fn misfit(message: impl Into<String>) -> Error {
    Error::new(Code::Stale, message).hint("make the patch anew against the file as it is now")
}

/// A line without the CR before its newline, and without a byte-order mark.
fn loose(line: &[u8]) -> (&[u8], bool) {
    let line = line.strip_prefix(BOM).unwrap_or(line);
    line.strip_suffix(b"\n")
        .map_or((line, false), |bare| (bare.strip_suffix(b"\r").unwrap_or(bare), true))
}

const BOM: &[u8] = b"\xef\xbb\xbf";

/// The lines of one side of a hunk: all but those in the role `without`.
fn side(hunk: &PatchHunk, without: LineRole) -> Vec<&[u8]> {
    hunk.lines.iter().filter(|(role, _)| *role != without).map(|(_, line)| &**line).collect()
}

fn apply_hunks(old: &[u8], hunks: &[PatchHunk]) -> Result<Vec<u8>> {
    let lines = Lines::new(old);
    let has_context =
        hunks.iter().flat_map(|hunk| &hunk.lines).any(|(role, _)| *role == LineRole::Context);
    let (mut new, mut position, mut drift) = (Vec::with_capacity(old.len()), 0, 0);
    for (number, hunk) in (1..).zip(hunks) {
        let expected = (hunk.skipped as usize).saturating_add_signed(drift);
        let find =
            |without| find(&lines, hunk, &side(hunk, without), position, expected, has_context);
        let Some(start) = find(LineRole::Added) else {
            let already = if find(LineRole::Removed).is_some() {
                "; it seems to be applied already"
            } else {
                ""
            };
            return Err(misfit(format!(
                "hunk {number}, for line {}, does not fit{already}",
                hunk.skipped + 1
            )));
        };
        drift = start as isize - hunk.skipped as isize;
        new.extend_from_slice(lines.slice(position..start));
        position = start;

        // Where the patch has other line endings than the file, what it adds gets the file's.
        let is_exact = side(hunk, LineRole::Added)
            .iter()
            .zip(start..)
            .all(|(line, index)| *line == lines.line(index));
        for (role, line) in &hunk.lines {
            match (role, loose(line)) {
                (LineRole::Context, _) => new.extend_from_slice(lines.line(position)),
                (LineRole::Removed, _)
                    if position == 0 && old.starts_with(BOM) && !line.starts_with(BOM) =>
                {
                    new.extend_from_slice(BOM)
                }
                (LineRole::Removed, _) => {}
                (LineRole::Added, (bare, true)) if !is_exact && !line.starts_with(BOM) => {
                    let neighbour = lines.line(position.max(start + 1).min(lines.len()) - 1);
                    let neighbour =
                        if neighbour.ends_with(b"\n") { neighbour } else { lines.line(0) };
                    new.extend(
                        [bare, if neighbour.ends_with(b"\r\n") { b"\r\n" } else { b"\n" }].concat(),
                    );
                }
                (LineRole::Added, _) => new.extend_from_slice(line),
            }
            position += usize::from(*role != LineRole::Added);
        }
    }
    new.extend_from_slice(lines.slice(position..lines.len()));
    Ok(new)
}

/// The line nearest to `expected`, from `earliest` on, at which `wanted` stands. There is no fuzz.
fn find(
    lines: &Lines,
    hunk: &PatchHunk,
    wanted: &[&[u8]],
    earliest: usize,
    expected: usize,
    may_move: bool,
) -> Option<usize> {
    let latest = lines.len().checked_sub(wanted.len())?;
    let fits = |start: &usize| {
        (earliest..=latest).contains(start)
            && wanted
                .iter()
                .zip(*start..)
                .all(|(line, index)| loose(line) == loose(lines.line(index)))
    };
    if !may_move || fits(&expected) {
        return Some(expected).filter(fits);
    }
    // A diff has less context on one side only where the file ends there.
    let is_context = |line: &&(LineRole, ByteString)| line.0 == LineRole::Context;
    let (leading, trailing) = (
        hunk.lines.iter().take_while(is_context).count(),
        hunk.lines.iter().rev().take_while(is_context).count(),
    );
    match (leading, trailing) {
        (_, 0) => Some(latest).filter(fits),
        (0, _) if hunk.skipped == 0 => Some(0).filter(fits),
        _ => {
            let expected = expected.min(latest);
            (0..=latest)
                .flat_map(|distance| [expected.checked_sub(distance), Some(expected + distance)])
                .flatten()
                .find(fits)
        }
    }
}
