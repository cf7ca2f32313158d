//! One file for each command: its arguments, its help, its call into the library and its result.

mod approve;
mod audit;
mod change_view;
mod changes;
mod completions;
mod connect;
mod containers;
mod copy;
mod debug;
mod delete;
mod disconnect;
mod doctor;
mod edit;
mod exec;
mod fetch;
mod foreground;
mod forward;
mod job;
mod list;
mod manual;
mod mcp;
mod mkdir;
mod move_to;
mod outline;
mod patch;
mod process_view;
mod read;
mod run_options;
mod search;
mod shell;
mod stage;
mod stat;
mod targets;
mod transfer_view;
mod undo;
mod write;

use std::ffi::OsString;
use std::pin::Pin;

use super::Context;
use super::failure::{Failure, Role, Status};
use crate::place::Form;
use crate::{Client, Error, HunkState, Place};

type Outcome = Result<Status, Failure>;

// Setting up the arguments of every command would take a quarter of a warm command's time.
#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    #[command(visible_alias = "cp")]
    Copy(copy::Copy),
    #[command(visible_alias = "mv")]
    Move(move_to::Move),
    #[command(visible_alias = "rm")]
    Delete(delete::Delete),
    Search(search::Search),
    #[command(visible_alias = "cat")]
    Read(read::Read),
    #[command(visible_alias = "ls")]
    List(list::List),
    Stat(stat::Stat),
    Outline(outline::Outline),
    Mkdir(mkdir::Mkdir),
    Write(write::Write),
    Edit(edit::Edit),
    Patch(patch::Patch),
    Changes(changes::Changes),
    /// Stage hunks, or all of a file or tree; only the index changes
    #[command(
        after_help = "Examples:\n  ctl stage vps:src/main.c CHANGE#3f9c0a1b7e52\n  ctl stage vps:src"
    )]
    Stage(stage::Hunks),
    /// Unstage hunks, or all of a file or tree; only the index changes
    #[command(after_help = "Example:\n  ctl unstage vps:src/main.c CHANGE#3f9c0a1b7e52")]
    Unstage(stage::Hunks),
    Undo(undo::Undo),
    Exec(exec::Exec),
    Shell(shell::Shell),
    #[command(subcommand)]
    Job(job::Job),
    #[command(subcommand)]
    Debug(debug::Debug),
    Fetch(fetch::Fetch),
    Forward(forward::Forward),
    Targets(targets::Targets),
    Containers(containers::Containers),
    Doctor(doctor::Doctor),
    Connect(connect::Connect),
    Disconnect(disconnect::Disconnect),
    Mcp(mcp::Mcp),
    Approve(approve::Approve),
    Audit(audit::Audit),
    Completions(completions::Completions),
    Manual(manual::Manual),
}

type Running<'a> = Pin<Box<dyn Future<Output = Outcome> + 'a>>;

/// In a frame of its own, or each start would touch a stack large enough for the largest command.
#[inline(never)]
fn boxed<'a, F: Future<Output = Outcome> + 'a>(start: impl FnOnce() -> F) -> Running<'a> {
    Box::pin(start())
}

