//! What the debugger prints.

use serde_json::{Value, json};

use crate::approval::Size;
use crate::cli::failure::Failure;
use crate::cli::output::{Output, set_text};
use crate::{BreakpointState, DebugReport, DebugState, Frame, Stack, Stop, Variable};

/// Of a line of source.
const MAX_LINE: usize = 400;

pub(super) fn report(report: &DebugReport, output: &mut Output) -> Result<(), Failure> {
    breakpoints(&report.breakpoints, output)?;
    let (mut value, sentence) = match &report.state {
        DebugState::Running => (
            json!({ "state": "running" }),
            "running; `ctl debug wait` waits for it to stop, and `ctl debug pause` stops it".into(),
        ),
        DebugState::Ended(status) => (
            json!({ "state": "ended", "status": status }),
            status.map_or("ended".into(), |status| format!("ended with status {status}")),
        ),
        DebugState::Stopped(stop) => stopped(stop, output),
    };
    if output.is_json() {
        set_text(&mut value, "output", &report.output);
        value["dropped"] = json!(report.dropped);
        return output.json(&value);
    }
    if report.dropped > 0 {
        output.tell("note", &format!("{} of earlier output are left out", Size(report.dropped)))?;
    }
    match output.transcript() {
        Some(transcript) => transcript.push_printed(&report.output),
        None => output.bytes(&report.output)?,
    }
    output.bytes(if report.output.last().is_some_and(|last| *last != b'\n') {
        b"\n"
    } else {
        b""
    })?;
    output.result(value, sentence)?;
    if let DebugState::Stopped(stop) = &report.state {
        let current = stop.frame.as_ref().and_then(|frame| Some(frame.source.as_ref()?.1));
        for (number, text) in &stop.source {
            let mark = if Some(*number) == current { '>' } else { ' ' };
            output.result(
                Value::Null,
                [format!("{mark} {number:>4}  ").as_bytes(), &text[..text.len().min(MAX_LINE)]]
                    .concat()
                    .trim_ascii_end(),
            )?;
        }
    }
    Ok(())
}

fn stopped(
    Stop { reason, description, thread, frame, source }: &Stop,
    output: &Output,
) -> (Value, String) {
    let (mut value, place) =
        frame.as_ref().map_or((json!({}), String::new()), |frame| describe(frame, output));
    let source = source.iter().map(|(number, text)| {
        let mut line = json!({ "line": number });
        set_text(&mut line, "text", text);
        line
    });
    for (name, fact) in [
        ("state", json!("stopped")),
        ("reason", json!(reason)),
        ("description", json!(description)),
        ("thread", json!(thread)),
        ("source", source.collect()),
    ] {
        value[name] = fact;
    }
    let depth = frame
        .as_ref()
        .filter(|frame| frame.number > 0)
        .map_or(String::new(), |frame| format!(", frame {}", frame.number));
    let why = if description.is_empty() {
        reason.clone()
    } else if description.contains(reason) {
        description.clone()
    } else {
        format!("{reason}: {description}")
    };
    (value, format!("stopped in {place}{depth} ({why}), thread {thread}"))
}

fn describe(Frame { number, function, source }: &Frame, output: &Output) -> (Value, String) {
    let (place, line) = source.as_ref().map(|(file, line)| (output.place(file), line)).unzip();
    let at = source.as_ref().map(|(file, line)| format!(" at {file}:{line}")).unwrap_or_default();
    (
        json!({ "frame": number, "function": function, "place": place, "line": line }),
        format!("{function}{at}"),
    )
}

pub(super) fn breakpoints(
    breakpoints: &[BreakpointState],
    output: &mut Output,
) -> Result<(), Failure> {
    for BreakpointState { file, line, is_verified, message } in breakpoints {
        let place = output.place(file);
        let value =
            json!({ "place": place, "line": line, "verified": is_verified, "message": message });
        let doubt = match (is_verified, message) {
            (true, None) => String::new(),
            (true, Some(message)) => format!(" ({message})"),
            (false, None) => " (pending: no code that is loaded has that line)".into(),
            (false, Some(message)) => format!(" (pending: {message})"),
        };
        output.result(
            json!({ "breakpoint": value }),
            format!("breakpoint at {file}:{line}{doubt}"),
        )?;
    }
    Ok(())
}

pub(super) fn stack(
    Stack { frames, cut, threads }: &Stack,
    output: &mut Output,
) -> Result<(), Failure> {
    for frame in frames {
        let (value, text) = describe(frame, output);
        output.result(value, format!("{:<3} {text}", frame.number))?;
    }
    if *cut {
        crate::cli::output::report_cut(frames.len() as u64, output)?;
    }
    let mut others = threads.iter().filter(|_| threads.len() > 1);
    others.try_for_each(|(id, name)| {
        output.result(json!({ "thread": id, "name": name }), format!("thread {id}: {name}"))
    })
}

pub(super) fn variables(variables: &[Variable], output: &mut Output) -> Result<(), Failure> {
    variables.iter().try_for_each(|Variable { name, value, kind, reference }| {
        let parts = [
            kind.as_ref().map(|kind| format!(": {kind}")),
            (!value.is_empty()).then(|| format!(" = {value}")),
            reference.map(|reference| format!("  #{reference}")),
        ];
        let text = parts.into_iter().flatten().fold(name.clone(), |text, part| text + &part);
        output.result(
            json!({ "name": name, "value": value, "type": kind, "reference": reference }),
            text,
        )
    })
}
