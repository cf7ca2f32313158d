use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use serde_json::json;

use super::{Context, Outcome, Status, parse_signal};
use crate::cli::console::{self, Stdin};
use crate::{Key, Signal};

/// Send text, keys or a signal to a job
///
/// They go in the order text, keys, Enter, end of file, signal. With none of them, or with --eof and
/// piped input, the text is stdin.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ctl job send vps:repl 'print(6 * 7)' --enter
  ctl job send vps:top --key Down --key q
  ctl job send vps:import --eof < rows.csv")]
pub(in crate::cli) struct Send {
    job: String,

    /// These exact bytes, with no newline added; - for stdin
    text: Option<OsString>,

    /// Press a key: one character, C-x, M-x, Enter, Tab, Escape, Up, PageDown, F5 and so on
    #[arg(short, long = "key", value_name = "KEY")]
    keys: Vec<Key>,

    /// Then press Enter
    #[arg(short, long)]
    enter: bool,

    /// Then end its input
    #[arg(long)]
    eof: bool,

    /// Signal its process group
    #[arg(short, long, value_parser = parse_signal)]
    signal: Option<Signal>,
}

impl Send {
    pub(super) async fn run(self, Context { client, output, .. }: &mut Context) -> Outcome {
        let id = self.job.parse()?;
        let mut input = client.job_input(&id).await?;
        let has_more = !self.keys.is_empty() || self.enter || self.eof || self.signal.is_some();
        match &self.text {
            Some(text) if text != "-" => input.write(text.as_bytes()).await?,
            // What is piped in must not be dropped just before the input is closed for good.
            None if has_more && !(self.eof && console::has_piped_input()) => {}
            _ => {
                let (mut stdin, mut has_sent) = (Stdin::open(), false);
                while let Some(bytes) = tokio::select! {
                    chunk = stdin.next() => chunk.map_err(|error| error.after_changes(has_sent))?,
                    error = input.failure() => return Err(error.into()),
                } {
                    has_sent = true;
                    input.write(&bytes).await?;
                }
            }
        }
        for key in self.keys.into_iter().chain(self.enter.then(|| "Enter".parse().expect("a key")))
        {
            input.key(key).await?;
        }
        if self.eof {
            input.end().await?;
        }
        if let Some(signal) = self.signal {
            input.signal(signal).await?;
        }
        let (id, cursor) = (input.id().to_string(), input.finish().await?);
        output.result(
            json!({ "id": id, "cursor": cursor }),
            format!("sent to {id}, at cursor {cursor}"),
        )?;
        Ok(Status::Done)
    }
}
