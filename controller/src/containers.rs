//! A host's containers, as seen from outside them.

use std::sync::Arc;

use crate::rules::{Act, Operation};
use crate::site::Site;
use crate::targets::{ContainerSettings, Target};
use crate::{Child, Client, Code, Command, Container, Effect, Engine, Error, Place, Result};

/// The answer of [`Client::containers`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Containers {
    /// Running or not.
    pub containers: Vec<Container>,
    /// The id that the target is pinned to.
    pub pinned: Option<String>,
    /// Why one engine could not be asked, where the other could.
    pub notes: Vec<Error>,
}

impl Client {
    /// The containers on the host of `place`: those of the engine in its target's settings, or else
    /// those of each engine that is installed.
    pub async fn containers(&self, place: &Place) -> Result<Containers> {
        let target = self.target_named_by(place).await?;
        let host = match &target {
            Some(target) => self.locate_on(&target.host(), place).await?,
            None => self.locate(place).await?,
        };
        let mut found = Containers::default();
        if let Some((settings, pin)) = target.as_ref().and_then(|target| target.route.container()) {
            return Ok(Containers {
                containers: list(&host, settings).await?,
                pinned: pin.id()?,
                ..found
            });
        }
        let mut has_answer = false;
        for engine in [Engine::Docker, Engine::Podman] {
            match list(&host, &ContainerSettings { engine, ..Default::default() }).await {
                Ok(containers) => {
                    has_answer = true;
                    found.containers.extend(containers);
                }
                Err(error) if error.code() == Code::CommandNotFound => {}
                Err(error) => found
                    .notes
                    .push(error.with_hint("the target's `sudo` in config.toml may give it access")),
            }
        }
        let no_engine = || {
            Error::new(Code::ContainerUnavailable, "neither docker nor podman is installed there")
                .at(&host.location)
                .with_hint("name a host that runs containers")
        };
        if has_answer { Ok(found) } else { Err(found.notes.pop().unwrap_or_else(no_engine)) }
    }

    /// Starts the pinned container of the target of `place`. Also says whether it was stopped. No
    /// other call starts one.
    pub async fn start_container(&self, place: &Place) -> Result<(Container, bool)> {
        let (target, host, container) = self.inspect_container(place).await?;
        let (settings, pin) = target.route.container().expect("inspected");
        pin.check(&container, &target.name).map_err(|cause| host.error(cause))?;
        if container.state == "running" {
            return Ok((container, false));
        }
        let verb = if container.state == "paused" { "unpause" } else { "start" };
        let words = settings.command([verb, &container.id]);
        let start = |host| async move { run(&host, settings, words).await };
        self.govern(Act::new(Operation::ContainerStart, [host]), start).await?;
        let started = self
            .inspect_container(place)
            .await
            .map_err(|error| error.with_effect(Effect::Applied))?;
        Ok((started.2, true))
    }

    /// Pins the target of `place` to the container that its settings name now.
    pub async fn pin_container(&self, place: &Place) -> Result<Container> {
        self.refuse_agent("pin a container")?;
        let (target, _, container) = self.inspect_container(place).await?;
        let (_, pin) = target.route.container().expect("inspected");
        if pin.id().ok().flatten().as_ref() != Some(&container.id) {
            pin.set(&container)?;
            self.close_channel(&target.route).await;
        }
        Ok(container)
    }

    async fn inspect_container(&self, place: &Place) -> Result<(Arc<Target>, Site, Container)> {
        let target = self.remote_target(place).await?;
        let (settings, _) = target.route.container().ok_or_else(|| {
            Error::invalid(format!("{} names no container", target.name))
                .with_hint("give the target a `container` in config.toml")
        })?;
        let host = self.locate_on(&target.host(), place).await?;
        let line = ask(&host, settings, settings.inspect()).await?;
        let container =
            Container::parse(settings.engine, &line).map_err(|cause| host.error(cause))?;
        Ok((target, host, container))
    }
}

async fn list(host: &Site, settings: &ContainerSettings) -> Result<Vec<Container>> {
    let ids =
        ask(host, settings, settings.command(["ps", "--all", "--quiet", "--no-trunc"])).await?;
    if ids.trim().is_empty() {
        return Ok(Vec::new());
    }
    let inspect = settings.command(Container::INSPECT.into_iter().chain(ids.split_whitespace()));
    let lines = ask(host, settings, inspect).await?;
    lines
        .lines()
        .map(|line| Container::parse(settings.engine, line).map_err(|cause| host.error(cause)))
        .collect()
}

/// Runs a command of the engine's that changes nothing.
async fn ask(host: &Site, settings: &ContainerSettings, words: Vec<String>) -> Result<String> {
    run(host, settings, words).await.map_err(|error| error.with_effect(Effect::NotApplied))
}

async fn run(host: &Site, settings: &ContainerSettings, words: Vec<String>) -> Result<String> {
    let command = Command::new(&words[0]).args(&words[1..]).without_login().at_root();
    let output = Child::start(host.for_probe(), &command).await?.wait_with_output().await?;
    // A container that goes between being listed and being inspected does not spoil the others.
    if output.ending.success() || !output.stdout.trim_ascii().is_empty() {
        return Ok(String::from_utf8_lossy(&output.stdout).into());
    }
    Err(host.error(settings.unavailable(String::from_utf8_lossy(&output.stderr).trim())))
}
