//! What a file must have for a search to find anything in it.

use longreach_protocol::ops::{BooleanStep, Case, Query, Search};
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Class, Hir, HirKind};

use super::filters::{GRAM, fold, hash};

/// The long s and the Kelvin sign, which match `s` and `k` where case is ignored. A file that has
/// either gets no filter.
pub(super) const ODD_CASES: [&str; 2] = ["\u{17f}", "\u{212a}"];

/// For a longer query, consulting the filters could take longer than reading the files.
const MAX_LENGTH: usize = 4096;
const MAX_STEPS: usize = 512;

#[derive(PartialEq)]
pub(super) enum Need {
    /// All the grams of some text.
    Run(Vec<u32>),
    All(Vec<Need>),
    Any(Vec<Need>),
}

const NOTHING: Need = Need::All(Vec::new());

pub(super) struct Needs {
    pub(super) content: Need,
    /// A part of its name, in either case.
    pub(super) name: String,
    pub(super) reads_content: bool,
}

impl Needs {
    pub(super) fn of(Search { query, options, sieves, .. }: &Search) -> Self {
        let literal = |text: &str| of_regex(&regex_syntax::escape(text), options.case);
        let content = match query {
            Query::Literal(text) => literal(text),
            Query::Regex(pattern) => of_regex(pattern, options.case),
            Query::Boolean(steps) => of_steps(steps, literal).unwrap_or(NOTHING),
            Query::Structure { .. } => {
                // Most languages have the same tokens.
                let mut each = Vec::new();
                for sieve in sieves {
                    let need = Need::All(
                        sieve.tokens.iter().map(|token| run(token.text.as_bytes())).collect(),
                    );
                    if !each.contains(&need) {
                        each.push(need);
                    }
                }
                Need::Any(each)
            }
            Query::FileGlob(_) | Query::FileFuzzy(_) => NOTHING,
        };
        let name = if let Query::FileGlob(glob) = query { part_of_name(glob) } else { "" };
        Self {
            content,
            name: name.into(),
            reads_content: !matches!(query, Query::FileGlob(_) | Query::FileFuzzy(_)),
        }
    }
}

fn run(text: &[u8]) -> Need {
    Need::Run(text.array_windows::<GRAM>().take(64).map(|gram| hash(*gram)).collect())
}

fn of_steps(steps: &[BooleanStep], literal: impl Fn(&str) -> Need) -> Option<Need> {
    let mut stack = Vec::new();
    for step in Some(steps).filter(|steps| steps.len() <= MAX_STEPS)? {
        let need = match step {
            BooleanStep::Literal(text) => literal(text),
            BooleanStep::And => Need::All(vec![stack.pop()?, stack.pop()?]),
            BooleanStep::Or => Need::Any(vec![stack.pop()?, stack.pop()?]),
            BooleanStep::Not => stack.pop().map(|_| NOTHING)?,
        };
        stack.push(need);
    }
    stack.pop()
}

fn of_regex(pattern: &str, case: Case) -> Need {
    let read = |ignores_case| {
        let mut parser = ParserBuilder::new().utf8(false).case_insensitive(ignores_case).build();
        // As the matcher has it, which lets a pattern close a group that it has not opened.
        parser.parse(&format!("(?:{pattern})")).map_or(NOTHING, |hir| of_hir(&hir))
    };
    match case {
        _ if pattern.len() > MAX_LENGTH => NOTHING,
        Case::Sensitive => read(false),
        Case::Insensitive => read(true),
        Case::Smart => match [false, true].map(read) {
            [one, other] if one == other => one,
            either => Need::Any(either.into()),
        },
    }
}

fn of_hir(hir: &Hir) -> Need {
    let (mut needs, mut text) = (Vec::new(), Vec::new());
    gather(hir, &mut needs, &mut text);
    end_run(&mut needs, &mut text);
    Need::All(needs)
}

fn end_run(needs: &mut Vec<Need>, text: &mut Vec<u8>) {
    needs.extend((text.len() >= GRAM).then(|| run(text)));
    text.clear();
}

/// `text` is what every match has just before `hir`.
fn gather(hir: &Hir, needs: &mut Vec<Need>, text: &mut Vec<u8>) {
    match hir.kind() {
        HirKind::Empty | HirKind::Look(_) => {}
        HirKind::Literal(literal) => text.extend_from_slice(&literal.0),
        HirKind::Class(class) if let Some(byte) = only_byte(class) => text.push(byte),
        HirKind::Capture(capture) => gather(&capture.sub, needs, text),
        HirKind::Concat(parts) => parts.iter().for_each(|part| gather(part, needs, text)),
        other => {
            end_run(needs, text);
            match other {
                HirKind::Repetition(repetition) if repetition.min > 0 => {
                    needs.push(of_hir(&repetition.sub))
                }
                HirKind::Alternation(choices) => {
                    needs.push(Need::Any(choices.iter().map(of_hir).collect()))
                }
                _ => {}
            }
        }
    }
}

/// What all its members are to a filter, if that is the same.
fn only_byte(class: &Class) -> Option<u8> {
    let members: Vec<u32> = match class {
        Class::Unicode(class) => class
            .iter()
            .flat_map(|range| range.start()..=range.end())
            .filter(|member| !ODD_CASES.iter().any(|odd| odd.starts_with(*member)))
            .take(3)
            .map(u32::from)
            .collect(),
        Class::Bytes(class) => class
            .iter()
            .flat_map(|range| range.start()..=range.end())
            .take(3)
            .map(u32::from)
            .collect(),
    };
    let folded = |member: &u32| u8::try_from(*member).ok().filter(u8::is_ascii).map(fold);
    folded(members.first()?)
        .filter(|first| members.iter().all(|member| folded(member) == Some(*first)))
}

/// The longest text that the name of each file that matches `glob` has in it.
fn part_of_name(glob: &str) -> &str {
    let is_simple = !glob.contains(['[', '{', '\\', '!']);
    let last = glob.trim_end().rsplit('/').next().filter(|_| is_simple).unwrap_or_default();
    last.split(['*', '?']).max_by_key(|part| part.len()).unwrap_or_default()
}
