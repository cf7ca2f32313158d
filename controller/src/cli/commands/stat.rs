use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use serde_json::{Value, json};

use super::{Context, Outcome, Status};
use crate::cli::output::{Output, escape, set_text};
use crate::{DirEntry, Place, Timestamp};

/// Describe a file, directory or link, without following the link
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ctl stat vps:/etc/hosts")]
pub(in crate::cli) struct Stat {
    /// The file, directory or link
    place: OsString,
}

impl Stat {
    pub(super) async fn run(self, Context { client, output, .. }: &mut Context) -> Outcome {
        let crate::Stat { entry, version } = client.stat(&Place::parse(self.place)?).await?;
        let mut value = entry_json(&entry, output);
        value["version"] = json!(version.to_string());
        let DirEntry { location, metadata, link } = entry;
        let link = link.map(|link| ("link", escape(link.as_os_str().as_bytes(), "").into_owned()));
        let rows = [("place", location.to_string()), ("kind", metadata.kind.noun().into())]
            .into_iter()
            .chain(link)
            .chain([
                ("size", metadata.size.to_string()),
                ("mode", format!("{:04o}", metadata.mode)),
                ("owner", format!("{}:{}", metadata.uid, metadata.gid)),
                ("modified", time(metadata.modified).to_string()),
                ("version", version.to_string()),
            ]);
        output.record(value, rows).map(|()| Status::Done)
    }
}

/// In UTC. A time beyond the year 9999 shows as that limit.
pub(super) fn time(Timestamp { seconds, nanoseconds }: Timestamp) -> jiff::Timestamp {
    let limit = if seconds < 0 { jiff::Timestamp::MIN } else { jiff::Timestamp::MAX };
    jiff::Timestamp::new(seconds, nanoseconds as i32).unwrap_or(limit)
}

pub(super) fn entry_json(
    DirEntry { location, metadata, link }: &DirEntry,
    output: &Output,
) -> Value {
    let mut value = json!({
        "place": output.place(location),
        "kind": metadata.kind,
        "size": metadata.size,
        "mode": format!("{:04o}", metadata.mode),
        "uid": metadata.uid,
        "gid": metadata.gid,
        "modified": time(metadata.modified).to_string(),
    });
    if let Some(link) = link {
        set_text(&mut value, "link", link.as_os_str().as_bytes());
    }
    value
}
