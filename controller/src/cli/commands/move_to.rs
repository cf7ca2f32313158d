use super::copy::Ends;
use super::transfer_view::View;
use super::{Context, Outcome};
use crate::MoveOptions;

/// Move files and trees between any two machines
///
/// DEST is as for `copy`, and is replaced if it exists. Within one filesystem this is a rename.
/// Otherwise the source goes only once the destination is safely on disk, and only if nothing in it
/// has changed. Moving a directory or link takes the checks of `delete`, also in a temporary place.
#[derive(clap::Args)]
#[command(override_usage = "ctl move [OPTIONS] <SRC>... <DEST>")]
#[command(
    after_help = "Examples:\n  ctl move vps:dump.sql backups/\n  ctl move old:/srv/data new:/srv/data --yes"
)]
pub(in crate::cli) struct Move {
    #[command(flatten)]
    ends: Ends,

    /// Check and show the plan, but change nothing
    #[arg(short = 'n', long)]
    pub(super) dry_run: bool,
}

impl Move {
    pub(super) async fn run(self, context: &mut Context) -> Outcome {
        let (sources, destination) = self.ends.parse(context)?;
        let view = View::new("move", self.dry_run, &mut context.output);
        let options = MoveOptions {
            dry_run: self.dry_run,
            yes: context.yes,
            observer: Some(view.observer()),
        };
        let result = context.client.move_to(&sources, &destination, &options).await;
        view.finish(result, &mut context.output)
    }
}
