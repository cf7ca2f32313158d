//! The container that a target's settings name, and the id that it is pinned to.

use std::fmt;
use std::io::ErrorKind;
use std::path::PathBuf;

use longreach_protocol::{Code, Error, Result};
use serde::{Deserialize, Serialize};

use crate::directories::write_atomically;

/// A program that runs containers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    /// `docker`
    #[default]
    Docker,
    /// `podman`
    Podman,
}

/// Its command's name.
impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Docker { "docker" } else { "podman" })
    }
}

/// A container, as its engine describes it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Container {
    /// The engine that has it.
    pub engine: Engine,
    /// All 64 digits.
    pub id: String,
    /// Such as `running`, `paused`, `created` or `exited`.
    pub state: String,
    /// Its name, which a later container may take over.
    pub name: String,
    /// The image that it was made from.
    pub image: String,
}

impl Container {
    /// Makes either engine print a line for [`Self::parse`] for each container that follows.
    pub(crate) const INSPECT: [&str; 4] = [
        "container",
        "inspect",
        "--format",
        "{{.Id}} {{.State.Status}} {{.Name}} {{.Config.Image}}",
    ];

    pub(crate) fn parse(engine: Engine, line: &str) -> Result<Self> {
        let mut words = line.split_whitespace();
        let mut word = || words.next().unwrap_or_default().to_owned();
        let (id, state, name, image) =
            (word(), word(), word().trim_start_matches('/').to_owned(), word());
        if id.len() != 64 || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(Error::new(
                Code::ContainerUnavailable,
                format!("{engine} describes a container as {line:?}"),
            ));
        }
        Ok(Self { engine, id, state, name, image })
    }

    /// The first 12 digits of its id, as the engines show it.
    pub(crate) fn short_id(&self) -> &str {
        &self.id[..12]
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ContainerSettings {
    #[serde(default)]
    pub(crate) engine: Engine,
    /// Its name, its id, or the start of that.
    pub(crate) id: String,
    pub(crate) user: Option<String>,
    pub(crate) socket: Option<String>,
}

impl ContainerSettings {
    /// The engine's command, with `arguments`.
    pub(crate) fn command<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> Vec<String> {
        let option = if self.engine == Engine::Docker { "--host" } else { "--url" };
        let socket = self.socket.as_ref().map(|socket| format!("{option}=unix://{socket}"));
        [self.engine.to_string()]
            .into_iter()
            .chain(socket)
            .chain(arguments.into_iter().map(Into::into))
            .collect()
    }

    pub(crate) fn inspect(&self) -> Vec<String> {
        self.command(Container::INSPECT.into_iter().chain([&*self.id]))
    }

    /// What runs the words that follow it inside `container`.
    pub(crate) fn exec(&self, container: &Container) -> Vec<String> {
        let user = self.user.as_ref().map(|user| format!("--user={user}"));
        // Podman would take Ctrl-P Ctrl-Q in our data for a wish to detach.
        let keys = (self.engine == Engine::Podman).then_some("--detach-keys=");
        self.command(
            ["exec", "-i"].into_iter().chain(keys).chain(user.as_deref()).chain([&*container.id]),
        )
    }

    pub(crate) fn unavailable(&self, said: &str) -> Error {
        Error::new(Code::ContainerUnavailable, format!("cannot use {}: {said}", self.engine)).hint(
            "check the target's `container` in config.toml; `ctl containers` lists those that there are",
        )
    }
}

/// A file that holds the full id that a container's name stood for when it was first used.
pub(crate) struct Pin(pub(super) PathBuf);

impl Pin {
    pub(crate) fn id(&self) -> Result<Option<String>> {
        match std::fs::read_to_string(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read
                .map(|id| Some(id.trim().into()))
                .map_err(|error| Error::io("read the container's pin", error)),
        }
    }

    pub(crate) fn set(&self, container: &Container) -> Result<()> {
        let written = write_atomically(&self.0, format!("{}\n", container.id).as_bytes());
        written
            .map_err(|error| Error::new(error.code(), format!("cannot pin the container: {error}")))
    }

    /// Refuses any container but the first that it is asked about.
    pub(crate) fn check(&self, container: &Container, target: &str) -> Result<()> {
        match self.id()? {
            None => self.set(container),
            Some(id) if id == container.id => Ok(()),
            Some(id) => Err(Error::new(
                Code::ContainerChanged,
                format!(
                    "the container {} is now {}, and no longer the pinned {id:.12}",
                    container.name,
                    container.short_id()
                ),
            )
            .hint(format!("if the new one is meant, run `ctl containers {target} --pin`"))),
        }
    }
}
