use std::process::{Command, Output};
use std::time::{Duration, Instant};

use serde_json::Value;

/// A command that has ended.
pub struct Run {
    command: String,
    pub status: i32,
    pub bytes: Vec<u8>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output =
            command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        Self::new(format!("{:?}", command.get_args().collect::<Vec<_>>()), output)
    }

    pub fn new(command: String, Output { status, stdout, stderr }: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            command,
            status: status.code().unwrap_or(-1),
            stdout: text(&stdout),
            stderr: text(&stderr),
            bytes: stdout,
        }
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{self}");
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    /// Checks that stdout or stderr holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stdout.contains(text) || self.stderr.contains(text), "no {text:?} in {self}");
        self
    }

    /// Checks that it failed with `code`, changed nothing, said so, and gave a hint.
    #[track_caller]
    pub fn refuses(self, code: &str) -> Self {
        let status = if matches!(code, "approval-required" | "refused") { 3 } else { 2 };
        self.exits(status).says(&format!("[{code}]")).says("effect: not-applied").says("hint: ")
    }

    pub fn sorted_lines(&self) -> Vec<&str> {
        let mut lines: Vec<_> = self.stdout.lines().collect();
        lines.sort_unstable();
        lines
    }

    #[track_caller]
    pub fn json(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
    }

    #[track_caller]
    pub fn last_json(&self) -> Value {
        self.json().pop().unwrap_or_else(|| panic!("no output from {self}"))
    }
}

impl std::fmt::Display for Run {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{}: status {}\nstdout: {:.3000}\nstderr: {:.3000}",
            self.command, self.status, self.stdout, self.stderr
        )
    }
}

/// Waits for something that another process is about to do. The limit only ends a hang.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
