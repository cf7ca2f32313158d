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
        // OpenSSH goes by the account, not by `$HOME`.
        let home =
            User::from_uid(getuid()).ok().flatten().map_or_else(settings::home, |user| user.dir);
        let mut reader = Reader {
            home: &home,
            aliases: Vec::new(),
            hasher: blake3::Hasher::new(),
            volatile: false,
            chooses_ciphers: false,
        };
        let (user, system) = (home.join(".ssh"), Path::new("/etc/ssh"));
        match file {
            Some(file) => {
                std::fs::File::open(file).map_err(|error| {
                    settings::invalid(file, error).hint("name an OpenSSH config that exists")
                })?;
                reader.read(file, &user, 0);
            }
            None => {
                reader.read(&user.join("config"), &user, 0);
                reader.read(&system.join("ssh_config"), system, 0);
            }
        }
        let Reader { aliases, hasher, volatile, chooses_ciphers, .. } = reader;
        Ok(Self {
            file: file.map(Path::to_owned),
            aliases,
            digest: hasher.finalize().to_string(),
            volatile,
            chooses_ciphers,
        })
    }
}

struct Reader<'a> {
    home: &'a Path,
    aliases: Vec<String>,
    hasher: blake3::Hasher,
    volatile: bool,
    chooses_ciphers: bool,
}

impl Reader<'_> {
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
                    for pattern in arguments() {
                        let pattern = base.join(settings::expand_home(pattern.as_ref(), self.home));
                        for included in
                            glob::glob(&pattern.to_string_lossy()).into_iter().flatten().flatten()
                        {
                            self.read(&included, base, depth + 1);
                        }
                    }
                }
                "match" => {
                    self.volatile |= ["exec", "localnetwork"]
                        .iter()
                        .any(|test| rest.to_ascii_lowercase().contains(test))
                }
                "canonicalizehostname" => self.volatile = true,
                "ciphers" => self.chooses_ciphers = true,
                _ => {}
            }
        }
    }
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
        let before = OpensshConfig::load(Some(&main)).unwrap();
        assert_eq!((before.aliases.join(" "), before.volatile), ("a b e g".into(), false));

        std::fs::write(&included, "Host g\nMatch exec true\n").unwrap();
        let after = OpensshConfig::load(Some(&main)).unwrap();
        assert!(after.volatile && after.digest != before.digest);
    }
}
