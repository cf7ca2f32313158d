//! Asks the user through the client's forms, which the model cannot fill in.
//!
//! Up to protocol 2025-11-25 the question is a request to the client. Since then it is the answer to
//! the call, which the client makes again with the user's reply.

use rmcp::model::{
    CallToolRequestParams, CancelledNotificationParam, ClientResult, ElicitRequest,
    ElicitRequestParams, ElicitResult, ElicitationAction, ElicitationSchema, InputRequest,
    InputRequiredResult, RequestId, ServerRequest,
};
use rmcp::service::PeerRequestOptions;

use super::Request;
use super::memory::Recent;
use crate::approval::grants::Grants;
use crate::{Approval, Client, Code, Error, Plan, Result};

const FIELD: &str = "approve";

pub(super) enum Verdict {
    Approved,
    Declined,
    /// The form was dismissed, or could not be shown.
    Unanswered,
}

pub(super) fn is_possible(request: &Request) -> bool {
    let elicitation =
        request.client_capabilities().and_then(|capabilities| capabilities.elicitation);
    elicitation.is_some_and(|elicitation| elicitation.supports_form())
}

pub(super) fn takes_new_call(request: &Request) -> bool {
    request.protocol_version().is_some_and(|version| !version.has_initialize())
}

/// It has a field that must be filled in, since some clients accept an empty form by themselves.
fn form(plan: &Plan) -> ElicitRequestParams {
    let builder = ElicitationSchema::builder();
    let schema = match plan.phrase() {
        Some(phrase) => builder.required_string_with(FIELD, |field| {
            field.title(format!("To go ahead, type: {phrase}"))
        }),
        None => builder.required_bool_with(FIELD, |field| field.title("Go ahead")),
    };
    ElicitRequestParams::FormElicitationParams {
        meta: None,
        message: format!("Longreach needs your approval to:\n{}", plan.describe()),
        requested_schema: schema.build_unchecked(),
    }
}

fn judge(plan: &Plan, result: Option<ElicitResult>) -> Verdict {
    let Some(result) = result.filter(|result| result.action != ElicitationAction::Cancel) else {
        return Verdict::Unanswered;
    };
    let value = &result.content.unwrap_or_default()[FIELD];
    let agrees =
        plan.phrase().map_or(value == true, |phrase| value.as_str().map(str::trim) == Some(phrase));
    if agrees && result.action == ElicitationAction::Accept {
        Verdict::Approved
    } else {
        Verdict::Declined
    }
}

pub(super) async fn ask(plan: &Plan, request: &Request) -> Verdict {
    let question = ServerRequest::ElicitRequest(ElicitRequest::new(form(plan)));
    let sent = request.peer.send_cancellable_request(question, PeerRequestOptions::no_options());
    let Ok(sent) = sent.await else { return Verdict::Unanswered };
    let mut open = OpenForm { request, id: Some(sent.id.clone()) };
    let response = sent.await_response().await;
    open.id = None;
    match response {
        Ok(ClientResult::ElicitResult(result)) => judge(plan, Some(result)),
        _ => Verdict::Unanswered,
    }
}

/// Withdraws a form whose call is cancelled, or the user would approve what can no longer happen.
struct OpenForm<'a> {
    request: &'a Request,
    id: Option<RequestId>,
}

impl Drop for OpenForm<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.id.take() {
            let peer = self.request.peer.clone();
            let withdrawal = CancelledNotificationParam::new(Some(id), None);
            tokio::spawn(async move { peer.notify_cancelled(withdrawal).await.ok() });
        }
    }
}

/// The plans that wait for their call to be made again.
#[derive(Default)]
pub(super) struct Questions(Recent<Plan, 64>);

impl Questions {
    pub(super) fn pose(&mut self, plan: &Plan) -> InputRequiredResult {
        let question = InputRequest::Elicitation(ElicitRequest::new(form(plan)));
        InputRequiredResult::new(
            Some([(FIELD.into(), question)].into()),
            Some(self.0.add("", plan.clone())),
        )
    }

    /// An answer counts only for a question that was posed, and only once.
    pub(super) fn take_answer(&mut self, call: &CallToolRequestParams) -> Option<(Plan, Verdict)> {
        let plan = self.0.take(call.request_state.as_ref()?)?;
        let response = call.input_responses.as_ref().and_then(|responses| responses.get(FIELD));
        let verdict = judge(
            &plan,
            response.and_then(|response| serde_json::from_value(response.clone()).ok()),
        );
        Some((plan, verdict))
    }
}

/// Lets one plan go ahead, for as long as this lives.
pub(super) struct Grant(Option<(Grants, Plan)>);

impl Grant {
    pub(super) fn new(client: &Client, (plan, verdict): (Plan, Verdict)) -> Result<Self> {
        let grants = Grants::new(&client.options().directories);
        match verdict {
            Verdict::Approved => {
                grants.grant(plan.id(), Approval::Elicitation).map(|()| Self(Some((grants, plan))))
            }
            Verdict::Declined => Err(Error::new(Code::Refused, "the user has not approved it")
                .with_hint("do not try another way to the same end; ask the user what they want")),
            Verdict::Unanswered => Ok(Self(None)),
        }
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        self.0.as_ref().map(|(grants, plan)| grants.redeem(plan.id()));
    }
}
