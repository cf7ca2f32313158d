//! `search --replace`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use grep::matcher::{Captures, Matcher};
use grep::regex::RegexMatcher;
use longreach_protocol::ops::{Consent, Guard, MAX_SNAPSHOT, Query, Replace, Selected, Splice};
use longreach_protocol::{Code, Effect, Error, Result};

use super::endings::{split_mark, to_crlf};
use super::report::send_reports;
use super::subject::too_large;
use super::write::splice;
use super::{Commit, Content, Locks, Mutation, Subject, real_path};
use crate::dispatch::{Context, Handle, Stream};
use crate::receipt::Line;
use crate::search;

/// Files are locked, held in memory and made durable this many, or this many bytes, at a time.
const BATCH_FILES: usize = 128;
const BATCH_BYTES: u64 = 32 << 20;

/// How a file's new text comes about.
enum Recipe<'a> {
    Replace(&'a Replacer),
    Splice(Vec<Splice>),
}

impl Handle for Replace {
    const IS_WITNESSED: bool = true;

    fn handle(self, context: Context, mut stream: Stream<Self>) -> Result<Effect> {
        let previewed = pollster::block_on(stream.input.recv_whole())?;
        let is_structural = matches!(self.search.query, Query::Structure { .. });
        let replacer = (!is_structural).then(|| Replacer::new(&self)).transpose()?;
        let replacer =
            || replacer.as_ref().ok_or_else(|| Error::protocol("a pattern without its splices"));
        let consent = if self.write { Consent::AskIfConcerned } else { Consent::DryRun };
        let mut commit = Commit::new(context, self.workspace.as_path(), &consent);
        commit.independent = true;
        context.receipt.note(|| Line::OpenEnded);

        let mut files = Vec::new();
        if previewed.is_none() {
            let replacer = replacer()?;
            let (paths, unreadable) =
                search::matching_files(&self.search, &replacer.matcher, context.cancellation)?;
            for error in unreadable {
                commit.reject(error.path.clone().unwrap_or_default().as_path(), error);
            }
            files.extend(
                paths.into_iter().map(|path| (path, Guard::None, Recipe::Replace(replacer))),
            );
        }
        for Selected { path, version, splices } in previewed.into_iter().flatten() {
            let (path, guard) = (path.as_path().to_owned(), Guard::Version(version));
            match splices {
                None => files.push((path, guard, Recipe::Replace(replacer()?))),
                Some(Ok(splices)) => files.push((path, guard, Recipe::Splice(splices))),
                Some(Err(error)) => commit.reject(&path, error),
            }
        }
        let (mut files, mut seen, mut changed) =
            (files.into_iter().peekable(), HashSet::new(), false);
        let mut is_whole = true;
        loop {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            while let Some((path, guard, recipe)) =
                files.next_if(|_| batch.len() < BATCH_FILES && bytes < BATCH_BYTES)
            {
                match real_path(&path, true).and_then(|real| {
                    Ok((real.metadata().map_err(|error| Error::io("read it", error))?, real))
                }) {
                    // Through a link or a second place, a file may come up twice. It is changed once.
                    Ok((found, real)) if seen.insert(identity(&found, &real)) => {
                        bytes += found.len();
                        batch.push((path, real, guard, recipe));
                    }
                    Ok(_) => {}
                    Err(error) => commit.reject(&path, error),
                }
            }
            let applied = replace_in(batch, &mut commit);
            changed |= commit.changed_files();
            is_whole &= commit.reports.iter().all(|report| report.failure.is_none());
            let (sent, is_last) = (
                send_reports(std::mem::take(&mut commit.reports), &stream.output),
                files.peek().is_none(),
            );
            let short = if changed { Effect::Partial } else { Effect::NotApplied };
            applied.map_err(|error| {
                if is_last && is_whole {
                    error.after_changes(changed)
                } else {
                    error.with_effect(short)
                }
            })?;
            if is_last {
                return Ok(if is_whole && self.write { Effect::Applied } else { short });
            }
            sent.map_err(|error| error.with_effect(short))?;
        }
    }
}

/// Inodes of files that have been replaced are soon reused, so only a hard link goes by its inode.
fn identity(found: &std::fs::Metadata, real: &Path) -> Result<PathBuf, (u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    if found.nlink() > 1 { Err((found.dev(), found.ino())) } else { Ok(real.to_owned()) }
}

