use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::{Run, all_pids, process_text, wait_until};

/// The account `lab`, which exists only in the servers' own `/etc/passwd`.
pub const UID: u32 = 60_123;
pub const PASSWORD: &str = "lab-password";
const PASSWORD_HASH: &str = "$6$longreach$PggjZEPvcdKV6Y0oi9XPrdcxWnfNi.34n.12l38/4KpodXorrhDqlrr3lTLFF4QJV7D9tsPEdRHAmo0t.DW05.";

#[derive(Clone, Default)]
pub struct ServerOptions<'a> {
    /// Run as root in the server's own mount namespace before it starts, in the account's home.
    pub prepare: &'a str,
    /// The login shell, if not `/bin/sh`.
    pub shell: Option<&'a str>,
    /// The sessions' `PATH`.
    pub path: Option<&'a Path>,
    /// More of `sshd_config`, which wins over the lab's.
    pub sshd_config: &'a str,
    /// More of this server's `Host` block, which wins over the lab's.
    pub ssh_config: &'a str,
    /// Run Dropbear, not OpenSSH's sshd.
    pub dropbear: bool,
}

/// An SSH server that runs as an unprivileged account, with a home and a temp directory of its own.
pub struct Server {
    pub name: String,
    pub home: PathBuf,
    pub temp: PathBuf,
    pub port: u16,
    /// As in `known_hosts`.
    pub host_key: String,
    log: PathBuf,
    process: Child,
}

impl Server {
    pub(crate) fn start(
        name: &str,
        root: &Path,
        client_key: &str,
        options: &ServerOptions,
    ) -> Self {
        let directory = root.join(name);
        let (home, temp, log) =
            (directory.join("home"), directory.join("tmp"), directory.join("log"));
        for path in [&directory, &home, &temp, &home.join(".ssh")] {
            fs::create_dir(path).unwrap();
        }
        let generate = match options.dropbear {
            true => "dropbearkey -t ed25519 -f ../key 2>/dev/null | grep ^ssh-",
            false => "ssh-keygen -q -t ed25519 -N '' -f ../key && cat ../key.pub",
        };
        let script = format!(
            "echo '{client_key}' | tee .ssh/authorized_keys >../keys; {generate}; chown -R {UID}:{UID} .."
        );
        let host_key =
            Run::of(Command::new("sh").args(["-ec", &script]).current_dir(&home)).ok().stdout;
        let shell = options.shell.unwrap_or("/bin/sh");
        let passwd = format!(
            "root:x:0:0::/root:/bin/sh\nlab:{PASSWORD_HASH}:{UID}:{UID}::{}:{shell}\n",
            home.display()
        );
        fs::write(directory.join("passwd"), passwd).unwrap();
        fs::write(directory.join("sshd_config"), sshd_config(&directory, options)).unwrap();

        // Another test may take the port between the probe and the server's bind.
        for _ in 0..10 {
            let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            let mut process = spawn(&directory, port, options);
            let is_listening = || {
                ["Server listening", "Not backgrounding"]
                    .iter()
                    .any(|line| fs::read_to_string(&log).unwrap().contains(line))
            };
            wait_until("the server listens", || {
                is_listening() || process.try_wait().unwrap().is_some()
            });
            if process.try_wait().unwrap().is_none() {
                return Self { name: name.into(), home, temp, port, host_key, log, process };
            }
            process.wait().unwrap();
        }
        panic!("the server does not start: {}", fs::read_to_string(log).unwrap());
    }

