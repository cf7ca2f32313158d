//! Approvals that are given in one command and used in another.
//!
//! In the state directory, `plans/ID.pending` describes a plan that lacked approval, a step to a
//! line. `plans/ID.granted` is a grant for it. Each expires by its modification time.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::directories::write_atomically;
use crate::{Directories, Location, Plan, Result};

const PENDING_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);
pub(crate) const GRANT_LIFETIME: Duration = Duration::from_secs(15 * 60);

pub(crate) struct Grants(PathBuf);

fn is_younger(file: &Path, lifetime: Duration) -> bool {
    let written = file.metadata().and_then(|metadata| metadata.modified());
    written.is_ok_and(|written| written.elapsed().is_ok_and(|age| age < lifetime))
}

impl Grants {
    pub(crate) fn new(directories: &Directories) -> Self {
        Self(directories.state.join("plans"))
    }

    fn file(&self, id: &str, state: &str) -> PathBuf {
        self.0.join(format!("{id}.{state}"))
    }

    /// Saves `plan` for `ctl approve`, and forgets expired ones.
    pub(crate) fn request(&self, plan: &Plan) -> Result<()> {
        let saved = self.0.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        saved
            .filter(|file| !is_younger(file, PENDING_LIFETIME))
            .for_each(|file| drop(fs::remove_file(file)));
        // It may be read in another directory, so places are spelled in full.
        let lines: String =
            plan.steps().iter().map(|step| step.describe(Location::url) + "\n").collect();
        write_atomically(&self.file(plan.id(), "pending"), lines.as_bytes())
    }

    /// Uses up the grant for a plan, if there is one. Of two commands, only one can remove it.
    pub(crate) fn redeem(&self, id: &str) -> bool {
        let file = self.file(id, "granted");
        let is_valid = is_younger(&file, GRANT_LIFETIME);
        fs::remove_file(file).is_ok() && is_valid
    }
}

#[cfg(feature = "cli")]
impl Grants {
    /// The description of a plan that waits for approval.
    pub(crate) fn pending(&self, id: &str) -> Option<String> {
        let file = self.file(id, "pending");
        let is_id = id.bytes().all(|byte| byte.is_ascii_hexdigit());
        (is_id && is_younger(&file, PENDING_LIFETIME))
            .then(|| fs::read_to_string(file).ok())
            .flatten()
    }

    pub(crate) fn grant(&self, id: &str) -> Result<()> {
        write_atomically(&self.file(id, "granted"), b"")?;
        fs::remove_file(self.file(id, "pending")).ok();
        Ok(())
    }
}
