//! Merges what the searching threads find into one stream.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use longreach_protocol::ops::{SearchBatch, SearchEvent, SearchSummary};
use longreach_protocol::{CHUNK, Cancellation, Error, Result};
use parking_lot::{Mutex, MutexGuard};

use crate::channel::Outlet;

/// A batch, and roughly its size in a message.
#[derive(Default)]
struct Gathered {
    batch: SearchBatch,
    weight: usize,
}

impl Gathered {
    fn push(&mut self, event: SearchEvent, text: &[u8]) {
        self.weight += text.len()
            + match &event {
                SearchEvent::Line { spans, .. } => 8 + 10 * spans.len(),
                SearchEvent::Note(note) => {
                    64 + note.message.len() + note.path.as_ref().map_or(0, |path| path.len())
                }
                SearchEvent::Version(_) => 24,
                _ => 8,
            };
        self.batch.events.push(event);
        self.batch.text.extend_from_slice(text);
    }

    fn take_from(&mut self, other: &mut Self) {
        self.batch.events.append(&mut other.batch.events);
        self.batch.text.append(&mut other.batch.text);
        self.weight += std::mem::take(&mut other.weight);
    }
}

/// The names that one thread has found and not handed over. A turn for each would cost more than
/// finding it, and together they can share the starts of their paths.
#[derive(Default)]
struct NameRun {
    gathered: Gathered,
    latest: Vec<u8>,
}

impl NameRun {
    fn push(&mut self, root: u32, path: &[u8]) {
        let shared = self.latest.iter().zip(path).take_while(|(one, other)| one == other);
        let kept = shared.count().try_into().unwrap_or(u8::MAX);
        let rest = &path[kept.into()..];
        self.latest.truncate(kept.into());
        self.latest.extend_from_slice(rest);
        self.gathered.push(SearchEvent::File { root, kept, length: rest.len() as u32 }, rest);
    }

    fn end(&mut self, unsent: &mut Gathered) {
        unsent.take_from(&mut self.gathered);
        self.latest.clear();
    }
}

pub(super) struct Results<'a> {
    outlet: &'a dyn Outlet<SearchBatch>,
    cancellation: &'a Cancellation,
    limit: Option<u64>,
    unsent: Mutex<Gathered>,
    /// So that names do not wait for a thread that finds no more.
    runs: Mutex<Vec<Weak<Mutex<NameRun>>>>,
    claimed: AtomicU64,
    files_searched: AtomicU64,
    files_ruled_out: AtomicU64,
    stopped: AtomicBool,
    failure: Mutex<Option<Error>>,
}

impl<'a> Results<'a> {
    pub(super) fn new(
        outlet: &'a dyn Outlet<SearchBatch>,
        limit: Option<u64>,
        cancellation: &'a Cancellation,
    ) -> Self {
        let (unsent, runs, claimed, files_searched, files_ruled_out, stopped, failure) =
            Default::default();
        Self {
            outlet,
            cancellation,
            limit,
            unsent,
            runs,
            claimed,
            files_searched,
            files_ruled_out,
            stopped,
            failure,
        }
    }

    pub(super) fn should_stop(&self) -> bool {
        self.stopped.load(Relaxed) || self.cancellation.is_cancelled()
    }

    /// Whether nobody wants even the rest of the current file.
    pub(super) fn is_abandoned(&self) -> bool {
        self.cancellation.is_cancelled()
    }

    pub(super) fn rule_out(&self, files: u64) {
        self.files_searched.fetch_add(files, Relaxed);
        self.files_ruled_out.fetch_add(files, Relaxed);
    }

    pub(super) fn note(&self, note: Error) {
        let mut writer = self.writer();
        writer.push(SearchEvent::Note(Box::new(note)), b"");
    }

