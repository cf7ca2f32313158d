//! Other readings of a literal that found nothing.

use super::query::boolean;
use crate::{BooleanStep, Client, Code, Place, Query, Report, Result, SearchItem, SearchOptions};

/// A reading of the same text that does find something.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Suggestion {
    /// What the text was read as, such as "a regex".
    pub reading: &'static str,
    /// The query that says so.
    pub query: String,
    /// Its first results.
    pub items: Vec<SearchItem>,
    /// It has more.
    pub cut: bool,
}

const SAMPLE: u64 = 10;

impl Suggestion {
    /// Whether a literal has characters that a regex gives a meaning to, other than a dot.
    pub(crate) fn looks_like_regex(literal: &str) -> bool {
        literal.contains(['*', '+', '?', '|', '^', '$', '\\', '[', '{'])
    }
}

/// The readings to try, in order.
fn readings(literal: &str) -> Vec<(&'static str, String, Query)> {
    let mut readings = Vec::new();
    if let Some(expression) = boolean(literal).ok().filter(|expression| expression.has_operator) {
        readings.push((
            "a Boolean query",
            format!("bool:{literal}"),
            Query::Boolean(expression.steps),
        ));
    }
    if Suggestion::looks_like_regex(literal) || literal.contains(['.', '(']) {
        readings.push(("a regex", format!("regex:{literal}"), Query::Regex(literal.into())));
    }
    let is_separator = |character: char| !character.is_alphanumeric() && character != '_';
    let words = literal
        .split(is_separator)
        .filter(|word| word.len() > 1 && !["AND", "OR", "NOT"].contains(word));
    let words: Vec<_> = words.collect();
    if !words.is_empty() && words != [literal] {
        let mut steps: Vec<_> =
            words.iter().map(|word| BooleanStep::Literal((*word).into())).collect();
        steps.extend(vec![BooleanStep::Or; words.len() - 1]);
        readings.push((
            "any of its words",
            format!("bool:{}", words.join(" OR ")),
            Query::Boolean(steps),
        ));
    }
    readings
}

impl Client {
    /// For a `literal` that found nothing: the first of its Boolean reading, its regex reading and
    /// any of its words that finds something.
    pub async fn suggest(
        &self,
        literal: &str,
        places: &[Place],
        options: &SearchOptions,
    ) -> Result<Option<Suggestion>> {
        let options = SearchOptions {
            limit: Some(SAMPLE),
            report: Report::Lines,
            before: 0,
            after: 0,
            versions: false,
            ..options.clone()
        };
        // Each reading would fetch a page anew.
        let has_page = places.iter().any(Place::is_page);
        for (reading, text, query) in readings(literal).into_iter().filter(|_| !has_page) {
            let (mut search, mut items) = (self.search(&query, places, &options), Vec::new());
            loop {
                match search.next().await {
                    Ok(Some(SearchItem::Note(_))) => {}
                    Ok(Some(item)) => items.push(item),
                    Ok(None) => break,
                    // It was no regex after all.
                    Err(error) if error.code() == Code::InvalidInput => break,
                    Err(error) => return Err(error),
                }
            }
            if !items.is_empty() {
                return Ok(Some(Suggestion {
                    reading,
                    query: text,
                    items,
                    cut: search.summary().cut,
                }));
            }
        }
        Ok(None)
    }
}
