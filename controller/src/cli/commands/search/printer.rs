//! Search results for a script, as JSON, or for a reader.

use std::fmt::NumBuffer;
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;

use anstyle::{AnsiColor, Style};
use serde_json::json;

use crate::cli::failure::Failure;
use crate::cli::output::{Output, set_text};
use crate::{Line, Location, Report, SearchItem, SearchOptions};

const PLACE: Style = AnsiColor::Magenta.on_default();
const NUMBER: Style = AnsiColor::Green.on_default();
const MATCH: Style = AnsiColor::Red.on_default().bold();
const OMISSION: Style = Style::new().dimmed();

/// A reader sees this many bytes of a longer line, around its first match.
const WINDOW: usize = 400;

pub(super) struct Printer {
    report: Report,
    has_context: bool,
    null: bool,
    /// The current file, and its place as this output spells it.
    file: Option<(Location, Vec<u8>)>,
    /// The number of the last line that was printed, or `None` if it was another file's.
    previous: Option<u64>,
    has_printed: bool,
}

impl Printer {
    pub(super) fn new(options: &SearchOptions, null: bool) -> Self {
        let has_context = options.before > 0 || options.after > 0;
        Self {
            report: options.report,
            has_context,
            null,
            file: None,
            previous: None,
            has_printed: false,
        }
    }

    pub(super) fn print(&mut self, item: SearchItem, output: &mut Output) -> Result<(), Failure> {
        match item {
            SearchItem::Note(note) => output.note(&note),
            SearchItem::File(location) => self.start_file(location, output),
            SearchItem::Version(_) => Ok(()),
            item if output.is_json() => self.print_json(Some(item), output),
            SearchItem::Match { .. } => Ok(()),
            SearchItem::Count(count) => self
                .place(b":", output)
                .and_then(|()| output.bytes(format!("{count}\n").as_bytes())),
            SearchItem::Line(line) => self.line(&line, output),
            SearchItem::Binary => {
                let file = self
                    .file
                    .as_ref()
                    .map(|(location, _)| location.to_string())
                    .unwrap_or_default();
                output.tell(
                    "note",
                    &format!("{file}: matches, but is binary, so no more of it is shown"),
                )?;
                Ok(())
            }
        }
    }

    fn start_file(&mut self, location: Location, output: &mut Output) -> Result<(), Failure> {
        let spelled = match () {
            _ if output.is_json() => output.place(&location).into_bytes(),
            _ if self.null => location.place().to_os_string().into_vec(),
            _ => output.spell(&location),
        };
        (self.file, self.previous) = (Some((location, spelled)), None);
        match self.report {
            Report::Name if output.is_json() => self.print_json(None, output),
            Report::Name => self.place(b"\n", output),
            Report::Lines | Report::Count => Ok(()),
        }
    }

    fn spelled(&self) -> &[u8] {
        self.file.as_ref().map_or(&[], |(_, spelled)| spelled)
    }

    fn place(&self, separator: &[u8], output: &mut Output) -> Result<(), Failure> {
        output.text(PLACE, self.spelled())?;
        output.bytes(if self.null { b"\0" } else { separator })
    }

    fn print_json(&self, item: Option<SearchItem>, output: &mut Output) -> Result<(), Failure> {
        let mut value = json!({ "place": String::from_utf8_lossy(self.spelled()) });
        match item {
            Some(SearchItem::Line(Line { number, text, is_match, spans })) => {
                value["line"] = json!(number);
                set_text(&mut value, "text", &text);
                match is_match {
                    true => {
                        value["spans"] =
                            spans.iter().map(|span| json!([span.start, span.end])).collect()
                    }
                    false => value["context"] = json!(true),
                }
            }
            Some(SearchItem::Match { lines, bytes }) => {
                value["match"] = json!({ "line": lines.start(), "end_line": lines.end(), "start": bytes.start, "end": bytes.end })
            }
            Some(SearchItem::Count(count)) => value["count"] = json!(count),
            Some(SearchItem::Binary) => value["binary"] = json!(true),
            _ => {}
        }
        output.json(&value)
    }

    fn line(&mut self, line: &Line, output: &mut Output) -> Result<(), Failure> {
        let previous = self.previous.replace(line.number);
        let has_printed = std::mem::replace(&mut self.has_printed, true);
        let separator: &[u8] = if line.is_match { b":" } else { b"-" };
        if output.is_for_reader() && previous.is_none() {
            output.bytes(if has_printed { b"\n" } else { b"" })?;
            self.place(b"\n", output)?;
        } else if self.has_context && has_printed && previous != line.number.checked_sub(1) {
            output.bytes(b"--\n")?;
        }
        if !output.is_for_reader() {
            self.place(separator, output)?;
        }
        output.text(NUMBER, line.number.format_into(&mut NumBuffer::new()).as_bytes())?;
        output.bytes(separator)?;
        if output.is_for_reader() {
            highlight(line, output)?
        } else {
            output.bytes(&line.text)?
        }
        output.bytes(b"\n")
    }
}

fn highlight(line: &Line, output: &mut Output) -> Result<(), Failure> {
    let text = line.text.trim_suffix(b"\r");
    let shown = window(text, line.spans.first().map_or(0, |span| span.start));
    let omitted =
        |count: usize| if count > 0 { format!("[… {count} bytes]") } else { String::new() };
    output.text(OMISSION, omitted(shown.start).as_bytes())?;
    let mut position = shown.start;
    for span in &line.spans {
        let start = span.start.clamp(position, shown.end);
        let end = span.end.clamp(start, shown.end);
        output.text(Style::new(), &text[position..start])?;
        output.text(MATCH, &text[start..end])?;
        position = end;
    }
    output.text(Style::new(), &text[position..shown.end])?;
    output.text(OMISSION, omitted(text.len() - shown.end).as_bytes())
}

/// The part of `text` to show for a match at `focus`. It splits no character.
fn window(text: &[u8], focus: usize) -> Range<usize> {
    let is_boundary = |index: &usize| text.get(*index).is_none_or(|byte| byte & 0xc0 != 0x80);
    let boundary = |index: usize| (index..index + 4).find(is_boundary).unwrap_or(index);
    let start = focus.saturating_sub(WINDOW / 4).min(text.len().saturating_sub(WINDOW));
    (if start > 0 { boundary(start) } else { 0 })..boundary((start + WINDOW).min(text.len()))
}
