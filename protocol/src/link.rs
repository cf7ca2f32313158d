//! One hop: frames over a byte pipe, with small frames first, bulk data paced, and a heartbeat.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::Notify;
use tokio::time::{Instant, MissedTickBehavior};

use crate::frame::{Wire, WireDecoder};
use crate::pacer::Pacer;
use crate::{Body, CHUNK, Error, Frame, FrameSink, Result, StreamId};

/// Data of this size and more waits its turn within the link's budget.
const BULK: usize = 8 << 10;

const HEARTBEAT: Duration = Duration::from_secs(5);

/// Counted in beats, not read off a clock, so that a process that was itself suspended does not
/// blame the link.
const SILENT_BEATS: u32 = 3;

/// The sending side of a link.
#[derive(Default)]
pub struct Link {
    state: Mutex<State>,
    sendable: Notify,
}

#[derive(Default)]
struct State {
    express: VecDeque<Frame>,
    /// Streams with bulk data, and whatever must follow it, in the order of their turns.
    waiting: VecDeque<(StreamId, VecDeque<Frame>)>,
    pacer: Pacer,
    bulk_received: u64,
    owes_ack: bool,
    owes_pong: bool,
    owes_ping: bool,
    /// When the unanswered ping left, and whether the link has been idle both ways since.
    ping: Option<(Instant, bool)>,
    silent_beats: u32,
    closed: bool,
}

fn bulk_size(frame: &Frame) -> Option<usize> {
    match &frame.body {
        Body::Data(packet) if packet.bytes.len() >= BULK => Some(packet.bytes.len()),
        _ => None,
    }
}

impl State {
    fn queue_of(&mut self, stream: StreamId) -> Option<&mut VecDeque<Frame>> {
        self.waiting.iter_mut().find(|(id, _)| *id == stream).map(|(_, queue)| queue)
    }

    fn next(&mut self) -> Option<Wire> {
        if std::mem::take(&mut self.owes_pong) {
            return Some(Wire::Pong);
        }
        if std::mem::take(&mut self.owes_ack) {
            return Some(Wire::Ack(self.bulk_received));
        }
        if std::mem::take(&mut self.owes_ping) {
            self.ping = Some((Instant::now(), self.pacer.is_idle()));
            return Some(Wire::Ping);
        }
        self.express.pop_front().or_else(|| self.next_in_turn()).map(Wire::Frame)
    }

    fn next_in_turn(&mut self) -> Option<Frame> {
        let room = self.pacer.has_room(Instant::now());
        let turn =
            self.waiting.iter().position(|(_, queue)| room || bulk_size(&queue[0]).is_none())?;
        let (stream, mut queue) = self.waiting.remove(turn)?;
        let frame = queue.pop_front()?;
        if !queue.is_empty() {
            self.waiting.push_back((stream, queue));
        }
        if let Some(bytes) = bulk_size(&frame) {
            self.pacer.sent(bytes, Instant::now());
        }
        Some(frame)
    }

    /// Handles what concerns this hop, and returns what concerns a stream.
    fn receive(&mut self, wire: Wire) -> Option<Frame> {
        match wire {
            Wire::Ping => self.owes_pong = true,
            Wire::Pong => {
                if let Some((departure, true)) = self.ping.take() {
                    self.pacer.measured_round_trip(departure.elapsed());
                }
            }
            Wire::Ack(count) => self.pacer.acknowledge(count, Instant::now()),
            Wire::Frame(mut frame) => {
                if bulk_size(&frame).is_some() {
                    // The pong is queued behind this, and would make the link look longer.
                    self.ping.iter_mut().for_each(|(_, is_idle)| *is_idle = false);
                    self.bulk_received += 1;
                    self.owes_ack = true;
                }
                if let Body::Credit { rate, .. } = &mut frame.body {
                    *rate = self.pacer.rate().min(*rate);
                }
                return Some(frame);
            }
        }
        None
    }
}

impl FrameSink for Link {
    fn send(&self, frame: Frame) {
        if frame.body == Body::Cancel {
            self.discard(frame.stream);
        }
        let mut state = self.state.lock();
        if state.closed {
            return;
        }
        let keeps_order = matches!(frame.body, Body::Data(_) | Body::Done(_));
        match state.queue_of(frame.stream) {
            Some(queue) if keeps_order => queue.push_back(frame),
            _ if bulk_size(&frame).is_some() => {
                state.waiting.push_back((frame.stream, [frame].into()));
            }
            _ => state.express.push_back(frame),
        }
        drop(state);
        self.sendable.notify_one();
    }

    fn discard(&self, stream: StreamId) {
        self.state.lock().waiting.retain_mut(|(id, queue)| {
            if *id == stream {
                queue.retain(|frame| !matches!(frame.body, Body::Data(_)));
            }
            !queue.is_empty()
        });
        self.sendable.notify_one();
    }
}

/// Moves a [`Link`]'s frames.
pub struct LinkDriver<R, W, S> {
    pub reader: R,
    pub writer: W,
    /// Is asked whether to give up once the other end has been silent for 15 to 20 seconds.
    pub minds_silence: S,
}

impl<R: AsyncRead + Unpin, W: AsyncWrite + Unpin, S: Fn() -> bool> LinkDriver<R, W, S> {
    /// Sends what is queued on `link` and hands arriving frames to `deliver`, until either fails.
    /// Returns why the link ended.
    pub async fn run(self, link: Arc<Link>, deliver: impl FnMut(Frame) -> Result<()>) -> Error {
        let error = tokio::select! {
            biased;
            Err(error) = link.read_from(self.reader, deliver) => error,
            error = link.beat(self.minds_silence) => error,
            Err(error) = link.write_to(self.writer) => Error::connection_lost(error.to_string()),
        };
        *link.state.lock() = State { closed: true, ..State::default() };
        error
    }
}

