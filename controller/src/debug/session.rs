//! One call's conversation with an adapter: requests go to its job's input, and answers come from its log.

use std::collections::HashMap;
use std::time::Duration;

use longreach_protocol::ops::{JobInput, SendToJob};
use longreach_protocol::{CHUNK, Call};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::framing::{self, Piece};
use super::record::{Halt, Progress, Store, no_session};
use crate::site::Site;
use crate::{Client, Code, Effect, Error, JobId, LogItem, LogOptions, LogStart, Logs, Result};

/// Loading the symbols of a large program takes a while.
const PATIENCE: Duration = Duration::from_secs(60);

/// A longer wait could overflow the clock.
const FOREVER: Duration = Duration::from_secs(1 << 30);

/// Of the program's output, a call gives this much of the end.
const MAX_OUTPUT: usize = 1 << 20;

pub(super) struct Session {
    client: Client,
    pub(super) site: Site,
    pub(super) id: JobId,
    pub(super) store: Store,
    pub(super) progress: Progress,
    pub(super) is_initialized: bool,
    logs: Logs,
    input: Option<Call<SendToJob>>,
    /// What has come of the log, and how much of it has been used.
    unread: (Vec<u8>, usize),
    /// This call's requests, with the answers that have come.
    answers: HashMap<u64, Option<Value>>,
    output: Vec<u8>,
    dropped: u64,
}

impl Session {
    /// Takes in all that has happened since the last call. `site` must be ready for a change.
    pub(super) async fn open(client: &Client, site: Site, name: &str) -> Result<Self> {
        let id = JobId::at(&site, name);
        let store = Store::new(client, &site, name);
        let record = store.read()?;
        let options = LogOptions {
            start: LogStart::Cursor(record.progress.cursor),
            follow: true,
            timeout: None,
        };
        let (job, logs) = match tokio::try_join!(client.job(&id), client.job_logs(&id, options)) {
            Ok((job, logs)) if (job.started.seconds, job.started.nanoseconds) == record.started => {
                (job, logs)
            }
            Err(error) if !matches!(error.code(), Code::NotFound | Code::Stale) => {
                return Err(error);
            }
            _ => {
                store.remove();
                return Err(no_session());
            }
        };
        let (is_initialized, input, unread, answers, output, dropped) = Default::default();
        let mut session = Self {
            client: client.clone(),
            site,
            id,
            store,
            progress: record.progress,
            is_initialized,
            logs,
            input,
            unread,
            answers,
            output,
            dropped,
        };
        while session.logs.cursor() < job.output_bytes && session.read().await? {}
        session.progress.has_ended |= !job.state.is_running();
        Ok(session)
    }

    /// Returns the request's number, without waiting for its answer.
    pub(super) async fn send(&mut self, command: &str, arguments: Value) -> Result<u64> {
        let number = self.store.update(|record| {
            record.requests += 1;
            record.requests
        })?;
        let message = framing::encode(
            &json!({ "seq": number, "type": "request", "command": command, "arguments": arguments }),
        );
        if self.site.connection.has_ended() {
            (self.site, self.input) = (self.client.revive(&self.site).await?, None);
        }
        let input = match &mut self.input {
            Some(input) => input,
            None => {
                self.input.insert(self.site.open(SendToJob { name: self.id.name().into() }).await?)
            }
        };
        for chunk in message.chunks(CHUNK) {
            // The wait for its answer meets any failure.
            input.input.send(&JobInput::Bytes(chunk.into())).await.ok();
        }
        self.answers.insert(number, None);
        Ok(number)
    }

    pub(super) fn has_answer(&self, number: u64) -> bool {
        self.answers.get(&number).is_some_and(Option::is_some)
    }

    /// The body of the answer to a request.
    pub(super) async fn answer(&mut self, number: u64) -> Result<Value> {
        self.expect(|session| session.has_answer(number)).await?;
        let mut answer = self.answers.remove(&number).flatten().expect("it has come");
        if answer["success"] == true {
            return Ok(answer["body"].take());
        }
        Err(failed(refusal(&answer).trim()).with_hint("the message is the debug adapter's own"))
    }

    pub(super) async fn request(&mut self, command: &str, arguments: Value) -> Result<Value> {
        let number = self.send(command, arguments).await?;
        self.answer(number).await
    }

