//! A TCP connection from the target.

use serde::{Deserialize, Serialize};

use super::Operation;
use crate::ByteString;

/// Lasts until both directions have ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tunnel {
    /// A name, which the target resolves, or an address.
    pub host: String,
    pub port: u16,
}

/// Some bytes, or `None` for the end of their direction.
pub type Segment = Option<ByteString>;

impl Operation for Tunnel {
    type Input = Segment;
    type Output = Segment;
    type Reply = ();

    /// What it carries may.
    fn mutates(&self) -> bool {
        true
    }
}
