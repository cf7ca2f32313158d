//! Work on another Linux machine as if it were local.
//!
//! A [`Client`] uploads one static helper over your own OpenSSH and works through it. Every method
//! takes [`Place`]s, which may be on this machine or on any target, so the examples here, which run
//! on local places, work unchanged with `"vps:/srv/app".parse()?`.
//!
//! ```
//! use longreach::{Client, CopyOptions, Place, Query, SearchItem, SearchOptions};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let scratch = tempfile::tempdir()?;
//! # std::fs::create_dir(scratch.path().join("site"))?;
//! # std::fs::write(scratch.path().join("site/index.html"), "<p>TODO: write this</p>\n")?;
//! # let [site, deployed] = ["site", "deployed"].map(|name| Place::local(scratch.path().join(name)));
//! let client = Client::new();
//! let report = client.copy(&[site], &deployed, &CopyOptions::default()).await?;
//! assert_eq!(report.counts.files, 1);
//!
//! let query = Query::Literal("TODO".into());
//! let mut search = client.search(&query, &[deployed], &SearchOptions::default());
//! while let Some(item) = search.next().await? {
//!     if let SearchItem::Line(line) = item {
//!         assert_eq!(line.number, 1);
//!     }
//! }
//! assert_eq!(search.summary().results, 1);
//! # Ok(()) }
//! ```
//!
//! Every [`Error`] states its [`Effect`]. Reads are tried again after a lost connection; changes
//! never are, but the target is asked what became of them. Dropping a future cancels its work on the
//! target. The library neither prints nor prompts, and needs a Tokio runtime with I/O and time enabled.

#![warn(missing_docs, unnameable_types)]

mod approval;
mod audit;
mod change;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod client;
mod connection;
mod containers;
#[cfg(feature = "debug")]
mod debug;
mod delete;
mod directories;
mod doctor;
mod error;
mod feed;
mod files;
mod hunks;
mod jobs;
mod location;
mod place;
mod printable;
mod process;
mod rules;
mod run;
mod search;
mod settle;
mod site;
#[cfg(feature = "structure")]
mod structure;
mod targets;
mod transfer;
#[cfg(feature = "web")]
mod web;

pub use approval::{ChangeOptions, Plan, Removal, Step};
pub use audit::{Approval, AuditRecord};
pub use change::{EditOptions, FileChange, Patch, ReplaceOptions, Snapshot, WriteOptions};
pub use client::{Client, ClientBuilder};
pub use connection::ConnectionInfo;
pub use containers::Containers;
#[cfg(feature = "debug")]
pub use debug::{
    Breakpoint, BreakpointState, DebugReport, DebugState, Debugger, Frame, Launch, Motion, Stack,
    Stop, Variable,
};
pub use directories::Directories;
pub use doctor::{Diagnosis, Finding, Stage, Tool};
pub use error::{Error, Result};
pub use files::{DirEntry, FileReader, ListItem, Listing, Stat};
pub use hunks::{Changes, Hunk, HunkReport};
pub use jobs::{Job, JobId, JobInput, LogItem, LogOptions, Logs, WaitOptions, Waited};
pub use location::Location;
pub use longreach_protocol::ops::{
    BooleanStep, Capacity, Case, Cause, Concern, Counts, DiffText, Edit, Exit, FileAction, Filter,
    Guard, HunkAnchor, HunkKind, HunkState, JobState, Key, LogStart, PlannedChange, Progress,
    Query, ReadOptions, Report, Screen, SearchOptions, SearchSummary, Signal, System, TerminalSize,
    Unit, Version,
};
pub use longreach_protocol::{Code, Effect, Identity, Kind, Metadata, Timestamp};
pub use place::Place;
pub use process::Process;
pub use rules::{Category, Review};
pub use run::{Child, ChildHandle, ChildInput, Command, Ending, Event, Output};
pub use search::{Line, Search, SearchItem, Suggestion, parse_query};
#[cfg(feature = "structure")]
pub use structure::{Definition, Outline};
pub use targets::{Container, Engine, Origin, Scope, TargetInfo, TargetRecord};
pub use transfer::{CopyOptions, MoveOptions, Observer, TransferEvent, TransferReport};
#[cfg(feature = "web")]
pub use web::{Forward, Page, Reading, Region, ScreenshotOptions};
