use std::ffi::OsString;

use super::change_view::{self, Detail};
use super::{Context, Outcome};
use crate::{ChangeOptions, Code, Error, Place};

/// Apply the unified diff on stdin
///
/// It takes what `git diff` and `diff -u` write, with new, deleted and renamed files, modes and
/// links. Every file is checked before any is changed. A hunk may have moved, but must match exactly.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  git diff | ctl patch vps:/srv/app")]
pub(in crate::cli) struct Patch {
    /// The directory at which the diff's paths start
    #[arg(value_name = "DIR")]
    directory: OsString,

    /// Apply this text, and not stdin
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    diff: Option<OsString>,

    /// Take this many leading components off the paths [default: a/ and b/, or the tops of a diff -r]
    #[arg(short = 'p', long, value_name = "N")]
    strip: Option<usize>,

    /// Check and show the diffs, but change nothing
    #[arg(short = 'n', long)]
    pub(super) dry_run: bool,
}

impl Patch {
    pub(super) async fn run(self, Context { client, output, yes }: &mut Context) -> Outcome {
        let directory = Place::parse(self.directory)?;
        let patch =
            crate::Patch::parse(&change_view::text_or_stdin(self.diff, client).await?, self.strip)?;
        for line in patch.omissions() {
            output.note(&Error::new(
                Code::Incomplete,
                format!("the diff does not describe this (see `diff -N`): {line}"),
            ))?;
        }
        let result = client
            .patch(&directory, &patch, ChangeOptions { dry_run: self.dry_run, yes: *yes })
            .await;
        change_view::finish(result, Detail::Summary.unless(self.dry_run), output)
    }
}
