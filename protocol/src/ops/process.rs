use serde::{Deserialize, Serialize};

use super::{Never, Operation};
use crate::{ByteString, Timestamp};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ProcessFilter {
    /// Those with this PID or with this in their command line, with smart case. Empty for all.
    Text(String),
    /// This one, which must still have `identity` if that is given.
    Exact { pid: u32, identity: Option<String> },
}

/// Describes running processes. It grants no control over them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Processes {
    pub filter: ProcessFilter,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ProcessFacts {
    pub pid: u32,
    pub identity: String,
    pub parent: u32,
    pub uid: u32,
    pub user: Option<String>,
    pub name: String,
    pub arguments: Vec<ByteString>,
    pub executable: Option<ByteString>,
    pub directory: Option<ByteString>,
    pub state: char,
    pub started: Timestamp,
    pub resident_bytes: u64,
}

impl Operation for Processes {
    type Input = Never;
    type Output = Vec<ProcessFacts>;
    type Reply = ();

    fn mutates(&self) -> bool {
        false
    }
}
