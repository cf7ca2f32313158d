//! Starting a command under a keeper, and following it to its end or until it is a job.

use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, SystemTime};

use longreach_protocol::ops::{Exit, Invocation, NewJob, Program, Signal, Started};
use longreach_protocol::{ByteString, Code, Effect, Error, Result};
use tokio::time::Instant;

use super::ends::{Ends, Input, Outputs, Printed};
use super::environment::{self, Variables};
use super::line::Line;
use super::orders::{Adoption, Launch, Report, Verdict};
use super::tree;
use crate::account::Account;
use crate::dispatch::Context;
use crate::job::{JobDirectory, Record};
use crate::platform;

/// A command that has started. Dropping it ends all its processes.
pub(crate) struct Running {
    pub(crate) ends: Ends,
    pub(crate) watch: Watch,
}

/// The keeper's side of a [`Running`] command.
pub(crate) struct Watch {
    pub(super) started: Started,
    time: SystemTime,
    keeper: Line,
    grace: Duration,
    exit: Option<(Exit, Instant)>,
}

impl Running {
    /// Also returns a note, if the login environment was wanted and could not be had.
    pub(crate) async fn launch(
        invocation: &Invocation,
        context: Context<'_>,
    ) -> Result<(Self, Option<Error>)> {
        let Context { account, cancellation, .. } = context;
        // A login shell reads its start-up files itself.
        let (variables, note) =
            match invocation.login && !matches!(invocation.program, Program::LoginShell) {
                true => tokio::select! {
                    found = account.login.get(account) => found,
                    () = cancellation.cancelled() => return Err(Error::cancelled()),
                },
                false => (environment::session(), None),
            };
        cancellation.check()?;
        Ok((Self::start(invocation, variables, account).await?, note))
    }

    pub(super) async fn start(
        invocation: &Invocation,
        variables: Variables,
        account: &Account,
    ) -> Result<Self> {
        // `ctl` exits after its one local command, and has no use for a spare.
        let keeper = account.keepers.take(&account.keeper_program()?, !account.is_local());
        let mut keeper = keeper
            .and_then(Line::inherited)
            .map_err(|error| Error::io("start a process", error))?;
        let what = if invocation.terminal.is_some() { "open a terminal" } else { "open pipes" };
        let (ends, theirs) = Ends::open(invocation).map_err(|error| Error::io(what, error))?;
        let launch =
            plan(invocation, variables, ends.input.as_ref().and_then(Input::terminal_path))?;
        let sent = keeper.send(&launch, &theirs.each_ref().map(AsFd::as_fd)).await;
        sent.map_err(|error| Error::io("reach the command's keeper", error))?;
        drop(theirs);
        match keeper.recv().await {
            Some(Report::Started(started)) => {
                let watch = Watch {
                    started,
                    time: SystemTime::now(),
                    keeper,
                    grace: launch.grace,
                    exit: None,
                };
                Ok(Self { ends, watch })
            }
            Some(Report::Failed(error)) => Err(error),
            _ => Err(keeper_lost()),
        }
    }
}

fn keeper_lost() -> Error {
    Error::new(Code::Lost, "the process that watched over the command was killed")
        .with_effect(Effect::Unknown)
        .hint("the machine may have run out of memory; look at what the command has done")
}

