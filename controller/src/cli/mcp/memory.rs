//! What a model has been shown, so that it need not carry hashes.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::rc::Rc;

use crate::{
    Code, Effect, Error, FileChange, Location, Place, Query, ReplaceOptions, Result, Version,
};

/// How the id of a selection starts, and that of an answer that was cut.
pub(in crate::cli) const SELECTION: &str = "SEARCH#";
pub(in crate::cli) const OUTPUT: &str = "OUTPUT#";

/// Past this, all are forgotten, and must be read again before they are overwritten.
const MAX_FILES: usize = 100_000;

/// The latest `N` of something. Ids are random, so that one from an earlier session means nothing.
pub(super) struct Recent<T, const N: usize>(VecDeque<(String, T)>);

impl<T, const N: usize> Default for Recent<T, N> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T, const N: usize> Recent<T, N> {
    pub(super) fn add(&mut self, prefix: &str, item: T) -> String {
        let id =
            format!("{prefix}{:08x}", getrandom::u32().expect("the system has random numbers"));
        self.0.truncate(N - 1);
        self.0.push_front((id.clone(), item));
        id
    }

    fn get(&self, id: &str) -> Result<&T> {
        self.0.iter().find(|(known, _)| known == id).map(|(_, item)| item).ok_or_else(|| {
            Error::new(Code::NotFound, format!("{id} is not among the latest {N}"))
                .with_hint("make the call that gave it again")
        })
    }

    pub(super) fn take(&mut self, id: &str) -> Option<T> {
        let index = self.0.iter().position(|(known, _)| known == id)?;
        self.0.remove(index).map(|(_, item)| item)
    }
}

/// The matches of a search, in the versions of the files that had them.
pub(in crate::cli) struct Selection {
    pub(in crate::cli) query: Query,
    pub(in crate::cli) places: Vec<Place>,
    pub(in crate::cli) options: ReplaceOptions,
    /// How many were shown that a replacement may pass over for their case.
    pub(in crate::cli) matches: u64,
}

struct Seen {
    version: Version,
    /// The lines that have not been shown.
    gaps: Vec<Range<u64>>,
}

#[derive(Default)]
pub(in crate::cli) struct Memory {
    files: HashMap<String, Seen>,
    selections: Recent<Rc<Selection>, 64>,
    outputs: Recent<Rc<str>, 8>,
}

impl Memory {
    /// Takes note that of a file with `total` lines, those in `shown` have been.
    pub(in crate::cli) fn saw(
        &mut self,
        file: &Location,
        version: Version,
        total: u64,
        shown: Range<u64>,
    ) {
        if self.files.len() >= MAX_FILES {
            self.files.clear();
        }
        let known = self.files.remove(&file.url()).filter(|seen| seen.version == version);
        let gaps = known.map_or_else(
            || std::iter::once(1..total.saturating_add(1)).collect(),
            |seen| seen.gaps,
        );
        let around = |gap: Range<u64>| {
            [gap.start..gap.end.min(shown.start), gap.start.max(shown.end)..gap.end]
        };
        let gaps = gaps.into_iter().flat_map(around).filter(|gap| !gap.is_empty()).collect();
        self.files.insert(file.url(), Seen { version, gaps });
    }

    /// The version of which all has been shown.
    pub(in crate::cli) fn known(&self, file: &Location) -> Option<Version> {
        self.files.get(&file.url()).filter(|seen| seen.gaps.is_empty()).map(|seen| seen.version)
    }

    /// Who knew a file, or made it, knows it after their own change too.
    pub(in crate::cli) fn follow(&mut self, change: &FileChange) {
        let was_known =
            change.previous == self.known(&change.location) || change.previous.is_none();
        // What is renamed keeps a content that may never have been shown.
        let is_known = was_known && change.partner.is_none() && change.effect == Effect::Applied;
        if let Some(version) = change.version.filter(|_| is_known) {
            self.saw(&change.location, version, 0, 0..0);
        }
    }

    pub(in crate::cli) fn keep_selection(&mut self, selection: Selection) -> String {
        self.selections.add(SELECTION, Rc::new(selection))
    }

    pub(in crate::cli) fn selection(&self, id: &str) -> Result<Rc<Selection>> {
        self.selections.get(id).cloned()
    }

    pub(super) fn keep_output(&mut self, text: String) -> String {
        self.outputs.add(OUTPUT, text.into())
    }

    pub(in crate::cli) fn output(&self, id: &str) -> Result<Rc<str>> {
        self.outputs.get(id).cloned()
    }
}
