//! Turns a test that hangs into one that fails, and says what it was waiting for.

use std::io::Write;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError::Timeout};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::{all_pids, process_text};

/// For a test to end once its processes have.
const GRACE: Duration = Duration::from_secs(90);

pub(crate) struct Watchdog {
    farewell: mpsc::Sender<()>,
    /// Says whether the time ran out.
    thread: Option<JoinHandle<bool>>,
}

impl Watchdog {
    /// Gives the lab in `root` the seconds in `LONGREACH_LAB_LIMIT`, which only tests have.
    pub(crate) fn start(root: &Path) -> Option<Self> {
        let seconds = std::env::var("LONGREACH_LAB_LIMIT").ok()?.parse().expect("whole seconds");
        let (root, test) = (root.to_owned(), thread::current());
        let (farewell, ended) = mpsc::channel();
        let watch = move || {
            if ended.recv_timeout(Duration::from_secs(seconds)) != Err(Timeout) {
                return false;
            }
            let mut report = format!("{} hangs. Its processes:\n", test.name().unwrap_or("A test"));
            for (pid, description) in processes(&root) {
                report += &format!("{pid:>8} {description}\n");
                kill(pid, Signal::SIGKILL).ok();
            }
            // What `eprint` writes is held back until the test ends.
            std::io::stderr().write_all(report.as_bytes()).ok();
            if ended.recv_timeout(GRACE) == Err(Timeout) {
                std::process::exit(101);
            }
            true
        };
        Some(Self { farewell, thread: Some(thread::spawn(watch)) })
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.farewell.send(()).ok();
        let has_struck = self.thread.take().is_some_and(|thread| thread.join().unwrap());
        assert!(!has_struck || thread::panicking(), "the test outlasted LONGREACH_LAB_LIMIT");
    }
}

/// The processes that have their home below `root`, and the servers that are configured there.
fn processes(root: &Path) -> Vec<(Pid, String)> {
    let root = root.display();
    let describe = |pid| {
        let [environment, command, wait] =
            ["environ", "cmdline", "wchan"].map(|file| process_text(pid, file).replace('\0', " "));
        (environment.contains(&format!("HOME={root}/")) || command.contains(&format!("-f {root}/")))
            .then(|| (Pid::from_raw(pid as i32), format!("[{wait}] {command:.200}")))
    };
    all_pids().filter_map(describe).collect()
}
