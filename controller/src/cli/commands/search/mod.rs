mod printer;
mod sorted;

use std::ffi::OsString;

use printer::Printer;

use super::change_view::{self, Detail};
use super::copy::FilterArguments;
use super::{Context, Failure, Outcome, Status, note_missing_colons, places_or_here, process_view};
use crate::cli::output::{self, Output, plural};
use crate::{
    Case, Client, Error, Filter, Place, Query, ReplaceOptions, Report, SearchOptions,
    SearchSummary, Suggestion, parse_query,
};

const EXAMPLES: &str = r#"Examples:
  ctl search TODO vps:src
  ctl search 'regex:fn \w+_test' vps: -g '*.rs' -C 2
  ctl search 'files:*.toml' vps:
  ctl search -w old_name --replace new_name --write vps:src
  ctl search 'ast:$A.unwrap()' --replace '$A?' --language rust vps:src
  ctl search process:nginx vps:

Queries:
  TEXT, text:TEXT               a literal
  regex:PATTERN                 Rust's regex syntax
  "a" AND ("b" OR "c") NOT "d"  Boolean, per line; after bool: the quotes are optional
  files:GLOB, files:TEXT        names, by glob or by likeness
  ast:PATTERN                   code, by an ast-grep pattern: $NAME is one node, $$$NAME any number
  process:TEXT                  processes, by PID or command line; all without TEXT"#;

/// Search inside files, or their names, where they are
///
/// Ignore files, hidden files and binary files are treated as ripgrep treats them. Case is ignored
/// unless the query has an upper-case letter. Piped output is PLACE:LINE:TEXT.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, override_usage = "ctl search [OPTIONS] <QUERY | -e PATTERN | -F TEXT> [PLACE]...")]
pub(in crate::cli) struct Search {
    /// The query, then the places [default: the current directory]
    #[arg(value_name = "QUERY|PLACE", required_unless_present_any = ["regexp", "fixed_strings"])]
    words: Vec<OsString>,

    /// Search for this regex; several find any of them
    #[arg(short = 'e', long, value_name = "PATTERN", allow_hyphen_values = true)]
    regexp: Vec<String>,

    /// Search for this text as it stands
    #[arg(
        short = 'F',
        long,
        value_name = "TEXT",
        allow_hyphen_values = true,
        conflicts_with = "regexp"
    )]
    fixed_strings: Option<String>,

    /// Ignore case
    #[arg(short, long, overrides_with = "case_sensitive")]
    ignore_case: bool,

    /// Respect case
    #[arg(short = 's', long)]
    case_sensitive: bool,

    /// Match whole words only
    #[arg(short, long)]
    word_regexp: bool,

    /// Print only the files that match
    #[arg(short = 'l', long, overrides_with = "count")]
    files_with_matches: bool,

    /// Print how many lines match in each file
    #[arg(short, long)]
    count: bool,

    /// Show this many lines after each match
    #[arg(short = 'A', long, value_name = "N")]
    after_context: Option<usize>,

    /// Show this many lines before each match
    #[arg(short = 'B', long, value_name = "N")]
    before_context: Option<usize>,

    /// Show this many lines around each match
    #[arg(short = 'C', long, value_name = "N")]
    context: Option<usize>,

    /// Search only what matches this glob, ignored or not; with a leading !, all else
    #[arg(short, long, value_name = "GLOB")]
    glob: Vec<String>,

    #[command(flatten)]
    filter: FilterArguments,

    /// For ast:, search only this language
    #[arg(long, value_name = "NAME")]
    language: Option<String>,

    /// For ast:, match only the node of this kind in the pattern
    #[arg(long, value_name = "KIND")]
    selector: Option<String>,

    /// Search hidden files too
    #[arg(long)]
    hidden: bool,

    /// Disregard .gitignore, .ignore and .rgignore
    #[arg(long)]
    no_ignore: bool,

    /// Read every file, even in a tree that has been searched before
    #[arg(long)]
    no_index: bool,

    /// Stop after this many results
    #[arg(long, value_name = "N")]
    limit: Option<u64>,

    /// End each place with NUL
    #[arg(short = '0', long)]
    null: bool,

    /// Show what replacing each match, in its exact case unless -i, with this would do; after a regex, $1 and ${name} are its groups, and after ast:, $NAME its variables
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true, conflicts_with_all = ["files_with_matches", "count", "limit"])]
    replace: Option<String>,

    /// Make the replacements
    #[arg(long, requires = "replace")]
    pub(super) write: bool,

    /// Lines are always numbered, but fingers that know grep type this. It must not pass for a dry run.
    #[arg(short = 'n', long, hide = true, conflicts_with = "write")]
    line_number: bool,
}

