//! All that a call has to say, within what a model's context can spare.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use anstream::adapter::StripBytes;
use parking_lot::Mutex;
use rmcp::model::{CallToolResult, ContentBlock, JsonObject};
use serde_json::{Value, json};

use super::Memory;
use super::tools::Facts;
use crate::Progress;
use crate::approval::Size;
use crate::cli::output::{base64, split_unfinished};

/// The bytes of text in one answer, which is about 10,000 tokens.
pub(in crate::cli) const BUDGET: usize = 40_000;
const SHOWN_HEAD: usize = 16_000;
const SHOWN_TAIL: usize = 8_000;

/// For all images of an answer. In base64 it is 5 MB, the most that models commonly take.
pub(in crate::cli) const MAX_IMAGE: usize = 3_750_000;

/// Of a longer text, this much of each end is kept for `read`.
const KEPT: usize = 2 << 20;

pub(in crate::cli) struct Transcript {
    pub(in crate::cli) memory: Rc<RefCell<Memory>>,
    pub(in crate::cli) progress: Arc<Mutex<Option<Progress>>>,
    text: Vec<u8>,
    /// How many bytes are missing after the first [`KEPT`].
    dropped: u64,
    images: Vec<ContentBlock>,
    wanted: Facts,
    facts: JsonObject,
    escapes: StripBytes,
    /// The start of a character whose rest has not been printed yet.
    unfinished: Vec<u8>,
    follows_return: bool,
}

impl Transcript {
    pub(super) fn new(memory: Rc<RefCell<Memory>>, wanted: Facts) -> Self {
        let (progress, text, dropped, images, facts, escapes, unfinished, follows_return) =
            Default::default();
        Self {
            memory,
            progress,
            text,
            dropped,
            images,
            wanted,
            facts,
            escapes,
            unfinished,
            follows_return,
        }
    }

    pub(in crate::cli) fn push(&mut self, bytes: &[u8]) {
        self.text.extend_from_slice(bytes);
        if self.text.len() > 3 * KEPT {
            self.dropped += self.text.drain(KEPT..self.text.len() - KEPT).len() as u64;
        }
    }

    /// Adds what a command has printed, without escape sequences. A line that it redraws gives a line
    /// for each state.
    pub(in crate::cli) fn push_printed(&mut self, bytes: &[u8]) {
        let mut bytes = [&std::mem::take(&mut self.unfinished), bytes].concat();
        self.unfinished = split_unfinished(&mut bytes);
        // Stripping would drop these without a trace.
        let spell = |chunk: std::str::Utf8Chunk| {
            format!("{}{}", chunk.valid().replace('\0', r"\0"), chunk.invalid().escape_ascii())
        };
        let text: String = bytes.utf8_chunks().map(spell).collect();
        let mut plain = Vec::with_capacity(text.len());
        for byte in self.escapes.strip_next(text.as_bytes()).flatten() {
            match (std::mem::replace(&mut self.follows_return, *byte == b'\r'), byte) {
                (true, b'\r' | b'\n') => {}
                (false, b'\r') => plain.push(b'\n'),
                _ => plain.push(*byte),
            }
        }
        self.push(&plain);
    }

    /// Adds a line of its own.
    pub(in crate::cli) fn line(&mut self, text: &str) {
        let unfinished = std::mem::take(&mut self.unfinished);
        self.text.extend(unfinished.escape_ascii());
        if self.text.last().is_some_and(|byte| *byte != b'\n') {
            self.push(b"\n");
        }
        self.push(text.as_bytes());
        self.push(b"\n");
    }

    pub(in crate::cli) fn image(&mut self, bytes: &[u8], media_type: &str) {
        self.images.push(ContentBlock::image(base64(bytes), media_type));
    }

    pub(in crate::cli) fn note_facts(&mut self, value: &Value) {
        for (name, _) in self.wanted {
            self.facts.extend(
                Some(&value[name])
                    .filter(|fact| !fact.is_null())
                    .map(|fact| (name.to_string(), fact.clone())),
            );
        }
    }

    /// Some clients show a model only the structured result, so that has the text too.
    pub(super) fn finish(&mut self, error: Option<Value>) -> CallToolResult {
        let text = self.bounded();
        let text = Some(text.trim_end_matches('\n'))
            .filter(|text| !text.is_empty())
            .unwrap_or("(nothing)");
        let content = [ContentBlock::text(text)].into_iter().chain(self.images.drain(..)).collect();
        let mut result = if error.is_some() {
            CallToolResult::error(content)
        } else {
            CallToolResult::success(content)
        };
        let fields =
            [("text".into(), json!(text))].into_iter().chain(std::mem::take(&mut self.facts));
        result.structured_content =
            Some(fields.chain(error.map(|error| ("error".into(), error))).collect());
        result
    }

    fn bounded(&mut self) -> String {
        if self.dropped > 0 {
            let gap = format!("\n[… {} are not kept …]\n", Size(self.dropped));
            self.text.splice(KEPT..KEPT, gap.into_bytes());
        }
        let all = String::from_utf8_lossy(&self.text).into_owned();
        if all.len() <= BUDGET {
            return all;
        }
        let head = &all[..all.floor_char_boundary(SHOWN_HEAD)];
        let head = &head[..head.rfind('\n').map_or(head.len(), |newline| newline + 1)];
        let tail = all[all.ceil_char_boundary(all.len() - SHOWN_TAIL)..].trim_end_matches('\n');
        let tail = tail.split_once('\n').map_or(tail, |(_, whole_lines)| whole_lines);
        let (first, last) =
            (head.matches('\n').count() + 1, all.lines().count() - tail.lines().count());
        let size = Size((all.len() - head.len() - tail.len()) as u64 + self.dropped);
        let (head, tail) = (head.trim_end_matches('\n').to_owned(), tail.to_owned());
        let id = self.memory.borrow_mut().keep_output(all);
        self.facts.insert("rest".into(), json!(id));
        let last = last.max(first);
        format!(
            "{head}\n[… cut: lines {first}-{last}, {size}; read {id} with offset {first} for them …]\n{tail}"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn printed_text_is_the_same_however_it_arrives() {
        let printed = "\x1b[1;31mé\x1b[0m\r\n\x1b]0;title\x071%\r2%\r\r\n\n\tend";
        for size in 1..printed.len() {
            let mut transcript = Transcript::new(Rc::default(), &[]);
            printed.as_bytes().chunks(size).for_each(|chunk| transcript.push_printed(chunk));
            assert_eq!(transcript.bounded(), "é\n1%\n2%\n\n\tend", "{size}");
        }
    }

    #[test]
    fn any_text_is_bounded_and_keeps_its_ends() {
        for piece in ["é".as_bytes(), b"line\n", b"\xff", b"\n"] {
            let mut transcript = Transcript::new(Rc::default(), &[]);
            transcript.push(b"first");
            (0..700).for_each(|_| transcript.push(&piece.repeat(10_000)));
            transcript.push(b"last");
            assert!(transcript.text.len() <= 3 * KEPT);
            let text = transcript.bounded();
            assert!(text.len() < BUDGET && text.starts_with("first") && text.ends_with("last"));
        }
    }
}
