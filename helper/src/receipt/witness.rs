//! How to tell from a path whether its change was made.

use std::path::Path;

use longreach_protocol::ops::{FileAction, Version};
use longreach_protocol::{ByteString, Identity, Metadata, Timestamp};
use serde::{Deserialize, Serialize};

/// A state that a path can be found in.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Mark {
    /// Nothing has its name.
    Absent,
    /// A file or link with this version, or with `None` neither. It has this mode, if one is given.
    Content(Option<Version>, Option<u16>),
    /// The very object that had this size and time.
    Stamp(Identity, u64, Timestamp),
    Size(u64),
}

impl Mark {
    pub(crate) fn stamp(found: Option<Metadata>) -> Self {
        found.map_or(Self::Absent, |found| Self::Stamp(found.identity, found.size, found.modified))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Witness {
    pub(crate) real: ByteString,
    /// `None` if nothing about it shows that it is untouched.
    pub(crate) before: Option<Mark>,
    pub(crate) after: Mark,
    /// For a file whose text changes: how the request spelled it, and what happens to it.
    pub(crate) report: Option<(ByteString, FileAction)>,
    /// Its working file, and the directories that are made for it, innermost first.
    pub(crate) scaffolding: Vec<ByteString>,
}

impl Witness {
    pub(crate) fn new(real: &Path, before: Option<Mark>, after: Mark) -> Self {
        Self { real: real.into(), before, after, report: None, scaffolding: Vec::new() }
    }
}
