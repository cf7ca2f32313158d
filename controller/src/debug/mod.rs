//! A debug adapter on the target. It runs as a job, so a session lasts from one call to the next.

mod adapter;
mod breakpoints;
mod framing;
mod inspect;
mod launch;
mod record;
mod session;

use std::time::Duration;

pub use breakpoints::{Breakpoint, BreakpointState};
pub use inspect::{Frame, Stack, Variable};
pub use launch::Launch;
use longreach_protocol::ops::{RemoveJob, check_job_name};
use record::Store;
use serde_json::json;
use session::Session;

use crate::rules::{Act, Operation, Pass, Payload};
use crate::site::Site;
use crate::{Client, Code, Place, Result};

/// How long an adapter gets to end its program by itself.
const FAREWELL: Duration = Duration::from_secs(2);

/// A session, from [`Client::debugger`]. It holds nothing open, and may be used by later programs too.
///
/// ```no_run
/// # use std::time::Duration;
/// # use longreach::{Breakpoint, Client, DebugState, Launch};
/// # async fn example() -> longreach::Result<()> {
/// let debugger = Client::new().debugger(&"vps:app".parse()?, "debug")?;
/// let breakpoint = Breakpoint { file: "vps:app/main.py".parse()?, line: 12, condition: None };
/// let launch = Launch { command: vec!["main.py".into()], breakpoints: vec![breakpoint], ..Default::default() };
/// if let DebugState::Stopped(_) = debugger.launch(&launch, Duration::from_secs(30)).await?.state {
///     println!("{}", debugger.evaluate("len(rows)", None).await?.value);
/// }
/// debugger.stop().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Debugger {
    client: Client,
    place: Place,
    name: String,
}

/// How a program is to go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Motion {
    /// Until the next breakpoint.
    Continue,
    /// To the next line.
    StepOver,
    /// Into a call on this line.
    StepInto,
    /// Out of this function.
    StepOut,
    /// Not at all: stop it where it is.
    Pause,
}

/// What has become of a program.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DebugReport {
    /// Where it stands.
    pub state: DebugState,
    /// What it has printed since the last report.
    pub output: Vec<u8>,
    /// How many bytes before that have not been kept.
    pub dropped: u64,
    /// Those that this call has set.
    pub breakpoints: Vec<BreakpointState>,
}

/// Where a program stands.
#[derive(Clone, Debug)]
pub enum DebugState {
    /// It has not stopped within the wait.
    Running,
    /// It waits to be looked at.
    Stopped(Box<Stop>),
    /// It has ended, with this status if the adapter names one. So has the session.
    Ended(Option<i64>),
}

/// Why and where a program has stopped.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stop {
    /// Such as `breakpoint`, `step` or `exception`.
    pub reason: String,
    /// What else the adapter says of it.
    pub description: String,
    /// The thread that has caused it.
    pub thread: i64,
    /// The innermost frame that has a source, or else the innermost.
    pub frame: Option<Frame>,
    /// The lines around it with their numbers, if the file can be read.
    pub source: Vec<(u64, Vec<u8>)>,
}

impl Client {
    /// The session `name` on the machine of `place`, which is also where it launches its program.
    pub fn debugger(&self, place: &Place, name: &str) -> Result<Debugger> {
        check_job_name(name)?;
        Ok(Debugger { client: self.clone(), place: place.clone(), name: name.into() })
    }
}

