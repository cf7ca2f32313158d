//! The way from one content of a file to another.
//!
//! It is stored as one line of JSON, a [`Record`], and then the bytes that belong in the middle of the file.

use std::path::Path;

use longreach_protocol::ops::Version;
use longreach_protocol::{ByteString, Result};
use serde::{Deserialize, Serialize};

use super::{Content, Mutation, Subject};
use crate::diff;

const FORMAT: u32 = 1;

/// An index entry's mode and object id, before and after a change.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct IndexChange {
    pub(crate) before: Option<(u32, String)>,
    pub(crate) after: Option<(u32, String)>,
    pub(crate) was_intent_to_add: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Before {
    Missing,
    File,
    Link,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    format: u32,
    before: Before,
    before_version: Option<String>,
    after_version: Option<String>,
    /// It holds the whole old content of a write in place that never finished.
    pub(super) rescue: bool,
    /// How many bytes at the start and the end stayed.
    kept: (usize, usize),
    /// The old mode, if the change altered it or deleted the file.
    pub(super) mode: Option<u16>,
    /// The other file of a rename.
    pub(super) partner: Option<ByteString>,
    pub(super) made_below: Option<ByteString>,
    pub(super) index: Option<IndexChange>,
    #[serde(skip)]
    middle: Vec<u8>,
}

fn text(version: Option<Version>) -> Option<String> {
    version.map(|version| version.to_string())
}

impl Record {
    /// The record that leads from `now` to `wanted`, and the bytes that go with it. With `whole`, it
    /// takes nothing from `now`. `None` for content that is too large to be held.
    fn new<'a>(
        now: (&Content, Option<Version>),
        wanted: (&'a Content, Option<Version>),
        whole: bool,
    ) -> Option<(Self, &'a [u8])> {
        let bytes = wanted.0.bytes();
        let (front, back) = if whole { (0, 0) } else { diff::shared_ends(bytes, now.0.bytes()) };
        let record = Self {
            format: FORMAT,
            before: match wanted.0 {
                Content::Missing => Before::Missing,
                Content::File(_) => Before::File,
                Content::Link(_) => Before::Link,
                Content::Large => return None,
            },
            before_version: text(wanted.1),
            after_version: text(now.1),
            rescue: whole,
            kept: (front, back),
            mode: None,
            partner: None,
            made_below: None,
            index: None,
            middle: Vec::new(),
        };
        Some((record, &bytes[front..bytes.len() - back]))
    }

    /// The stored form of the record that takes `mutation` back.
    pub(super) fn backward(
        mutation: &Mutation,
        made_below: Option<&Path>,
        rescue: bool,
    ) -> Result<Vec<u8>> {
        let Mutation { subject, after, mode, .. } = mutation;
        let (record, middle) =
            Record::new((after, after.version()), (&subject.content, subject.version), rescue)
                .ok_or_else(super::subject::too_large)?;
        let is_lost =
            |bits: &u16| mode.applied_to(*bits) != *bits || !matches!(after, Content::File(_));
        let record = Record {
            mode: subject.metadata.map(|found| found.mode).filter(is_lost),
            partner: mutation.partner.as_ref().map(|(_, real)| real.as_path().into()),
            made_below: made_below.map(Into::into),
            index: mutation.index.clone(),
            ..record
        };
        Ok(record.to_bytes(middle))
    }

    /// The stored form of a record that leads the other way: from `subject` as it is, to `after`.
    pub(super) fn forward(subject: &Subject, after: &Content) -> Option<Vec<u8>> {
        let (record, middle) =
            Self::new((&subject.content, subject.version), (after, after.version()), false)?;
        Some(record.to_bytes(middle))
    }

    fn to_bytes(&self, middle: &[u8]) -> Vec<u8> {
        [&serde_json::to_vec(self).expect("a record is plain data"), &b"\n"[..], middle].concat()
    }

    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        let (line, middle) = bytes.split_at(memchr::memchr(b'\n', bytes)? + 1);
        let record =
            serde_json::from_slice::<Self>(line).ok().filter(|record| record.format == FORMAT)?;
        Some(Self { middle: middle.into(), ..record })
    }

    /// Whether this is the version that [`Self::restore`] gives.
    pub(super) fn leads_to(&self, version: Option<Version>) -> bool {
        text(version) == self.before_version
    }

    /// The content before the change, if `now` is still what the change left.
    pub(super) fn restore(&self, now: &Subject) -> Option<Content> {
        if !self.rescue && text(now.version) != self.after_version {
            return None;
        }
        let (bytes, (front, back)) = (now.content.bytes(), self.kept);
        let old = [bytes.get(..front)?, &self.middle, bytes.get(bytes.len().checked_sub(back)?..)?]
            .concat();
        let content = match self.before {
            Before::Missing => Content::Missing,
            Before::File => Content::File(old),
            Before::Link => Content::Link(old.into()),
        };
        // Records are not synced, so a crash may have cut this one short.
        self.leads_to(content.version()).then_some(content)
    }
}
