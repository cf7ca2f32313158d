//! What is said of a mutation: to the caller, and to a later helper should the answer be lost.

use longreach_protocol::Result;
use longreach_protocol::ops::{FileAction, FileReport};

use super::publish::sibling_path;
use super::{Content, Mutation};
use crate::channel::{Batcher, Outlet};
use crate::diff;
use crate::receipt::{Mark, Witness};

pub(super) fn action(Mutation { subject, after, mode, .. }: &Mutation) -> FileAction {
    let keeps_mode = subject.metadata.is_none_or(|found| mode.applied_to(found.mode) == found.mode);
    match (&subject.content, after) {
        (before, after)
            if before == after && (keeps_mode || !matches!(after, Content::File(_))) =>
        {
            FileAction::Unchanged
        }
        (Content::Missing, _) => FileAction::Created,
        (_, Content::Missing) => FileAction::Deleted,
        _ => FileAction::Modified,
    }
}

pub(super) fn describe(mutation: &Mutation, before: Option<&[u8]>) -> Result<FileReport> {
    let Mutation { subject, after, .. } = mutation;
    let diff = before.map(|before| diff::unified(before, after.bytes(), [0, 0])).transpose()?;
    Ok(FileReport {
        path: subject.path.as_path().into(),
        action: action(mutation),
        partner: mutation.partner.as_ref().map(|(path, _)| path.as_path().into()),
        before: subject.version,
        after: after.version().filter(|_| subject.content != Content::Large),
        diff: diff.unwrap_or_default(),
        replacements: mutation.replacements,
        ..FileReport::default()
    })
}

pub(super) fn witness(
    Mutation { subject, after, mode, .. }: &Mutation,
    report: &FileReport,
) -> Witness {
    let old_mode = subject.metadata.map(|found| found.mode);
    // Only where the content stays does the mode have to tell.
    let new_mode =
        old_mode.filter(|_| report.before == report.after).map(|bits| mode.applied_to(bits));
    let after = match (&subject.content, subject.metadata) {
        (Content::Large, Some(found)) => Mark::Size(found.size + after.bytes().len() as u64),
        _ => Mark::Content(report.after, new_mode),
    };
    let missing = subject.directory().ancestors().take_while(|above| !above.exists());
    Witness {
        report: Some((report.path.clone(), report.action)),
        scaffolding: [sibling_path(subject).into()]
            .into_iter()
            .chain(missing.map(Into::into))
            .collect(),
        ..Witness::new(&subject.real, Some(Mark::Content(report.before, old_mode)), after)
    }
}

pub(super) fn send_reports(
    reports: Vec<FileReport>,
    output: &dyn Outlet<Vec<FileReport>>,
) -> Result<()> {
    let mut batcher = Batcher::new(output, |reports| reports);
    for report in reports {
        let weight = 256 + 2 * report.path.len() + report.diff.text.len();
        batcher.push(report, weight)?;
    }
    batcher.flush()
}
