//! What a model is told of how a call has ended.

use rmcp::model::CallToolResult;
use serde_json::json;

use super::Transcript;
use crate::cli::failure::{Role, describe_effect};
use crate::cli::output::{self, word};
use crate::{Code, Error, Location, Step};

const MAX_STEPS: usize = 20;

pub(super) fn conclude(
    transcript: &mut Transcript,
    error: Option<Error>,
    role: Role,
) -> CallToolResult {
    let Some(error) = error else { return transcript.finish(None) };
    if error.is_only_a_lost_answer() {
        transcript.line("done; only the details were lost with the connection");
        return transcript.finish(None);
    }
    let mut shown = discreet(&error);
    if let Some(plan) = error.plan() {
        let reason = |step: &Step| match step {
            Step::Review(review) => Some(review.reason.clone()).filter(|reason| !reason.is_empty()),
            Step::Trust(..) => Some("the project's ssh.json came from someone else".into()),
            step => step.has_concern().then(|| step.describe(Location::to_string)),
        };
        for reason in plan.steps().iter().filter_map(reason).take(MAX_STEPS) {
            transcript.line(&format!("needs approval: {reason}"));
        }
        let id = plan.id();
        shown = shown.with_hint(format!(
            "ask the user to run `ctl approve {id}` on a terminal, then make exactly this call again"
        ));
    }
    let (code, effect, hint) = (shown.code(), shown.effect(), shown.hint());
    // What has no path, such as a job, counts as being in the workspace.
    transcript.line(&format!(
        "error: {} [{}]",
        shown.to_string().trim_start_matches(".: "),
        word(code)
    ));
    transcript.line(&format!("effect: {}\nhint: {hint}", describe_effect(effect, role)));
    transcript.finish(Some(json!({ "code": code, "effect": effect })))
}

/// `error` without what it may say of hosts, users and keys. That goes to the user's log, on stderr.
pub(in crate::cli) fn discreet(error: &Error) -> Error {
    // Other settings can name hosts and accounts.
    let is_harmless = error.message().contains("upload_roots has")
        || error.location().is_some_and(|file| file.path().ends_with("deletion.json"));
    let message = match error.code() {
        Code::UnknownTarget if error.location().is_some() => "the target's host is not known",
        Code::InvalidConfig if !is_harmless => "the target's settings cannot be used",
        Code::Unreachable => "the target cannot be reached",
        Code::HostKeyUnknown => "the target's host key is not known yet",
        Code::HostKeyChanged => "the target's host key is not the one on record",
        Code::LoginFailed => "the target has refused the login",
        Code::SudoRefused => "sudo has refused the target's account",
        Code::ContainerUnavailable | Code::ContainerStopped | Code::ContainerChanged => {
            "the target's container cannot be entered"
        }
        Code::DeployFailed => "the helper cannot be started on the target",
        Code::ConnectionLost => "the connection was lost",
        _ => return error.clone(),
    };
    output::tell(output::ERROR, "error", &format!("{error}; {}", error.hint()));
    let hint = match error.code() {
        Code::ConnectionLost => error.hint(),
        _ => "ask the user to run `ctl doctor` for the target, which says why and what to do",
    };
    Error::new(error.code(), message).with_effect(error.effect()).with_hint(hint)
}
