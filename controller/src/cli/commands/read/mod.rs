mod numbered;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use longreach_protocol::ops::MAX_SNAPSHOT;
use serde_json::json;

use super::{Context, Failure, Outcome, Status, outline, process_view};
use crate::cli::output::{Output, set_text, split_unfinished};
use crate::{Error, FileReader, Place, ReadOptions, Unit};

/// Print files' exact bytes, or describe a process
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ctl read vps:app.log --offset -50\n  ctl read raw:vps:disk.img --offset 512 --limit 512"
)]
pub(in crate::cli) struct Read {
    /// A file, raw:PLACE as with --raw, ast:PLACE for its outline, web:ssh://TARGET/URL or process:ssh://TARGET/PID
    #[arg(required = true, value_name = "PLACE")]
    places: Vec<OsString>,

    /// Start at this line, counted from 1; a negative number counts from the end
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    offset: Option<i64>,

    /// Print at most this many lines
    #[arg(long, value_name = "N")]
    limit: Option<u64>,

    /// Count bytes from 0, not lines from 1
    #[arg(long)]
    raw: bool,

    /// For a process: fail as `stale` unless it still has this identity
    #[arg(long)]
    identity: Option<String>,
}

/// What an argument names.
enum Subject<'a> {
    File(Place, ReadOptions),
    Outline(Place),
    /// What follows `process:`.
    Process(&'a OsStr),
}

impl Read {
    pub(super) async fn run(self, context: &mut Context) -> Outcome {
        let mut files = Vec::new();
        for subject in
            self.places.iter().map(|text| self.subject(text)).collect::<Result<Vec<_>, _>>()?
        {
            match subject {
                Subject::Outline(place) => outline::show(&place, None, context).await?,
                Subject::Process(text) => {
                    process_view::read(text, self.identity.as_deref(), context).await?
                }
                Subject::File(place, options) if context.output.is_for_model() => {
                    files.push((place, options))
                }
                Subject::File(place, options) => print(&place, options, context).await?,
            }
        }
        numbered::show(files, context).await.map(|()| Status::Done)
    }

    fn subject<'a>(&self, text: &'a OsStr) -> Result<Subject<'a>, Error> {
        let text = text.as_bytes();
        if let Some(process) = text.strip_prefix(b"process:") {
            return Ok(Subject::Process(OsStr::from_bytes(process)));
        }
        if self.identity.is_some() {
            return Err(Error::invalid("only a process has an identity"));
        }
        if let Some(file) = text.strip_prefix(b"ast:") {
            return match self.raw || self.offset.is_some() || self.limit.is_some() {
                true => Err(Error::invalid("an outline is only read whole")),
                false => Place::parse(OsStr::from_bytes(file)).map(Subject::Outline),
            };
        }
        let raw = text.strip_prefix(b"raw:");
        let unit = if self.raw || raw.is_some() { Unit::Bytes } else { Unit::Lines };
        let options = ReadOptions { unit, offset: self.offset, limit: self.limit, version: false };
        Ok(Subject::File(Place::parse(OsStr::from_bytes(raw.unwrap_or(text)))?, options))
    }
}

async fn print(
    place: &Place,
    options: ReadOptions,
    Context { client, output, .. }: &mut Context,
) -> Result<(), Failure> {
    let mut reader =
        client.open(place, ReadOptions { version: output.is_json(), ..options }).await?;
    if output.is_json() {
        return print_json(reader, output).await;
    }
    while let Some(chunk) = reader.chunk().await? {
        output.bytes(&chunk)?;
    }
    Ok(())
}

/// One line for up to 32 MiB, and so on for more.
async fn print_json(mut reader: FileReader, output: &mut Output) -> Result<(), Failure> {
    let head = json!({ "place": output.place(reader.location()), "version": reader.version().map(|version| version.to_string()) });
    let mut print = |bytes: &[u8]| {
        let mut value = head.clone();
        set_text(&mut value, "text", bytes);
        output.json(&value)
    };
    let mut pending = Vec::new();
    while let Some(chunk) = reader.chunk().await? {
        if pending.len() >= MAX_SNAPSHOT as usize {
            // A character that is cut in two goes with the next line.
            let rest = split_unfinished(&mut pending);
            print(&std::mem::replace(&mut pending, rest))?;
        }
        pending.extend(chunk);
    }
    print(&pending)
}
