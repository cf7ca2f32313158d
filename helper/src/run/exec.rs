//! A command whose caller waits for it.

use std::cell::Cell;
use std::collections::VecDeque;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use longreach_protocol::ops::{NewJob, Program, Run, RunInput, RunOutput, RunReply, Steer};
use longreach_protocol::{Effect, Error, Receiver, Result, Sender};

use super::ends::{self, Input, Printed};
use super::launch::Running;
use super::line::Line;
use super::orders::{Order, Progress};
use super::{after, block_on};
use crate::dispatch::{Context, Handle, Stream};
use crate::job::JobDirectory;

/// How much of the output from before a command became a job is in its log.
const BACKLOG: usize = 1 << 20;

/// A job would not get the rest of its input, so it waits for that, until this has passed without any.
const INPUT_STALL: Duration = Duration::from_secs(1);

/// A terminal's end of file is gone once it has been read, or its mode has changed.
const END_INTERVAL: Duration = Duration::from_millis(250);

impl Handle for Run {
    fn handle(self, context: Context, stream: Stream<Self>) -> Result<RunReply> {
        self.handover
            .iter()
            .try_for_each(|(_, job)| JobDirectory::check_free(context.account, &job.name))?;
        block_on(async {
            let (running, note) = Running::launch(&self.invocation, context).await?;
            let (input, output) = (stream.input, stream.output.into_inner());
            let mut exec = Exec {
                request: &self,
                context,
                input,
                output,
                running,
                backlog: VecDeque::new(),
                printed: 0,
            };
            let result = exec.attend(note).await;
            let Running { mut ends, watch } = exec.running;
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
                (Ok(None), _) => Ok(RunReply::Ended(watch.release(&ends.outputs).await)),
                (Err(error), _) => {
                    let is_job = error.effect == Effect::Applied;
                    if !is_job && !matches!(self.invocation.program, Program::LoginShell) {
                        watch.end(&mut ends.outputs).await;
                    }
                    Err(error.after_changes(true))
                }
            }
        })
    }
}

struct Exec<'a> {
    request: &'a Run,
    context: Context<'a>,
    input: Receiver<RunInput>,
    output: Sender<RunOutput>,
    running: Running,
    backlog: VecDeque<u8>,
    printed: u64,
}

impl Exec<'_> {
    /// Relays input and output until the command has ended, or returns the job that it has become.
    async fn attend(&mut self, note: Option<Error>) -> Result<Option<RunReply>> {
        self.output.send(&RunOutput::Started(self.running.watch.started.clone())).await?;
        if let Some(note) = note {
            self.output.send(&RunOutput::Note(note)).await?;
        }
        let Some((delay, job)) = &self.request.handover else {
            return self.relay(None).await.map(|_| None);
        };
        if self.relay(Some(*delay)).await? {
            return Ok(None);
        }
        // Not cancelled half-way, when both this and the keeper would take the pipes for their own.
        match self.hand_over(job).await {
            // Input that was being written has a piece missing now, so the command cannot go on.
            Err(cause)
                if cause.effect == Effect::NotApplied
                    && !self
                        .running
                        .ends
                        .input
                        .as_ref()
                        .is_some_and(|input| input.is_mid_write) =>
            {
                let message =
                    format!("it cannot become a job, and is waited for: {}", cause.message);
                self.output.send(&RunOutput::Note(Error { message, ..cause })).await?;
                self.relay(None).await.map(|_| None)
            }
            result => result.map(Some),
        }
    }

    /// Returns `true` when the command has ended, or `false` when it is due to become a job.
    async fn relay(&mut self, delay: Option<Duration>) -> Result<bool> {
        let Self {
            request,
            context,
            input,
            output,
            running: Running { ends, watch },
            backlog,
            printed,
        } = self;
        // What is typed has no end to wait for.
        let is_piped = request.invocation.has_input && request.invocation.terminal.is_none();
        let last_input = Cell::new(is_piped.then(Instant::now));
        let feed =
            feed(&mut ends.input, request.invocation.has_input.then_some(input), &last_input);
        let mut due = std::pin::pin!(async {
            after(delay).await;
            while last_input.get().is_some_and(|time| time.elapsed() < INPUT_STALL) {
                tokio::time::sleep(INPUT_STALL / 50).await;
            }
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
            () = context.cancellation.cancelled() => Err(Error::cancelled()),
            error = feed => Err(error),
            has_ended = forward => has_ended,
        }
    }

    async fn hand_over(&mut self, job: &NewJob) -> Result<RunReply> {
        let Running { ends, watch } = &mut self.running;
        let directory = JobDirectory::create(self.context.account, &job.name)?;
        let skipped = self.printed - self.backlog.len() as u64;
        let backlog = (std::mem::take(&mut self.backlog).into(), skipped);
        let result = watch.hand_over(
            (ends.input.as_ref(), &ends.outputs),
            (&self.request.invocation, job, &directory),
            backlog,
        );
        result.await.inspect_err(|_| drop(directory.remove()))?;
        let job = directory.look().await.map_err(|error| error.with_effect(Effect::Applied))?.facts;
        Ok(RunReply::Job {
            job,
            cursor: self.printed,
            input_bytes: ends.input.as_ref().map_or(0, |input| input.written),
        })
    }
}

/// Passes on input, and returns only if the stream fails. `last_input` is `None` unless more is owed.
async fn feed(
    end: &mut Option<Input>,
    mut messages: Option<&mut Receiver<RunInput>>,
    last_input: &Cell<Option<Instant>>,
) -> Error {
    while let (Some(messages), Some(open)) = (&mut messages, &mut *end) {
        match messages.recv().await {
            Ok(Some(RunInput::Bytes(bytes))) => match open.write(&bytes).await {
                Ok(()) => last_input.update(|time| time.map(|_| Instant::now())),
                // Nobody reads it. Taking no more stops the sender.
                Err(_) => return std::future::pending().await,
            },
            Ok(Some(RunInput::Resize(size))) => ends::resize(open.as_fd(), size),
            Ok(Some(RunInput::End)) => break,
            Ok(None) => return Error::cancelled(),
            Err(error) => return error,
        }
    }
    last_input.set(None);
    end.take_if(|end| end.terminal_size().is_none());
    while let Some(terminal) = end {
        terminal.type_end().await.ok();
        tokio::time::sleep(END_INTERVAL).await;
    }
    std::future::pending().await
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
