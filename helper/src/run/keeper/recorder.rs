//! What a keeper does for a job: it holds its input open, and writes down its output and its end.

use std::cell::{Cell, RefCell};
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use longreach_protocol::ops::{Screen, TerminalSize};
use tokio::sync::watch;
use tokio::time::Instant;

use super::Family;
use crate::emulator::Emulator;
use crate::job::{JobDirectory, LogWriter};
use crate::run::ends::{self, Outputs};
use crate::run::orders::{Adoption, Progress};

pub(super) struct Recorder {
    directory: JobDirectory,
    log: RefCell<LogWriter>,
    emulator: Option<RefCell<Emulator>>,
    input: RefCell<Option<OwnedFd>>,
    progress: watch::Sender<Progress>,
}

impl Recorder {
    pub(super) fn start(
        adoption: Adoption,
        mut descriptors: Vec<OwnedFd>,
    ) -> io::Result<(Self, Outputs)> {
        let Adoption { directory, log_limit, terminal, outputs, backlog, skipped } = adoption;
        let input = if descriptors.len() > outputs { descriptors.pop() } else { None };
        let recorder = Self {
            log: RefCell::new(LogWriter::new(directory.as_path(), log_limit, skipped)),
            directory: JobDirectory::at(directory.as_path().into()),
            emulator: terminal.map(|size| RefCell::new(Emulator::new(size))),
            input: RefCell::new(input),
            progress: watch::Sender::default(),
        };
        // The caller's own terminal has answered what this asked.
        recorder.append(&backlog, false);
        Ok((recorder, Outputs::new(descriptors)?))
    }

    /// Returns when the command and all that it started have ended.
    pub(super) async fn record(&self, mut outputs: Outputs, family: &Family, attached: &Cell<u32>) {
        let append = |bytes: Vec<u8>| self.append(&bytes, attached.get() == 0);
        let exit = loop {
            tokio::select! {
                biased;
                exit = family.exit() => break exit,
                Some(printed) = outputs.next() => append(printed.bytes),
            }
        };
        let time = Instant::now();
        while let Some(printed) = outputs.drain(time).await {
            append(printed.bytes);
        }
        let output_bytes = self.progress.borrow().output_bytes;
        self.directory.save_ending(exit, output_bytes, self.screen());
        self.close_input();
        self.progress.send_modify(|progress| progress.has_ended = true);

        // What it left running would die of a closed pipe, and `stop` could not find it any more.
        loop {
            tokio::select! {
                biased;
                () = family.extinction() => break,
                Some(printed) = outputs.next() => append(printed.bytes),
            }
        }
        outputs.renew_allowance();
        while let Some(printed) = outputs.drain(time).await {
            append(printed.bytes);
        }
    }

    /// With `answers`, what the program asks of its terminal is answered here, or it would wait.
    fn append(&self, bytes: &[u8], answers: bool) {
        let output_bytes = self.log.borrow_mut().append(bytes);
        if let Some(emulator) = &self.emulator {
            let answer = emulator.borrow_mut().process(bytes);
            if let Some(input) =
                self.input.borrow().as_ref().filter(|_| answers && !answer.is_empty())
            {
                rustix::io::write(input, answer.as_bytes()).ok();
            }
        }
        self.progress.send_modify(|progress| progress.output_bytes = output_bytes);
    }

    pub(super) fn progress(&self) -> Progress {
        Progress {
            takes_input: self.input.borrow().is_some(),
            application_keys: self
                .emulator
                .as_ref()
                .is_some_and(|emulator| emulator.borrow().wants_application_keys()),
            ..*self.progress.borrow()
        }
    }

    /// Returns once there is more output than `cursor`, or the ending has been recorded.
    pub(super) async fn passed(&self, cursor: u64) {
        let mut progress = self.progress.subscribe();
        progress
            .wait_for(|progress| progress.output_bytes > cursor || progress.has_ended)
            .await
            .ok();
    }

    pub(super) fn input(&self) -> Option<OwnedFd> {
        self.input.borrow().as_ref()?.try_clone().ok()
    }

    pub(super) fn close_input(&self) {
        self.input.take();
    }

    pub(super) fn resize(&self, size: TerminalSize) {
        if let (Some(emulator), Some(terminal)) = (&self.emulator, &*self.input.borrow()) {
            emulator.borrow_mut().resize(size);
            ends::resize(terminal.as_fd(), size);
        }
    }

    pub(super) fn screen(&self) -> Option<Screen> {
        Some(self.emulator.as_ref()?.borrow().screen(self.progress.borrow().output_bytes))
    }
}