impl Search {
    pub(super) async fn run(mut self, context: &mut Context) -> Outcome {
        let is_plain =
            self.regexp.is_empty() && self.fixed_strings.is_none() && self.replace.is_none();
        let process = self
            .words
            .first()
            .filter(|_| is_plain)
            .and_then(|query| query.to_str()?.strip_prefix("process:"));
        if let Some(text) = process.filter(|text| !text.starts_with(':')) {
            if self.case_sensitive || self.word_regexp || self.files_with_matches || self.count {
                return Err(
                    Error::invalid("a search for processes takes only -i and --limit").into()
                );
            }
            let text = if self.ignore_case { text.to_lowercase() } else { text.to_owned() };
            return process_view::search(&text, &self.words[1..], self.limit, context).await;
        }
        let mut query = self.take_query()?;
        if let Query::Structure { language, selector, .. } = &mut query {
            (*language, *selector) = (self.language.take(), self.selector.take());
        } else if self.language.is_some() || self.selector.is_some() {
            return Err(Error::invalid("only an ast: query has a language or a selector")
                .with_hint("narrow this one with -g")
                .into());
        }
        if self.count && query.is_for_names() {
            return Err(Error::invalid("a search for names has no lines to count")
                .with_hint("leave the count out; each file that is found is one line")
                .into());
        }
        note_missing_colons(&self.words, context)?;
        let places = places_or_here(&self.words)?;
        if let Some(replacement) = self.replace.take() {
            let options =
                ReplaceOptions { write: self.write, search: self.options(false), selection: None };
            return replace(&query, &replacement, &places, &options, context).await;
        }
        let (null, Context { client, output, .. }) = (self.null, &mut *context);
        let mut options = self.options(output.is_json() || output.is_for_reader());
        if query.is_for_names() {
            options.report = Report::Name;
        }

        let summary @ SearchSummary { results, cut, .. } = match output.is_for_model() {
            true => sorted::search(&query, &places, &options, client, output).await?,
            false => {
                stream(
                    client.search(&query, &places, &options),
                    Printer::new(&options, null),
                    output,
                )
                .await?
            }
        };
        if cut {
            output::report_cut(results, output)?;
        }
        if results > 0 || cut {
            return Ok(Status::Done);
        }
        explain_nothing(&query, &places, &options, summary, context).await.map(|()| Status::NoMatch)
    }

    fn take_query(&mut self) -> Result<Query, Error> {
        Ok(match (self.fixed_strings.take(), &self.regexp[..]) {
            (Some(text), _) => Query::Literal(text),
            (None, [pattern]) => Query::Regex(pattern.clone()),
            (None, [_, ..]) => Query::Regex(format!("(?:{})", self.regexp.join(")|(?:"))),
            (None, []) => parse_query(self.words.remove(0).to_str().ok_or_else(|| {
                Error::invalid("the query is not UTF-8")
                    .with_hint(r"write other bytes in a regex, as in (?-u:\xE9)")
            })?)?,
        })
    }

    fn options(self, spans: bool) -> SearchOptions {
        SearchOptions {
            case: match (self.ignore_case, self.case_sensitive) {
                (true, _) => Case::Insensitive,
                (_, true) => Case::Sensitive,
                _ => Case::Smart,
            },
            word: self.word_regexp,
            report: match (self.files_with_matches, self.count) {
                (true, _) => Report::Name,
                (_, true) => Report::Count,
                _ => Report::Lines,
            },
            before: self.before_context.or(self.context).unwrap_or(0),
            after: self.after_context.or(self.context).unwrap_or(0),
            spans,
            versions: false,
            hidden: self.hidden,
            no_ignore: self.no_ignore,
            no_index: self.no_index,
            globs: self.glob,
            filter: self.filter.into(),
            limit: self.limit,
        }
    }
}

async fn stream(
    mut search: crate::Search,
    mut printer: Printer,
    output: &mut Output,
) -> Result<SearchSummary, Failure> {
    while let Some(first) = search.next().await? {
        printer.print(first, output)?;
        while let Some(item) = search.next_ready()? {
            printer.print(item, output)?;
        }
        output.flush()?;
    }
    Ok(search.summary())
}

