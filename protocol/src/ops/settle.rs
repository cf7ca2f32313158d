//! Finding out what a change did, when its answer was lost with its connection.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{FileReport, Never, Operation};
use crate::{ByteString, Effect, Error};

/// Names one request among all that a helper gets, from however many sessions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    pub session: u64,
    pub stream: u64,
}

/// Where a helper notes the changes that it begins. Only its successor looks inside.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReceiptBook {
    pub directory: ByteString,
    /// The boot of the machine, or else its name.
    pub machine: String,
    pub pid: u32,
    pub identity: Option<String>,
}

/// Makes sure that an earlier helper does nothing more, clears away what it left half done, and
/// says what became of one of its requests. That request is never run again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settle {
    pub book: ReceiptBook,
    pub ticket: Ticket,
    /// How long ago it was sent.
    pub age: Duration,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Settled {
    pub effect: Effect,
    /// The answer that was lost, if it was a failure.
    pub failure: Option<Error>,
    /// The first of the files whose text was to change, without their diffs.
    pub files: Vec<FileReport>,
}

impl Operation for Settle {
    type Input = Never;
    type Output = Never;
    type Reply = Settled;

    /// Nothing of the user's, so it can be tried again.
    fn mutates(&self) -> bool {
        false
    }
}
