//! Results on stdout, as text or JSON Lines, and everything else on stderr. For a model, all goes
//! into one transcript.

use std::ffi::OsString;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::unix::ffi::OsStringExt;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use base64::Engine;
use serde_json::{Value, json};

use super::failure::Failure;
use super::mcp::{Transcript, discreet};
pub(super) use crate::printable::escape;
use crate::{Error, Location, Plan, Review, Step};

pub(super) const ERROR: Style = AnsiColor::Red.on_default().bold();
pub(super) const NOTE: Style = Style::new().bold();

/// MCP clients commonly give up on a call after a minute.
const MODEL_PATIENCE: Duration = Duration::from_secs(30);

enum Sink {
    /// Stdout itself would flush at every line.
    Stdout(BufWriter<std::fs::File>),
    Model(Box<Transcript>),
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Stdout(stdout) => stdout.write_all(bytes)?,
            Self::Model(transcript) => transcript.push(bytes),
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        if let Self::Stdout(stdout) = self { stdout.flush() } else { Ok(()) }
    }
}

pub(super) struct Output {
    stdout: Sink,
    json: bool,
    terminal: bool,
    colour: bool,
    /// `--at` is in force, so a plain path does not mean this machine.
    plain_is_remote: bool,
}

fn has_colour(stream: &impl IsTerminal) -> bool {
    let variable = |name| std::env::var_os(name).unwrap_or_default();
    stream.is_terminal() && variable("NO_COLOR").is_empty() && variable("TERM") != "dumb"
}

impl Output {
    pub(super) fn new(json: bool, plain_is_remote: bool) -> Self {
        let stdout = io::stdout();
        let handle = std::os::fd::AsFd::as_fd(&stdout)
            .try_clone_to_owned()
            .expect("a descriptor for stdout");
        let (terminal, colour) = (stdout.is_terminal(), has_colour(&stdout));
        Self {
            stdout: Sink::Stdout(BufWriter::with_capacity(64 << 10, handle.into())),
            json,
            terminal,
            colour,
            plain_is_remote,
        }
    }

    pub(super) fn is_json(&self) -> bool {
        self.json
    }

    pub(super) fn for_model(transcript: Transcript) -> Self {
        let stdout = Sink::Model(Box::new(transcript));
        Self { stdout, json: false, terminal: false, colour: false, plain_is_remote: true }
    }

    pub(super) fn is_for_model(&self) -> bool {
        matches!(self.stdout, Sink::Model(_))
    }

    pub(super) fn transcript(&mut self) -> Option<&mut Transcript> {
        if let Sink::Model(transcript) = &mut self.stdout { Some(transcript) } else { None }
    }

    /// Whether a person or a model reads the results, and not a script.
    pub(super) fn is_for_reader(&self) -> bool {
        (self.terminal && !self.json) || self.is_for_model()
    }

    /// How long to wait where the caller has not said. A model cannot press Ctrl-C.
    pub(super) fn patience(&self) -> Option<Duration> {
        self.is_for_model().then_some(MODEL_PATIENCE)
    }

    pub(super) fn bytes(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        Ok(self.stdout.write_all(bytes)?)
    }

    /// Text from a target. A terminal gets none of its control characters.
    pub(super) fn text(&mut self, style: Style, text: &[u8]) -> Result<(), Failure> {
        match (self.terminal, self.colour) {
            _ if text.is_empty() => Ok(()),
            (false, _) => self.bytes(text),
            (true, false) => self.bytes(escape(text, "\t").as_bytes()),
            (true, true) => Ok(write!(self.stdout, "{style}{}{style:#}", escape(text, "\t"))?),
        }
    }

    /// A place as the user spelled it, or as a URL where that would not read back from a line.
    pub(super) fn spell(&self, location: &Location) -> Vec<u8> {
        let spelled = location.place().to_os_string().into_vec();
        if self.terminal || self.is_for_model() || memchr::memchr(b'\n', &spelled).is_some() {
            location.to_string().into_bytes()
        } else {
            spelled
        }
    }

    pub(super) fn json(&mut self, value: &Value) -> Result<(), Failure> {
        serde_json::to_writer(&mut self.stdout, value).map_err(io::Error::from)?;
        self.bytes(b"\n")
    }

    /// One result, as `value` or as a line of `text`.
    pub(super) fn result(&mut self, value: Value, text: impl AsRef<[u8]>) -> Result<(), Failure> {
        if self.json {
            return self.json(&value);
        }
        self.facts(&value);
        self.text(Style::new(), text.as_ref())?;
        self.bytes(b"\n")
    }

    /// Gives a model those fields of `value` that its tool names.
    pub(super) fn facts(&mut self, value: &Value) {
        self.transcript().into_iter().for_each(|transcript| transcript.note_facts(value));
    }

    /// One result, as `value` or as a line for each labelled fact.
    pub(super) fn record<'a>(
        &mut self,
        value: Value,
        facts: impl IntoIterator<Item = (&'a str, String)>,
    ) -> Result<(), Failure> {
        if self.json {
            return self.json(&value);
        }
        self.facts(&value);
        facts
            .into_iter()
            .try_for_each(|(label, fact)| self.result(Value::Null, format!("{label:<10} {fact}")))
    }

