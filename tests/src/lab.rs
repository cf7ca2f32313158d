use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use longreach::{Client, ClientBuilder, Directories};
use tempfile::TempDir;

use crate::watchdog::Watchdog;
use crate::{Link, Run, Server, ServerOptions, Shape, Terminal};

/// A local user, with a home and a working directory of their own, and the server `box`.
pub struct Lab {
    pub remote: Server,
    /// The local working directory.
    pub work: PathBuf,
    pub home: PathBuf,
    pub ssh_config: PathBuf,
    root: TempDir,
    _watchdog: Option<Watchdog>,
}

impl Default for Lab {
    fn default() -> Self {
        Self::with(&ServerOptions::default())
    }
}

impl Lab {
    pub fn with(options: &ServerOptions) -> Self {
        assert!(nix::unistd::geteuid().is_root(), "the lab needs root; tests/run sees to that");
        let root = tempfile::Builder::new().prefix("lab-").tempdir_in("/tmp").unwrap();
        fs::set_permissions(&root, fs::Permissions::from_mode(0o755)).unwrap();
        let _watchdog = Watchdog::start(root.path());
        let (home, ssh_config) = (root.path().join("local"), root.path().join("ssh_config"));
        let work = home.join("work");
        // `ctl` is on the PATH of the local user's scripts.
        for directory in
            [&work, &home.join("bin"), &root.path().join("run"), &root.path().join("local-tmp")]
        {
            fs::create_dir_all(directory).unwrap();
        }
        std::os::unix::fs::symlink(ctl(), home.join("bin/ctl")).unwrap();
        Run::of(
            Command::new("ssh-keygen")
                .args(["-q", "-t", "ed25519", "-N", "", "-f"])
                .arg(root.path().join("key")),
        )
        .ok();

        let remote = start(root.path(), "box", options);
        let lab = Self { remote, work, home, ssh_config, root, _watchdog };
        lab.add_host("box", &lab.remote, lab.remote.port, options.ssh_config);
        lab
    }

    pub fn root(&self) -> &Path {
        self.root.path()
    }

    /// Starts another server, whose alias is its name.
    pub fn server(&self, name: &str, options: &ServerOptions) -> Server {
        let server = start(self.root(), name, options);
        self.add_host(name, &server, server.port, options.ssh_config);
        server
    }

    /// Makes `alias` reach `server` over a shaped link.
    pub fn link(&self, alias: &str, server: &Server, shape: Shape) -> Link {
        let link = Link::start(server.port, shape);
        self.add_host(alias, server, link.port(), "");
        link
    }

    /// Makes `alias` reach `port` and expect the key of `server`. `config` wins over the lab's.
    pub fn add_host(&self, alias: &str, server: &Server, port: u16, config: &str) {
        let root = self.root().display();
        let block = format!(
            "Host {alias}\n{config}\nHostName 127.0.0.1\nPort {port}\nUser lab\nHostKeyAlias {}\n\
             IdentityFile {root}/key\nIdentitiesOnly yes\nIdentityAgent none\n\
             UserKnownHostsFile {root}/known_hosts\nGlobalKnownHostsFile none\nUpdateHostKeys no\n\n",
            server.name
        );
        append(&self.ssh_config, &block);
    }

    /// `program` as the local user would run it.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut path = self.home.join("bin").into_os_string();
        path.extend([":".as_ref(), &*std::env::var_os("PATH").unwrap()]);
        let mut command = Command::new(program);
        command.env_clear().env("PATH", path).env("HOME", &self.home).env("TERM", "dumb");
        command
            .env("TMPDIR", self.root().join("local-tmp"))
            .env("XDG_RUNTIME_DIR", self.root().join("run"));
        command
            .env("LONGREACH_SSH_CONFIG", &self.ssh_config)
            .current_dir(&self.work)
            .stdin(Stdio::null());
        with_git_identity(&mut command);
        command
    }

    pub fn ctl_command(&self, arguments: &[impl AsRef<OsStr>]) -> Command {
        let mut command = self.command(ctl());
        command.args(arguments);
        command
    }

    /// Runs `ctl` with arguments as a shell would split them.
    pub fn ctl(&self, arguments: &str) -> Run {
        self.run(&format!("exec ctl {arguments}"))
    }

    /// Runs a local script.
    pub fn run(&self, script: &str) -> Run {
        Run::of(self.command("sh").args(["-ec", script]))
    }

    /// Runs a local script that must succeed, and returns what it prints.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.run(script).ok().stdout
    }

    /// The helper's process on a target.
    pub fn helper_pid(&self, target: &str) -> u64 {
        self.ctl(&format!("connect {target} --json")).ok().last_json()["pid"].as_u64().unwrap()
    }

    /// Starts `ctl` on a terminal.
    pub fn terminal(&self, arguments: &str) -> Terminal {
        Terminal::start(self.command("setsid").args([
            "--ctty",
            "--wait",
            "sh",
            "-c",
            &format!("exec ctl {arguments}"),
        ]))
    }

    /// A library client with the local user's settings.
    pub fn client(&self) -> ClientBuilder {
        Client::builder().ssh_config(&self.ssh_config).directories(Directories {
            current: self.work.clone(),
            targets: self.home.join(".pi/agent/pi-agent-ide"),
            config: self.home.join(".config/longreach"),
            state: self.home.join(".local/state/longreach"),
            runtime: self.root().join("run/longreach"),
        })
    }

    /// Writes a local file below the home, with its directories.
    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        let path = self.home.join(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        self.ctl_command(&["disconnect"]).current_dir("/").output().ok();
    }
}

fn start(root: &Path, name: &str, options: &ServerOptions) -> Server {
    let client_key = fs::read_to_string(root.join("key.pub")).unwrap();
    let server = Server::start(name, root, client_key.trim(), options);
    append(&root.join("known_hosts"), &format!("{name} {}", server.host_key));
    server
}

fn append(path: &Path, text: &str) {
    fs::File::options()
        .create(true)
        .append(true)
        .open(path)
        .unwrap()
        .write_all(text.as_bytes())
        .unwrap();
}

/// A program or a library of the Python tools that `tests/setup` installs.
pub fn python_tool(relative: &str) -> PathBuf {
    let python = PathBuf::from(std::env::var_os("LONGREACH_PYTHON").expect("tests/setup sets it"));
    python.ancestors().nth(2).unwrap().join(relative)
}

/// The `ctl` that `LONGREACH_LAB_CTL` names, or the one that was built with the running test or program.
fn ctl() -> PathBuf {
    if let Some(named) = std::env::var_os("LONGREACH_LAB_CTL") {
        return named.into();
    }
    let own = std::env::current_exe().unwrap();
    let mut candidates = own.ancestors().skip(1).map(|directory| directory.join("lab-ctl"));
    candidates.find(|path| path.exists()).expect("lab-ctl is built with this package")
}

pub(crate) fn with_git_identity(command: &mut Command) -> &mut Command {
    for role in ["AUTHOR", "COMMITTER"] {
        command
            .env(format!("GIT_{role}_NAME"), "Lab")
            .env(format!("GIT_{role}_EMAIL"), "lab@example.invalid");
    }
    command.env("GIT_CONFIG_NOSYSTEM", "1")
}
