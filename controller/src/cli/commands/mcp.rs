use super::{Context, Outcome, Status};
use crate::cli::mcp;

/// Serve these commands to a coding agent, as MCP tools on stdin and stdout
///
/// The agent reaches the ids in ssh.json, or with --at that target alone, and there only the
/// workspace. Nothing runs on this machine. What needs your approval is asked through the agent's
/// client, or waits for `ctl approve`.
#[derive(clap::Args)]
#[command(after_help = "Example:
  ctl mcp --at devbox:/srv/app

An agent's client starts it. For Claude Code, put `claude mcp add devbox --` in front.")]
pub(in crate::cli) struct Mcp;

impl Mcp {
    pub(super) async fn run(self, context: &mut Context) -> Outcome {
        mcp::serve(context.client.clone()).await?;
        Ok(Status::Done)
    }
}
