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
    confirm(plan.phrase().map(Into::into)).await
}

/// Asks for a yes, or for `phrase` if there is one.
pub(super) async fn confirm(phrase: Option<String>) -> bool {
    let ask = move || {
        // What was typed before the question is no answer to it.
        tcflush(io::stdin(), FlushArg::TCIFLUSH).ok();
        let question = phrase
            .as_ref()
            .map_or("Go ahead? [y/N] ".into(), |phrase| format!("To go ahead, type {phrase:?}: "));
        let mut answer = String::new();
        write!(io::stderr(), "{question}").and_then(|()| io::stdin().read_line(&mut answer)).ok();
        phrase.map_or(matches!(&*answer.trim().to_lowercase(), "y" | "yes"), |phrase| {
            answer.trim() == phrase
        })
    };
    // On a thread, so that connections stay served and a signal is seen.
    tokio::task::spawn_blocking(ask).await.unwrap_or(false)
}
