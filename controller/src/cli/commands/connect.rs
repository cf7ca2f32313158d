use std::ffi::OsString;

use serde_json::json;

use super::{Context, Outcome, Status, target};

/// Log in to a target, with OpenSSH's own prompts
///
/// Other commands connect by themselves, but never prompt. This one lets OpenSSH ask for a password,
/// a second factor or a new host key, and later commands reuse its login.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ctl connect vps")]
pub(in crate::cli) struct Connect {
    /// The target, or any place on it [default: that of --at]
    target: Option<OsString>,
}

impl Connect {
    pub(super) async fn run(self, Context { client, output, .. }: &mut Context) -> Outcome {
        let info = client.connect(&target(self.target.as_ref())?).await?;
        let (name, helper) =
            (info.workspace.target().unwrap_or_default(), info.helper.to_string_lossy());
        let value = json!({ "target": name, "workspace": output.place(&info.workspace), "helper": helper, "pid": info.pid });
        output.result(value, format!("connected to {name}; the helper is {helper}"))?;
        Ok(Status::Done)
    }
}