impl Debugger {
    /// Moves the program on, and waits for at most `wait` until it stops or ends.
    pub async fn resume(&self, motion: Motion, wait: Duration) -> Result<DebugReport> {
        let command = match motion {
            Motion::Continue => "continue",
            Motion::StepOver => "next",
            Motion::StepInto => "stepIn",
            Motion::StepOut => "stepOut",
            Motion::Pause => "pause",
        };
        self.steer(Payload::Remark(command.into()), async |session| {
            // A stop that nobody has been told of yet must not be passed.
            let told = session.store.read()?.progress;
            let is_known = told.halt.is_some() && told.resuming == session.progress.resuming;
            match (motion, session.halt()) {
                (Motion::Pause, Err(running)) if running.code() == Code::Busy => {
                    let thread = session.first_thread().await?;
                    session.request(command, json!({ "threadId": thread })).await?;
                }
                (Motion::StepOver | Motion::StepInto | Motion::StepOut, Err(running))
                    if running.code() == Code::Busy =>
                {
                    return Err(running);
                }
                (_, Ok(_)) if is_known && motion != Motion::Pause => {
                    let thread = session.thread().await?;
                    let number = session.send(command, json!({ "threadId": thread })).await?;
                    session.progress.resuming = Some(number);
                    session.store.update(|record| record.progress.resuming = Some(number))?;
                    if let Err(refusal) = session.answer(number).await
                        && !session.progress.has_ended
                    {
                        return Err(refusal);
                    }
                }
                _ => {}
            }
            self.report(session, wait).await.map_err(|error| error.after_changes(true))
        })
        .await
    }

    /// Waits for at most `wait` until the program has stopped or ended.
    pub async fn wait(&self, wait: Duration) -> Result<DebugReport> {
        let session = &mut self.look().await?;
        session.wait(wait, Session::is_at_rest).await?;
        if !session.progress.has_ended {
            return self.report(session, Duration::ZERO).await;
        }
        // Clearing the session ends whatever the program has left running.
        let act = Act::on_job(Operation::Debug, session.site.clone(), &self.name);
        self.client
            .govern(act.with(Payload::Remark("stop".into())), |_| {
                self.report(session, Duration::ZERO)
            })
            .await
    }

    /// Ends the program and its adapter with all their processes, and returns when they are gone.
    pub async fn stop(&self) -> Result<DebugReport> {
        self.steer(Payload::Remark("stop".into()), async |session| {
            let (output, dropped) = session.take_output()?;
            let state = DebugState::Ended(session.progress.exit_code);
            self.end(session).await?;
            Ok(DebugReport { state, output, dropped, breakpoints: Vec::new() })
        })
        .await
    }

    /// For requests that change nothing.
    async fn look(&self) -> Result<Session> {
        Session::open(
            &self.client,
            self.client.locate(&self.place).await?.with(Pass::PROBE),
            &self.name,
        )
        .await
    }

    async fn steer<T>(
        &self,
        payload: Payload,
        work: impl AsyncFnOnce(&mut Session) -> Result<T>,
    ) -> Result<T> {
        let act = Act::on_job(Operation::Debug, self.client.locate(&self.place).await?, &self.name)
            .with(payload);
        self.client
            .govern(act, |site| async {
                work(&mut Session::open(&self.client, site, &self.name).await?).await
            })
            .await
    }

    async fn report(&self, session: &mut Session, wait: Duration) -> Result<DebugReport> {
        session.wait(wait, Session::is_at_rest).await?;
        let state = match session.halt() {
            Ok(halt) => DebugState::Stopped(Box::new(self.describe(session, halt).await?)),
            Err(_) if session.progress.has_ended => {
                self.end(session).await?;
                DebugState::Ended(session.progress.exit_code)
            }
            Err(_) => DebugState::Running,
        };
        let (output, dropped) = session.take_output()?;
        Ok(DebugReport { state, output, dropped, breakpoints: Vec::new() })
    }

    async fn end(&self, session: &mut Session) -> Result<()> {
        let number = session.send("disconnect", json!({ "terminateDebuggee": true })).await?;
        session.wait(FAREWELL, |session| session.has_answer(number)).await?;
        self.clear(&session.site).await
    }

    /// Removes the adapter's job, whatever its processes say.
    async fn clear(&self, site: &Site) -> Result<()> {
        match site.call(RemoveJob { name: self.name.clone(), force: true }).await {
            Err(cause) if cause.code != Code::NotFound => return Err(site.error(cause)),
            _ => self.store(site).remove(),
        }
        Ok(())
    }

    fn store(&self, site: &Site) -> Store {
        Store::new(&self.client, site, &self.name)
    }
}
