//! A structural search, with results in the form of any other.

use std::collections::VecDeque;
use std::ops::Range;

use super::parsing::Parsing;
use super::pattern::Patterns;
use super::source::Source;
use crate::search::Scan;
use crate::{
    Client, Line, Location, Place, Query, Report, Result, SearchItem, SearchOptions, SearchSummary,
    Version,
};

pub(crate) struct Matches {
    /// Until the search has started.
    start: Option<(Scan, Patterns)>,
    parsing: Option<Parsing<Option<Matched>>>,
    options: SearchOptions,
    pub(crate) ready: VecDeque<SearchItem>,
    pub(crate) summary: SearchSummary,
}

struct Matched {
    file: Location,
    text: Vec<u8>,
    version: Option<Version>,
    /// Sorted by their starts. One may hold others.
    ranges: Vec<Range<usize>>,
}

impl Matches {
    pub(crate) fn new(
        client: &Client,
        query: &Query,
        places: &[Place],
        options: &SearchOptions,
    ) -> Result<Self> {
        let patterns = Patterns::new(query, options)?;
        let scan = Scan::new(client, query, places, options, patterns.sieves());
        let (parsing, ready, summary) = Default::default();
        Ok(Self {
            start: Some((scan, patterns)),
            parsing,
            options: options.clone(),
            ready,
            summary,
        })
    }

    pub(crate) async fn next(&mut self) -> Result<Option<SearchItem>> {
        if let Some((scan, patterns)) = self.start.take() {
            let wants_version = self.options.versions;
            self.parsing = Some(Parsing::start(scan, move |file, bytes| {
                let source = Source::new(bytes)?;
                let ranges = patterns.find(file, &source, |_, found| found.range())?;
                let version = wants_version.then(|| Version::of(bytes));
                Ok((!ranges.is_empty()).then(|| Matched {
                    file: file.clone(),
                    text: source.bytes.into(),
                    version,
                    ranges,
                }))
            }));
        }
        while let Some(parsing) = self.parsing.as_mut().filter(|_| self.ready.is_empty()) {
            match parsing.next().await? {
                Some(Ok(matched)) => matched.into_iter().for_each(|matched| self.report(matched)),
                Some(Err(note)) => self.ready.push_back(SearchItem::Note(note)),
                None => {
                    self.summary =
                        SearchSummary { results: self.summary.results, ..parsing.scanned };
                    self.parsing = None;
                }
            }
        }
        Ok(self.ready.pop_front())
    }

    fn report(&mut self, Matched { file, text, version, mut ranges }: Matched) {
        let room = self.options.limit.map_or(u64::MAX, |limit| limit - self.summary.results);
        let results = if self.options.report == Report::Lines { ranges.len() as u64 } else { 1 };
        self.summary.results += results.min(room);
        if results > room {
            (self.summary.cut, self.parsing) = (true, None);
            ranges.truncate(room as usize);
        }
        if ranges.is_empty() {
            return;
        }
        self.ready.push_back(SearchItem::File(file));
        match self.options.report {
            Report::Name => {}
            Report::Count => self.ready.push_back(SearchItem::Count(ranges.len() as u64)),
            Report::Lines => {
                self.report_lines(&text, &ranges);
                self.ready.extend(version.map(SearchItem::Version));
            }
        }
    }

    /// Each line comes once, however many matches it is part of.
    fn report_lines(&mut self, text: &[u8], ranges: &[Range<usize>]) {
        let first = if text.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
        let later = memchr::memchr_iter(b'\n', text)
            .map(|newline| newline + 1)
            .filter(|start| *start < text.len());
        let starts: Vec<_> = [first].into_iter().chain(later).collect();
        let line_of = |offset: usize| starts.partition_point(|start| *start <= offset).max(1) - 1;
        let lines_of = |range: &Range<usize>| {
            line_of(range.start)..=line_of(range.end.saturating_sub(1).max(range.start))
        };

        let (mut outermost, mut shown) = (Vec::<Range<usize>>::new(), Vec::new());
        for range in ranges {
            match outermost.last_mut() {
                Some(last) if range.start < last.end => last.end = last.end.max(range.end),
                _ => outermost.push(range.clone()),
            }
            let lines = lines_of(range);
            let from = lines
                .start()
                .saturating_sub(self.options.before)
                .max(shown.last().map_or(0, |last: &usize| last + 1));
            shown.extend(
                from..=lines.end().saturating_add(self.options.after).min(starts.len() - 1),
            );
        }
        let mut ranges = ranges.iter().peekable();
        for index in shown {
            while let Some(range) = ranges.next_if(|range| line_of(range.start) == index) {
                let lines = index as u64 + 1..=*lines_of(range).end() as u64 + 1;
                self.ready.push_back(SearchItem::Match { lines, bytes: range.clone() });
            }
            let (start, next) =
                (starts[index], starts.get(index + 1).map_or(text.len(), |next| *next));
            let line = text[start..next].trim_suffix(b"\n");
            let touching = outermost
                [outermost.partition_point(|range| *lines_of(range).end() < index)..]
                .iter();
            let mut touching =
                touching.take_while(|range| line_of(range.start) <= index).peekable();
            let is_match = touching.peek().is_some();
            let within = |offset: usize| offset.saturating_sub(start).min(line.len());
            let spans = touching
                .take(if self.options.spans { SearchOptions::MAX_SPANS } else { 0 })
                .map(|range| within(range.start)..within(range.end))
                .collect();
            self.ready.push_back(SearchItem::Line(Line {
                number: index as u64 + 1,
                text: line.into(),
                is_match,
                spans,
            }));
        }
    }
}
