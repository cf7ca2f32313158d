//! The end of a connection that answers streams.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::ops::Ticket;
use crate::stream::{self, Port};
use crate::{
    Body, Cancellation, Code, Effect, Error, Fence, Frame, FrameSink, MAX_STREAMS, Operation,
    Receiver, Request, Result, Sender, StreamId, codec,
};

/// Routes frames to running operations.
pub struct Server {
    sink: Arc<dyn FrameSink>,
    in_process: bool,
    open: Mutex<HashMap<StreamId, Port>>,
    /// Those of them that can change something.
    changing: Mutex<HashSet<StreamId>>,
}

/// A stream that has been opened and must be answered.
pub struct Exchange {
    pub ticket: Ticket,
    output: Sender<()>,
    input: Receiver<()>,
    cancellation: Cancellation,
    ending: Ending,
}

/// Makes sure that a stream gets exactly one `Done`, even if its handler panics.
struct Ending {
    server: Arc<Server>,
    stream: StreamId,
    answer: Result<Vec<u8>>,
}

impl Server {
    /// A server whose frames go to `sink`, which is a session in this process if `in_process`.
    pub fn new(sink: Arc<dyn FrameSink>, in_process: bool) -> Arc<Self> {
        Arc::new(Self { sink, in_process, open: Mutex::default(), changing: Mutex::default() })
    }

    /// Takes a frame from the other end, and returns the request if it starts a stream. After an
    /// error, the connection must be ended.
    pub fn deliver(self: &Arc<Self>, frame: Frame) -> Result<Option<(Request, Fence, Exchange)>> {
        let Frame { stream, body } = frame;
        let mut open = self.open.lock();
        match (body, open.get_mut(&stream)) {
            (Body::Open(request), None) => {
                drop(open);
                let (ticket, fence, request) = codec::decode(&request)?;
                return Ok(self.start(stream, ticket).map(|exchange| (request, fence, exchange)));
            }
            (Body::Open(_) | Body::Done(_), _) => {
                return Err(Error::protocol("a frame out of turn"));
            }
            (Body::Data(packet), Some(port)) => port.accept(packet)?,
            (Body::Credit { bytes, rate }, Some(port)) => port.grant(bytes, rate)?,
            (Body::Cancel, Some(port)) => {
                port.cancel();
                self.sink.discard(stream);
            }
            // These crossed the stream's `Done`.
            (Body::Data(_) | Body::Credit { .. } | Body::Cancel, None) => {}
        }
        Ok(None)
    }

    fn start(self: &Arc<Self>, stream: StreamId, ticket: Ticket) -> Option<Exchange> {
        let failure = Error::new(Code::Internal, "the helper could not start the operation");
        let mut ending = Ending { server: self.clone(), stream, answer: Err(failure) };
        let mut open = self.open.lock();
        if open.len() >= MAX_STREAMS {
            let message = format!("more than {MAX_STREAMS} operations are open on this connection");
            ending.answer = Err(Error::new(Code::TooLarge, message));
            return None;
        }
        let (port, output, input) = Port::open(stream, self.sink.clone(), self.in_process);
        let cancellation = port.cancellation();
        open.insert(stream, port);
        Some(Exchange { ticket, output, input, cancellation, ending })
    }

    /// Cancels every stream, for when the connection has ended.
    pub fn cancel_all(&self) {
        self.open.lock().values_mut().for_each(Port::cancel);
    }

    pub fn is_changing(&self) -> bool {
        !self.changing.lock().is_empty()
    }

    pub fn is_idle(&self) -> bool {
        self.open.lock().is_empty()
    }
}

impl Exchange {
    /// Runs `handler` and sends its reply. The handler's halves must not outlive it.
    pub fn answer<O: Operation>(
        self,
        operation: O,
        handler: impl FnOnce(O, Receiver<O::Input>, Sender<O::Output>, Cancellation) -> Result<O::Reply>,
    ) {
        let Self { output, input, cancellation, mut ending, .. } = self;
        ending.server.changing.lock().extend(operation.mutates().then_some(ending.stream));
        let if_lost = if operation.mutates() { Effect::Unknown } else { Effect::NotApplied };
        let crash = Error::new(Code::Internal, "the helper failed unexpectedly");
        ending.answer = Err(crash.with_effect(if_lost).hint("this is a fault in Longreach"));

        let (output, input) = stream::typed(output, input);
        let reply = handler(operation, input, output, cancellation);
        ending.answer = codec::encode(&reply).map_err(|error| error.with_effect(if_lost));
    }
}

impl Drop for Ending {
    fn drop(&mut self) {
        let answer = match &mut self.answer {
            Ok(bytes) => std::mem::take(bytes),
            Err(error) => codec::encode(&Err::<(), _>(error)).unwrap_or_default(),
        };
        self.server.changing.lock().remove(&self.stream);
        self.server.open.lock().remove(&self.stream);
        self.server.sink.send(Frame { stream: self.stream, body: Body::Done(answer.into()) });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::Uninstall;

    impl FrameSink for Mutex<Vec<Frame>> {
        fn send(&self, frame: Frame) {
            self.lock().push(frame);
        }
    }

    #[test]
    fn one_stream_too_many_is_refused_and_the_others_go_on() {
        let sent = Arc::new(Mutex::new(Vec::new()));
        let server = Server::new(sent.clone(), false);
        let open = |stream| {
            let request =
                (Ticket { session: 0, stream }, Fence::default(), Request::from(Uninstall));
            let request = codec::encode(&request).unwrap();
            server.deliver(Frame { stream, body: Body::Open(request.into()) }).unwrap()
        };
        let mut exchanges: Vec<_> =
            (0..MAX_STREAMS as u64).map(|stream| open(stream).unwrap()).collect();
        assert!(open(9000).is_none());
        let [Frame { stream: 9000, body: Body::Done(answer) }] = &sent.lock().clone()[..] else {
            panic!("one refusal")
        };
        assert_eq!(codec::decode::<Result<u64>>(answer).unwrap().unwrap_err().code, Code::TooLarge);
        exchanges.pop();
        assert!(open(9001).is_some());
    }
}
