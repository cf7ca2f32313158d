use std::ffi::OsString;

use super::transfer_view::View;
use super::{Context, Failure, Outcome, note_missing_colons, places};
use crate::{CopyOptions, Error, Filter, Place};

/// Copy files and trees between any two machines
///
/// DEST is the resulting path, so copying twice gives the same tree. With several sources, or when
/// DEST ends in / or is ., .., ~ or a bare TARGET:, it is the directory to put them in. Directories
/// are merged, and files whose content differs are replaced. A source that does not exist is
/// expanded as a glob on its machine.
#[derive(clap::Args)]
#[command(override_usage = "ctl copy [OPTIONS] <SRC>... <DEST>")]
#[command(
    after_help = "Examples:\n  ctl copy site vps:/srv/site --gitignore --mirror\n  ctl copy 'vps:logs/*.gz' ."
)]
pub(in crate::cli) struct Copy {
    #[command(flatten)]
    ends: Ends,

    #[command(flatten)]
    filter: FilterArguments,

    /// Leave out .git and what Git ignores
    #[arg(long)]
    gitignore: bool,

    /// Also remove what the source lacks, after approval; never .git, nor what is left out
    #[arg(long)]
    mirror: bool,

    /// Check, compare and list, but change nothing
    #[arg(short = 'n', long)]
    pub(super) dry_run: bool,

    /// Changes nothing, but fingers that know cp type it.
    #[arg(short, short_aliases = ['R', 'a'], hide = true)]
    recursive: bool,
}

/// One list, so that options may stand anywhere among them.
#[derive(clap::Args)]
pub(super) struct Ends {
    /// The sources, then the destination
    #[arg(required = true, value_name = "SRC|DEST")]
    places: Vec<OsString>,
}

impl Ends {
    pub(super) fn parse(&self, context: &mut Context) -> Result<(Vec<Place>, Place), Failure> {
        note_missing_colons(&self.places, context)?;
        let mut sources = places(&self.places)?;
        match sources.pop() {
            Some(destination) if !sources.is_empty() => Ok((sources, destination)),
            _ => Err(Error::invalid("there is no destination")
                .with_hint("the current directory is `.`")
                .into()),
        }
    }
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
        let (sources, destination) = self.ends.parse(context)?;
        let view = View::new("copy", self.dry_run, &mut context.output);
        let options = CopyOptions {
            filter: self.filter.into(),
            gitignore: self.gitignore,
            mirror: self.mirror,
            yes: context.yes,
            dry_run: self.dry_run,
            observer: Some(view.observer()),
        };
        let result = context.client.copy(&sources, &destination, &options).await;
        view.finish(result, &mut context.output)
    }
}
