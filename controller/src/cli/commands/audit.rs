use serde_json::json;

use super::{Context, Outcome, Status};
use crate::cli::output::{plural, word};
use crate::{AuditRecord, Code, Error};

/// List what your commands, programs and agents have changed, or tried to
///
/// The log is private, and holds no command's text and no file's content.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ctl audit --limit 20\n  ctl audit vps --agent --json")]
pub(in crate::cli) struct Audit {
    /// A target's name, or `local` [default: all]
    target: Option<String>,

    /// List only what agents asked for
    #[arg(long)]
    agent: bool,

    /// List only this many of the latest
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
}

impl Audit {
    pub(super) async fn run(self, Context { client, output, .. }: &mut Context) -> Outcome {
        let (mut records, damaged) = client.audit()?;
        let target = self.target.as_deref().map(|name| name.trim_end_matches(':'));
        records.retain(|record| {
            target.is_none_or(|name| {
                [Some(target_of(record)), target_of(record).rsplit('@').next()]
                    .contains(&Some(name))
            }) && (record.agent || !self.agent)
        });
        let skipped = self.limit.map_or(0, |limit| records.len().saturating_sub(limit));
        let rows = records[skipped..].iter().map(|record| (json!(record), row(record))).collect();
        output
            .table(["TIME", "BY", "TARGET", "OPERATION", "APPROVAL", "EFFECT", "PLACES"], rows)?;
        if damaged > 0 {
            let lines = plural(damaged, "line", "lines");
            output.note(&Error::new(
                Code::Incomplete,
                format!("{lines} of the log cannot be read"),
            ))?;
        } else if records.is_empty() && output.is_for_reader() {
            output.tell("note", "nothing is on record")?;
        }
        Ok(Status::Done)
    }
}

fn target_of(record: &AuditRecord) -> &str {
    record.target.as_deref().unwrap_or("local")
}

fn row(record: &AuditRecord) -> [String; 7] {
    let code = record.code.map(|code| format!(" [{}]", word(code))).unwrap_or_default();
    let command = record.command.iter().map(|hash| format!("command:{hash:.12}"));
    let mut places = record.places.clone();
    // The log has the destination first, so that it is never cut off.
    if matches!(&*record.operation, "copy" | "move") && !places.is_empty() {
        places.rotate_left(1);
    }
    [
        record.time.clone(),
        if record.agent { "agent" } else { "user" }.into(),
        target_of(record).into(),
        record.operation.clone(),
        word(record.approval),
        word(record.effect) + &code,
        places.into_iter().chain(command).collect::<Vec<_>>().join(" "),
    ]
}
