//! A matcher that compiles Unicode's `\w` and `\d` only when a line needs them. Each takes
//! milliseconds, which is longer than the rest of a search that has an index.

use std::io;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use grep::matcher::{ByteSet, LineMatchKind, LineTerminator, Match, Matcher, NoCaptures};
use grep::regex::RegexMatcher;
use longreach_protocol::Result;
use longreach_protocol::ops::SearchOptions;
use regex_syntax::ast::RepetitionRange::{AtLeast, Bounded, Exactly};
use regex_syntax::ast::{self, Ast, ClassPerl, ClassPerlKind, ClassSetItem, RepetitionKind};

use super::content::{LineMatcher, line_around};
use super::pattern;

/// A small regex is compiled to a whole DFA, which doubles with each count of one like `a\w{9}`.
const MAX_COUNT: u32 = 6;

#[derive(Clone)]
pub(super) struct AsciiFirst<'a> {
    pattern: &'a str,
    options: &'a SearchOptions,
    /// Matches the same in ASCII, and no less in other text.
    wide: RegexMatcher,
    /// Compiled once for all clones, which then take their own.
    shared_exact: Arc<OnceLock<Result<RegexMatcher>>>,
    exact: OnceLock<Result<RegexMatcher>>,
}

impl<'a> AsciiFirst<'a> {
    /// `None` if there is nothing to gain, or if the pattern may have to be refused.
    pub(super) fn new(pattern: &'a str, options: &'a SearchOptions) -> Option<Self> {
        let wide = pattern::small_regex(&widen(pattern)?, options)?;
        Some(Self { pattern, options, wide, shared_exact: Arc::default(), exact: OnceLock::new() })
    }

    fn exact(&self) -> io::Result<&RegexMatcher> {
        let compile = || pattern::regex(self.pattern, self.options);
        let own = self.exact.get_or_init(|| self.shared_exact.get_or_init(compile).clone());
        own.as_ref().map_err(|error| io::Error::other(error.clone()))
    }

    fn right_for(&self, text: &[u8]) -> io::Result<&RegexMatcher> {
        if self.exact.get().is_none() && text.is_ascii() { Ok(&self.wide) } else { self.exact() }
    }
}

impl Matcher for AsciiFirst<'_> {
    type Captures = NoCaptures;
    type Error = io::Error;

    fn find_candidate_line(&self, text: &[u8]) -> io::Result<Option<LineMatchKind>> {
        if self.exact.get().is_none() {
            match self.wide.find_candidate_line(text)? {
                Some(LineMatchKind::Confirmed(at)) if !text[line_around(text, at)].is_ascii() => {}
                found => return Ok(found),
            }
        }
        Ok(self.exact()?.find_candidate_line(text)?)
    }

    fn shortest_match_at(&self, line: &[u8], at: usize) -> io::Result<Option<usize>> {
        Ok(self.right_for(line)?.shortest_match_at(line, at)?)
    }

    fn find_at(&self, line: &[u8], at: usize) -> io::Result<Option<Match>> {
        Ok(self.right_for(line)?.find_at(line, at)?)
    }

    fn new_captures(&self) -> io::Result<NoCaptures> {
        Ok(NoCaptures::new())
    }

    fn line_terminator(&self) -> Option<LineTerminator> {
        self.wide.line_terminator()
    }

    fn non_matching_bytes(&self) -> Option<&ByteSet> {
        self.wide.non_matching_bytes()
    }
}

impl LineMatcher for AsciiFirst<'_> {
    fn spans(&self, line: &[u8]) -> Vec<(u32, u32)> {
        self.right_for(line).expect("it has matched this line").spans(line)
    }
}

/// Each class that has a `\w` or `\d` becomes its ASCII part or any other character, as
/// `(?:[[:word:]]|(?-i:[[:^ascii:]]))`. No literal is added, so smart case decides the same.
fn widen(pattern: &str) -> Option<String> {
    let tree = ast::parse::Parser::new().parse(pattern).ok()?;
    let mut edits = ast::visit(&tree, Widener::default()).ok()?;
    edits.sort_by_key(|(range, _)| (range.start, range.end));
    let (mut wide, mut done) = (String::new(), 0);
    for (range, text) in &edits {
        wide.extend([&pattern[done..range.start], text]);
        done = range.end;
    }
    (!edits.is_empty()).then(|| wide + &pattern[done..])
}

