//! Running a command and waiting for it.

mod command;
mod input;

pub use command::Command;
pub use input::ChildInput;
use longreach_protocol::ops::{Exit, Run, RunOutput, RunReply, Signal, Started, Steer};
use longreach_protocol::{self as protocol, Call, Receiver, Reply};

use crate::rules::{Act, Clearance, Operation, Payload};
use crate::site::Site;
use crate::{Client, Code, Effect, Error, Job, JobId, Place, Result};

/// The most that [`Client::output`] gathers.
const MAX_OUTPUT: usize = 64 << 20;

/// A running command. Dropping it ends all its processes.
pub struct Child {
    /// Its input, if [`Command::open_input`] asked for that. Take it to write while output is read.
    pub input: Option<ChildInput>,
    site: Site,
    clearance: Option<Box<Clearance>>,
    /// What it may become.
    job: Option<JobId>,
    output: Receiver<RunOutput>,
    reply: Reply<Run>,
    started: Option<Started>,
    ending: Option<Result<Ending>>,
}

/// Something from a running command.
#[derive(Debug)]
pub enum Event {
    /// A piece of its stdout, or of its terminal's output.
    Stdout(Vec<u8>),
    /// A piece of its stderr.
    Stderr(Vec<u8>),
    /// Something that did not stop it.
    Note(Error),
}

/// How the wait for a command has ended.
#[derive(Clone, Debug)]
pub enum Ending {
    /// The command has ended.
    Exited(Exit),
    /// It has outlasted [`Command::job_after`].
    Job {
        /// What it has become.
        job: Box<Job>,
        /// Where in its log the output goes on.
        cursor: u64,
        /// If its input is still open, how many bytes of that it has been given.
        input_bytes: u64,
    },
}

impl Ending {
    /// Whether the command ended by itself, with status 0.
    pub fn success(&self) -> bool {
        matches!(self, Self::Exited(exit) if exit.success())
    }
}

/// The answer of [`Client::output`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output {
    /// How it ended.
    pub ending: Ending,
    /// All that it wrote to stdout.
    pub stdout: Vec<u8>,
    /// All that it wrote to stderr.
    pub stderr: Vec<u8>,
    /// What did not stop it.
    pub notes: Vec<Error>,
}

/// Signals a command, even while its input and its output are held up. Once it has ended, this does nothing.
#[derive(Clone)]
pub struct ChildHandle {
    site: Site,
    started: Started,
}

impl Client {
    /// Starts `command` in the directory `place`. It does not wait for the target, so a missing
    /// program is only reported by the [`Child`].
    ///
    /// ```
    /// # use longreach::{Client, Command, Event};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> longreach::Result<()> {
    /// let mut child = Client::new().spawn(&".".parse()?, &Command::new("sort").open_input()).await?;
    /// child.input.take().unwrap().write(b"b\na\n").await?;
    /// assert!(matches!(child.next().await?, Some(Event::Stdout(sorted)) if sorted == b"a\nb\n"));
    /// assert!(child.wait().await?.success());
    /// # Ok(()) }
    /// ```
    pub async fn spawn(&self, place: &Place, command: &Command) -> Result<Child> {
        let site = self.locate(place).await?;
        let payload = Payload::Command(Box::new(command.invocation(&site)?));
        let clearance = self.clear(Act::new(Operation::Exec, [site]).with(payload)).await?;
        match async { Child::start(clearance.site(self).await?, command).await }.await {
            Ok(child) => Ok(Child { clearance: Some(Box::new(clearance)), ..child }),
            Err(error) => clearance.finish(Err(error)),
        }
    }

    /// Runs `command` in the directory `place`, and gathers up to 64 MiB of its output. Whatever
    /// its status, that is no error.
    ///
    /// ```
    /// # use longreach::{Client, Command, Ending};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> longreach::Result<()> {
    /// let command = Command::new("sh").args(["-c", "echo $NAME; exit 3"]).env("NAME", "a b");
    /// let output = Client::new().output(&".".parse()?, &command).await?;
    /// assert_eq!(output.stdout, b"a b\n");
    /// assert!(matches!(output.ending, Ending::Exited(exit) if exit.status == 3));
    /// # Ok(()) }
    /// ```
    pub async fn output(&self, place: &Place, command: &Command) -> Result<Output> {
        self.spawn(place, command).await?.wait_with_output().await
    }
}

impl Child {
    pub(crate) async fn start(site: Site, command: &Command) -> Result<Self> {
        let invocation = command.invocation(&site)?;
        let handover =
            command.job_after.map(|wait| command.job().map(|job| (wait, job))).transpose()?;
        let (has_input, job) =
            (invocation.has_input, handover.as_ref().map(|(_, job)| JobId::at(&site, &job.name)));
        let Call { input, output, reply } = site.open(Run { invocation, handover }).await?;
        let input = has_input.then(|| ChildInput(Some(input)));
        Ok(Self { input, site, clearance: None, job, output, reply, started: None, ending: None })
    }

