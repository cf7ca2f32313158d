use std::ffi::OsString;

use serde_json::json;

use super::{Context, Outcome, Status, target};
use crate::cli::output::plural;

/// Close the connection to a target
///
/// An idle connection also closes by itself, after ten minutes.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ctl disconnect vps\n  ctl disconnect vps --purge")]
pub(in crate::cli) struct Disconnect {
    /// The target, or any place on it [default: that of --at, or else all]
    target: Option<OsString>,

    /// First remove the cached helpers, undo records and ended jobs from the target
    #[arg(long, requires = "target")]
    pub(super) purge: bool,
}

impl Disconnect {
    pub(super) async fn run(self, Context { client, output, .. }: &mut Context) -> Outcome {
        if self.target.is_none() && client.options().at.is_none() {
            let closed = client.disconnect_all().await?;
            let text = format!("closed {}", plural(closed, "connection", "connections"));
            return output.result(json!({ "closed": closed }), text).map(|()| Status::Done);
        }
        let place = target(self.target.as_ref())?;
        let name = place
            .target()
            .or(client.options().at.as_ref().and_then(|at| at.target()))
            .unwrap_or_default();
        let (removed, was_connected) = match self.purge {
            true => (client.uninstall(&place).await?, true),
            false => (0, client.disconnect(&place).await?),
        };
        let text = match was_connected {
            _ if self.purge => format!(
                "removed {} from {name}, and disconnected",
                plural(removed, "helper", "helpers")
            ),
            true => format!("disconnected from {name}"),
            false => format!("{name} was not connected"),
        };
        output.result(json!({ "target": name, "closed": u8::from(was_connected), "helpers_removed": removed }), text)?;
        Ok(Status::Done)
    }
}
