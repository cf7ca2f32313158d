//! Git's ignore rules, exactly. ripgrep's differ: they know braces, and only UTF-8.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix_ignore::glob::Pattern;
use gix_ignore::glob::pattern::Case;
use gix_ignore::glob::wildmatch::Mode;
use nix::fcntl::{AT_FDCWD, OFlag};

use super::repository::{Repository, as_path};
use super::{Trackings, worktree_around};
use crate::fs;
use crate::read::snapshot;

/// The lines of one file.
#[derive(Default)]
pub(super) struct Patterns(Vec<Pattern>);

impl Patterns {
    /// A file that is missing or cannot be read has none.
    pub(super) fn read(file: &Path) -> Self {
        Self::parse(&std::fs::read(file).unwrap_or_default())
    }

    fn parse(text: &[u8]) -> Self {
        Self(gix_ignore::parse(text, false).map(|(pattern, ..)| pattern).collect())
    }

    /// Whether the last pattern that matches `relative` is a plain one, if any matches.
    pub(super) fn verdict(&self, relative: &[u8], is_directory: bool, case: Case) -> Option<bool> {
        let matches = matcher(relative, is_directory, case);
        self.0.iter().rev().find(|pattern| matches(pattern)).map(|pattern| !pattern.is_negative())
    }
}

/// Says whether a pattern matches `relative`.
pub(super) fn matcher(
    relative: &[u8],
    is_directory: bool,
    case: Case,
) -> impl Fn(&Pattern) -> bool {
    let name = memchr::memrchr(b'/', relative).map(|slash| slash + 1);
    move |pattern| {
        let mode = Mode::NO_MATCH_SLASH_LITERAL;
        pattern.matches_repo_relative_path(relative.into(), name, Some(is_directory), case, mode)
    }
}

/// The text of a `.gitignore` or a `.gitattributes`. Git follows no link there.
pub(super) fn read_rules(file: &Path) -> Option<Vec<u8>> {
    snapshot(&fs::open(AT_FDCWD, file, OFlag::O_RDONLY).ok()?).ok()?
}

/// The rules of one worktree. Paths start at its root.
pub(super) struct IgnoreRules {
    root: PathBuf,
    case: Case,
    /// `info/exclude`, then `core.excludesFile`.
    general: [Patterns; 2],
    /// For each directory that has come up: its `.gitignore`, or `None` if it is ignored itself.
    directories: HashMap<Vec<u8>, Option<Patterns>>,
}

impl IgnoreRules {
    pub(super) fn new(root: &Path, repository: Option<&Repository>) -> Self {
        let general = repository.map(|repository| {
            let files = [
                repository.library.commondir().join("info/exclude"),
                repository.user_file("core.excludesFile", "ignore"),
            ];
            files.map(|file| Patterns::read(&file))
        });
        Self {
            root: root.to_owned(),
            case: repository.map_or(Case::Sensitive, |repository| repository.case),
            general: general.unwrap_or_default(),
            directories: HashMap::new(),
        }
    }

    pub(super) fn ignores(&mut self, path: &[u8], is_directory: bool) -> bool {
        // The lengths of the prefixes that are its directories, each with its slash, outermost first.
        let starts: Vec<_> = std::iter::once(0)
            .chain(memchr::memchr_iter(b'/', path).map(|slash| slash + 1))
            .collect();
        for (depth, start) in starts.iter().enumerate() {
            let directory = &path[..*start];
            if !self.directories.contains_key(directory) {
                let is_ignored =
                    depth > 0 && self.matches(&path[..start - 1], &starts[..depth], true);
                let read = || read_rules(&self.root.join(as_path(directory)).join(".gitignore"));
                let patterns = (!is_ignored).then(|| Patterns::parse(&read().unwrap_or_default()));
                self.directories.insert(directory.to_vec(), patterns);
            }
            if self.directories[directory].is_none() {
                return true;
            }
        }
        self.matches(path, &starts, is_directory)
    }

    fn matches(&self, path: &[u8], starts: &[usize], is_directory: bool) -> bool {
        let nearest_first = starts.iter().rev().filter_map(|start| {
            Some((self.directories[&path[..*start]].as_ref()?, &path[*start..]))
        });
        let mut lists = nearest_first.chain(self.general.iter().map(|patterns| (patterns, path)));
        lists
            .find_map(|(patterns, relative)| patterns.verdict(relative, is_directory, self.case))
            .unwrap_or(false)
    }
}

/// What Git ignores in a tree that may be in a repository, hold several, or have none.
pub(crate) struct Ignored {
    /// Outside any repository, the rules start here.
    root: PathBuf,
    /// The latest directory, and the root of the rules that count in it.
    latest: (PathBuf, PathBuf),
    rules: HashMap<PathBuf, IgnoreRules>,
    tracking: Trackings,
}

impl Ignored {
    /// `root` is free of links.
    pub(crate) fn new(root: PathBuf) -> Self {
        Self {
            root,
            latest: Default::default(),
            rules: HashMap::new(),
            tracking: Trackings::default(),
        }
    }

    pub(crate) fn covers(&mut self, relative: &Path, is_directory: bool) -> bool {
        let path = self.root.join(relative);
        let directory = path.parent().expect("it is below the root");
        if self.latest.0 != directory {
            self.latest =
                (directory.to_owned(), worktree_around(directory).unwrap_or(&self.root).to_owned());
        }
        let top = &self.latest.1;
        let rules = self
            .rules
            .entry(top.clone())
            .or_insert_with(|| IgnoreRules::new(top, Repository::open(top).ok().as_ref()));
        let inside = path.strip_prefix(top).expect("an ancestor").as_os_str().as_bytes();
        // No rule makes Git ignore what it tracks.
        rules.ignores(inside, is_directory) && self.tracking.covers(&path) != Some(true)
    }
}
