//! Chooses the files to search.

use std::path::{Path, PathBuf};

use ignore::overrides::{Override, OverrideBuilder};
use ignore::{WalkBuilder, WalkState};
use longreach_protocol::ops::{SearchOptions, SearchRoot};
use longreach_protocol::{Code, Error, Result};

use super::path_list::PathList;
use super::results::Results;
use crate::fs::{self, PathFilter};
use crate::parallel;

/// A file to search.
pub(super) struct Candidate<'a> {
    pub(super) root: u32,
    pub(super) path: &'a Path,
    /// Below the root. Empty for a file that was named itself.
    pub(super) relative: &'a Path,
}

impl Candidate<'_> {
    pub(super) fn is_named(&self) -> bool {
        self.relative.is_empty()
    }
}

/// What is left to do of a directory that is known in part.
#[derive(Default)]
pub(super) struct Shortlist {
    pub(super) files: PathList,
    /// To be walked.
    pub(super) directories: Vec<PathBuf>,
    /// How many other files there are, none of which can match.
    pub(super) ruled_out: u64,
}

/// Whether a search's globs let a path in, given whether it is a directory and whether it is ignored or hidden.
pub(super) type Admits<'a> = &'a dyn Fn(&Path, bool, bool) -> bool;

pub(super) trait Shortlister: Sync {
    /// Without `admits`, all counts that is neither ignored nor hidden.
    fn shortlist(&self, directory: &Path, admits: Option<Admits>) -> Option<Shortlist>;
}

pub(super) struct Walk<'a> {
    /// Each root, with its globs if it is a directory.
    pub(super) roots: Vec<(&'a Path, Option<Override>)>,
    pub(super) filter: PathFilter,
    pub(super) shortlister: Option<&'a dyn Shortlister>,
    /// How many files of a shortlist repay the start of a thread.
    pub(super) files_per_thread: usize,
    pub(super) options: &'a SearchOptions,
    pub(super) results: &'a Results<'a>,
}

impl<'a> Walk<'a> {
    /// Checks every root and glob, so that a mistake in one fails before any result.
    pub(super) fn new(
        roots: &'a [SearchRoot],
        options: &'a SearchOptions,
        results: &'a Results<'a>,
    ) -> Result<Self> {
        let check = |root: &'a SearchRoot| {
            let path = root.path.as_path();
            let found = path.metadata().map_err(|error| fs::unreachable_path(path, error))?;
            if !found.is_dir() && !found.is_file() {
                return Err(
                    Error::new(Code::WrongKind, "it is no directory or regular file").at(path)
                );
            }
            nix::unistd::access(path, nix::unistd::AccessFlags::R_OK)
                .map_err(|error| Error::io("read it", error).at(path))?;
            Ok((path, found.is_dir().then(|| overrides(root, &options.globs)).transpose()?))
        };
        let roots = roots.iter().map(check).collect::<Result<_>>()?;
        Ok(Self {
            roots,
            filter: PathFilter::new(&options.filter)?,
            shortlister: None,
            files_per_thread: 8,
            options,
            results,
        })
    }

    /// Calls a visitor for every file. Each thread makes its own.
    pub(super) fn run<V: FnMut(Candidate) + Send>(&self, new_visitor: impl Fn() -> V + Sync) {
        let mut visit_named = None;
        for (root, (path, overrides)) in (0..).zip(&self.roots) {
            match overrides {
                _ if self.results.should_stop() => break,
                Some(overrides) => self.walk_directory(root, path, overrides, &new_visitor),
                None => {
                    let candidate = Candidate { root, path, relative: Path::new("") };
                    visit_named.get_or_insert_with(&new_visitor)(candidate);
                }
            }
        }
    }

    fn shortlist(&self, directory: &Path, overrides: &Override) -> Shortlist {
        let admits = |path: &Path, is_directory, is_ignored: bool| {
            let by_glob = overrides.matched(path, is_directory);
            (by_glob.is_whitelist() || (by_glob.is_none() && !is_ignored))
                && self.filter.admits(below(directory, path), is_directory)
        };
        let admits =
            (!overrides.is_empty() || !self.filter.is_empty()).then_some(&admits as Admits);
        let shortlist = self.shortlister.and_then(|index| index.shortlist(directory, admits));
        shortlist.unwrap_or_else(|| Shortlist {
            directories: vec![directory.into()],
            ..Default::default()
        })
    }

    fn walk_directory<V: FnMut(Candidate) + Send>(
        &self,
        root: u32,
        directory: &Path,
        overrides: &Override,
        new_visitor: &(impl Fn() -> V + Sync),
    ) {
        let directory = &directory.components().collect::<PathBuf>();
        let Shortlist { files, directories, ruled_out } = self.shortlist(directory, overrides);
        self.results.rule_out(ruled_out);
        // Neighbours go together, since they share a directory.
        let count = files.items.len();
        let batches: Vec<_> = files.items.chunks((count / 64).clamp(1, 64)).collect();
        if !batches.is_empty() {
            parallel::map(
                &batches,
                parallel::cores().min(count.div_ceil(self.files_per_thread)),
                || (new_visitor(), Vec::new()),
                |(visit, buffer), batch| {
                    for item in batch.iter().take_while(|_| !self.results.should_stop()) {
                        let path = files.path(item, buffer);
                        visit(Candidate { root, path, relative: below(directory, path) });
                    }
                },
            );
        }
        if directories.is_empty() {
            return;
        }
        let mut builder =
            walker(directory, &directories, self.options.hidden, self.options.no_ignore);
        builder.overrides(overrides.clone()).build_parallel().run(|| {
            let mut visit = new_visitor();
            Box::new(move |entry| {
                match entry {
                    _ if self.results.should_stop() => return WalkState::Quit,
                    Err(error) => self.results.note(describe(error)),
                    Ok(entry) if entry.depth() == 0 => {}
                    Ok(entry) => {
                        let (path, kind) = (entry.path(), entry.file_type());
                        let relative = below(directory, path);
                        let is_directory = kind.is_some_and(|kind| kind.is_dir());
                        if !self.filter.is_empty() && !self.filter.admits(relative, is_directory) {
                            return WalkState::Skip;
                        }
                        if kind.is_some_and(|kind| kind.is_file()) {
                            visit(Candidate { root, path, relative });
                        }
                    }
                }
                WalkState::Continue
            })
        });
    }
}

