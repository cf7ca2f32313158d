//! What is known of single programs.

use super::Scan;
use crate::Category::{
    self, Background, Catastrophic, Destructive, Network, Power, Privileged, Service,
};

const SHELLS: &str = "sh ash bash dash fish ksh zsh su";

/// Programs, the words of which one must follow if any are given, and the risk.
const RISKS: &[(&str, &str, Category)] = &[
    ("sudo sudoedit doas su pkexec runuser run0", "", Privileged),
    ("rm rmdir unlink shred truncate dd kill killall pkill dropdb userdel", "", Destructive),
    ("git", "clean --hard restore --force -D", Destructive),
    ("rsync", "--delete", Destructive),
    ("docker podman kubectl", "rm rmi prune delete", Destructive),
    (
        "curl wget ssh scp sftp rsync nc ncat socat telnet ftp iptables nft ufw firewall-cmd",
        "",
        Network,
    ),
    ("git", "clone fetch pull push", Network),
    (
        "apt apt-get dnf yum apk pip pip3 npm pnpm yarn cargo gem",
        "install add update upgrade publish",
        Network,
    ),
    ("docker podman", "pull push", Network),
    ("ip", "add del set flush", Network),
    ("nohup setsid disown screen tmux at crontab systemd-run", "", Background),
    (
        "systemctl service rc-service supervisorctl pm2 docker podman docker-compose",
        "start stop restart reload enable disable mask kill isolate daemon-reload up down",
        Service,
    ),
    ("reboot shutdown poweroff halt kexec", "", Power),
    ("systemctl loginctl", "reboot soft-reboot poweroff halt kexec suspend hibernate", Power),
    ("init telinit", "0 6", Power),
];

/// Programs that run another: their options that take a value, and how many operands come first.
const WRAPPERS: &[(&str, &str, usize)] = &[
    ("sudo doas pkexec runuser run0", "-u -g -h -p -C -D -R -T -U --user --group", 0),
    ("env", "-u -C", 0),
    ("nice ionice stdbuf watch", "-n -c -i -o -e", 0),
    ("xargs", "-a -d -E -I -L -n -P -s", 0),
    ("command builtin exec time nohup setsid busybox systemd-run", "", 0),
    ("timeout", "-s -k", 1),
    ("chroot flock taskset", "-w", 1),
];

/// These overwrite what they are given.
const FORMATTERS: &str =
    "mkfs mke2fs mkswap wipefs blkdiscard shred fdisk sfdisk gdisk sgdisk parted";

/// With one of these, `find` spares something.
const FIND_TESTS: &str = "-name -iname -path -regex -mtime -mmin -atime -newer -size -empty -user";

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|item| item == word) && !word.is_empty()
}

fn name(word: &str) -> &str {
    let name = word.rsplit('/').next().unwrap_or(word);
    if name.starts_with("mkfs.") { "mkfs" } else { name }
}

/// Whether the command takes its input for a script.
pub(super) fn reads_script(words: &[String]) -> bool {
    let mut programs = words.iter().filter(|word| !word.starts_with('-')).map(|word| name(word));
    programs.next_back().is_some_and(|last| is_in(SHELLS, last) || last == "sudo")
}

/// Whether one of `words` is a cluster of short options with one of `letters`.
fn has_flag(words: &[String], letters: &[char]) -> bool {
    words
        .iter()
        .any(|word| word.starts_with('-') && !word.starts_with("--") && word.contains(letters))
}

/// The command that a wrapper runs.
fn wrapped<'a>(mut words: &'a [String], valued: &str, operands: usize) -> &'a [String] {
    while let Some(word) = words.first().filter(|word| word.starts_with('-') || word.contains('='))
    {
        words = words.get(1 + usize::from(is_in(valued, word))..).unwrap_or_default();
    }
    words.get(operands..).unwrap_or_default()
}

impl Scan<'_> {
    /// Judges a program and its arguments.
    pub(in crate::rules) fn command(&mut self, words: &[String]) {
        let Some((program, rest)) = words.split_first().map(|(first, rest)| (name(first), rest))
        else {
            return;
        };
        let has = |list| rest.iter().any(|word| is_in(list, word));
        let only_looks = match program {
            _ if rest == ["--help"] || rest == ["--version"] => true,
            "command" => has("-v -V"),
            "shutdown" => has("-c --show"),
            "fdisk" | "sfdisk" | "gdisk" | "sgdisk" | "parted" => has("-l --list -p print --dump"),
            _ => false,
        };
        if only_looks {
            return;
        }
        let applies = |(programs, follows, _): &&(&str, &'static str, _)| {
            is_in(programs, program) && (follows.is_empty() || has(follows))
        };
        self.risks.extend(RISKS.iter().filter(applies).map(|(.., risk)| risk));

        if let Some((_, valued, operands)) = WRAPPERS.iter().find(|row| is_in(row.0, program)) {
            return self.nested(|scan| scan.command(wrapped(rest, valued, *operands)));
        }
        let mut operands = rest.iter().filter(|word| !word.starts_with('-'));
        let is_recursive = has_flag(rest, &['r', 'R']) || has("--recursive");
        match program {
            "cd" => self.directory = self.path(rest.last().map_or("~", |word| word)),
            "eval" => self.nested(|scan| scan.script(&rest.join(" "))),
            "rm" | "chmod" | "chown" | "chgrp" if is_recursive => {
                self.destroys(operands.any(|word| self.is_vital(word)))
            }
            "dd" => rest
                .iter()
                .filter_map(|word| word.strip_prefix("of="))
                .for_each(|file| self.write_to(file)),
            "tee" => operands.for_each(|file| self.write_to(file)),
            "cp" => operands.next_back().into_iter().for_each(|file| self.write_to(file)),
            "find" => {
                let action = rest.iter().position(|word| is_in("-exec -execdir", word));
                let action = action.map_or(&[][..], |position| &rest[position + 1..]);
                self.nested(|scan| scan.command(action));
                if has("-delete") || action.first().is_some_and(|word| name(word) == "rm") {
                    let mut roots = rest.iter().take_while(|word| !word.starts_with('-'));
                    self.destroys(!has(FIND_TESTS) && roots.any(|word| self.is_vital(word)));
                }
            }
            _ if is_in(FORMATTERS, program) => {
                self.destroys(operands.any(|word| self.is_disk(word)))
            }
            _ if is_in(SHELLS, program) => {
                let script = rest.windows(2).find(|pair| has_flag(&pair[..1], &['c']));
                script.inspect(|pair| self.nested(|scan| scan.script(&pair[1])));
            }
            _ => {}
        }
    }

    fn destroys(&mut self, is_vital: bool) {
        self.add(Destructive);
        self.risks.extend(is_vital.then_some(Catastrophic));
    }
}
