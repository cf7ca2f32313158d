//! `debug` and its subcommands.

mod view;

use std::ffi::OsString;
use std::time::Duration;

use super::job::home_of_jobs;
use super::run_options::{parse_seconds, parse_variable};
use super::{Context, Outcome, Status, working_directory};
use crate::{Breakpoint, Client, Debugger, Error, Launch, Motion, Place, Result};

/// Debug a program on the target, with debugpy or lldb
///
/// The debugger runs there as a job, so a session lasts from one command to the next. Each stop
/// prints what the program has printed, the place and the source around it.
#[derive(clap::Subcommand)]
#[command(
    defer = true,
    after_help = "Examples:
  ctl debug launch vps:app --break main.py:12 -- main.py
  ctl debug variables vps
  ctl debug continue vps"
)]
pub(in crate::cli) enum Debug {
    /// Start a program, and wait until it stops or ends
    #[command(after_help = "Examples:
  ctl debug launch vps:app --break main.py:12 -- main.py --verbose
  ctl debug launch vps:app -- .venv/bin/python -m pytest
  ctl debug launch vps:app --break 'src/sum.c:8 if n > 3' -- build/sum")]
    Launch {
        #[command(flatten)]
        waiting: Waiting,
        /// Stop at FILE:LINE, or FILE:LINE if CONDITION
        #[arg(short, long = "break", value_name = "FILE:LINE")]
        breakpoints: Vec<String>,
        /// debugpy, lldb or one of your own [default: chosen by the program]
        #[arg(long, value_name = "NAME")]
        adapter: Option<String>,
        /// Set a variable; without a value, pass on yours
        #[arg(short, long = "env", value_name = "NAME[=VALUE]")]
        environment: Vec<OsString>,
        /// The program's path and its arguments
        #[arg(last = true, required = true, value_name = "ARGV")]
        command: Vec<String>,
    },
    /// Add or remove breakpoints
    #[command(
        after_help = "Examples:\n  ctl debug break vps:app/main.py:20\n  ctl debug break 'vps:app/main.py:12 if total > 100'"
    )]
    Break {
        /// PLACE:LINE, or PLACE:LINE if CONDITION
        #[arg(required = true, value_name = "PLACE:LINE")]
        breakpoints: Vec<String>,
        /// Remove them
        #[arg(long)]
        remove: bool,
        /// The session, to have several on one target
        #[arg(long, default_value = NAME)]
        name: String,
    },
    /// Go on until the program stops or ends
    #[command(after_help = "Example:\n  ctl debug continue vps")]
    Continue(Waiting),
    /// Go on to the next line
    #[command(after_help = "Example:\n  ctl debug step vps --into")]
    Step {
        #[command(flatten)]
        waiting: Waiting,
        /// Step into a call
        #[arg(long, conflicts_with = "out")]
        into: bool,
        /// Step out of this function
        #[arg(long)]
        out: bool,
    },
    /// Stop a running program where it is
    #[command(after_help = "Example:\n  ctl debug pause vps")]
    Pause(Waiting),
    /// Wait until the program has stopped or ended, and say where
    #[command(after_help = "Example:\n  ctl debug wait vps --timeout 0")]
    Wait(Waiting),
    /// Print the calls that are under way
    #[command(after_help = "Example:\n  ctl debug stack vps")]
    Stack {
        #[command(flatten)]
        session: Session,
        /// Those of this thread [default: the one that stopped]
        #[arg(long, value_name = "ID")]
        thread: Option<i64>,
    },
    /// Print a frame's variables, or the parts of one
    #[command(
        after_help = "Examples:\n  ctl debug variables vps --frame 1\n  ctl debug variables vps --reference 7"
    )]
    Variables {
        #[command(flatten)]
        session: Session,
        /// As the stack numbers it [default: the one that the stop was shown in]
        #[arg(long, value_name = "N")]
        frame: Option<usize>,
        /// Print the parts of what was marked #N
        #[arg(long, value_name = "N", conflicts_with = "frame")]
        reference: Option<u64>,
    },
    /// Evaluate an expression in the program
    #[command(after_help = "Example:\n  ctl debug evaluate vps -- 'len(rows) + 1'")]
    Evaluate {
        #[command(flatten)]
        session: Session,
        /// As the stack numbers it [default: the one that the stop was shown in]
        #[arg(long, value_name = "N")]
        frame: Option<usize>,
        /// The expression, in the program's language
        #[arg(last = true, required = true)]
        expression: Vec<String>,
    },
    /// End the program and its debugger, with all their processes
    #[command(after_help = "Example:\n  ctl debug stop vps")]
    Stop(Session),
}

const NAME: &str = "debug";

#[derive(clap::Args)]
pub(in crate::cli) struct Session {
    /// The target, or for a launch the working directory [default: that of --at]
    place: Option<OsString>,

