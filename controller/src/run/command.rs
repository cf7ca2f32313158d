//! What to run, and how.

use std::ffi::OsStr;
use std::time::Duration;

use longreach_protocol::ByteString;
use longreach_protocol::ops::{Invocation, NewJob, Program, TerminalSize, check_job_name};

use crate::site::Site;
use crate::{Error, Result};

const DEFAULT_GRACE: Duration = Duration::from_secs(5);
const DEFAULT_LOG_LIMIT: u64 = 64 << 20;
const MIN_LOG_LIMIT: u64 = 64 << 10;

/// A command to run, in the manner of `tokio::process::Command`.
///
/// It starts fresh, with the account's login environment, and reads an empty input.
#[derive(Clone, Debug)]
pub struct Command {
    invocation: Invocation,
    pub(super) job_after: Option<Duration>,
    job_name: Option<String>,
    log_limit: u64,
}

fn bytes(text: impl AsRef<OsStr>) -> ByteString {
    text.as_ref().to_owned().into()
}

impl Command {
    /// A program, which is looked up on the account's `PATH` unless it has a slash. No shell sees
    /// it or its arguments.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self::of(Program::Arguments(vec![bytes(program)]))
    }

    /// A script for the account's shell. It takes no arguments.
    pub fn script(script: impl AsRef<OsStr>) -> Self {
        Self::of(Program::Script(bytes(script)))
    }

    /// The account's shell on a terminal, as after a login. When its caller goes it is only hung
    /// up, so what was started in it with `nohup` or `tmux` stays.
    pub fn login_shell(size: TerminalSize) -> Self {
        Self::of(Program::LoginShell).terminal(size).open_input()
    }

    fn of(program: Program) -> Self {
        let invocation = Invocation {
            program,
            directory: ByteString::default(),
            login: true,
            variables: Vec::new(),
            terminal: None,
            has_input: false,
            merged: false,
            timeout: None,
            grace: DEFAULT_GRACE,
        };
        Self { invocation, job_after: None, job_name: None, log_limit: DEFAULT_LOG_LIMIT }
    }

    /// Adds an argument.
    ///
    /// # Panics
    ///
    /// If this was not made with [`Command::new`].
    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    /// Adds arguments, as [`Command::arg`] does.
    pub fn args(mut self, more: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        let Program::Arguments(arguments) = &mut self.invocation.program else {
            panic!("only a program takes arguments");
        };
        arguments.extend(more.into_iter().map(bytes));
        self
    }

    /// Sets a variable.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.invocation.variables.push((bytes(name), bytes(value)));
        self
    }

    /// Keeps its input open, for [`Child::input`](crate::Child::input) or
    /// [`Client::job_input`](crate::Client::job_input).
    pub fn open_input(mut self) -> Self {
        self.invocation.has_input = true;
        self
    }

    /// Runs it on a terminal, whose output counts as stdout. `TERM` is `xterm-256color` unless it is set.
    pub fn terminal(mut self, size: TerminalSize) -> Self {
        self.invocation.terminal = Some(size);
        self
    }

    /// Makes its stderr its stdout, which keeps the two in their true order. A job's always is.
    pub fn merge_output(mut self) -> Self {
        self.invocation.merged = true;
        self
    }

    /// Ends all its processes after this long.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.invocation.timeout = Some(timeout);
        self
    }

    /// How long its processes get to end by themselves before they are killed. The default is 5 s.
    pub fn grace(mut self, grace: Duration) -> Self {
        self.invocation.grace = grace;
        self
    }

    /// Makes it a job if it is still running after this long. That waits for as long as input
    /// keeps moving.
    pub fn job_after(mut self, wait: Duration) -> Self {
        self.job_after = Some(wait);
        self
    }

    /// The name that it has as a job. The default is a random one.
    pub fn job_name(mut self, name: impl Into<String>) -> Self {
        self.job_name = Some(name.into());
        self
    }

    /// How many bytes of its latest output are kept as a job: at least 64 KiB, and by default 64 MiB.
    pub fn log_limit(mut self, bytes: u64) -> Self {
        self.log_limit = bytes;
        self
    }

    /// Gives it the variables with which a connection is set up.
    pub(crate) fn without_login(mut self) -> Self {
        self.invocation.login = false;
        self
    }

    /// Runs it in `/`, whatever the place.
    pub(crate) fn at_root(mut self) -> Self {
        self.invocation.directory = bytes("/");
        self
    }

    /// Sets a variable, unless [`Self::env`] does.
    #[cfg(feature = "cli")]
    pub(crate) fn env_default(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.invocation.variables.insert(0, (bytes(name), bytes(value)));
        self
    }

    pub(crate) fn invocation(&self, site: &Site) -> Result<Invocation> {
        let Invocation { program, directory, variables, terminal, .. } = &self.invocation;
        if let Some((name, _)) =
            variables.iter().find(|(name, _)| name.is_empty() || name.contains(&b'='))
        {
            return Err(Error::invalid(format!("{name:?} is no variable's name")));
        }
        let words = match program {
            Program::Arguments(arguments) => arguments,
            Program::Script(script) => std::slice::from_ref(script),
            Program::LoginShell => &[],
        };
        if words
            .iter()
            .chain(variables.iter().flat_map(|(name, value)| [name, value]))
            .any(|word| word.contains(&0))
        {
            return Err(Error::invalid("no argument or variable can hold a NUL byte"));
        }
        Ok(Invocation {
            directory: if directory.is_empty() {
                site.location.path().into()
            } else {
                directory.clone()
            },
            terminal: terminal
                .and_then(|size| TerminalSize::new(size.rows.get(), size.columns.get())),
            ..self.invocation.clone()
        })
    }

    /// The name is chosen here, so that it is known even if the answer is lost.
    pub(crate) fn job(&self) -> Result<NewJob> {
        let random = || format!("{:08x}", getrandom::u32().expect("the system has random numbers"));
        let name = self.job_name.clone().unwrap_or_else(random);
        check_job_name(&name)?;
        if self.log_limit < MIN_LOG_LIMIT {
            return Err(Error::invalid("a log's limit is at least 64 KiB"));
        }
        Ok(NewJob { name, log_limit: self.log_limit })
    }
}
