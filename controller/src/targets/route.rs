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

/// Starts each line that describes a jump host.
const JUMP: &str = "jump ";

/// Jump hosts can name each other in a circle.
const MAX_JUMPS: usize = 8;

/// The options that can name a file by a relative path.
const NAME_FILES: [&str; 7] = [
    "certificatefile",
    "globalknownhostsfile",
    "identityagent",
    "identityfile",
    "knownhostscommand",
    "proxycommand",
    "userknownhostsfile",
];

/// All that is needed to connect, in a form that can be handed to a holder.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Route {
    /// What the user calls it.
    pub(crate) name: String,
    pub(crate) address: Address,
    config_file: Option<ByteString>,
    /// Where `ssh` must run for the config's relative paths. Only then, since a master keeps it busy.
    directory: Option<ByteString>,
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
    /// A hash of all of it, for the host and its jump hosts.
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
                let answer = describe_way(&address, config).await?;
                if !config.volatile {
                    write_atomically(&kept, answer.as_bytes()).ok();
                }
                answer
            }
        };
        let (option, current) = (|name: &str| values(&answer, name).next(), &directories.current);
        let resolved = Resolved {
            key: short_hash(&[answer.as_bytes()]),
            user: option("user").unwrap_or_default().into(),
            endpoint: format!(
                "{} port {}",
                option("hostname").unwrap_or_default(),
                option("port").unwrap_or_default()
            ),
            control_path: option("controlpath").map(|path| current.join(path)),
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
            directory: needs_directory(&answer, current).then(|| current.as_path().into()),
            sockets: sockets.into(),
            pins: directories.state.join("containers").into(),
            settings,
            resolved,
        })
    }

    /// `ssh` with `options`, for this connection.
    pub(crate) fn ssh(&self, options: &[impl AsRef<std::ffi::OsStr>]) -> Command {
        let mut command =
            ssh(&self.address, self.config_file.as_ref().map(ByteString::as_path), options);
        if let Some(directory) = &self.directory {
            command.current_dir(directory.as_path());
        }
        command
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

/// What `ssh -G` says of `address`, and then of its jump hosts, whose lines start with [`JUMP`].
/// The same private address is another machine behind another jump host of the same name.
async fn describe_way(address: &Address, config: &OpensshConfig) -> Result<String> {
    let hops_of = |answer: &str| -> Vec<String> {
        values(answer, "proxyjump").flat_map(|hops| hops.split(',')).map(Into::into).collect()
    };
    let mut way = ask_openssh(address, config.file.as_deref()).await?;
    let mut hops = hops_of(&way);
    for _ in 0..MAX_JUMPS {
        let Some(hop) = hops.pop() else { break };
        let answer = match Address::parse(hop.trim_start_matches("ssh://")) {
            Ok(address) if !hop.contains('%') => {
                ask_openssh(&address, config.file.as_deref()).await.ok()
            }
            _ => None,
        };
        // Any line of the config may bear on a hop that cannot be asked about.
        let answer = answer.unwrap_or_else(|| config.digest.clone());
        hops.extend(hops_of(&answer));
        way.extend(answer.lines().map(|line| format!("{JUMP}{line}\n")));
    }
    Ok(way)
}

fn values<'a>(answer: &'a str, option: &str) -> impl Iterator<Item = &'a str> {
    answer.lines().filter_map(move |line| line.strip_prefix(option)?.strip_prefix(' '))
}

/// Whether a login on this `way` uses a file by a path that starts at `directory`.
fn needs_directory(way: &str, directory: &Path) -> bool {
    let settings = way.lines().filter_map(|line| line.trim_start_matches(JUMP).split_once(' '));
    settings
        .filter(|(option, _)| NAME_FILES.contains(option))
        .flat_map(|(_, value)| value.split_whitespace().chain([value]))
        .any(|word| !word.starts_with(['/', '~']) && directory.join(word).exists())
}

async fn ask_openssh(address: &Address, config_file: Option<&Path>) -> Result<String> {
    // With `-N`, as the master runs. `ForkAfterAuthentication` is refused without that or a command.
    let output = ssh(address, config_file, &["-GN"]).output().await.map_err(|error| {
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
    Ok(String::from_utf8_lossy_owned(output.stdout))
}
