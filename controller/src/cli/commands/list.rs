use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use anstyle::{AnsiColor, Style};

use super::stat::{entry_json, time};
use super::{Context, Failure, Outcome, Status, note_missing_colons, places_or_here};
use crate::cli::output::Output;
use crate::{DirEntry, Kind, ListItem, Place};

/// List a directory
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ctl list vps:/srv --depth 2 -l")]
pub(in crate::cli) struct List {
    /// The directories [default: the current directory]
    #[arg(value_name = "PLACE")]
    places: Vec<OsString>,

    /// Go this many levels down
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    depth: u16,

    /// Show kinds, modes, sizes, times and what links hold
    #[arg(short, long)]
    long: bool,

    /// End each place with NUL
    #[arg(short = '0', long, conflicts_with = "long")]
    null: bool,
}

impl List {
    pub(super) async fn run(self, context: &mut Context) -> Outcome {
        note_missing_colons(&self.places, context)?;
        for place in &places_or_here(&self.places)? {
            self.list(place, context).await?;
        }
        Ok(Status::Done)
    }

    async fn list(
        &self,
        place: &Place,
        Context { client, output, .. }: &mut Context,
    ) -> Result<(), Failure> {
        let mut listing = client.list(place, self.depth).await?;
        while let Some(item) = listing.next().await? {
            match item {
                ListItem::Entry(entry) if output.is_json() => {
                    output.json(&entry_json(&entry, output))?
                }
                ListItem::Entry(entry) => self.print(&entry, output)?,
                ListItem::Unreadable(note) => output.note(&note)?,
            }
        }
        Ok(())
    }

    fn print(
        &self,
        DirEntry { location, metadata, link }: &DirEntry,
        output: &mut Output,
    ) -> Result<(), Failure> {
        if self.null {
            output.text(Style::new(), location.place().to_os_string().as_bytes())?;
            return output.bytes(b"\0");
        }
        let (letter, style) = match metadata.kind {
            Kind::File => ('-', Style::new()),
            Kind::Directory => ('d', AnsiColor::Blue.on_default().bold()),
            Kind::Symlink => ('l', AnsiColor::Cyan.on_default()),
            Kind::Special => ('s', AnsiColor::Yellow.on_default()),
        };
        if self.long {
            let facts = format!(
                "{letter} {:04o} {:>12} {:.0} ",
                metadata.mode,
                metadata.size,
                time(metadata.modified)
            );
            output.bytes(facts.as_bytes())?;
        }
        output.text(style, &output.spell(location))?;
        match link {
            // A slash would change what the place means as a destination, so scripts get none.
            _ if metadata.kind == Kind::Directory && output.is_for_reader() => {
                output.bytes(b"/")?
            }
            Some(link) if self.long => {
                output.text(Style::new(), &[b" -> ", link.as_os_str().as_bytes()].concat())?
            }
            _ => {}
        }
        output.bytes(b"\n")
    }
}