    /// Runs a script as the account, in its home, and returns what it prints. It must succeed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let mut command = Command::new("nsenter");
        let account = UID.to_string();
        command.args([
            "--mount",
            "--target",
            &self.process.id().to_string(),
            "--setuid",
            &account,
            "--setgid",
            &account,
        ]);
        command
            .args(["sh", "-ec", &format!("cd; {script}")])
            .env("HOME", &self.home)
            .env("TMPDIR", &self.temp);
        Run::of(crate::lab::with_git_identity(&mut command)).ok().stdout
    }

    /// The process whose mounts its sessions have.
    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// A path below the home, as seen from outside, with the server's own mounts.
    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        let root = PathBuf::from(format!("/proc/{}/root", self.process.id()));
        root.join(self.home.strip_prefix("/").unwrap()).join(relative)
    }

    /// Whether anything, a dangling link included, has this path below the home.
    pub fn has(&self, relative: impl AsRef<Path>) -> bool {
        self.path(relative).symlink_metadata().is_ok()
    }

    /// How many lines of the server's log hold `text`.
    pub fn logged(&self, text: &str) -> usize {
        fs::read_to_string(&self.log).unwrap().lines().filter(|line| line.contains(text)).count()
    }

    pub fn logins(&self) -> usize {
        self.logged("Accepted ")
    }

    /// The command lines of the account's processes on this server, but for its sessions, helpers and keepers.
    pub fn strays(&self) -> Vec<String> {
        let namespace = |pid: u64| fs::read_link(format!("/proc/{pid}/ns/mnt")).ok();
        let own = namespace(self.pid().into());
        let processes = all_pids().filter(|pid| namespace(*pid) == own);
        let is_stray = |line: &String| {
            !line.is_empty()
                && !line.contains("sshd")
                && !line.contains("./helper-")
                && !line.contains("longreach-keeper")
        };
        processes
            .map(|pid| process_text(pid, "cmdline").replace('\0', " "))
            .filter(is_stray)
            .collect()
    }

    /// Longreach's working files in the home and below.
    pub fn litter(&self) -> String {
        self.sh("find . -name '.longreach-*' -prune 2>/dev/null || true")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Jobs are made to outlive everything else, a failed test included.
        for job in
            fs::read_dir(self.path(".local/state/longreach/jobs")).into_iter().flatten().flatten()
        {
            end_job(&job.path());
        }
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

/// Kills the command of the job in `directory`, if that still has its PID.
fn end_job(directory: &Path) -> Option<()> {
    let record: serde_json::Value =
        serde_json::from_slice(&fs::read(directory.join("job.json")).ok()?).ok()?;
    let stat = fs::read_to_string(format!("/proc/{}/stat", record["pid"])).ok()?;
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    record["identity"]
        .as_str()
        .filter(|identity| identity.ends_with(&format!(":{}", fields[19])))?;
    kill(Pid::from_raw(record["pid"].as_i64()? as i32), Signal::SIGKILL).ok()
}

fn sshd_config(directory: &Path, options: &ServerOptions) -> String {
    let path = options.path.map(|path| format!(" PATH={}", path.display())).unwrap_or_default();
    let directory = directory.display();
    // The default key exchange would be a good part of a test's time.
    format!(
        "{}\nKexAlgorithms curve25519-sha256\nHostKey {directory}/key\nAuthorizedKeysFile {directory}/keys\nSetEnv TMPDIR={directory}/tmp{path}\n\
         PidFile none\nUsePAM no\nStrictModes no\nPasswordAuthentication no\nMaxStartups 100\n",
        options.sshd_config
    )
}

/// The CPU that every server claims to have, so that its helper runs in an emulator.
pub fn other_cpu() -> Option<String> {
    std::env::var("LONGREACH_LAB_CPU").ok()
}

/// A script for [`ServerOptions::prepare`], after which `uname` prints `system`.
pub fn claim_system(system: &str) -> String {
    format!(
        "printf '#!/bin/sh\\necho {system}\\n' >'../uname {system}'; chmod +x '../uname {system}'; \
         mount --bind '../uname {system}' \"$(command -v uname)\""
    )
}

fn spawn(directory: &Path, port: u16, options: &ServerOptions) -> Child {
    let server = match options.dropbear {
        true => format!("dropbear -F -E -s -r \"$0/key\" -P \"$0/pid\" -p 127.0.0.1:{port}"),
        false => format!(
            "\"$(command -v sshd)\" -D -e -f \"$0/sshd_config\" -o ListenAddress=127.0.0.1:{port}"
        ),
    };
    let disguise = other_cpu().map(|cpu| claim_system(&format!("Linux {cpu}"))).unwrap_or_default();
    let script = format!(
        "PATH=$PATH:/usr/sbin\nmount --bind \"$0/passwd\" /etc/passwd\n{disguise}\n{}\n\
         exec setpriv --reuid {UID} --regid {UID} --clear-groups {server}",
        options.prepare
    );
    let mut command = Command::new("unshare");
    command
        .args(["--mount", "sh", "-ec", &script])
        .arg(directory)
        .current_dir(directory.join("home"));
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(fs::File::create(directory.join("log")).unwrap());
    command.spawn().expect("unshare is part of util-linux")
}
