//! Being a running command's stdio, terminal and signals, for `exec` and `shell`.

use std::future::pending;
use std::time::Duration;

use tokio::task::JoinSet;

use super::Failure;
use crate::cli::console::{self, Printer, RawMode, Resizes, Signals, Stdin, Stream};
use crate::cli::output::Output;
use crate::{
    Child, ChildHandle, ChildInput, Code, Command, Effect, Ending, Error, Event, Signal,
    TerminalSize,
};

/// How long an answer is awaited after a command's processes have been killed.
const LAST_WORD: Duration = Duration::from_secs(3);

pub(super) struct Foreground {
    pub(super) has_terminal: bool,
    /// The size that its terminal starts with, if that is to follow ours.
    pub(super) size: Option<TerminalSize>,
    /// The command's grace. Without one, a signal is not passed on, and simply ends the session.
    pub(super) grace: Option<Duration>,
}

pub(super) enum Finish {
    Ended(Box<ChildHandle>, Ending),
    /// A signal, or a reader that has gone, has ended the session first. This is the status for it.
    Abandoned(u8),
}

/// Tells `command` what kind of terminal its output is for.
pub(super) fn with_terminal_type(command: Command, output: &Output) -> Command {
    match std::env::var_os("TERM").filter(|_| output.is_for_reader()) {
        Some(kind) => command.env_default("TERM", kind),
        None => command,
    }
}

impl Foreground {
    pub(super) async fn attend(
        &self,
        mut child: Child,
        output: &Output,
    ) -> Result<Finish, Failure> {
        let (mut signals, input) = (Signals::catch(), child.input.take());
        let _raw = (self.has_terminal && input.is_some()).then(RawMode::enter);
        let mut printer = Printer::start(output, self.has_terminal);
        let result = tokio::select! {
            biased;
            error = self.feed(input) => Err(error.with_effect(Effect::Partial).into()),
            error = printer.failure() => Err(error.into()),
            result = self.follow(&mut child, &mut printer, &mut signals, output) => result,
        };
        drop(child);
        let is_wanted = match &result {
            Ok(finish) => matches!(finish, Finish::Ended(..)),
            Err(failure) => {
                !matches!(failure, Failure::Command(error) if error.code() == Code::Cancelled)
            }
        };
        match printer.finish_or_yield(is_wanted, &mut signals).await {
            Ok(Some(status)) => Ok(Finish::Abandoned(status)),
            Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => {
                Ok(Finish::Abandoned(128 + nix::sys::signal::Signal::SIGPIPE as u8))
            }
            Err(error) => {
                Err(Error::from(longreach_protocol::Error::io("write the output", error))
                    .with_effect(Effect::Unknown)
                    .into())
            }
            Ok(None) => result,
        }
    }

    /// Returns only if stdin cannot be read. The command must then not take what it got for all of it.
    async fn feed(&self, input: Option<ChildInput>) -> Error {
        let Some(mut input) = input else { return pending().await };
        let (mut stdin, mut resizes) = (Stdin::open(), Resizes::since(self.size));
        loop {
            let sent = tokio::select! {
                chunk = stdin.next() => match chunk {
                    Ok(Some(bytes)) => input.write(&bytes).await,
                    Ok(None) => break,
                    Err(error) => return error,
                },
                size = resizes.next(), if self.size.is_some() => input.resize(size).await,
            };
            if sent.is_err() {
                break;
            }
        }
        drop(input);
        pending().await
    }

    async fn follow(
        &self,
        child: &mut Child,
        printer: &mut Printer,
        signals: &mut Signals,
        output: &Output,
    ) -> Result<Finish, Failure> {
        let mut early = Vec::new();
        let handle = loop {
            tokio::select! {
                handle = child.handle() => break handle?,
                (signal, status) = signals.next() => match signal {
                    Signal::Usr1 | Signal::Usr2 => early.push(signal),
                    _ => return Ok(Finish::Abandoned(status)),
                },
            }
        };
        for signal in early {
            handle.signal(signal).await?;
        }
        let print = async {
            while let Some(event) = child.next().await? {
                match event {
                    Event::Stdout(bytes) => printer.print(Stream::Stdout, bytes).await?,
                    Event::Stderr(bytes) => printer.print(Stream::Stderr, bytes).await?,
                    Event::Note(note) => printer.note(&note, output).await?,
                }
            }
            Ok(Finish::Ended(handle.clone().into(), child.wait().await?))
        };
        tokio::select! {
            result = print => result,
            result = self.pass_on(signals, &handle) => result,
        }
    }

    /// The first signal that ends a process gives the command its grace, and a second one takes it away.
    async fn pass_on(
        &self,
        signals: &mut Signals,
        handle: &ChildHandle,
    ) -> Result<Finish, Failure> {
        let (mut requests, mut is_ending) = (JoinSet::new(), false);
        let mut patience = std::pin::pin!(tokio::time::sleep(Duration::MAX));
        loop {
            let (signal, status) = tokio::select! {
                next = signals.next() => next,
                () = &mut patience => {
                    let error = Error::new(Code::Cancelled, "interrupted, and the command's status has not arrived");
                    return Err(error.with_effect(Effect::Unknown).with_hint("the target ends its processes").into());
                }
            };
            let (handle, Some(grace)) = (handle.clone(), self.grace) else {
                return Ok(Finish::Abandoned(status));
            };
            if matches!(signal, Signal::Usr1 | Signal::Usr2) {
                requests.spawn(async move { handle.signal(signal).await });
                continue;
            }
            let (signal, grace) =
                if is_ending { (Signal::Kill, Duration::ZERO) } else { (signal, grace) };
            is_ending = true;
            patience.set(tokio::time::sleep(grace + LAST_WORD));
            requests.spawn(async move { handle.end(signal).await });
        }
    }
}

/// Whether there is anything to send to a command. On a terminal that takes `--tty`, or a command
/// that reads its input would wait for keys that nobody knows it wants.
pub(super) fn has_input(has_terminal: bool) -> bool {
    console::has_piped_input()
        || has_terminal && std::io::IsTerminal::is_terminal(&std::io::stdin())
}
