//! Compiles patterns the way ripgrep does.

use grep::regex::{ErrorKind, RegexMatcher, RegexMatcherBuilder};
use longreach_protocol::ops::{Case, Query, SearchOptions};
use longreach_protocol::{Code, Error, Result};

pub(super) fn literal(text: &str, options: &SearchOptions) -> Result<RegexMatcher> {
    any_literal(&[text], options.case, options.word)
}

pub(super) fn any_literal(texts: &[&str], case: Case, word: bool) -> Result<RegexMatcher> {
    builder(case, word).fixed_strings(true).build_many(texts).map_err(invalid)
}

pub(super) fn regex(pattern: &str, options: &SearchOptions) -> Result<RegexMatcher> {
    builder(options.case, options.word)
        .build(pattern)
        .map_err(|error| invalid_regex(error, pattern))
}

/// `None` also for one that is large. This leaves room for each class to be a thousand times larger.
pub(super) fn small_regex(pattern: &str, options: &SearchOptions) -> Option<RegexMatcher> {
    builder(options.case, options.word).size_limit(64 << 10).build(pattern).ok()
}

/// A regex for one line, in which case matters.
#[cfg(target_os = "linux")]
pub(crate) fn line_regex(pattern: &str) -> Result<RegexMatcher> {
    let built = builder(Case::Sensitive, false).build(pattern);
    built.map_err(|error| {
        invalid_regex(error, pattern).hint("this is Rust's regex syntax, for one line")
    })
}

/// As for a search, but `$` also matches before a CRLF, which a replacement leaves alone.
pub(crate) fn replacing_matcher(query: &Query, options: &SearchOptions) -> Result<RegexMatcher> {
    query.check()?;
    let refuse = |why| {
        Err(Error::new(Code::InvalidInput, why)
            .hint("replace a literal, a regex or an ast: pattern"))
    };
    let (pattern, is_literal) = match query {
        Query::Literal(text) if text.is_empty() => return refuse("the text to replace is empty"),
        Query::Literal(text) => (text, true),
        Query::Regex(pattern) => (pattern, false),
        _ => return refuse("this kind of query finds no text to replace"),
    };
    // `name` must not overwrite `NAME` unasked.
    let case = if options.case == Case::Smart { Case::Sensitive } else { options.case };
    let mut builder = builder(case, options.word);
    builder
        .crlf(true)
        .line_terminator(Some(b'\n'))
        .fixed_strings(is_literal)
        .build(pattern)
        .map_err(|error| if is_literal { invalid(error) } else { invalid_regex(error, pattern) })
}

fn builder(case: Case, word: bool) -> RegexMatcherBuilder {
    let mut builder = RegexMatcherBuilder::new();
    builder
        .multi_line(true)
        .line_terminator(Some(b'\n'))
        .case_smart(case == Case::Smart)
        .case_insensitive(case == Case::Insensitive)
        .word(word);
    builder
}

/// The matcher's own message shows the pattern inside a group that the user has not written.
fn invalid_regex(error: grep::regex::Error, pattern: &str) -> Error {
    let is_syntax = matches!(error.kind(), ErrorKind::Regex(_));
    match regex_syntax::ParserBuilder::new().utf8(false).build().parse(pattern) {
        Err(fault) if is_syntax => Error { message: fault.to_string(), ..invalid(error) },
        _ => invalid(error),
    }
}

fn invalid(error: grep::regex::Error) -> Error {
    match error.kind() {
        ErrorKind::NotAllowed(_) => Error::new(Code::InvalidInput, "a pattern cannot span lines")
            .hint("search for one of its lines"),
        _ => Error::new(Code::InvalidInput, error.to_string())
            .hint("this is Rust's regex syntax; -F searches for text as it stands"),
    }
}