    /// Waits for something that the adapter owes.
    pub(super) async fn expect(&mut self, has_come: impl Fn(&Self) -> bool) -> Result<()> {
        let mut input = self.input.take();
        // An adapter that has ended takes no input either, but its log says more.
        let undelivered = async {
            if let Some(input) = &mut input
                && let Err(cause) = input.reply.wait().await
            {
                if cause.code == Code::InputClosed {
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
                return cause;
            }
            std::future::pending().await
        };
        let has_ended = tokio::select! {
            has_ended = self.wait(PATIENCE, &has_come) => has_ended?,
            cause = undelivered => return Err(self.site.error(cause).with_hint("`debug wait` says where the program stands")),
        };
        self.input = input;
        let error = match has_ended {
            _ if has_come(self) => return Ok(()),
            true => failed(&format!(
                "the debug adapter has ended: {:.1000}",
                String::from_utf8_lossy(&self.output[self.output.len().saturating_sub(1000)..])
                    .trim()
            )),
            false => Error::new(
                Code::TimedOut,
                format!("the debug adapter has not answered in {} s", PATIENCE.as_secs()),
            ),
        };
        Err(error.with_effect(Effect::Unknown).with_hint("`debug stop` ends the session"))
    }

    /// Reads until `is_done`, or for at most `limit`. Returns whether the adapter has ended first.
    pub(super) async fn wait(
        &mut self,
        limit: Duration,
        is_done: impl Fn(&Self) -> bool,
    ) -> Result<bool> {
        let deadline = Instant::now() + limit.min(FOREVER);
        while !is_done(self) && Instant::now() < deadline {
            if !timeout_at(deadline, self.read()).await.unwrap_or(Ok(true))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Takes in the next piece of the log. Returns `false` at its end.
    async fn read(&mut self) -> Result<bool> {
        let (mut unread, used) = std::mem::take(&mut self.unread);
        unread.drain(..used);
        self.unread.0 = unread;
        match self.logs.next().await? {
            Some(LogItem::Bytes(bytes)) => self.unread.0.extend(bytes),
            Some(LogItem::Dropped(length)) => {
                self.dropped = self
                    .dropped
                    .saturating_add(length + std::mem::take(&mut self.unread.0).len() as u64)
            }
            None => {
                self.progress.has_ended = true;
                return Ok(false);
            }
        }
        while let Some((piece, length)) = framing::decode(&self.unread.0[self.unread.1..]) {
            self.unread.1 += length;
            match piece {
                Piece::Message(message) => self.take(message),
                Piece::Other(bytes) => self.print(&bytes),
            }
        }
        self.progress.cursor =
            self.logs.cursor().saturating_sub((self.unread.0.len() - self.unread.1) as u64);
        Ok(true)
    }

    fn take(&mut self, message: Value) {
        let (body, progress) = (&message["body"], &mut self.progress);
        let text = |name: &str| body[name].as_str().unwrap_or_default();
        match message["event"].as_str() {
            Some("initialized") => self.is_initialized = true,
            Some("output") if ["stdout", "stderr", "important"].contains(&text("category")) => {
                self.print(text("output").as_bytes())
            }
            // A request's answer may come after the stop that it leads to.
            Some("stopped")
                if progress.halt.is_none()
                    || progress.resuming.is_some()
                    || body["threadCausedFocus"] == true =>
            {
                progress.resuming = None;
                let details: Vec<_> = [text("text"), text("description")]
                    .into_iter()
                    .filter(|detail| !detail.is_empty())
                    .collect();
                progress.halt = Some(Halt {
                    thread: body["threadId"].as_i64(),
                    reason: text("reason").into(),
                    description: details.join(": "),
                    frame: 0,
                });
            }
            // Another thread can go on by itself.
            Some("continued")
                if body["allThreadsContinued"] != false
                    || progress
                        .halt
                        .as_ref()
                        .and_then(|halt| halt.thread)
                        .is_none_or(|thread| body["threadId"] == thread) =>
            {
                (progress.halt, progress.resuming) = (None, None)
            }
            Some("exited") => progress.exit_code = body["exitCode"].as_i64(),
            Some("terminated") => progress.has_ended = true,
            Some(_) => {}
            None => {
                if progress.resuming.take_if(|number| message["request_seq"] == *number).is_some()
                    && message["success"] == true
                {
                    progress.halt = None;
                }
                if let Some(answer) =
                    message["request_seq"].as_u64().and_then(|number| self.answers.get_mut(&number))
                {
                    *answer = Some(message);
                }
            }
        }
    }

    fn print(&mut self, bytes: &[u8]) {
        self.output.extend_from_slice(bytes);
        if self.output.len() > 2 * MAX_OUTPUT {
            self.dropped = self
                .dropped
                .saturating_add(self.output.drain(..self.output.len() - MAX_OUTPUT).len() as u64);
        }
    }

    /// What the program has printed since this was last called, and how many bytes before that are
    /// missing. Only then does the next call start after it.
    pub(super) fn take_output(&mut self) -> Result<(Vec<u8>, u64)> {
        let saved = self.store.update(|record| {
            if record.progress.cursor <= self.progress.cursor {
                record.progress = self.progress.clone();
            }
        });
        saved.or_else(|error| if self.progress.has_ended { Ok(()) } else { Err(error) })?;
        Ok((std::mem::take(&mut self.output), std::mem::take(&mut self.dropped)))
    }

    pub(super) fn is_at_rest(&self) -> bool {
        self.progress.has_ended || self.progress.halt.is_some()
    }

    /// The thread that has stopped, or any where the adapter has named none.
    pub(super) async fn thread(&mut self) -> Result<i64> {
        match self.halt()?.thread {
            Some(thread) => Ok(thread),
            None => self.first_thread().await,
        }
    }

    pub(super) async fn first_thread(&mut self) -> Result<i64> {
        Ok(self.request("threads", json!({})).await?["threads"][0]["id"]
            .as_i64()
            .unwrap_or_default())
    }

    /// Where the program has stopped.
    pub(super) fn halt(&self) -> Result<Halt> {
        match &self.progress.halt {
            _ if self.progress.has_ended => Err(failed("the program has ended")
                .with_hint("`debug wait` says how, and clears the session")),
            Some(halt) => Ok(halt.clone()),
            None => Err(Error::new(Code::Busy, "the program is running")
                .with_hint("`debug pause` stops it, and `debug wait` waits for a breakpoint")),
        }
    }
}

/// Why a request has failed. In a structured error, `{name}` stands for one of its variables.
fn refusal(answer: &Value) -> String {
    let (body, error) = (&answer["body"], &answer["body"]["error"]);
    let why =
        [&error["format"], &answer["message"], &body["result"]].into_iter().find_map(Value::as_str);
    let mut pieces = why.unwrap_or("the adapter has refused").split('{');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let filled = piece.split_once('}').and_then(|(name, rest)| {
            Some([error["variables"][name].as_str().filter(|_| text.len() < MAX_OUTPUT)?, rest])
        });
        text.extend(filled.unwrap_or(["{", piece]));
    }
    text
}

pub(super) fn failed(why: &str) -> Error {
    Error::new(Code::Debugger, why)
}
