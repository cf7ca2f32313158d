//! How a command ends.

use std::io;
use std::process::ExitCode;

use clap::error::{ContextKind, ErrorKind};
use nix::sys::signal::Signal;
use serde_json::json;

use super::output::{self, Output};
use crate::{Code, Effect, Error};

/// How a command that did not fail ends.
pub(super) enum Status {
    Done,
    NoMatch,
    /// That of a command that it ran or waited for.
    Of(u8),
}

impl Status {
    /// As `timeout` exits.
    pub(super) const OUT_OF_TIME: Self = Self::Of(124);
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> Self {
        Self::from(match status {
            Status::Done => 0,
            Status::NoMatch => 1,
            Status::Of(status) => status,
        })
    }
}

/// What a command does, as far as that decides how it ends.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Reads,
    /// It prints only after its change, and an interruption must be followed by a word on what was done.
    Changes,
    /// It exits with another command's status, so its own failures take those that `env` uses.
    Runs,
}

impl Role {
    fn status(self, code: Code, effect: Effect) -> ExitCode {
        ExitCode::from(match (self, code, effect) {
            (Self::Runs, Code::TimedOut, _) => return Status::OUT_OF_TIME.into(),
            (Self::Runs, Code::CannotRun, _) => 126,
            (Self::Runs, Code::CommandNotFound, _) => 127,
            (Self::Runs, ..) => 125,
            (_, Code::ApprovalRequired | Code::Refused, Effect::NotApplied) => 3,
            (.., Effect::NotApplied) => 2,
            _ => 4,
        })
    }
}

pub(super) enum Failure {
    Command(Error),
    /// Its results could not be written.
    Output(io::Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Command(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Output(error)
    }
}

/// Says why a command failed and what it left.
pub(super) fn report(failure: Failure, role: Role, output: &mut Output) -> ExitCode {
    let error = match failure {
        // The reader has all that it wants.
        Failure::Output(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            return ExitCode::from(if role == Role::Runs {
                128 + Signal::SIGPIPE as u8
            } else {
                0
            });
        }
        Failure::Output(error) => {
            let effect = if role == Role::Changes { Effect::Applied } else { Effect::NotApplied };
            Error::from(
                longreach_protocol::Error::io("write the output", error).with_effect(effect),
            )
        }
        Failure::Command(error) if error.is_only_a_lost_answer() => {
            return report_lost_answer(&error, output);
        }
        Failure::Command(error) => error,
    };
    // With stdout gone, the message below is still worth having.
    let as_json = output.is_json() && report_json(&error, output).is_ok();
    if !as_json {
        output.flush().ok();
        report_text(&error, role);
    }
    role.status(error.code(), error.effect())
}

/// The command has done all that it was asked to.
fn report_lost_answer(error: &Error, output: &mut Output) -> ExitCode {
    if output.is_json() {
        output.json(&json!({ "note": describe(error, output) })).ok();
    } else {
        output.flush().ok();
        output::tell(output::NOTE, "note", &error.to_string());
        output::tell(
            output::NOTE,
            "effect",
            "applied: the target, reached again, says that the change was made",
        );
    }
    output.flush().ok();
    ExitCode::SUCCESS
}

fn describe(error: &Error, output: &Output) -> serde_json::Value {
    let mut fields = output.remark_json(error);
    fields["effect"] = json!(error.effect());
    fields["hint"] = json!(error.hint());
    fields
}

fn report_json(error: &Error, output: &mut Output) -> Result<(), Failure> {
    if let Some(plan) = error.plan() {
        let steps: Vec<_> = plan.steps().iter().map(|step| output.step_json(step)).collect();
        output.json(&json!({ "plan": { "id": plan.id(), "steps": steps } }))?;
    }
    output.json(&json!({ "error": describe(error, output) }))?;
    output.flush()
}

fn report_text(error: &Error, role: Role) {
    if let Some(plan) = error.plan().filter(|_| error.code() == Code::ApprovalRequired) {
        output::tell_plan(plan);
    }
    output::tell(output::ERROR, "error", &format!("{error} [{}]", output::word(error.code())));
    output::tell(output::NOTE, "effect", &describe_effect(error.effect(), role));
    output::tell(output::NOTE, "hint", error.hint());
}

pub(super) fn describe_effect(effect: Effect, role: Role) -> String {
    let meaning = match effect {
        Effect::NotApplied => "nothing was changed",
        Effect::Partial if role == Role::Runs => "the command had started, and what it did stays",
        Effect::Unknown if role == Role::Runs => "it is not known how far the command got",
        Effect::Applied => "the change itself was made",
        Effect::Partial => "part of the change was made",
        Effect::Unknown => "it is not known how much was changed",
    };
    format!("{}: {meaning}", output::word(effect))
}

/// Prints help or the version, or says what is wrong with the arguments.
pub(super) fn report_usage(error: &clap::Error, role: Role) -> ExitCode {
    let wants_json = std::env::args_os()
        .take_while(|argument| argument != "--")
        .any(|argument| argument == "--json");
    if !error.use_stderr() || !(wants_json || habit_hint(error).is_some()) {
        error.print().ok();
        return if error.use_stderr() {
            role.status(Code::InvalidInput, Effect::NotApplied)
        } else {
            ExitCode::SUCCESS
        };
    }
    report(bad_arguments(error).into(), role, &mut Output::new(wants_json, false))
}

/// What other tools call a command, and what to write here.
const HABITS: &[(&[&str], &str)] = &[
    (&["grep", "rg"], "ctl search QUERY PLACE"),
    (&["find"], "ctl search files:GLOB PLACE"),
    (&["diff", "status"], "ctl changes PLACE"),
    (&["run"], "ctl exec PLACE -- PROGRAM"),
    (&["ssh"], "ctl shell TARGET"),
    (&["job kill"], "ctl job stop JOB"),
    (&["targets list", "targets ls"], "ctl targets"),
];

/// For a mistake that other tools have taught, where clap's own advice would be none or wrong.
fn habit_hint(error: &clap::Error) -> Option<String> {
    let context = |kind| error.get(kind).map(ToString::to_string);
    let usage = context(ContextKind::Usage)?;
    match error.kind() {
        ErrorKind::InvalidSubcommand => {
            let word = context(ContextKind::InvalidSubcommand)?;
            // They follow "Usage: ctl".
            let parents = usage.split(' ').skip(2).take_while(|word| !word.starts_with(['[', '<']));
            let typed = parents.chain([&*word]).collect::<Vec<_>>().join(" ");
            let (_, command) = HABITS.iter().find(|(names, _)| names.contains(&&*typed))?;
            Some(format!("write `{command}`"))
        }
        ErrorKind::UnknownArgument if usage.contains("-- <") => context(ContextKind::InvalidArg)
            .filter(|word| !word.starts_with('-'))
            .map(|_| "name one place, then `--`, then what to run".into()),
        _ => None,
    }
}

pub(super) fn bad_arguments(error: &clap::Error) -> Error {
    let text = error.to_string();
    let invalid =
        Error::invalid(text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: "));
    match habit_hint(error) {
        Some(hint) => invalid.with_hint(hint),
        None => invalid,
    }
}
