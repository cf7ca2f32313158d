//! Every effect that Longreach has on a machine.
//!
//! On a target this library runs in the uploaded binary; for the local machine it runs in the
//! controller's process. It therefore leaves the working directory, the umask and signal handlers
//! alone, and knows nothing of SSH, prompts or output formats.

mod account;
pub mod cache;
mod channel;
mod delete;
mod dispatch;
mod fs;
pub mod git;
mod inspect;
mod mkdir;
pub mod platform;
mod policy;
mod read;
mod search;
pub mod settings;
mod transfer;

pub use dispatch::Helper;
