//! Finds out why a target does not work, and what it has.

mod tools;

use std::time::{Duration, Instant};

use longreach_protocol::ops::{Examine, Examined, Stat, System};
use serde::Serialize;
pub use tools::Tool;

use crate::site::Site;
use crate::targets::Target;
use crate::{Client, Code, Error, Place, Result};

/// What is checked, in order. Each needs those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Stage {
    /// The name is known, and its settings can be used.
    Config,
    /// An SSH server answers.
    Reachability,
    /// OpenSSH accepts its key.
    HostKey,
    /// It accepts the login.
    Login,
    /// The login can become the account in the settings. Only for a target that has one.
    Sudo,
    /// The pinned container runs and can be entered. Only for a target that has one.
    Container,
    /// The helper runs.
    Helper,
    /// The place is a directory that the account can enter.
    Workspace,
    /// Its repository can be used, if it has one.
    Git,
}

/// How a check went.
#[derive(Clone, Debug)]
pub enum Finding {
    /// With what was found, in words that may hold text from the target.
    Passed(String),
    /// The error's hint is the next step.
    Failed(Error),
    /// An earlier check failed.
    Skipped,
}

/// The answer of [`Client::doctor`]. Where the helper does not run, it has only the checks.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Diagnosis {
    /// In order. For this machine they begin with the workspace.
    pub checks: Vec<(Stage, Finding)>,
    /// The shortest of three requests.
    pub round_trip: Option<Duration>,
    /// What the machine is made of.
    pub system: Option<System>,
    /// Every tool that was looked for.
    pub tools: Vec<Tool>,
    /// What did not stop the checks.
    pub notes: Vec<Error>,
    /// Whether the workspace was created.
    pub created_workspace: bool,
}

impl Diagnosis {
    /// Why a check failed, if one did.
    pub fn failure(&self) -> Option<&Error> {
        self.checks.iter().find_map(|(_, finding)| match finding {
            Finding::Failed(error) => Some(error),
            _ => None,
        })
    }

    fn record(&mut self, stage: Stage, result: Result<String>) {
        let finding = match self.failure() {
            Some(_) => Finding::Skipped,
            None => result.map_or_else(Finding::Failed, Finding::Passed),
        };
        self.checks.push((stage, finding));
    }

    /// One attempt to connect passes through all these stages, and its error tells how far it got.
    fn record_connection(
        &mut self,
        target: Option<&Target>,
        site: &Result<Site>,
        was_connected: bool,
    ) {
        let route = target.map(|target| &target.route);
        let reused = if was_connected { ", by the open connection" } else { "" };
        let of_route = |describe: fn(&crate::targets::Route) -> String| {
            route.map(describe).or(Some(String::new()))
        };
        let helper = site
            .as_ref()
            .map(|site| site.connection.hello.executable.as_path().display().to_string());
        let container = route.and_then(|route| route.container()).map(|(settings, pin)| {
            format!(
                "{} {}, pinned to {:.12}",
                settings.engine,
                settings.id,
                pin.id().ok().flatten().unwrap_or_default()
            )
        });
        let stages = [
            (Stage::Config, of_route(|route| format!("ssh {}", route.ssh_arguments()))),
            (Stage::Reachability, of_route(|route| route.resolved.endpoint.clone())),
            (Stage::HostKey, Some(format!("accepted{reused}"))),
            (
                Stage::Login,
                of_route(|route| format!("as {}", route.resolved.user)).map(|login| login + reused),
            ),
            (
                Stage::Sudo,
                route
                    .and_then(|route| route.settings.sudo.as_ref())
                    .map(|account| format!("as {account}")),
            ),
            (Stage::Container, container),
            (Stage::Helper, Some(helper.unwrap_or_default())),
        ];
        let failure = site.as_ref().err().map(|error| (stage_of(error, target), error));
        for (stage, detail) in
            stages.into_iter().filter_map(|(stage, detail)| Some((stage, detail?)))
        {
            let failure = failure.filter(|(failed, _)| *failed <= stage);
            self.record(stage, failure.map_or(Ok(detail), |(_, error)| Err(error.clone())));
        }
    }
}