impl Link {
    async fn read_from(
        &self,
        mut reader: impl AsyncRead + Unpin,
        mut deliver: impl FnMut(Frame) -> Result<()>,
    ) -> Result<crate::Never> {
        let (mut decoder, mut buffer) = (WireDecoder::new(), BytesMut::new());
        loop {
            if buffer.capacity() - buffer.len() < BULK {
                buffer.reserve(2 * CHUNK);
            }
            match reader.read_buf(&mut buffer).await {
                Ok(0) => return Err(Error::connection_lost("the other end closed it")),
                Ok(_) => self.state.lock().silent_beats = 0,
                Err(error) => return Err(Error::connection_lost(error.to_string())),
            }
            while let Some(wire) = decoder.decode(&mut buffer)? {
                let frame = self.state.lock().receive(wire);
                if let Some(frame) = frame {
                    deliver(frame)?;
                }
            }
            // Acknowledgements leave at once, or the other end would measure this loop.
            self.sendable.notify_one();
            tokio::task::yield_now().await;
        }
    }

    async fn write_to(&self, mut writer: impl AsyncWrite + Unpin) -> std::io::Result<crate::Never> {
        let mut pending = BytesMut::new();
        loop {
            let (held_until, next) = {
                let mut state = self.state.lock();
                (state.pacer.held_until(Instant::now()), state.next())
            };
            match next.map(|wire| wire.encode(&mut pending)) {
                Some(payload) if pending.len() + payload.len() < 4 * BULK => {
                    pending.extend_from_slice(&payload);
                }
                Some(payload) => writer.write_all_buf(&mut (&mut pending).chain(payload)).await?,
                None if pending.is_empty() => match held_until {
                    Some(time) => _ = tokio::time::timeout_at(time, self.sendable.notified()).await,
                    None => self.sendable.notified().await,
                },
                None => writer.write_all_buf(&mut pending).await?,
            }
        }
    }

    async fn beat(&self, minds_silence: impl Fn() -> bool) -> Error {
        let mut beats = tokio::time::interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
        beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            {
                let minds = minds_silence();
                let mut state = self.state.lock();
                if minds && state.silent_beats > SILENT_BEATS {
                    return Error::connection_lost("the other end has stopped answering");
                }
                // While a ping waits behind a slow upload, an acknowledgement is the sign of life.
                state.owes_ping = state.ping.is_none();
                state.owes_ack = true;
            }
            self.sendable.notify_one();
            beats.tick().await;
            self.state.lock().silent_beats += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Code, Packet};

    fn data(stream: StreamId, length: usize) -> Frame {
        Frame {
            stream,
            body: Body::Data(Packet { compressed: false, bytes: vec![0; length].into() }),
        }
    }

    fn sendable(link: &Link) -> Vec<Frame> {
        let mut state = link.state.lock();
        std::iter::from_fn(|| state.next())
            .filter_map(|wire| if let Wire::Frame(frame) = wire { Some(frame) } else { None })
            .collect()
    }

    #[test]
    fn small_frames_go_first_and_streams_take_turns_in_their_own_order() {
        let link = Link::default();
        for frame in [data(1, BULK), data(1, BULK + 1), data(1, 5), data(2, BULK), data(3, 7)] {
            link.send(frame);
        }
        let expected = [data(3, 7), data(1, BULK), data(2, BULK), data(1, BULK + 1), data(1, 5)];
        assert_eq!(sendable(&link), expected);
    }

    #[test]
    fn bulk_data_waits_for_the_budget_and_small_frames_do_not() {
        let link = Link::default();
        (0..20).for_each(|_| link.send(data(1, CHUNK)));
        assert_eq!(sendable(&link).len(), 8);
        link.send(data(2, 10));
        assert_eq!(sendable(&link), [data(2, 10)]);
        link.state.lock().receive(Wire::Ack(3));
        assert_eq!(sendable(&link).len(), 3);
    }

    #[test]
    fn a_pong_that_came_behind_bulk_data_is_no_measure_of_the_link() {
        for (arrivals, counts) in [(vec![], true), (vec![Wire::Frame(data(1, BULK))], false)] {
            let mut state = State { owes_ping: true, ..State::default() };
            assert_eq!(state.next(), Some(Wire::Ping));
            arrivals.into_iter().chain([Wire::Pong]).for_each(|wire| drop(state.receive(wire)));
            assert_eq!(state.pacer.round_trip().is_some(), counts);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn silence_ends_the_link_in_twenty_seconds() {
        let (near, _far) = tokio::io::duplex(1024);
        let (reader, writer) = tokio::io::split(near);
        let start = Instant::now();
        let driver = LinkDriver { reader, writer, minds_silence: || true };
        assert_eq!(driver.run(Arc::default(), |_| Ok(())).await.code, Code::ConnectionLost);
        assert_eq!(start.elapsed(), Duration::from_secs(20));
    }

    #[tokio::test(start_paused = true)]
    async fn an_idle_link_stays_up() {
        let run = |pipe| {
            let (reader, writer) = tokio::io::split(pipe);
            LinkDriver { reader, writer, minds_silence: || true }.run(Arc::default(), |_| Ok(()))
        };
        let (near, far) = tokio::io::duplex(1024);
        let either = async {
            tokio::select! { error = run(near) => error, error = run(far) => error }
        };
        assert!(tokio::time::timeout(Duration::from_secs(600), either).await.is_err());
    }
}
