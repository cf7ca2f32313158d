//! Merges what the searching threads find into one stream.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use longreach_protocol::ops::{SearchBatch, SearchEvent, SearchSummary};
use longreach_protocol::{CHUNK, Cancellation, Error, Result};
use parking_lot::{Mutex, MutexGuard};

use crate::channel::Outlet;

/// A thread goes through this many names before it hands over those that it has found.
const NAMES_AT_ONCE: u64 = 256;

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

pub(super) struct Results<'a> {
    outlet: &'a dyn Outlet<SearchBatch>,
    cancellation: &'a Cancellation,
    limit: Option<u64>,
    unsent: Mutex<Gathered>,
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
        let (unsent, claimed, files_searched, files_ruled_out, stopped, failure) =
            Default::default();
        Self {
            outlet,
            cancellation,
            limit,
            unsent,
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
        let (own, latest_path, turn, claimed, files_searched) = Default::default();
        ResultWriter { results: self, own, latest_path, turn, claimed, files_searched }
    }

    pub(super) fn flush_if_free(&self) {
        if let Some(mut unsent) = self.unsent.try_lock() {
            self.flush(&mut unsent);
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
    /// Empty if another thread's file may come before the next.
    latest_path: Vec<u8>,
    /// Held from when a file's events outgrow a chunk until they end.
    turn: Option<MutexGuard<'a, Gathered>>,
    /// Without a limit, the threads need not agree on a count until the end.
    claimed: u64,
    files_searched: u64,
}

impl ResultWriter<'_> {
    pub(super) fn count_file(&mut self) {
        self.files_searched += 1;
    }

    /// Instead of `count_file` and `end_file`, where a turn for each file would cost more than the file.
    pub(super) fn end_name(&mut self) {
        self.count_file();
        if self.turn.is_some() || self.files_searched.is_multiple_of(NAMES_AT_ONCE) {
            self.end_file();
        }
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
        let shared = self.latest_path.iter().zip(path).take_while(|(one, other)| one == other);
        let kept = shared.count().try_into().unwrap_or(u8::MAX);
        let rest = &path[kept.into()..];
        self.latest_path.truncate(kept.into());
        self.latest_path.extend_from_slice(rest);
        self.push(SearchEvent::File { root, kept, length: rest.len() as u32 }, rest);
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
        self.latest_path.clear();
    }

    pub(super) fn end_file(&mut self) {
        if self.own.weight > 0 {
            self.hand_over();
        }
        self.turn = None;
        self.latest_path.clear();
    }

    fn hand_over(&mut self) {
        let unsent = self.turn.get_or_insert_with(|| self.results.unsent.lock());
        unsent.take_from(&mut self.own);
        if unsent.weight >= CHUNK {
            self.results.flush(unsent);
        }
    }
}

impl Drop for ResultWriter<'_> {
    fn drop(&mut self) {
        self.end_file();
        self.results.claimed.fetch_add(self.claimed, Relaxed);
        self.results.files_searched.fetch_add(self.files_searched, Relaxed);
    }
}
