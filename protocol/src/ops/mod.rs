//! The operations. Every path in them is absolute.

mod change;
mod files;
mod git;
mod job;
mod key;
mod machine;
mod offer;
mod plan;
mod process;
mod run;
mod search;
mod settle;
mod transfer;
mod tunnel;

pub use change::*;
pub use files::*;
pub use git::*;
pub use job::*;
pub use key::*;
pub use machine::*;
pub use offer::*;
pub use plan::*;
pub use process::*;
pub use run::*;
pub use search::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub use settle::*;
pub use transfer::*;
pub use tunnel::*;

use crate::Effect;

/// A request, whose type names all that is exchanged for it.
pub trait Operation: Into<Request> + Send + 'static {
    /// Messages from the controller while the operation runs.
    type Input: Serialize + DeserializeOwned + Send;
    /// Messages from the helper while the operation runs.
    type Output: Serialize + DeserializeOwned + Send;
    type Reply: Serialize + DeserializeOwned + Send;

    /// What a reply amounts to. With this, the operation leaves a receipt, and can be [`Settle`]d.
    const EFFECT: Option<fn(&Self::Reply) -> Effect> = None;

    /// Whether the request can change anything. One that can is never sent twice.
    fn mutates(&self) -> bool;
}

/// The message type of a direction that carries none.
#[derive(Debug, Serialize, Deserialize)]
pub enum Never {}

/// Calls the macro `$each` with the name of every operation.
#[macro_export]
macro_rules! for_all_operations {
    ($each:ident) => {
        $each! {
            Stat, Read, List, CreateDirectory, Uninstall, Delete, Search, Export, Import, Transfer,
            Change, Compare, Replace, Changes, ApplyHunks, Processes, Run, Steer, StartJob, Jobs,
            WatchJob, JobScreen, SendToJob, StopJob, RemoveJob, Examine, Settle, Tunnel
        }
    };
}

macro_rules! define_request {
    ($($operation:ident),*) => {
        /// Any operation.
        #[derive(Debug, Serialize, Deserialize)]
        pub enum Request {
            $($operation(Box<$operation>)),*
        }

        $(impl From<$operation> for Request {
            fn from(operation: $operation) -> Self {
                Self::$operation(Box::new(operation))
            }
        })*
    };
}

for_all_operations!(define_request);
