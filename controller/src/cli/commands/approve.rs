use serde_json::json;

use super::{Context, Outcome, Status};
use crate::approval::grants::{GRANT_LIFETIME, Grants};
use crate::cli::{output, prompt};
use crate::{Approval, Code, Error};

/// Approve a plan that a command without a terminal could not ask about
///
/// The approval holds for exactly that plan, once, and for 15 minutes. Run the command again to use it.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ctl approve 3f9c0a1b7e52d4c68a10")]
pub(in crate::cli) struct Approve {
    /// The id that the command printed
    id: String,
}

impl Approve {
    pub(super) async fn run(self, Context { client, output, .. }: &mut Context) -> Outcome {
        let (grants, id) = (Grants::new(&client.options().directories), &self.id);
        let plan = grants.pending(id).ok_or_else(|| {
            Error::new(Code::NotFound, format!("no plan {id} is waiting"))
                .with_hint("run the command again to get its plan")
        })?;
        if !prompt::is_possible() {
            let error = Error::new(
                Code::ApprovalRequired,
                "only a person at a terminal can approve a plan",
            );
            return Err(error.with_hint(format!("run `ctl approve {id}` on a terminal")).into());
        }
        output::tell(output::NOTE, "plan", &plan.description);
        if !prompt::confirm(plan.phrase).await {
            return Err(Error::new(Code::Refused, "not approved")
                .with_hint("the plan expires by itself")
                .into());
        }
        grants.grant(id, Approval::Grant)?;
        let seconds = GRANT_LIFETIME.as_secs();
        let text = format!("approved {id}; run the command again within {} minutes", seconds / 60);
        output.result(json!({ "approved": id, "expires_in": seconds }), text)?;
        Ok(Status::Done)
    }
}
