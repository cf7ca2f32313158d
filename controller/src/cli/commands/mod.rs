//! One file for each command: its arguments, its help, its call into the library and its result.

mod approve;
mod change_view;
mod changes;
mod connect;
mod containers;
mod copy;
mod delete;
mod disconnect;
mod doctor;
mod edit;
mod exec;
mod foreground;
mod job;
mod list;
mod mkdir;
mod move_to;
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
    Targets(targets::Targets),
    Containers(containers::Containers),
    Doctor(doctor::Doctor),
    Connect(connect::Connect),
    Disconnect(disconnect::Disconnect),
    Approve(approve::Approve),
}

impl Command {
    pub(super) async fn run(self, context: &mut Context) -> Outcome {
        match self {
            Self::Copy(command) => command.run(context).await,
            Self::Move(command) => command.run(context).await,
            Self::Delete(command) => command.run(context).await,
            Self::Search(command) => command.run(context).await,
            Self::Read(command) => command.run(context).await,
            Self::List(command) => command.run(context).await,
            Self::Stat(command) => command.run(context).await,
            Self::Mkdir(command) => command.run(context).await,
            Self::Write(command) => command.run(context).await,
            Self::Edit(command) => command.run(context).await,
            Self::Patch(command) => command.run(context).await,
            Self::Changes(command) => command.run(context).await,
            Self::Stage(command) => command.run(HunkState::Staged, context).await,
            Self::Unstage(command) => command.run(HunkState::Unstaged, context).await,
            Self::Undo(command) => command.run(context).await,
            Self::Exec(command) => command.run(context).await,
            Self::Shell(command) => command.run(context).await,
            Self::Job(command) => command.run(context).await,
            Self::Containers(command) => command.run(context).await,
            Self::Doctor(command) => command.run(context).await,
            Self::Targets(command) => command.run(context).await,
            Self::Connect(command) => command.run(context).await,
            Self::Disconnect(command) => command.run(context).await,
            Self::Approve(command) => command.run(context).await,
        }
    }

    pub(super) fn role(&self) -> Role {
        let changes = match self {
            Self::Exec(_) | Self::Shell(_) | Self::Job(job::Job::Wait(_) | job::Job::Attach(_)) => {
                return Role::Runs;
            }
            Self::Job(command) => command.changes(),
            Self::Containers(command) => command.start || command.pin,
            Self::Doctor(command) => command.apply,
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
    match (text, &client.options().at) {
        (_, Some(_)) => place_or_here(text),
        (Some(_), None) => target(text),
        (None, None) => Err(Error::invalid("no place was given")
            .with_hint("name a target, or `.` for this machine")),
    }
}
