//! Jobs and exits, as text and as JSON.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use serde_json::{Value, json};

use super::super::stat::time;
use super::Failure;
use crate::approval::Size;
use crate::cli::output::{Output, escape, set_text, set_words};
use crate::{Cause, Exit, Job, JobState};

pub(super) const HEADINGS: [&str; 5] = ["JOB", "STATE", "STATUS", "STARTED", "COMMAND"];

fn exit_word(exit: &Exit) -> &'static str {
    match exit.cause {
        None => "exited",
        Some(Cause::Stopped) => "stopped",
        Some(Cause::TimedOut) => "timed-out",
    }
}

fn state_word(state: &JobState) -> &'static str {
    match state {
        JobState::Running => "running",
        JobState::Orphaned => "orphaned",
        JobState::Ended(exit) => exit_word(exit),
        JobState::Lost => "lost",
        JobState::Elsewhere(_) => "elsewhere",
    }
}

pub(in crate::cli::commands) fn set_exit(value: &mut Value, exit: &Exit) {
    value["state"] = json!(exit_word(exit));
    value["status"] = json!(exit.status);
    value["signal"] = json!(exit.signal);
}

/// Where it stands, as the end of a sentence.
fn standing(job: &Job) -> String {
    match &job.state {
        JobState::Running => "is still running".into(),
        JobState::Orphaned => {
            "is still running, but has lost its keeper, so nothing more of it is recorded".into()
        }
        JobState::Lost => "is lost: it is gone, and how it ended was not recorded".into(),
        JobState::Elsewhere(_) => "was started on another machine, which shares this home".into(),
        JobState::Ended(Exit { status, signal, cause, .. }) => format!(
            "{} with status {status}{}{}",
            match cause {
                None => "exited",
                Some(Cause::Stopped) => "was stopped,",
                Some(Cause::TimedOut) => "timed out,",
            },
            signal.as_ref().map_or(String::new(), |signal| format!(" ({signal})")),
            if job.has_leftovers { "; processes that it started are still running" } else { "" },
        ),
    }
}

pub(in crate::cli::commands) fn sentence(job: &Job) -> String {
    format!("{} {}", job.id, standing(job))
}

/// On one line, whatever it holds.
fn command(job: &Job) -> String {
    let line = job.script.clone().unwrap_or_else(|| job.arguments.join(OsStr::new(" ")));
    escape(line.as_bytes(), "").into_owned()
}

pub(super) fn row(job: &Job) -> [String; 5] {
    let status =
        if let JobState::Ended(exit) = &job.state { exit.status.to_string() } else { "-".into() };
    [
        job.id.to_string(),
        state_word(&job.state).into(),
        status,
        format!("{:.0}", time(job.started)),
        command(job),
    ]
}

pub(super) fn json(job: &Job, output: &Output) -> Value {
    let mut value = json!({
        "id": job.id.to_string(),
        "name": job.id.name(),
        "state": state_word(&job.state),
        "status": null,
        "signal": null,
        "pid": job.pid,
        "identity": job.identity,
        "command": command(job),
        "place": output.place(&job.directory),
        "tty": job.has_terminal,
        "started": time(job.started).to_string(),
        "ended": job.ended.map(|ended| time(ended).to_string()),
        "output_bytes": job.output_bytes,
        "takes_input": job.takes_input,
        "leftovers": job.has_leftovers,
    });
    match &job.script {
        Some(script) => set_text(&mut value, "script", script.as_bytes()),
        None => set_words(&mut value, "arguments", &job.arguments),
    }
    match &job.state {
        JobState::Ended(exit) => set_exit(&mut value, exit),
        JobState::Elsewhere(host) => value["host"] = json!(host),
        _ => {}
    }
    value
}

/// With the place in its log to go on from.
pub(in crate::cli::commands) fn json_at(job: &Job, cursor: u64, output: &Output) -> Value {
    let mut value = json(job, output);
    value["cursor"] = json!(cursor);
    value
}

pub(super) fn describe(job: &Job, output: &mut Output) -> Result<(), Failure> {
    let state = match job.state {
        JobState::Running => "running".into(),
        JobState::Ended(_) => standing(job),
        _ => format!(
            "{}: it {}",
            state_word(&job.state),
            standing(job).trim_start_matches("is lost: it ")
        ),
    };
    let host = match &job.state {
        JobState::Elsewhere(host) if !output.is_for_model() => {
            Some(escape(host.as_bytes(), "").into_owned())
        }
        _ => None,
    };
    let rows = [
        ("id", Some(job.id.to_string())),
        ("state", Some(state)),
        ("host", host),
        ("command", Some(command(job))),
        ("directory", Some(escape(job.directory.path().as_os_str().as_bytes(), "").into_owned())),
        ("pid", Some(job.pid.to_string())),
        ("identity", job.identity.clone()),
        ("terminal", Some(if job.has_terminal { "yes" } else { "no" }.into())),
        ("started", Some(format!("{:.0}", time(job.started)))),
        ("ended", job.ended.map(|ended| format!("{:.0}", time(ended)))),
        ("output", Some(Size(job.output_bytes).to_string())),
    ];
    output.record(
        json(job, output),
        rows.into_iter().filter_map(|(label, value)| Some((label, value?))),
    )
}
