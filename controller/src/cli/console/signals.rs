//! Signals, as events.

use std::future::poll_fn;
use std::task::Poll;

use nix::sys::signal::{self as system, SigHandler};
use tokio::signal::unix::{self, SignalKind};

use crate::{Signal, TerminalSize};

/// Catches the signals that would end this process, from now on.
pub(in crate::cli) struct Signals(Vec<(Signal, SignalKind, unix::Signal)>);

fn catch(kind: SignalKind) -> unix::Signal {
    unix::signal(kind).expect("a signal handler")
}

impl Signals {
    #[allow(unsafe_code)]
    pub(in crate::cli) fn catch() -> Self {
        // SAFETY: this installs no handler.
        let before = unsafe { system::signal(system::Signal::SIGHUP, SigHandler::SigIgn) };
        let under_nohup = matches!(before, Ok(SigHandler::SigIgn));
        let wanted = [
            (Signal::Int, SignalKind::interrupt()),
            (Signal::Term, SignalKind::terminate()),
            (Signal::Hup, SignalKind::hangup()),
            (Signal::Quit, SignalKind::quit()),
            (Signal::Usr1, SignalKind::user_defined1()),
            (Signal::Usr2, SignalKind::user_defined2()),
        ];
        let wanted =
            wanted.into_iter().filter(|(signal, _)| !(under_nohup && *signal == Signal::Hup));
        Self(wanted.map(|(signal, kind)| (signal, kind, catch(kind))).collect())
    }

    /// The status for the next signal that asks this process to end. Cancel-safe.
    pub(in crate::cli) async fn next_fatal(&mut self) -> u8 {
        loop {
            match self.next().await {
                (Signal::Usr1 | Signal::Usr2, _) => {}
                (_, status) => return status,
            }
        }
    }

    /// The next signal, and the status that a shell gives a process that it has killed. Cancel-safe.
    pub(in crate::cli) async fn next(&mut self) -> (Signal, u8) {
        poll_fn(|context| {
            let arrived = self.0.iter_mut().find_map(|(signal, kind, arrivals)| {
                arrivals
                    .poll_recv(context)
                    .is_ready()
                    .then(|| (*signal, 128 + kind.as_raw_value() as u8))
            });
            arrived.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

/// The changes of the terminal's size.
pub(in crate::cli) struct Resizes {
    changes: unix::Signal,
    told: Option<TerminalSize>,
}

impl Resizes {
    /// `told` is the size that the other end knows.
    pub(in crate::cli) fn since(told: Option<TerminalSize>) -> Self {
        Self { changes: catch(SignalKind::window_change()), told }
    }

    /// Cancel-safe.
    pub(in crate::cli) async fn next(&mut self) -> TerminalSize {
        loop {
            if let Some(size) = super::terminal_size().filter(|size| self.told != Some(*size)) {
                return *self.told.insert(size);
            }
            self.changes.recv().await;
        }
    }
}
