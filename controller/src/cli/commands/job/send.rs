use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use serde_json::json;

use super::{Context, Outcome, Status, parse_signal};
use crate::cli::console::{self, Stdin};
use crate::cli::output::word;
use crate::rules::Payload;
use crate::{Error, Key, Signal};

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
    /// Its id, or TARGET:NAME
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
    pub(super) async fn run(mut self, Context { client, output, .. }: &mut Context) -> Outcome {
        let id = self.job.parse()?;
        self.keys.extend(self.enter.then(|| "Enter".parse().expect("a key")));
        let has_more = !self.keys.is_empty() || self.eof || self.signal.is_some();
        let text = match &self.text {
            Some(text) if text != "-" || output.is_for_model() => Some(text.as_bytes()),
            // What is piped in must not be dropped just before the input is closed for good.
            None if has_more
                && (output.is_for_model() || !(self.eof && console::has_piped_input())) =>
            {
                Some(&[][..])
            }
            None if output.is_for_model() => {
                return Err(Error::invalid("there is nothing to send")
                    .with_hint("give text, keys, eof or a signal")
                    .into());
            }
            _ => None,
        };
        let mut input = match text {
            Some(text) => client.job_input_of(&id, self.payload(text)).await?,
            None => client.job_input(&id).await?,
        };
        match text {
            Some(text) => input.write(text).await?,
            None => {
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
        for key in self.keys {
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

    fn payload(&self, text: &[u8]) -> Payload {
        let pressed = self.keys.iter().flat_map(|key| key.bytes(false));
        let typed = text
            .iter()
            .copied()
            .chain(pressed.map(|byte| if byte == b'\r' { b'\n' } else { byte }));
        let after = [self.eof.then(|| "the end of its input".into()), self.signal.map(word)];
        let after =
            after.into_iter().flatten().flat_map(|what| format!("\n# then {what}").into_bytes());
        Payload::Input(typed.chain(after).collect())
    }
}
