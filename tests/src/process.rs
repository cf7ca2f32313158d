//! What the kernel says of a process that a test has started.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

pub fn all_pids() -> impl Iterator<Item = u64> {
    let entries = std::fs::read_dir("/proc").unwrap();
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

/// One of its files in `/proc`, or nothing once it has gone.
pub fn process_text(pid: u64, file: &str) -> String {
    let bytes = std::fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Whether it runs. One that has ended may linger unreaped.
pub fn is_alive(pid: u64) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit_once(") ").is_some_and(|(_, rest)| !rest.starts_with('Z'))
}

pub fn signal(pid: u64, signal: Signal) {
    kill(Pid::from_raw(pid as i32), signal).unwrap();
}

fn status_bytes(pid: u64, field: &str) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).expect(field);
    line.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10
}

/// The most bytes that it has had resident.
pub fn peak_memory(pid: u64) -> u64 {
    status_bytes(pid, "VmHWM:")
}

pub fn resident_memory(pid: u64) -> u64 {
    status_bytes(pid, "VmRSS:")
}

pub fn open_descriptors(pid: u64) -> usize {
    std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count()
}
