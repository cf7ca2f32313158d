//! A connection as OpenSSH resolves it.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use longreach_protocol::ByteString;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::process::Command;

use super::Address;
use super::container::{ContainerSettings, Pin};
use super::openssh_config::OpensshConfig;
use super::settings::TargetSettings;
use crate::directories::{short_hash, write_atomically};
use crate::{Code, Directories, Error, Result};

/// All that is needed to connect, in a form that can be handed to a holder.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Route {
    /// What the user calls it.
    pub(crate) name: String,
    pub(crate) address: Address,
    config_file: Option<ByteString>,
    /// The private directory for sockets.
    sockets: ByteString,
    /// The directory for the pins of containers.
    pins: ByteString,
    pub(crate) settings: TargetSettings,
    pub(crate) resolved: Resolved,
}

/// What matters here of the answer of `ssh -G`.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Resolved {
    /// A hash of all of it.
    pub(crate) key: String,
    pub(crate) user: String,
    /// The host's real name, and its port.
    pub(crate) endpoint: String,
    /// Where the user's own master would listen.
    pub(crate) control_path: Option<PathBuf>,
    pub(crate) has_connect_timeout: bool,
    pub(crate) has_keepalive: bool,
    pub(crate) has_proxy: bool,
    /// The ciphers on offer, in order, unless the user has chosen them.
    pub(crate) default_ciphers: Option<String>,
}

impl Route {
    pub(super) async fn resolve(
        name: &str,
        address: Address,
        config: &OpensshConfig,
        settings: TargetSettings,
        directories: &Directories,
    ) -> Result<Self> {
        let sockets = directories.sockets()?;
        // Running `ssh -G` takes longer than a whole warm command, so its answer is kept for as
        // long as the question and the config files stay the same.
        let question =
            short_hash(&[address.arguments().join(" ").as_bytes(), config.digest.as_bytes()]);
        let kept = sockets.join(format!("resolved-{question}"));
        let answer = match std::fs::read_to_string(&kept) {
            Ok(answer) if !config.volatile => answer,
            _ => {
                let answer = ask_openssh(&address, config.file.as_deref()).await?;
                write_atomically(&kept, answer.as_bytes()).ok();
                answer
            }
        };
        let option =
            |name: &str| answer.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        let resolved = Resolved {
            key: short_hash(&[answer.as_bytes()]),
            user: option("user").unwrap_or_default().into(),
            endpoint: format!(
                "{} port {}",
                option("hostname").unwrap_or_default(),
                option("port").unwrap_or_default()
            ),
            control_path: option("controlpath").map(Into::into),
            has_connect_timeout: option("connecttimeout").is_some_and(|seconds| seconds != "none"),
            has_proxy: option("proxyjump").or(option("proxycommand")).is_some(),
            default_ciphers: option("ciphers").filter(|_| !config.chooses_ciphers).map(Into::into),
            has_keepalive: option("serveraliveinterval").is_some_and(|seconds| seconds != "0"),
        };
        let config_file = config.file.clone().map(Into::into);
        Ok(Self {
            name: name.into(),
            address,
            config_file,
            sockets: sockets.into(),
            pins: directories.state.join("containers").into(),
            settings,
            resolved,
        })
    }

    /// `ssh` with `options`, for this connection.
    pub(crate) fn ssh(&self, options: &[impl AsRef<std::ffi::OsStr>]) -> Command {
        ssh(&self.address, self.config_file.as_ref().map(ByteString::as_path), options)
    }

    /// The arguments with which the user can try the same connection with `ssh`.
    pub(crate) fn ssh_arguments(&self) -> String {
        let config = self.config_file.iter().map(|file| format!("-F {}", file.as_path().display()));
        config
            .chain(self.address.arguments())
            .filter(|word| word != "--")
            .collect::<Vec<_>>()
            .join(" ")
    }

    pub(crate) fn socket(&self, name: &str) -> PathBuf {
        self.sockets.as_path().join(name)
    }

    pub(crate) fn container(&self) -> Option<(&ContainerSettings, Pin)> {
        let settings = self.settings.container.as_ref()?;
        // Only what says which container is meant, so that no other change of settings loses the pin.
        let ContainerSettings { engine, id, socket, .. } = settings;
        let meant =
            json!([self.address.host, self.address.port, self.settings.sudo, engine, socket, id]);
        Some((settings, Pin(self.pins.as_path().join(short_hash(&[meant.to_string().as_bytes()])))))
    }

    /// Routes with the same key can share one helper.
    pub(crate) fn key(&self) -> String {
        let TargetSettings { helper_dir, sudo, container, .. } = &self.settings;
        short_hash(&[
            self.resolved.key.as_bytes(),
            json!([helper_dir, sudo, container]).to_string().as_bytes(),
        ])
    }
}

fn ssh(
    address: &Address,
    config_file: Option<&Path>,
    options: &[impl AsRef<std::ffi::OsStr>],
) -> Command {
    let mut command = Command::new("ssh");
    command.args(config_file.iter().flat_map(|file| ["-F".as_ref(), file.as_os_str()]));
    command.args(options).args(address.arguments()).stdin(Stdio::null()).kill_on_drop(true);
    command
}

async fn ask_openssh(address: &Address, config_file: Option<&Path>) -> Result<String> {
    let output = ssh(address, config_file, &["-G"]).output().await.map_err(|error| {
        Error::new(Code::Unsupported, format!("cannot run ssh: {error}"))
            .with_hint("install the OpenSSH client")
    })?;
    if !output.status.success() {
        let why = String::from_utf8_lossy(&output.stderr).trim().replace("\r\n", "; ");
        return Err(Error::new(
            Code::InvalidConfig,
            format!("OpenSSH refuses its settings: {why}"),
        )
        .with_hint("correct the OpenSSH config"));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
