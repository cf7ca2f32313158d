//! The index's part in taking back the undo of a hunk.

use std::path::Path;

use longreach_protocol::{Code, Error, Result};

use super::index_file::{IndexFile, Update};
use super::index_lock::IndexLock;
use super::repository::{Blob, REGULAR};
use super::scope::Scope;
use crate::change::IndexChange;
use crate::dispatch::Context;

/// An index that is locked, and whose successor is ready.
pub(crate) struct IndexRestoration(IndexLock);

impl IndexRestoration {
    /// Gets ready to take back `change` of the file at `real`, unless its entry has changed since.
    pub(crate) fn prepare(context: Context, real: &Path, change: &IndexChange) -> Result<Self> {
        let Scope { repository, relative, .. } = Scope::resolve(real)?;
        let lock = IndexLock::acquire(&repository, context)?;
        let index = IndexFile::read(&repository)?;
        let parse = |entry: &Option<(u32, String)>| {
            entry
                .as_ref()
                .map(|(mode, id)| Ok(Blob { mode: *mode, id: repository.parse_id(id.as_bytes())? }))
                .transpose()
        };
        let (before, after): (Result<_>, Result<_>) = (parse(&change.before), parse(&change.after));
        let before = before?;

        let staged =
            match super::status::status(&repository, &index, &relative, context.cancellation)?
                .candidates
                .get(&relative)
            {
                Some(candidate) => candidate.index,
                None => repository.committed(&relative)?,
            };
        // `git gc` may have removed what nothing refers to any more.
        let is_lost = before.is_some_and(|blob| {
            !repository.library.odb().is_ok_and(|objects| objects.exists(blob.id))
        });
        if staged != after? || is_lost {
            return Err(Error::new(
                Code::Stale,
                "its entry in Git's index has changed since the change that would be taken back",
            )
            .hint("edit it instead"));
        }
        let intent_to_add = change.was_intent_to_add;
        let blob = if intent_to_add {
            Some(Blob { mode: REGULAR, id: repository.write_blob(b"")? })
        } else {
            before
        };
        lock.prepare(
            &repository,
            &index,
            &[Update { path: relative, blob, intent_to_add, ..Update::default() }],
            context.receipt,
        )?;
        Ok(Self(lock))
    }

    pub(crate) fn publish(self) -> Result<()> {
        self.0.publish()
    }
}
