//! The manual and the man pages say what the program does.

mod examples;

use std::path::{Path, PathBuf};

use longreach_lab::{Lab, Run};

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn read(page: &str) -> String {
    std::fs::read_to_string(repository().join(page)).unwrap()
}

/// Every page, by its path in the repository.
fn pages() -> Vec<String> {
    let docs = std::fs::read_dir(repository().join("docs")).unwrap();
    let docs = docs.map(|entry| format!("docs/{}", entry.unwrap().file_name().display()));
    docs.chain(["README.md".into()]).collect()
}

/// The language and the text of each fenced block.
fn blocks(page: &str) -> Vec<(String, String)> {
    let text = read(page);
    let fenced =
        text.split("\n```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
    fenced.map(|(language, text)| (language.into(), format!("{text}\n"))).collect()
}

/// Each command with its help, `ctl` itself first.
fn helps(lab: &Lab, command: &str) -> Vec<(String, String)> {
    let help = lab.sh(&format!("{command} --help"));
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names =
        listed.take_while(|line| !line.is_empty()).filter_map(|line| line[2..].split(' ').next());
    let inner = names.filter(|name| !matches!(*name, "" | "help"));
    let inner: Vec<_> = inner.flat_map(|name| helps(lab, &format!("{command} {name}"))).collect();
    [vec![(command.into(), help)], inner].concat()
}

#[test]
fn the_commands_page_is_the_help() {
    let lab = Lab::default();
    let mut page = String::from(
        "# Commands\n\nThis is each command's `--help`, with the global options given once. \
         `LONGREACH_WRITE_DOCS=1 tests/run commands_page` writes it.\n",
    );
    for (command, help) in helps(&lab, "ctl") {
        let (mut is_global, mut lines) = (false, Vec::new());
        for line in help.lines().map(str::trim_end) {
            if line.starts_with(char::is_alphabetic) {
                is_global = line == "Global options:" && command != "ctl";
            }
            lines.extend((!is_global).then_some(line));
        }
        page += &format!("\n## {command}\n\n```text\n{}\n```\n", lines.join("\n").trim_end());
    }
    if std::env::var_os("LONGREACH_WRITE_DOCS").is_some() {
        std::fs::write(repository().join("docs/commands.md"), &page).unwrap();
    }
    assert!(
        read("docs/commands.md") == page,
        "docs/commands.md is outdated; its first lines say how to write it"
    );
}

#[test]
fn each_command_has_a_man_page_with_its_usage_and_examples() {
    let lab = Lab::default();
    lab.ctl("manual man/man1").ok();
    for (command, help) in helps(&lab, "ctl") {
        let page = lab
            .run(&format!("MANWIDTH=200 man --warnings -M man {}", command.replace(' ', "-")))
            .ok();
        assert_eq!(page.stderr, "");
        let lines = help
            .lines()
            .filter_map(|line| line.strip_prefix("Usage: ").or(line.strip_prefix("  ")));
        lines.filter(|line| line.starts_with("ctl ")).fold(page, Run::says);
    }
}

#[test]
fn every_link_leads_to_a_page_and_its_heading() {
    let anchor = |heading: &str| {
        let kept = heading.trim_start_matches('#').trim().to_lowercase();
        kept.replace(|letter: char| !letter.is_alphanumeric() && !" -_".contains(letter), "")
            .replace(' ', "-")
    };
    for page in pages().iter().filter(|page| *page != "docs/commands.md") {
        for link in read(page)
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next())
            .filter(|link| !link.starts_with("https:"))
        {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let file: PathBuf =
                if file.is_empty() { page.into() } else { Path::new(page).with_file_name(file) };
            let text = std::fs::read_to_string(repository().join(file)).expect(link);
            let mut headings = text.lines().filter(|line| line.starts_with('#')).map(anchor);
            assert!(heading.is_empty() || headings.any(|one| one == heading), "{page}: {link}");
        }
    }
}

#[test]
fn the_librarys_example_runs() {
    assert_eq!(blocks("docs/library.md")[1].1, read("tests/src/bin/example.rs"));
    let lab = Lab::default();
    let target = serde_json::json!({
        "id": "vps", "host": "box", "workspace": lab.remote.home, "configFile": lab.ssh_config,
    });
    lab.write(".pi/agent/pi-agent-ide/ssh.json", format!(r#"{{"targets": [{target}]}}"#));
    lab.write("work/app/notes", "TODO: all\n");
    lab.write("work/app/Makefile", "all:\n\t@echo built as $$(whoami)\n");
    let example = std::env::var_os("LONGREACH_LAB_EXAMPLE");
    let printed =
        Run::of(&mut lab.command(example.unwrap_or(env!("CARGO_BIN_EXE_lab-example").into())));
    assert_eq!(printed.ok().stdout, "copied 2 files\nvps:app/notes\n1: TODO: all\nbuilt as lab\n");
}
