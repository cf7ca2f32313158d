//! The one place where a user's command is started.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use longreach_protocol::{ByteString, Code, Error, Result};
use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{self, SigHandler, SigSet, Signal};

use crate::run::orders::Launch;

/// Starts the command as the leader of a new session, and returns its PID.
pub(super) fn spawn(launch: &Launch, descriptors: Vec<OwnedFd>) -> Result<u32> {
    let stdio = <[OwnedFd; 3]>::try_from(descriptors)
        .map_err(|_| Error::io("pass on pipes", Errno::EMFILE))?;
    let directory = launch.directory.as_path();
    // Here and not in the child, where a missing directory would look like a missing program.
    std::env::set_current_dir(directory)
        .map_err(|error| Error::io("enter it", error).at(directory))?;
    let started = match start(&launch.program, &launch.arguments, launch, &stdio) {
        // A script without `#!` is for `sh`. Only glibc's `execvp` knows that.
        Err(error) if error.raw_os_error() == Some(Errno::ENOEXEC as i32) => {
            let shell = ["sh", "-c", r#"exec "$0" "$@""#].map(|word| word.as_bytes().into());
            start(&b"/bin/sh"[..].into(), &[&shell, &*launch.arguments].concat(), launch, &stdio)
        }
        started => started,
    };
    // The keeper must not keep a filesystem busy.
    std::env::set_current_dir("/").ok();
    started.map_err(|error| explain(error, &launch.program))
}

#[allow(unsafe_code)]
fn start(
    program: &ByteString,
    arguments: &[ByteString],
    launch: &Launch,
    stdio: &[OwnedFd; 3],
) -> io::Result<u32> {
    let mut command = Command::new(program.as_path());
    command.arg0(arguments[0].as_path()).args(arguments[1..].iter().map(ByteString::as_path));
    command
        .env_clear()
        .envs(launch.variables.iter().map(|(name, value)| (name.as_path(), value.as_path())));
    command
        .stdin(stdio[0].try_clone()?)
        .stdout(stdio[1].try_clone()?)
        .stderr(stdio[2].try_clone()?);

    let (has_terminal, descriptor_limit) = (launch.has_terminal, launch.descriptor_limit);
    let prepare = move || {
        rustix::process::setsid()?;
        if has_terminal {
            // SAFETY: stdin has just been set up, and stays open.
            rustix::process::ioctl_tiocsctty(unsafe { BorrowedFd::borrow_raw(0) })?;
        }
        // Ignored and blocked signals are inherited, from `nohup` for one.
        for number in Signal::iterator() {
            // SAFETY: this installs no handler.
            unsafe { signal::signal(number, SigHandler::SigDfl) }.ok();
        }
        SigSet::empty().thread_set_mask()?;
        // The helper's own higher limit would break programs that use `select`.
        if let Some(soft) = descriptor_limit {
            setrlimit(Resource::RLIMIT_NOFILE, soft, getrlimit(Resource::RLIMIT_NOFILE)?.1)?;
        }
        Ok(())
    };
    // SAFETY: the keeper has one thread, and the closure only makes system calls.
    unsafe { command.pre_exec(prepare) };
    // The keeper reaps all its children itself.
    command.spawn().map(|child| child.id())
}

fn explain(error: io::Error, program: &ByteString) -> Error {
    let cause = Error::io(&format!("run {program:?}"), error);
    match cause.code {
        Code::NotFound if program.contains(&b'/') => Error { code: Code::CommandNotFound, ..cause }
            .hint("check that it is there, and so is the interpreter that its first line names"),
        Code::NotFound => Error::new(
            Code::CommandNotFound,
            format!("there is no {program:?} on the account's PATH"),
        )
        .hint("name it by its path, or use -c for what only a shell knows"),
        _ => Error { code: Code::CannotRun, ..cause }
            .hint("check that it is a program that the account may run"),
    }
}
