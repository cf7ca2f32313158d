use std::ffi::OsString;

use serde_json::{Value, json};

use super::{Context, Outcome, Status, machine};
use crate::Container;

/// List a host's containers, or start or pin the one that a target names
///
/// A target works inside a container if config.toml gives it one. It is pinned to that container's
/// full id when it is first used.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ctl containers vps\n  ctl containers web --pin --start")]
pub(in crate::cli) struct Containers {
    /// The target, or any place on it [default: that of --at]
    target: Option<OsString>,

    /// Start the target's container, if it is stopped
    #[arg(long)]
    pub(super) start: bool,

    /// Pin the target to the container that has its name now
    #[arg(long)]
    pub(super) pin: bool,
}

fn to_json(container: &Container, is_pinned: bool) -> Value {
    let Container { engine, id, name, state, image, .. } = container;
    json!({ "id": id, "name": name, "state": state, "image": image, "engine": engine, "pinned": is_pinned })
}

impl Containers {
    pub(super) async fn run(self, Context { client, output, .. }: &mut Context) -> Outcome {
        let place = machine(self.target.as_ref(), client)?;
        if self.pin {
            let container = client.pin_container(&place).await?;
            output.result(
                to_json(&container, true),
                format!("pinned to {} ({})", container.name, container.id),
            )?;
        }
        if self.start {
            let (container, was_stopped) = client
                .start_container(&place)
                .await
                .map_err(|error| error.after_changes(self.pin))?;
            let (name, id, state) = (&container.name, container.short_id(), &container.state);
            let mut value = to_json(&container, true);
            value["started"] = json!(was_stopped);
            let verb = if was_stopped { "was started, and is" } else { "was already" };
            output.result(value, format!("{name} ({id}) {verb} {state}"))?;
        }
        if self.pin || self.start {
            return Ok(Status::Done);
        }
        let found = client.containers(&place).await?;
        found.notes.iter().try_for_each(|note| output.note(note))?;
        if found.containers.is_empty() && output.is_for_reader() {
            output.tell("note", "there are no containers")?;
        }
        let row = |container: &Container| {
            let Container { engine, id, name, state, image, .. } = container.clone();
            let is_pinned = found.pinned.as_ref() == Some(&id);
            let pinned = if is_pinned { "pinned" } else { "" }.into();
            (
                to_json(container, is_pinned),
                [container.short_id().into(), name, state, image, engine.to_string(), pinned],
            )
        };
        output.table(
            ["ID", "NAME", "STATE", "IMAGE", "ENGINE", ""],
            found.containers.iter().map(row).collect(),
        )?;
        Ok(Status::Done)
    }
}
