use std::process::Command;

use crate::{Lab, Run, wait_until};

/// A real terminal emulator of the local user's, with `sh` in its one pane.
pub struct Tmux<'a>(&'a Lab);

impl<'a> Tmux<'a> {
    pub fn start(lab: &'a Lab, columns: u16, rows: u16) -> Self {
        let tmux = Self(lab);
        tmux.run(&[
            "new-session",
            "-d",
            "-x",
            &columns.to_string(),
            "-y",
            &rows.to_string(),
            "PS1='local> ' exec sh",
        ]);
        tmux.shows("local>");
        tmux
    }

    fn command(&self) -> Command {
        let mut command = self.0.command("tmux");
        command
            .args(["-f", "/dev/null", "-S"])
            .arg(self.0.root().join("tmux"))
            .env("SHELL", "/bin/sh");
        command
    }

    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> String {
        Run::of(self.command().args(arguments)).ok().stdout
    }

    /// Types a line.
    pub fn enter(&self, line: &str) -> &Self {
        self.run(&["send-keys", "-l", line]);
        self.press("Enter")
    }

    /// Presses a key, as tmux names it.
    pub fn press(&self, key: &str) -> &Self {
        self.run(&["send-keys", key]);
        self
    }

    pub fn screen(&self) -> String {
        self.run(&["capture-pane", "-p"])
    }

    /// Waits until the screen holds `text`.
    #[track_caller]
    pub fn shows(&self, text: &str) -> &Self {
        wait_until(&format!("the screen shows {text:?}"), || self.screen().contains(text));
        self
    }

    /// The modes that a full-screen program sets, and those of the terminal's line discipline.
    pub fn modes(&self) -> String {
        let flags =
            "#{alternate_on} #{cursor_flag} #{keypad_cursor_flag} #{keypad_flag} #{mouse_any_flag}";
        let terminal = self.run(&["display-message", "-p", "#{pane_tty}"]);
        self.run(&["display-message", "-p", flags]) + &self.0.sh(&format!("stty -g <{terminal}"))
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let screen = self.command().args(["capture-pane", "-p"]).output();
            eprintln!(
                "{}",
                String::from_utf8_lossy(&screen.map(|screen| screen.stdout).unwrap_or_default())
            );
        }
        self.command().arg("kill-server").output().ok();
    }
}
