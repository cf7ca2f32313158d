//! The account that the helper runs as, and where it keeps things.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use longreach_protocol::Result;
use nix::unistd::geteuid;

use crate::receipt::Book;
use crate::settings;
use crate::transfer::Digests;

/// Gives the path of a helper's binary on this machine.
pub type FindProgram = fn() -> Result<PathBuf>;

/// What the environment says about the account.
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
    /// That file, which stays this very build even if it is removed or replaced.
    #[cfg(target_os = "linux")]
    image: Option<std::fs::File>,
    /// Only for a connection, which can be lost.
    pub(crate) book: Option<Book>,
    pub(crate) digests: Digests,
    /// In the controller's process, which is no helper's binary itself.
    find_program: Option<FindProgram>,
    #[cfg(target_os = "linux")]
    pub(crate) login: crate::run::LoginEnvironment,
    #[cfg(target_os = "linux")]
    pub(crate) keepers: crate::run::Keepers,
    #[cfg(target_os = "linux")]
    pub(crate) indexes: crate::search::Indexes,
}

impl Account {
    pub(crate) fn current(executable: PathBuf, find_program: Option<FindProgram>) -> Self {
        let home = settings::home();
        let settings = settings::global_directory(&home);
        // An empty or relative one would make every path temporary.
        let temp = Some(std::env::temp_dir())
            .filter(|temp| temp.is_absolute())
            .unwrap_or_else(|| "/tmp".into());
        Self {
            book: find_program.is_none().then(|| Book::open(&executable)).flatten(),
            #[cfg(target_os = "linux")]
            image: std::fs::File::open(&executable).ok(),
            state: settings::state_directory(&home),
            home,
            temp,
            settings,
            executable,
            find_program,
            digests: Digests::default(),
            #[cfg(target_os = "linux")]
            login: Default::default(),
            #[cfg(target_os = "linux")]
            keepers: Default::default(),
            #[cfg(target_os = "linux")]
            indexes: Default::default(),
        }
    }

    /// Whether this is the controller's process.
    pub(crate) fn is_local(&self) -> bool {
        self.find_program.is_some()
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn keeper_program(&self) -> Result<PathBuf> {
        use std::os::fd::AsRawFd;
        // Not `exe`, which under an emulator is the emulator.
        let running = self.image.as_ref().map(|image| {
            PathBuf::from(format!("/proc/{}/fd/{}", std::process::id(), image.as_raw_fd()))
        });
        let own =
            || Ok(running.filter(|path| path.exists()).unwrap_or_else(|| self.executable.clone()));
        self.find_program.map_or_else(own, |find| find())
    }

    pub(crate) fn storage(&self, name: &str) -> Storage {
        Storage([self.state.join(name), self.temp.join(format!("longreach-{name}-{}", geteuid()))])
    }
}

/// A private directory below the account's state, and a temporary one for when that cannot be written.
pub(crate) struct Storage(pub(crate) [PathBuf; 2]);

impl Storage {
    pub(crate) fn existing(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.iter().filter(|directory| is_private(directory))
    }

    /// Calls `write` with one directory and, if that fails, with the other.
    pub(crate) fn write<T>(&self, write: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
        let write_in = |directory: &PathBuf| {
            DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
            if !is_private(directory) {
                return Err(io::Error::other(format!("{directory:?} is not private")));
            }
            write(directory)
        };
        write_in(&self.0[0]).or_else(|error| write_in(&self.0[1]).map_err(|_| error))
    }

    pub(crate) fn remove_if_empty(&self) {
        self.existing().for_each(|directory| drop(std::fs::remove_dir(directory)));
        self.0[0].parent().map(std::fs::remove_dir);
    }
}

/// Whether this is a directory, and no link, that only this account can enter.
pub fn is_private(directory: &Path) -> bool {
    directory.symlink_metadata().is_ok_and(|found| {
        found.is_dir() && found.uid() == geteuid().as_raw() && found.mode() & 0o077 == 0
    })
}

#[cfg(target_os = "linux")]
pub(crate) struct User {
    pub(crate) name: String,
    pub(crate) shell: PathBuf,
}

/// The accounts in `/etc/passwd`, by id. A static binary cannot load the name service's modules.
#[cfg(target_os = "linux")]
pub(crate) fn users() -> std::collections::HashMap<u32, User> {
    let user = |line: &str| match *line.split(':').collect::<Vec<_>>() {
        [name, _, id, .., shell] => {
            Some((id.parse().ok()?, User { name: name.into(), shell: shell.into() }))
        }
        _ => None,
    };
    let passwd = std::fs::read("/etc/passwd").unwrap_or_default();
    String::from_utf8_lossy(&passwd).lines().rev().filter_map(user).collect()
}
