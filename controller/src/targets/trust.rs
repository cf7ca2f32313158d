//! A project's `ssh.json` may have come with a checkout. Through `configFile` it can run commands,
//! and by shadowing a name it can send files to another machine.

use std::os::unix::fs::MetadataExt;

use longreach_helper::git;

use super::catalog::Catalog;
use super::openssh_config::OpensshConfig;
use crate::directories::write_atomically;
use crate::{Client, Location, Plan, Result, Step};

impl Client {
    /// Succeeds if the project's file is the user's own, is harmless, or has been approved as it is.
    pub(super) async fn check_trust(&self, catalog: &Catalog) -> Result<()> {
        let file = &catalog.project;
        let (mut powers, mut content) = (Vec::new(), file.text.clone());
        for record in &file.records {
            if let Some(path) = file.config_file(record) {
                powers.push(format!(
                    "gives {} the OpenSSH config {path:?}, which can run commands",
                    record.id
                ));
                // That config is as much a part of what is approved. A missing one fails when it is used.
                content += &OpensshConfig::load(Some(&path))
                    .map(|config| config.digest)
                    .unwrap_or_default();
            }
            if catalog.global.find(&record.id).is_some()
                || catalog.openssh.aliases.contains(&record.id)
            {
                powers.push(format!(
                    "makes your name {} mean {}:{:?}",
                    record.id, record.host, record.workspace
                ));
            }
        }
        if powers.is_empty() {
            return Ok(());
        }
        let reason = format!("it came from someone else, and {}", powers.join(", and "));
        let plan =
            Plan::new(vec![Step::Trust(Location::local(&file.path), reason)], content.as_bytes());
        let marker = self.options().directories.state.join("trusted").join(plan.id());

        let is_foreign = |path: &std::path::PathBuf| {
            let mut owners = [path.metadata(), path.symlink_metadata()]
                .into_iter()
                .flatten()
                .map(|found| found.uid());
            owners.any(|owner| owner != nix::unistd::geteuid().as_raw())
                || git::may_have_brought(path)
        };
        if marker.exists() || !is_foreign(&file.path) {
            return Ok(());
        }
        self.approve(plan, false).await?;
        write_atomically(&marker, b"")
    }
}
