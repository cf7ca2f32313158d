//! How to tell from a path whether its change was made.

use std::path::Path;

use longreach_protocol::ops::{FileAction, Version};
use longreach_protocol::{ByteString, Code, Effect, Identity, Metadata, Timestamp};
use nix::fcntl::AT_FDCWD;
use serde::{Deserialize, Serialize};

use crate::change::Subject;
use crate::fs;

/// A state that a path can be found in.
#[derive(Clone, Copy, Serialize, Deserialize)]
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

    fn fits(self, real: &Path) -> bool {
        let found = || fs::lookup(AT_FDCWD, real).ok();
        match self {
            Self::Absent => found() == Some(None),
            Self::Size(size) => found().flatten().is_some_and(|found| found.size == size),
            Self::Stamp(identity, size, time) => found().flatten().is_some_and(|found| {
                (found.identity, found.size, found.modified) == (identity, size, time)
            }),
            Self::Content(version, mode) => match Subject::read(real, real.into()) {
                Ok(now) => {
                    now.version == version
                        && mode
                            .is_none_or(|mode| now.metadata.is_some_and(|found| found.mode == mode))
                }
                Err(error) => error.code == Code::WrongKind && version.is_none(),
            },
        }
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

    #[cfg(target_os = "linux")]
    pub(super) fn testify(&self) -> Effect {
        match self.real.as_path() {
            real if self.after.fits(real) => Effect::Applied,
            real if self.before.is_some_and(|before| before.fits(real)) => Effect::NotApplied,
            _ => Effect::Unknown,
        }
    }
}
