//! Finds what a destination has and its source lacks.

use std::os::fd::BorrowedFd;
use std::path::Path;

use longreach_protocol::ops::{Piece, Selection, Want};
use longreach_protocol::{Code, Entry, Error, Kind, Result};

use super::conversation::{Conversation, out_of_order};
use super::screen;
use super::survey::{Action, PlacedTree};
use crate::dispatch::Context;
use crate::fs::{self, Anchor, PathFilter, Tree, Visitor};
use crate::git::Ignored;
use crate::platform;
use crate::policy::{Policy, Project, Surplus};

/// The surplus of one tree, which is the manifest's `number`.
pub(super) fn plan(
    context: Context,
    policy: &mut Policy,
    (number, placed): (u32, &PlacedTree),
    selection: &Selection,
    conversation: &mut Conversation,
) -> Result<Option<Surplus>> {
    if placed.tree.root().metadata.kind != Kind::Directory || placed.slots[0].action != Action::Keep
    {
        return Ok(None);
    }
    let anchor = Anchor::resolve(&placed.path)?;
    let project = policy.project(&anchor.real_path());
    let mut finder = Finder {
        source: &placed.tree,
        project: &project,
        filter: PathFilter::new(&selection.filter)?,
        ignored: selection.gitignore.then(|| Ignored::new(anchor.real_path())),
        next: 1,
        counterparts: vec![Some(0)],
        met: vec![Met::No; placed.slots.len()],
        lacking: vec![false],
        spared: vec![true],
        closed: false,
    };
    let tree = fs::scan(&anchor, &mut finder, context.cancellation)?;
    finder.check_spellings(placed)?;
    let Finder { lacking, mut spared, .. } = finder;

    // The source's rules count too. They may be newer, or come from above its root.
    if selection.gitignore {
        let doubtful: Vec<_> =
            (0..lacking.len()).filter(|index| lacking[*index] && !spared[*index]).collect();
        let want = |index: &usize| Want::Ignored {
            tree: number,
            relative: tree.path(Path::new(""), *index).into(),
            kind: tree.entries()[*index].metadata.kind,
        };
        let wants = doubtful.chunks(1000).map(|some| some.iter().map(want).collect());
        conversation.exchange(wants, |answers| {
            doubtful.iter().try_for_each(|index| {
                let Piece::Ignored(is_ignored) = answers.next()? else {
                    return Err(out_of_order());
                };
                spared[*index] = is_ignored;
                Ok(())
            })
        })?;
        spare_rules(&tree, &mut spared);
    }
    let surplus = Surplus::plan(&project, anchor, tree, &lacking, &spared)?;
    Ok(Some(surplus).filter(|surplus| surplus.summary.entries > 0))
}

/// Keeps each `.gitignore` that may be why something stays, or the next mirror would remove that.
fn spare_rules(tree: &Tree, spared: &mut [bool]) {
    let mut shelters = vec![false; spared.len()];
    let parent = |index| tree.parent(index).expect("it is below the root");
    let name = |index: usize| &*tree.entries()[index].name;
    for index in (1..spared.len()).rev() {
        shelters[parent(index)] |= shelters[index] || (spared[index] && name(index) != b".git");
    }
    for (index, spared) in spared.iter_mut().enumerate().skip(1) {
        *spared |= name(index) == b".gitignore" && shelters[parent(index)];
    }
}

/// What the walk has seen of an entry of the source.
#[derive(Clone, Copy, PartialEq)]
enum Met {
    No,
    Listed,
    Entered,
}

/// Walks the destination in step with the manifest. It admits directories, and what the source lacks.
struct Finder<'a> {
    source: &'a Tree,
    project: &'a Project,
    filter: PathFilter,
    ignored: Option<Ignored>,
    /// The first entry of the source that the walk has not passed.
    next: usize,
    /// The source's entry for the latest one at each depth.
    counterparts: Vec<Option<usize>>,
    met: Vec<Met>,
    /// For each entry that has been admitted.
    lacking: Vec<bool>,
    spared: Vec<bool>,
    /// The latest of them is not to be entered.
    closed: bool,
}

impl Finder<'_> {
    fn counterpart(&mut self, entry: &Entry) -> Option<usize> {
        self.counterparts.truncate(entry.depth.into());
        self.counterparts.last().copied().flatten()?;
        let rest = &self.source.entries()[self.next..];
        let is_before = |other: &&Entry| {
            other.depth > entry.depth || (other.depth == entry.depth && other.name < entry.name)
        };
        self.next += rest.iter().take_while(is_before).count();
        let found = self.source.entries().get(self.next)?;
        (found.depth == entry.depth && found.name == entry.name).then(|| {
            self.next += 1;
            self.next - 1
        })
    }

    /// Whether this stays, with all below it.
    fn is_untouchable(&mut self, relative: &Path, entry: &Entry) -> bool {
        entry.name.eq_ignore_ascii_case(b".git")
            || fs::is_working_name(&entry.name)
            || self.project.is_control_path(&entry.metadata.identity)
            || screen::is_covered(entry.metadata.kind, |is_directory| {
                !self.filter.admits(relative, is_directory)
            })
            || self
                .ignored
                .as_mut()
                .is_some_and(|rules| screen::is_ignored(rules, relative, entry.metadata.kind))
    }

    /// A name that the survey found and no listing shows has another spelling here, which would
    /// pass for surplus.
    fn check_spellings(&self, placed: &PlacedTree) -> Result<()> {
        let is_respelled = |index: &usize| {
            self.met[*index] == Met::No
                && placed.slots[*index].action != Action::Create
                && self.source.parent(*index).is_some_and(|parent| self.met[parent] == Met::Entered)
        };
        (1..self.met.len()).find(is_respelled).map_or(Ok(()), |index| {
            let message = "the destination folds case, and has it under another spelling";
            Err(Error::new(Code::AlreadyExists, message)
                .at(placed.path_of(index))
                .hint("delete it there, and mirror again"))
        })
    }
}

impl Visitor for Finder<'_> {
    fn admit(&mut self, relative: &Path, entry: &Entry) -> bool {
        let (counterpart, is_directory) =
            (self.counterpart(entry), entry.metadata.kind == Kind::Directory);
        self.counterparts.push(counterpart);
        if let Some(index) = counterpart {
            self.met[index] = Met::Listed;
            if !is_directory {
                return false;
            }
        }
        self.lacking.push(counterpart.is_none());
        self.closed = self.is_untouchable(relative, entry);
        self.spared.push(self.closed || !self.filter.includes(relative, is_directory));
        true
    }

    fn enter(&mut self, parent: BorrowedFd, directory: BorrowedFd, entry: &Entry) -> Result<bool> {
        if self.closed || (entry.depth > 0 && platform::crosses_mount(parent, directory)) {
            *self.spared.last_mut().expect("it has been admitted") = true;
            return Ok(false);
        }
        self.counterparts
            .last()
            .into_iter()
            .flatten()
            .for_each(|index| self.met[*index] = Met::Entered);
        Ok(true)
    }
}
