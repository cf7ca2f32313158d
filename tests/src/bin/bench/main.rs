//! Times `ctl` beside its peers, in one run, and prints a Markdown table of ratios.

mod rows;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use longreach_lab::{Lab, Run, Server, ServerOptions, Shape};

/// One piece of work, as scripts in which `$H` and `$H2` are the two targets' aliases.
pub struct Row {
    pub name: &'static str,
    pub links: &'static [&'static str],
    pub runs: usize,
    /// Runs once, untimed.
    pub prepare: &'static str,
    /// Runs before each timing, untimed.
    pub reset: &'static str,
    pub ctl: &'static str,
    pub peers: &'static [(&'static str, &'static str)],
    /// Runs after `ctl`'s first timing, and panics if its result is wrong.
    pub verify: fn(&Bench, &Row),
}

pub struct Bench {
    pub lab: Lab,
    pub second: Server,
    pub corpus: PathBuf,
    link: &'static str,
}

const LINKS: [(&str, Option<Shape>); 3] =
    [("loopback", None), ("gigabit", Some(Shape::GIGABIT)), ("wan", Some(Shape::WAN))];

impl Bench {
    /// Runs a script. Peers get a warm ControlMaster, and `ctl` gets the plain config.
    pub fn run(&self, script: &str) -> Run {
        let ssh = format!("ssh -F {}", self.lab.root().join("peer_config").display());
        let mut command = self.lab.command("sh");
        command
            .args(["-ec", script])
            .env("SSH", &ssh)
            .env("RSYNC_RSH", &ssh)
            .env("LINUX", &self.corpus);
        command.env("H", self.link).env("H2", format!("{}2", self.link));
        command.env("HOME1", &self.lab.remote.home).env("HOME2", &self.second.home);
        Run::of(&mut command)
    }

    fn time(&self, row: &Row, script: &str) -> Duration {
        self.run(&format!("{}\n{}", row.reset, if row.reset.is_empty() { "" } else { "sync" }))
            .ok();
        let start = Instant::now();
        let run = self.run(script);
        let time = start.elapsed();
        run.ok();
        time
    }

    /// The median time of `ctl` and of each peer. They take turns, so that drift hits all alike.
    fn measure(&self, row: &Row) -> Vec<Duration> {
        self.run(&format!("{}{}\nsync", rows::FUNCTIONS, row.prepare)).ok();
        let scripts: Vec<_> =
            std::iter::once(row.ctl).chain(row.peers.iter().map(|(_, script)| *script)).collect();
        let mut times = vec![Vec::new(); scripts.len()];
        for run in 0..row.runs {
            for (index, script) in scripts.iter().enumerate() {
                times[index].push(self.time(row, script));
                if (run, index) == (0, 0) {
                    (row.verify)(self, row);
                }
            }
        }
        self.run("rm -rf \"$HOME1\"/bench \"$HOME2\"/bench bench").ok();
        times.iter_mut().map(|times| *times.select_nth_unstable(row.runs / 2).1).collect()
    }
}

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).collect();
    let corpus =
        std::env::var_os("LONGREACH_CORPUS").expect("tests/bench sets LONGREACH_CORPUS").into();
    // The account cannot reach a ripgrep below the user's home.
    let tools = tempfile::Builder::new()
        .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .tempdir_in("/tmp")
        .unwrap();
    let path = PathBuf::from(format!("{}:/usr/bin:/bin", tools.path().display()));
    let options = ServerOptions { path: Some(&path), ..Default::default() };
    let lab = Lab::with(&options);
    lab.sh(&format!("cp \"$(command -v rg)\" {}", tools.path().display()));
    let second = lab.server("second", &options);

    let mut links = Vec::new();
    for (name, shape) in LINKS {
        for (alias, server) in [(name.to_owned(), &lab.remote), (format!("{name}2"), &second)] {
            match shape {
                Some(shape) => links.push(lab.link(&alias, server, shape)),
                None => lab.add_host(&alias, server, server.port, ""),
            }
        }
    }
    let (root, config) = (lab.root().display(), lab.ssh_config.display());
    let peer_config = format!(
        "ControlMaster auto\nControlPath {root}/peer-%n\nControlPersist 600\nInclude {config}\n"
    );
    std::fs::write(lab.root().join("peer_config"), peer_config).unwrap();

    let mut bench = Bench { lab, second, corpus, link: "" };
    println!("| Work | Link | `ctl` | Peer | Its time | Ratio |\n|---|---|--:|---|--:|--:|");
    for row in rows::ROWS {
        for link in row
            .links
            .iter()
            .filter(|link| wanted.iter().all(|word| format!("{} {link}", row.name).contains(word)))
        {
            bench.link = link;
            bench.run("for host in $H $H2; do $SSH $host true; ctl stat $host:; done").ok();
            let times = bench.measure(row);
            for ((peer, _), time) in row.peers.iter().zip(&times[1..]) {
                let (peer, ratio) = (peer.replace('|', "\\|"), time.div_duration_f64(times[0]));
                println!(
                    "| {} | {link} | {} | `{peer}` | {} | {ratio:.2} |",
                    row.name,
                    milliseconds(times[0]),
                    milliseconds(*time)
                );
            }
        }
    }
    for (link, _) in LINKS {
        bench.link = link;
        bench.run("for host in $H $H2; do $SSH -O exit $host || true; done").ok();
    }
}

fn milliseconds(time: Duration) -> String {
    let time = time.as_secs_f64() * 1000.0;
    format!("{time:.*} ms", usize::from(time < 100.0))
}
