//! `search`.

mod query;
mod scan;
mod suggest;

use std::ops::{Range, RangeInclusive};

pub use query::parse_query;
pub(crate) use scan::{Scan, root};
pub use suggest::Suggestion;

use crate::{Client, Error, Location, Place, Query, Result, SearchOptions, SearchSummary, Version};

/// What a [`Search`] yields. All that follows a `File` concerns that file, until the next.
#[derive(Clone, Debug)]
pub enum SearchItem {
    /// A file that matches.
    File(Location),
    /// A line that matches, or one of context.
    Line(Line),
    /// A match of a structural query. Its lines follow.
    Match {
        /// Its first and its last line.
        lines: RangeInclusive<u64>,
        /// Where in the file it is.
        bytes: Range<usize>,
    },
    /// How many lines or structures match, if that was asked for.
    Count(u64),
    /// The file's version, after its lines, if [`SearchOptions::versions`] asked.
    Version(Version),
    /// The file is binary, so its further matches are not shown.
    Binary,
    /// Something that could not be read. The search goes on.
    Note(Error),
}

/// A line of a file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Line {
    /// The first is 1.
    pub number: u64,
    /// Without the newline.
    pub text: Vec<u8>,
    /// If not, it is context.
    pub is_match: bool,
    /// Where in `text` the first hundred matches are, if [`SearchOptions::spans`] asked.
    pub spans: Vec<Range<usize>>,
}

/// A running search, from [`Client::search`]. Dropping it stops the search on the target.
pub struct Search(Engine);

enum Engine {
    Text(Box<Scan>),
    #[cfg(feature = "structure")]
    Structure(Box<crate::structure::Matches>),
    Refused(Error),
}

impl Client {
    /// Searches files and trees where they are, as ripgrep or ast-grep would. Work starts with the
    /// first [`Search::next`], and files come in no fixed order. The [crate's example](crate) shows it.
    pub fn search(&self, query: &Query, places: &[Place], options: &SearchOptions) -> Search {
        Search(match query {
            #[cfg(feature = "structure")]
            Query::Structure { .. } => crate::structure::Matches::new(self, query, places, options)
                .map_or_else(Engine::Refused, |matches| Engine::Structure(Box::new(matches))),
            #[cfg(not(feature = "structure"))]
            Query::Structure { .. } => Engine::Refused(Error::left_out("structure")),
            _ => Engine::Text(Box::new(Scan::new(self, query, places, options, Vec::new()))),
        })
    }
}

impl Search {
    /// The next item, or `None` at the end.
    pub async fn next(&mut self) -> Result<Option<SearchItem>> {
        match &mut self.0 {
            Engine::Text(scan) => scan.next().await,
            #[cfg(feature = "structure")]
            Engine::Structure(matches) => matches.next().await,
            Engine::Refused(error) => Err(error.clone()),
        }
    }

    /// The next item if it has arrived already. `None` is the moment to flush what shows them.
    #[cfg(feature = "cli")]
    pub(crate) fn next_ready(&mut self) -> Result<Option<SearchItem>> {
        match &mut self.0 {
            Engine::Text(scan) => scan.next_ready(),
            #[cfg(feature = "structure")]
            Engine::Structure(matches) => Ok(matches.ready.pop_front()),
            Engine::Refused(error) => Err(error.clone()),
        }
    }

    /// The totals. They are complete once [`Search::next`] has returned `None`.
    pub fn summary(&self) -> SearchSummary {
        match &self.0 {
            Engine::Text(scan) => scan.summary(),
            #[cfg(feature = "structure")]
            Engine::Structure(matches) => matches.summary,
            Engine::Refused(_) => SearchSummary::default(),
        }
    }
}
