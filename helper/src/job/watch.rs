//! Reading a job's log, following it, and waiting for its end or for a line.

use std::time::Duration;

use grep::matcher::Matcher;
use grep::regex::RegexMatcher;
use longreach_protocol::ops::{JobState, LogOutput, LogStart, WatchJob, Watched};
use longreach_protocol::{Code, Error, Result, Sender};

use super::log::{LogReader, Piece};
use super::{JobDirectory, Look};
use crate::dispatch::{Context, Handle, Stream};
use crate::run::orders::{Order, Progress};
use crate::run::{after, block_on};
use crate::search;

/// Of a longer line, a pattern sees this much at a time.
const MAX_LINE: usize = 256 << 10;

/// Nothing announces the end of a job that has lost its keeper.
const ORPHAN_POLL: Duration = Duration::from_millis(200);

impl Handle for WatchJob {
    fn handle(self, context: Context, stream: Stream<Self>) -> Result<Watched> {
        let directory = JobDirectory::find(context.account, &self.name)?;
        block_on(async {
            tokio::select! {
                watched = watch(&self, &directory, stream.output.into_inner()) => watched,
                () = context.cancellation.cancelled() => Err(Error::cancelled()),
            }
        })
    }
}

fn unreadable(error: std::io::Error) -> Error {
    Error::io("read the job's log", error)
}

async fn watch(
    request: &WatchJob,
    directory: &JobDirectory,
    mut output: Sender<LogOutput>,
) -> Result<Watched> {
    let mut finder = request.until.as_deref().map(Finder::new).transpose()?;
    let (mut look, mut log) = (directory.look().await?, LogReader::new(directory.path()));
    let mut end = look.facts.output_bytes;
    let mut cursor = match request.start {
        LogStart::Beginning => 0,
        LogStart::Tail(lines) => log.tail(lines, end).map_err(unreadable)?,
        // A crash may have taken the end of the log with it.
        LogStart::Cursor(cursor) if cursor <= end || look.facts.state == JobState::Lost => cursor,
        LogStart::Cursor(cursor) => {
            return Err(Error::new(
                Code::Stale,
                format!("the cursor {cursor} is past the job's {end} bytes of output"),
            )
            .hint("it may be that of an earlier job of this name"));
        }
    };
    output.send(&LogOutput::Begin { started: look.facts.started, cursor }).await?;

    let reads = request.sends || finder.is_some();
    let mut timeout = std::pin::pin!(after(request.timeout));
    let (mut goes_on, mut dropped, mut matched) = (request.follows, 0, None);
    loop {
        while reads && cursor < end && matched.is_none() {
            let (length, message) = match log.read(cursor, end).map_err(unreadable)? {
                Piece::Dropped(length) => {
                    dropped += length;
                    finder.as_mut().map(Finder::start_line);
                    (length, LogOutput::Dropped(length))
                }
                Piece::Bytes(mut bytes) => {
                    if let Some((length, line)) =
                        finder.as_mut().and_then(|finder| finder.find(&bytes))
                    {
                        bytes.truncate(length);
                        matched = Some(line.into());
                    }
                    (bytes.len() as u64, LogOutput::Bytes(bytes.into()))
                }
            };
            cursor += length;
            if request.sends {
                output.send(&message).await?;
            }
            // Lets timers and cancellation be seen.
            tokio::task::yield_now().await;
        }
        if matched.is_some() || !goes_on || !look.facts.state.is_running() {
            let cursor = if reads { cursor } else { end };
            return Ok(Watched { job: look.facts, cursor, matched, dropped });
        }
        let progress = tokio::select! {
            biased;
            () = &mut timeout => {
                goes_on = false;
                None
            }
            progress = progress(&mut look, if reads { cursor } else { u64::MAX }) => progress,
        };
        end = match progress.filter(|progress| !progress.has_ended) {
            Some(progress) => progress.output_bytes,
            None => {
                look = directory.look().await?;
                look.facts.output_bytes
            }
        };
        look.facts.output_bytes = end;
    }
}

/// Waits for output past `cursor`, or for the job's end. `None` calls for a new look.
async fn progress(look: &mut Look, cursor: u64) -> Option<Progress> {
    match &mut look.keeper {
        Some(keeper) => keeper.ask(&Order::Await(cursor)).await,
        None => {
            tokio::time::sleep(ORPHAN_POLL).await;
            None
        }
    }
}

/// Looks for a line in output that comes in pieces.
struct Finder {
    pattern: RegexMatcher,
    escapes: anstream::adapter::StripBytes,
    /// The current line so far, without escape sequences.
    line: Vec<u8>,
}

impl Finder {
    fn new(pattern: &str) -> Result<Self> {
        Ok(Self {
            pattern: search::line_regex(pattern)?,
            escapes: Default::default(),
            line: Vec::new(),
        })
    }

    fn start_line(&mut self) {
        self.line.clear();
    }

    /// How many of `bytes` it takes to match, and the line. One without its end counts, as a prompt must.
    fn find(&mut self, bytes: &[u8]) -> Option<(usize, Vec<u8>)> {
        let mut length = 0;
        // A progress bar starts each of its lines with a carriage return.
        let mut pieces = bytes.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')).peekable();
        while let Some(piece) = pieces.next() {
            let crlf = piece.ends_with(b"\r") && pieces.next_if_eq(&&b"\n"[..]).is_some();
            length += piece.len() + usize::from(crlf);
            self.line.drain(..self.line.len().saturating_sub(MAX_LINE));
            self.escapes.strip_next(piece).for_each(|text| self.line.extend_from_slice(text));
            let is_whole = self.line.pop_if(|last| matches!(last, b'\n' | b'\r')).is_some();
            if self.pattern.is_match(&self.line) == Ok(true) {
                return Some((length, std::mem::take(&mut self.line)));
            }
            if is_whole {
                self.start_line();
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_found_however_it_is_cut_and_coloured() {
        let output = b"not ready\r\n10%\r\x1b[32mready\x1b[m on 80\r\nmore\n";
        for cut in 0..output.len() {
            let (mut finder, (first, second)) =
                (Finder::new(r"^ready on \d\d$").unwrap(), output.split_at(cut));
            let found = finder
                .find(first)
                .or_else(|| finder.find(second).map(|(length, line)| (cut + length, line)));
            let (length, line) = found.unwrap();
            assert!(
                line == b"ready on 80" && output[length..].trim_ascii_start() == b"more\n",
                "{cut}"
            );
        }
    }
}
