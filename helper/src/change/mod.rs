//! Guarded changes to the text of files.
//!
//! Each kind of change locks its files, reads them, and works out a [`Mutation`] for each. One
//! [`Commit`] then makes those atomic, durable and undoable.

mod commit;
mod edit;
mod endings;
mod history;
mod lock;
mod patch;
mod publish;
mod record;
mod replace;
mod report;
mod subject;
mod undo;
mod write;

use std::path::PathBuf;

pub(crate) use commit::Commit;
pub use endings::to_crlf;
pub(crate) use endings::to_lf;
pub(crate) use history::History;
pub(crate) use lock::Locks;
use longreach_protocol::ops::{Change, ChangeJob, Consent, Outcome};
use longreach_protocol::{Metadata, Result};
pub(crate) use record::IndexChange;
pub use subject::too_large;
pub(crate) use subject::{Content, Subject, real_path};

use crate::dispatch::{Context, Handle, Stream};

/// What becomes of a file's permission bits.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub(crate) enum Mode {
    #[default]
    Keep,
    Exact(u16),
    Executable(bool),
}

impl Mode {
    fn applied_to(self, bits: u16) -> u16 {
        match self {
            Self::Keep => bits,
            Self::Exact(bits) => bits,
            Self::Executable(true) => bits | (bits & 0o444) >> 2,
            Self::Executable(false) => bits & !0o111,
        }
    }
}

/// What one file is to become.
pub(crate) struct Mutation {
    pub(crate) subject: Subject,
    pub(crate) after: Content,
    pub(crate) mode: Mode,
    /// The file whose owner, mode and extended attributes a new one takes.
    template: Option<(PathBuf, Metadata)>,
    /// The other file of a rename, as it was spelled and as it really is.
    partner: Option<(PathBuf, PathBuf)>,
    /// What happens to the file's index entry at the same time, for `undo` to take back too.
    pub(crate) index: Option<IndexChange>,
    /// Directories that a deletion empties are removed, up to this one.
    pub(crate) tidy_up_to: Option<PathBuf>,
    replacements: u64,
    /// `after` is the old content and more, which goes at the end of the same file.
    appends: bool,
    /// It takes back the change that made the file read-only.
    unlocks: bool,
}

impl Mutation {
    pub(crate) fn new(subject: Subject, after: Content) -> Self {
        Self {
            subject,
            after,
            mode: Mode::Keep,
            template: None,
            partner: None,
            index: None,
            tidy_up_to: None,
            replacements: 0,
            appends: false,
            unlocks: false,
        }
    }
}

impl Handle for Change {
    const IS_WITNESSED: bool = true;

    fn handle(self, context: Context, mut stream: Stream<Self>) -> Result<Outcome> {
        let job = pollster::block_on(stream.input.recv_whole())?;
        let path = self.path.as_path();
        let mut commit = Commit::new(context, self.workspace.as_path(), &self.consent);
        let outcome = match job {
            ChangeJob::Write { guard, mode, content } => {
                // Whoever writes a whole file knows what is in it.
                commit.shows_diffs = self.consent == Consent::DryRun;
                write::write(&mut commit, path, guard, mode, content)
            }
            ChangeJob::Edit { guard, edits } => edit::edit(&mut commit, path, guard, &edits),
            ChangeJob::Patch(files) => patch::patch(&mut commit, path, &files),
            ChangeJob::Undo => undo::undo(&mut commit, path),
        };
        // The outcome is true whether or not anyone still listens for the details.
        report::send_reports(commit.reports, &stream.output).ok();
        outcome
    }
}
