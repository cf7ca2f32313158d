//! Starting an adapter, and through it a program.

use std::time::Duration;

use longreach_protocol::ops::StartJob;
use serde_json::{Value, json};

use super::adapter::Adapter;
use super::inspect::items;
use super::record::Wanted;
use super::session::Session;
use super::{Breakpoint, BreakpointState, DebugReport, Debugger, breakpoints};
use crate::rules::{Act, Operation, Payload};
use crate::site::Site;
use crate::{Code, Command, Effect, JobState, Place, Result};

/// What [`Debugger::launch`] starts.
#[derive(Clone, Debug, Default)]
pub struct Launch {
    /// The program's path and its arguments. A Python interpreter may come first.
    pub command: Vec<String>,
    /// The adapter's name. Otherwise it is chosen by the program.
    pub adapter: Option<String>,
    /// Further variables for the program.
    pub environment: Vec<(String, String)>,
    /// Set before it starts.
    pub breakpoints: Vec<Breakpoint>,
}

impl Debugger {
    /// Starts a program, and waits for at most `wait` until it stops or ends.
    pub async fn launch(&self, launch: &Launch, wait: Duration) -> Result<DebugReport> {
        let (client, adapter) =
            (&self.client, Adapter::choose(launch, &self.client.options().directories)?);
        let site = client.locate(&self.place).await?;
        let (request, program) = adapter.request(launch, site.location.path())?;
        let wanted = self.resolve(&site, &launch.breakpoints).await?;
        // The rules judge the program, and the user sees the conditions that run inside it.
        let mut shown = Command::new(&launch.command[0]).args(&launch.command[1..]);
        for (name, value) in &launch.environment {
            shown = shown.env(name, value);
        }
        for (number, condition) in
            wanted.iter().filter_map(|one| one.condition.as_ref()).enumerate()
        {
            shown = shown.env(format!("breakpoint_condition_{number}"), condition);
        }
        let payload = Payload::Command(Box::new(shown.invocation(&site)?));
        let start = async |site: Site| {
            if let Some(program) = program {
                self.check_file(&Place::join(&self.place, program)).await?;
            }
            self.start_adapter(&site, adapter.command(launch)).await?;
            let started = async {
                let mut session = Session::open(client, site.clone(), &self.name).await?;
                let breakpoints = self.handshake(&mut session, &adapter, request, wanted).await?;
                Result::<_>::Ok((session, breakpoints))
            };
            let (mut session, breakpoints) = match started.await {
                Ok(started) => started,
                Err(error) => {
                    let is_cleared = self.clear(&site).await.is_ok();
                    let effect = if is_cleared { Effect::NotApplied } else { Effect::Unknown };
                    return Err(error.with_effect(effect));
                }
            };
            let report =
                self.report(&mut session, wait).await.map_err(|error| error.after_changes(true))?;
            Ok(DebugReport { breakpoints, ..report })
        };
        client.govern(Act::on_job(Operation::Debug, site, &self.name).with(payload), start).await
    }

    async fn start_adapter(&self, site: &Site, command: Command) -> Result<()> {
        let command = command.job_name(&self.name).merge_output().grace(Duration::from_secs(1));
        let start = StartJob { invocation: command.invocation(site)?, job: command.job()? };
        let (job, _) = self.client.start_job_at(site.clone(), start).await.map_err(|error| {
            match error.code() {
                Code::AlreadyExists => error.with_hint(
                    "`debug stop` or `job remove` ends that one, and another name leaves it be",
                ),
                _ => error,
            }
        })?;
        let created = self.store(site).create((job.started.seconds, job.started.nanoseconds));
        if created.is_err() {
            self.clear(site).await?;
        }
        created
    }

    async fn handshake(
        &self,
        session: &mut Session,
        adapter: &Adapter,
        request: Value,
        wanted: Vec<Wanted>,
    ) -> Result<Vec<BreakpointState>> {
        let hello = json!({
            "clientID": "longreach", "adapterID": adapter.name, "pathFormat": "path",
            "linesStartAt1": true, "columnsStartAt1": true, "supportsVariableType": true,
        });
        let abilities = match session.request("initialize", hello).await {
            Err(_) if matches!(self.client.job(&session.id).await?.state, JobState::Ended(exit) if exit.status == 127) =>
            {
                return Err(adapter.missing());
            }
            abilities => abilities?,
        };
        let takes_conditions = abilities["supportsConditionalBreakpoints"] == true;
        session.store.update(|record| record.takes_conditions = takes_conditions)?;
        breakpoints::check_conditions(session, &wanted)?;
        // Some adapters answer this at once, and others only when all is configured.
        let launch = session.send("launch", request).await?;
        session.expect(|session| session.is_initialized || session.has_answer(launch)).await?;
        let is_answered = session.has_answer(launch);
        if is_answered {
            session.answer(launch).await?;
            session.expect(|session| session.is_initialized).await?;
        }
        let breakpoints = breakpoints::change(session, wanted, true).await?;
        let offered = items(&abilities["exceptionBreakpointFilters"]);
        let filters: Vec<_> = offered
            .iter()
            .filter(|filter| filter["default"] == true)
            .map(|filter| &filter["filter"])
            .collect();
        let has_done_request = abilities["supportsConfigurationDoneRequest"] == true;
        // Without that request, this one ends the configuration.
        if !offered.is_empty() || !has_done_request {
            session.send("setExceptionBreakpoints", json!({ "filters": filters })).await?;
        }
        let done = match has_done_request {
            true => Some(session.send("configurationDone", json!({})).await?),
            false => None,
        };
        if !is_answered {
            session.answer(launch).await?;
        }
        // An adapter that only starts the program now says here why it cannot.
        if let Some(done) = done {
            session
                .expect(|session| session.has_answer(done) || session.progress.has_ended)
                .await?;
            if session.has_answer(done) {
                session.answer(done).await?;
            }
        }
        Ok(breakpoints)
    }
}
