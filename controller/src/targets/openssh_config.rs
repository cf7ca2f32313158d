//! Reads an OpenSSH config just far enough to list its aliases and to notice a change. What it
//! means for a host is only ever asked of `ssh -G`.

use std::path::{Path, PathBuf};

use longreach_helper::settings;
use nix::unistd::{User, getuid};

use super::Address;
use crate::Result;

/// OpenSSH's own limit.
const MAX_INCLUDE_DEPTH: usize = 16;

pub(super) struct OpensshConfig {
    /// The argument of `-F`.
    pub(super) file: Option<PathBuf>,
    /// The `Host` patterns that are plain names.
    pub(super) aliases: Vec<String>,
    /// A hash of every file that was read.
    pub(super) digest: String,
    /// Its meaning depends on more than those files.
    pub(super) volatile: bool,
    /// It has a `Ciphers` line, for whichever host.
    pub(super) chooses_ciphers: bool,
}

impl OpensshConfig {
    pub(super) fn load(file: Option<&Path>) -> Result<Self> {
        let mut reader = Reader::default();
        // OpenSSH finds the user's config by the account, and what that includes by `$HOME`.
        let (user, system) = (settings::home().join(".ssh"), Path::new("/etc/ssh"));
        match file {
            Some(file) => {
                std::fs::File::open(file).map_err(|error| {
                    settings::invalid(file, error).hint("name an OpenSSH config that exists")
                })?;
                reader.read(file, &user, 0);
            }
            None => {
                let account = User::from_uid(getuid()).ok().flatten();
                let home = account.map_or_else(settings::home, |account| account.dir);
                reader.read(&home.join(".ssh/config"), &user, 0);
                reader.read(&system.join("ssh_config"), system, 0);
            }
        }
        let Reader { aliases, hasher, volatile, chooses_ciphers } = reader;
        Ok(Self {
            file: file.map(Path::to_owned),
            aliases,
            digest: hasher.finalize().to_string(),
            volatile,
            chooses_ciphers,
        })
    }
}

#[derive(Default)]
struct Reader {
    aliases: Vec<String>,
    hasher: blake3::Hasher,
    volatile: bool,
    chooses_ciphers: bool,
}

impl Reader {
    /// Relative includes start at `base`. Whatever is wrong with a file is for `ssh` to report.
    fn read(&mut self, file: &Path, base: &Path, depth: usize) {
        let Ok(bytes) = std::fs::read(file) else { return };
        self.hasher
            .update(file.as_os_str().as_encoded_bytes())
            .update(blake3::hash(&bytes).as_bytes());
        for line in String::from_utf8_lossy(&bytes).lines() {
            let is_separator = |character: char| character.is_whitespace() || character == '=';
            let Some((keyword, rest)) = line.trim().split_once(is_separator) else { continue };
            let arguments =
                || shlex::split(rest.trim_start_matches(is_separator)).unwrap_or_default();
            match &*keyword.to_ascii_lowercase() {
                "host" => {
                    let is_name = |name: &String| {
                        Address::parse(name).is_ok_and(|address| address.host == *name)
                    };
                    self.aliases.extend(arguments().into_iter().filter(is_name));
                }
                "include" if depth < MAX_INCLUDE_DEPTH => {
                    self.volatile |= rest.contains(['%', '$']);
                    for file in arguments().iter().flat_map(|pattern| included(pattern, base)) {
                        self.read(&file, base, depth + 1);
                    }
                }
                "match" => {
                    self.volatile |= ["exec", "localnetwork"]
                        .iter()
                        .any(|test| rest.to_ascii_lowercase().contains(test))
                }
                "canonicalizehostname" => self.volatile = true,
                "controlpath" | "user" => self.volatile |= rest.contains("${"),
                "ciphers" => self.chooses_ciphers = true,
                _ => {}
            }
        }
    }
}

/// The files that an `Include` of `pattern` reads, as `glob(3)` finds them.
fn included(pattern: &str, base: &Path) -> Vec<PathBuf> {
    let (first, rest) = pattern.split_once('/').unwrap_or((pattern, ""));
    let home = first.strip_prefix('~').and_then(|name| match name {
        "" => Some(settings::home()),
        _ => User::from_name(name).ok().flatten().map(|account| account.dir),
    });
    let pattern = home.map_or_else(|| base.join(pattern), |home| home.join(rest));
    let is_hidden =
        |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes()[0] == b'.');
    // The crate's own option for hidden names panics at a name that is not UTF-8.
    let found = glob::glob(&pattern.to_string_lossy().replace("**", "*"));
    let found = found.into_iter().flatten().flatten();
    found.filter(|file| is_hidden(&pattern) || !is_hidden(file)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aliases_come_from_includes_and_leave_out_patterns() {
        let directory = tempfile::tempdir().unwrap();
        let (main, included) =
            (directory.path().join("config"), directory.path().join("work.conf"));
        let text = format!(
            "Host a \"b\" *.lan !c # d\r\n  hOsT=e\r\n#Host f\r\nInclude {}/*.conf",
            directory.path().display()
        );
        std::fs::write(&main, text).unwrap();
        std::fs::write(&included, "Host g\n").unwrap();
        std::fs::write(directory.path().join(".hidden.conf"), "Host h\n").unwrap();
        let before = OpensshConfig::load(Some(&main)).unwrap();
        assert_eq!((before.aliases.join(" "), before.volatile), ("a b e g".into(), false));

        for line in ["Match exec true", "ControlPath ${SOCKETS}/%C"] {
            std::fs::write(&included, format!("Host g\n{line}\n")).unwrap();
            let after = OpensshConfig::load(Some(&main)).unwrap();
            assert!(after.volatile && after.digest != before.digest, "{line}");
        }
    }
}
