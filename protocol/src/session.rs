//! The end of a connection that opens streams.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use crate::ops::Ticket;
use crate::stream::Port;
use crate::{
    Body, Cancellation, Effect, Error, Fence, Frame, FrameSink, MAX_STREAMS, Operation, Receiver,
    Result, Sender, StreamId, codec,
};

/// Opens streams and routes the frames that come back.
pub struct Session {
    sink: Arc<dyn FrameSink>,
    in_process: bool,
    /// Tells its tickets from those of other sessions that share a holder.
    id: u64,
    last_stream: AtomicU64,
    slots: Arc<Semaphore>,
    streams: Mutex<Streams>,
}

#[derive(Default)]
struct Streams {
    open: HashMap<StreamId, OpenStream>,
    ended: Option<Error>,
}

struct OpenStream {
    port: Port,
    reply: oneshot::Sender<Result<Bytes>>,
    _slot: OwnedSemaphorePermit,
}

/// A running operation. Dropping its [`Reply`] cancels it.
pub struct Call<O: Operation> {
    pub input: Sender<O::Input>,
    pub output: Receiver<O::Output>,
    pub reply: Reply<O>,
}

/// The answer that ends a [`Call`].
pub struct Reply<O> {
    session: Arc<Session>,
    stream: StreamId,
    answer: oneshot::Receiver<Result<Bytes>>,
    cancellation: Cancellation,
    mutates: bool,
    /// Unlike an instant, this counts the time for which the machine has slept.
    sent: SystemTime,
    operation: PhantomData<fn() -> O>,
}

impl Session {
    /// A session whose frames go to `sink`, which is a server in this process if `in_process`.
    pub fn new(sink: Arc<dyn FrameSink>, in_process: bool) -> Self {
        let slots = Arc::new(Semaphore::new(MAX_STREAMS / 4));
        Self {
            sink,
            in_process,
            id: RandomState::new().hash_one(()),
            last_stream: AtomicU64::new(0),
            slots,
            streams: Mutex::default(),
        }
    }

    /// Starts `operation` without waiting for the other end. If this fails, nothing was sent.
    pub async fn open<O: Operation>(
        self: &Arc<Self>,
        operation: O,
        fence: &Fence,
    ) -> Result<Call<O>> {
        let mutates = operation.mutates();
        let stream = self.last_stream.fetch_add(1, Relaxed) + 1;
        let ticket = Ticket { session: self.id, stream };
        let request = codec::encode(&(ticket, fence, operation.into()))?;
        let slot = self.slots.clone().acquire_owned().await.expect("the slots are never closed");

        let mut streams = self.streams.lock();
        if let Some(error) = &streams.ended {
            return Err(error.clone());
        }
        let (port, input, output) = Port::open(stream, self.sink.clone(), self.in_process);
        let cancellation = port.cancellation();
        let (reply, answer) = oneshot::channel();
        streams.open.insert(stream, OpenStream { port, reply, _slot: slot });
        drop(streams);

        self.sink.send(Frame { stream, body: Body::Open(request.into()) });
        let session = self.clone();
        let reply = Reply {
            session,
            stream,
            answer,
            cancellation,
            mutates,
            sent: SystemTime::now(),
            operation: PhantomData,
        };
        Ok(Call { input, output, reply })
    }

    /// Takes a frame from the other end. After an error, the connection must be [ended](Self::end).
    pub fn deliver(&self, Frame { stream, body }: Frame) -> Result<()> {
        let mut streams = self.streams.lock();
        match (body, streams.open.get(&stream)) {
            (Body::Data(packet), Some(open)) => open.port.accept(packet),
            (Body::Credit { bytes, rate }, Some(open)) => open.port.grant(bytes, rate),
            (Body::Done(answer), Some(_)) => {
                if let Some(open) = streams.open.remove(&stream) {
                    open.reply.send(Ok(answer)).ok();
                }
                Ok(())
            }
            _ => Err(Error::protocol("a frame that was not asked for")),
        }
    }

    /// Fails every open and later stream with `error`.
    pub fn end(&self, error: Error) {
        let mut streams = self.streams.lock();
        for (_, open) in streams.open.drain() {
            open.reply.send(Err(error.clone())).ok();
        }
        streams.ended.get_or_insert(error);
    }

    pub fn has_ended(&self) -> bool {
        self.streams.lock().ended.is_some()
    }

    /// Cancels every open stream. Their replies still arrive.
    pub fn cancel_all(&self) {
        let open: Vec<_> = self.streams.lock().open.keys().copied().collect();
        open.iter().for_each(|stream| self.cancel(*stream));
    }

    fn cancel(&self, stream: StreamId) {
        let was_open = self.streams.lock().open.get_mut(&stream).map(|open| open.port.cancel());
        if was_open.is_some() {
            self.sink.send(Frame { stream, body: Body::Cancel });
        }
    }
}

impl<O: Operation> Reply<O> {
    /// Waits for the operation to end, which it may not before its output has been consumed.
    /// Cancel-safe, but not to be called again once it has returned.
    pub async fn wait(&mut self) -> Result<O::Reply> {
        let unanswered = if self.mutates { Effect::Unknown } else { Effect::NotApplied };
        let answer = (&mut self.answer).await.expect("a stream leaves the table with an answer");
        let reply = answer
            .and_then(|bytes| codec::decode::<Result<O::Reply>>(&bytes))
            .map_err(|error| error.with_effect(unanswered))?;
        // Whatever the other end says, a read has changed nothing.
        let reply = reply.map_err(|error| {
            if self.mutates { error } else { error.with_effect(Effect::NotApplied) }
        })?;
        // Output is dropped on cancellation, so a read that raced to its end is still incomplete.
        if !self.mutates {
            self.cancellation.check()?;
        }
        Ok(reply)
    }

    pub fn age(&self) -> Duration {
        self.sent.elapsed().unwrap_or(Duration::MAX)
    }

    pub fn ticket(&self) -> Ticket {
        Ticket { session: self.session.id, stream: self.stream }
    }

    /// A function that asks the operation to stop. [`wait`](Self::wait) then says what it had done.
    pub fn canceller(&self) -> impl Fn() + Send + Sync + use<O> {
        let (session, stream) = (self.session.clone(), self.stream);
        move || session.cancel(stream)
    }
}

impl<O> Drop for Reply<O> {
    fn drop(&mut self) {
        self.session.cancel(self.stream);
    }
}
