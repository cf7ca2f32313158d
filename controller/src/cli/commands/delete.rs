use std::ffi::OsString;

use serde_json::json;

use super::{Context, Failure, Outcome, Status, places};
use crate::approval::Extent;
use crate::cli::output::Output;
use crate::{ChangeOptions, Location, Step};

/// Delete files, links and whole directories
///
/// /, mounts, the home, the project's root and its Git directory are protected. Files just go, as do
/// directories and links that are temporary, or untracked in a Git project. Anything else needs
/// approval: at a prompt, with `ctl approve`, or with --yes.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ctl delete vps:build vps:core\n  ctl delete vps:/srv/old --dry-run"
)]
pub(in crate::cli) struct Delete {
    /// The files, links and directories
    #[arg(required = true, value_name = "PLACE")]
    places: Vec<OsString>,

    /// Check and show the plan, but change nothing
    #[arg(short = 'n', long)]
    pub(super) dry_run: bool,

    /// Changes nothing, but fingers that know rm type it.
    #[arg(short, short_aliases = ['R', 'f'], hide = true)]
    recursive: bool,
}

impl Delete {
    pub(super) async fn run(self, Context { client, output, yes }: &mut Context) -> Outcome {
        let options = ChangeOptions { dry_run: self.dry_run, yes: *yes };
        for removal in client.delete(&places(&self.places)?, options).await? {
            let print = if self.dry_run { print_planned } else { print_deleted };
            print(&Step::Delete(removal), output)?;
        }
        Ok(Status::Done)
    }
}

/// A step that has been taken, if it is a deletion.
pub(super) fn print_deleted(step: &Step, output: &mut Output) -> Result<(), Failure> {
    let Step::Delete(removal) = step else { return Ok(()) };
    let mut value = output.step_json(step);
    value["dry_run"] = json!(false);
    output.result(value, format!("deleted {} ({})", removal.location, Extent(removal)))
}

/// One step of a dry run.
pub(super) fn print_planned(step: &Step, output: &mut Output) -> Result<(), Failure> {
    let mut value = output.step_json(step);
    value["dry_run"] = json!(true);
    let asks = step.has_concern();
    output.result(
        value,
        format!(
            "would {}{}",
            if asks { "ask to " } else { "" },
            step.describe(Location::to_string)
        ),
    )
}
