//! How a command ends.

use std::io;
use std::process::ExitCode;

use serde_json::json;

use super::output::{self, Output};
use crate::{Code, Effect, Error};

/// How a command that did not fail ends.
pub(super) enum Status {
    Done,
    NoMatch,
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> Self {
        Self::from(status as u8)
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

/// Says why a command failed and what it left. One that `changes` files prints only afterwards.
pub(super) fn report(failure: Failure, changes: bool, output: &mut Output) -> ExitCode {
    let error = match failure {
        // The reader has all that it wants.
        Failure::Output(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            return ExitCode::SUCCESS;
        }
        Failure::Output(error) => {
            let effect = if changes { Effect::Applied } else { Effect::NotApplied };
            Error::from(
                longreach_protocol::Error::io("write the output", error).with_effect(effect),
            )
        }
        Failure::Command(error) => error,
    };
    // With stdout gone, the message below is still worth having.
    let as_json = output.is_json() && report_json(&error, output).is_ok();
    if !as_json {
        output.flush().ok();
        report_text(&error);
    }
    ExitCode::from(match (error.code(), error.effect()) {
        (Code::ApprovalRequired | Code::Refused, Effect::NotApplied) => 3,
        (_, Effect::NotApplied) => 2,
        _ => 4,
    })
}

fn report_json(error: &Error, output: &mut Output) -> Result<(), Failure> {
    if let Some(plan) = error.plan() {
        let steps: Vec<_> = plan.steps().iter().map(|step| output.step_json(step)).collect();
        output.json(&json!({ "plan": { "id": plan.id(), "steps": steps } }))?;
    }
    let mut fields = output.remark_json(error);
    fields["effect"] = json!(error.effect());
    fields["hint"] = json!(error.hint());
    output.json(&json!({ "error": fields }))?;
    output.flush()
}

fn report_text(error: &Error) {
    if let Some(plan) = error.plan().filter(|_| error.code() == Code::ApprovalRequired) {
        output::tell_plan(plan);
    }
    let effect = match error.effect() {
        Effect::NotApplied => "nothing was changed",
        Effect::Applied => "the change itself was made",
        Effect::Partial => "part of the change was made",
        Effect::Unknown => "it is not known how much was changed",
    };
    output::tell(output::ERROR, "error", &format!("{error} [{}]", output::word(error.code())));
    output::tell(output::NOTE, "effect", &format!("{}: {effect}", output::word(error.effect())));
    output::tell(output::NOTE, "hint", error.hint());
}

/// Prints help or the version, or says what is wrong with the arguments.
pub(super) fn report_usage(error: &clap::Error) -> ExitCode {
    let wants_json = std::env::args_os()
        .take_while(|argument| argument != "--")
        .any(|argument| argument == "--json");
    if !error.use_stderr() || !wants_json {
        error.print().ok();
        return ExitCode::from(error.exit_code() as u8);
    }
    let text = error.to_string();
    let message = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
    report(Error::invalid(message).into(), false, &mut Output::new(true, false))
}
