//! Two targets behind each kind of link, and the timing of a row on them.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use longreach::{Client, Place};
use longreach_lab::{Lab, Link, Run, Server, ServerOptions, Shape, Website, python_tool, reply};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::mcp;
use crate::row::{FUNCTIONS, Row};

const LINKS: [(&str, Option<Shape>); 3] =
    [("loopback", None), ("gigabit", Some(Shape::GIGABIT)), ("wan", Some(Shape::WAN))];

pub struct Bench {
    pub client: Client,
    runtime: Runtime,
    pub lab: Lab,
    second: Server,
    links: Vec<Link>,
    corpus: PathBuf,
    website: Website,
    link: &'static str,
    warm_links: HashSet<&'static str>,
    _tools: TempDir,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost {
    pub time: Duration,
    /// On the shaped links, both ways.
    pub bytes: u64,
}

impl Bench {
    pub fn start() -> Self {
        let corpus: PathBuf =
            std::env::var_os("LONGREACH_CORPUS").expect("tests/bench sets it").into();
        // The account cannot reach tools below the user's home.
        let tools = tempfile::Builder::new()
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o755))
            .tempdir_in("/tmp")
            .unwrap();
        let path = PathBuf::from(format!("{}:/usr/bin:/bin", tools.path().display()));
        // With a plus, that is OpenSSH's default list.
        let sshd_config = "Subsystem sftp internal-sftp\nKexAlgorithms +curve25519-sha256";
        let options = ServerOptions { path: Some(&path), sshd_config, ..Default::default() };
        let lab = Lab::with(&options);
        lab.sh(&format!(
            "cp \"$(command -v rg)\" '{}' {}",
            python_tool("bin/ast-grep").display(),
            tools.path().display()
        ));
        let script =
            std::fs::read(corpus.join("node/node_modules/typescript/lib/typescript.js")).unwrap();
        let website = Website::start(move |path| match path {
            "/small" => reply(
                200,
                "Content-Type: text/html\r\n",
                "<p>Some <a href=/small>text</a>.".repeat(100),
            ),
            _ => reply(200, "", &script),
        });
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
            "ControlMaster auto\nControlPath {root}/peer-%n\nControlPersist 3600\nInclude {config}\n"
        );
        std::fs::write(lab.root().join("peer_config"), peer_config).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let client = lab.client().build();
        Self {
            client,
            runtime,
            lab,
            second,
            links,
            corpus,
            website,
            link: "",
            warm_links: HashSet::new(),
            _tools: tools,
        }
    }

    fn variables(&self) -> [(&str, String); 11] {
        let config = self.lab.root().join("peer_config").display().to_string();
        [
            ("SSH", format!("ssh -F {config}")),
            ("SCP", format!("scp -q -F {config}")),
            ("RSYNC_RSH", format!("ssh -F {config}")),
            ("CORPUS", self.corpus.display().to_string()),
            ("LINUX", self.corpus.join("linux-source-6.1").display().to_string()),
            ("HOME1", self.lab.remote.home.display().to_string()),
            ("HOME2", self.second.home.display().to_string()),
            ("WEB", format!("http://127.0.0.1:{}", self.website.port)),
            ("H2", format!("{}2", self.link)),
            ("H", self.link.into()),
            ("LC_ALL", "C".into()),
        ]
    }

    /// `text` with the scripts' variables filled in.
    pub fn expand(&self, text: &str) -> String {
        let fill =
            |text: String, (name, value): &(&str, String)| text.replace(&format!("${name}"), value);
        self.variables().iter().fold(text.into(), fill)
    }

    pub fn place(&self, text: &str) -> Place {
        self.expand(text).parse().unwrap()
    }

    /// Runs a script, which must succeed. Meanwhile the library's connections are served.
    fn run(&self, row: &Row, script: &str) -> Duration {
        // With a bare name, this whole process would be forked, which takes longer than a small command.
        let mut command = self.lab.command("/bin/sh");
        command.args(["-ec", script]).envs(self.variables());
        command.env("CTL", row.ctl).env("PEER", row.peers[0].1);
        let timed = move || {
            let start = Instant::now();
            (Run::of(&mut command), start.elapsed())
        };
        let (run, time) = self.runtime.block_on(self.runtime.spawn_blocking(timed)).unwrap();
        run.ok();
        time
    }

    fn untimed(&self, row: &Row, script: &str) {
        if !script.is_empty() {
            self.run(row, &format!("{FUNCTIONS}\n{script}\nsync"));
        }
    }

    fn cost(&self, row: &Row, work: impl FnOnce() -> Duration) -> Cost {
        self.untimed(row, row.reset);
        let shaped = self.links.iter().filter(|_| self.link != "loopback");
        let carried = || shaped.clone().map(Link::bytes).sum::<u64>();
        let before = carried();
        Cost { time: work(), bytes: carried() - before }
    }

    fn warm(&mut self, row: &Row) {
        if !self.warm_links.insert(self.link) {
            return;
        }
        for _ in 0..2 {
            self.run(row, row.ctl);
            row.library.into_iter().for_each(|call| self.runtime.block_on(call(self)).unwrap());
        }
        self.run(row, "sleep 10");
        let memory = longreach_lab::resident_memory(self.lab.helper_pid(self.link));
        eprintln!("With its index, the helper has {} MB resident.", memory / 1_000_000);
    }

    /// The medians of `ctl`, the library and each peer. They take turns, so that drift hits all alike.
    pub fn measure(&mut self, row: &Row, link: &'static str) -> ([Option<Cost>; 2], Vec<Cost>) {
        self.link = link;
        self.untimed(row, "for host in $H $H2; do $SSH $host true; ctl exec $host -- true; done");
        for host in ["$H:", "$H2:"] {
            self.runtime.block_on(self.client.stat(&self.place(host))).unwrap();
        }
        self.untimed(row, row.prepare);
        if row.warms {
            self.warm(row);
        }
        let (mut ours, mut peers) = ([Vec::new(), Vec::new()], vec![Vec::new(); row.peers.len()]);
        let mut server = (!row.tool.0.is_empty()).then(|| mcp::Server::start(&self.lab, link));
        for run in 0..row.runs {
            let verify = || self.untimed(row, if run == 0 { row.verify } else { "" });
            if !row.ctl.is_empty() {
                ours[0].push(self.cost(row, || self.run(row, row.ctl)));
                verify();
            }
            if let Some(server) = &mut server {
                ours[0].push(self.cost(row, || {
                    let (arguments, start) = (self.expand(row.tool.1), Instant::now());
                    server.call((row.tool.0, &arguments));
                    start.elapsed()
                }));
                verify();
            }
            if let Some(call) = row.library {
                ours[1].push(self.cost(row, || {
                    let start = Instant::now();
                    self.runtime.block_on(call(self)).expect(row.name);
                    start.elapsed()
                }));
                verify();
            }
            for ((_, script), costs) in row.peers.iter().zip(&mut peers) {
                // One time is enough to know a very slow peer.
                if costs.first().is_none_or(|cost: &Cost| cost.time < Duration::from_secs(5)) {
                    costs.push(self.cost(row, || self.run(row, script)));
                }
            }
        }
        self.untimed(row, "rm -rf \"$HOME1\"/bench* \"$HOME2\"/bench* bench*");
        (ours.map(median), peers.into_iter().flat_map(median).collect())
    }
}

fn median(mut costs: Vec<Cost>) -> Option<Cost> {
    costs.sort_unstable();
    costs.get(costs.len() / 2).copied()
}

impl Drop for Bench {
    fn drop(&mut self) {
        let exit = "for socket in ../../peer-*; do ssh -F none -S $socket -O exit unused; done";
        self.lab.run(exit);
    }
}
