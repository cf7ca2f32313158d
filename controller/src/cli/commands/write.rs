use std::cell::RefCell;
use std::ffi::OsString;

use super::change_view::{self, Detail};
use super::{Context, Outcome};
use crate::cli::mcp::Memory;
use crate::{Client, Code, Effect, Error, FileChange, Guard, Place, WriteOptions};

/// Give a file the content of stdin, atomically and durably
///
/// Missing parents are created. The file keeps its mode, owner, ACLs and extended attributes, and a
/// link to it stays a link. `ctl undo PLACE last` takes the write back.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ctl write vps:app.conf < app.conf\n  ctl write vps:app.conf --expect 8e4c7c1b99dbfd50e7a95185fead5ee1 < app.conf\n  date | ctl write vps:deploys.log --append"
)]
pub(in crate::cli) struct Write {
    /// The file
    place: OsString,

    /// Write this text, and not stdin
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    content: Option<OsString>,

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
    mode: Option<Octal>,

    /// Check and show the diff, but change nothing
    #[arg(short = 'n', long)]
    pub(super) dry_run: bool,
}

#[derive(Clone, Copy)]
struct Octal(u16);

fn parse_mode(text: &str) -> Result<Octal, &'static str> {
    let mode = u16::from_str_radix(text, 8).ok().filter(|mode| *mode <= 0o7777);
    mode.map(Octal).ok_or("a mode is octal, such as 644")
}

impl Write {
    pub(super) async fn run(self, Context { client, output, .. }: &mut Context) -> Outcome {
        let place = Place::parse(self.place)?;
        let guard =
            if self.create { Guard::Missing } else { change_view::guard(self.expect.as_deref())? };
        let mode = self.mode.map(|Octal(mode)| mode);
        let options = WriteOptions { guard, append: self.append, mode, dry_run: self.dry_run };
        let content = change_view::text_or_stdin(self.content, client).await?;
        let result = match output.transcript().filter(|_| !self.append) {
            Some(transcript) => {
                write_as_seen(client, &place, &content, options, &transcript.memory).await
            }
            None => client.write(&place, &content, options).await,
        };
        change_view::finish(
            result.map(|file| vec![file]),
            Detail::Summary.unless(self.dry_run),
            output,
        )
    }
}

/// Overwrites only what a model has been shown.
async fn write_as_seen(
    client: &Client,
    place: &Place,
    content: &[u8],
    options: WriteOptions,
    memory: &RefCell<Memory>,
) -> Result<FileChange, Error> {
    let write = |guard| client.write(place, content, WriteOptions { guard, ..options });
    let location = client.locate(place).await?.location;
    let known = memory.borrow().known(&location);
    let result = match write(known.map_or(Guard::Missing, Guard::Version)).await {
        // If it has gone meanwhile, nothing is lost by making it anew.
        Err(error)
            if known.is_some()
                && (error.code(), error.effect()) == (Code::Stale, Effect::NotApplied) =>
        {
            write(Guard::Missing).await
        }
        result => result,
    };
    result.map_err(|error| match error.code() {
        Code::AlreadyExists => {
            let why = if known.is_some() {
                "it has changed since you read it"
            } else {
                "it exists, and you have not read all of it"
            };
            Error::new(Code::Stale, why).at(&location).with_hint("read it first, or use edit")
        }
        _ => error,
    })
}
