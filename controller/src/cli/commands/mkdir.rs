use std::ffi::OsString;

use serde_json::json;

use super::{Context, Outcome, Status};
use crate::Place;

/// Create a directory and its missing parents
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ctl mkdir vps:releases/2027/01")]
pub(in crate::cli) struct Mkdir {
    place: OsString,

    /// Changes nothing, but fingers that know mkdir type it.
    #[arg(short, hide = true)]
    parents: bool,
}

impl Mkdir {
    pub(super) async fn run(self, Context { client, output, .. }: &mut Context) -> Outcome {
        let (location, created) = client.create_dir_all(&Place::parse(self.place)?).await?;
        let text = if created {
            format!("created {location}")
        } else {
            format!("{location} exists already")
        };
        output.result(json!({ "place": output.place(&location), "created": created }), text)?;
        Ok(Status::Done)
    }
}