/// A part of a pattern, and what takes its place.
type Edit = (Range<usize>, &'static str);

#[derive(Default)]
struct Widener {
    edits: Vec<Edit>,
    /// Whether the class being visited has lost characters.
    is_narrowed: bool,
}

impl Widener {
    fn narrow(&mut self, class: &ClassPerl) {
        let in_ascii = match (&class.kind, class.negated) {
            (ClassPerlKind::Word, false) => "[[:word:]]",
            (ClassPerlKind::Word, true) => "[[:^word:]]",
            (ClassPerlKind::Digit, false) => "[[:digit:]]",
            (ClassPerlKind::Digit, true) => "[[:^digit:]]",
            (ClassPerlKind::Space, _) => return,
        };
        self.edits.push((class.span.start.offset..class.span.end.offset, in_ascii));
        self.is_narrowed = true;
    }
}

struct CountTooHigh;

impl ast::Visitor for Widener {
    type Output = Vec<Edit>;
    type Err = CountTooHigh;

    fn visit_class_set_item_post(&mut self, item: &ClassSetItem) -> Result<(), CountTooHigh> {
        if let ClassSetItem::Perl(class) = item {
            self.narrow(class);
        }
        Ok(())
    }

    fn visit_post(&mut self, node: &Ast) -> Result<(), CountTooHigh> {
        match node {
            Ast::ClassPerl(class) => self.narrow(class),
            Ast::Repetition(repetition)
                if let RepetitionKind::Range(
                    Exactly(count) | AtLeast(count) | Bounded(_, count),
                ) = repetition.op.kind
                    && count > MAX_COUNT =>
            {
                return Err(CountTooHigh);
            }
            _ => {}
        }
        if std::mem::take(&mut self.is_narrowed) {
            let (start, end) = (node.span().start.offset, node.span().end.offset);
            // Folding the case of all those characters would be slow, and add `k` and `s`.
            self.edits.extend([(start..start, "(?:"), (end..end, "|(?-i:[[:^ascii:]]))")]);
        }
        Ok(())
    }

    fn finish(self) -> Result<Vec<Edit>, CountTooHigh> {
        Ok(self.edits)
    }
}

#[cfg(test)]
mod tests {
    use grep::searcher::{Searcher, sinks};
    use longreach_protocol::ops::Case;

    use super::*;

    const CLASSES: [&str; 14] = [
        r"\w",
        r"\W",
        r"\d",
        r"\D",
        r"[\w.-]",
        r"[^\w ]",
        r"[^\Wk]",
        r"[\d\s]",
        r"[\w--[a-k]]",
        r"[[^\d]&&[^é]]",
        r"[\w~~\x{212a}]",
        r"(?-u:\w)",
        r"(?-u:[\W\d])",
        r"(?x: \w )",
    ];
    const OTHERS: [&str; 12] =
        ["k", "K", "s_1", "é", ".", r"\b", r"\B", "^", "$", r"\z", "|", r"\p{Lu}"];
    const PIECES: [&[u8]; 15] = [
        b"k",
        b"K",
        b"s_1",
        b"z",
        b"7",
        b" ",
        b".",
        b"\n",
        b"\n",
        "é".as_bytes(),
        "\u{212a}".as_bytes(),
        "\u{17f}".as_bytes(),
        "٣".as_bytes(),
        "—".as_bytes(),
        b"\xff",
    ];

    fn matches(matcher: &impl LineMatcher, text: &[u8]) -> Vec<(u64, Vec<(u32, u32)>)> {
        let mut found = Vec::new();
        let sink = sinks::Bytes(|number, line| {
            found.push((number, matcher.spans(line.trim_suffix(b"\n"))));
            Ok(true)
        });
        Searcher::new().search_slice(matcher, text, sink).unwrap();
        found
    }

    #[test]
    fn random_patterns_match_as_when_compiled_at_once() {
        let (mut random, mut lines) = (fastrand::Rng::with_seed(1), 0);
        for class in CLASSES.repeat(2) {
            let mut parts = Vec::from_iter(random.choose_multiple(OTHERS, 2));
            parts.insert(random.usize(..=2), class);
            let repeat = random.choice(["", "+", "*", "{2}", "+?"]).unwrap();
            let pattern = parts.concat().replacen(class, &format!("{class}{repeat}"), 1);
            let case = random.choice([Case::Smart, Case::Sensitive, Case::Insensitive]).unwrap();
            let options = SearchOptions { case, word: random.u8(..4) == 0, ..Default::default() };
            let exact = pattern::regex(&pattern, &options).unwrap();
            let unused = AsciiFirst::new(&pattern, &options).expect(&pattern);
            for _ in 0..100 {
                let pieces = (0..random.usize(..12)).map(|_| random.choice(PIECES).unwrap());
                let (text, matcher) = (Vec::from_iter(pieces).concat(), unused.clone());
                let (found, shown) = (matches(&matcher, &text), text.escape_ascii());
                assert_eq!(found, matches(&exact, &text), "{pattern} in {shown} with {options:?}");
                assert!(!text.is_ascii() || matcher.exact.get().is_none(), "{pattern} in {shown}");
                lines += found.len();
            }
        }
        assert!(lines > 300, "only {lines} lines have matched");
    }

    #[test]
    fn other_text_on_lines_that_cannot_match_compiles_nothing() {
        let options = SearchOptions::default();
        let matcher = AsciiFirst::new(r"get_\w+\(", &options).unwrap();
        assert_eq!(matches(&matcher, "// © é\nget_a()\n".as_bytes()), [(2, vec![(0, 6)])]);
        assert!(matcher.exact.get().is_none());
    }

    #[test]
    fn what_may_be_refused_or_be_slower_is_not_put_off() {
        for pattern in [r"a.{0,30}\w", r"\w{6}{6}{6}{6}", r"\w\n", r"\w(", r"\w\p{Nothing}"] {
            assert!(AsciiFirst::new(pattern, &SearchOptions::default()).is_none(), "{pattern}");
        }
    }
}
