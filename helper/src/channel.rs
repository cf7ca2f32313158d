//! The blocking view of a stream that handlers work with.

use std::sync::mpsc;
use std::time::Duration;

use longreach_protocol::{CHUNK, Cancellation, Code, Error, Receiver, Result, Sender};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Takes messages, blocking while the consumer is behind.
pub(crate) trait Outlet<T>: Sync {
    fn send(&self, message: T) -> Result<()>;
}

/// Yields messages. Its end is a cancellation: no exchange ends by falling silent.
pub(crate) trait Inlet<T> {
    fn recv(&mut self) -> Result<T>;
}

impl<T: Serialize> Outlet<T> for Mutex<Sender<T>> {
    fn send(&self, message: T) -> Result<()> {
        pollster::block_on(self.lock().send(&message))
    }
}

impl<T: DeserializeOwned> Inlet<T> for Receiver<T> {
    fn recv(&mut self) -> Result<T> {
        pollster::block_on(Receiver::recv(self))?.ok_or_else(Error::cancelled)
    }
}

impl<T: Send> Outlet<T> for mpsc::SyncSender<T> {
    fn send(&self, message: T) -> Result<()> {
        mpsc::SyncSender::send(self, message).map_err(|_| Error::cancelled())
    }
}

/// Messages from another thread of the same request.
pub(crate) struct Queue<'a, T>(pub(crate) mpsc::Receiver<T>, pub(crate) &'a Cancellation);

impl<T> Inlet<T> for Queue<'_, T> {
    /// Nothing wakes a channel's receiver on cancellation, so it looks now and then.
    fn recv(&mut self) -> Result<T> {
        loop {
            match self.0.recv_timeout(Duration::from_millis(50)) {
                Err(mpsc::RecvTimeoutError::Timeout) => self.1.check()?,
                received => return received.map_err(|_| Error::cancelled()),
            }
        }
    }
}

/// Gathers items into messages of about [`CHUNK`] bytes.
pub(crate) struct Batcher<'a, Item, Message> {
    outlet: &'a dyn Outlet<Message>,
    wrap: fn(Vec<Item>) -> Message,
    items: Vec<Item>,
    weight: usize,
}

impl<'a, Item, Message> Batcher<'a, Item, Message> {
    pub(crate) fn new(outlet: &'a dyn Outlet<Message>, wrap: fn(Vec<Item>) -> Message) -> Self {
        Self { outlet, wrap, items: Vec::new(), weight: 0 }
    }

    pub(crate) fn push(&mut self, item: Item, weight: usize) -> Result<()> {
        self.items.push(item);
        self.weight += weight;
        if self.weight >= CHUNK { self.flush() } else { Ok(()) }
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        self.weight = 0;
        if self.items.is_empty() {
            return Ok(());
        }
        self.outlet.send((self.wrap)(std::mem::take(&mut self.items)))
    }
}

/// Runs `work` with an outlet that another thread empties into `outlet`, where it is compressed.
pub(crate) fn with_courier<M: Send, T>(
    outlet: &dyn Outlet<M>,
    cancellation: &Cancellation,
    work: impl FnOnce(&dyn Outlet<M>) -> Result<T>,
) -> Result<T> {
    std::thread::scope(|scope| {
        let (queue, messages) = mpsc::sync_channel(16);
        let courier = scope.spawn(move || {
            let sent = messages.into_iter().try_for_each(|message| outlet.send(message));
            sent.inspect_err(|_| cancellation.cancel())
        });
        let result = work(&queue);
        drop(queue);
        // If it has failed, `work` has only seen a cancellation.
        match (result, join(courier)) {
            (Err(error), Err(cause)) if error.code == Code::Cancelled => {
                Err(cause.with_effect(error.effect))
            }
            (result, _) => result,
        }
    })
}

/// Runs `work`, while another thread calls `tick` every `interval`.
pub(crate) fn with_ticker<T>(
    interval: Duration,
    tick: impl Fn() + Send,
    work: impl FnOnce() -> T,
) -> T {
    std::thread::scope(|scope| {
        let (_working, stopped) = mpsc::channel::<()>();
        scope.spawn(move || {
            while stopped.recv_timeout(interval) == Err(mpsc::RecvTimeoutError::Timeout) {
                tick();
            }
        });
        work()
    })
}

/// The result of a scoped thread. Its panic becomes this thread's, which ends just the request.
pub(crate) fn join<T>(thread: std::thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
