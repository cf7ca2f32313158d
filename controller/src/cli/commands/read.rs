use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use longreach_protocol::ops::MAX_SNAPSHOT;
use serde_json::json;

use super::{Context, Outcome, Status, process_view};
use crate::cli::output::{Output, set_text};
use crate::{Code, Error, FileReader, Place, ReadOptions, Unit};

/// Print a file's exact bytes, or describe a process
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ctl read vps:app.log --offset -50\n  ctl read raw:vps:disk.img --offset 512 --limit 512"
)]
pub(in crate::cli) struct Read {
    /// The file, raw:PLACE as with --raw, or process:ssh://TARGET/PID
    place: OsString,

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

impl Read {
    pub(super) async fn run(self, context: &mut Context) -> Outcome {
        let text = self.place.as_bytes();
        if let Some(process) = text.strip_prefix(b"process:") {
            return process_view::read(
                OsStr::from_bytes(process),
                self.identity.as_deref(),
                context,
            )
            .await;
        }
        if text.starts_with(b"ast:") {
            let error = Error::new(Code::Unsupported, "this version reads no outlines");
            return Err(error.with_hint("a target with that name is ssh://ast/abs/path").into());
        }
        if self.identity.is_some() {
            return Err(Error::invalid("only a process has an identity").into());
        }
        let Context { client, output, .. } = context;
        let raw = text.strip_prefix(b"raw:");
        let unit = if self.raw || raw.is_some() { Unit::Bytes } else { Unit::Lines };
        let options =
            ReadOptions { unit, offset: self.offset, limit: self.limit, version: output.is_json() };
        let mut reader =
            client.open(&Place::parse(OsStr::from_bytes(raw.unwrap_or(text)))?, options).await?;
        if output.is_json() {
            return print_json(reader, output).await;
        }
        while let Some(chunk) = reader.chunk().await? {
            output.bytes(&chunk)?;
        }
        Ok(Status::Done)
    }
}

/// One line for up to 32 MiB, and so on for more.
async fn print_json(mut reader: FileReader, output: &mut Output) -> Outcome {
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
            let cut = str::from_utf8(&pending).err().filter(|error| error.error_len().is_none());
            let rest = pending.split_off(cut.map_or(pending.len(), |error| error.valid_up_to()));
            print(&std::mem::replace(&mut pending, rest))?;
        }
        pending.extend(chunk);
    }
    print(&pending).map(|()| Status::Done)
}
