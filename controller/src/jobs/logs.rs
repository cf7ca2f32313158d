//! Following a job. A lost connection is made anew, and the watch goes on where it was.

use std::time::{Duration, Instant};

use longreach_protocol::ops::{LogOutput, LogStart, WatchJob};
use longreach_protocol::{self as protocol, ByteString};

use super::{Job, JobId};
use crate::client::{retrying, try_again};
use crate::feed::Feed;
use crate::{Client, Code, Error, Result, Timestamp};

/// For how long a watch tries to get its connection back.
const PATIENCE: Duration = Duration::from_secs(60);

/// Which part of a job's log to read.
#[derive(Clone, Copy, Debug, Default)]
pub struct LogOptions {
    /// Where to begin.
    pub start: LogStart,
    /// Go on until the job has ended.
    pub follow: bool,
    /// Stop following after this long.
    pub timeout: Option<Duration>,
}

/// What to wait for, besides the end of the job.
#[derive(Clone, Debug, Default)]
pub struct WaitOptions {
    /// Give up after this long. The job runs on.
    pub timeout: Option<Duration>,
    /// A regex for a line of its output, from which escape sequences are left out. The last line
    /// counts before it is complete, as a prompt never is.
    pub until: Option<String>,
    /// Where to begin looking for that line.
    pub start: LogStart,
}

/// A piece of a job's log.
#[derive(Debug, PartialEq, Eq)]
pub enum LogItem {
    /// What it printed, on stdout and stderr alike.
    Bytes(Vec<u8>),
    /// This many bytes are not in the log, for its limit or for a full disk.
    Dropped(u64),
}

/// Where a wait, or the reading of a log, has ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Waited {
    /// The job at that moment.
    pub job: Job,
    /// Where to go on from, with [`LogStart::Cursor`].
    pub cursor: u64,
    /// The line that [`WaitOptions::until`] matched.
    pub matched: Option<Vec<u8>>,
    /// How many bytes could not be searched for it, since they are not in the log.
    pub dropped: u64,
}

/// A job's output, piece by piece.
pub struct Logs {
    client: Client,
    id: JobId,
    request: WatchJob,
    since: Instant,
    feed: Feed<WatchJob>,
    started: Timestamp,
    cursor: u64,
}

impl Client {
    /// Starts to read a job's log.
    pub async fn job_logs(
        &self,
        id: &JobId,
        LogOptions { start, follow, timeout }: LogOptions,
    ) -> Result<Logs> {
        let name = id.name().into();
        self.watch(id, WatchJob { name, start, sends: true, follows: follow, timeout, until: None })
            .await
    }

    /// Waits until a job is no longer running, or for what `options` name. An error is never the
    /// job's failure: that is in its state.
    pub async fn wait_for_job(&self, id: &JobId, options: &WaitOptions) -> Result<Waited> {
        let (name, WaitOptions { timeout, until, start }) = (id.name().into(), options.clone());
        let request = WatchJob { name, start, sends: false, follows: true, timeout, until };
        self.watch(id, request).await?.finish().await
    }

    async fn watch(&self, id: &JobId, request: WatchJob) -> Result<Logs> {
        let (feed, started, cursor) =
            retrying(|| self.begin(id, request.clone())).await.map_err(unharmed)?;
        Ok(Logs {
            client: self.clone(),
            id: id.clone(),
            request,
            since: Instant::now(),
            feed,
            started,
            cursor,
        })
    }

    async fn begin(
        &self,
        id: &JobId,
        request: WatchJob,
    ) -> Result<(Feed<WatchJob>, Timestamp, u64)> {
        let mut feed = Feed::open(vec![self.locate(&id.machine()).await?], request).await?;
        match feed.next().await? {
            Some(LogOutput::Begin { started, cursor }) => Ok((feed, started, cursor)),
            _ => Err(feed.error(protocol::Error::protocol("a log without its beginning"))),
        }
    }
}

fn unharmed(error: Error) -> Error {
    match error.code() {
        Code::ConnectionLost | Code::Unreachable => error
            .with_hint("this says nothing of the job, which needs no connection; ask again later"),
        _ => error,
    }
}

impl Logs {
    /// The next piece, or `None` when there are no more. Not cancel-safe.
    pub async fn next(&mut self) -> Result<Option<LogItem>> {
        let (length, item) = loop {
            match self.feed.next().await {
                Ok(Some(LogOutput::Bytes(bytes))) => {
                    break (bytes.len() as u64, LogItem::Bytes(bytes.into_vec()));
                }
                Ok(Some(LogOutput::Dropped(length))) => break (length, LogItem::Dropped(length)),
                Ok(Some(LogOutput::Begin { .. })) => {
                    return Err(self.feed.error(protocol::Error::protocol("a second beginning")));
                }
                Ok(None) => return Ok(None),
                Err(lost) if lost.code() == Code::ConnectionLost => {
                    self.resume(lost).await.map_err(unharmed)?
                }
                Err(error) => return Err(error),
            }
        };
        self.cursor = self.cursor.saturating_add(length);
        Ok(Some(item))
    }

    /// The cursor after the pieces so far.
    pub fn cursor(&self) -> u64 {
        self.cursor
    }

    /// Passes over the pieces that are left, and says where they ended.
    pub async fn finish(mut self) -> Result<Waited> {
        while self.next().await?.is_some() {}
        let failed = || Error::new(Code::Cancelled, "reading the log has failed or been given up");
        let watched = self.feed.reply.ok_or_else(failed)?;
        Ok(Waited {
            job: Job::new(watched.job, &self.feed.sites[0]),
            cursor: watched.cursor,
            matched: watched.matched.map(ByteString::into_vec),
            dropped: watched.dropped,
        })
    }

    async fn resume(&mut self, lost: Error) -> Result<()> {
        let left =
            || self.request.timeout.map(|timeout| timeout.saturating_sub(self.since.elapsed()));
        let begin = || {
            let request = WatchJob {
                start: LogStart::Cursor(self.cursor),
                timeout: left(),
                ..self.request.clone()
            };
            self.client.begin(&self.id, request)
        };
        let patience = left().map_or(PATIENCE, |left| left.clamp(Duration::from_secs(1), PATIENCE));
        let (feed, started, _) = try_again(lost, patience, begin).await?;
        if started != self.started {
            return Err(feed.error(protocol::Error::new(
                Code::Stale,
                "another job has taken its name meanwhile",
            )));
        }
        self.feed = feed;
        Ok(())
    }
}
