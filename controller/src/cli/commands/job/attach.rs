use std::future::pending;
use std::io::IsTerminal;
use std::time::Duration;

use super::logs::print;
use super::{Context, Failure, Outcome, Status, view, wait};
use crate::cli::console::{self, Printer, RawMode, Resizes, Signals, Stdin, Stream};
use crate::cli::output;
use crate::{Code, Error, JobInput, LogOptions, LogStart, Signal};

/// Ctrl-]
const DETACH: u8 = 0x1d;

/// How long a detach waits for the last keys to arrive.
const LAST_KEYS: Duration = Duration::from_secs(1);

/// Show a job and type into it, until you detach or it ends
///
/// Ctrl-] detaches from a job on a terminal, and Ctrl-C from any other. The job runs on.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ctl job attach vps:top")]
pub(in crate::cli) struct Attach {
    /// Its id, or TARGET:NAME
    job: String,
}

impl Attach {
    pub(super) async fn run(self, Context { client, output, .. }: &mut Context) -> Outcome {
        let job = client.job(&self.job.parse()?).await?;
        let screen = match job.has_terminal && job.state.is_running() && output.is_for_reader() {
            true => Some(client.job_screen(&job.id).await?.1),
            false => None,
        };
        let start =
            screen.as_ref().map_or(LogStart::Tail(10), |screen| LogStart::Cursor(screen.cursor));
        let mut logs =
            client.job_logs(&job.id, LogOptions { start, follow: true, timeout: None }).await?;
        let mut input = client.job_input(&job.id).await?;

        let mut signals = Signals::catch();
        if output.is_for_reader() && job.state.is_running() {
            let key = if job.has_terminal { "Ctrl-]" } else { "Ctrl-C" };
            output::tell(output::NOTE, "note", &format!("attached to {}; {key} detaches", job.id));
        }
        let raw = job.has_terminal.then(RawMode::enter).flatten();
        let mut printer = Printer::start(output, true);
        let show = async {
            if let Some(screen) = screen {
                // What was on the terminal goes to its history first.
                let rows = console::terminal_size().unwrap_or_default().rows.get();
                printer
                    .print(Stream::Log, ("\n".repeat(rows.into()) + &screen.paint).into())
                    .await?;
            }
            print(&mut logs, &mut printer).await
        };
        let departure: Result<_, Failure> = tokio::select! {
            shown = show => shown.map(|()| None),
            typed = type_into(&mut input, raw.is_some()) => typed.map(|()| Some(0)).map_err(Into::into),
            (signal, status) = signals.next() => Ok(Some(if signal == Signal::Int { 0 } else { status })),
        };
        let late = printer.finish_or_yield(!matches!(departure, Ok(Some(_))), &mut signals).await?;
        drop(raw);

        let (job, cursor, status) = match departure?.or(late) {
            Some(status) => {
                tokio::time::timeout(LAST_KEYS, input.finish()).await.ok();
                (job, logs.cursor(), Some(status))
            }
            None => logs.finish().await.map(|waited| (waited.job, waited.cursor, None))?,
        };
        if output.is_json() {
            output.json(&view::json_at(&job, cursor, output))?;
        } else {
            output.bytes(if output.is_for_reader() && status.is_some() { b"\n" } else { b"" })?;
            output.flush()?;
            let text = if status.is_some() {
                format!("detached from {}", job.id)
            } else {
                view::sentence(&job)
            };
            output::tell(output::NOTE, "note", &text);
        }
        Ok(status.map_or_else(|| wait::status(&job), |status| Ok(Status::Of(status)))?)
    }
}

/// Returns when the user detaches. Ctrl-D ends the job's input, and the end of a pipe does not.
async fn type_into(input: &mut JobInput, is_raw: bool) -> Result<(), Error> {
    let (mut stdin, mut resizes) = (Some(Stdin::open()), Resizes::since(None));
    let mut refusal = None;
    loop {
        let sent = tokio::select! {
            Some(chunk) = async { Some(stdin.as_mut()?.next().await) } => match chunk? {
                Some(bytes) => {
                    let detach = bytes.iter().position(|byte| is_raw && *byte == DETACH);
                    let sent = input.write(&bytes[..detach.unwrap_or(bytes.len())]).await;
                    if detach.is_some() {
                        return Ok(());
                    }
                    sent
                }
                None if std::io::stdin().is_terminal() => {
                    stdin = None;
                    input.end().await
                }
                None => {
                    stdin = None;
                    continue;
                }
            },
            size = resizes.next(), if is_raw => input.resize(size).await,
            error = input.failure(), if refusal.is_none() => Err(error),
            else => pending().await,
        };
        match sent {
            // Its output is still worth showing, and will say if it has ended.
            Err(error) if error.code() == Code::InputClosed => refusal = Some(error),
            Err(error) => return Err(error.with_hint("the job runs on; attach again")),
            Ok(()) => {}
        }
    }
}
