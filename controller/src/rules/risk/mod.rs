//! What a command may do, by its text. This catches accidents: whoever wants to can hide anything.

mod programs;

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use tree_sitter::{Node, Parser};

use super::Category;

/// How many commands can stand in one another, as in `sudo sh -c 'env …'`.
const MAX_DEPTH: usize = 16;

/// The directories in `/` whose loss is the machine's.
const VITAL: &[&str] = &[
    "bin", "boot", "dev", "etc", "home", "lib", "lib64", "opt", "root", "sbin", "srv", "usr", "var",
];

/// How the names of block devices start.
const DISKS: &[&str] =
    &["sd", "hd", "vd", "xvd", "nvme", "mmcblk", "md", "dm-", "mapper/", "disk/", "root"];

pub(super) struct Scan<'a> {
    pub(super) risks: BTreeSet<Category>,
    /// As the latest `cd` has left it.
    directory: PathBuf,
    home: &'a Path,
    depth: usize,
}

impl<'a> Scan<'a> {
    pub(super) fn new(directory: &Path, home: &'a Path) -> Self {
        Self { risks: BTreeSet::new(), directory: directory.into(), home, depth: 0 }
    }

    /// Judges every command in it, whether or not that would be reached.
    pub(super) fn script(&mut self, text: &str) {
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_bash::LANGUAGE.into()).expect("the versions fit");
        let tree = parser.parse(text, None).expect("it has a language");
        let mut cursor = tree.walk();
        // The command that a here-document would belong to.
        let mut latest = Vec::new();
        // Where each subshell around the cursor ends, and the directory after it.
        let mut subshells = Vec::new();
        'nodes: loop {
            let node = cursor.node();
            while let Some((_, directory)) = subshells.pop_if(|(end, _)| *end <= node.start_byte())
            {
                self.directory = directory;
            }
            if ["subshell", "command_substitution"].contains(&node.kind()) {
                subshells.push((node.end_byte(), self.directory.clone()));
            }
            if node.kind() == "&" && cursor.field_name() != Some("operator") {
                self.add(Category::Background);
            }
            self.visit(node, text, &mut latest);
            if !cursor.goto_first_child() {
                while !cursor.goto_next_sibling() {
                    if !cursor.goto_parent() {
                        break 'nodes;
                    }
                }
            }
        }
    }

    fn visit(&mut self, node: Node, text: &str, latest: &mut Vec<String>) {
        let words = |field| {
            let unquote = |word: Node| {
                let written = &text[word.byte_range()];
                shlex::split(written).map_or(written.into(), |pieces| pieces.join(" "))
            };
            node.children_by_field_name(field, &mut node.walk()).map(unquote).collect::<Vec<_>>()
        };
        match node.kind() {
            "command" => {
                *latest = [words("name"), words("argument")].concat();
                self.command(latest);
            }
            "file_redirect" if text[node.byte_range()].contains('>') => {
                let mut destinations = words("destination").into_iter();
                destinations.next().inspect(|file| self.write_to(file));
                // The grammar puts here the arguments that follow a redirection.
                if destinations.len() > 0 {
                    latest.extend(destinations);
                    self.command(latest);
                }
            }
            "heredoc_body" if programs::reads_script(latest) => {
                self.nested(|scan| scan.script(&text[node.byte_range()]))
            }
            _ => {}
        }
    }

    fn add(&mut self, risk: Category) {
        self.risks.insert(risk);
    }

    fn nested(&mut self, scan: impl FnOnce(&mut Self)) {
        if self.depth < MAX_DEPTH {
            self.depth += 1;
            scan(self);
            self.depth -= 1;
        }
    }

    /// The path that a word stands for, as far as its text tells.
    fn path(&self, word: &str) -> PathBuf {
        let mut prefixes = ["~", "$HOME", "${HOME}"].into_iter();
        let in_home = prefixes.find_map(|home| Path::new(word).strip_prefix(home).ok());
        let joined = in_home.map_or_else(|| self.directory.join(word), |rest| self.home.join(rest));
        joined.components().fold(PathBuf::new(), |mut path, component| {
            match component {
                Component::ParentDir => drop(path.pop()),
                other => path.push(other),
            }
            path
        })
    }

    /// Whether `word` is the system or a home, or all that is in one.
    fn is_vital(&self, word: &str) -> bool {
        let path = self.path(word);
        let path = if path.ends_with("*") { path.parent().unwrap_or(&path) } else { &path };
        !word.is_empty()
            && (self.home.starts_with(path)
                || VITAL.iter().any(|name| path == Path::new("/").join(name)))
    }

    fn is_disk(&self, word: &str) -> bool {
        let path = self.path(word);
        let name = path.to_str().and_then(|path| path.strip_prefix("/dev/"));
        name.is_some_and(|name| DISKS.iter().any(|start| name.starts_with(start)))
    }

    fn write_to(&mut self, word: &str) {
        if self.is_disk(word) {
            self.risks.extend([Category::Destructive, Category::Catastrophic]);
        } else if ["/proc/sysrq-trigger", "/sys/power/state"].contains(&word) {
            self.add(Category::Power);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn risks(script: &str) -> String {
        let mut scan = Scan::new(Path::new("/home/me/app"), Path::new("/home/me"));
        scan.script(script);
        scan.risks.iter().map(Category::to_string).collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    fn check(expected: &str, scripts: &[&str]) {
        for script in scripts {
            assert_eq!(risks(script), expected, "{script}");
        }
    }

    #[test]
    fn words_that_are_only_mentioned_are_no_risk() {
        check(
            "",
            &[
                "cargo test 2>&1 | tail -n 20 >/dev/null && echo done",
                "echo 'sudo rm -rf /' # reboot",
                "grep -rn reboot /etc; git commit -m 'rm -rf / && shutdown'",
                "cat >notes <<EOF\nsudo reboot\nEOF",
                "command -v sudo; which reboot; man shutdown; reboot --help",
                "systemctl status nginx; git status; fdisk -l /dev/sda; shutdown -c",
                "echo $((6 & 3)); head -c 512 </dev/sda; find / -name core",
                "for (",
            ],
        );
    }

    #[test]
    fn wiping_is_found_however_it_is_spelled() {
        check(
            "destructive catastrophic",
            &[
                "rm -rf /",
                "rm -r -f /*",
                "/bin/rm --recursive --force --no-preserve-root //",
                r"\rm -fR '/'",
                "rm -rf ~",
                "rm -rf \"$HOME\"/*",
                "rm -rf ${HOME}/",
                "rm -rf ..",
                "rm -rf build /usr/",
                "rm / -rf",
                "cd / && rm -rf *",
                "cd; rm -rf ./*",
                "rm -rf /tmp/../etc",
                "rm -rf 2>/dev/null /",
                "true; (if x; then echo $(rm -rf /); fi)",
                "sh -ec 'rm -rf /'",
                "eval rm -rf /",
                "env A=1 nice -n 5 timeout -s KILL 9 busybox rm -rf /",
                "bash <<EOF\nrm -rf /\nEOF",
                "find / -delete",
                "find / -type f -exec rm {} +",
                "chmod -R 777 /",
                "chown -R me /etc",
                "dd if=/dev/zero of=/dev/sda",
                "cat image >/dev/nvme0n1",
                "mkfs.ext4 /dev/vdb1",
                "wipefs -a /dev/sda",
                "shred /dev/sdb",
                "yes | tee /dev/sda",
            ],
        );
        check(
            "destructive",
            &[
                "rm -rf build /tmp/x ~/app/target *",
                "rm /etc",
                "find / -name '*.pyc' -delete",
                "cd build && rm -rf *",
                "cd \"$DIR\" && rm -rf *",
                "rm -rf ''",
                "cd -; rm -rf *",
                "(cd /; ls); rm -rf *",
                "dd if=/dev/sda of=disk.img",
                "mkfs.ext4 disk.img",
                "git -C x reset --hard",
                "git clean -fdx",
                "ls | xargs -n 1 rm",
                "pkill node",
            ],
        );
    }

    #[test]
    fn each_other_category_is_found() {
        check(
            "privileged",
            &["sudo -u postgres psql", "X=1 sudo -n true", "echo `doas id`", "su - -c id"],
        );
        check(
            "privileged destructive catastrophic",
            &["sudo -u root rm -rf /", "su -c 'rm -rf /'", "sudo sh -c 'rm -rf /var'"],
        );
        check(
            "power",
            &[
                "reboot",
                "shutdown -h now",
                "systemctl --force poweroff",
                "init 6",
                "echo b >/proc/sysrq-trigger",
            ],
        );
        check("privileged power", &["sudo /sbin/reboot", "sudo -s <<EOF\nreboot\nEOF"]);
        check(
            "service",
            &["systemctl --user restart app", "service nginx reload", "docker compose down"],
        );
        check(
            "network",
            &["curl -s localhost | jq .", "git push", "pip install x", "ssh other uptime"],
        );
        check("background", &["make &", "nohup make", "tmux new -d"]);
    }

    #[test]
    fn deep_nesting_ends() {
        assert_eq!(risks(&format!("{}reboot{}", "$(".repeat(5000), ")".repeat(5000))), "power");
        assert_eq!(risks(&"sudo ".repeat(5000)), "privileged");
    }
}
