use std::ffi::OsString;

use super::transfer_view::View;
use super::{Context, Outcome, places};
use crate::{CopyOptions, Filter, Place};

/// Copy files and trees between any two machines
///
/// DEST is the resulting path, so copying twice gives the same tree. With several sources, or when
/// DEST ends in / or is ., .., ~ or a bare TARGET:, it is the directory to put them in. Directories
/// are merged, and files whose content differs are replaced. A source that does not exist is
/// expanded as a glob on its machine.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ctl copy site vps:/srv/site --gitignore\n  ctl copy 'vps:logs/*.gz' ."
)]
pub(in crate::cli) struct Copy {
    #[arg(required = true, value_name = "SRC")]
    sources: Vec<OsString>,

    #[arg(value_name = "DEST")]
    destination: OsString,

    #[command(flatten)]
    filter: FilterArguments,

    /// Leave out .git and what Git ignores
    #[arg(long)]
    gitignore: bool,

    /// Check, compare and list, but change nothing
    #[arg(short = 'n', long)]
    pub(super) dry_run: bool,
}

#[derive(clap::Args)]
pub(super) struct FilterArguments {
    /// Take only what matches this glob, written as in a .gitignore
    #[arg(long, value_name = "GLOB")]
    include: Vec<String>,

    /// Leave out what matches this glob, written as in a .gitignore
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
}

impl From<FilterArguments> for Filter {
    fn from(FilterArguments { include, exclude }: FilterArguments) -> Self {
        Self { include, exclude }
    }
}

impl Copy {
    pub(super) async fn run(self, context: &mut Context) -> Outcome {
        let (sources, destination) = (places(&self.sources)?, Place::parse(self.destination)?);
        let view = View::new("copy", self.dry_run);
        let options = CopyOptions {
            filter: self.filter.into(),
            gitignore: self.gitignore,
            dry_run: self.dry_run,
            observer: Some(view.observer()),
        };
        let result = context.client.copy(&sources, &destination, &options).await;
        view.finish(result, &mut context.output)
    }
}
