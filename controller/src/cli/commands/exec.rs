use std::time::Duration;

use serde_json::json;

use super::foreground::{self, Finish, Foreground};
use super::job::view;
use super::run_options::{RunOptions, parse_seconds};
use super::{Context, Failure, Outcome, Status};
use crate::cli::console;
use crate::cli::output::{Output, plural};
use crate::{Cause, Child, Code, Effect, Ending, Error, Event};

/// Run a command, and exit with its status
///
/// It starts fresh, with the account's login environment. Piped input is sent to it, and its stdout
/// and stderr stay apart. Ctrl-C, a timeout or a lost connection ends all its processes.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ctl exec vps:app -- cargo test --release
  ctl exec vps:app --wait 30 -c 'make 2>&1 | tee build.log'

Exit status: the command's; 124 if --timeout or --wait ran out, 125 for a failure of ctl's own,
126 if the program cannot be run, 127 if it is not found")]
pub(in crate::cli) struct Exec {
    #[command(flatten)]
    options: RunOptions,

    /// Make it a job if it is still running after this long
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    wait: Option<Duration>,

    /// Send its stderr to stdout, in their true order
    #[arg(long)]
    merge: bool,
}

impl Exec {
    pub(super) async fn run(self, Context { client, output, .. }: &mut Context) -> Outcome {
        let (options, (place, mut command)) = (&self.options, self.options.prepare(client)?);
        if !options.no_stdin && !output.is_for_model() && foreground::has_input(options.tty) {
            command = command.open_input();
        }
        if options.tty {
            command = foreground::with_terminal_type(command, output);
        }
        if let Some(wait) = self.wait.or(output.patience()) {
            command = command.job_after(wait);
        }
        if self.merge || output.is_for_model() {
            command = command.merge_output();
        }
        let size = console::terminal_size().filter(|_| options.tty && options.size.is_none());
        let foreground = Foreground { has_terminal: options.tty, size, grace: Some(options.grace) };
        let child = client.spawn(&place, &command).await?;
        let finish = match output.is_for_model() {
            true => transcribe(child, output).await?,
            false => foreground.attend(child, output).await?,
        };
        report(finish, options.timeout, output)
    }
}

async fn transcribe(mut child: Child, output: &mut Output) -> Result<Finish, Failure> {
    let handle = Box::new(child.handle().await?);
    while let Some(event) = child.next().await? {
        match event {
            Event::Stdout(bytes) | Event::Stderr(bytes) => output
                .transcript()
                .into_iter()
                .for_each(|transcript| transcript.push_printed(&bytes)),
            Event::Note(note) => output.note(&note)?,
        }
    }
    Ok(Finish::Ended(handle, child.wait().await?))
}

pub(super) fn report(finish: Finish, timeout: Option<Duration>, output: &mut Output) -> Outcome {
    match finish {
        Finish::Abandoned(status) => Ok(Status::Of(status)),
        Finish::Ended(_, Ending::Job { job, cursor, input_bytes }) => {
            let mut value = view::json_at(&job, cursor, output);
            if output.is_json() {
                value["input_bytes"] = json!(job.takes_input.then_some(input_bytes));
                return output.json(&value).map(|()| Status::OUT_OF_TIME);
            }
            output.facts(&value);
            let id = &job.id;
            output.tell("note", &format!("it has become a job: {}", view::sentence(&job)))?;
            if job.takes_input && !job.has_terminal {
                let text = format!(
                    "it has had {input_bytes} bytes of input, and gets no more but from `ctl job send {id}`"
                );
                output.tell("note", &text)?;
            }
            output.tell(
                "hint",
                &format!("`ctl job logs {id} --cursor {cursor} --follow` shows the rest"),
            )?;
            Ok(Status::OUT_OF_TIME)
        }
        Finish::Ended(handle, Ending::Exited(exit)) => {
            if exit.survivors > 0 {
                let survivors = plural(exit.survivors.into(), "process", "processes");
                output.note(&Error::new(
                    Code::PermissionDenied,
                    format!("{survivors} of the command could not be ended"),
                ))?;
            }
            if exit.cause == Some(Cause::Stopped) && exit.signal.as_deref() == Some("SIGKILL") {
                output.note(&Error::new(
                    Code::Cancelled,
                    "the command did not end within its --grace, and was killed",
                ))?;
            }
            let mut value = json!({ "pid": handle.pid(), "identity": handle.identity() });
            view::set_exit(&mut value, &exit);
            if output.is_json() {
                output.json(&value)?;
            } else if output.is_for_model() {
                let signal =
                    exit.signal.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
                output.facts(&value);
                output.tell("exit status", &format!("{}{signal}", exit.status))?;
            }
            match timeout.filter(|_| exit.cause == Some(Cause::TimedOut)) {
                Some(timeout) => Err(Error::new(
                    Code::TimedOut,
                    format!("the command was ended after {timeout:?}"),
                )
                .with_effect(Effect::Partial)
                .with_hint("give it a longer --timeout, or use --wait to let it go on as a job")
                .into()),
                None => Ok(Status::Of(exit.status)),
            }
        }
    }
}