fn stage_of(error: &Error, target: Option<&Target>) -> Stage {
    let Some(target) = target else { return Stage::Config };
    match error.code() {
        Code::UnknownTarget if target.hint_if_unknown.is_none() => Stage::Reachability,
        Code::Unreachable | Code::ConnectionLost => Stage::Reachability,
        Code::HostKeyUnknown | Code::HostKeyChanged => Stage::HostKey,
        Code::LoginFailed => Stage::Login,
        Code::SudoRefused => Stage::Sudo,
        Code::ContainerUnavailable | Code::ContainerStopped | Code::ContainerChanged => {
            Stage::Container
        }
        Code::DeployFailed | Code::Unsupported | Code::Protocol => Stage::Helper,
        _ => Stage::Config,
    }
}

impl Client {
    /// Checks each step of the way to the directory `place`, and describes its machine. A check that
    /// fails is part of the answer. Nothing is changed, but that the helper is cached as by any
    /// call, and that `create_workspace` creates the directory if it is missing.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> longreach::Result<()> {
    /// let diagnosis = longreach::Client::new().doctor(&"/no/such/place".parse()?, false).await?;
    /// assert_eq!(diagnosis.failure().map(|error| error.code()), Some(longreach::Code::NotFound));
    /// # Ok(()) }
    /// ```
    pub async fn doctor(&self, place: &Place, create_workspace: bool) -> Result<Diagnosis> {
        let mut diagnosis = Diagnosis::default();
        let site = match self.target_named_by(place).await.transpose() {
            None => Ok(self.locate(place).await?),
            Some(target) => {
                let was_connected = target.is_ok() && self.is_connected(place).await?;
                let site =
                    async { self.locate_on(target.as_ref().map_err(Clone::clone)?, place).await }
                        .await;
                diagnosis.record_connection(target.as_deref().ok(), &site, was_connected);
                site
            }
        };
        let Ok(site) = site else {
            diagnosis
                .checks
                .extend([Stage::Workspace, Stage::Git].map(|stage| (stage, Finding::Skipped)));
            return Ok(diagnosis);
        };
        diagnosis.round_trip = Some(round_trip(&site.for_probe()).await?);
        let (tools, note) = tools::detect(&site)
            .await
            .map_err(|error| error.with_effect(crate::Effect::NotApplied))?;
        (diagnosis.tools, diagnosis.notes) = (tools, note.into_iter().collect());
        self.check_workspace(&site, create_workspace, &mut diagnosis).await?;
        Ok(diagnosis)
    }

    async fn check_workspace(
        &self,
        site: &Site,
        create: bool,
        diagnosis: &mut Diagnosis,
    ) -> Result<()> {
        let examine = || async {
            site.call(Examine { workspace: site.path.clone() })
                .await
                .map_err(|cause| site.error(cause))
        };
        let mut examined = examine().await?;
        let mut refusal = None;
        if create && examined.workspace.as_ref().is_err_and(|error| error.code == Code::NotFound) {
            match self.create_dir_all(site.location.place()).await {
                Ok((_, created)) => diagnosis.created_workspace = created,
                Err(error) if error.is_only_a_lost_answer() => diagnosis.created_workspace = true,
                Err(error) => refusal = Some(error),
            }
            examined = examine()
                .await
                .map_err(|error| error.after_changes(diagnosis.created_workspace))?;
        }
        let Examined { system, workspace, worktree } = examined;
        let workspace = workspace.map_err(|cause| match (refusal, cause.code) {
            (Some(refusal), _) => refusal,
            (_, Code::NotFound) => {
                site.error(cause).with_hint("`ctl doctor` with --apply creates it")
            }
            _ => site.error(cause),
        });
        let created = diagnosis.created_workspace;
        let remark = |is_writable: bool| match is_writable {
            _ if created => ", created",
            true => "",
            false => ", read-only",
        };
        let path = site.location.path().display();
        diagnosis.record(
            Stage::Workspace,
            workspace.map(|is_writable| format!("{path}{}", remark(is_writable))),
        );
        let worktree = worktree.map_err(|cause| site.error(cause)).map(|worktree| match worktree {
            Some(found) => {
                let branch = found
                    .branch
                    .map_or("with a detached HEAD".into(), |branch| format!("on {branch}"));
                format!("{}, {branch}", found.root.as_path().display())
            }
            None => "not in a worktree, which only `changes` and its kin need".into(),
        });
        diagnosis.record(Stage::Git, worktree);
        diagnosis.system = Some(system);
        Ok(())
    }
}

async fn round_trip(site: &Site) -> Result<Duration> {
    let mut shortest = Duration::MAX;
    for _ in 0..3 {
        let start = Instant::now();
        site.call(Stat { path: b"/"[..].into() }).await.map_err(|cause| site.error(cause))?;
        shortest = shortest.min(start.elapsed());
    }
    Ok(shortest)
}