fn replace_in(batch: Vec<(PathBuf, PathBuf, Guard, Recipe)>, commit: &mut Commit) -> Result<()> {
    let _locks =
        Locks::acquire(batch.iter().map(|(_, real, ..)| &**real), commit.context.cancellation)?;
    let mut mutations = Vec::new();
    for (path, real, guard, recipe) in batch {
        commit.context.cancellation.check()?;
        let mutation = Subject::read(&path, real).and_then(|subject| {
            subject.check(guard)?;
            let (text, replacements) = recipe.apply(subject.text()?)?;
            Ok(Mutation { replacements, ..Mutation::new(subject, Content::File(text)) })
        });
        let still_matches = |text: &[u8]| match recipe {
            Recipe::Replace(replacer) => replacer.matcher.is_match(text) == Ok(true),
            Recipe::Splice(_) => false,
        };
        match mutation {
            // It matched only in another case or in a line's ending.
            Ok(Mutation { replacements: 0, after, .. })
                if guard != Guard::None || still_matches(after.bytes()) => {}
            Ok(Mutation { replacements: 0, .. }) => {
                commit.reject(&path, Error::new(Code::Stale, "it has changed since it matched"))
            }
            Ok(mutation) => mutations.push(mutation),
            Err(error) => commit.reject(&path, error),
        }
    }
    commit.apply(&mutations).map(drop)
}

impl Recipe<'_> {
    /// The new text, and the number of replacements.
    fn apply(&self, text: &[u8]) -> Result<(Vec<u8>, u64)> {
        match self {
            Self::Replace(replacer) => replacer.apply(text),
            Self::Splice(splices) => match splice(text, splices) {
                Some(new) if new.len() as u64 > MAX_SNAPSHOT => Err(too_large()),
                Some(new) => Ok((new, splices.len() as u64)),
                None => Err(Error::protocol("splices that do not fit")),
            },
        }
    }
}

struct Replacer {
    matcher: RegexMatcher,
    /// With `$1` and the like, for lines that end in LF and for those that end in CRLF.
    templates: [Vec<u8>; 2],
}

impl Replacer {
    fn new(Replace { search, replacement, .. }: &Replace) -> Result<Self> {
        let matcher = search::replacing_matcher(&search.query, &search.options)?;
        let template = match search.query {
            Query::Literal(_) => replacement.replace('$', "$$"),
            _ => check_groups(replacement, &matcher).map(|()| replacement.clone())?,
        };
        Ok(Self { matcher, templates: [template.clone().into(), to_crlf(template.as_bytes())] })
    }

    /// Replaces within each line, leaving its ending and the file's byte-order mark alone.
    fn apply(&self, text: &[u8]) -> Result<(Vec<u8>, u64)> {
        if memchr::memchr(0, text).is_some() {
            return Err(Error::new(
                Code::Unsupported,
                "it is binary or UTF-16, so nothing is replaced in it",
            )
            .hint("leave it out with --exclude"));
        }
        let (mark, text) = split_mark(text);
        let (mut new, mut count, mut is_crlf) = (mark.to_vec(), 0, false);
        let mut captures = self.matcher.new_captures().expect("a regex matcher has no errors");
        for line in text.split_inclusive(|byte| *byte == b'\n') {
            let bare = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line);
            is_crlf = if bare.len() == line.len() { is_crlf } else { line.ends_with(b"\r\n") };
            let expand = |found: &grep::regex::RegexCaptures, new: &mut Vec<u8>| {
                found.interpolate(
                    |name| self.matcher.capture_index(name),
                    bare,
                    &self.templates[usize::from(is_crlf)],
                    new,
                );
                count += 1;
                new.len() as u64 <= MAX_SNAPSHOT
            };
            self.matcher
                .replace_with_captures(bare, &mut captures, &mut new, expand)
                .expect("a regex matcher has no errors");
            new.extend_from_slice(&line[bare.len()..]);
            if new.len() as u64 > MAX_SNAPSHOT {
                return Err(too_large());
            }
        }
        Ok((new, count))
    }
}

/// A reference to a group that does not exist would silently stand for nothing.
fn check_groups(replacement: &str, matcher: &RegexMatcher) -> Result<()> {
    for rest in replacement.split("$$").flat_map(|piece| piece.split('$').skip(1)) {
        let mut names = rest
            .strip_prefix('{')
            .unwrap_or(rest)
            .split(|character: char| !character.is_ascii_alphanumeric() && character != '_');
        let name = names.next().unwrap_or_default();
        let exists = name.parse().map_or(matcher.capture_index(name).is_some(), |number: usize| {
            number < matcher.capture_count()
        });
        if !name.is_empty() && !exists {
            return Err(Error::new(Code::InvalidInput, format!("the regex has no group `{name}`"))
                .hint("write ${1} where a letter follows, and $$ for a dollar sign"));
        }
    }
    Ok(())
}