async fn replace(
    query: &Query,
    replacement: &str,
    places: &[Place],
    options: &ReplaceOptions,
    Context { client, output, .. }: &mut Context,
) -> Outcome {
    let result = client.replace(query, replacement, places, options).await;
    let totals = result
        .as_ref()
        .map(|files| (files.iter().map(|file| file.replacements).sum(), files.len() as u64));
    let (matches, files) = totals.unwrap_or_default();
    change_view::finish(result, Detail::Summary.unless(!options.write), output)?;
    if files > 0 && !options.write && !output.is_json() {
        let totals = format!(
            "{} in {}",
            plural(matches, "match", "matches"),
            plural(files, "file", "files")
        );
        output.tell("preview", &format!("{totals}; --write makes these changes"))?;
    }
    if files == 0 && output.is_for_reader() {
        output.tell("no match", "there is nothing to replace")?;
    }
    Ok(if files > 0 { Status::Done } else { Status::NoMatch })
}

/// Helps a reader whose search found nothing. A script gets at most a hint on stderr.
async fn explain_nothing(
    query: &Query,
    places: &[Place],
    options: &SearchOptions,
    summary: SearchSummary,
    Context { client, output, .. }: &mut Context,
) -> Result<(), Failure> {
    let literal = if let Query::Literal(text) = query { Some(text) } else { None };
    if let Query::Structure { selector: None, .. } = query {
        output.tell("hint", "a pattern must be valid code by itself. In C and Go, a call can pass for a type: write 'ast:x = free($A);' with the selector call_expression")?;
    }
    if !output.is_for_reader() {
        let has_operator = |text: &&String| {
            text.split_whitespace().any(|word| ["AND", "OR", "NOT"].contains(&word))
        };
        if literal.filter(has_operator).is_some_and(|text| text.contains('"')) {
            output.tell("hint",
                "the query was searched for as it stands; after bool: it is read as Boolean, or its fault is named",
            )?;
        } else if literal.is_some_and(|text| Suggestion::looks_like_regex(text)) {
            output.tell(
                "hint",
                "the query was searched for as it stands; a regex starts with regex: or follows -e",
            )?;
        }
        return Ok(());
    }
    let files = plural(files_covered(summary, places, options, client).await?, "file", "files");
    output.tell("no match", &format!("searched {files}{}", filters_in_force(query, options)))?;
    let Some(literal) = literal else { return Ok(()) };
    if let Some(Suggestion { reading, query, items, cut }) =
        client.suggest(literal, places, options).await?
    {
        let query = shlex::try_quote(&query).unwrap_or_default();
        output.tell(
            "suggestion",
            &format!("as {reading}, {query} finds{}:", if cut { ", among more" } else { "" }),
        )?;
        let mut printer = Printer::new(&SearchOptions::default(), false);
        items.into_iter().try_for_each(|item| printer.print(item, output))?;
    }
    Ok(())
}

/// The index also counts files that the globs leave out, so under globs they are counted by name.
async fn files_covered(
    summary: SearchSummary,
    places: &[Place],
    options: &SearchOptions,
    client: &Client,
) -> Result<u64, Error> {
    let (globs, Filter { include, exclude }) = (&options.globs, &options.filter);
    if summary.files_ruled_out == 0 || [globs, include, exclude].into_iter().all(Vec::is_empty) {
        return Ok(summary.files_searched);
    }
    let options = SearchOptions { report: Report::Name, limit: None, ..options.clone() };
    let mut names = client.search(&Query::FileGlob("*".into()), places, &options);
    while names.next().await?.is_some() {}
    Ok(names.summary().results)
}

fn filters_in_force(query: &Query, options: &SearchOptions) -> String {
    let mut left_out = Vec::from_iter((!query.is_for_names()).then_some("binary files"));
    left_out.extend((!options.hidden).then_some("hidden files (--hidden)"));
    left_out.extend((!options.no_ignore).then_some("ignored files (--no-ignore)"));
    let flags = [
        ("-g", &options.globs),
        ("--include", &options.filter.include),
        ("--exclude", &options.filter.exclude),
    ];
    let globs: String = flags
        .iter()
        .flat_map(|(flag, globs)| globs.iter().map(move |glob| format!(" {flag} '{glob}'")))
        .collect();
    format!(
        "{}{globs}{}{}",
        if globs.is_empty() { "" } else { " under" },
        if left_out.is_empty() { "" } else { ", leaving out " },
        left_out.join(", ")
    )
}
