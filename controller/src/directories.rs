use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use longreach_helper::settings;
use nix::unistd::geteuid;

use crate::{Code, Error, Result};

/// A socket's path holds 103 bytes on macOS. This leaves room for our name and OpenSSH's suffix.
const MAX_SOCKET_DIRECTORY: usize = 60;

/// The local directories that a [`Client`](crate::Client) works with. The default comes from the
/// environment.
#[derive(Clone, Debug)]
pub struct Directories {
    /// Where relative local paths start, and where the search for a project's `ssh.json` does.
    pub current: PathBuf,
    /// Holds the global `ssh.json`: `$PI_CODING_AGENT_DIR/pi-agent-ide`.
    pub targets: PathBuf,
    /// Holds `config.toml`: `$XDG_CONFIG_HOME/longreach`.
    pub config: PathBuf,
    /// Holds approvals and the pins of containers: `$XDG_STATE_HOME/longreach`.
    pub state: PathBuf,
    /// Holds sockets: `$XDG_RUNTIME_DIR/longreach`. If its path is too long for that or it is not
    /// private, a directory in `/tmp` is used.
    pub runtime: PathBuf,
}

impl Default for Directories {
    fn default() -> Self {
        let home = settings::home();
        let runtime = settings::xdg_directory("XDG_RUNTIME_DIR", Path::new(""));
        Self {
            // Empty if it has been deleted, which only matters to a relative local place.
            current: std::env::current_dir().unwrap_or_default(),
            targets: settings::global_directory(&home),
            config: settings::config_directory(&home),
            state: settings::state_directory(&home),
            runtime: if runtime.is_absolute() {
                runtime.join("longreach")
            } else {
                shared(&std::env::temp_dir())
            },
        }
    }
}

fn shared(temp: &Path) -> PathBuf {
    temp.join(format!("longreach-{}", geteuid()))
}

impl Directories {
    /// A directory for sockets that exists and that no other user can enter.
    pub(crate) fn sockets(&self) -> Result<PathBuf> {
        let fallback = shared(Path::new("/tmp"));
        let is_usable = |directory: &&PathBuf| {
            directory.is_absolute()
                && directory.as_os_str().len() <= MAX_SOCKET_DIRECTORY
                && is_private(directory)
        };
        [&self.runtime, &fallback].into_iter().find(is_usable).cloned().ok_or_else(|| {
            Error::new(
                Code::PermissionDenied,
                format!("neither {:?} nor {fallback:?} is a private directory", self.runtime),
            )
            .with_hint("set XDG_RUNTIME_DIR to a directory of your own with a short path")
        })
    }
}

fn is_private(directory: &Path) -> bool {
    DirBuilder::new().mode(0o700).create(directory).ok();
    longreach_helper::is_private(directory)
}

/// Replaces or creates a local file in one step, with its directory. New ones are private.
pub(crate) fn write_atomically(path: &Path, content: &[u8]) -> Result<()> {
    let write = || -> std::io::Result<()> {
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let directory = path.parent().unwrap_or(&path);
        DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        std::io::Write::write_all(&mut file, content)?;
        if let Ok(old) = path.metadata() {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.as_file().sync_all()?;
        Ok(file.persist(&path).map(drop)?)
    };
    write().map_err(|error| Error::local_io("write it", path, error))
}

/// A short name for a list of facts.
pub(crate) fn short_hash(facts: &[&[u8]]) -> String {
    let mut hasher = blake3::Hasher::new();
    for fact in facts {
        hasher.update(&(fact.len() as u64).to_be_bytes()).update(fact);
    }
    hasher.finalize().to_hex()[..20].to_owned()
}
