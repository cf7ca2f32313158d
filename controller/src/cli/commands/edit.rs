use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use super::change_view::{self, Detail};
use super::{Context, Outcome};
use crate::cli::mcp::{SELECTION, Selection};
use crate::cli::output::plural;
use crate::{Client, Code, EditOptions, Error, FileChange, Place, Query, ReplaceOptions, Result};

/// Replace exact text in a file
///
/// The old text must be there exactly once, unless you pass --all. Every other byte stays. Old text
/// with LF matches lines that end in CRLF, and the new text then gets CRLF. Several pairs of --old
/// and --new are made one after another, all or none.
#[derive(clap::Args)]
#[command(override_usage = "ctl edit [OPTIONS] <PLACE> --old <TEXT> --new <TEXT>")]
#[command(
    after_help = "Examples:\n  ctl edit vps:app.conf --old 'port = 80' --new 'port = 8080'\n  ctl edit vps:main.c --old-file before.txt --new-file after.txt --dry-run"
)]
pub(in crate::cli) struct Edit {
    /// The file
    place: OsString,

    /// The text to replace
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    old: Vec<OsString>,

    /// The text to put in its place
    #[arg(
        long,
        value_name = "TEXT",
        allow_hyphen_values = true,
        required_unless_present = "new_file"
    )]
    new: Vec<OsString>,

    /// Take the old text from this local file, or from stdin for -
    #[arg(long, value_name = "FILE", conflicts_with = "old")]
    old_file: Vec<PathBuf>,

    /// Take the new text from this local file, or from stdin for -
    #[arg(long, value_name = "FILE", conflicts_with = "new")]
    new_file: Vec<PathBuf>,

    /// Replace every match
    #[arg(long)]
    all: bool,

    /// Fail as `stale` unless the file still has this version
    #[arg(long, value_name = "VERSION")]
    expect: Option<String>,

    /// Check and show the diff, but change nothing
    #[arg(short = 'n', long)]
    pub(super) dry_run: bool,
}

impl Edit {
    pub(super) async fn run(self, Context { client, output, .. }: &mut Context) -> Outcome {
        let id = self.place.to_str().filter(|place| place.starts_with(SELECTION));
        if let Some((id, transcript)) = id.zip(output.transcript()) {
            let selection = transcript.memory.borrow().selection(id)?;
            let result = self.replace(&selection, client).await;
            let replaced = result.iter().flatten().map(|file| file.replacements).sum();
            let status = change_view::finish(result, Detail::Full.unless(self.dry_run), output)?;
            if let left @ 1.. = selection.matches.saturating_sub(replaced) {
                let matches = plural(left, "match", "matches");
                output.tell("note", &format!("left {matches} in another case; a search with ignore_case selects those too"))?;
            }
            return Ok(status);
        }
        let place = Place::parse(self.place)?;
        let options = EditOptions {
            guard: change_view::guard(self.expect.as_deref())?,
            dry_run: self.dry_run,
        };
        if self.old_file.iter().chain(&self.new_file).filter(|file| *file == "-").count() > 1 {
            return Err(Error::invalid("only one text can come from stdin").into());
        }
        let (old, new) = (
            texts(self.old, self.old_file, client).await?,
            texts(self.new, self.new_file, client).await?,
        );
        if old.is_empty() {
            return Err(Error::invalid("the old text is missing")
                .with_hint("give it with --old")
                .into());
        }
        if old.len() != new.len() {
            return Err(Error::invalid(format!(
                "there are {} old texts and {} new ones",
                old.len(),
                new.len()
            ))
            .with_hint("give them in pairs")
            .into());
        }
        let edits: Vec<_> = old
            .into_iter()
            .zip(new)
            .map(|(old, new)| crate::Edit { old, new, all: self.all })
            .collect();
        let result = client.edit(&place, &edits, options).await;
        change_view::finish(
            result.map(|file| vec![file]),
            Detail::Full.unless(self.dry_run),
            output,
        )
    }

    async fn replace(&self, selection: &Selection, client: &Client) -> Result<Vec<FileChange>> {
        let Selection { query, places, options, .. } = selection;
        if self.old.iter().any(|old| *query != Query::Literal(old.to_string_lossy().into())) {
            return Err(Error::invalid("a selection's old text is what its search has found")
                .with_hint("leave out old"));
        }
        let options = ReplaceOptions { write: !self.dry_run, ..options.clone() };
        let anew = |error: Error| {
            if error.code() == Code::Stale {
                error.with_hint("search again for what is left")
            } else {
                error
            }
        };
        let files = client
            .replace(query, &self.new[0].to_string_lossy(), places, &options)
            .await
            .map_err(anew)?;
        let in_other_case = || {
            Error::new(Code::NoMatch, "none of its matches is in the query's exact case")
                .with_hint("search with ignore_case, or in the right case")
        };
        Some(files).filter(|files| !files.is_empty()).ok_or_else(in_other_case)
    }
}

async fn texts(given: Vec<OsString>, files: Vec<PathBuf>, client: &Client) -> Result<Vec<Vec<u8>>> {
    let mut texts: Vec<_> = given.into_iter().map(OsString::into_vec).collect();
    for file in files {
        let text = match file == std::path::Path::new("-") {
            true => change_view::text_or_stdin(None, client).await?,
            false => {
                std::fs::read(&file).map_err(|error| Error::local_io("read it", &file, error))?
            }
        };
        // The mark belongs to the file that the text was saved in, not to the text.
        let marks: [&[u8]; 3] = [b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"];
        texts
            .push(marks.iter().find_map(|mark| text.strip_prefix(*mark)).unwrap_or(&text).to_vec());
    }
    Ok(texts)
}
