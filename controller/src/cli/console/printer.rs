//! A command's output, written on a thread, so that a slow reader holds up neither signals nor the link.

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::time::Duration;

use longreach_helper::Emulator;
use nix::poll::PollFlags;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::{Signals, waited_out};
use crate::cli::output::{self, Output, set_text};
use crate::{Error, TerminalSize};

#[derive(Clone, Copy, PartialEq)]
pub(in crate::cli) enum Stream {
    Stdout,
    Stderr,
    /// A job's, which goes to stdout.
    Log,
}

type Piece = (Stream, Vec<u8>);

pub(in crate::cli) struct Printer {
    queue: mpsc::Sender<Piece>,
    writer: JoinHandle<io::Result<()>>,
    /// For JSON: the start of a character whose rest has not come yet, for each stream.
    unfinished: Option<[Vec<u8>; 3]>,
}

impl Printer {
    /// With `restores`, whatever modes the output puts the terminal in are undone at the end.
    pub(in crate::cli) fn start(output: &Output, restores: bool) -> Self {
        let (queue, pieces) = mpsc::channel(4);
        let restores = restores && output.is_for_reader();
        let writer = tokio::task::spawn_blocking(move || write_pieces(pieces, restores));
        Self { queue, writer, unfinished: output.is_json().then(Default::default) }
    }

    /// Prints the exact bytes. It fails once the reader has gone, and finishing then says why.
    pub(in crate::cli) async fn print(
        &mut self,
        stream: Stream,
        mut bytes: Vec<u8>,
    ) -> io::Result<()> {
        let Some(unfinished) = self.unfinished.as_mut().map(|all| &mut all[stream as usize]) else {
            return self.send(stream, bytes).await;
        };
        bytes.splice(..0, unfinished.drain(..));
        *unfinished = output::split_unfinished(&mut bytes);
        self.print_json(stream, &bytes).await
    }

    async fn print_json(&self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        let mut value = json!({ "stream": (["stdout", "stderr", "log"][stream as usize]) });
        set_text(&mut value, "text", bytes);
        if bytes.is_empty() { Ok(()) } else { self.json(&value).await }
    }

    async fn json(&self, value: &Value) -> io::Result<()> {
        self.send(Stream::Stdout, format!("{value}\n").into()).await
    }

    /// A remark of our own, in its place among the output.
    pub(in crate::cli) async fn remark(&mut self, value: Value, text: &str) -> io::Result<()> {
        if self.unfinished.is_some() {
            return self.json(&value).await;
        }
        // The terminal may be in raw mode.
        let ending = if io::stderr().is_terminal() { "\r\n" } else { "\n" };
        self.send(Stream::Stderr, (output::labelled(output::NOTE, "note", text) + ending).into())
            .await
    }

    pub(in crate::cli) async fn note(&mut self, note: &Error, output: &Output) -> io::Result<()> {
        self.remark(json!({ "note": output.remark_json(note) }), &note.to_string()).await
    }

    async fn send(&self, stream: Stream, bytes: Vec<u8>) -> io::Result<()> {
        self.queue.send((stream, bytes)).await.map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    /// Fails as soon as a write has. Cancel-safe.
    pub(in crate::cli) fn failure(&self) -> impl Future<Output = io::Error> + use<> {
        let queue = self.queue.clone();
        async move {
            queue.closed().await;
            io::ErrorKind::BrokenPipe.into()
        }
    }

    /// Like [`Self::finish`], until a signal comes, whose status it then returns. Unless the output
    /// `is_wanted`, a reader that has stalled only gets a moment.
    pub(in crate::cli) async fn finish_or_yield(
        self,
        is_wanted: bool,
        signals: &mut Signals,
    ) -> io::Result<Option<u8>> {
        let patience = if is_wanted { Duration::MAX } else { Duration::from_secs(1) };
        tokio::select! {
            printed = tokio::time::timeout(patience, self.finish()) => printed.unwrap_or(Ok(())).map(|()| None),
            status = signals.next_fatal() => Ok(Some(status)),
        }
    }

    /// Waits until everything has been written.
    async fn finish(mut self) -> io::Result<()> {
        let unfinished = self.unfinished.take().into_iter().flatten();
        for (bytes, stream) in unfinished.zip([Stream::Stdout, Stream::Stderr, Stream::Log]) {
            self.print_json(stream, &bytes).await.ok();
        }
        drop(self.queue);
        self.writer.await?
    }
}

fn write_pieces(mut pieces: mpsc::Receiver<Piece>, restores: bool) -> io::Result<()> {
    let mut emulator = restores.then(|| Emulator::new(TerminalSize::default()));
    while let Some((stream, bytes)) = pieces.blocking_recv() {
        if stream == Stream::Stderr {
            write_all(io::stderr(), &bytes)?;
        } else {
            write_all(io::stdout(), &bytes)?;
            emulator.as_mut().map(|emulator| emulator.process(&bytes));
        }
    }
    emulator.map_or(Ok(()), |emulator| write_all(io::stdout(), emulator.undo_modes().as_bytes()))
}

fn write_all(descriptor: impl AsFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match nix::unistd::write(&descriptor, bytes).map_err(io::Error::from) {
            Ok(written) => bytes = &bytes[written..],
            Err(error) if waited_out(&error, &descriptor, PollFlags::POLLOUT) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
