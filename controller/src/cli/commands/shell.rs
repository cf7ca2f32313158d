use std::ffi::OsString;

use super::foreground::{self, Foreground};
use super::{Context, Outcome, exec, working_directory};
use crate::Command;
use crate::cli::console;

/// Open the account's login shell, on a terminal
///
/// As with ssh, losing the connection hangs it up, and what was started with nohup or tmux stays.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ctl shell vps:app")]
pub(in crate::cli) struct Shell {
    /// The working directory, or just the target [default: that of --at]
    place: Option<OsString>,
}

impl Shell {
    pub(super) async fn run(self, Context { client, output, .. }: &mut Context) -> Outcome {
        let (place, size) =
            (working_directory(self.place.as_ref(), client)?, console::terminal_size());
        let command =
            foreground::with_terminal_type(Command::login_shell(size.unwrap_or_default()), output);
        let child = client.spawn(&place, &command).await?;
        exec::report(
            Foreground { has_terminal: true, size, grace: None }.attend(child, output).await?,
            None,
            output,
        )
    }
}
