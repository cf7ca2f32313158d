//! Looks for the tools in `tools.toml`.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use crate::site::Site;
use crate::{Cause, Child, Command, Ending, Error, Result};

/// Vivado takes several seconds to name its version.
const TIMEOUT: Duration = Duration::from_secs(20);

/// A tool that was looked for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tool {
    /// Such as `python` or `gpus`.
    pub name: String,
    /// The program that answered for it. `None` if it was not detected, which is no proof that it is absent.
    pub path: Option<PathBuf>,
    /// Its version, if it named one.
    pub version: Option<String>,
    /// For `gpus`, a line for each.
    pub details: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Probe {
    name: String,
    programs: String,
    #[serde(default)]
    arguments: Vec<String>,
    #[serde(default)]
    lists: bool,
}

/// All are asked at once. Also returns a note on the environment that they were looked for in.
pub(super) async fn detect(site: &Site) -> Result<(Vec<Tool>, Option<Error>)> {
    #[derive(Deserialize)]
    struct Table {
        tool: Vec<Probe>,
    }
    let probes =
        toml::from_str::<Table>(include_str!("tools.toml")).expect("the table is tested").tool;
    let mut children = Vec::new();
    for probe in &probes {
        children.push(Child::start(site.for_probe(), &probe.command()).await?);
    }
    let (mut tools, mut note) = (Vec::new(), None);
    for (probe, child) in probes.into_iter().zip(children) {
        let mut output = child.wait_with_output().await?;
        note = note.or(output.notes.pop());
        tools.push(probe.read(&output.ending, &String::from_utf8_lossy(&output.stdout)));
    }
    Ok((tools, note))
}

impl Probe {
    /// Prints the program's path, and then whatever it prints.
    fn command(&self) -> Command {
        let script = format!(
            r#"for name in {}; do path=$(command -v "$name") && echo "$path" && {{ [ $# = 0 ] || exec "$path" "$@"; exit; }}; done; exit 1"#,
            self.programs
        );
        // A workspace's files must not choose a toolchain or be imported, and nothing may be installed.
        let command =
            Command::new("sh").args(["-c", &script, "sh"]).args(&self.arguments).at_root();
        let command = command.env("RUSTUP_AUTO_INSTALL", "0").env("PYTHONDONTWRITEBYTECODE", "1");
        command.merge_output().timeout(TIMEOUT).grace(Duration::ZERO)
    }

    fn read(self, ending: &Ending, output: &str) -> Tool {
        let is_slow = matches!(ending, Ending::Exited(exit) if exit.cause == Some(Cause::TimedOut));
        let found = output.split_once('\n').filter(|_| ending.success() || is_slow);
        let said = found.map_or("", |(_, said)| said);
        Tool {
            name: self.name,
            path: found.map(|(path, _)| path.into()),
            version: version(said).filter(|_| !self.lists),
            details: said.lines().filter(|_| self.lists).map(Into::into).collect(),
        }
    }
}

/// The first word that starts like `1.2` or `v1.2`, as far as it is digits and dots.
fn version(text: &str) -> Option<String> {
    text.split_whitespace().find_map(|word| {
        let mut pieces = word
            .trim_start_matches(['v', 'V'])
            .split(|next: char| !next.is_ascii_digit() && next != '.');
        Some(pieces.next()?.trim_matches('.')).filter(|number| number.contains('.')).map(Into::into)
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn versions_are_picked_out() {
        for (text, expected) in [
            ("Python 3.11.2", Some("3.11.2")),
            ("v20.20.2", Some("20.20.2")),
            ("GNU gdb (Debian 13.1-3) 13.1", Some("13.1")),
            ("vivado v2023.2 (64-bit)", Some("2023.2")),
            (
                "Copyright (c) 2005-2023 NVIDIA\nCuda compilation tools, release 12.2, V12.2.140",
                Some("12.2"),
            ),
            ("no version here. 64 bits...", None),
        ] {
            assert_eq!(super::version(text).as_deref(), expected, "{text}");
        }
    }
}
