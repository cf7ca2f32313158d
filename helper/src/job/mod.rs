//! Jobs: commands whose keeper records them in a directory, where any later helper finds them.

mod input;
mod log;
mod store;
mod watch;

pub(crate) use log::LogWriter;
use longreach_protocol::ops::{
    JobFacts, JobScreen, JobStarted, JobState, Jobs, RemoveJob, Screen, Signal, StartJob, StopJob,
};
use longreach_protocol::{Code, Effect, Error, Result};
use store::Look;
pub(crate) use store::{JobDirectory, Record};

use crate::account::Account;
use crate::dispatch::{Context, Handle, Stream};
use crate::run::launch::Running;
use crate::run::orders::{Order, Progress};
use crate::run::{block_on, tree};

impl Handle for StartJob {
    fn handle(self, context: Context, _: Stream<Self>) -> Result<JobStarted> {
        let Self { invocation, job } = &self;
        let directory = JobDirectory::create(context.account, &job.name)?;
        let start = async {
            let (Running { mut ends, mut watch }, note) =
                Running::launch(invocation, context).await?;
            let streams = (ends.input.as_ref(), &ends.outputs);
            if let Err(error) =
                watch.hand_over(streams, (invocation, job, &directory), (Vec::new(), 0)).await
            {
                watch.end(&mut ends.outputs).await;
                return Err(error.after_changes(true));
            }
            if let Some(terminal) = ends.input.as_mut().filter(|_| !invocation.has_input) {
                terminal.type_end().await.ok();
            }
            Ok(note)
        };
        block_on(async {
            let note = start.await.inspect_err(|_| drop(directory.remove()))?;
            let look =
                directory.look().await.map_err(|error| error.with_effect(Effect::Applied))?;
            Ok(JobStarted { job: look.facts, note })
        })
    }
}

impl Handle for Jobs {
    fn handle(self, context: Context, stream: Stream<Self>) -> Result<()> {
        let mut output = stream.output.into_inner();
        block_on(async {
            if let Some(name) = &self.name {
                let look = JobDirectory::find(context.account, name)?.look().await?;
                return output.send(&Ok(look.facts)).await;
            }
            let mut jobs = Vec::new();
            for directory in JobDirectory::all(context.account) {
                context.cancellation.check()?;
                match directory.look().await {
                    // It is just being started or removed.
                    Err(error) if error.code == Code::NotFound => {}
                    look => jobs.push(look.map(|look| look.facts)),
                }
            }
            jobs.sort_by_key(|job| job.as_ref().ok().map(|job| job.started));
            for job in &jobs {
                output.send(job).await?;
            }
            Ok(())
        })
    }
}

impl Handle for JobScreen {
    fn handle(self, context: Context, _: Stream<Self>) -> Result<(JobFacts, Screen)> {
        let directory = JobDirectory::find(context.account, &self.name)?;
        block_on(async {
            let Look { facts, mut keeper, .. } = directory.look().await?;
            if !facts.has_terminal {
                return Err(Error::new(
                    Code::WrongKind,
                    "the job has no terminal, and so no screen",
                )
                .hint("read its log, or start it with --tty"));
            }
            let live = async { keeper.as_mut()?.ask::<Option<Screen>>(&Order::Screen).await? };
            let screen = live.await.or_else(|| directory.last_screen()).ok_or_else(|| {
                Error::new(Code::Lost, "the job's last screen was not recorded")
                    .hint("its log is still there")
            })?;
            Ok((facts, screen))
        })
    }
}

fn elsewhere() -> Error {
    Error::new(Code::Lost, "the job was started on another machine, which shares this home")
        .hint("reach it through the host in `ctl job status`; if that is gone, `ctl job remove --force` removes the record")
}

async fn stop(look: Look, signal: Signal, grace: Option<std::time::Duration>) -> Result<()> {
    let survivors = match (look.keeper, look.record.process(), &look.facts.state) {
        // A keeper that has nothing left may go without a word.
        (Some(mut keeper), ..) => keeper
            .ask::<Progress>(&Order::End { signal, grace })
            .await
            .map_or(0, |progress| progress.survivors),
        (_, Some(orphan), _) => {
            orphan.end_orphaned(signal, grace.unwrap_or(look.record.grace)).await
        }
        (_, _, JobState::Elsewhere(_)) => return Err(elsewhere()),
        _ => 0,
    };
    if survivors == 0 { Ok(()) } else { Err(tree::survived(survivors)) }
}

impl Handle for StopJob {
    fn handle(self, context: Context, _: Stream<Self>) -> Result<JobFacts> {
        let directory = JobDirectory::find(context.account, &self.name)?;
        block_on(async {
            stop(directory.look().await?, self.signal, self.grace).await?;
            Ok(directory.look().await.map_err(|error| error.with_effect(Effect::Applied))?.facts)
        })
    }
}

fn refuse_if_in_use(facts: &JobFacts) -> Result<()> {
    let what = match &facts.state {
        JobState::Elsewhere(_) => return Err(elsewhere()),
        state if state.is_running() => "is still running",
        _ if facts.has_leftovers => "has ended, but processes that it started are still running",
        _ => return Ok(()),
    };
    Err(Error::new(Code::Busy, format!("the job {} {what}", facts.name))
        .hint("end it with `ctl job stop`, or with `ctl job remove --force`"))
}

impl Handle for RemoveJob {
    fn handle(self, context: Context, _: Stream<Self>) -> Result<()> {
        let directory = JobDirectory::find(context.account, &self.name)?;
        block_on(async {
            match directory.look().await {
                Ok(look) if !self.force => refuse_if_in_use(&look.facts)?,
                Ok(look) if matches!(look.facts.state, JobState::Elsewhere(_)) => {}
                Ok(look) => stop(look, Signal::Term, None).await?,
                // A start that was cut short has left it, or its record is damaged.
                Err(error)
                    if error.code == Code::NotFound || self.force && error.code == Code::Io => {}
                Err(error) => return Err(error),
            }
            directory.remove().map_err(|error| error.with_effect(Effect::Partial))
        })
    }
}

/// Removes every job's record and log, unless one of them is in use.
pub(crate) fn erase(account: &Account) -> Result<()> {
    let all = JobDirectory::all(account);
    block_on(async {
        for directory in &all {
            match directory.look().await {
                Err(error) if error.code == Code::NotFound => {}
                look => refuse_if_in_use(&look?.facts)?,
            }
        }
        Ok(())
    })?;
    all.iter()
        .try_for_each(JobDirectory::remove)
        .map_err(|error| error.with_effect(Effect::Partial))?;
    JobDirectory::tidy(account);
    Ok(())
}