fn plan(
    invocation: &Invocation,
    mut variables: Variables,
    terminal: Option<ByteString>,
) -> Result<Launch> {
    let word = |text: &str| ByteString::from(text.as_bytes());
    let (program, arguments) = match &invocation.program {
        Program::Arguments(arguments) => {
            let program = arguments.first().ok_or_else(|| Error::protocol("an empty command"))?;
            (program.clone(), arguments.clone())
        }
        Program::Script(script) => {
            let shell = ByteString::from(environment::shell());
            // At level 0, bash takes itself for sshd's own child and reads .bashrc every time.
            variables.insert(word("SHLVL"), word("1"));
            (shell.clone(), vec![shell, word("-c"), script.clone()])
        }
        Program::LoginShell => {
            let shell = environment::shell();
            let name = [b"-", shell.file_name().unwrap_or_default().as_bytes()].concat();
            (shell.into(), vec![name.into()])
        }
    };
    if invocation.terminal.is_some() {
        variables.insert(word("TERM"), word("xterm-256color"));
    }
    // With `..` in it, it may not be where the command is. A shell then works it out anew.
    let directory = invocation.directory.as_path();
    match directory.iter().any(|name| name == "..") {
        true => variables.remove(&word("PWD")),
        false => variables.insert(word("PWD"), invocation.directory.clone()),
    };
    variables.extend(invocation.variables.iter().cloned());
    Ok(Launch {
        program,
        arguments,
        directory: invocation.directory.clone(),
        variables: variables.into_iter().collect(),
        terminal,
        hangs_up: matches!(invocation.program, Program::LoginShell),
        descriptor_limit: platform::inherited_descriptor_limit(),
        timeout: invocation.timeout,
        grace: invocation.grace,
    })
}

impl Watch {
    /// The command's next output, or `None` once it has ended and all of that is out. Cancel-safe.
    pub(super) async fn next(&mut self, outputs: &mut Outputs) -> Result<Option<Printed>> {
        let time = match &self.exit {
            Some((_, time)) => *time,
            None => tokio::select! {
                biased;
                report = self.keeper.recv() => match report {
                    Some(Report::Ended(exit)) => self.exit.insert((exit, Instant::now())).1,
                    Some(Report::Failed(error)) => return Err(error),
                    _ => return Err(keeper_lost()),
                },
                Some(printed) = outputs.next() => return Ok(Some(printed)),
            },
        };
        Ok(outputs.drain(time).await)
    }

    pub(super) fn exit(&self) -> Option<&Exit> {
        self.exit.as_ref().map(|(exit, _)| exit)
    }

    /// After [`Self::next`] has returned `None`. What the command left running stays.
    pub(super) async fn release(mut self, outputs: &Outputs) -> Exit {
        self.keeper
            .send(&Verdict::Release, &outputs.open_descriptors().collect::<Vec<_>>())
            .await
            .ok();
        self.exit.expect("the output is drained only after the exit").0
    }

    /// Ends all the command's processes, whether or not their keeper is there, and waits for that.
    pub(crate) async fn end(mut self, outputs: &mut Outputs) {
        self.keeper.fall_silent().await;
        // Nothing should block or die on a pipe while it cleans up.
        let discard = async {
            outputs.discard().await;
            std::future::pending().await
        };
        let end = async {
            while self.keeper.recv::<Report>().await.is_some() {}
            if let Some(orphan) =
                tree::Member::find(self.started.pid, self.started.identity.as_deref())
            {
                orphan.end_orphaned(Signal::Term, self.grace).await;
            }
        };
        tokio::select! { () = discard => {}, () = end => {} }
    }

    /// Makes the command the job in `directory`, whose log begins with `backlog`, after `skipped` bytes.
    pub(crate) async fn hand_over(
        &mut self,
        (input, outputs): (Option<&Input>, &Outputs),
        (invocation, job, directory): (&Invocation, &NewJob, &JobDirectory),
        (backlog, skipped): (Vec<u8>, u64),
    ) -> Result<()> {
        directory.save(&Record::new(invocation, &self.started, self.time))?;
        let mut descriptors: Vec<_> = outputs.open_descriptors().collect();
        let adoption = Adoption {
            directory: directory.path().into(),
            log_limit: job.log_limit,
            terminal: input.and_then(Input::terminal_size),
            outputs: descriptors.len(),
            backlog: backlog.into(),
            skipped,
        };
        descriptors.extend(input.map(AsFd::as_fd));
        self.keeper
            .send(&Verdict::Adopt(adoption), &descriptors)
            .await
            .map_err(|_| keeper_lost())?;
        // It may have ended just now, and is then a job that has.
        while !matches!(self.keeper.recv().await.ok_or_else(keeper_lost)?, Report::Adopted) {}
        Ok(())
    }
}
