//! Searches inside files.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;

use grep::matcher::Matcher;
use grep::regex::RegexMatcher;
use grep::searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use longreach_protocol::ops::{Report, SearchEvent, SearchOptions, Version};
use longreach_protocol::{Error, Result};

use super::opener::Opener;
use super::results::ResultWriter;
use super::walk::{Candidate, Walk};
use crate::read::snapshot;

/// A file with a longer line, counting its context, becomes a note.
const MAX_LINE: usize = 128 << 20;

pub(super) trait LineMatcher: Matcher + Clone + Send + Sync {
    /// Where in a matching line its first matches are.
    fn spans(&self, line: &[u8]) -> Vec<(u32, u32)>;
}

impl LineMatcher for RegexMatcher {
    fn spans(&self, line: &[u8]) -> Vec<(u32, u32)> {
        let mut spans = Vec::new();
        let collect = |found: grep::matcher::Match| {
            spans.push((found.start() as u32, found.end() as u32));
            spans.len() < SearchOptions::MAX_SPANS
        };
        self.find_iter(line, collect).expect("a regex matcher has no errors");
        spans
    }
}

/// The line that has the offset `at`, without its newline.
pub(super) fn line_around(text: &[u8], at: usize) -> Range<usize> {
    let start = memchr::memrchr(b'\n', &text[..at]).map_or(0, |newline| newline + 1);
    start..memchr::memchr(b'\n', &text[at..]).map_or(text.len(), |length| at + length)
}

pub(super) fn search(walk: &Walk, matcher: &impl LineMatcher) -> Result<()> {
    let options = walk.options;
    let mut builder = SearcherBuilder::new();
    builder.heap_limit(Some(MAX_LINE)).line_number(options.report == Report::Lines);
    if options.report == Report::Lines {
        builder.before_context(options.before).after_context(options.after);
    }
    walk.run(|| {
        // A matcher of its own keeps the thread out of the others' scratch space.
        let (mut searcher, matcher, mut writer) =
            (builder.build(), matcher.clone(), walk.results.writer());
        let mut opener = Opener::default();
        move |file: Candidate| {
            let (path, writer) = (file.path, &mut writer);
            let mut sink = FileSink {
                walk,
                file,
                matcher: &matcher,
                writer,
                started: false,
                matches: 0,
                binary: false,
            };
            let searched = sink.search(&mut searcher, &mut opener);
            sink.writer.count_file();
            sink.writer.end_file();
            if let Err(error) = searched {
                walk.results.note(Error::io("read it", error).at(path));
            }
        }
    });
    Ok(())
}

/// What is left of a file. It ends early once the search is cancelled, however large it is.
struct Rest<'a>(Option<File>, &'a Walk<'a>);

impl Read for Rest<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.0 {
            Some(file) if !self.1.results.is_abandoned() => file.read(buffer),
            _ => Ok(0),
        }
    }
}

struct FileSink<'a, 'w, M> {
    walk: &'a Walk<'a>,
    file: Candidate<'a>,
    matcher: &'a M,
    writer: &'a mut ResultWriter<'w>,
    started: bool,
    matches: u64,
    binary: bool,
}

impl<M: LineMatcher> FileSink<'_, '_, M> {
    fn search(&mut self, searcher: &mut Searcher, opener: &mut Opener) -> io::Result<()> {
        let named = self.file.is_named();
        let whole = match opener.open(self.file.path)? {
            // Most files. In one piece, lines are counted only up to a match.
            (text, None) if memchr::memchr(0, text).is_none() => {
                searcher.set_binary_detection(BinaryDetection::none());
                searcher.search_slice(self.matcher, text, &mut *self)?;
                Some(text)
            }
            (start, rest) => {
                // As in ripgrep: a binary file that was only come across is dropped at its first NUL.
                let detection =
                    if named { BinaryDetection::convert(0) } else { BinaryDetection::quit(0) };
                searcher.set_binary_detection(detection);
                searcher.search_reader(
                    self.matcher,
                    start.chain(Rest(rest, self.walk)),
                    &mut *self,
                )?;
                None
            }
        };

        match self.walk.options.report {
            _ if self.matches == 0 => self.writer.retract_file(),
            Report::Lines if self.binary => {
                self.start();
                self.writer.push(SearchEvent::Binary, b"");
            }
            Report::Lines if self.walk.options.versions => self.version(whole)?,
            Report::Lines => {}
            _ if (self.binary && !named) || !self.writer.claim() => {}
            Report::Name => self.start(),
            Report::Count => {
                self.start();
                self.writer.push(SearchEvent::Count(self.matches), b"");
            }
        }
        Ok(())
    }

    fn version(&mut self, whole: Option<&[u8]>) -> io::Result<()> {
        let version = match whole {
            Some(text) => Some(Version::of(text)),
            None => snapshot(&File::open(self.file.path)?)?.as_deref().map(Version::of),
        };
        version
            .into_iter()
            .for_each(|version| self.writer.push(SearchEvent::Version(version), b""));
        Ok(())
    }

    fn start(&mut self) {
        if !std::mem::replace(&mut self.started, true) {
            self.writer.start_file(self.file.root, self.file.relative);
        }
    }

    fn line(&mut self, number: Option<u64>, bytes: &[u8], is_match: bool) {
        let text = bytes.trim_suffix(b"\n");
        let spans =
            if is_match && self.walk.options.spans { self.matcher.spans(text) } else { Vec::new() };
        self.start();
        self.writer.line(number.expect("lines are counted"), text, is_match, spans);
    }
}

impl<M: LineMatcher> Sink for FileSink<'_, '_, M> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        let report = self.walk.options.report;
        if report == Report::Lines && !self.writer.claim() {
            return Ok(false);
        }
        self.matches += 1;
        if report == Report::Lines && !self.binary {
            self.line(found.line_number(), found.bytes(), true);
            return Ok(true);
        }
        Ok(report == Report::Count)
    }

    fn context(&mut self, _: &Searcher, context: &SinkContext) -> io::Result<bool> {
        if !self.binary {
            self.line(context.line_number(), context.bytes(), false);
        }
        Ok(true)
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.binary = true;
        Ok(true)
    }
}