    /// Results, as values or in columns. Only a reader gets the headings.
    pub(super) fn table<const N: usize>(
        &mut self,
        headings: [&str; N],
        mut rows: Vec<(Value, [String; N])>,
    ) -> Result<(), Failure> {
        if self.is_for_reader() && !rows.is_empty() {
            rows.insert(0, (Value::Null, headings.map(Into::into)));
        }
        let widths: [usize; N] = std::array::from_fn(|column| {
            rows.iter().map(|(_, cells)| cells[column].chars().count()).max().unwrap_or(0)
        });
        for (value, cells) in rows {
            // Not the formatter's own padding, which panics at a width of over 65,535.
            let pad = |(cell, width): (&String, usize)| {
                format!("{cell}{}", " ".repeat(width + 2 - cell.chars().count()))
            };
            let value = if self.json { value } else { Value::Null };
            self.result(value, cells.iter().zip(widths).map(pad).collect::<String>().trim_end())?;
        }
        Ok(())
    }

    /// Something about one place that did not stop the command.
    pub(super) fn note(&mut self, note: &Error) -> Result<(), Failure> {
        if self.json {
            return self.json(&json!({ "note": self.remark_json(note) }));
        }
        let note = if self.is_for_model() { &discreet(note) } else { note };
        self.tell("note", &note.to_string())
    }

    /// A remark that is no result.
    pub(super) fn tell(&mut self, label: &str, message: &str) -> Result<(), Failure> {
        self.flush()?;
        match self.transcript() {
            Some(transcript) => transcript.line(&format!("{label}: {message}")),
            None => tell(NOTE, label, message),
        }
        Ok(())
    }

    pub(super) fn flush(&mut self) -> Result<(), Failure> {
        Ok(self.stdout.flush()?)
    }

    /// A place in its canonical form: a URL, or for this machine its absolute path.
    pub(super) fn place(&self, location: &Location) -> String {
        let plain = location
            .path()
            .to_str()
            .filter(|_| location.target().is_none() && !self.plain_is_remote);
        plain.map_or_else(|| location.url(), str::to_owned)
    }

    pub(super) fn remark_json(&self, remark: &Error) -> Value {
        json!({ "code": remark.code(), "message": remark.message(), "place": remark.location().map(|location| self.place(location)) })
    }

    pub(super) fn step_json(&self, step: &Step) -> Value {
        let mut value = match step {
            Step::Move(_, to) => json!({ "action": "move", "to": self.place(to) }),
            Step::Trust(file, reason) => {
                json!({ "action": "trust", "place": self.place(file), "reason": reason })
            }
            Step::Review(review) => {
                let Review { operation, target, directory, places, payload, reason, risks, phrase } =
                    &**review;
                let mut value = json!({
                    "action": "review", "operation": operation, "target": target, "directory": self.place(directory),
                    "places": places, "reason": reason, "risks": risks, "phrase": phrase,
                });
                set_text(&mut value, "payload", payload);
                value
            }
            _ => json!({}),
        };
        if let Some((action, removal)) = step.action() {
            value["action"] = json!(action);
            value["place"] = json!(self.place(&removal.location));
            value["kind"] = json!(removal.kind);
            value["entries"] = json!(removal.entries);
            value["bytes"] = json!(removal.bytes);
            value["concern"] = json!(removal.concern);
        }
        value
    }
}

/// Puts `bytes` in the field `name` if they are UTF-8, and else as base64 in `name_base64`.
pub(super) fn set_text(object: &mut Value, name: &str, bytes: &[u8]) {
    match str::from_utf8(bytes) {
        Ok(text) => object[name] = json!(text),
        Err(_) => object[format!("{name}_base64")] = json!(base64(bytes)),
    }
}

/// As [`set_text`], for a list.
pub(super) fn set_words(object: &mut Value, name: &str, words: &[OsString]) {
    match words.iter().map(|word| word.to_str()).collect::<Option<Vec<_>>>() {
        Some(words) => object[name] = json!(words),
        None => {
            object[format!("{name}_base64")] =
                words.iter().map(|word| base64(word.as_encoded_bytes())).collect()
        }
    }
}

/// Takes off the start of a character whose rest has yet to come.
pub(super) fn split_unfinished(bytes: &mut Vec<u8>) -> Vec<u8> {
    let is_unfinished = |start: &usize| {
        str::from_utf8(&bytes[*start..])
            .is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    let start = (bytes.len().saturating_sub(3)..bytes.len()).find(is_unfinished);
    bytes.split_off(start.unwrap_or(bytes.len()))
}

pub(super) fn base64(bytes: &[u8]) -> String {
    base64::engine::general_purpose::STANDARD.encode(bytes)
}

/// What a value such as a code or a state is called in JSON.
pub(super) fn word(value: impl serde::Serialize) -> String {
    json!(value).as_str().unwrap_or_default().to_owned()
}

/// Says that `--limit` has held back results.
pub(super) fn report_cut(shown: u64, output: &mut Output) -> Result<(), Failure> {
    if output.is_json() {
        return output.json(&json!({ "cut": { "limit": shown } }));
    }
    output
        .tell("note", &format!("cut after {}; there are more", plural(shown, "result", "results")))
}

/// A message for stderr.
pub(super) fn labelled(style: Style, label: &str, message: &str) -> String {
    let style = if has_colour(&io::stderr()) { style } else { Style::new() };
    format!("{style}{label}:{style:#} {}", escape(message.as_bytes(), "\n\t"))
}

pub(super) fn tell(style: Style, label: &str, message: &str) {
    // There is nowhere to report a failure of stderr.
    writeln!(io::stderr(), "{}", labelled(style, label, message)).ok();
}

pub(super) fn tell_plan(plan: &Plan) {
    plan.steps().iter().for_each(|step| tell(NOTE, "plan", &step.describe(Location::to_string)));
}

/// `count` with the right form of a noun.
pub(super) fn plural(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
