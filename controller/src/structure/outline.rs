//! A file's definitions.

use std::ops::RangeInclusive;

use ast_grep_language::SupportLang;
use ast_grep_outline::DEFAULT_OUTLINE_RULES;
use ast_grep_outline::combined_extractor::CombinedExtractors;
use ast_grep_outline::extractor::parse_outline_rules;
use ast_grep_outline::model::OutlineEntry;
use longreach_protocol::ops::Sieve;

use super::source::Source;
use super::{language, parsing};
use crate::client::retrying;
use crate::{Client, Code, Error, Location, Place, ReadOptions, Result, Unit};

/// The answer of [`Client::outline`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outline {
    /// The file.
    pub location: Location,
    /// In the file's order, without its imports.
    pub definitions: Vec<Definition>,
}

/// A function, a type or the like.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Definition {
    /// As the Language Server Protocol has them: `function`, `struct`, `enumMember` and so on.
    pub kind: String,
    /// What it defines.
    pub name: String,
    /// How it starts.
    pub signature: String,
    /// Its first and its last line, from 1.
    pub lines: RangeInclusive<u64>,
    /// Its fields and methods.
    pub members: Vec<Definition>,
}

impl Definition {
    fn new(entry: OutlineEntry, members: Vec<Self>) -> Self {
        let (start, end) = (entry.range.start, entry.range.end);
        // A node may take in the newline after it.
        let last = (end.line + usize::from(end.column > 0)).max(start.line + 1);
        Self {
            kind: serde_json::json!(entry.symbol_type).as_str().unwrap_or_default().into(),
            name: entry.name.trim().into(),
            signature: entry.signature.trim().into(),
            lines: start.line as u64 + 1..=last as u64,
            members,
        }
    }
}

impl Client {
    /// The definitions in a file of `language`, or else of the one that its extension names.
    ///
    /// ```
    /// # use longreach::{Client, Place};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let file = tempfile::NamedTempFile::new()?;
    /// # std::fs::write(&file, "import os\ndef main():\n    pass\n")?;
    /// # let script = Place::local(&file);
    /// let main = &Client::new().outline(&script, Some("python")).await?.definitions[0];
    /// assert_eq!((&*main.name, &main.lines), ("main", &(2..=3)));
    /// # Ok(()) }
    /// ```
    pub async fn outline(&self, place: &Place, language: Option<&str>) -> Result<Outline> {
        if place.is_page() {
            return Err(Error::new(Code::WrongKind, "a page has no outline")
                .with_hint("read it, or search it"));
        }
        let named = language.map(language::named).transpose()?;
        let language = move |file: &Location| named.map_or_else(|| language::of(file), Ok);
        // The rules are compiled while the file is on its way.
        let rules = parsing::start(Location::unresolved(place, place.target()), move |file| {
            rules(language(file)?)
        });
        let options = ReadOptions {
            unit: Unit::Bytes,
            limit: Some(Sieve::MAX_SOURCE as u64 + 1),
            ..Default::default()
        };
        let (location, bytes) = retrying(|| self.read_range(place, options)).await?;
        let (language, rules) = (language(&location)?, rules.finish().await?);
        let outline = parsing::start(location, move |location| {
            let tree = Source::new(&bytes)?.parse(language)?;
            let items = rules.extract(tree.root()).filter(|item| !item.is_import);
            let definitions = items.map(|item| {
                let members = item
                    .members
                    .into_iter()
                    .map(|member| Definition::new(member.entry, Vec::new()));
                Definition::new(item.entry, members.collect())
            });
            Ok(Outline { location: location.clone(), definitions: definitions.collect() })
        });
        outline.finish().await
    }
}

/// Reading those of all languages would take longer than a round trip.
fn rules(language: SupportLang) -> Result<CombinedExtractors<SupportLang>> {
    let heading = format!("language: {language}");
    let more = include_str!("outline.yml").replace("LANGUAGE", &language.to_string());
    let mut own: Vec<_> = DEFAULT_OUTLINE_RULES
        .split("\n---\n")
        .filter(|rule| rule.lines().any(|line| line == heading))
        .collect();
    own.extend(matches!(language, SupportLang::C | SupportLang::Cpp).then_some(&*more));
    if own.is_empty() {
        let why = format!("there are no outlines of {}", language::name(language));
        return Err(
            Error::new(Code::Unsupported, why).with_hint("an ast: search can find its definitions")
        );
    }
    let rules = parse_outline_rules(&own.join("\n---\n")).expect("ast-grep's own rules");
    Ok(CombinedExtractors::try_from(rules, &Default::default()).expect("ast-grep's own rules"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_documented_languages_have_rules() {
        let lacking = language::ALL.into_iter().filter(|language| rules(*language).is_err());
        assert_eq!(
            lacking.map(language::name).collect::<Vec<_>>(),
            ["bash", "css", "html", "json", "lua", "yaml"]
        );
    }
}
