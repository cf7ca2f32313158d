use std::ffi::OsString;

use serde_json::json;

use super::{Context, Outcome, Status, places};
use crate::{Effect, Error};

/// Create directories and their missing parents
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ctl mkdir vps:releases/2027/01")]
pub(in crate::cli) struct Mkdir {
    /// The directories
    #[arg(required = true, value_name = "PLACE")]
    places: Vec<OsString>,

    /// Changes nothing, but fingers that know mkdir type it.
    #[arg(short, hide = true)]
    parents: bool,
}

impl Mkdir {
    pub(super) async fn run(self, Context { client, output, .. }: &mut Context) -> Outcome {
        let (places, mut changed) = (places(&self.places)?, false);
        for (index, place) in places.iter().enumerate() {
            let failed = |error: Error| match error.effect() {
                Effect::Applied => error.among(index, places.len()),
                _ => error.after_changes(changed),
            };
            let (location, created) = client.create_dir_all(place).await.map_err(failed)?;
            changed |= created;
            let text = if created {
                format!("created {location}")
            } else {
                format!("{location} exists already")
            };
            output.result(json!({ "place": output.place(&location), "created": created }), text)?;
        }
        Ok(Status::Done)
    }
}
