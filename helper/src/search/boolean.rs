//! A matcher for lines that satisfy a Boolean expression of literals.

use std::ops::Range;

use grep::matcher::{LineTerminator, Match, Matcher, NoCaptures, NoError};
use grep::regex::RegexMatcher;
use longreach_protocol::ops::{BooleanStep, Case, SearchOptions};
use longreach_protocol::{Code, Error, Result};

use super::content::{LineMatcher, line_around};
use super::pattern;

#[derive(Clone)]
pub(super) struct BooleanMatcher {
    steps: Vec<BooleanStep>,
    /// One for each literal of `steps`, each with its own smart case.
    terms: Vec<RegexMatcher>,
    /// Finds the lines that hold any term. `None` if a line without one matches too.
    candidates: Option<RegexMatcher>,
}

impl BooleanMatcher {
    pub(super) fn new(steps: &[BooleanStep], options: &SearchOptions) -> Result<Self> {
        let literals: Vec<&str> = steps
            .iter()
            .filter_map(
                |step| if let BooleanStep::Literal(text) = step { Some(&**text) } else { None },
            )
            .collect();
        let malformed = || Error::new(Code::InvalidInput, "the Boolean expression is malformed");
        let matches_without_terms = evaluate(steps, |_| false).ok_or_else(malformed)?;
        let widest = if options.case == Case::Smart { Case::Insensitive } else { options.case };
        let candidates =
            (!matches_without_terms).then(|| pattern::any_literal(&literals, widest, false));
        Ok(Self {
            steps: steps.to_vec(),
            terms: literals
                .iter()
                .map(|text| pattern::literal(text, options))
                .collect::<Result<_>>()?,
            candidates: candidates.transpose()?,
        })
    }
}

/// The value of `steps` if `holds` says which literals do, or `None` if they are malformed.
fn evaluate(steps: &[BooleanStep], holds: impl Fn(usize) -> bool) -> Option<bool> {
    let (mut stack, mut literals) = (Vec::<bool>::new(), 0..);
    for step in steps {
        let value = match step {
            BooleanStep::Literal(_) => holds(literals.next()?),
            BooleanStep::And => stack.pop()? & stack.pop()?,
            BooleanStep::Or => stack.pop()? | stack.pop()?,
            BooleanStep::Not => !stack.pop()?,
        };
        stack.push(value);
    }
    stack.pop().filter(|_| stack.is_empty())
}

impl Matcher for BooleanMatcher {
    type Captures = NoCaptures;
    type Error = NoError;

    /// The match is a whole line.
    fn find_at(&self, text: &[u8], mut at: usize) -> Result<Option<Match>, NoError> {
        loop {
            let hit = match &self.candidates {
                Some(candidates) => candidates.find_at(text, at)?.map(|hit| hit.start()),
                None => Some(at),
            };
            let Some(hit) = hit else { return Ok(None) };
            let Range { start, end } = line_around(text, hit);
            let holds = |term: usize| self.terms[term].is_match(&text[start..end]) == Ok(true);
            if evaluate(&self.steps, holds) == Some(true) {
                return Ok(Some(Match::new(start, end)));
            }
            at = end + 1;
            if at >= text.len() {
                return Ok(None);
            }
        }
    }

    fn new_captures(&self) -> Result<NoCaptures, NoError> {
        Ok(NoCaptures::new())
    }

    fn line_terminator(&self) -> Option<LineTerminator> {
        Some(LineTerminator::byte(b'\n'))
    }
}

impl LineMatcher for BooleanMatcher {
    fn spans(&self, line: &[u8]) -> Vec<(u32, u32)> {
        let mut spans: Vec<_> = self.terms.iter().flat_map(|term| term.spans(line)).collect();
        spans.sort_unstable();
        spans.dedup_by(|next, kept| {
            let overlaps = next.0 <= kept.1;
            if overlaps {
                kept.1 = kept.1.max(next.1);
            }
            overlaps
        });
        spans
    }
}
