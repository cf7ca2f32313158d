use longreach_protocol::ops::Delete;

use crate::approval::Round;
use crate::rules::{Act, Operation};
use crate::site::{group, locations};
use crate::{ChangeOptions, Client, Error, Place, Removal, Result, Step};

impl Client {
    /// Deletes files, links and whole directories, after checking all of them.
    ///
    /// The root, mounts, the home, the project and its Git directory are [protected]. Files, and
    /// directories that are temporary or untracked in a Git project, just go. Anything else needs
    /// [approval](crate::ClientBuilder::approver).
    ///
    /// ```
    /// # use longreach::{Client, Code, ChangeOptions, Place};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let scratch = tempfile::tempdir()?;
    /// # std::fs::write(scratch.path().join("core"), "12345")?;
    /// # let (client, core) = (Client::new(), Place::local(scratch.path().join("core")));
    /// let removed = client.delete(&[core], ChangeOptions::default()).await?;
    /// assert_eq!(removed[0].bytes, 5);
    ///
    /// let rehearse = ChangeOptions { dry_run: true, yes: true };
    /// let error = client.delete(&["~".parse()?], rehearse).await.unwrap_err();
    /// assert_eq!(error.code(), Code::Protected);
    /// # Ok(()) }
    /// ```
    ///
    /// [protected]: crate::Code::Protected
    pub async fn delete(&self, places: &[Place], options: ChangeOptions) -> Result<Vec<Removal>> {
        let sites = self.locate_all(places).await?;
        let (act, groups) = (Act::new(Operation::Delete, sites.clone()), &group(sites));
        let rounds =
            self.plan_and_apply(act, groups.len(), options, |index, consent, pass| async move {
                let sites = &groups[index];
                let paths = sites.iter().map(|site| site.path.clone()).collect();
                let delete =
                    Delete { workspace: sites[0].workspace.as_path().into(), paths, consent };
                // The connection may have been lost while the user thought about the plan.
                let site = self.locate(sites[0].location.place()).await?.with(pass);
                let outcome = self
                    .call_and_settle(&site, delete)
                    .await
                    .map_err(|cause| Error::remote(cause, locations(sites)))?;
                let removals = Removal::from_reply(outcome.removals, locations(sites));
                Ok(Round::new(
                    removals.iter().cloned().map(Step::Delete).collect(),
                    outcome.applied,
                    removals,
                ))
            });
        let rounds = rounds.await.map_err(|error| error.of_removal(places.len()))?;
        Ok(rounds.into_iter().flat_map(|round| round.result).collect())
    }
}