    /// Waits until the command has started. Cancel-safe.
    pub async fn handle(&mut self) -> Result<ChildHandle> {
        if self.started.is_none() && self.ending.is_none() {
            match self.receive().await? {
                Some(RunOutput::Started(started)) => self.started = Some(started),
                _ => self.ending = Some(Err(self.out_of_turn())),
            }
        }
        match (&self.started, &self.ending) {
            (Some(started), _) => {
                Ok(ChildHandle { site: self.site.clone(), started: started.clone() })
            }
            (None, Some(Err(error))) => Err(error.clone()),
            (None, _) => Err(self.out_of_turn()),
        }
    }

    /// The next event, or `None` when there are no more. A command whose output is not taken is
    /// held up after a few megabytes. Cancel-safe.
    pub async fn next(&mut self) -> Result<Option<Event>> {
        if self.started.is_none() {
            self.handle().await?;
        }
        Ok(match self.receive().await? {
            Some(RunOutput::Stdout(bytes)) => Some(Event::Stdout(bytes.into_vec())),
            Some(RunOutput::Stderr(bytes)) => Some(Event::Stderr(bytes.into_vec())),
            Some(RunOutput::Note(note)) => Some(Event::Note(self.site.error(note))),
            Some(RunOutput::Started(_)) => return Err(self.out_of_turn()),
            None => None,
        })
    }

    /// Ends its input, unless that has been taken, and waits. Output that is left is thrown away.
    pub async fn wait(&mut self) -> Result<Ending> {
        self.input = None;
        while self.next().await?.is_some() {}
        self.ending.clone().expect("set before the events run out")
    }

    /// Like [`Child::wait`], but gathers the rest of the output. Past 64 MiB the command is ended.
    pub async fn wait_with_output(mut self) -> Result<Output> {
        self.input = None;
        let (mut stdout, mut stderr, mut notes) = (Vec::new(), Vec::new(), Vec::new());
        while let Some(event) = self.next().await? {
            match event {
                Event::Stdout(bytes) => stdout.extend(bytes),
                Event::Stderr(bytes) => stderr.extend(bytes),
                Event::Note(note) => notes.push(note),
            }
            if stdout.len() + stderr.len() > MAX_OUTPUT || notes.len() > 16 {
                return Err(Error::new(
                    Code::TooLarge,
                    "the command printed over 64 MiB, and was ended",
                )
                .at(&self.site.location)
                .with_effect(Effect::Partial)
                .with_hint("take its output piece by piece, with `spawn`"));
            }
        }
        Ok(Output { ending: self.wait().await?, stdout, stderr, notes })
    }

    async fn receive(&mut self) -> Result<Option<RunOutput>> {
        if self.ending.is_none() {
            let reply = match self.output.recv().await {
                Ok(Some(output)) => return Ok(Some(output)),
                Ok(None) => self.reply.wait().await,
                Err(error) => Err(error.with_effect(Effect::Unknown)),
            };
            self.ending =
                Some(reply.map_err(|cause| self.explain(cause)).map(|reply| match reply {
                    RunReply::Ended(exit) => Ending::Exited(exit),
                    RunReply::Job { job, cursor, input_bytes } => Ending::Job {
                        job: Box::new(Job::new(job, &self.site)),
                        cursor,
                        input_bytes,
                    },
                }));
            if let Some((clearance, ending)) = self.clearance.as_ref().zip(self.ending.clone()) {
                clearance.finish(ending).ok();
            }
        }
        self.ending.clone().transpose().map(|_| None)
    }

    fn explain(&self, cause: protocol::Error) -> Error {
        let error = self.site.error(cause);
        match (error.code(), &self.job) {
            (Code::ConnectionLost, Some(job)) => error
                .with_hint(format!("the target ends the command, unless it has just become {job}")),
            (Code::ConnectionLost, None) => error
                .with_hint("the target ends the command; what must outlast a connection is a job"),
            _ => error,
        }
    }

    fn out_of_turn(&self) -> Error {
        self.site
            .error(protocol::Error::protocol("a message out of turn").with_effect(Effect::Unknown))
    }
}

impl ChildHandle {
    /// The command's PID.
    pub fn pid(&self) -> u32 {
        self.started.pid
    }

    /// As in [`Process::identity`](crate::Process::identity). `None` on a target without `/proc`.
    pub fn identity(&self) -> Option<&str> {
        self.started.identity.as_deref()
    }

    /// Signals the command's process group.
    pub async fn signal(&self, signal: Signal) -> Result<()> {
        self.steer(signal, false).await
    }

    /// Signals all its processes, kills those that are left after its [grace](Command::grace), and
    /// returns when they are gone.
    pub async fn end(&self, signal: Signal) -> Result<()> {
        self.steer(signal, true).await
    }

    async fn steer(&self, signal: Signal, ends: bool) -> Result<()> {
        let steer = Steer { keeper: self.started.keeper.clone(), signal, ends };
        self.site.call(steer).await.map_err(|cause| self.site.error(cause))
    }
}