    /// A thread's own way to add results.
    pub(super) fn writer(&self) -> ResultWriter<'_> {
        let (own, turn, run, claimed, files_searched) = Default::default();
        ResultWriter { results: self, own, turn, run, claimed, files_searched }
    }

    fn start_run(&self) -> Arc<Mutex<NameRun>> {
        let (run, mut runs) = (Arc::default(), self.runs.lock());
        runs.retain(|run| run.strong_count() > 0);
        runs.push(Arc::downgrade(&run));
        run
    }

    fn end_run(&self, run: &mut NameRun) {
        let mut unsent = self.unsent.lock();
        run.end(&mut unsent);
        self.flush_if_full(&mut unsent);
    }

    pub(super) fn flush_if_free(&self) {
        if let Some(mut unsent) = self.unsent.try_lock() {
            let runs = Vec::from_iter(self.runs.lock().iter().filter_map(Weak::upgrade));
            for mut run in runs.iter().filter_map(|run| run.try_lock()) {
                run.end(&mut unsent);
                self.flush_if_full(&mut unsent);
            }
            self.flush(&mut unsent);
        }
    }

    fn flush_if_full(&self, unsent: &mut Gathered) {
        if unsent.weight >= CHUNK {
            self.flush(unsent);
        }
    }

    fn flush(&self, unsent: &mut Gathered) {
        let Gathered { batch, weight } = std::mem::take(unsent);
        if weight > 0
            && let Err(error) = self.outlet.send(batch)
        {
            self.stopped.store(true, Relaxed);
            self.failure.lock().get_or_insert(error);
        }
    }

    pub(super) fn finish(&self) -> Result<SearchSummary> {
        self.flush(&mut self.unsent.lock());
        self.cancellation.check()?;
        self.failure.lock().take().map_or(Ok(()), Err)?;
        let (claimed, limit) = (self.claimed.load(Relaxed), self.limit.unwrap_or(u64::MAX));
        Ok(SearchSummary {
            results: claimed.min(limit),
            files_searched: self.files_searched.load(Relaxed),
            files_ruled_out: self.files_ruled_out.load(Relaxed),
            cut: claimed > limit,
        })
    }
}

/// Keeps each file's events together without holding more than a chunk of them.
pub(super) struct ResultWriter<'a> {
    results: &'a Results<'a>,
    own: Gathered,
    /// Held from when a file's events outgrow a chunk until they end.
    turn: Option<MutexGuard<'a, Gathered>>,
    run: Option<Arc<Mutex<NameRun>>>,
    /// Without a limit, the threads need not agree on a count until the end.
    claimed: u64,
    files_searched: u64,
}

impl ResultWriter<'_> {
    pub(super) fn count_file(&mut self) {
        self.files_searched += 1;
    }

    /// Asks for room for one more result. The first refusal stops the search.
    pub(super) fn claim(&mut self) -> bool {
        let Some(limit) = self.results.limit else {
            self.claimed += 1;
            return true;
        };
        let granted = self.results.claimed.fetch_add(1, Relaxed) < limit;
        if !granted {
            self.results.stopped.store(true, Relaxed);
        }
        granted
    }

    pub(super) fn start_file(&mut self, root: u32, relative: &Path) {
        let path = relative.as_os_str().as_bytes();
        self.push(SearchEvent::File { root, kept: 0, length: path.len() as u32 }, path);
    }

    /// A file of which nothing else is told, and whose place among the others does not matter.
    pub(super) fn name(&mut self, root: u32, relative: &Path) {
        let mut run = self.run.get_or_insert_with(|| self.results.start_run()).lock();
        run.push(root, relative.as_os_str().as_bytes());
        if run.gathered.weight >= CHUNK / 8 {
            self.results.end_run(&mut run);
        }
    }

    pub(super) fn line(
        &mut self,
        number: u64,
        mut text: &[u8],
        is_match: bool,
        spans: Vec<(u32, u32)>,
    ) {
        while let Some((start, rest)) = text.split_at_checked(CHUNK) {
            self.push(SearchEvent::LineStart { length: CHUNK as u32 }, start);
            text = rest;
        }
        self.push(SearchEvent::Line { number, length: text.len() as u32, is_match, spans }, text);
    }

    pub(super) fn push(&mut self, event: SearchEvent, text: &[u8]) {
        self.own.push(event, text);
        if self.own.weight >= CHUNK {
            self.hand_over();
        }
    }

    /// Takes back the current file's events, unless some have left already.
    pub(super) fn retract_file(&mut self) {
        self.own = Gathered::default();
    }

    pub(super) fn end_file(&mut self) {
        if self.own.weight > 0 {
            self.hand_over();
        }
        self.turn = None;
    }

    fn hand_over(&mut self) {
        let unsent = self.turn.get_or_insert_with(|| self.results.unsent.lock());
        unsent.take_from(&mut self.own);
        self.results.flush_if_full(unsent);
    }
}

impl Drop for ResultWriter<'_> {
    fn drop(&mut self) {
        self.end_file();
        self.run.iter().for_each(|run| self.results.end_run(&mut run.lock()));
        self.results.claimed.fetch_add(self.claimed, Relaxed);
        self.results.files_searched.fetch_add(self.files_searched, Relaxed);
    }
}
