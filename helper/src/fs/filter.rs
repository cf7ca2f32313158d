use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use longreach_protocol::ops::{Filter, Query};
use longreach_protocol::{Code, Error, Result};

/// `--include` and `--exclude`, for paths relative to a tree's root.
#[derive(Clone)]
pub(crate) struct PathFilter {
    include: Gitignore,
    exclude: Gitignore,
}

impl PathFilter {
    pub(crate) fn new(filter: &Filter) -> Result<Self> {
        Self::with_case(filter, false)
    }

    pub(crate) fn with_case(filter: &Filter, ignore_case: bool) -> Result<Self> {
        filter.include.iter().chain(&filter.exclude).try_for_each(|glob| check_glob(glob))?;
        let compile = |globs: &[String]| {
            let mut builder = GitignoreBuilder::new(".");
            builder.allow_unclosed_class(false).case_insensitive(ignore_case)?;
            for glob in globs {
                // In a file, `#` would start a comment and `./` would match nothing.
                let glob = glob.strip_prefix("./").map_or(glob.clone(), |rest| format!("/{rest}"));
                let escape = if glob.starts_with('#') { "\\" } else { "" };
                builder.add_line(None, &format!("{escape}{glob}"))?;
            }
            builder.build()
        };
        Ok(Self {
            include: compile(&filter.include).map_err(bad_glob)?,
            exclude: compile(&filter.exclude).map_err(bad_glob)?,
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.include.is_empty() && self.exclude.is_empty()
    }

    /// Whether to take a file, or to look inside a directory.
    pub(crate) fn admits(&self, relative: &Path, is_directory: bool) -> bool {
        !self.exclude.matched(relative, is_directory).is_ignore()
            && (is_directory || self.includes(relative, false))
    }

    /// Whether an included glob matches this file itself, not just a directory above it.
    pub(crate) fn names(&self, relative: &Path) -> bool {
        self.include.matched(relative, false).is_ignore()
    }

    /// Whether a path is wanted for its own sake, not only for what may be in it.
    pub(crate) fn includes(&self, relative: &Path, is_directory: bool) -> bool {
        self.include.is_empty()
            || self.include.matched_path_or_any_parents(relative, is_directory).is_ignore()
    }
}

/// A glob is compiled by recursion, and a stack overflow would end every request.
pub(crate) fn check_glob(glob: &str) -> Result<()> {
    Query::check_length(glob.len())?;
    let (mut bytes, mut depth) = (glob.bytes(), 0usize);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'{' => depth += 1,
            b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        Query::check_nesting(depth)?;
    }
    Ok(())
}

pub(crate) fn bad_glob(error: impl std::fmt::Display) -> Error {
    Error::new(Code::InvalidInput, error.to_string())
        .hint("put a backslash before a character that is meant literally")
}
