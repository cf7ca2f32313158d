use longreach_protocol::ops::{Delete, Outcome};
use longreach_protocol::{Code, Error, Kind, Result};

use crate::dispatch::{Context, Handle, Stream};
use crate::fs::Anchor;
use crate::policy::{self, Doomed, Policy, Purpose};
use crate::receipt::{Line, Mark, Witness};

impl Handle for Delete {
    const IS_WITNESSED: bool = true;

    fn handle(self, context: Context, _: Stream<Self>) -> Result<Outcome> {
        let mut policy = Policy::new(context, self.workspace.as_path());
        let mut doomed = Vec::new();
        for path in &self.paths {
            let planned = policy.plan(Anchor::resolve(path.as_path())?, Purpose::Delete)?;
            if path.ends_with(b"/") && matches!(planned.removal.kind, Kind::File | Kind::Special) {
                return Err(Error::new(Code::WrongKind, "it is not a directory").at(path.as_path()));
            }
            doomed.push(planned);
        }
        // Naming something twice, or with a directory that holds it, is harmless.
        let mut covered = policy::covered(&doomed).into_iter();
        doomed.retain(|_| covered.next() == Some(false));
        doomed.iter().try_for_each(|doomed| doomed.check_removable())?;

        let removals: Vec<_> = doomed.iter().map(|doomed| doomed.removal.clone()).collect();
        let Some(permit) = policy::authorize(&removals, &self.consent)? else {
            return Ok(Outcome { removals, applied: false });
        };
        context.receipt.note(|| Line::Witnesses(doomed.iter().map(witness).collect()));
        for (done, doomed) in doomed.iter().enumerate() {
            doomed
                .remove(&permit, &|| context.cancellation.check())
                .map_err(|error| error.after_changes(done > 0))?;
        }
        Ok(Outcome { removals, applied: true })
    }
}

fn witness(doomed: &Doomed) -> Witness {
    // A directory does not show what has gone from deeper down.
    let before =
        (doomed.removal.entries == 1).then(|| Mark::stamp(Some(doomed.tree.root().metadata)));
    Witness::new(&doomed.anchor.real_path(), before, Mark::Absent)
}
