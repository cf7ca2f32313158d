//! Spreads one request's work over threads of its own. In a shared pool, one slow disk or one large
//! file would hold up other requests.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use nix::sys::resource::{Resource, getrlimit};

use crate::channel::join;

/// Each thread may hold a cursor's directories open.
const DESCRIPTORS_EACH: u64 = 128;

/// How many threads to use for work that keeps a processor busy.
pub(crate) fn cores() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from).min(8));
    *CORES
}

/// How many threads repay their start, to read or write `files` files of `bytes` bytes in all.
pub(crate) fn for_files(files: usize, bytes: u64) -> usize {
    if files > 1 && (files >= 64 || bytes >= 1 << 20) { cores() } else { 1 }
}

/// Applies `work` to each item, on up to `threads` threads. Each has a state that `start` makes.
pub(crate) fn map<Item: Sync, State, Output: Send>(
    items: &[Item],
    threads: usize,
    start: impl Fn() -> State + Sync,
    work: impl Fn(&mut State, &Item) -> Output + Sync,
) -> Vec<Output> {
    let next = AtomicUsize::new(0);
    let run = || {
        let mut state = start();
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        let outputs = indices.map_while(|index| Some((index, work(&mut state, items.get(index)?))));
        outputs.collect::<Vec<_>>()
    };
    let mut outputs = std::thread::scope(|scope| {
        let affordable =
            || getrlimit(Resource::RLIMIT_NOFILE).map_or(1, |(soft, _)| soft / DESCRIPTORS_EACH);
        // Where no more threads are to be had, fewer do it all.
        let others: Vec<_> = (1..threads.min(items.len()))
            .take_while(|count| (*count as u64) < affordable())
            .map_while(|_| std::thread::Builder::new().spawn_scoped(scope, run).ok())
            .collect();
        let mut outputs = run();
        outputs.extend(others.into_iter().flat_map(join));
        outputs
    });
    outputs.sort_by_key(|(index, _)| *index);
    outputs.into_iter().map(|(_, output)| output).collect()
}
