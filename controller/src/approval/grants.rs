//! Approvals that are given in one command and used in another.
//!
//! In the state directory, `plans/ID.pending` describes a plan that lacked approval, and
//! `plans/ID.granted` says how it has been approved. Each expires by its modification time.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::directories::write_atomically;
use crate::{Approval, Directories, Plan, Result};

const PENDING_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);
pub(crate) const GRANT_LIFETIME: Duration = Duration::from_secs(15 * 60);

pub(crate) struct Grants(PathBuf);

#[derive(Serialize, Deserialize)]
pub(crate) struct Pending {
    pub(crate) description: String,
    pub(crate) phrase: Option<String>,
}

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
        let pending =
            Pending { description: plan.describe(), phrase: plan.phrase().map(Into::into) };
        write_atomically(&self.file(plan.id(), "pending"), json!(pending).to_string().as_bytes())
    }

    /// Uses up the grant for a plan, if there is one. Of two commands, only one can remove it.
    pub(crate) fn redeem(&self, id: &str) -> Option<Approval> {
        let file = self.file(id, "granted");
        let grant = read(&file, GRANT_LIFETIME);
        fs::remove_file(file).ok().and(grant)
    }
}

fn read<T: serde::de::DeserializeOwned>(file: &Path, lifetime: Duration) -> Option<T> {
    serde_json::from_slice(&fs::read(file).ok().filter(|_| is_younger(file, lifetime))?).ok()
}

#[cfg(feature = "cli")]
impl Grants {
    pub(crate) fn pending(&self, id: &str) -> Option<Pending> {
        let is_id = id.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_id.then(|| read(&self.file(id, "pending"), PENDING_LIFETIME)).flatten()
    }

    pub(crate) fn grant(&self, id: &str, approval: Approval) -> Result<()> {
        write_atomically(&self.file(id, "granted"), json!(approval).to_string().as_bytes())?;
        fs::remove_file(self.file(id, "pending")).ok();
        Ok(())
    }
}
