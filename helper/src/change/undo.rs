//! `undo PLACE last`.

use std::path::Path;

use longreach_protocol::ops::Outcome;
use longreach_protocol::{Code, Error, Result};

use super::{Commit, Locks, Mode, Mutation, Subject, real_path};
use crate::git::IndexRestoration;

pub(super) fn undo(commit: &mut Commit, path: &Path) -> Result<Outcome> {
    let nothing = |path: &Path| {
        Error::new(Code::NotFound, "no change of it is on record")
            .at(path)
            .hint("only the last change of a file can be taken back, once, for seven days")
    };
    // A patch may have changed a link itself, where an edit changes what it leads to.
    let recorded = |real: std::path::PathBuf| Some((commit.history.load(&real)?, real));
    let (record, real) = [real_path(path, false)?]
        .into_iter()
        .chain(real_path(path, true))
        .find_map(recorded)
        .ok_or_else(|| nothing(path))?;
    // In the order in which a hunk's undo takes them.
    let index = record
        .index
        .as_ref()
        .map(|change| IndexRestoration::prepare(commit.context, &real, change))
        .transpose();
    let index = index.map_err(|error| error.at(path))?;
    let partner = record.partner.map(|real| (real.as_path().to_owned(), real.as_path().to_owned()));
    let files: Vec<_> = [(path.to_owned(), real)].into_iter().chain(partner).collect();
    let _locks =
        Locks::acquire(files.iter().map(|(_, real)| &**real), commit.context.cancellation)?;

    let mut mutations = Vec::new();
    for (number, (path, real)) in files.iter().enumerate() {
        let stale = || {
            Error::new(Code::Stale, "it has changed since the change that would be taken back")
                .at(path)
                .hint("edit it instead")
        };
        // Any later change of either path of a rename has replaced its record with one of its own.
        let other = files.get(1 - number).map(|(_, real)| real.as_path().into());
        let record =
            commit.history.load(real).filter(|record| record.partner == other).ok_or_else(stale)?;
        let subject = Subject::read(path, real.clone())?;
        let before = record.restore(&subject).ok_or_else(stale)?;
        // After a crash, nobody knows whether what is there now is worth keeping.
        commit.remembers = record.rescue;
        mutations.push(Mutation {
            mode: record.mode.map_or(Mode::Keep, Mode::Exact),
            unlocks: record.mode.is_some(),
            tidy_up_to: record.made_below.map(|top| top.as_path().into()),
            partner: files.get(1 - number).cloned(),
            ..Mutation::new(subject, before)
        });
    }
    let outcome = commit.apply(&mutations)?;
    if let Some(index) = index.filter(|_| outcome.applied) {
        index.publish().map_err(|error| error.at(path).after_changes(true))?;
        // A change of the index alone has left the file, and so its record, as they were.
        commit.history.forget(&mutations[0].subject.real);
    }
    Ok(outcome)
}
