//! Where settings files are, and how they are read.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use longreach_protocol::{Code, Error, Result};

/// A project's settings directory, relative to its root.
pub const PROJECT_DIRECTORY: &str = ".pi/pi-agent-ide";

/// The account's home, or `/` if it has none.
pub fn home() -> PathBuf {
    std::env::home_dir().filter(|home| home.is_absolute()).unwrap_or_else(|| "/".into())
}

/// The directory of the account's own `ssh.json` and `deletion.json`.
pub fn global_directory(home: &Path) -> PathBuf {
    let configured = std::env::var_os("PI_CODING_AGENT_DIR").filter(|value| !value.is_empty());
    let agent = configured.map_or_else(|| "~/.pi/agent".into(), PathBuf::from);
    expand_home(&agent, home).join("pi-agent-ide")
}

/// The directory of the account's `config.toml`.
pub fn config_directory(home: &Path) -> PathBuf {
    xdg_directory("XDG_CONFIG_HOME", &home.join(".config")).join("longreach")
}

/// Where Longreach remembers things for the account.
pub fn state_directory(home: &Path) -> PathBuf {
    xdg_directory("XDG_STATE_HOME", &home.join(".local/state")).join("longreach")
}

/// The absolute directory that `variable` names, or else `default`.
pub fn xdg_directory(variable: &str, default: &Path) -> PathBuf {
    std::env::var_os(variable)
        .map(PathBuf::from)
        .filter(|path| path.is_absolute())
        .unwrap_or_else(|| default.to_owned())
}

/// Replaces a leading `~` component.
pub fn expand_home(path: &Path, home: &Path) -> PathBuf {
    path.strip_prefix("~").map_or_else(|_| path.to_owned(), |rest| home.join(rest))
}

/// The text of a settings file, without a byte-order mark, or `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<String>> {
    match std::fs::read_to_string(path) {
        Ok(text) => Ok(Some(text.trim_start_matches('\u{feff}').to_owned())),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(error) => Err(invalid(path, error)),
    }
}

/// The error for a settings file that cannot be used.
pub fn invalid(path: &Path, why: impl std::fmt::Display) -> Error {
    Error::new(Code::InvalidConfig, format!("invalid settings: {why}"))
        .at(path)
        .hint("correct or remove the file")
}
