//! A TCP relay on loopback with a delay, a rate, and ways to fail.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

#[derive(Clone, Copy)]
pub struct Shape {
    pub round_trip: Duration,
    pub megabits: u64,
}

impl Shape {
    pub const GIGABIT: Self = Self { round_trip: Duration::from_millis(2), megabits: 1000 };
    pub const WAN: Self = Self { round_trip: Duration::from_millis(40), megabits: 100 };
}

/// How much a router would queue.
const BUFFER: Duration = Duration::from_millis(50);

pub struct Link {
    port: u16,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    /// Carried so far, both ways.
    bytes: AtomicU64,
    /// Nothing more is carried once `bytes` has reached this, unless it is 0.
    stall_at: AtomicU64,
    /// For each direction, the longest chain of messages, each sent after the one before had
    /// arrived, that ends in a delivery. Two of them make a round trip.
    hops: [AtomicU64; 2],
    /// Counts the restarts of that count. What was under way at one is no part of the next.
    epoch: AtomicU64,
    refusing: AtomicBool,
    hides_closing: AtomicBool,
    closed: AtomicBool,
    sockets: Mutex<Vec<TcpStream>>,
}

impl Link {
    pub(crate) fn start(server_port: u16, shape: Shape) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let link = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let state = link.state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !state.closed.load(SeqCst)) {
                let server = (!state.refusing.load(SeqCst))
                    .then(|| TcpStream::connect(("127.0.0.1", server_port)));
                let Some(Ok(server)) = server else { continue };
                for (direction, (from, to)) in
                    [(&client, &server), (&server, &client)].into_iter().enumerate()
                {
                    to.set_nodelay(true).unwrap();
                    state.sockets.lock().push(to.try_clone().unwrap());
                    carry(
                        from.try_clone().unwrap(),
                        to.try_clone().unwrap(),
                        direction,
                        shape,
                        state.clone(),
                    );
                }
            }
        });
        link
    }

    pub(crate) fn port(&self) -> u16 {
        self.port
    }

    /// How many bytes it has carried, both ways.
    pub fn bytes(&self) -> u64 {
        self.state.bytes.load(SeqCst)
    }

    /// Runs `work` on a quiet link, and counts the round trips that had ended when it did.
    pub fn round_trips(&self, work: impl FnOnce()) -> u64 {
        let mut bytes = u64::MAX;
        while std::mem::replace(&mut bytes, self.bytes()) != bytes {
            thread::sleep(Duration::from_millis(150));
        }
        self.state.epoch.fetch_add(1, SeqCst);
        self.state.hops.iter().for_each(|hops| hops.store(0, SeqCst));
        work();
        self.state.hops[1].load(SeqCst) / 2
    }

    /// Stops carrying after `bytes` more, without closing anything.
    pub fn stall_after(&self, bytes: u64) {
        self.state.stall_at.store(self.bytes() + bytes, SeqCst);
    }

    pub fn is_stalled(&self) -> bool {
        self.state.is_stalled()
    }

    pub fn resume(&self) {
        self.state.stall_at.store(0, SeqCst);
    }

    /// Closes every connection. New ones work.
    pub fn cut(&self) {
        self.state
            .sockets
            .lock()
            .drain(..)
            .for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
        self.resume();
    }

    /// Closes only the client's end of every connection. From now on, the server is told of no closing.
    pub fn cut_near_ends(&self) {
        self.state.hides_closing.store(true, SeqCst);
        self.state
            .sockets
            .lock()
            .iter()
            .skip(1)
            .step_by(2)
            .for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
        self.resume();
    }

    /// Whether new connections are closed at once.
    pub fn refuse(&self, refusing: bool) {
        self.state.refusing.store(refusing, SeqCst);
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.state.closed.store(true, SeqCst);
        self.cut();
        TcpStream::connect(("127.0.0.1", self.port)).ok();
    }
}

impl State {
    fn is_stalled(&self) -> bool {
        (1..=self.bytes.load(SeqCst)).contains(&self.stall_at.load(SeqCst))
    }
}

fn carry(
    mut from: TcpStream,
    mut to: TcpStream,
    direction: usize,
    shape: Shape,
    state: Arc<State>,
) {
    let (packets, in_flight) = mpsc::sync_channel(1 << 14);
    let sending = state.clone();
    thread::spawn(move || {
        let (mut buffer, mut free_at) = (vec![0; 64 << 10], Instant::now());
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            free_at = free_at.max(Instant::now())
                + Duration::from_nanos(length as u64 * 8000 / shape.megabits);
            let hops = (sending.epoch.load(SeqCst), sending.hops[1 - direction].load(SeqCst) + 1);
            if packets
                .send((free_at + shape.round_trip / 2, hops, buffer[..length].to_vec()))
                .is_err()
            {
                return;
            }
            thread::sleep(free_at.duration_since(Instant::now() + BUFFER));
        }
    });
    thread::spawn(move || {
        for (arrival, (epoch, hops), bytes) in in_flight {
            thread::sleep(arrival.duration_since(Instant::now()));
            while state.is_stalled() {
                thread::sleep(Duration::from_millis(2));
            }
            if epoch == state.epoch.load(SeqCst) {
                state.hops[direction].fetch_max(hops, SeqCst);
            }
            state.bytes.fetch_add(bytes.len() as u64, SeqCst);
            if to.write_all(&bytes).is_err() {
                break;
            }
        }
        if direction == 1 || !state.hides_closing.load(SeqCst) {
            to.shutdown(Shutdown::Write).ok();
        }
    });
}
