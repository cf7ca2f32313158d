//! One end of one stream: typed messages each way, under credit.
//!
//! The futures here need no particular runtime, so a plain thread can block on them.

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, Semaphore, mpsc};

use crate::compression::{ASSUMED_RATE, Compressor, Decompressor};
use crate::frame::MAX_FRAME;
use crate::{Body, Error, Frame, FrameSink, Packet, Result, StreamId, codec};

/// How much one direction of a stream may have sent and not yet consumed.
pub(crate) const WINDOW: usize = 4 << 20;

/// Credit goes back in steps of this size.
pub(crate) const CREDIT_STEP: usize = 128 << 10;

const _: () = assert!(WINDOW > MAX_FRAME + 2 * CREDIT_STEP, "the largest packet must always fit");

/// Even an empty packet takes memory.
pub(crate) fn cost(packet: &Packet) -> usize {
    packet.bytes.len() + 128
}

/// The stream has ended or been cancelled, so nothing more can be sent.
#[derive(Debug, thiserror::Error)]
#[error("the stream is closed")]
pub struct Closed;

impl From<Closed> for Error {
    fn from(_: Closed) -> Self {
        Self::cancelled()
    }
}

struct Shared {
    id: StreamId,
    sink: Arc<dyn FrameSink>,
    credit: Semaphore,
    /// Bytes a second on the slowest link that this end's messages cross.
    rate: AtomicU64,
    /// What has arrived and not been credited back.
    outstanding: AtomicUsize,
    cancelled: AtomicBool,
    cancelling: Notify,
}

impl Shared {
    fn send(&self, body: Body) {
        self.sink.send(Frame { stream: self.id, body });
    }
}

/// Tells long work that nobody waits for it any more.
#[derive(Clone)]
pub struct Cancellation(Arc<Shared>);

impl Cancellation {
    pub fn is_cancelled(&self) -> bool {
        self.0.cancelled.load(Relaxed)
    }

    /// Stops this end's other threads: their checks and sends fail from now on.
    pub fn cancel(&self) {
        self.0.cancelled.store(true, Relaxed);
        self.0.credit.close();
        self.0.cancelling.notify_waiters();
    }

    /// Returns once it has been cancelled.
    pub async fn cancelled(&self) {
        let cancelling = self.0.cancelling.notified();
        if !self.is_cancelled() {
            cancelling.await;
        }
    }

    pub fn check(&self) -> Result<()> {
        if self.is_cancelled() { Err(Error::cancelled()) } else { Ok(()) }
    }
}

/// Where a connection puts the frames of one stream. Dropping it ends the stream.
pub(crate) struct Port {
    shared: Arc<Shared>,
    inbox: Option<mpsc::UnboundedSender<Packet>>,
}

impl Port {
    /// `in_process` says that the other end is this process, where compression gains nothing.
    pub(crate) fn open<Out, In>(
        id: StreamId,
        sink: Arc<dyn FrameSink>,
        in_process: bool,
    ) -> (Self, Sender<Out>, Receiver<In>) {
        let shared = Arc::new(Shared {
            id,
            sink,
            credit: Semaphore::new(WINDOW),
            rate: AtomicU64::new(if in_process { u64::MAX } else { ASSUMED_RATE }),
            outstanding: AtomicUsize::new(0),
            cancelled: AtomicBool::new(false),
            cancelling: Notify::new(),
        });
        // `accept` bounds this queue.
        let (inbox, packets) = mpsc::unbounded_channel();
        let sender = Sender {
            shared: shared.clone(),
            compressor: Compressor::default(),
            message: PhantomData,
        };
        let receiver = Receiver {
            shared: shared.clone(),
            packets,
            decompressor: Decompressor::default(),
            consumed: 0,
            received: 0,
            message: PhantomData,
        };
        (Self { shared, inbox: Some(inbox) }, sender, receiver)
    }

    pub(crate) fn accept(&self, packet: Packet) -> Result<()> {
        if self.shared.outstanding.fetch_add(cost(&packet), Relaxed) + cost(&packet) > WINDOW {
            return Err(Error::protocol("more data than it had credit for"));
        }
        if let Some(inbox) = &self.inbox {
            // A consumer that has left is about to cancel the stream.
            inbox.send(packet).ok();
        }
        Ok(())
    }

    pub(crate) fn grant(&self, bytes: u32, rate: u64) -> Result<()> {
        if self.shared.credit.available_permits() + bytes as usize > WINDOW {
            return Err(Error::protocol("more credit than it owed"));
        }
        // A mere report of the rate may come before any link has been measured.
        if bytes > 0 || rate < u64::MAX {
            self.shared.rate.store(rate, Relaxed);
        }
        self.shared.credit.add_permits(bytes as usize);
        Ok(())
    }

