//! Asking the person at the terminal.

use std::io::{self, IsTerminal, Write};

use nix::sys::termios::{FlushArg, tcflush};

use super::output;
use crate::Plan;

pub(super) fn is_possible() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

pub(super) async fn approve(plan: Plan) -> bool {
    output::tell_plan(&plan);
    confirm().await
}

pub(super) async fn confirm() -> bool {
    let ask = || {
        // What was typed before the question is no answer to it.
        tcflush(io::stdin(), FlushArg::TCIFLUSH).ok();
        let mut answer = String::new();
        write!(io::stderr(), "Go ahead? [y/N] ")
            .and_then(|()| io::stdin().read_line(&mut answer))
            .is_ok()
            && matches!(&*answer.trim().to_lowercase(), "y" | "yes")
    };
    // On a thread, so that connections stay served and a signal is seen.
    tokio::task::spawn_blocking(ask).await.unwrap_or(false)
}