/// Walks `starts`, of which there is at least one, for a search of `root`.
pub(super) fn walker(
    root: &Path,
    starts: &[impl AsRef<Path>],
    hidden: bool,
    no_ignore: bool,
) -> WalkBuilder {
    let mut builder = WalkBuilder::new(&starts[0]);
    starts[1..].iter().for_each(|start| _ = builder.add(start));
    builder.standard_filters(!no_ignore).hidden(!hidden).current_dir(root);
    if !no_ignore {
        builder.add_custom_ignore_filename(".rgignore");
    }
    builder
}

/// `Path::strip_prefix` for a path that was made by joining, without parsing it again.
fn below<'a>(directory: &Path, path: &'a Path) -> &'a Path {
    use std::os::unix::ffi::OsStrExt;
    let rest = &path.as_os_str().as_bytes()[directory.as_os_str().len()..];
    Path::new(std::ffi::OsStr::from_bytes(rest.trim_prefix(b"/")))
}

/// A glob with a slash is anchored at the root. ripgrep anchors it at the working directory, so one
/// that starts with the way from there to the root is understood too.
pub(super) fn glob_lines(root: &SearchRoot, globs: &[String]) -> impl Iterator<Item = String> {
    globs.iter().flat_map(|glob| {
        let (negation, pattern) = glob.split_at(usize::from(glob.starts_with('!')));
        let rest = root
            .relative
            .as_deref()
            .and_then(|way| pattern.trim_start_matches('/').strip_prefix(way))
            .filter(|rest| rest.starts_with('/'));
        std::iter::once(glob.clone()).chain(rest.map(|rest| format!("{negation}{rest}")))
    })
}

fn overrides(root: &SearchRoot, globs: &[String]) -> Result<Override> {
    let mut builder = OverrideBuilder::new(root.path.as_path().components().as_path());
    for line in glob_lines(root, globs) {
        fs::check_glob(&line)?;
        builder.add(&line).map_err(fs::bad_glob)?;
    }
    builder.build().map_err(fs::bad_glob)
}

fn describe(error: ignore::Error) -> Error {
    match error {
        ignore::Error::WithDepth { err, .. } => describe(*err),
        ignore::Error::WithPath { path, err } => describe(*err).at(path),
        ignore::Error::Io(error) => Error::io("read it", error),
        other => Error::new(Code::Io, other.to_string()),
    }
}
