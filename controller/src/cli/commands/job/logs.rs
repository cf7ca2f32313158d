use std::time::Duration;

use serde_json::json;

use super::{Context, Failure, Outcome, Status, parse_seconds, view};
use crate::approval::Size;
use crate::cli::console::{Printer, Signals, Stream};
use crate::cli::output::Output;
use crate::{Job, LogItem, LogOptions, LogStart};

/// Print a job's output
///
/// It ends by naming a cursor, from which a later call goes on without a gap or a repeat.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ctl job logs vps:train --tail 20 --follow
  ctl job logs vps:train --cursor 18342
  ctl job logs vps:top --screen")]
pub(in crate::cli) struct Logs {
    /// Its id, or TARGET:NAME
    job: String,

    #[command(flatten)]
    start: Start,

    /// Go on until the job has ended
    #[arg(short, long)]
    follow: bool,

    /// Stop following after this long
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    timeout: Option<Duration>,

    /// Print what its terminal shows, as plain text
    #[arg(long, conflicts_with_all = ["follow", "tail", "cursor"])]
    screen: bool,
}

#[derive(clap::Args)]
pub(super) struct Start {
    /// Begin this many lines before the end
    #[arg(short = 'n', long, value_name = "N", conflicts_with = "cursor")]
    tail: Option<u64>,

    /// Begin where an earlier answer ended
    #[arg(long, value_name = "N")]
    cursor: Option<u64>,
}

impl Start {
    pub(super) fn or(&self, default: LogStart) -> LogStart {
        self.tail.map(LogStart::Tail).or(self.cursor.map(LogStart::Cursor)).unwrap_or(default)
    }
}

impl Logs {
    pub(super) async fn run(self, Context { client, output, .. }: &mut Context) -> Outcome {
        let id = self.job.parse()?;
        if self.screen {
            let (job, screen) = client.job_screen(&id).await?;
            let shown =
                screen.rows.iter().rposition(|row| !row.is_empty()).map_or(0, |last| last + 1);
            if output.is_json() {
                let text: String =
                    screen.rows[..shown].iter().map(|row| format!("{row}\n")).collect();
                let (size, caret) =
                    (screen.size, json!({ "row": screen.caret.0, "column": screen.caret.1 }));
                output.json(&json!({ "stream": "screen", "text": text, "rows": size.rows, "columns": size.columns, "caret": caret }))?;
            } else {
                screen.rows[..shown].iter().try_for_each(|row| output.result(json!(null), row))?;
            }
            return conclude(&job, screen.cursor, output);
        }

        let (start, timeout) =
            (self.start.or(LogStart::Beginning), self.timeout.or(output.patience()));
        let options =
            LogOptions { start, follow: self.follow, timeout: timeout.filter(|_| self.follow) };
        let mut logs = client.job_logs(&id, options).await?;
        if let Some(transcript) = output.transcript() {
            while let Some(item) = logs.next().await? {
                match item {
                    LogItem::Bytes(bytes) => transcript.push_printed(&bytes),
                    LogItem::Dropped(bytes) => transcript.line(&dropped(bytes)),
                }
            }
            let waited = logs.finish().await?;
            return conclude(&waited.job, waited.cursor, output);
        }
        // Dying of a signal would leave the terminal in whatever mode the log had put it.
        let (mut printer, mut signals) = (Printer::start(output, true), Signals::catch());
        let result = tokio::select! {
            result = print(&mut logs, &mut printer) => result.map(|()| None),
            status = signals.next_fatal() => Ok(Some(status)),
        };
        let late = printer.finish_or_yield(!matches!(result, Ok(Some(_))), &mut signals).await?;
        if let Some(status) = result?.or(late) {
            return Ok(Status::Of(status));
        }
        let waited = logs.finish().await?;
        conclude(&waited.job, waited.cursor, output)
    }
}

pub(super) async fn print(logs: &mut crate::Logs, printer: &mut Printer) -> Result<(), Failure> {
    loop {
        let item = tokio::select! {
            item = logs.next() => item?,
            error = printer.failure() => return Err(error.into()),
        };
        match item {
            Some(LogItem::Bytes(bytes)) => printer.print(Stream::Log, bytes).await?,
            Some(LogItem::Dropped(bytes)) => {
                printer.remark(json!({ "dropped": bytes }), &dropped(bytes)).await?;
            }
            None => return Ok(()),
        }
    }
}

fn dropped(bytes: u64) -> String {
    format!("{} of output were dropped here, for the log's limit or a full disk", Size(bytes))
}

fn conclude(job: &Job, cursor: u64, output: &mut Output) -> Outcome {
    let value = view::json_at(job, cursor, output);
    if output.is_json() {
        output.json(&value)?;
    } else {
        output.facts(&value);
        output.tell("cursor", &format!("{cursor}; {}", view::sentence(job)))?;
    }
    Ok(Status::Done)
}
