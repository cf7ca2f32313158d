//! A path's attributes, as gitattributes(5) describes them.
//!
//! libgit2 is not asked. It follows links, negates patterns and expands macros differently.

use std::collections::HashMap;
use std::path::PathBuf;

use git2::AttrValue;
use gix_ignore::glob::Pattern;
use longreach_protocol::Result;

use super::ignore::{matcher, read_rules};
use super::repository::{Blob, Repository, as_path};

#[derive(Default)]
pub(super) struct AttributeFiles {
    /// Those that have come up.
    known: HashMap<PathBuf, File>,
    /// They count where the worktree lacks them.
    pub(super) staged: Vec<(PathBuf, Blob)>,
}

/// Each line has its assignments as they are written.
#[derive(Default)]
struct File {
    rules: Vec<(Pattern, String)>,
    macros: Vec<(String, String)>,
    has_quotes: bool,
}

impl File {
    fn parse(text: &[u8]) -> Self {
        let mut file = Self::default();
        for line in text.trim_prefix(b"\xef\xbb\xbf").split(|byte| *byte == b'\n') {
            let line = line.trim_ascii();
            let (first, rest) =
                line.split_at(line.iter().position(u8::is_ascii_whitespace).unwrap_or(line.len()));
            let rest = String::from_utf8_lossy(rest).into_owned();
            match (first, first.strip_prefix(b"[attr]")) {
                ([b'"', ..], _) => file.has_quotes = true,
                ([b'#' | b'!', ..], _) => {}
                _ if !rest.split_ascii_whitespace().all(is_assignment) => {}
                (_, Some(name)) => file.macros.push((String::from_utf8_lossy(name).into(), rest)),
                _ => file.rules.extend(Pattern::from_bytes(first).map(|pattern| (pattern, rest))),
            }
        }
        file
    }
}

fn split(assignment: &str) -> (&str, AttrValue<'_>) {
    let (name, value) = assignment
        .split_once('=')
        .map_or((assignment, AttrValue::True), |(name, value)| (name, AttrValue::String(value)));
    match name.split_at_checked(1) {
        Some(("-", name)) => (name, AttrValue::False),
        Some(("!", name)) => (name, AttrValue::Unspecified),
        _ => (name, value),
    }
}

fn is_assignment(word: &str) -> bool {
    let (name, _) = split(word);
    name.bytes().next().is_some_and(|first| first != b'-')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
}

#[derive(Default)]
pub(super) struct Attributes {
    /// One for each name.
    assignments: Vec<String>,
    /// A file that counts has a quoted pattern, which is left to `git`.
    pub(super) may_lack_some: bool,
}

impl Attributes {
    fn find(&self, name: &str) -> Option<AttrValue<'_>> {
        self.assignments.iter().map(|word| split(word)).find(|one| one.0 == name).map(|one| one.1)
    }

    pub(super) fn get(&self, name: &str) -> AttrValue<'_> {
        self.find(name).unwrap_or(AttrValue::Unspecified)
    }

    /// Takes what `line` says of the names that nothing stronger has decided. `macros` has the
    /// strongest first.
    fn fill(&mut self, line: &str, macros: &[(&str, &str)]) {
        let mut pending: Vec<_> = line.split_ascii_whitespace().collect();
        while let Some(word) = pending.pop() {
            let (name, value) = split(word);
            if self.find(name).is_none() {
                self.assignments.push(word.into());
                let expansion = macros.iter().find(|one| one.0 == name && value == AttrValue::True);
                pending.extend(expansion.map_or("", |one| one.1).split_ascii_whitespace());
            }
        }
    }
}

impl Repository {
    pub(super) fn attributes(&self, path: &[u8]) -> Result<Attributes> {
        let AttributeFiles { known, staged } = &mut *self.attribute_files.borrow_mut();
        // The strongest first, each with where in `path` its patterns start.
        let mut sources = vec![(self.library.commondir().join("info/attributes"), 0)];
        for start in memchr::memrchr_iter(b'/', path).map(|slash| slash + 1).chain([0]) {
            let file = self.root.join(as_path(&path[..start])).join(".gitattributes");
            if !known.contains_key(&file) {
                let text = match (read_rules(&file), staged.iter().find(|one| one.0 == file)) {
                    (None, Some((_, blob))) => self.read_blob(blob.id)?,
                    (text, _) => text,
                };
                known.insert(file.clone(), File::parse(&text.unwrap_or_default()));
            }
            sources.push((file, start));
        }
        sources.push((self.user_file("core.attributesFile", "attributes"), 0));
        sources.push(("/etc/gitattributes".into(), 0));
        for (file, _) in &sources {
            if !known.contains_key(file) {
                known.insert(file.clone(), File::parse(&std::fs::read(file).unwrap_or_default()));
            }
        }

        let mut macros = Vec::new();
        for (file, _) in sources.iter().filter(|(_, start)| *start == 0) {
            macros.extend(known[file].macros.iter().rev().map(|(name, line)| (&**name, &**line)));
        }
        macros.push(("binary", "-diff -merge -text"));
        let mut attributes = Attributes::default();
        for (file, start) in &sources {
            attributes.may_lack_some |= known[file].has_quotes;
            let matches = matcher(&path[*start..], false, self.case);
            for (pattern, line) in known[file].rules.iter().rev() {
                if matches(pattern) {
                    attributes.fill(line, &macros);
                }
            }
        }
        Ok(attributes)
    }
}
