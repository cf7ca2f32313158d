use std::path::PathBuf;

use serde_json::json;

use super::{Context, Outcome, Status};
use crate::{Code, Origin, Place, Scope, TargetInfo, TargetRecord};

/// List the targets and whether each is connected, or add or remove one
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ctl targets\n  ctl targets add vps deploy@example.org /srv/app"
)]
pub(in crate::cli) struct Targets {
    #[command(subcommand)]
    pub(super) change: Option<Change>,
}

#[derive(clap::Subcommand)]
pub(super) enum Change {
    /// Add a target to your ssh.json
    #[command(after_help = "Example:\n  ctl targets add vps deploy@example.org /srv/app")]
    Add {
        /// Its name: lower-case letters, digits, - and _
        id: String,
        /// What OpenSSH connects to: [user@]alias
        host: String,
        /// The absolute directory at which relative paths start
        workspace: PathBuf,
        /// An OpenSSH config for this target alone
        #[arg(long, value_name = "FILE")]
        config_file: Option<PathBuf>,
        /// Add it to the project's ssh.json
        #[arg(long)]
        project: bool,
    },
    /// Remove a target from the ssh.json that defines it
    #[command(visible_alias = "rm", after_help = "Example:\n  ctl targets remove vps")]
    Remove {
        /// Its name
        id: String,
    },
}

impl Targets {
    pub(super) async fn run(self, context: &mut Context) -> Outcome {
        let client = &context.client;
        let (action, preposition, file, id) = match self.change {
            None => return list(context).await,
            Some(Change::Remove { id }) => ("removed", "from", client.remove_target(&id)?, id),
            Some(Change::Add { id, host, workspace, config_file, project }) => {
                // In the record it would start at the ssh.json, which is not where the user stands.
                let config_file =
                    config_file.map(|file| client.options().directories.current.join(file));
                if let Some(file) = &config_file {
                    file.metadata()
                        .map_err(|error| crate::Error::local_io("use it", file, error))?;
                }
                let record = TargetRecord { id: id.clone(), host, workspace, config_file };
                (
                    "added",
                    "to",
                    client
                        .add_target(record, if project { Scope::Project } else { Scope::Global })?,
                    id,
                )
            }
        };
        let (file, output) = (crate::Location::local(&file), &mut context.output);
        output.result(
            json!({ action: id, "place": output.place(&file) }),
            format!("{action} {id} {preposition} {file}"),
        )?;
        Ok(Status::Done)
    }
}

async fn list(Context { client, output, .. }: &mut Context) -> Outcome {
    let mut rows = Vec::new();
    for TargetInfo { name, host, workspace, origin } in client.targets()? {
        let state = match client.is_connected(&Place::on(&name, "")?).await {
            Ok(true) => "connected",
            Ok(false) => "disconnected",
            Err(error) if error.code() == Code::ApprovalRequired => "unapproved",
            Err(error) => output.note(&error).map(|()| "broken")?,
        };
        let origin = match origin {
            Origin::Project => "project",
            Origin::Global => "global",
            Origin::Openssh => "openssh",
        };
        let value = json!({ "id": name, "host": host, "workspace": workspace, "origin": origin, "state": state });
        let workspace = workspace.map_or("~".into(), |path| path.display().to_string());
        rows.push((value, [name, host, workspace, origin.into(), state.into()]));
    }
    if rows.is_empty() && !output.is_json() {
        output.tell("note", "there are no targets yet; `ctl targets add` adds one")?;
    }
    if output.is_for_model() {
        let rows = rows
            .into_iter()
            .map(|(value, [name, _, workspace, _, state])| (value, [name, workspace, state]));
        output.table(["ID", "WORKSPACE", "STATE"], rows.collect())?;
    } else {
        output.table(["TARGET", "HOST", "WORKSPACE", "FROM", "STATE"], rows)?;
    }
    Ok(Status::Done)
}