    /// Wakes whoever waits on the stream, and fails whatever they try next.
    pub(crate) fn cancel(&mut self) {
        self.cancellation().cancel();
        self.inbox = None;
    }

    pub(crate) fn cancellation(&self) -> Cancellation {
        Cancellation(self.shared.clone())
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        self.shared.credit.close();
    }
}

/// Sends messages on a stream, waiting while the other end has not consumed the earlier ones.
pub struct Sender<T> {
    shared: Arc<Shared>,
    compressor: Compressor,
    message: PhantomData<fn(T)>,
}

impl<T: Serialize> Sender<T> {
    /// Dropping this future half-way loses the message and spoils those after it.
    pub async fn send(&mut self, message: &T) -> Result<()> {
        let (rate, in_flight) =
            (self.shared.rate.load(Relaxed), WINDOW - self.shared.credit.available_permits());
        let packet = self.compressor.pack(codec::encode(message)?, rate, in_flight)?;
        Ok(self.send_packet(packet).await?)
    }

    async fn send_packet(&self, packet: Packet) -> Result<(), Closed> {
        self.shared.credit.acquire_many(cost(&packet) as u32).await.map_err(|_| Closed)?.forget();
        self.shared.send(Body::Data(packet));
        Ok(())
    }

    /// Compresses as for a link of unknown speed until the other end has said more. For a stream
    /// that starts in this process but is relayed elsewhere.
    pub fn expect_relay(&mut self) {
        self.shared.rate.store(ASSUMED_RATE, Relaxed);
    }

    /// Tells the other end how fast its messages can travel, ahead of the first credit. From here on
    /// they go at `onward_rate`. At most once for a stream.
    pub fn report_rate(&self, onward_rate: u64) {
        self.shared.send(Body::Credit { bytes: 0, rate: onward_rate });
    }
}

/// Receives the messages of a stream.
pub struct Receiver<T> {
    shared: Arc<Shared>,
    packets: mpsc::UnboundedReceiver<Packet>,
    decompressor: Decompressor,
    consumed: usize,
    received: u64,
    message: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned> Receiver<T> {
    /// The next message, or `None` once the stream has ended or been cancelled. Cancel-safe.
    pub async fn recv(&mut self) -> Result<Option<T>> {
        let Some(packet) = self.next_packet(u64::MAX).await else { return Ok(None) };
        let message = self.decompressor.unpack(packet)?;
        self.received += message.len() as u64;
        codec::decode(&message).map(Some)
    }

    /// The size of all the messages that [`Self::recv`] has returned.
    pub fn received(&self) -> u64 {
        self.received
    }

    /// Bytes a second on the way to the other end, as far as that is known.
    pub fn rate(&self) -> u64 {
        self.shared.rate.load(Relaxed)
    }

    /// Passes every message on to `onward`, still compressed, until this stream ends.
    pub async fn relay(&mut self, onward: &mut Sender<T>) -> Result<(), Closed>
    where
        T: Serialize,
    {
        while let Some(packet) = self.next_packet(onward.shared.rate.load(Relaxed)).await {
            onward.send_packet(packet).await?;
        }
        Ok(())
    }

    async fn next_packet(&mut self, onward_rate: u64) -> Option<Packet> {
        let cancellation = Cancellation(self.shared.clone());
        let packet = tokio::select! {
            biased;
            () = cancellation.cancelled() => None,
            packet = self.packets.recv() => packet,
        }?;
        self.consumed += cost(&packet);
        if self.consumed >= CREDIT_STEP {
            let bytes = std::mem::take(&mut self.consumed);
            self.shared.outstanding.fetch_sub(bytes, Relaxed);
            self.shared.send(Body::Credit { bytes: bytes as u32, rate: onward_rate });
        }
        Some(packet)
    }
}

/// Gives the untyped halves of a stream the message types of its operation.
pub(crate) fn typed<Out, In>(
    sender: Sender<()>,
    receiver: Receiver<()>,
) -> (Sender<Out>, Receiver<In>) {
    let Sender { shared, compressor, .. } = sender;
    let sender = Sender { shared, compressor, message: PhantomData };
    let Receiver { shared, packets, decompressor, consumed, received, .. } = receiver;
    (sender, Receiver { shared, packets, decompressor, consumed, received, message: PhantomData })
}
