use std::time::Duration;

use serde_json::json;

use super::logs::Start;
use super::{Context, Outcome, Status, parse_seconds, view};
use crate::approval::Size;
use crate::cli::output::set_text;
use crate::{Code, Error, Job, JobState, LogStart, WaitOptions};

/// Wait until a job has ended, or has printed a line
///
/// A lost connection is made anew, and is never taken for the job's failure.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ctl job wait vps:train
  ctl job wait vps:server --until 'listening on' --timeout 30

Exit status: the job's; 124 if it is still running, 125 for a failure of ctl's own. With --until,
0 only if the line came, and 1 if the job ended well without it")]
pub(in crate::cli) struct Wait {
    /// Its id, or TARGET:NAME
    job: String,

    /// Give up after this long; the job runs on
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    timeout: Option<Duration>,

    /// Return at the first line of its log that this regex matches, and print that line
    #[arg(long, value_name = "PATTERN", allow_hyphen_values = true)]
    until: Option<String>,

    #[command(flatten)]
    start: Start,
}

impl Wait {
    pub(super) async fn run(self, Context { client, output, .. }: &mut Context) -> Outcome {
        let options = WaitOptions {
            timeout: self.timeout.or(output.patience()),
            until: self.until,
            start: self.start.or(LogStart::Beginning),
        };
        let waited = client.wait_for_job(&self.job.parse()?, &options).await?;
        let mut value = view::json_at(&waited.job, waited.cursor, output);
        if output.is_for_model() {
            // It would go on from there, and miss what it has not been shown.
            value["cursor"] = json!(null);
        }
        if let Some(line) = &waited.matched {
            set_text(&mut value, "matched", line);
            return output.result(value, line).map(|()| Status::Done);
        }
        let mut text = view::sentence(&waited.job);
        if options.until.is_some() {
            (value["matched"], value["dropped"]) = (json!(null), json!(waited.dropped));
            text += "; no line has matched";
            if waited.dropped > 0 {
                text += &format!(", though {} had been dropped from the log", Size(waited.dropped));
            }
        }
        let status = status(&waited.job)?;
        output.result(value, text)?;
        Ok(if options.until.is_some() && matches!(status, Status::Of(0)) {
            Status::NoMatch
        } else {
            status
        })
    }
}

/// What to exit with after waiting for `job`.
pub(super) fn status(job: &Job) -> Result<Status, Error> {
    match &job.state {
        JobState::Ended(exit) => Ok(Status::Of(exit.status)),
        JobState::Running | JobState::Orphaned => Ok(Status::OUT_OF_TIME),
        JobState::Lost | JobState::Elsewhere(_) => Err(Error::new(Code::Lost, view::sentence(job))
            .with_hint("`ctl job logs` shows how far it got")),
    }
}
