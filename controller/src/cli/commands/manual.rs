use std::io;
use std::path::{Path, PathBuf};

use clap::CommandFactory;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use super::{Context, Outcome, Status};
use crate::cli::Arguments;
use crate::cli::output::plural;
use crate::{Error, Location};

/// Write a man page for each command
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ctl manual ~/.local/share/man/man1")]
pub(in crate::cli) struct Manual {
    /// Where on this machine to put them
    directory: PathBuf,
}

impl Manual {
    pub(super) async fn run(self, Context { output, .. }: &mut Context) -> Outcome {
        let mut command = Arguments::command().disable_help_subcommand(true);
        command.build();
        let pages = std::fs::create_dir_all(&self.directory)
            .and_then(|()| write_pages(&mut command, &self.directory))
            .map_err(|error| Error::local_io("write the pages", &self.directory, error))?;
        let directory =
            Location::local(&std::path::absolute(&self.directory).unwrap_or(self.directory));
        output.result(
            serde_json::json!({ "place": output.place(&directory), "pages": pages }),
            format!("wrote {} to {directory}", plural(pages, "page", "pages")),
        )?;
        Ok(Status::Done)
    }
}

fn write_pages(command: &mut clap::Command, directory: &Path) -> io::Result<u64> {
    let source = concat!("Longreach ", env!("CARGO_PKG_VERSION"));
    let (man, mut page) = (Man::new(command.clone()).source(source), Vec::new());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    page.extend(verbatim(
        &command.render_usage().to_string().replace("Usage: ", "Synopsis:\n       "),
    ));
    man.render_description_section(&mut page)?;
    if let Some(alias) = command.get_visible_aliases().next() {
        page.extend(verbatim(&format!("Alias:\n{alias}")));
    }
    if command.has_subcommands() {
        man.render_subcommands_section(&mut page)?;
    }
    man.render_options_section(&mut page)?;
    let closing = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    page.extend(closing.split_terminator("\n\n").flat_map(verbatim));
    std::fs::write(directory.join(man.get_filename()), page)?;
    command
        .get_subcommands_mut()
        .try_fold(1, |pages, inner| Ok(pages + write_pages(inner, directory)?))
}

/// A paragraph of help, as a section that keeps its lines. clap_mangen would run them together.
fn verbatim(paragraph: &str) -> Vec<u8> {
    let (heading, body) = paragraph.split_once(":\n").unwrap_or(("Notes", paragraph));
    let indent = body.len() - body.trim_start().len();
    let mut roff = Roff::new();
    roff.control("SH", [&*heading.to_uppercase()]).control("nf", []);
    for line in body.lines() {
        roff.text([roman(line.trim_prefix(&body[..indent]))]);
    }
    roff.control("fi", []).render().into_bytes()
}
