//! Keeps threads between requests, since starting one takes longer than a small request does.
//!
//! Unlike in a pool, nothing ever waits for a busy thread, whose command may never end.

use std::sync::mpsc::{self, SyncSender, TrySendError};
use std::time::Duration;

use parking_lot::Mutex;

/// The allocator keeps memory for each thread until that ends.
const TASKS_PER_THREAD: usize = 64;
const IDLE_LIFETIME: Duration = Duration::from_secs(10);

type Task = Box<dyn FnOnce() + Send>;

/// The latest is last. One that has ended meanwhile takes nothing.
static IDLE: Mutex<Vec<SyncSender<Task>>> = Mutex::new(Vec::new());

/// Starts `task` on another thread, or drops it if there is none to be had.
pub(crate) fn run(task: impl FnOnce() + Send + 'static) {
    let mut task: Task = Box::new(task);
    while let Some(worker) = { IDLE.lock().pop() } {
        match worker.try_send(task) {
            Ok(()) => return,
            Err(TrySendError::Full(back) | TrySendError::Disconnected(back)) => task = back,
        }
    }
    let work = move || {
        task();
        std::iter::from_fn(await_task).take(TASKS_PER_THREAD - 1).for_each(|task| task());
    };
    std::thread::Builder::new().spawn(work).ok();
}

fn await_task() -> Option<Task> {
    let (sender, tasks) = mpsc::sync_channel(0);
    IDLE.lock().push(sender);
    tasks.recv_timeout(IDLE_LIFETIME).ok()
}
