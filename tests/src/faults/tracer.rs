//! Holds a process at its Nth system call, so that a fault can strike exactly there.

use std::sync::mpsc;
use std::thread::Scope;
use std::time::Duration;

use nix::libc;
use nix::sys::ptrace::{self, Options};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

/// Before and after these, a fault finds the same state of the disk and the link.
const DULL: &[libc::c_long] = &[
    libc::SYS_brk,
    libc::SYS_close,
    libc::SYS_epoll_ctl,
    libc::SYS_epoll_pwait,
    libc::SYS_faccessat,
    libc::SYS_fcntl,
    libc::SYS_fstat,
    libc::SYS_futex,
    libc::SYS_getdents64,
    libc::SYS_geteuid,
    libc::SYS_gettid,
    libc::SYS_madvise,
    libc::SYS_mmap,
    libc::SYS_mprotect,
    libc::SYS_munmap,
    libc::SYS_newfstatat,
    libc::SYS_openat,
    libc::SYS_pread64,
    libc::SYS_read,
    libc::SYS_readlinkat,
    libc::SYS_rt_sigaction,
    libc::SYS_rt_sigprocmask,
    libc::SYS_sigaltstack,
    libc::SYS_statx,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_access,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_epoll_wait,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lstat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_open,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_readlink,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_stat,
];

pub(super) struct Tracer<'scope> {
    stop: mpsc::Sender<()>,
    thread: std::thread::ScopedJoinHandle<'scope, u64>,
}

impl<'scope> Tracer<'scope> {
    /// Counts the entries to and exits from system calls in all threads of `pid`. At the one numbered
    /// `point` it calls `strike`, and lets the process go.
    pub(super) fn attach(
        scope: &'scope Scope<'scope, '_>,
        pid: u64,
        point: u64,
        strike: impl FnOnce() + Send + 'scope,
    ) -> Self {
        let ((stop, stopped), (attached, is_attached)) = (mpsc::channel(), mpsc::channel());
        // A tracer is a thread, and its end lets all its tracees go.
        let thread = scope.spawn(move || {
            for task in std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten() {
                let task = Pid::from_raw(task.file_name().to_str().unwrap().parse().unwrap());
                let options = Options::PTRACE_O_TRACESYSGOOD | Options::PTRACE_O_TRACECLONE;
                ptrace::seize(task, options).and_then(|()| ptrace::interrupt(task)).ok();
            }
            attached.send(()).unwrap();
            let count = count_until(point, &stopped);
            if count > point {
                strike();
            }
            count
        });
        is_attached.recv().unwrap();
        Self { stop, thread }
    }

    /// How many points were passed.
    pub(super) fn finish(self) -> u64 {
        drop(self.stop);
        self.thread.join().unwrap()
    }
}

fn count_until(point: u64, stopped: &mpsc::Receiver<()>) -> u64 {
    let (mut count, flags) =
        (0, WaitPidFlag::__WALL | WaitPidFlag::__WNOTHREAD | WaitPidFlag::WNOHANG);
    while stopped.try_recv() == Err(mpsc::TryRecvError::Empty) {
        let (task, signal) = match waitpid(None, Some(flags)) {
            Ok(WaitStatus::PtraceSyscall(task)) => {
                let call =
                    std::fs::read_to_string(format!("/proc/{task}/syscall")).unwrap_or_default();
                let number = call.split(' ').next().and_then(|number| number.parse().ok());
                count += u64::from(number.is_some_and(|number| !DULL.contains(&number)));
                if count > point {
                    break;
                }
                (task, None)
            }
            Ok(WaitStatus::PtraceEvent(task, ..)) => (task, None),
            Ok(WaitStatus::Stopped(task, signal)) => (task, Some(signal)),
            Ok(WaitStatus::StillAlive) => {
                std::thread::sleep(Duration::from_micros(20));
                continue;
            }
            Ok(_) => continue,
            Err(_) => break,
        };
        ptrace::syscall(task, signal).ok();
    }
    count
}
