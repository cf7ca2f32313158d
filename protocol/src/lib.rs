//! What a Longreach controller and helper say to each other.
//!
//! From the bottom up: a [`Link`] carries [`Frame`]s over a byte pipe, frames make up
//! flow-controlled streams, and each stream is one [`Operation`], opened by a [`Session`] and
//! answered by a [`Server`]. Each end treats the other's frames as untrusted input.
//!
//! Nothing here touches a file or a process. Both ends are always one build, so nothing is
//! versioned.

mod byte_string;
mod codec;
mod compression;
mod error;
mod fence;
mod frame;
mod greeting;
mod link;
pub mod ops;
mod pacer;
mod parts;
mod server;
mod session;
mod stream;
mod switchboard;
mod tree;

pub use byte_string::ByteString;
pub use error::{Code, Effect, Error, Result};
pub use fence::Fence;
pub use frame::{Body, Frame, FrameSink, Packet, StreamId};
pub use greeting::{Hello, read_greeting, write_greeting};
pub use link::{Link, LinkDriver};
pub use ops::{Never, Operation, Request};
pub use parts::{Part, Parts};
pub use server::{Exchange, Server};
pub use session::{Call, Reply, Session};
pub use stream::{Cancellation, Closed, Receiver, Sender};
pub use switchboard::{CallerId, Switchboard};
pub use tree::{Entry, Identity, Kind, Metadata, Timestamp};

/// The largest message, request or reply, before compression.
pub const MAX_MESSAGE: usize = 2 << 20;

/// The size at which a producer should send what it has gathered: large enough to compress well
/// and amortise a system call, small enough not to hold up other streams.
pub const CHUNK: usize = 128 << 10;

/// The most streams that one connection has open. A [`Session`] waits well below this; a
/// [`Server`], which may serve several sessions through a holder, refuses past it.
pub const MAX_STREAMS: usize = 4096;
