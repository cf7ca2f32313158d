use std::ffi::OsString;

use anstyle::Style;
use serde_json::{Value, json};

use super::change_view::{print_diff, set_diff};
use super::{Context, Failure, Outcome, Status, note_missing_colons, place_or_here};
use crate::cli::output::{Output, set_text, word};
use crate::{Hunk, HunkKind};

/// List the hunks between HEAD, the index and the worktree
///
/// Each is staged, unstaged or partial, and has an anchor for `stage`, `unstage` and `undo`. The
/// anchor holds for as long as the hunk's text does. The target needs no `git`.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ctl changes vps:\n  ctl changes vps:src/main.c --json")]
pub(in crate::cli) struct Changes {
    /// A file or a directory in a worktree [default: the current directory]
    place: Option<OsString>,

    /// Print one line for each hunk, without its text
    #[arg(short, long)]
    short: bool,
}

impl Changes {
    pub(super) async fn run(self, context: &mut Context) -> Outcome {
        note_missing_colons(&self.place, context)?;
        let Context { client, output, .. } = context;
        let changes = client.changes(&place_or_here(self.place.as_ref())?).await?;
        changes.hunks.iter().try_for_each(|hunk| print(hunk, !self.short, output))?;
        changes.notes.iter().try_for_each(|note| output.note(note))?;
        if changes.hunks.is_empty() && changes.notes.is_empty() && output.is_for_reader() {
            output.tell("note", "there are no changes")?;
        }
        Ok(Status::Done)
    }
}

pub(super) fn hunk_json(hunk: &Hunk, output: &Output) -> Value {
    json!({ "place": output.place(&hunk.location), "anchor": hunk.anchor.to_string(), "state": hunk.state, "kind": hunk.kind, "line": hunk.line })
}

/// Where it is, and what it is unless it is a change of lines.
pub(super) fn label(hunk: &Hunk) -> String {
    match hunk.kind {
        HunkKind::Lines => format!("{}:{}", hunk.location, hunk.line),
        kind => format!(
            "{} ({}{})",
            hunk.location,
            word(kind),
            if hunk.diff.binary { ", binary" } else { "" }
        ),
    }
}

pub(super) fn print(hunk: &Hunk, with_text: bool, output: &mut Output) -> Result<(), Failure> {
    let halves = ["staged", "unstaged"].into_iter().zip(hunk.halves.iter().flatten());
    if output.is_json() {
        let mut value = hunk_json(hunk, output);
        if with_text {
            set_diff(&mut value, &hunk.diff);
            halves
                .for_each(|(name, diff)| set_text(&mut value, &format!("{name}_diff"), &diff.text));
        }
        return output.json(&value);
    }
    output.text(
        Style::new().bold(),
        format!("{} {:<8} {}", hunk.anchor, word(hunk.state), label(hunk)).as_bytes(),
    )?;
    output.bytes(b"\n")?;
    match &hunk.halves {
        _ if !with_text => Ok(()),
        None => print_diff(&hunk.diff, output),
        Some(_) => halves.into_iter().try_for_each(|(name, diff)| {
            output.result(Value::Null, format!("{name}:")).and_then(|()| print_diff(diff, output))
        }),
    }
}
