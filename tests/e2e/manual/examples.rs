//! Runs the manual's examples as they stand, each on a target that has what it speaks of.

use longreach_lab::{Lab, ServerOptions, Website, python_tool, reply};

use super::{blocks, pages};

/// One for each fenced block of a page, in order.
enum Example {
    /// Commands that must succeed after a local and a remote script. A transcript must also come out the same.
    Commands(&'static str, &'static str),
    /// A file below the local home. With it, a command's output must hold a text.
    Settings(&'static str, &'static str, &'static str),
    /// What a command shows on a terminal, under the settings of the block before it.
    Question(&'static str),
    /// Not to be run here, and why.
    Exempt(&'static str),
}
use Example::{Commands, Exempt, Question, Settings};

const CONFIG: &str = ".config/longreach/config.toml";

fn examples(page: &str) -> Vec<Example> {
    match page {
        "README.md" => vec![
            Exempt("cross/release and this very run"),
            Commands(
                "mkdir -p app/src; echo 'fn serve() {' >app/src/main.rs; echo '# App' >app/README.md",
                "rmdir app",
            ),
            Exempt("another program's command"),
            Exempt("another program's settings"),
            Exempt("another program's settings"),
        ],
        "docs/architecture.md" => vec![Exempt("a diagram")],
        "docs/containers.md" => vec![Commands("", ""), Settings(CONFIG, "targets", "vps")],
        "docs/debugging.md" => vec![Commands(
            "",
            r"printf 'def double(number):\n    result = 2 * number\n    return result\n\n\n# Main\nfor index in range(5):\n    total = double(index)\n' >app/main.py",
        )],
        "docs/deleting.md" => vec![Settings(
            ".pi/agent/pi-agent-ide/deletion.json",
            "delete --dry-run ~/scratch/old",
            "would delete",
        )],
        "docs/editing.md" => vec![Commands(
            "git init -q; echo 1 >file; git add file; echo 2 >file; echo 'port = 1' >app.conf
             version=$(echo 'port = 8080' | ctl write copy --json | jq -r .version)",
            "echo 'port = 80' >app.conf; echo 1 >/srv/app/file; echo old_name >src/main.rs",
        )],
        "docs/git.md" => vec![Commands(
            "",
            r"git init -q; printf 'int main(void) {\n    return 1;\n}\n' >src/main.c
              git add src; git commit -qm first; sed -i s/1/0/ src/main.c",
        )],
        "docs/install.md" => vec![Commands("", "")],
        "docs/library.md" => {
            vec![Exempt("cross/release builds with it"), Exempt("it has a test of its own")]
        }
        "docs/rules.md" => vec![
            Settings(CONFIG, "mkdir prod:new", "read-only"),
            Question("exec staging:/srv/app -c 'sudo systemctl restart app'"),
        ],
        "docs/running.md" => vec![
            Commands("exec </dev/null", "ln -s /bin/true bin/cargo; ln -s /bin/true app/train"),
            Commands("", ""),
        ],
        "docs/scripting.md" => vec![Commands("", "seq 100 >app.log; seq 1000 >disk.img")],
        "docs/structure.md" => vec![
            Commands("", "echo 'fn main() { value.unwrap(); }' >src/main.rs"),
            Commands(
                "",
                r"printf 'import json\n\n\nclass Store:\n    def __init__(self, path):\n        self.path = path\n\n' >app/store.py
                  printf '    def load(self):\n        a = 1\n        b = 2\n        return a\n\n\ndef main():\n    pass\n' >>app/store.py",
            ),
        ],
        "docs/targets.md" => vec![
            Settings(".pi/agent/pi-agent-ide/ssh.json", "targets", "deploy@vps"),
            Settings(CONFIG, "stat vps:", "/opt/longreach"),
        ],
        "docs/transfers.md" => vec![
            Commands(
                "mkdir site; touch site/index.html",
                "mkdir logs /srv/data; touch logs/1.gz /srv/data/file",
            ),
            Commands("mkdir site; touch site/index.html", ""),
        ],
        "docs/web.md" => vec![
            Commands("", "echo \"export all_proxy=$WEB\" >>.profile"),
            Commands(
                "",
                r"printf '#!/bin/sh\necho listening; exec sleep 600\n' >bin/npm; chmod +x bin/npm",
            ),
        ],
        _ => Vec::new(),
    }
}

/// Says yes to every question. Ends a `forward` once it listens, on a port that is free.
const FUNCTIONS: &str = r#"
    ctl() {
        [ "$1" = forward ] || { command ctl --yes "$@"; return; }
        mkfifo address; command ctl forward "$2" "0:$3" >address &
        read -r _ <address && kill $!
    }
"#;

fn lab() -> Lab {
    let prepare = "mount -t tmpfs none /srv; mkdir -m 777 /srv/app; mount -t tmpfs -o ro none /opt";
    let lab = Lab::with(&ServerOptions { prepare, ..Default::default() });
    lab.add_host("vps prod staging old", &lab.remote, lab.remote.port, "");
    lab.remote.sh("mkdir app bin src; echo 'PATH=$HOME/bin:$PATH' >.profile");
    lab.sh("mkdir -p ~/scratch/old ~/.pi/agent/pi-agent-ide; cp $LONGREACH_SSH_CONFIG ~/.pi/agent/pi-agent-ide/ssh_config");
    lab
}

fn run_commands(language: &str, block: &str, local: &str, remote: &str) {
    let lab = lab();
    let prepare = "mount -t tmpfs none /srv";
    let second = lab.server("backup", &ServerOptions { prepare, ..Default::default() });
    lab.add_host("new", &second, second.port, "");
    let site = Website::start(|_| reply(200, "Content-Type: text/html\r\n", "<p>deprecated"));
    let address = format!("localhost:{}", site.port);
    if block.contains("ctl debug") {
        lab.sh(&format!(
            "ctl copy '{}'/python*/site-packages/debugpy box:modules/",
            python_tool("lib").display()
        ));
        lab.remote.sh("echo 'export PYTHONPATH=~/modules' >>.profile");
    }
    lab.remote.sh(&format!("WEB=http://{address}; {remote}"));
    let block = ["localhost:8080", "localhost:3000", "https://intranet.example"]
        .iter()
        .fold(block.to_owned(), |block, name| block.replace(name, &address));
    if language == "sh" {
        lab.sh(&format!("{FUNCTIONS}\n{local}\n{block}"));
        return;
    }
    lab.sh(local);
    let commands = block.lines().filter_map(|line| line.strip_prefix("$ "));
    let shown = commands
        .map(|command| format!("$ {command}\n{}", lab.run(&format!("{command} 2>&1")).stdout));
    assert_eq!(shown.collect::<String>(), block);
}

fn check(page: &str) {
    let (blocks, examples) = (blocks(page), examples(page));
    assert_eq!(blocks.len(), examples.len(), "each block of {page} needs its row");
    for (index, ((language, block), example)) in blocks.iter().zip(examples).enumerate() {
        eprintln!("{page}, block {index}");
        match example {
            Commands(local, remote) => run_commands(language, block, local, remote),
            Settings(file, command, text) => {
                let lab = lab();
                lab.write(file, block);
                lab.ctl(command).says(text);
            }
            Question(command) => {
                let lab = lab();
                lab.write(CONFIG, &blocks[index - 1].1);
                let mut asked = lab.terminal(command).answer("[y/N]", "n\n").finish();
                for line in block.lines() {
                    asked = asked.says(line.split_once(": ").map_or(line, |(_, rest)| rest));
                }
            }
            Exempt(why) => eprintln!("not run: {why}"),
        }
    }
}

#[test]
fn every_example_runs() {
    let pages = pages().into_iter().filter(|page| page != "docs/commands.md");
    let failed: Vec<_> =
        pages.filter(|page| std::panic::catch_unwind(|| check(page)).is_err()).collect();
    assert!(failed.is_empty(), "{failed:?}");
}
