use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command, Output, Stdio};
use std::sync::Arc;
use std::thread::JoinHandle;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::pty::{Winsize, openpty};
use parking_lot::Mutex;

use crate::{Run, wait_until};

/// A program on a pseudo-terminal.
pub struct Terminal {
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
    process: Child,
}

impl Terminal {
    pub fn start(command: &mut Command) -> Self {
        let pty = openpty(&Winsize { ws_row: 24, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 }, None)
            .unwrap();
        for end in [&pty.master, &pty.slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).unwrap();
        }
        let slave = || pty.slave.try_clone().unwrap();
        let process = command.stdin(slave()).stdout(slave()).stderr(slave()).spawn().unwrap();
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());

        let (keyboard, screen) = (File::from(pty.master), Arc::<Mutex<Vec<u8>>>::default());
        let (mut display, shown) = (keyboard.try_clone().unwrap(), screen.clone());
        let reader = std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = display.read(&mut buffer) {
                shown.lock().extend(&buffer[..length]);
            }
        });
        Self { keyboard, screen, reader, process }
    }

    /// Waits until `prompt` has been shown, then types `keys`.
    #[track_caller]
    pub fn answer(mut self, prompt: &str, keys: &str) -> Self {
        let shown = || String::from_utf8_lossy(&self.screen.lock()).into_owned();
        wait_until(prompt, || shown().contains(prompt) || self.reader.is_finished());
        assert!(shown().contains(prompt), "no {prompt:?} in {}", shown());
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Waits for the program to end. All that it showed counts as its stdout.
    pub fn finish(mut self) -> Run {
        let status = self.process.wait().unwrap();
        self.reader.join().unwrap();
        let stdout =
            String::from_utf8_lossy(&self.screen.lock()).replace("\r\n", "\n").into_bytes();
        Run::new("on a terminal".into(), Output { status, stdout, stderr: Vec::new() })
    }
}
