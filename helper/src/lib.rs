//! Every effect that Longreach has on a machine.
//!
//! On a target this library runs in the uploaded binary; for the local machine it runs in the
//! controller's process. It therefore leaves the working directory, the umask and signal handlers
//! alone, and knows nothing of SSH, prompts or output formats.

mod account;
pub mod cache;
mod change;
mod channel;
mod delete;
mod diff;
mod dispatch;
mod emulator;
mod examine;
mod fs;
pub mod git;
mod inspect;
#[cfg(target_os = "linux")]
mod job;
mod memory;
mod mkdir;
mod parallel;
mod patience;
pub mod platform;
mod policy;
#[cfg(target_os = "linux")]
mod process;
mod read;
mod receipt;
#[cfg(target_os = "linux")]
mod run;
mod search;
pub mod settings;
mod transfer;
#[cfg(target_os = "linux")]
mod tunnel;
mod workers;

pub use account::is_private;
pub use change::{to_crlf, too_large};
pub use diff::shared_ends;
pub use dispatch::Helper;
pub use emulator::Emulator;
#[cfg(target_os = "linux")]
pub use run::{keeper, print_environment};
pub use search::THRIFT_SWITCH;
