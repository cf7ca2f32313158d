//! A lab of real SSH servers on loopback, with a local user who works on them.
//!
//! Nothing here is mocked, and nothing outside the lab's own directory is changed. It needs root,
//! to give each server an unprivileged account and mounts of its own. Every failure panics.

mod agent;
pub mod faults;
mod lab;
mod link;
pub mod load;
mod process;
mod run;
mod server;
mod snapshot;
mod terminal;
mod tmux;
mod watchdog;
mod website;

pub use agent::{Agent, Answer, Dialect};
pub use lab::{Lab, python_tool};
pub use link::{Link, Shape};
pub use process::{
    all_pids, is_alive, open_descriptors, peak_memory, process_text, resident_memory, signal,
};
pub use run::{Run, wait_until};
pub use server::{PASSWORD, Server, ServerOptions, UID, claim_system, other_cpu};
pub use snapshot::{assert_same_tree, snapshot};
pub use terminal::Terminal;
pub use tmux::Tmux;
pub use website::{Website, reply};
