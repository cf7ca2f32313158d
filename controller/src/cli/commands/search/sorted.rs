//! A search for a model: the same answer each time, and a selection to replace through.

use serde_json::json;

use super::printer::Printer;
use crate::cli::failure::Failure;
use crate::cli::mcp::Selection;
use crate::cli::output::{Output, plural};
use crate::{
    Client, Location, Place, Query, ReplaceOptions, Report, SearchItem, SearchOptions,
    SearchSummary,
};

/// Past either, the search is stopped.
const MAX_RESULTS: u64 = 100_000;
const MAX_BYTES: usize = 64 << 20;

const MAX_NOTES: usize = 10;

type Found = Vec<(Location, Vec<SearchItem>)>;

fn is_result(item: &SearchItem, report: Report, is_structural: bool) -> bool {
    match item {
        SearchItem::Line(line) => line.is_match && !is_structural,
        SearchItem::Match { .. } => true,
        SearchItem::File(_) => report != Report::Lines,
        _ => false,
    }
}

pub(super) async fn search(
    query: &Query,
    places: &[Place],
    options: &SearchOptions,
    client: &Client,
    output: &mut Output,
) -> Result<SearchSummary, Failure> {
    let is_ranked = matches!(query, Query::FileFuzzy(_));
    let is_structural = matches!(query, Query::Structure { .. });
    let versions = is_structural || matches!(query, Query::Literal(_) | Query::Regex(_));
    // Which results a limit keeps must not depend on which came first.
    let limit = options.limit.filter(|_| is_ranked).or(Some(MAX_RESULTS));
    let mut search =
        client.search(query, places, &SearchOptions { limit, versions, ..options.clone() });
    let (mut files, mut notes, mut bytes) = (Found::new(), Vec::new(), 0);
    while let Some(item) = search.next().await?.filter(|_| bytes <= MAX_BYTES) {
        bytes += 256 + if let SearchItem::Line(line) = &item { line.text.len() } else { 0 };
        match item {
            SearchItem::Note(note) => notes.push(note),
            SearchItem::File(file) => files.push((file.clone(), vec![SearchItem::File(file)])),
            item => drop(files.last_mut().map(|(_, items)| items.push(item))),
        }
    }
    if !is_ranked {
        files.sort_by(|(one, _), (other, _)| {
            (one.target(), one.path()).cmp(&(other.target(), other.path()))
        });
    }
    let items = || files.iter().flat_map(|(_, items)| items);
    let found =
        items().filter(|item| is_result(item, options.report, is_structural)).count() as u64;
    let shown = found.min(options.limit.unwrap_or(u64::MAX));
    let is_stopped = bytes > MAX_BYTES || (search.summary().cut && limit == Some(MAX_RESULTS));

    if is_stopped {
        output.tell(
            "note",
            "there is too much to find, so this is an arbitrary part; narrow the search",
        )?;
    } else if options.report == Report::Lines && found > 0 {
        let spans = |item: &SearchItem| {
            if let SearchItem::Line(line) = item { line.spans.len() as u64 } else { 0 }
        };
        let matches = items().filter(|_| !is_structural).map(spans).sum();
        let selected = selected(&files).filter(|_| shown == found);
        let selection = selected.zip(output.transcript()).map(|(files, transcript)| {
            let options = ReplaceOptions {
                search: SearchOptions { limit: None, ..options.clone() },
                write: true,
                selection: Some(files),
            };
            transcript.memory.borrow_mut().keep_selection(Selection {
                query: query.clone(),
                places: places.into(),
                options,
                matches,
            })
        });
        let (lines, count) = (
            if is_structural {
                plural(found, "match", "matches")
            } else {
                plural(found, "line", "lines")
            },
            plural(files.len() as u64, "file", "files"),
        );
        let offer = selection.as_ref().map(|id| format!("; selection {id}")).unwrap_or_default();
        output.result(json!({ "selection": selection }), format!("{lines} in {count}{offer}"))?;
    }
    let (mut printer, mut printed) = (Printer::new(options, false), 0);
    let is_binary_only = found == 0 && !files.is_empty();
    for item in files.into_iter().flat_map(|(_, items)| items) {
        let is_result = is_result(&item, options.report, is_structural);
        if printed == shown && shown < found && (is_result || matches!(item, SearchItem::File(_))) {
            break;
        }
        printed += u64::from(is_result);
        printer.print(item, output)?;
    }
    notes.sort_by_key(ToString::to_string);
    notes.iter().take(MAX_NOTES).try_for_each(|note| output.note(note))?;
    if notes.len() > MAX_NOTES {
        output.tell("note", &format!("{} more could not be read", notes.len() - MAX_NOTES))?;
    }
    let cut = shown < found || search.summary().cut;
    Ok(SearchSummary { results: shown.max(is_binary_only.into()), cut, ..search.summary() })
}

/// `None` if a file that has shown lines has no version.
fn selected(files: &Found) -> Option<Vec<(Location, crate::Version)>> {
    let version = |(file, items): &(Location, Vec<_>)| match items.last() {
        Some(SearchItem::Version(version)) => Some((file.clone(), *version)),
        _ => None,
    };
    files
        .iter()
        .filter(|(_, items)| !matches!(items.last(), Some(SearchItem::Binary)))
        .map(version)
        .collect()
}
