use std::ffi::OsString;

use serde_json::json;

use super::change_view::{self, Detail};
use super::changes::{hunk_json, label};
use super::stage::listing_current;
use super::{Context, Outcome, Status};
use crate::{ChangeOptions, Error, HunkAnchor, Place};

/// Take back a hunk, or the last change of a file
///
/// With an anchor from `ctl changes`, that hunk becomes as HEAD has it, in the worktree and the index.
/// With `last`, the file's last write, edit, patch, replacement or hunk undo is taken back, unless
/// the file has changed since.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ctl undo vps:src/main.c CHANGE#3f9c0a1b7e52\n  ctl undo vps:app.conf last"
)]
pub(in crate::cli) struct Undo {
    /// The file, or with anchors any directory above it in the worktree
    place: OsString,

    /// Anchors, or the word `last`
    #[arg(required = true, value_name = "ANCHOR|last")]
    what: Vec<String>,
}

impl Undo {
    pub(super) async fn run(self, Context { client, output, yes }: &mut Context) -> Outcome {
        let place = Place::parse(self.place)?;
        if self.what == ["last"] {
            let result =
                client.undo_last(&place, ChangeOptions { dry_run: false, yes: *yes }).await;
            return change_view::finish(result, Detail::Full, output);
        }
        let parse = |text: &String| {
            text.parse::<HunkAnchor>().map_err(|why| {
                Error::invalid(format!("{text:?}: {why}"))
                    .with_hint("give anchors, or `last` alone")
            })
        };
        let anchors = self.what.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
        let report = listing_current(client.undo_hunks(&place, &anchors, *yes).await, output)?;

        let [worktree, index] = [report.worktree_changed, report.index_changed]
            .map(|changed| if changed { "restored" } else { "unchanged" });
        for hunk in &report.hunks {
            let mut value = hunk_json(hunk, output);
            (value["worktree"], value["index"]) = (json!(worktree), json!(index));
            output.result(
                value,
                format!(
                    "undid {} {}; worktree {worktree}, index {index}",
                    hunk.anchor,
                    label(hunk)
                ),
            )?;
        }
        Ok(Status::Done)
    }
}
