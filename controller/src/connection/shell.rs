//! Talking to the `sh` at the other end of a channel, before there is a helper.

use std::time::Duration;

use longreach_protocol::{Code, Error, Hello, Result, read_greeting};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;
use tokio::time::timeout;

/// For each answer, which start-up files and a slow upload can delay.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);

/// How much start-up files may print.
const MAX_NOISE: u64 = 1 << 20;

pub(super) struct Shell {
    pub(super) reader: BufReader<pipe::Receiver>,
    pub(super) writer: pipe::Sender,
    /// The latest line that was no answer.
    pub(super) last_noise: Vec<u8>,
    heard: u64,
}

fn silent(_: tokio::time::error::Elapsed) -> Error {
    Error::new(Code::DeployFailed, "the target's shell does not answer")
        .hint("look for a start-up file that waits")
}

pub(super) fn quote<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    shlex::try_join(words).expect("settings with a NUL are refused")
}

impl Shell {
    pub(super) fn new(reader: pipe::Receiver, writer: pipe::Sender) -> Self {
        Self { reader: BufReader::new(reader), writer, last_noise: Vec::new(), heard: 0 }
    }

    /// If the shell has gone, what it said last is more telling than a broken pipe.
    pub(super) async fn send(&mut self, bytes: &[u8]) {
        self.writer.write_all(bytes).await.ok();
    }

    /// As one compound command, so that the shell has read all of it before anything else comes.
    pub(super) async fn run(&mut self, script: &str) {
        self.send(format!("{{\n{script}\n}}\n").as_bytes()).await;
    }

    /// The first word and the rest of the next line that starts with `longreach:`.
    pub(super) async fn answer(&mut self) -> Result<(String, String)> {
        loop {
            let (mut line, mut output) =
                (Vec::new(), (&mut self.reader).take(MAX_NOISE - self.heard));
            let Ok(length @ 1..) = timeout(ANSWER_TIMEOUT, output.read_until(b'\n', &mut line))
                .await
                .map_err(silent)?
            else {
                return Err(Error::connection_lost("it closed while the helper was being started"));
            };
            self.heard += length as u64;
            let text = String::from_utf8_lossy(&line);
            match text.trim_end().strip_prefix("longreach: ") {
                Some(answer) => {
                    let (word, rest) = answer.split_once(' ').unwrap_or((answer, ""));
                    return Ok((word.into(), rest.into()));
                }
                None if text.trim().is_empty() => {}
                None => self.last_noise = line,
            }
        }
    }

    pub(super) async fn greeting(&mut self) -> Result<Hello> {
        timeout(ANSWER_TIMEOUT, read_greeting(&mut self.reader)).await.map_err(silent)?
    }
}
