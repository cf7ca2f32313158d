//! Running commands.
//!
//! Every command is the child of a keeper: a small process of its own that adopts whatever the
//! command orphans, so that all of it can be found and ended, and that outlives this helper if the
//! command becomes a job. While a caller waits, the helper reads the command's pipes itself.

pub(crate) mod ends;
mod environment;
mod exec;
pub mod keeper;
mod keepers;
pub(crate) mod launch;
pub(crate) mod line;
pub(crate) mod orders;
pub(crate) mod tree;

use std::time::Duration;

pub(crate) use environment::LoginEnvironment;
pub use environment::print_environment;
pub(crate) use keepers::Keepers;
use longreach_protocol::{Error, Result};

/// Drives a handler that has several things to wait for at once.
pub(crate) fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|error| Error::io("wait for a command", error))?.block_on(work)
}

/// Without a `delay`, never.
pub(crate) async fn after(delay: Option<Duration>) {
    match delay {
        Some(delay) => tokio::time::sleep(delay).await,
        None => std::future::pending().await,
    }
}
