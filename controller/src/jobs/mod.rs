//! Commands that outlive the connection and the program that started them.

mod id;
mod input;
mod logs;

use std::ffi::OsString;
use std::time::Duration;

pub use id::JobId;
pub use input::JobInput;
pub use logs::{LogItem, LogOptions, Logs, WaitOptions, Waited};
use longreach_protocol::ops::{
    JobFacts, JobScreen, JobState, Jobs, Program, RemoveJob, Screen, Signal, StartJob, StopJob,
};
use longreach_protocol::{self as protocol, ByteString};

use crate::client::retrying;
use crate::feed::Feed;
use crate::rules::{Act, Operation, Payload};
use crate::site::Site;
use crate::{Client, Command, Effect, Error, Location, Place, Result, Timestamp};

/// A job, as it was when it was last looked at.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Job {
    /// What it is known by, on any machine that reaches its target.
    pub id: JobId,
    /// Where it stands.
    pub state: JobState,
    /// Its program and arguments. Empty for a script or a shell.
    pub arguments: Vec<OsString>,
    /// Its script, if it is one.
    pub script: Option<OsString>,
    /// The directory that it started in.
    pub directory: Location,
    /// Its command's PID.
    pub pid: u32,
    /// As in [`Process::identity`](crate::Process::identity). `None` on a target without `/proc`.
    pub identity: Option<String>,
    /// Whether it runs on a terminal.
    pub has_terminal: bool,
    /// When it started.
    pub started: Timestamp,
    /// When it ended, if that is known.
    pub ended: Option<Timestamp>,
    /// How many bytes it has printed, which is the cursor at the end of its log.
    pub output_bytes: u64,
    /// Whether its input is open.
    pub takes_input: bool,
    /// Whether it has ended, and processes that it started are still running.
    pub has_leftovers: bool,
}

impl Job {
    pub(crate) fn new(facts: JobFacts, site: &Site) -> Self {
        let text = |bytes: ByteString| bytes.as_path().into();
        let (arguments, script) = match facts.program {
            Program::Arguments(arguments) => (arguments.into_iter().map(text).collect(), None),
            Program::Script(script) => (Vec::new(), Some(text(script))),
            Program::LoginShell => (Vec::new(), None),
        };
        Self {
            id: JobId::at(site, &facts.name),
            state: facts.state,
            arguments,
            script,
            directory: site.location.relate(facts.directory.as_path()),
            pid: facts.pid,
            identity: facts.identity,
            has_terminal: facts.has_terminal,
            started: facts.started,
            ended: facts.ended,
            output_bytes: facts.output_bytes,
            takes_input: facts.takes_input,
            has_leftovers: facts.has_leftovers,
        }
    }
}

impl Client {
    /// Starts `command` as a job in the directory `place`. Also returns a note, if there is one.
    ///
    /// ```
    /// # use longreach::{Client, Command, Signal, WaitOptions};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> longreach::Result<()> {
    /// let (client, server) = (Client::new(), Command::script("echo listening on 8080; sleep 600"));
    /// let (job, _note) = client.start_job(&".".parse()?, &server).await?;
    ///
    /// let ready = WaitOptions { until: Some("listening on".into()), ..Default::default() };
    /// assert_eq!(client.wait_for_job(&job.id, &ready).await?.matched.unwrap(), b"listening on 8080");
    /// assert!(!client.stop_job(&job.id, Signal::Term, None).await?.state.is_running());
    /// client.remove_job(&job.id, false).await?;
    /// # Ok(()) }
    /// ```
    pub async fn start_job(
        &self,
        place: &Place,
        command: &Command,
    ) -> Result<(Job, Option<Error>)> {
        let (job, site) = (command.job()?, self.locate(place).await?);
        let invocation = command.clone().merge_output().invocation(&site)?;
        let payload = Payload::Command(Box::new(invocation.clone()));
        let act = Act::on_job(Operation::JobStart, site, &job.name).with(payload);
        self.govern(act, |site| self.start_job_at(site, StartJob { invocation, job })).await
    }

