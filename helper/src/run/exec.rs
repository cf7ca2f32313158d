//! A command whose caller waits for it.

use std::collections::VecDeque;
use std::os::fd::AsFd;

use longreach_protocol::ops::{
    Invocation, NewJob, Program, Run, RunInput, RunOutput, RunReply, Steer,
};
use longreach_protocol::{Effect, Error, Receiver, Result, Sender};
use tokio::sync::watch;

use super::ends::{self, Input, Printed};
use super::launch::Running;
use super::line::Line;
use super::orders::{Order, Progress};
use super::{after, block_on};
use crate::dispatch::{Context, Handle, Stream};
use crate::job::JobDirectory;

/// How much of the output from before a command became a job is in its log.
const BACKLOG: usize = 1 << 20;

impl Handle for Run {
    fn handle(self, context: Context, stream: Stream<Self>) -> Result<RunReply> {
        block_on(async {
            let (mut input, mut output) = (stream.input, stream.output.into_inner());
            let (running, note) = Running::launch(&self.invocation, context).await?;
            let mut exec = Exec { running, backlog: VecDeque::new(), printed: 0 };
            let result = tokio::select! {
                biased;
                () = context.cancellation.cancelled() => Err(Error::cancelled()),
                result = exec.attend(&self, note, context, &mut input, &mut output) => result,
            };
            let Running { mut ends, watch } = exec.running;
            let is_shell = matches!(self.invocation.program, Program::LoginShell);
            match (result, watch.exit().cloned()) {
                (Ok(Some(job)), _) => Ok(job),
                // On a terminal, Ctrl-C has come as a key, and has only reached the foreground.
                (Ok(None), Some(exit))
                    if self.invocation.terminal.is_some()
                        && exit.signal.as_deref() == Some("SIGINT") =>
                {
                    watch.end(&mut ends.outputs).await;
                    Ok(RunReply::Ended(exit))
                }
                (Ok(None), _) => Ok(RunReply::Ended(watch.release().await)),
                (Err(error), _) => {
                    if !is_shell {
                        watch.end(&mut ends.outputs).await;
                    }
                    Err(error.after_changes(true))
                }
            }
        })
    }
}

struct Exec {
    running: Running,
    backlog: VecDeque<u8>,
    printed: u64,
}

impl Exec {
    /// Relays input and output until the command has ended, or returns the job that it has become.
    async fn attend(
        &mut self,
        Run { invocation, handover }: &Run,
        note: Option<Error>,
        context: Context<'_>,
        input: &mut Receiver<RunInput>,
        output: &mut Sender<RunOutput>,
    ) -> Result<Option<RunReply>> {
        output.send(&RunOutput::Started(self.running.watch.started.clone())).await?;
        if let Some(note) = note {
            output.send(&RunOutput::Note(note)).await?;
        }
        if !invocation.has_input {
            end_input(&mut self.running.ends.input).await;
        }
        if let Some((delay, job)) = handover {
            if self.relay(Some(*delay), input, output).await? {
                return Ok(None);
            }
            match self.hand_over(invocation, job, context).await {
                Err(cause) if cause.effect == Effect::NotApplied => {
                    let message =
                        format!("it cannot become a job, and is waited for: {}", cause.message);
                    output.send(&RunOutput::Note(Error { message, ..cause })).await?;
                }
                result => return result.map(Some),
            }
        }
        self.relay(None, input, output).await.map(|_| None)
    }

    /// Returns `true` when the command has ended, or `false` when it is due to become a job.
    async fn relay(
        &mut self,
        delay: Option<std::time::Duration>,
        input: &mut Receiver<RunInput>,
        output: &mut Sender<RunOutput>,
    ) -> Result<bool> {
        let Self { running: Running { ends, watch }, backlog, printed } = self;
        let (flowing, mut is_flowing) = watch::channel(false);
        let feed = feed(&mut ends.input, input, &flowing);
        let mut due = std::pin::pin!(async {
            after(delay).await;
            // A job would never get the rest of its input.
            is_flowing.wait_for(|is_flowing| !is_flowing).await.map(drop).ok();
        });
        let forward = async {
            loop {
                let next = tokio::select! {
                    biased;
                    () = &mut due, if watch.exit().is_none() => match watch.exit() {
                        Some(_) => continue,
                        None => return Ok(false),
                    },
                    next = watch.next(&mut ends.outputs) => next?,
                };
                let Some(Printed { is_stderr, bytes }) = next else { return Ok(true) };
                *printed += bytes.len() as u64;
                if delay.is_some() {
                    backlog.drain(..(backlog.len() + bytes.len()).saturating_sub(BACKLOG));
                    backlog.extend(&bytes);
                }
                let wrap = if is_stderr { RunOutput::Stderr } else { RunOutput::Stdout };
                output.send(&wrap(bytes.into())).await?;
            }
        };
        tokio::select! {
            biased;
            error = feed => Err(error),
            has_ended = forward => has_ended,
        }
    }

    async fn hand_over(
        &mut self,
        invocation: &Invocation,
        job: &NewJob,
        context: Context<'_>,
    ) -> Result<RunReply> {
        let Running { ends, watch } = &mut self.running;
        let directory = JobDirectory::create(context.account, &job.name)?;
        let skipped = self.printed - self.backlog.len() as u64;
        let backlog = (std::mem::take(&mut self.backlog).into(), skipped);
        let result = watch.hand_over(
            (ends.input.as_ref(), &ends.outputs),
            (invocation, job, &directory),
            backlog,
        );
        result.await.inspect_err(|_| drop(directory.remove()))?;
        let job = directory.look().await.map_err(|error| error.with_effect(Effect::Applied))?.facts;
        Ok(RunReply::Job { job, cursor: self.printed })
    }
}

/// Passes on input for as long as the stream is open. `flowing` says whether more of it is owed.
async fn feed(
    end: &mut Option<Input>,
    messages: &mut Receiver<RunInput>,
    flowing: &watch::Sender<bool>,
) -> Error {
    let is_terminal = end.as_ref().is_some_and(|end| end.terminal_size().is_some());
    loop {
        match (messages.recv().await, &mut *end) {
            (Ok(Some(RunInput::Bytes(bytes))), Some(open)) => {
                flowing.send_replace(true);
                if open.write(&bytes).await.is_err() {
                    // Nobody reads it. Taking no more stops the sender.
                    flowing.send_replace(false);
                    return std::future::pending().await;
                }
                // What is typed has no end to wait for.
                flowing.send_replace(!is_terminal);
            }
            (Ok(Some(RunInput::Resize(size))), Some(open)) => ends::resize(open.as_fd(), size),
            (Ok(Some(RunInput::End)), _) => {
                end_input(end).await;
                flowing.send_replace(false);
            }
            (Ok(Some(_)), None) => {}
            (Ok(None), _) => return Error::cancelled(),
            (Err(error), _) => return error,
        }
    }
}

async fn end_input(end: &mut Option<Input>) {
    match end {
        Some(terminal) if terminal.terminal_size().is_some() => drop(terminal.type_end().await),
        _ => *end = None,
    }
}

impl Handle for Steer {
    fn handle(self, _: Context, _: Stream<Self>) -> Result<()> {
        let Self { keeper, signal, ends } = self;
        let order = if ends { Order::End { signal, grace: None } } else { Order::Signal(signal) };
        block_on(async {
            // Without its keeper, the command has ended.
            let line = Line::connect(&keeper)
                .await
                .map_err(|error| Error::io("reach the command", error))?;
            let Some(mut line) = line else { return Ok(()) };
            line.ask::<Progress>(&order).await;
            Ok(())
        })
    }
}
