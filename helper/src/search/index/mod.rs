//! What a warm helper remembers of trees that are searched again: their names, and a filter of each
//! file's content. It only ever rules files out. The rest is searched as without it.

mod allowance;
mod builder;
mod catalog;
mod directory;
mod events;
mod filters;
mod listing;
mod mounts;
mod name_parts;
mod needs;
mod newcomers;
mod rules;
mod screen;
mod select;
mod tree;

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use allowance::Pools;
use builder::Index;
use longreach_protocol::ops::{Search, SearchOptions};
use needs::Needs;
use parking_lot::Mutex;

use super::walk::{Admits, Shortlist, Shortlister};

/// Each takes an inotify instance, of which an account commonly has 128.
const MAX_INDEXES: usize = 8;

/// How many searched directories are remembered, in case one is searched again.
const MAX_SEARCHED: usize = 64;

/// An index that has not been used for this long makes way for one that needs its room.
const DISPENSABLE: Duration = Duration::from_secs(60);

/// A directory, and the options that decide which of its files count.
#[derive(Clone, PartialEq)]
struct Subject {
    /// Free of links.
    root: PathBuf,
    hidden: bool,
    no_ignore: bool,
}

impl Subject {
    fn new(directory: &Path, options: &SearchOptions) -> Option<Self> {
        Some(Self {
            root: directory.canonicalize().ok()?,
            hidden: options.hidden,
            no_ignore: options.no_ignore,
        })
    }

    /// The way from this root to that of `inner`.
    fn way_to<'a>(&self, inner: &'a Self) -> Option<&'a Path> {
        inner
            .root
            .strip_prefix(&self.root)
            .ok()
            .filter(|_| (self.hidden, self.no_ignore) == (inner.hidden, inner.no_ignore))
    }
}

#[derive(Default)]
pub(crate) struct Indexes {
    state: Mutex<State>,
    pools: Pools,
}

#[derive(Default)]
struct State {
    /// With when each was last of use.
    indexes: Vec<(Arc<Index>, Instant)>,
    searched: VecDeque<Subject>,
}

/// One search's use of the indexes. They do their own work when it has ended.
pub(super) struct Consultation<'a> {
    indexes: &'a Indexes,
    options: &'a SearchOptions,
    needs: Needs,
    /// Each directory, and the index that has served it.
    asked: Mutex<Vec<(Subject, Option<Arc<Index>>)>>,
}

impl Indexes {
    pub(super) fn consult<'a>(&'a self, search: &'a Search) -> Consultation<'a> {
        Consultation {
            indexes: self,
            options: &search.options,
            needs: Needs::of(search),
            asked: Mutex::default(),
        }
    }

    /// Those that may hold `subject`, the outermost first, so that those inside it fall out of use.
    fn around(&self, subject: &Subject) -> Vec<Arc<Index>> {
        let indexes = &mut self.state.lock().indexes;
        indexes.retain(|(index, _)| !index.has_retired());
        let mut around: Vec<_> = indexes
            .iter()
            .map(|(index, _)| index.clone())
            .filter(|index| index.subject.way_to(subject).is_some())
            .collect();
        around.sort_by_key(|index| index.subject.root.as_os_str().len());
        around
    }

    /// Wakes those around `subject` that are behind, and says whether one of them is likely to catch up.
    fn wake_behind(&self, subject: &Subject, reads_content: bool) -> bool {
        let mut behind = self.around(subject);
        behind.retain(|index| index.is_behind());
        behind.iter().for_each(|index| index.wake(reads_content));
        behind.iter().any(|index| !index.has_failed())
    }

    /// Starts an index if this is not the first search of `subject`.
    fn note_plain_search(&self, subject: Subject, reads_content: bool) {
        let State { indexes, searched } = &mut *self.state.lock();
        if searched.contains(&subject) && indexes.iter().all(|(index, _)| index.subject != subject)
        {
            if indexes.len() >= MAX_INDEXES {
                indexes.retain(|(_, used)| used.elapsed() < DISPENSABLE);
            }
            let index = (indexes.len() < MAX_INDEXES)
                .then(|| Index::start(subject.clone(), self.pools.clone(), reads_content));
            indexes.extend(index.flatten().map(|index| (Arc::new(index), Instant::now())));
        }
        searched.retain(|earlier| *earlier != subject);
        searched.truncate(MAX_SEARCHED - 1);
        searched.push_front(subject);
    }
}

impl Shortlister for Consultation<'_> {
    fn shortlist(&self, directory: &Path, admits: Option<Admits>) -> Option<Shortlist> {
        let subject = Subject::new(directory, self.options)?;
        let (shortlist, index) = self
            .indexes
            .around(&subject)
            .into_iter()
            .find_map(|index| {
                let way = index.subject.way_to(&subject)?;
                let selection = index.current(self.needs.reads_content())?.select(
                    way,
                    directory,
                    &self.needs,
                    admits,
                )?;
                Some((selection.settle(), index.clone()))
            })
            .unzip();
        self.asked.lock().push((subject, index));
        shortlist
    }
}

impl Drop for Consultation<'_> {
    fn drop(&mut self) {
        for (subject, index) in self.asked.get_mut().drain(..) {
            let reads_content = self.needs.reads_content();
            let will_be_served = self.indexes.wake_behind(&subject, reads_content);
            let Some(index) = index else {
                if !will_be_served {
                    self.indexes.note_plain_search(subject, reads_content);
                }
                continue;
            };
            index.wake(reads_content);
            let indexes = &mut self.indexes.state.lock().indexes;
            indexes
                .iter_mut()
                .filter(|(one, _)| Arc::ptr_eq(one, &index))
                .for_each(|(_, used)| *used = Instant::now());
            // Those in use start afresh too, with the room that the others leave.
            if indexes.iter().any(|(_, used)| used.elapsed() > DISPENSABLE)
                && self.indexes.pools.is_short.swap(false, Relaxed)
            {
                indexes.clear();
            }
        }
    }
}