    /// The session, to have several on one target
    #[arg(long, default_value = NAME)]
    name: String,
}

#[derive(clap::Args)]
pub(in crate::cli) struct Waiting {
    #[command(flatten)]
    session: Session,

    /// Return after this long if the program still runs
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds, default_value = "30")]
    timeout: Duration,
}

impl Session {
    fn open(&self, client: &Client) -> Result<Debugger> {
        client.debugger(&home_of_jobs(self.place.as_ref(), client)?, &self.name)
    }
}

/// A plain path starts at `directory`, if there is one.
fn parse_breakpoint(text: &str, directory: Option<&Place>) -> Result<Breakpoint> {
    let located = |(end, condition): (usize, Option<&str>)| {
        let (file, line) = text[..end].rsplit_once(':')?;
        Some((file, line.parse().ok()?, condition.map(Into::into)))
    };
    let conditions =
        text.match_indices(" if ").map(|(start, word)| (start, Some(&text[start + word.len()..])));
    let no_breakpoint = || {
        Error::invalid(format!("{text:?} is no breakpoint"))
            .with_hint("write FILE:LINE, or 'FILE:LINE if CONDITION'")
    };
    let (file, line, condition) =
        conditions.chain([(text.len(), None)]).find_map(located).ok_or_else(no_breakpoint)?;
    let file = Place::parse(file)?;
    let file = directory
        .filter(|_| file.target().is_none())
        .map_or(file.clone(), |directory| directory.join(file.path()));
    Ok(Breakpoint { file, line, condition })
}

impl Debug {
    pub(super) async fn run(self, Context { client, output, .. }: &mut Context) -> Outcome {
        let resume = async |Waiting { session, timeout }, motion| {
            session.open(client)?.resume(motion, timeout).await
        };
        match self {
            Self::Launch {
                waiting: Waiting { session, timeout },
                breakpoints,
                adapter,
                environment,
                command,
            } => {
                let directory = working_directory(session.place.as_ref(), client)?;
                let breakpoints = breakpoints
                    .iter()
                    .map(|text| parse_breakpoint(text, Some(&directory)))
                    .collect::<Result<_>>()?;
                let variable = |setting: &OsString| {
                    let (name, value) = parse_variable(setting)?;
                    let pair = name
                        .to_str()
                        .zip(value.to_str())
                        .map(|(name, value)| (name.into(), value.into()));
                    pair.ok_or_else(|| Error::invalid("a debugger's variables must be UTF-8"))
                };
                let launch = Launch {
                    command,
                    adapter,
                    environment: environment.iter().map(variable).collect::<Result<_>>()?,
                    breakpoints,
                };
                view::report(
                    &client.debugger(&directory, &session.name)?.launch(&launch, timeout).await?,
                    output,
                )
            }
            Self::Break { breakpoints, remove, name } => {
                let breakpoints: Vec<_> = breakpoints
                    .iter()
                    .map(|text| parse_breakpoint(text, None))
                    .collect::<Result<_>>()?;
                let debugger = client.debugger(&breakpoints[0].file, &name)?;
                let left = if remove {
                    debugger.remove_breakpoints(&breakpoints).await?
                } else {
                    debugger.add_breakpoints(&breakpoints).await?
                };
                if left.is_empty() && output.is_for_reader() {
                    output.tell("note", "no breakpoint is left there")?;
                }
                view::breakpoints(&left, output)
            }
            Self::Continue(waiting) => {
                view::report(&resume(waiting, Motion::Continue).await?, output)
            }
            Self::Pause(waiting) => view::report(&resume(waiting, Motion::Pause).await?, output),
            Self::Step { waiting, into, out } => {
                let motion = if into {
                    Motion::StepInto
                } else if out {
                    Motion::StepOut
                } else {
                    Motion::StepOver
                };
                view::report(&resume(waiting, motion).await?, output)
            }
            Self::Wait(Waiting { session, timeout }) => {
                view::report(&session.open(client)?.wait(timeout).await?, output)
            }
            Self::Stack { session, thread } => {
                view::stack(&session.open(client)?.stack(thread).await?, output)
            }
            Self::Variables { session, reference: Some(reference), .. } => {
                view::variables(&session.open(client)?.parts(reference).await?, output)
            }
            Self::Variables { session, frame, .. } => {
                view::variables(&session.open(client)?.variables(frame).await?, output)
            }
            Self::Evaluate { session, frame, expression } => view::variables(
                &[session.open(client)?.evaluate(&expression.join(" "), frame).await?],
                output,
            ),
            Self::Stop(session) => view::report(&session.open(client)?.stop().await?, output),
        }
        .map(|()| Status::Done)
    }

    pub(super) fn changes(&self) -> bool {
        !matches!(self, Self::Wait(_) | Self::Stack { .. } | Self::Variables { .. })
    }
}
