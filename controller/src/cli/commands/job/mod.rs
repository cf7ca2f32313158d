//! `job` and its subcommands.

mod attach;
mod logs;
mod send;
pub(super) mod view;
mod wait;

use std::ffi::OsString;
use std::time::Duration;

use serde_json::{Value, json};

use super::run_options::{RunOptions, parse_seconds, parse_signal};
use super::{Context, Failure, Outcome, Status, machine, working_directory};
use crate::cli::console;
use crate::cli::output::Output;
use crate::{Client, Code, Effect, JobId, Place, Signal};

/// Run commands that outlive the connection
///
/// A job's record and log are on its target, so any machine can pick it up. JOB is the id that
/// `start` prints, or TARGET:NAME.
#[derive(clap::Subcommand)]
#[command(
    defer = true,
    after_help = "Examples:
  ctl job start vps:app --name train -- python train.py
  ctl job logs vps:train --follow
  ctl job stop vps:train"
)]
pub(in crate::cli) enum Job {
    /// Start a job, and print its id
    ///
    /// Its stdout and stderr go to one log. Its input stays open for `send`.
    #[command(after_help = "Examples:
  ctl job start vps:app --name train -- python train.py
  ctl job start vps --tty -- htop")]
    Start(RunOptions),
    /// List the account's jobs on a machine
    #[command(visible_alias = "ls", after_help = "Example:\n  ctl job list vps")]
    List {
        /// The target, or any place on it [default: that of --at]
        #[arg(value_name = "TARGET")]
        place: Option<OsString>,
    },
    /// Describe a job
    #[command(after_help = "Example:\n  ctl job status vps:train")]
    Status {
        /// Its id, or TARGET:NAME
        job: String,
    },
    Logs(logs::Logs),
    Send(send::Send),
    Attach(attach::Attach),
    Wait(wait::Wait),
    /// End all of a job's processes; its log stays
    #[command(after_help = "Example:\n  ctl job stop vps:train")]
    Stop {
        /// Their ids, or TARGET:NAME
        #[arg(required = true, value_name = "JOB")]
        jobs: Vec<String>,
        /// What they are sent first
        #[arg(short, long, default_value = "TERM", value_parser = parse_signal)]
        signal: Signal,
        /// How long they get before they are killed [default: what it was started with]
        #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
        grace: Option<Duration>,
    },
    /// Remove the record and the log of a job that has ended
    #[command(visible_alias = "rm", after_help = "Example:\n  ctl job remove vps:train")]
    Remove {
        /// Their ids, or TARGET:NAME
        #[arg(required = true, value_name = "JOB")]
        jobs: Vec<String>,
        /// Stop it first, if need be
        #[arg(short, long)]
        force: bool,
    },
}

impl Job {
    pub(super) async fn run(self, context: &mut Context) -> Outcome {
        let Context { client, output, .. } = context;
        match self {
            Self::Logs(command) => return command.run(context).await,
            Self::Send(command) => return command.run(context).await,
            Self::Attach(command) => return command.run(context).await,
            Self::Wait(command) => return command.run(context).await,
            Self::Start(options) => {
                let (place, command) = options.prepare(client)?;
                let command = if options.no_stdin { command } else { command.open_input() };
                let (job, note) = client.start_job(&place, &command).await?;
                note.iter().try_for_each(|note| output.note(note))?;
                if !options.no_stdin && !output.is_for_model() && console::has_piped_input() {
                    output.tell(
                        "note",
                        &format!("stdin was not read; `ctl job send {}` sends input", job.id),
                    )?;
                }
                output.result(view::json(&job, output), job.id.to_string())?;
            }
            Self::List { place } => list(place, context).await?,
            Self::Status { job } => view::describe(&client.job(&job.parse()?).await?, output)?,
            Self::Stop { jobs, signal, grace } => {
                let stop = async |id: &JobId, output: &Output| {
                    client
                        .stop_job(id, signal, grace)
                        .await
                        .map(|job| (view::json(&job, output), view::sentence(&job)))
                };
                for_each(&jobs, stop, output).await?;
            }
            Self::Remove { jobs, force } => {
                let remove = async |id: &JobId, _: &Output| {
                    client
                        .remove_job(id, force)
                        .await
                        .map(|id| (json!({ "removed": id.to_string() }), format!("removed {id}")))
                };
                for_each(&jobs, remove, output).await?;
            }
        }
        Ok(Status::Done)
    }

    pub(super) fn changes(&self) -> bool {
        matches!(self, Self::Start(_) | Self::Send(_) | Self::Stop { .. } | Self::Remove { .. })
    }
}

/// One job's failure does not hold back the others.
async fn for_each(
    texts: &[String],
    change: impl AsyncFn(&JobId, &Output) -> crate::Result<(Value, String)>,
    output: &mut Output,
) -> Result<(), Failure> {
    let ids = texts.iter().map(|text| text.parse()).collect::<crate::Result<Vec<_>>>()?;
    let (mut failure, mut changed) = (None, false);
    for id in &ids {
        match change(id, output).await {
            Ok((value, text)) => output.result(value, text).map(|()| changed = true)?,
            Err(error) => {
                changed |= error.effect() != Effect::NotApplied;
                let is_interrupted = error.code() == Code::Cancelled;
                failure.replace(error).iter().try_for_each(|earlier| output.note(earlier))?;
                if is_interrupted {
                    break;
                }
            }
        }
    }
    failure.map_or(Ok(()), |error| Err(error.after_changes(changed).into()))
}

/// The machine that an argument names. A model names the directory that it started something in.
pub(super) fn home_of_jobs(text: Option<&OsString>, client: &Client) -> crate::Result<Place> {
    if client.options().is_agent { working_directory(text, client) } else { machine(text, client) }
}

async fn list(
    place: Option<OsString>,
    Context { client, output, .. }: &mut Context,
) -> Result<(), Failure> {
    let mut rows = Vec::new();
    for job in client.jobs(&home_of_jobs(place.as_ref(), client)?).await? {
        match job {
            Ok(job) => rows.push((view::json(&job, output), view::row(&job))),
            Err(error) => output.note(&error)?,
        }
    }
    if rows.is_empty() && output.is_for_reader() {
        output.tell("note", "there are no jobs")?;
    }
    output.table(view::HEADINGS, rows)
}
