//! Finds and scans what a copy or move is to take.

use std::path::Path;
use std::sync::Arc;

use longreach_protocol::ops::{Consent, Export, Remarks, Source, SourcePath, Verb};
use longreach_protocol::{ByteString, Code, Entry, Error, Kind, Result};
use nix::fcntl::AtFlags;
use nix::unistd::{AccessFlags, faccessat};

use super::glob;
use super::manifest::TREE_FOOTPRINT;
use crate::dispatch::Context;
use crate::fs::{self, Anchor, PathFilter, Tree, Visitor};
use crate::git::Ignored;
use crate::memory::Budget;
use crate::policy::{self, Doomed, Policy, Purpose, Recovery};

pub(super) struct SourceTree {
    pub(super) anchor: Anchor,
    /// What it is called in a destination directory.
    pub(super) name: ByteString,
    pub(super) tree: Arc<Tree>,
    /// The removal that a move still owes.
    pub(super) doomed: Option<Doomed>,
}

impl SourceTree {
    /// Fails if it is a file that cannot be read, or a move could not remove it afterwards.
    pub(super) fn check_transferable(&self) -> Result<()> {
        let Self { anchor, tree, doomed, .. } = self;
        if tree.root().metadata.kind == Kind::File {
            faccessat(
                anchor.open_parent()?,
                anchor.name.as_path(),
                AccessFlags::R_OK,
                AtFlags::empty(),
            )
            .map_err(|error| Error::io("read it", error).at(&anchor.path))?;
        }
        doomed.iter().try_for_each(Doomed::check_removable)
    }
}

#[derive(Default)]
pub(super) struct Sources {
    pub(super) trees: Vec<SourceTree>,
    pub(super) expanded: bool,
    pub(super) filtered: u64,
    pub(super) problems: Remarks,
    /// For all the trees together.
    budget: Budget,
}

impl Sources {
    pub(super) fn gather(context: Context, export: &Export) -> Result<Self> {
        match export.verb {
            Verb::Copy => Self::for_copy(context, &export.source),
            Verb::Move => Self::for_move(context, export),
        }
    }

    fn for_copy(context: Context, source: &Source) -> Result<Self> {
        let (mut sources, filter) = (Self::default(), PathFilter::new(&source.selection.filter)?);
        for path in &source.paths {
            let missing = match Anchor::resolve(path.path.as_path())
                .and_then(|anchor| anchor.metadata().map(|_| anchor))
            {
                Ok(anchor) => {
                    sources.add_copy(
                        context,
                        anchor,
                        path.name(),
                        &filter,
                        source.selection.gitignore,
                    )?;
                    continue;
                }
                Err(error) if error.code == Code::NotFound => error,
                Err(error) => return Err(error),
            };
            let matches = glob::expand(path, context.cancellation)?;
            if matches.is_empty() {
                return Err(missing);
            }
            sources.expanded = true;
            for path in matches {
                let anchor = Anchor::resolve(&path)?;
                context
                    .bounds
                    .check_inside(&anchor.real_path())
                    .map_err(|error| error.at(&path))?;
                let name = SourcePath { path: path.into(), literal_prefix: 0 }.name();
                // The user has not picked these one by one, so the filters apply to them too.
                if filter.admits(name.as_path(), anchor.metadata()?.kind == Kind::Directory) {
                    sources.add_copy(context, anchor, name, &filter, source.selection.gitignore)?;
                } else {
                    sources.filtered += 1;
                }
            }
        }
        Ok(sources)
    }

    fn add_copy(
        &mut self,
        context: Context,
        anchor: Anchor,
        name: ByteString,
        filter: &PathFilter,
        gitignore: bool,
    ) -> Result<()> {
        if anchor.metadata()?.kind == Kind::Special {
            self.problems.push(special_file(&anchor.path));
            return Ok(());
        }
        let ignored = gitignore.then(|| Ignored::new(anchor.real_path()));
        let mut selector =
            Selector { sources: self, root: &anchor.path, filter, ignored, unreadable: None };
        let tree = Arc::new(fs::scan(&anchor, &mut selector, context.cancellation)?);
        self.budget.spend(footprint(&tree))?;
        self.trees.push(SourceTree { anchor, name, tree, doomed: None });
        Ok(())
    }

