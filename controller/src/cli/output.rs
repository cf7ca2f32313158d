//! Results on stdout, as text or JSON Lines, and everything else on stderr.

use std::borrow::Cow;
use std::ffi::OsString;
use std::fmt::Write as _;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::unix::ffi::OsStringExt;

use anstyle::{AnsiColor, Style};
use base64::Engine;
use serde_json::{Value, json};

use super::failure::Failure;
use crate::location::steers_terminal;
use crate::{Error, Location, Plan, Step};

pub(super) const ERROR: Style = AnsiColor::Red.on_default().bold();
pub(super) const NOTE: Style = Style::new().bold();

/// Stdout itself would flush at every line.
type Stdout = BufWriter<std::fs::File>;

pub(super) struct Output {
    stdout: Stdout,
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
            stdout: BufWriter::with_capacity(64 << 10, handle.into()),
            json,
            terminal,
            colour,
            plain_is_remote,
        }
    }

    pub(super) fn is_json(&self) -> bool {
        self.json
    }

    /// Whether a person reads the results.
    pub(super) fn is_for_person(&self) -> bool {
        self.terminal && !self.json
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
        if self.terminal || spelled.contains(&b'\n') {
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
        self.text(Style::new(), text.as_ref())?;
        self.bytes(b"\n")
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
        facts
            .into_iter()
            .try_for_each(|(label, fact)| self.result(Value::Null, format!("{label:<10} {fact}")))
    }

    /// Results, as values or in columns. Only a person gets the headings.
    pub(super) fn table<const N: usize>(
        &mut self,
        headings: [&str; N],
        mut rows: Vec<(Value, [String; N])>,
    ) -> Result<(), Failure> {
        if self.is_for_person() && !rows.is_empty() {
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
            self.result(value, cells.iter().zip(widths).map(pad).collect::<String>().trim_end())?;
        }
        Ok(())
    }

    /// Something about one place that did not stop the command.
    pub(super) fn note(&mut self, note: &Error) -> Result<(), Failure> {
        if self.json {
            return self.json(&json!({ "note": self.remark_json(note) }));
        }
        self.flush()?;
        tell(NOTE, "note", &note.to_string());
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
            Step::Delete(_) => json!({ "action": "delete" }),
            Step::Move(_, to) => json!({ "action": "move", "to": self.place(to) }),
            Step::Replace(_) => json!({ "action": "replace" }),
            Step::Trust(file, reason) => {
                json!({ "action": "trust", "place": self.place(file), "reason": reason })
            }
        };
        if let Some(removal) = step.removal() {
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
    output.flush()?;
    tell(
        NOTE,
        "note",
        &format!("cut after {}; there are more", plural(shown, "result", "results")),
    );
    Ok(())
}

/// Spells out control characters, but for those in `kept`, and bytes that are not UTF-8.
pub(super) fn escape<'a>(bytes: &'a [u8], kept: &str) -> Cow<'a, str> {
    let is_unsafe = |character: char| steers_terminal(character) && !kept.contains(character);
    if let Some(text) = str::from_utf8(bytes).ok().filter(|text| !text.contains(is_unsafe)) {
        return text.into();
    }
    let mut escaped = String::new();
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            if is_unsafe(character) {
                escaped.extend(character.escape_default())
            } else {
                escaped.push(character)
            }
        }
        write!(escaped, "{}", chunk.invalid().escape_ascii()).expect("writing to a string");
    }
    escaped.into()
}

/// A message for stderr.
pub(super) fn labelled(style: Style, label: &str, message: &str) -> String {
    let style = if has_colour(&io::stderr()) { style } else { Style::new() };
    format!("{style}{label}:{style:#} {}", escape(message.as_bytes(), "\n"))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_steers_a_terminal_gets_through() {
        let hostile = "a\x1b[2J\u{9b}\r\u{202e}\té"
            .as_bytes()
            .iter()
            .copied()
            .chain([0xff])
            .collect::<Vec<_>>();
        assert_eq!(escape(&hostile, "\t"), "a\\u{1b}[2J\\u{9b}\\r\\u{202e}\té\\xff");
    }
}
