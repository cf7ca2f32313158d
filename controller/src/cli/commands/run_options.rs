//! The arguments that say what to run, which `exec` and `job start` share.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use super::working_directory;
use crate::cli::console;
use crate::{Client, Command, Error, Place, Signal, TerminalSize};

/// Longer than this is surely a mistake, and could overflow a clock.
const MAX_SECONDS: f64 = 1e9;

#[derive(clap::Args)]
pub(in crate::cli) struct RunOptions {
    /// The working directory, or just the target [default: that of --at]
    place: Option<OsString>,

    /// The program and its arguments, passed exactly
    #[arg(last = true, value_name = "ARGV")]
    arguments: Vec<OsString>,

    /// Run this script with the account's shell
    #[arg(short = 'c', long, conflicts_with = "arguments", allow_hyphen_values = true)]
    script: Option<OsString>,

    /// Set a variable; without a value, pass on yours
    #[arg(short, long = "env", value_name = "NAME[=VALUE]")]
    environment: Vec<OsString>,

    /// Run it on a terminal
    #[arg(short, long)]
    pub(super) tty: bool,

    /// The size of that terminal [default: yours, or else 80x24]
    #[arg(long, value_name = "COLUMNSxROWS", requires = "tty", value_parser = parse_size)]
    pub(super) size: Option<TerminalSize>,

    /// Give it an empty input
    #[arg(short = 'n', long)]
    pub(super) no_stdin: bool,

    /// End all its processes after this long
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    pub(super) timeout: Option<Duration>,

    /// How long they get to end by themselves before they are killed
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds, default_value = "5")]
    pub(super) grace: Duration,

    /// Its name as a job [default: a random one]
    #[arg(long)]
    name: Option<String>,

    /// How much of its latest output is kept as a job [default: 64]
    #[arg(long, value_name = "MIB", value_parser = clap::value_parser!(u32).range(1..))]
    log_limit: Option<u32>,
}

pub(super) fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..=MAX_SECONDS).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("write a number of seconds, such as 30 or 0.5")
}

pub(super) fn parse_signal(text: &str) -> Result<Signal, &'static str> {
    serde_json::from_value(text.to_uppercase().trim_start_matches("SIG").into())
        .map_err(|_| "a signal is HUP, INT, QUIT, TERM, KILL, USR1, USR2, STOP or CONT")
}

/// `NAME=VALUE`, or a name alone for its value here.
pub(super) fn parse_variable(setting: &OsStr) -> Result<(&OsStr, OsString), Error> {
    let mut parts = setting.as_bytes().splitn(2, |byte| *byte == b'=').map(OsStr::from_bytes);
    let name = parts.next().unwrap_or_default();
    let unset =
        || Error::invalid(format!("{name:?} is not set here")).with_hint("write --env NAME=VALUE");
    Ok((name, parts.next().map(Into::into).or_else(|| std::env::var_os(name)).ok_or_else(unset)?))
}

fn parse_size(text: &str) -> Result<TerminalSize, String> {
    let count = |text: &str| text.parse().ok().filter(|count| *count <= TerminalSize::MAX);
    let size = text
        .split_once('x')
        .and_then(|(columns, rows)| TerminalSize::new(count(rows)?, count(columns)?));
    size.ok_or_else(|| format!("write it as 120x40, with up to {} of each", TerminalSize::MAX))
}

impl RunOptions {
    /// The command has no input yet.
    pub(super) fn prepare(&self, client: &Client) -> Result<(Place, Command), Error> {
        let mut command = match (&self.script, &*self.arguments) {
            (Some(script), _) => Command::script(script),
            (None, [program, arguments @ ..]) => Command::new(program).args(arguments),
            (None, []) => {
                return Err(Error::invalid("there is nothing to run")
                    .with_hint("end with `-- PROGRAM ARGUMENT...` or `-c SCRIPT`"));
            }
        };
        if self.tty {
            command =
                command.terminal(self.size.or_else(console::terminal_size).unwrap_or_default());
        }
        for setting in &self.environment {
            let (name, value) = parse_variable(setting)?;
            command = command.env(name, value);
        }
        if let Some(timeout) = self.timeout {
            command = command.timeout(timeout);
        }
        if let Some(name) = &self.name {
            command = command.job_name(name);
        }
        if let Some(mebibytes) = self.log_limit {
            command = command.log_limit(u64::from(mebibytes) << 20);
        }
        Ok((working_directory(self.place.as_ref(), client)?, command.grace(self.grace)))
    }
}
