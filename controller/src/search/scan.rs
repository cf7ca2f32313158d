//! What the helpers find, one machine after another.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use longreach_protocol as protocol;
use longreach_protocol::ops::{self, SearchEvent, SearchRoot, Sieve};

use crate::client::retrying;
use crate::feed::Feed;
use crate::site::{Site, each, group};
use crate::{Client, Line, Place, Query, Result, SearchItem, SearchOptions, SearchSummary};

/// Twice what a helper sends at most.
const MAX_LINE: usize = 256 << 20;

pub(crate) struct Scan {
    client: Client,
    query: Query,
    options: SearchOptions,
    sieves: Vec<Sieve>,
    /// Until the search has started.
    places: Option<Vec<Place>>,
    /// The sites of each machine that is still to come.
    waiting: VecDeque<Vec<Site>>,
    feed: Option<Feed<ops::Search>>,
    events: std::vec::IntoIter<SearchEvent>,
    /// The text of those events, and how much of it has been used.
    text: (Vec<u8>, usize),
    /// That of the latest file, below its root.
    path: Vec<u8>,
    long_line: Vec<u8>,
    summary: SearchSummary,
}

impl Scan {
    pub(crate) fn new(
        client: &Client,
        query: &Query,
        places: &[Place],
        options: &SearchOptions,
        sieves: Vec<Sieve>,
    ) -> Self {
        Self {
            client: client.clone(),
            sieves,
            query: query.clone(),
            options: options.clone(),
            places: Some(places.to_vec()),
            waiting: VecDeque::new(),
            feed: None,
            events: Vec::new().into_iter(),
            text: (Vec::new(), 0),
            path: Vec::new(),
            long_line: Vec::new(),
            summary: SearchSummary::default(),
        }
    }

    pub(crate) async fn next(&mut self) -> Result<Option<SearchItem>> {
        loop {
            if let Some(item) = self.next_ready()? {
                return Ok(Some(item));
            }
            if let Some(feed) = &mut self.feed {
                match feed.next().await? {
                    Some(batch) => {
                        (self.events, self.text) = (batch.events.into_iter(), (batch.text, 0))
                    }
                    None => self.end_machine(),
                }
            } else if let Some(places) = self.places.take() {
                let locate = || {
                    each(&places, |place| self.client.locate_for_reading(place, crate::Unit::Lines))
                };
                self.waiting = group(retrying(locate).await?).into();
            } else if let Some(sites) = self.waiting.pop_front().filter(|_| !self.summary.cut) {
                let (client, query, options) = (&self.client, &self.query, &self.options);
                let limit = options.limit.map(|limit| limit.saturating_sub(self.summary.results));
                let open = || async {
                    let mut sites = sites.clone();
                    for site in &mut sites {
                        *site = client.revive(site).await?;
                    }
                    let (roots, options) = (
                        sites.iter().map(root).collect(),
                        SearchOptions { limit, ..options.clone() },
                    );
                    Feed::open(
                        sites,
                        ops::Search {
                            roots,
                            query: query.clone(),
                            options,
                            sieves: self.sieves.clone(),
                        },
                    )
                    .await
                };
                self.feed = Some(retrying(open).await?);
            } else {
                return Ok(None);
            }
        }
    }

    pub(crate) fn next_ready(&mut self) -> Result<Option<SearchItem>> {
        let Some(feed) = &self.feed else { return Ok(None) };
        let malformed = || feed.error(protocol::Error::protocol("a malformed search result"));
        let (text, used) = &mut self.text;
        let mut take = |length: u32| {
            let start = std::mem::replace(used, *used + length as usize);
            text.get(start..*used).ok_or_else(malformed)
        };
        for event in self.events.by_ref() {
            return Ok(Some(match event {
                SearchEvent::File { kept, .. } if usize::from(kept) > self.path.len() => {
                    return Err(malformed());
                }
                SearchEvent::File { root, kept, length } => {
                    self.path.truncate(kept.into());
                    self.path.extend_from_slice(take(length)?);
                    let site = feed.sites.get(root as usize).filter(|_| is_below(&self.path));
                    let relative = Path::new(OsStr::from_bytes(&self.path));
                    SearchItem::File(site.ok_or_else(malformed)?.location.join(relative))
                }
                SearchEvent::LineStart { .. } if self.long_line.len() > MAX_LINE => {
                    return Err(malformed());
                }
                SearchEvent::LineStart { length } => {
                    self.long_line.extend_from_slice(take(length)?);
                    continue;
                }
                SearchEvent::Line { number, length, is_match, spans } => {
                    let mut text = std::mem::take(&mut self.long_line);
                    text.extend_from_slice(take(length)?);
                    let spans = spans.into_iter().map(|(start, end)| start as usize..end as usize);
                    let spans = spans.filter(|span| text.get(span.clone()).is_some()).collect();
                    SearchItem::Line(Line { number, text, is_match, spans })
                }
                SearchEvent::Count(count) => SearchItem::Count(count),
                SearchEvent::Version(version) => SearchItem::Version(version),
                SearchEvent::Binary => SearchItem::Binary,
                SearchEvent::Note(cause) => SearchItem::Note(feed.error(*cause)),
            }));
        }
        Ok(None)
    }

    pub(crate) fn summary(&self) -> SearchSummary {
        self.summary
    }

    fn end_machine(&mut self) {
        self.path.clear();
        let part = self.feed.take().and_then(|feed| feed.reply).unwrap_or_default();
        self.summary.results = self.summary.results.saturating_add(part.results);
        self.summary.files_searched =
            self.summary.files_searched.saturating_add(part.files_searched);
        self.summary.files_ruled_out =
            self.summary.files_ruled_out.saturating_add(part.files_ruled_out);
        self.summary.cut |= part.cut;
    }
}

/// Goes from dot to dot, since this is asked of every name in a listing.
fn is_below(path: &[u8]) -> bool {
    let climbs = |dot| {
        matches!(path.split_at(dot), ([] | [.., b'/'], [b'.', b'.'] | [b'.', b'.', b'/', ..]))
    };
    !path.starts_with(b"/") && !memchr::memchr_iter(b'.', path).any(climbs)
}

pub(crate) fn root(site: &Site) -> SearchRoot {
    let relative = site.location.path().strip_prefix(&site.workspace).ok().and_then(Path::to_str);
    SearchRoot {
        path: if site.page.is_some() { site.path.clone() } else { site.location.path().into() },
        relative: relative.filter(|way| !way.is_empty()).map(Into::into),
    }
}
