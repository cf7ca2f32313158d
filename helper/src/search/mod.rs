//! `search`, with ripgrep's walker and searcher.

mod ascii_first;
mod boolean;
mod collect;
mod content;
#[cfg(target_os = "linux")]
mod index;
mod names;
mod opener;
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only the index fills one"))]
mod path_list;
mod pattern;
mod results;
mod sieve;
mod thrift;
mod walk;

use std::time::Duration;

use longreach_protocol::Result;
use longreach_protocol::ops::{Query, Search, SearchSummary};

use crate::channel::with_ticker;
use crate::dispatch::{Context, Handle, Stream};
use ascii_first::AsciiFirst;
use boolean::BooleanMatcher;
pub(crate) use collect::matching_files;
#[cfg(target_os = "linux")]
pub(crate) use index::Indexes;
#[cfg(target_os = "linux")]
pub(crate) use pattern::line_regex;
pub(crate) use pattern::replacing_matcher;
use results::Results;
pub use thrift::THRIFT_SWITCH;
use thrift::Thrift;
use walk::Walk;

/// Results wait at most this long for others to share a message with.
const FLUSH_INTERVAL: Duration = Duration::from_millis(20);

/// Such a file is searched as other bytes than it has.
fn is_utf16(start: &[u8]) -> bool {
    matches!(start, [0xff, 0xfe, ..] | [0xfe, 0xff, ..])
}

impl Handle for Search {
    fn handle(self, context: Context, stream: Stream<Self>) -> Result<SearchSummary> {
        self.query.check()?;
        let _thrift = Thrift::begin();
        let options = &self.options;
        let results = Results::new(&stream.output, options.limit, context.cancellation);
        #[cfg(target_os = "linux")]
        let consultation = (!options.no_index).then(|| context.account.indexes.consult(&self));
        let mut walk = Walk::new(&self.roots, options, &results)?;
        if self.query.is_for_names() {
            walk.files_per_thread = 4096;
        }
        #[cfg(target_os = "linux")]
        let walk = Walk { shortlister: consultation.as_ref().map(|one| one as _), ..walk };
        let search = || match &self.query {
            Query::Literal(text) => content::search(&walk, &pattern::literal(text, options)?),
            Query::Regex(regex) => match AsciiFirst::new(regex, options) {
                Some(matcher) => content::search(&walk, &matcher),
                None => content::search(&walk, &pattern::regex(regex, options)?),
            },
            Query::Boolean(steps) => content::search(&walk, &BooleanMatcher::new(steps, options)?),
            Query::FileGlob(glob) => names::by_glob(&walk, glob),
            Query::FileFuzzy(text) => names::by_likeness(&walk, text),
            Query::Structure { .. } => sieve::search(&walk, &self.sieves),
        };
        with_ticker(FLUSH_INTERVAL, || results.flush_if_free(), search)?;
        results.finish()
    }
}
