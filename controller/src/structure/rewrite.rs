//! Works out a structural replacement, for the helper to apply.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};

use ast_grep_core::replacer::TemplateFix;
use ast_grep_language::SupportLang;
use longreach_protocol as protocol;
use longreach_protocol::ops::{MAX_SNAPSHOT, Selected, Splice};

use super::parsing::Parsing;
use super::pattern::Patterns;
use super::source::Source;
use crate::feed::check_size;
use crate::search::Scan;
use crate::site::Site;
use crate::{Client, Code, Error, Location, Query, Result, SearchOptions, Version};

impl Client {
    /// The splices for the files below `sites`, which are on one machine, or for those of `selection`.
    pub(crate) async fn rewrite(
        &self,
        query: &Query,
        replacement: &str,
        sites: &[Site],
        options: &SearchOptions,
        selection: Option<Vec<Selected>>,
    ) -> Result<Vec<Selected>> {
        let patterns = Patterns::new(query, options)?;
        let template = template(replacement, query)?;
        let places: Vec<_> = sites.iter().map(|site| site.location.place().clone()).collect();
        let scan = Scan::new(
            self,
            query,
            &places,
            &SearchOptions { no_index: true, ..options.clone() },
            patterns.sieves(),
        );
        let mut parsing = Parsing::start(scan, move |file, bytes| {
            let splices = splices(file, bytes, &patterns, &template).map_err(cause);
            Ok(Selected {
                path: file.path().into(),
                version: Version::of(bytes),
                splices: Some(splices),
            })
        });
        let (mut found, mut weight) = (BTreeMap::new(), 0);
        while let Some(file) = parsing.next().await? {
            let file = file.or_else(|note| {
                let path = note.location().ok_or_else(|| note.clone())?.path().into();
                Result::<_>::Ok(Selected {
                    path,
                    version: Version(0),
                    splices: Some(Err(cause(note))),
                })
            })?;
            weight += file
                .splices
                .iter()
                .flatten()
                .flatten()
                .map(|splice| 48 + splice.insert.len() as u64)
                .sum::<u64>();
            if file.splices != Some(Ok(Vec::new())) {
                found.insert(file.path.clone(), file);
            }
            check_size(found.len(), weight)?;
        }
        let Some(selection) = selection else { return Ok(found.into_values().collect()) };
        // The helper finds out which of them are stale.
        let complete = |seen: Selected| {
            let same = found.remove(&seen.path).filter(|file| file.version == seen.version);
            same.unwrap_or(Selected { splices: Some(Ok(Vec::new())), ..seen })
        };
        Ok(selection.into_iter().map(complete).collect())
    }
}

fn cause(error: Error) -> protocol::Error {
    protocol::Error::new(error.code(), error.message()).hint(error.hint())
}

/// Each `$NAME` and `$$$NAME` in `text`.
fn variables(text: &str) -> impl Iterator<Item = (bool, &str)> {
    let is_part = |next: char| next.is_ascii_uppercase() || next.is_ascii_digit() || next == '_';
    text.match_indices('$').map(move |(at, _)| {
        (
            text[..at].ends_with("$$"),
            text[at + 1..].split(|next| !is_part(next)).next().unwrap_or_default(),
        )
    })
}

/// A variable that the pattern lacks, or has with another number of `$`, would silently stand for nothing.
fn template(replacement: &str, query: &Query) -> Result<TemplateFix> {
    let Query::Structure { pattern, .. } = query else { unreachable!("only those come here") };
    // Variables start with `$` in every language.
    let Ok(template) = TemplateFix::try_new(replacement, &SupportLang::C);
    let (used, defined) = (template.used_vars(), variables(pattern).collect::<HashSet<_>>());
    if let Some((is_many, name)) =
        variables(replacement).find(|one| used.contains(one.1) && !defined.contains(one))
    {
        let error = Error::invalid(format!(
            "the pattern has no variable {}{name}",
            if is_many { "$$$" } else { "$" }
        ));
        return Err(error.with_hint("spell it as the pattern does; a name goes on for as long as capitals, digits and _ follow"));
    }
    Ok(template)
}

/// Of matches that overlap, the outermost is replaced.
fn splices(
    file: &Location,
    bytes: &[u8],
    patterns: &Patterns,
    template: &TemplateFix,
) -> Result<Vec<Splice>> {
    let source = Source::new(bytes)?;
    let refuse = |why: &str| {
        Error::new(Code::Unsupported, format!("{why}, so nothing is replaced in it"))
            .with_hint("leave it out with --exclude")
    };
    let (mut done, mut size) = (0..0, 0);
    let splices = patterns.find(file, &source, |reading, found| {
        if done.contains(&found.range().start) || size > MAX_SNAPSHOT {
            return None;
        }
        let edit = found.replace_by(template);
        done = edit.position..edit.position + edit.deleted_length;
        size += edit.inserted_text.len() as u64;
        Some((
            done.clone(),
            edit.inserted_text,
            template.used_vars().is_subset(&reading.pattern.defined_vars()),
        ))
    })?;
    let mut result = Vec::<Splice>::new();
    for (range, text, is_bound) in splices.into_iter().flatten() {
        // A script may lie inside a match of the HTML around it.
        if result.last().is_some_and(|last| (range.start as u64) < last.offset + last.remove) {
            continue;
        }
        if matches!(source.bytes, Cow::Owned(_)) {
            return Err(refuse("it is UTF-16"));
        } else if bytes[range.clone()] != source.text.as_bytes()[range.clone()] {
            return Err(refuse("a match has bytes that are not UTF-8"));
        } else if !is_bound {
            return Err(refuse("in its language, the pattern lacks a variable of the replacement"));
        }
        let newline = || {
            memchr::memchr(b'\n', &bytes[range.start..])
                .map(|offset| range.start + offset)
                .or_else(|| memchr::memrchr(b'\n', bytes))
        };
        let is_crlf = text.contains(&b'\n')
            && newline().is_some_and(|newline| bytes[..newline].ends_with(b"\r"));
        let insert = if is_crlf { longreach_helper::to_crlf(&text) } else { text };
        result.push(Splice {
            offset: range.start as u64,
            remove: range.len() as u64,
            insert: insert.into(),
        });
    }
    if size > MAX_SNAPSHOT { Err(longreach_helper::too_large().into()) } else { Ok(result) }
}
