//! Finding and signalling the processes below one, and never another that has taken over a PID.

use std::collections::HashMap;
use std::time::Duration;

use longreach_protocol::ops::Signal as Named;
use longreach_protocol::{Code, Effect, Error};
use procfs::process::{Process, Stat};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open, pidfd_send_signal};

use crate::platform;

/// Killing is repeated this often and at this interval, since a process can fork meanwhile.
pub(super) const KILL_ROUNDS: u32 = 100;
pub(super) const KILL_INTERVAL: Duration = Duration::from_millis(20);

/// One process of this boot.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Member {
    pid: i32,
    start_ticks: u64,
}

fn stat(pid: i32) -> Option<Stat> {
    Process::new(pid).and_then(|process| process.stat()).ok()
}

/// A zombie has ended, unless it is only the first thread of a process that has more.
fn runs(stat: &Stat) -> bool {
    !matches!(stat.state, 'Z' | 'X') || stat.num_threads > 1
}

/// A `/proc` of another PID namespace would name other processes by our numbers.
fn has_own_proc() -> bool {
    std::fs::read_link("/proc/self")
        .is_ok_and(|own| own.as_os_str() == &*std::process::id().to_string())
}

/// The boot id and the start ticks of the process that has `pid` now.
pub(crate) fn identity(pid: u32) -> Option<String> {
    let stat = stat(pid as i32).filter(|_| has_own_proc())?;
    Some(crate::process::identity(&platform::machine()?, &stat))
}

pub(super) fn ignores(pid: Pid, signal: Signal) -> bool {
    stat(pid.as_raw_pid()).is_some_and(|stat| stat.sigignore >> (signal.as_raw() - 1) & 1 == 1)
}

/// Every running process below `root`, or `None` if `/proc` cannot tell.
pub(super) fn descendants(root: i32) -> Option<Vec<Member>> {
    let all = procfs::process::all_processes().ok().filter(|_| has_own_proc())?;
    let mut children = HashMap::<_, Vec<_>>::new();
    for stat in all.filter_map(|process| process.ok()?.stat().ok()) {
        children.entry(stat.ppid).or_default().push(stat);
    }
    let (mut found, mut parents) = (Vec::new(), vec![(root, 0)]);
    while let Some((parent, parent_start)) = parents.pop() {
        // The scan takes time. One that is older than its parent had an earlier holder of that PID.
        let below = children.remove(&parent).into_iter().flatten();
        for stat in below.filter(|stat| stat.starttime >= parent_start) {
            parents.push((stat.pid, stat.starttime));
            found.extend(
                runs(&stat).then_some(Member { pid: stat.pid, start_ticks: stat.starttime }),
            );
        }
    }
    Some(found)
}

impl Member {
    /// The running process with this PID, if it still has this identity.
    pub(crate) fn find(pid: u32, identity: Option<&str>) -> Option<Self> {
        let stat = stat(pid as i32).filter(|stat| runs(stat) && has_own_proc())?;
        (identity? == crate::process::identity(&platform::machine()?, &stat))
            .then_some(Self { pid: stat.pid, start_ticks: stat.starttime })
    }

    fn is_running(&self) -> bool {
        stat(self.pid).is_some_and(|stat| stat.starttime == self.start_ticks && runs(&stat))
    }

    pub(crate) fn signal(&self, signal: Signal) {
        let Some(pid) = Pid::from_raw(self.pid) else { return };
        // The handle is taken first, so it is of the process that then passes the check.
        let handle = pidfd_open(pid, PidfdFlags::empty());
        if self.is_running() {
            match handle {
                Ok(handle) => pidfd_send_signal(handle, signal).ok(),
                Err(Errno::SRCH) => None,
                // Before Linux 5.3, a moment remains between the check and the signal.
                Err(_) => kill_process(pid, signal).ok(),
            };
        }
    }

    /// Ends a command that has lost its keeper, with what is still below it. Counts the survivors.
    pub(crate) async fn end_orphaned(self, signal: Named, grace: Duration) -> u32 {
        let mut members = descendants(self.pid).unwrap_or_default();
        members.push(self);
        for signal in [number(signal), Signal::CONT] {
            members.iter().for_each(|member| member.signal(signal));
        }
        let (start, mut rounds) = (std::time::Instant::now(), 0);
        while !members.is_empty() && rounds < KILL_ROUNDS {
            if start.elapsed() >= grace {
                rounds += 1;
                members.iter().for_each(|member| member.signal(Signal::KILL));
            }
            tokio::time::sleep(KILL_INTERVAL).await;
            members.retain(Self::is_running);
        }
        members.len() as u32
    }
}

pub(super) fn number(signal: Named) -> Signal {
    match signal {
        Named::Hup => Signal::HUP,
        Named::Int => Signal::INT,
        Named::Quit => Signal::QUIT,
        Named::Term => Signal::TERM,
        Named::Kill => Signal::KILL,
        Named::Usr1 => Signal::USR1,
        Named::Usr2 => Signal::USR2,
        Named::Stop => Signal::STOP,
        Named::Cont => Signal::CONT,
    }
}

pub(crate) fn survived(survivors: u32) -> Error {
    Error::new(Code::PermissionDenied, format!("{survivors} of its processes could not be ended"))
        .with_effect(Effect::Partial)
        .hint("they run as another account or are stuck in the kernel; `ctl search process:` finds them")
}
