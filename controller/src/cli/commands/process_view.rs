//! `search process:TEXT` and `read process:PLACE`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use serde_json::{Value, json};

use super::stat::time;
use super::{Context, Outcome, Status, target};
use crate::approval::Size;
use crate::cli::output::{self, Output, escape, set_text};
use crate::{Error, Place, Process};

pub(super) async fn search(
    text: &str,
    places: &[OsString],
    limit: Option<u64>,
    Context { client, output, .. }: &mut Context,
) -> Outcome {
    let mut found = Vec::new();
    for place in places.iter().map(Some).chain(places.is_empty().then_some(None)) {
        found.extend(client.processes(&target(place)?, text).await?);
    }
    let shown = limit.map_or(found.len(), |limit| found.len().min(limit as usize));
    for process in &found[..shown] {
        let line = format!("{}\t{}\t{}", place(process), user(process), command_line(process));
        output.result(to_json(process), line)?;
    }
    if shown < found.len() {
        output::report_cut(shown as u64, output)?;
    }
    if found.is_empty() && output.is_for_reader() {
        output.tell("no match", "no process has that PID, or that text in its command line")?;
    }
    Ok(if found.is_empty() { Status::NoMatch } else { Status::Done })
}

/// `text` is what follows `process:`: a place whose path is the PID.
pub(super) async fn read(
    text: &OsStr,
    identity: Option<&str>,
    Context { client, output, .. }: &mut Context,
) -> Result<(), super::Failure> {
    let machine = Place::parse(text)?;
    let pid = machine.path().to_str().and_then(|path| path.trim_start_matches('/').parse().ok());
    let pid = pid.ok_or_else(|| {
        Error::invalid(format!("{text:?} names no PID"))
            .with_hint("write process:ssh://TARGET/PID, or process:TARGET:PID")
    })?;
    print(&client.process(&machine, pid, identity).await?, output)
}

fn print(process: &Process, output: &mut Output) -> Result<(), super::Failure> {
    let path = |path: &Option<std::path::PathBuf>| {
        path.as_ref()
            .map_or("unknown".into(), |path| escape(path.as_os_str().as_bytes(), "").into_owned())
    };
    let rows = [
        ("place", place(process)),
        ("pid", process.pid.to_string()),
        ("parent", process.parent.to_string()),
        ("user", user(process)),
        ("command", command_line(process)),
        ("executable", path(&process.executable)),
        ("cwd", path(&process.directory)),
        ("state", state(process)),
        ("started", format!("{:.0}", time(process.started))),
        ("memory", Size(process.resident_bytes).to_string()),
        ("identity", process.identity.clone()),
    ];
    output.record(to_json(process), rows)
}

fn place(process: &Process) -> String {
    process.target.as_ref().map_or(format!("process:local:{}", process.pid), |target| {
        format!("process:ssh://{target}/{}", process.pid)
    })
}

fn user(process: &Process) -> String {
    process.user.clone().unwrap_or(process.uid.to_string())
}

/// On one line, whatever it holds. A process without one goes by its name, as in `ps`.
fn command_line(process: &Process) -> String {
    let line = if process.arguments.is_empty() {
        format!("[{}]", process.name).into()
    } else {
        process.arguments.join(OsStr::new(" "))
    };
    escape(line.as_bytes(), "").into_owned()
}

fn state(process: &Process) -> String {
    match process.state {
        'R' => "running",
        'S' => "sleeping",
        'D' => "waiting",
        'T' | 't' => "stopped",
        'Z' => "zombie",
        'I' => "idle",
        other => return other.into(),
    }
    .into()
}

fn to_json(process: &Process) -> Value {
    let mut value = json!({
        "place": place(process),
        "pid": process.pid,
        "identity": process.identity,
        "parent": process.parent,
        "uid": process.uid,
        "user": process.user,
        "name": process.name,
        "state": state(process),
        "started": time(process.started).to_string(),
        "memory": process.resident_bytes,
        "command": command_line(process),
    });
    output::set_words(&mut value, "arguments", &process.arguments);
    for (name, path) in [("executable", &process.executable), ("cwd", &process.directory)] {
        match path {
            Some(path) => set_text(&mut value, name, path.as_os_str().as_bytes()),
            None => value[name] = Value::Null,
        }
    }
    value
}
