//! A keeper's command and all that descends from it. The keeper is a subreaper, so none can leave.

use std::time::Duration;

use longreach_protocol::Result;
use longreach_protocol::ops::{self, Cause, Exit};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, WaitStatus, getpid, kill_process_group, wait};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::run::orders::Launch;
use crate::run::tree::{self, KILL_INTERVAL, KILL_ROUNDS};

pub(super) struct Family {
    command: Pid,
    has_terminal: bool,
    grace: Duration,
    life: watch::Sender<Life>,
}

#[derive(Default)]
struct Life {
    /// The command's own.
    status: Option<WaitStatus>,
    is_extinct: bool,
    /// How many calls of `end` are under way.
    endings: u32,
    cause: Option<Cause>,
    survivors: u32,
}

impl Life {
    /// Known once the command has ended and nothing is being done to the rest.
    fn exit(&self) -> Option<Exit> {
        let status = self.status.filter(|_| self.endings == 0)?;
        let signal = status.terminating_signal();
        let name = |number| {
            nix::sys::signal::Signal::try_from(number)
                .map_or(format!("SIG{number}"), |known| known.to_string())
        };
        Some(Exit {
            status: signal.map(|number| 128 + number).or(status.exit_status())? as u8,
            signal: signal.map(name),
            cause: self.cause,
            survivors: self.survivors,
        })
    }
}

impl Family {
    pub(super) fn new(pid: u32, launch: &Launch) -> Self {
        Self {
            command: Pid::from_raw(pid as i32).expect("a child's PID is not 0"),
            has_terminal: launch.terminal.is_some(),
            grace: launch.grace,
            life: watch::Sender::default(),
        }
    }

    pub(super) fn is_running(&self) -> bool {
        self.life.borrow().status.is_none()
    }

    pub(super) fn has_processes(&self) -> bool {
        !self.life.borrow().is_extinct
    }

    pub(super) fn survivors(&self) -> u32 {
        self.life.borrow().survivors
    }

    async fn until<T>(&self, found: impl Fn(&Life) -> Option<T>) -> T {
        let mut life = self.life.subscribe();
        let life = life.wait_for(|life| found(life).is_some()).await;
        life.ok().and_then(|life| found(&life)).expect("the sender is ours")
    }

    pub(super) async fn exit(&self) -> Exit {
        self.until(Life::exit).await
    }

    /// Like [`Self::exit`], but fails once the command itself has outlived being killed.
    pub(super) async fn outcome(&self) -> Result<Exit> {
        let refused = |life: &Life| {
            (life.endings == 0 && life.survivors > 0).then(|| tree::survived(life.survivors))
        };
        self.until(|life| life.exit().map(Ok).or_else(|| refused(life).map(Err))).await
    }

    pub(super) async fn extinction(&self) {
        self.until(|life| life.is_extinct.then_some(())).await;
    }

    /// Collects every child that ends, for ever.
    pub(super) async fn reap(&self, mut children: tokio::signal::unix::Signal) {
        loop {
            self.life.send_modify(|life| {
                loop {
                    match wait(WaitOptions::NOHANG) {
                        Ok(Some((pid, status))) if pid == self.command => {
                            life.status = life.status.or(Some(status))
                        }
                        Ok(Some(_)) | Err(Errno::INTR) => {}
                        Ok(None) => break,
                        Err(_) => break (life.is_extinct, life.survivors) = (true, 0),
                    }
                }
            });
            children.recv().await;
        }
    }

    /// Until the command has been reaped, its PID cannot name anyone else's group.
    pub(super) fn signal_group(&self, signal: Signal) {
        if self.is_running() {
            kill_process_group(self.command, signal).ok();
        }
    }

    /// Signals all of it, kills what is left after the grace, and returns when that is done.
    pub(super) async fn end(&self, signal: ops::Signal, grace: Option<Duration>, cause: Cause) {
        let (signal, was_running) = (tree::number(signal), self.is_running());
        let signal_all = |signals: &[Signal]| match tree::descendants(getpid().as_raw_pid()) {
            Some(members) => {
                signals
                    .iter()
                    .for_each(|signal| members.iter().for_each(|member| member.signal(*signal)));
                members.len() as u32
            }
            // Without /proc, only the command's own group can be found.
            None if was_running => signals
                .iter()
                .filter(|signal| kill_process_group(self.command, **signal).is_ok())
                .count() as u32,
            None => 1,
        };
        self.life.send_modify(|life| {
            life.endings += 1;
            life.cause = life.cause.or(was_running.then_some(cause));
        });

        let politely = async {
            // An interactive shell ignores TERM, and knows a hang-up as the way to be told.
            let hangs_up = self.has_terminal && was_running && tree::ignores(self.command, signal);
            // A stopped process sees nothing until it is continued.
            signal_all(&[if hangs_up { Signal::HUP } else { signal }, Signal::CONT]);
            if signal != Signal::TERM {
                // What a shell runs in the background ignores INT and QUIT.
                self.until(|life| life.status).await;
                signal_all(&[Signal::TERM]);
            }
            self.extinction().await;
        };
        if self.has_processes() {
            timeout(grace.unwrap_or(self.grace), politely).await.ok();
        }
        let mut survivors = 0;
        for _ in (0..KILL_ROUNDS).take_while(|_| self.has_processes()) {
            survivors = signal_all(&[Signal::KILL]).max(1);
            timeout(KILL_INTERVAL, self.extinction()).await.ok();
        }
        self.life.send_modify(|life| {
            life.endings -= 1;
            life.survivors = if life.is_extinct { 0 } else { survivors };
        });
    }
}
