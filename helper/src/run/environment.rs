//! The variables and the shell that a command gets.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use longreach_protocol::ops::{Cause, Invocation, Program};
use longreach_protocol::{ByteString, Code, Error, Result};
use nix::unistd::geteuid;
use tokio::sync::OnceCell;

use super::launch::Running;
use crate::account::{self, Account};

pub(super) type Variables = BTreeMap<ByteString, ByteString>;

/// How long the account's start-up files may take.
const PATIENCE: Duration = Duration::from_secs(10);

/// How much they may print.
const MAX_OUTPUT: usize = 4 << 20;

/// Stands before and after the variables, among whatever start-up files print.
const MARK: &[u8] = b"\0longreach environment\0";

const HELPER_VARIABLE: &str = "LONGREACH_HELPER";

/// They describe the shell that was asked, not the account.
const TRANSIENT: [&str; 4] = [HELPER_VARIABLE, "_", "OLDPWD", "PWD"];

/// What the account's login shell exports, asked for once.
#[derive(Default)]
pub(crate) struct LoginEnvironment(OnceCell<Result<Variables>>);

impl LoginEnvironment {
    /// If the shell does not say, these are the session's variables, with a note on why.
    pub(super) async fn get(&self, account: &Account) -> (Variables, Option<Error>) {
        if account.is_local() {
            return (session(), None);
        }
        match self.0.get_or_init(|| capture(account)).await {
            Ok(variables) => (variables.clone(), None),
            Err(cause) => {
                let message =
                    format!("it runs without the login environment, since {}", cause.message);
                (session(), Some(Error::new(cause.code, message)))
            }
        }
    }
}

pub(super) fn session() -> Variables {
    std::env::vars_os().map(|(name, value)| (name.into(), value.into())).collect()
}

/// The account's shell. A container may name none, and `sudo` may lead to one that only refuses.
pub(super) fn shell() -> PathBuf {
    let listed = || account::users().remove(&geteuid().as_raw()).map(|user| user.shell);
    let works = |shell: &PathBuf| {
        shell.is_absolute()
            && shell.is_file()
            && !shell.ends_with("nologin")
            && !shell.ends_with("false")
    };
    std::env::var_os("SHELL")
        .map(PathBuf::from)
        .or_else(listed)
        .filter(works)
        .unwrap_or_else(|| "/bin/sh".into())
}

async fn capture(account: &Account) -> Result<Variables> {
    let (shell, helper) = (shell(), account.keeper_program()?);
    // `-l` alone, with the command on stdin, is what sh, csh and fish all take.
    let invocation = Invocation {
        program: Program::Arguments(vec![shell.as_path().into(), b"-l"[..].into()]),
        directory: if account.home.is_dir() { &account.home } else { Path::new("/") }.into(),
        login: false,
        variables: vec![(HELPER_VARIABLE.as_bytes().into(), helper.into())],
        terminal: None,
        has_input: true,
        merged: false,
        timeout: Some(PATIENCE),
        grace: Duration::ZERO,
    };
    let mut running = Running::start(&invocation, session(), account).await?;
    if let Some(mut input) = running.ends.input.take() {
        input.write(format!("exec \"${HELPER_VARIABLE}\" environment\n").as_bytes()).await.ok();
    }
    let mut output = Vec::new();
    while let Some(printed) = running.watch.next(&mut running.ends.outputs).await? {
        if !printed.is_stderr && output.len() < MAX_OUTPUT {
            output.extend(printed.bytes);
        }
    }
    let exit = running.watch.release(&running.ends.outputs).await;
    parse(&output).ok_or_else(|| match exit.cause {
        Some(Cause::TimedOut) => {
            Error::new(Code::TimedOut, format!("`{} -l` took over {PATIENCE:?}", shell.display()))
        }
        _ => Error::new(
            Code::Io,
            format!("`{} -l` ended early, with status {}", shell.display(), exit.status),
        ),
    })
}

fn parse(output: &[u8]) -> Option<Variables> {
    let mut marks = memchr::memmem::find_iter(output, MARK);
    let entries = output[marks.next()? + MARK.len()..marks.next()?].split(|byte| *byte == 0);
    let variables = entries.filter_map(|entry| {
        let (name, value) = entry.split_at(memchr::memchr(b'=', entry)?);
        (!TRANSIENT.map(str::as_bytes).contains(&name)).then(|| (name.into(), value[1..].into()))
    });
    Some(variables.collect())
}

/// Prints this process's variables, for the helper whose login shell has started it.
pub fn print_environment() -> std::io::Result<()> {
    let entries = std::env::vars_os()
        .map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes(), b"\0"].concat());
    let mut stdout = std::io::stdout();
    stdout.write_all(&[MARK, &entries.collect::<Vec<_>>().concat(), MARK].concat())?;
    stdout.flush()
}