impl Command {
    pub(super) fn run(self, context: &mut Context) -> Running<'_> {
        match self {
            Self::Copy(command) => boxed(|| command.run(context)),
            Self::Move(command) => boxed(|| command.run(context)),
            Self::Delete(command) => boxed(|| command.run(context)),
            Self::Search(command) => boxed(|| command.run(context)),
            Self::Read(command) => boxed(|| command.run(context)),
            Self::List(command) => boxed(|| command.run(context)),
            Self::Stat(command) => boxed(|| command.run(context)),
            Self::Outline(command) => boxed(|| command.run(context)),
            Self::Mkdir(command) => boxed(|| command.run(context)),
            Self::Write(command) => boxed(|| command.run(context)),
            Self::Edit(command) => boxed(|| command.run(context)),
            Self::Patch(command) => boxed(|| command.run(context)),
            Self::Changes(command) => boxed(|| command.run(context)),
            Self::Stage(command) => boxed(|| command.run(HunkState::Staged, context)),
            Self::Unstage(command) => boxed(|| command.run(HunkState::Unstaged, context)),
            Self::Undo(command) => boxed(|| command.run(context)),
            Self::Exec(command) => boxed(|| command.run(context)),
            Self::Shell(command) => boxed(|| command.run(context)),
            Self::Job(command) => boxed(|| command.run(context)),
            Self::Debug(command) => boxed(|| command.run(context)),
            Self::Fetch(command) => boxed(|| command.run(context)),
            Self::Forward(command) => boxed(|| command.run(context)),
            Self::Containers(command) => boxed(|| command.run(context)),
            Self::Doctor(command) => boxed(|| command.run(context)),
            Self::Targets(command) => boxed(|| command.run(context)),
            Self::Connect(command) => boxed(|| command.run(context)),
            Self::Disconnect(command) => boxed(|| command.run(context)),
            Self::Mcp(command) => boxed(|| command.run(context)),
            Self::Audit(command) => boxed(|| command.run(context)),
            Self::Approve(command) => boxed(|| command.run(context)),
            Self::Completions(command) => boxed(|| command.run(context)),
            Self::Manual(command) => boxed(|| command.run(context)),
        }
    }

    pub(super) fn role(&self) -> Role {
        let changes = match self {
            Self::Exec(_) | Self::Shell(_) | Self::Job(job::Job::Wait(_) | job::Job::Attach(_)) => {
                return Role::Runs;
            }
            Self::Job(command) => command.changes(),
            Self::Debug(command) => command.changes(),
            Self::Containers(command) => command.start || command.pin,
            Self::Doctor(command) => command.apply,
            Self::Disconnect(command) => command.purge,
            Self::Targets(command) => command.change.is_some(),
            Self::Copy(command) => !command.dry_run,
            Self::Move(command) => !command.dry_run,
            Self::Delete(command) => !command.dry_run,
            Self::Write(command) => !command.dry_run,
            Self::Edit(command) => !command.dry_run,
            Self::Patch(command) => !command.dry_run,
            Self::Search(command) => command.write,
            Self::Mkdir(_) | Self::Stage(_) | Self::Unstage(_) | Self::Undo(_) => true,
            _ => false,
        };
        if changes { Role::Changes } else { Role::Reads }
    }

    /// These look at every target, which is no reason to ask about one.
    pub(super) fn never_prompts(&self) -> bool {
        matches!(self, Self::Targets(_) | Self::Disconnect(_))
    }
}

fn places(texts: &[OsString]) -> Result<Vec<Place>, Error> {
    texts.iter().map(Place::parse).collect()
}

/// Without an argument, the current directory, which then adds nothing to the places that are printed.
fn place_or_here(text: Option<&OsString>) -> Result<Place, Error> {
    text.map_or(Ok(Place::new(Form::Plain, Vec::new())), Place::parse)
}

/// Likewise for a command that takes several.
fn places_or_here(texts: &[OsString]) -> Result<Vec<Place>, Error> {
    if texts.is_empty() { Ok(vec![place_or_here(None)?]) } else { places(texts) }
}

/// Points out a target's name that is about to be taken for a local path which does not exist.
fn note_missing_colons<'a>(
    texts: impl IntoIterator<Item = &'a OsString>,
    Context { client, output, .. }: &mut Context,
) -> Result<(), Failure> {
    if client.options().at.is_some() || client.options().is_agent {
        return Ok(());
    }
    for name in texts.into_iter().filter_map(|text| text.to_str()) {
        if !name.contains([':', '/'])
            && std::fs::symlink_metadata(name).is_err()
            && client.targets().is_ok_and(|all| all.iter().any(|target| target.name == name))
        {
            output.tell(
                "note",
                &format!("`{name}` is a path on this machine; the target is `{name}:`"),
            )?;
        }
    }
    Ok(())
}

/// An argument that names a target, where the colon is optional. Without one, that of `--at`.
fn target(text: Option<&OsString>) -> Result<Place, Error> {
    let Some(text) = text else { return Place::parse(".") };
    match (Place::parse(text)?, text.to_str()) {
        (place, Some(name))
            if place.target().is_none() && !name.contains([':', '/']) && !name.starts_with('.') =>
        {
            Place::on(name, "")
        }
        (place, _) => Ok(place),
    }
}

/// Where to run something. A bare name is a target, so that a forgotten colon runs nothing here.
fn working_directory(text: Option<&OsString>, client: &Client) -> Result<Place, Error> {
    match text {
        _ if client.options().at.is_some() || client.options().is_agent => place_or_here(text),
        Some(_) => target(text),
        None => Err(Error::invalid("no place was given")
            .with_hint("name a target, or `.` for this machine")),
    }
}

/// A machine to work on. A bare name is a target even under `--at`, since no path would mean anything.
fn machine(text: Option<&OsString>, client: &Client) -> Result<Place, Error> {
    if text.is_some() { target(text) } else { working_directory(None, client) }
}