    pub(crate) async fn start_job_at(
        &self,
        site: Site,
        start: StartJob,
    ) -> Result<(Job, Option<Error>)> {
        let id = JobId::at(&site, &start.job.name);
        let cause = match self.call_and_settle(&site, start).await {
            Ok(started) => {
                return Ok((
                    Job::new(started.job, &site),
                    started.note.map(|note| site.error(note)),
                ));
            }
            Err(cause) => site.error(cause),
        };
        let unsure = |cause: Error| {
            cause
                .with_effect(Effect::Unknown)
                .with_hint(format!("`ctl job status {id}` says whether it has started"))
        };
        match cause.effect() {
            Effect::Applied => self.job(&id).await.map(|job| (job, None)).map_err(unsure),
            Effect::Unknown => Err(unsure(cause)),
            _ => Err(cause),
        }
    }

    /// The account's jobs on the machine of `place`, oldest first, with an error for each that
    /// cannot be looked at.
    pub async fn jobs(&self, place: &Place) -> Result<Vec<Result<Job>>> {
        self.find_jobs(place, None).await
    }

    /// One job, as it is now.
    pub async fn job(&self, id: &JobId) -> Result<Job> {
        let found = self.find_jobs(&id.machine(), Some(id.name())).await?.pop();
        found.unwrap_or_else(|| Err(protocol::Error::protocol("no job").into()))
    }

    async fn find_jobs(&self, place: &Place, name: Option<&str>) -> Result<Vec<Result<Job>>> {
        retrying(|| async {
            let (site, mut found) = (self.locate(place).await?, Vec::new());
            let mut feed =
                Feed::open(vec![site.clone()], Jobs { name: name.map(Into::into) }).await?;
            while let Some(facts) = feed.gather(found.len()).await? {
                found.push(
                    facts.map(|facts| Job::new(facts, &site)).map_err(|cause| site.error(cause)),
                );
            }
            Ok(found)
        })
        .await
    }

    /// What the terminal of a job shows, or showed last.
    pub async fn job_screen(&self, id: &JobId) -> Result<(Job, Screen)> {
        retrying(|| async {
            let site = self.locate(&id.machine()).await?;
            let answer = site.call(JobScreen { name: id.name().into() }).await;
            answer
                .map(|(facts, screen)| (Job::new(facts, &site), screen))
                .map_err(|cause| site.error(cause))
        })
        .await
    }

    /// Sends `signal` to all of a job's processes, kills those that are left after `grace` or else
    /// its own, and returns when they are gone.
    pub async fn stop_job(
        &self,
        id: &JobId,
        signal: Signal,
        grace: Option<Duration>,
    ) -> Result<Job> {
        let stop = |site: Site| async move {
            let facts = site.call(StopJob { name: id.name().into(), signal, grace }).await;
            facts.map(|facts| Job::new(facts, &site)).map_err(|cause| site.error(cause))
        };
        self.govern(self.act_on(id, Operation::JobStop).await?, stop).await
    }

    /// Removes a job's record and log. One that still has processes is refused as
    /// [`Code::Busy`](crate::Code::Busy), unless `force` stops them first. Returns its id in
    /// the canonical form.
    pub async fn remove_job(&self, id: &JobId, force: bool) -> Result<JobId> {
        let remove = |site: Site| async move {
            let removed = site.call(RemoveJob { name: id.name().into(), force }).await;
            removed.map(|()| JobId::at(&site, id.name())).map_err(|cause| site.error(cause))
        };
        self.govern(self.act_on(id, Operation::JobRemove).await?, remove).await
    }

    async fn act_on(&self, id: &JobId, operation: Operation) -> Result<Act> {
        Ok(Act::on_job(operation, self.locate(&id.machine()).await?, id.name()))
    }
}
