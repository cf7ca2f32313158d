//! The real `ctl` and library against real SSH servers. See the lab for how those are set up.

mod agent_rules;
mod approval;
mod audit;
mod completions;
mod containers;
mod copy;
mod debugging;
mod delete;
mod deltas;
mod deploy;
mod doctor;
mod editing;
mod exec;
mod faults;
mod files;
mod git;
mod git_model;
mod holder;
mod indexing;
mod interruption;
mod jobs;
mod library;
mod limits;
mod login;
mod lying;
mod manual;
mod mcp;
mod mirror;
mod moving;
mod patching;
mod processes;
mod rendering;
mod replacing;
mod rules;
mod search;
mod structure;
mod surroundings;
mod targets;
mod terminals;
mod usage;
mod web;

/// A script that makes `$1` a tree with every awkward thing that a copy must keep.
const AWKWARD_TREE: &str = r#"
    tree() (
        mkdir -p "$1/empty" "$1/read-only/inner" "$1/a b/c"; cd "$1"
        for name in plain 'it'\''s "quoted"' '$(touch pwned)' '#%20:x' -rf '~' 'two
lines' "$(printf 'latin\351')" "$(printf '%0255d' 7)" 'a b/c/deep' read-only/inner/file; do
            printf '%s\r\n' "$name" >"./$name"
        done
        : >zero; seq 200000 >numbers; head -c 300000 /dev/urandom >random
        printf '#!/bin/sh\n' >script; chmod 750 script; chmod 400 plain
        ln -s plain link; ln -s /no/where dangling; ln -s 'a b' directory-link; ln -s "$(printf '\377')" odd-link
        touch -d '1969-12-31 12:00:00.123456789' zero; touch -h -d 2001-02-03 link; touch -d 2040-01-01 empty
        chmod 555 read-only/inner read-only; chmod 2770 'a b'
    )
"#;

/// A server that passes for another machine: it has a boot id of its own.
const OTHER_MACHINE: &str = "cat /proc/sys/kernel/random/uuid >../boot_id; mount --bind ../boot_id /proc/sys/kernel/random/boot_id";

/// A command with two children that ignore every polite signal, one of them orphaned in a session of
/// its own. All three add their PIDs to the file `pids`.
const STUBBORN: &str = r#"
    child='trap "" TERM INT HUP; echo $$ >>pids; exec sleep 600'
    sh -c "$child" &
    setsid -f sh -c "$child"
    echo $$ >>pids; exec sleep 600
"#;

/// Gives `box` the directory `app`, as `script` makes it, and starts an agent with that workspace.
fn agent_in_app(
    lab: &longreach_lab::Lab,
    dialect: longreach_lab::Dialect,
    script: &str,
) -> longreach_lab::Agent {
    lab.remote.sh(&format!("mkdir -p app; cd app; {script}"));
    longreach_lab::Agent::start(lab, dialect, "--at box:app")
}

/// Waits until the file `pids` on the target has `count` lines.
fn pids(lab: &longreach_lab::Lab, count: usize) -> Vec<u64> {
    let text = || std::fs::read_to_string(lab.remote.path("pids")).unwrap_or_default();
    longreach_lab::wait_until("the processes have started", || {
        text().matches('\n').count() == count
    });
    text().lines().map(|pid| pid.parse().unwrap()).collect()
}

/// The PID and the name of a process's parent.
fn parent_of(pid: u64) -> Option<(u64, String)> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let parent = stat.rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()?;
    Some((parent, std::fs::read_to_string(format!("/proc/{parent}/comm")).ok()?.trim().into()))
}

/// A file that is written to without any system call.
struct Mapping(memmap2::MmapRaw);

impl Mapping {
    fn of(file: &std::fs::File) -> Self {
        Self(memmap2::MmapRaw::map_raw(file).unwrap())
    }

    /// Inverts the first byte.
    #[allow(unsafe_code)]
    fn flip(&mut self) {
        // SAFETY: The file is not empty, and nothing shortens it.
        unsafe { self.0.as_mut_ptr().write_volatile(!self.0.as_ptr().read_volatile()) }
    }
}