    fn for_move(context: Context, export: &Export) -> Result<Self> {
        let anchors =
            export.source.paths.iter().map(|source| Anchor::resolve(source.path.as_path()));
        let (mut anchors, mut recovery) = (anchors.collect::<Result<Vec<_>>>()?, Recovery::Nothing);
        for anchor in anchors.iter().filter(|_| export.consent != Consent::DryRun) {
            recovery = recovery.max(policy::recover(anchor, context.cancellation)?);
        }
        if recovery == Recovery::Finished {
            // This repeats a move that had got as far as removing its sources.
            anchors.retain(|anchor| anchor.lookup() != Ok(None));
        }
        Self::plan_move(context, export, anchors)
            .map_err(|error| error.after_changes(recovery != Recovery::Nothing))
    }

    fn plan_move(context: Context, export: &Export, anchors: Vec<Anchor>) -> Result<Self> {
        let mut policy = Policy::new(context, export.source.workspace.as_path());
        let (mut all, mut budget) = (Vec::new(), Budget::default());
        for anchor in anchors {
            let doomed = policy.plan(anchor, Purpose::Move)?;
            let is_special = |entry: &Entry| entry.metadata.kind == Kind::Special;
            if let Some(index) = doomed.tree.entries().iter().position(is_special) {
                let error = special_file(&doomed.tree.path(&doomed.anchor.path, index));
                return Err(error.hint("delete it first, or copy the rest"));
            }
            budget.spend(footprint(&doomed.tree))?;
            all.push(doomed);
        }
        if let Some(index) = policy::covered(&all).iter().position(|covered| *covered) {
            let error = Error::new(Code::Overlap, "it is named twice, or is inside another source");
            return Err(error.at(&all[index].anchor.path));
        }
        let trees = all.into_iter().map(|doomed| SourceTree {
            anchor: doomed.anchor.clone(),
            name: doomed.anchor.name.clone(),
            tree: doomed.tree.clone(),
            doomed: Some(doomed),
        });
        Ok(Self { trees: trees.collect(), ..Self::default() })
    }
}

fn footprint(tree: &Tree) -> usize {
    TREE_FOOTPRINT + tree.entries().iter().map(fs::footprint).sum::<usize>()
}

fn special_file(path: &Path) -> Error {
    Error::new(Code::WrongKind, "a FIFO, socket or device cannot be transferred").at(path)
}

struct Selector<'a> {
    sources: &'a mut Sources,
    root: &'a Path,
    filter: &'a PathFilter,
    ignored: Option<Ignored>,
    /// The latest path that could not be read.
    unreadable: Option<ByteString>,
}

impl Visitor for Selector<'_> {
    fn admit(&mut self, relative: &Path, entry: &Entry) -> bool {
        let is_directory = entry.metadata.kind == Kind::Directory;
        let is_ignored = |ignored: &mut Ignored| {
            *entry.name == *b".git" || ignored.covers(relative, is_directory)
        };
        if !self.filter.admits(relative, is_directory)
            || self.ignored.as_mut().is_some_and(is_ignored)
        {
            self.sources.filtered += 1;
            return false;
        }
        if entry.metadata.kind == Kind::Special {
            self.sources.problems.push(special_file(&self.root.join(relative)));
        }
        entry.metadata.kind != Kind::Special
    }

    fn keep_empty(&mut self, relative: &Path) -> bool {
        // Its copy would be empty, and as closed to the next run as it is to this one.
        let is_unreadable =
            self.unreadable.as_ref().is_some_and(|path| path.as_path() == self.root.join(relative));
        !is_unreadable && self.filter.includes(relative, true)
    }

    fn unreadable(&mut self, error: Error) -> Result<()> {
        self.unreadable = error.path.clone();
        self.sources.problems.push(error);
        Ok(())
    }
}
