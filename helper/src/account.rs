use std::path::PathBuf;

use crate::settings;

/// What the environment says about the account that the helper runs as.
///
/// It comes from variables, since a static binary cannot look up accounts in LDAP and the like.
pub(crate) struct Account {
    pub(crate) home: PathBuf,
    pub(crate) temp: PathBuf,
    /// Holds the global `deletion.json`.
    pub(crate) settings: PathBuf,
    /// Holds what Longreach remembers between requests.
    pub(crate) state: PathBuf,
    /// The running helper. Empty in the controller's process.
    pub(crate) executable: PathBuf,
}

impl Account {
    pub(crate) fn current(executable: PathBuf) -> Self {
        let home = settings::home();
        let settings = settings::global_directory(&home);
        // An empty or relative one would make every path temporary.
        let temp = Some(std::env::temp_dir())
            .filter(|temp| temp.is_absolute())
            .unwrap_or_else(|| "/tmp".into());
        let state =
            settings::xdg_directory("XDG_STATE_HOME", &home.join(".local/state")).join("longreach");
        Self { home, temp, settings, state, executable }
    }
}
