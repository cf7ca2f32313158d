use std::ffi::OsString;

use serde_json::json;

use super::{Context, Failure, Outcome, Status, working_directory};
use crate::approval::Size;
use crate::cli::mcp::discreet;
use crate::cli::output::{Output, escape, plural, word};
use crate::{Capacity, Finding, Stage, System, Tool};

/// Check each step of the way to a place, and list its machine's tools
///
/// A check that fails comes with the next step. Like any command, this caches the helper on the
/// target. It changes nothing else, unless --apply says so.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ctl doctor vps\n  ctl doctor vps:/srv/app --apply")]
pub(in crate::cli) struct Doctor {
    /// The workspace, or just the target [default: that of --at]
    place: Option<OsString>,

    /// Create the workspace if it is missing
    #[arg(long)]
    pub(super) apply: bool,
}

impl Doctor {
    pub(super) async fn run(self, Context { client, output, .. }: &mut Context) -> Outcome {
        let diagnosis =
            client.doctor(&working_directory(self.place.as_ref(), client)?, self.apply).await?;
        diagnosis
            .checks
            .iter()
            .try_for_each(|(stage, finding)| print_check(*stage, finding, output))?;
        if let Some((system, round_trip)) = diagnosis.system.as_ref().zip(diagnosis.round_trip) {
            print_system(system, round_trip.as_secs_f64() * 1000.0, output)?;
        }
        diagnosis.tools.iter().try_for_each(|tool| print_tool(tool, output))?;
        diagnosis.notes.iter().try_for_each(|note| output.note(note))?;
        match diagnosis.failure() {
            Some(error) => Err(error.clone().after_changes(diagnosis.created_workspace).into()),
            None => Ok(Status::Done),
        }
    }
}

fn line(name: &str, status: &str, detail: &str) -> String {
    format!("{name:<13} {status:<13} {}", escape(detail.as_bytes(), "")).trim_end().into()
}

fn print_check(stage: Stage, finding: &Finding, output: &mut Output) -> Result<(), Failure> {
    let finding = &match finding {
        Finding::Passed(_) if output.is_for_model() && stage < Stage::Workspace => {
            Finding::Passed(String::new())
        }
        Finding::Failed(error) if output.is_for_model() => Finding::Failed(discreet(error)),
        finding => finding.clone(),
    };
    let (status, detail) = match finding {
        Finding::Passed(detail) => ("ok", &**detail),
        Finding::Failed(error) => ("failed", error.message()),
        Finding::Skipped => ("skipped", ""),
    };
    let mut value = json!({ "check": stage, "status": status, "detail": detail });
    if let Finding::Failed(error) = finding {
        (value["code"], value["hint"]) = (json!(error.code()), json!(error.hint()));
    }
    output.result(value, line(&word(stage), status, detail))
}

fn print_system(system: &System, milliseconds: f64, output: &mut Output) -> Result<(), Failure> {
    if output.is_json() {
        let mut value = json!(system);
        value["round_trip_ms"] = json!((milliseconds * 1000.0).round() / 1000.0);
        return output.json(&json!({ "system": value }));
    }
    let System { os, kernel, architecture, cpu, cores, memory, disk } = system.clone();
    let known =
        |facts: &[Option<String>]| facts.iter().flatten().cloned().collect::<Vec<_>>().join(", ");
    let room = |capacity: Option<Capacity>| {
        capacity.map_or("unknown".into(), |room| {
            format!("{} free of {}", Size(room.available), Size(room.total))
        })
    };
    let rows = [
        ("round trip", format!("{milliseconds:.1} ms")),
        ("os", known(&[os, Some(kernel)])),
        (
            "cpu",
            known(&[cpu, Some(architecture), cores.map(|cores| plural(cores, "core", "cores"))]),
        ),
        ("memory", room(memory)),
        ("disk", room(disk)),
    ];
    output.bytes(b"\n")?;
    rows.iter()
        .try_for_each(|(label, value)| output.result(json!(null), line(label, value, "")))?;
    output.bytes(b"\n")
}

fn print_tool(
    Tool { name, path, version, details, .. }: &Tool,
    output: &mut Output,
) -> Result<(), Failure> {
    let status = if path.is_some() { "installed" } else { "not_detected" };
    let path = path.as_ref().map(|path| path.to_string_lossy().into_owned());
    let facts: Vec<_> = version.iter().chain(details).chain(&path).cloned().collect();
    let value = json!({ "tool": name, "status": status, "version": version, "path": path, "details": details });
    output.result(value, line(name, status, &facts.join("  ")))
}
