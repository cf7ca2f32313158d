//! What a file must have for a search to find anything in it.

use longreach_protocol::ops::{BooleanStep, Case, Query, Search, SearchOptions, SearchRoot};
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Class, Hir, HirKind};

use super::filters::{GRAM, fold, hash};
use super::name_parts::NameParts;
use crate::search::walk::glob_lines;

/// The long s and the Kelvin sign, which match `s` and `k` where case is ignored. A file that has
/// either gets no filter.
pub(super) const ODD_CASES: [&str; 2] = ["\u{17f}", "\u{212a}"];

/// For a longer query, consulting the filters could take longer than reading the files.
const MAX_LENGTH: usize = 4096;
const MAX_STEPS: usize = 512;

const MAX_SPELLINGS: usize = 8;

type Spellings = Vec<Vec<u8>>;

#[derive(PartialEq)]
pub(super) enum Need {
    /// All the grams of some text.
    Run(Vec<u32>),
    All(Vec<Need>),
    Any(Vec<Need>),
}

const NOTHING: Need = Need::All(Vec::new());

pub(super) enum Needs {
    Name(NameParts),
    Content(Need),
}

impl Needs {
    pub(super) fn reads_content(&self) -> bool {
        matches!(self, Self::Content(_))
    }

    pub(super) fn of(Search { query, options, sieves, roots }: &Search) -> Self {
        let literal = |text: &str| of_regex(&regex_syntax::escape(text), options.case);
        Self::Content(match query {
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
            Query::FileGlob(glob) if glob != "*" => return Self::Name(NameParts::of(&[glob])),
            Query::FileGlob(_) | Query::FileFuzzy(_) => {
                return Self::Name(NameParts::of(&wanted(roots, options)));
            }
        })
    }
}

/// The globs of which every file must match one, if there are any.
fn wanted(roots: &[SearchRoot], options: &SearchOptions) -> Vec<String> {
    let is_wanted = |glob: &String| !glob.starts_with('!');
    let lines = roots.iter().flat_map(|root| glob_lines(root, &options.globs));
    let mut wanted = Vec::from_iter(lines.filter(is_wanted));
    if wanted.is_empty() {
        wanted.extend(options.filter.include.iter().filter(|glob| is_wanted(glob)).cloned());
    }
    wanted.sort_unstable();
    wanted.dedup();
    wanted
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
    let (mut needs, mut texts) = (Vec::new(), vec![Vec::new()]);
    gather(hir, &mut needs, &mut texts);
    end_run(&mut needs, &mut texts);
    Need::All(needs)
}

fn end_run(needs: &mut Vec<Need>, texts: &mut Spellings) {
    let texts = std::mem::replace(texts, vec![Vec::new()]);
    if texts.iter().all(|text| text.len() >= GRAM) {
        needs.push(Need::Any(texts.iter().map(|text| run(text)).collect()));
    }
}

/// Every match has one of `texts` just before `hir`.
fn gather(hir: &Hir, needs: &mut Vec<Need>, texts: &mut Spellings) {
    match hir.kind() {
        HirKind::Capture(capture) => gather(&capture.sub, needs, texts),
        HirKind::Concat(parts) => parts.iter().for_each(|part| gather(part, needs, texts)),
        _ if let Some(own) = spellings(hir) => match product(texts, &own) {
            Some(longer) => *texts = longer,
            None => {
                end_run(needs, texts);
                *texts = own;
            }
        },
        other => {
            end_run(needs, texts);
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

/// All that `hir` matches, as a filter sees it, if that is little.
fn spellings(hir: &Hir) -> Option<Spellings> {
    let mut all = match hir.kind() {
        HirKind::Empty | HirKind::Look(_) => vec![Vec::new()],
        HirKind::Literal(literal) => vec![literal.0.iter().copied().map(fold).collect()],
        HirKind::Class(class) => {
            let class = match class {
                Class::Unicode(class) => class.clone(),
                Class::Bytes(class) => class.to_unicode_class()?,
            };
            let members = class.iter().flat_map(|range| range.start()..=range.end());
            let members =
                members.filter(|member| !ODD_CASES.iter().any(|odd| odd.starts_with(*member)));
            let members: Vec<_> = members.take(2 * MAX_SPELLINGS + 1).collect();
            let spell = |member: &char| member.to_string().bytes().map(fold).collect();
            (members.len() <= 2 * MAX_SPELLINGS).then(|| members.iter().map(spell).collect())?
        }
        HirKind::Capture(capture) => spellings(&capture.sub)?,
        HirKind::Concat(parts) => parts
            .iter()
            .try_fold(vec![Vec::new()], |starts, part| product(&starts, &spellings(part)?))?,
        HirKind::Alternation(choices) => {
            choices.iter().map(spellings).collect::<Option<Vec<_>>>()?.concat()
        }
        HirKind::Repetition(repetition) if repetition.max == Some(1) => {
            [spellings(&repetition.sub)?, vec![Vec::new()]].concat()
        }
        HirKind::Repetition(_) => return None,
    };
    all.sort_unstable();
    all.dedup();
    (1..=MAX_SPELLINGS).contains(&all.len()).then_some(all)
}

fn product(starts: &Spellings, ends: &Spellings) -> Option<Spellings> {
    let joined =
        starts.iter().flat_map(|start| ends.iter().map(move |end| [&start[..], end].concat()));
    (starts.len() * ends.len() <= MAX_SPELLINGS).then(|| joined.collect())
}
