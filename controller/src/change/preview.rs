//! A change of text, for the person who is to approve it.

use longreach_protocol::ops::{ChangeJob, FilePatch};

use super::FileChange;
use crate::rules::Operation;
use crate::{FileAction, Version};

/// What it is called, and what of it no diff shows.
pub(super) fn describe(job: &ChangeJob) -> (Operation, String) {
    let mode =
        |file: &FilePatch| Some(format!("{:?} becomes {:?}\n", file.paths.first()?, file.mode?));
    match job {
        ChangeJob::Write { mode, .. } => {
            (Operation::Write, mode.map(|mode| format!("mode {mode:o}\n")).unwrap_or_default())
        }
        ChangeJob::Edit { .. } => (Operation::Edit, String::new()),
        ChangeJob::Patch(diffs) => {
            (Operation::Patch, diffs.iter().flatten().filter_map(mode).collect())
        }
        ChangeJob::Undo => (Operation::Undo, String::new()),
    }
}

pub(super) fn preview(files: &[FileChange]) -> Vec<u8> {
    let mut files: Vec<_> = files.iter().collect();
    files.sort_by_key(|file| file.location.path());
    let mut text = Vec::new();
    for FileChange { location, action, diff, previous, version, .. } in files {
        let verb = match action {
            FileAction::Unchanged => "keep",
            FileAction::Created => "create",
            FileAction::Modified => "change",
            FileAction::Deleted => "delete",
        };
        text.extend(format!("{verb} {}\n", location.url()).bytes());
        text.extend(&diff.text);
        if diff.cut || diff.binary {
            let [old, new] =
                [previous, version].map(|it| it.as_ref().map_or("none".into(), Version::to_string));
            text.extend(
                format!("(binary, or too long to show: version {old} becomes {new})\n").bytes(),
            );
        }
    }
    text
}
