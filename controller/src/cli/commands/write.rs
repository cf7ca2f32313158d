use std::ffi::OsString;

use super::change_view::{self, Detail};
use super::{Context, Outcome};
use crate::{Guard, Place, WriteOptions};

/// Give a file the content of stdin, atomically and durably
///
/// Missing parents are created. The file keeps its mode, owner, ACLs and extended attributes, and a
/// link to it stays a link. `ctl undo PLACE last` takes the write back.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ctl write vps:app.conf --expect VERSION < app.conf\n  date | ctl write vps:deploys.log --append"
)]
pub(in crate::cli) struct Write {
    place: OsString,

    /// Fail as `stale` unless the file still has this version
    #[arg(long, value_name = "VERSION")]
    expect: Option<String>,

    /// Fail if the file exists
    #[arg(long, conflicts_with = "expect")]
    create: bool,

    /// Add to the end of the file
    #[arg(long)]
    append: bool,

    /// Give it these permission bits, in octal
    #[arg(long, value_parser = parse_mode)]
    mode: Option<u16>,

    /// Check and show the diff, but change nothing
    #[arg(short = 'n', long)]
    pub(super) dry_run: bool,
}

fn parse_mode(text: &str) -> Result<u16, &'static str> {
    u16::from_str_radix(text, 8)
        .ok()
        .filter(|mode| *mode <= 0o7777)
        .ok_or("a mode is octal, such as 644")
}

impl Write {
    pub(super) async fn run(self, Context { client, output, .. }: &mut Context) -> Outcome {
        let place = Place::parse(self.place)?;
        let guard =
            if self.create { Guard::Missing } else { change_view::guard(self.expect.as_deref())? };
        let options =
            WriteOptions { guard, append: self.append, mode: self.mode, dry_run: self.dry_run };
        let content = client.unless_interrupted(change_view::read_stdin()).await?;
        let result = client.write(&place, &content, options).await;
        change_view::finish(
            result.map(|file| vec![file]),
            Detail::Summary.unless(self.dry_run),
            output,
        )
    }
}
