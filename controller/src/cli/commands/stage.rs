//! `stage` and `unstage`, which differ only in their direction.

use std::ffi::OsString;

use serde_json::json;

use super::changes::{self, hunk_json, label};
use super::{Context, Failure, Outcome, Status};
use crate::cli::output::{Output, word};
use crate::{Error, HunkAnchor, HunkReport, HunkState, Place, Result};

#[derive(clap::Args)]
pub(in crate::cli) struct Hunks {
    /// A file or a directory in a worktree
    place: OsString,

    /// Anchors from `ctl changes` [default: everything there]
    #[arg(value_name = "ANCHOR")]
    anchors: Vec<HunkAnchor>,
}

impl Hunks {
    pub(super) async fn run(
        self,
        goal: HunkState,
        Context { client, output, .. }: &mut Context,
    ) -> Outcome {
        let place = Place::parse(self.place)?;
        let result = match goal {
            HunkState::Staged => client.stage(&place, &self.anchors).await,
            _ => client.unstage(&place, &self.anchors).await,
        };
        let (report, verb) = (listing_current(result, output)?, word(goal));
        for hunk in &report.hunks {
            let mut value = hunk_json(hunk, output);
            (value["state"], value["was"]) = (json!(goal), json!(hunk.state));
            let already = if hunk.state == goal { "already " } else { "" };
            output.result(value, format!("{already}{verb} {} {}", hunk.anchor, label(hunk)))?;
        }
        if report.hunks.is_empty() && !output.is_json() {
            let text = if report.index_changed {
                format!("{verb} {place}")
            } else {
                format!("nothing to {} in {place}", verb.trim_end_matches('d'))
            };
            output.result(json!(null), text)?;
        }
        Ok(Status::Done)
    }
}

/// If an anchor no longer fits, prints the hunks that there are before the failure.
pub(super) fn listing_current(
    result: Result<HunkReport>,
    output: &mut Output,
) -> Result<HunkReport, Failure> {
    let print = |error: &Error| {
        drop(error.hunks().iter().try_for_each(|hunk| changes::print(hunk, false, output)))
    };
    Ok(result.inspect_err(print)?)
}
