//! Lets several sessions share one server, by renumbering their streams.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::stream::{CREDIT_STEP, WINDOW, cost};
use crate::{Body, Effect, Error, Frame, FrameSink, Result, StreamId, codec};

/// Tells the callers of one [`Switchboard`] apart.
pub type CallerId = u64;

/// It looks inside no request and no message.
pub struct Switchboard {
    server: Arc<dyn FrameSink>,
    table: Mutex<Table>,
}

struct Table {
    /// By the id that the server knows.
    routes: HashMap<StreamId, Route>,
    server_ids: HashMap<(CallerId, StreamId), StreamId>,
    last_id: StreamId,
    last_used: Instant,
}

struct Route {
    caller: CallerId,
    stream: StreamId,
    sink: Arc<dyn FrameSink>,
    /// Checked here too, since a caller that is suspended checks nothing.
    uncredited: usize,
    /// The credit that the server can still give back.
    owed: usize,
    has_reported_rate: bool,
}

impl Switchboard {
    pub fn new(server: Arc<dyn FrameSink>) -> Self {
        let (routes, server_ids) = Default::default();
        Self {
            server,
            table: Mutex::new(Table { routes, server_ids, last_id: 0, last_used: Instant::now() }),
        }
    }

    /// Passes on a frame from `caller`, whose answers go to `sink`.
    pub fn deliver_from_caller(&self, caller: CallerId, sink: &Arc<dyn FrameSink>, frame: Frame) {
        let Frame { stream, body } = frame;
        let table = &mut *self.table.lock();
        if let Body::Open(_) = body {
            table.last_id += 1;
            table.server_ids.insert((caller, stream), table.last_id);
            table.routes.insert(
                table.last_id,
                Route {
                    caller,
                    stream,
                    sink: sink.clone(),
                    uncredited: 0,
                    owed: 0,
                    has_reported_rate: false,
                },
            );
        }
        // Without a route, the frame has crossed its stream's `Done`.
        let Some(id) = table.server_ids.get(&(caller, stream)) else { return };
        match (&body, table.routes.get_mut(id)) {
            (Body::Credit { bytes, .. }, Some(route)) => {
                route.uncredited = route.uncredited.saturating_sub(*bytes as usize)
            }
            (Body::Data(packet), Some(route)) => route.owed += cost(packet),
            _ => {}
        }
        self.server.send(Frame { stream: *id, body });
    }

    /// Passes on a frame from the server. After an error, the connection must be ended.
    pub fn deliver_from_server(&self, Frame { stream: id, body }: Frame) -> Result<()> {
        let table = &mut *self.table.lock();
        let route = table
            .routes
            .get_mut(&id)
            .ok_or_else(|| Error::protocol("a frame that was not asked for"))?;
        match &body {
            Body::Data(packet) if route.uncredited + cost(packet) <= WINDOW => {
                route.uncredited += cost(packet)
            }
            Body::Data(_) => return Err(Error::protocol("more data than it had credit for")),
            Body::Credit { bytes, .. }
                if (CREDIT_STEP..=route.owed).contains(&(*bytes as usize)) =>
            {
                route.owed -= *bytes as usize
            }
            Body::Credit { bytes: 0, .. } if !route.has_reported_rate => {
                route.has_reported_rate = true
            }
            Body::Credit { .. } => return Err(Error::protocol("credit that it did not owe")),
            Body::Open(_) | Body::Cancel => {
                return Err(Error::protocol("a frame that was not asked for"));
            }
            Body::Done(_) => {}
        }
        let ends = matches!(body, Body::Done(_));
        route.sink.send(Frame { stream: route.stream, body });
        if ends {
            table.server_ids.remove(&(route.caller, route.stream));
            table.routes.remove(&id);
            table.last_used = Instant::now();
        }
        Ok(())
    }

    /// Fails every open stream with `error`, for when the server has broken the protocol.
    pub fn fail_all(&self, error: Error) {
        let answer = Bytes::from(
            codec::encode(&Err::<(), _>(error.with_effect(Effect::Unknown))).unwrap_or_default(),
        );
        for route in self.table.lock().routes.values() {
            route.sink.discard(route.stream);
            route.sink.send(Frame { stream: route.stream, body: Body::Done(answer.clone()) });
        }
    }

    /// Cancels the streams of a caller that has gone.
    pub fn hang_up(&self, caller: CallerId) {
        for (id, _) in self.table.lock().routes.iter().filter(|(_, route)| route.caller == caller) {
            self.server.send(Frame { stream: *id, body: Body::Cancel });
        }
    }

    /// For how long no stream has been open.
    pub fn idle_time(&self) -> Duration {
        let table = self.table.lock();
        if table.routes.is_empty() { table.last_used.elapsed() } else { Duration::ZERO }
    }
}
