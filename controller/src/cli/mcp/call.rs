//! One call of a tool, from its arguments to its answer.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use clap::{FromArgMatches, Subcommand};
use parking_lot::Mutex;
use rmcp::ErrorData;
use rmcp::model::{CallToolRequestParams, JsonObject, ProgressNotificationParam};
use tokio::time::Instant;

use super::asking::{self, Grant, Questions, Verdict};
use super::tools::{TOOLS, Tool};
use super::{Answer, Memory, Request, Transcript, reply, schema};
use crate::cli::Context;
use crate::cli::commands::Command;
use crate::cli::failure::{Failure, Role, bad_arguments};
use crate::cli::output::Output;
use crate::{Client, Code, Effect, Error, Progress, Result};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(500);

/// A plan that keeps changing is not asked about for ever.
const MAX_QUESTIONS: usize = 3;

type LatestProgress = Arc<Mutex<Option<Progress>>>;

pub(super) struct Session {
    client: Client,
    /// Without the global options, so that no argument can be `--yes`.
    commands: RefCell<clap::Command>,
    memory: Rc<RefCell<Memory>>,
    questions: RefCell<Questions>,
}

impl Session {
    pub(super) fn new(client: Client) -> Self {
        let mut commands =
            Command::augment_subcommands(clap::Command::new("ctl").no_binary_name(true));
        commands.build();
        Self {
            client,
            commands: commands.into(),
            memory: Rc::default(),
            questions: RefCell::default(),
        }
    }

    pub(super) fn tools(&self) -> Vec<rmcp::model::Tool> {
        TOOLS.iter().map(|tool| schema::describe(tool, &self.commands.borrow())).collect()
    }

    pub(super) async fn answer(&self, call: CallToolRequestParams, request: &Request) -> Answer {
        let progress = LatestProgress::default();
        tokio::select! {
            answer = self.run(call, request, &progress) => answer,
            never = report_progress(request, &progress) => never,
        }
    }

    /// Where approval is missing, it is asked for and the tool runs anew, to find its plan granted.
    async fn run(
        &self,
        call: CallToolRequestParams,
        request: &Request,
        progress: &LatestProgress,
    ) -> Answer {
        let unknown =
            || ErrorData::invalid_params(format!("there is no tool {:?}", call.name), None);
        let tool = TOOLS.iter().find(|tool| tool.name == call.name).ok_or_else(unknown)?;
        let mut answered = self.questions.borrow_mut().take_answer(&call);
        let (arguments, mut questions) = (call.arguments.unwrap_or_default(), 0);
        loop {
            let mut transcript = Transcript::new(self.memory.clone(), tool.facts);
            transcript.progress = progress.clone();
            let mut context = Context {
                client: self.client.clone(),
                output: Output::for_model(transcript),
                yes: false,
            };
            let (mut role, may_ask) =
                (Role::Reads, !matches!(answered, Some((_, Verdict::Unanswered))));
            let work = async {
                let _grant =
                    answered.take().map(|answer| Grant::new(&self.client, answer)).transpose()?;
                let command = self.parse(tool, &arguments)?;
                role = command.role();
                command.run(&mut context).await
            };
            let error = work.await.err().map(|failure| match failure {
                Failure::Command(error) => error,
                Failure::Output(error) => {
                    Error::new(Code::Internal, error.to_string()).with_effect(Effect::Unknown)
                }
            });
            let plan = error
                .as_ref()
                .filter(|error| error.code() == Code::ApprovalRequired)
                .and_then(Error::plan);
            questions += 1;
            match plan
                .filter(|_| may_ask && questions <= MAX_QUESTIONS && asking::is_possible(request))
            {
                Some(plan) if asking::takes_new_call(request) => {
                    return Ok(self.questions.borrow_mut().pose(plan).into());
                }
                Some(plan) => answered = Some((plan.clone(), asking::ask(plan, request).await)),
                None => {
                    let transcript = context.output.transcript().expect("it is for a model");
                    return Ok(reply::conclude(transcript, error, role).into());
                }
            }
        }
    }

    fn parse(&self, tool: &Tool, arguments: &JsonObject) -> Result<Command> {
        let commands = &mut *self.commands.borrow_mut();
        let words = schema::command_line(tool, commands, arguments)?;
        let parsed = commands.try_get_matches_from_mut(words);
        parsed
            .and_then(|mut matches| Command::from_arg_matches_mut(&mut matches))
            .map_err(|error| bad_arguments(&error).with_hint("see the tool's input schema"))
    }
}

/// A transfer reports its bytes, and any other call its seconds.
async fn report_progress(request: &Request, progress: &LatestProgress) -> Answer {
    let Some(token) = request.meta.get_progress_token() else {
        return std::future::pending().await;
    };
    let (start, mut reported) = (Instant::now(), 0.0);
    loop {
        tokio::time::sleep(PROGRESS_INTERVAL).await;
        let note = |amount| ProgressNotificationParam::new(token.clone(), amount);
        let note = match *progress.lock() {
            Some(Progress { done, total }) => {
                note(done as f64).with_total(total as f64).with_message("bytes")
            }
            None => note(start.elapsed().as_secs_f64()).with_message("seconds"),
        };
        // The protocol wants each to be greater than the last.
        if note.progress > reported {
            reported = note.progress;
            request.peer.notify_progress(note).await.ok();
        }
    }
}
