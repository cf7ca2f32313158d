//! The one place where a user's command is started.

use std::ffi::CString;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use longreach_protocol::{ByteString, Code, Error, Result};
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawn};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::SigSet;
use nix::sys::stat::Mode;
use nix::unistd::{AccessFlags, access};

use crate::run::orders::Launch;

/// For a command without a `PATH`.
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Starts the command as the leader of a new session, with `stdio`, and returns its PID.
pub(super) fn spawn(launch: &Launch, stdio: &[OwnedFd]) -> Result<u32> {
    let directory = launch.directory.as_path();
    std::env::set_current_dir(directory)
        .map_err(|error| Error::io(&format!("enter {directory:?}"), error).at(directory))?;
    // Both are inherited, and are only meant for us. The allocator has switched off huge pages, and
    // a high limit breaks programs that use `select`.
    nix::sys::prctl::set_thp_disable(false).ok();
    if let Some((soft, (_, hard))) =
        launch.descriptor_limit.zip(getrlimit(Resource::RLIMIT_NOFILE).ok())
    {
        setrlimit(Resource::RLIMIT_NOFILE, soft, hard).ok();
    }
    let started =
        find(launch).and_then(|program| match start(&program, &launch.arguments, launch, stdio) {
            // A script without `#!` is for `sh`, which knows it from a binary.
            Err(Errno::ENOEXEC) => {
                let shell = ["sh", "-c", r#"exec "$0" "$@""#].map(|word| word.as_bytes().into());
                start("/bin/sh".as_ref(), &[&shell, &*launch.arguments].concat(), launch, stdio)
            }
            started => started,
        });
    // The keeper must not keep a filesystem busy.
    std::env::set_current_dir("/").ok();
    started.map_err(|error| explain(error, &launch.program))
}

/// Looks on the command's own `PATH`, where `posix_spawnp` would look on the keeper's.
fn find(Launch { program, variables, .. }: &Launch) -> nix::Result<PathBuf> {
    if program.contains(&b'/') {
        return Ok(program.as_path().into());
    }
    let path = variables.iter().find(|(name, _)| &**name == b"PATH");
    let directories =
        std::env::split_paths(path.map_or(DEFAULT_PATH.as_ref(), |(_, path)| path.as_path()));
    let mut files = directories
        .map(|directory| directory.join(program.as_path()))
        .filter(|file| file.is_file())
        .peekable();
    let refusal = if files.peek().is_some() { Errno::EACCES } else { Errno::ENOENT };
    files.find(|file| access(file, AccessFlags::X_OK).is_ok()).ok_or(refusal)
}

fn start(
    program: &Path,
    arguments: &[ByteString],
    launch: &Launch,
    stdio: &[OwnedFd],
) -> nix::Result<u32> {
    let mut attributes = PosixSpawnAttr::init()?;
    let new_session = PosixSpawnFlags::from_bits_retain(nix::libc::POSIX_SPAWN_SETSID.into());
    attributes.set_flags(
        new_session
            | PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF
            | PosixSpawnFlags::POSIX_SPAWN_SETSIGMASK,
    )?;
    // Ignored and blocked signals are inherited, from `nohup` for one.
    attributes.set_sigdefault(&SigSet::all())?;
    attributes.set_sigmask(&SigSet::empty())?;

    let mut actions = PosixSpawnFileActions::init()?;
    if let Some(terminal) = &launch.terminal {
        // A terminal that the leader of a session opens becomes that session's own.
        actions.add_open(0, terminal.as_path(), OFlag::O_RDWR, Mode::empty())?;
    }
    for (descriptor, number) in
        <&[OwnedFd; 3]>::try_from(stdio).map_err(|_| Errno::EMFILE)?.iter().zip(0..)
    {
        actions.add_dup2(descriptor.as_raw_fd(), number)?;
    }

    let text = |bytes: Vec<u8>| CString::new(bytes).map_err(|_| Errno::EINVAL);
    let arguments = arguments
        .iter()
        .map(|argument| text(argument.to_vec()))
        .collect::<nix::Result<Vec<_>>>()?;
    let variables =
        launch.variables.iter().map(|(name, value)| text([name, &b"="[..], value].concat()));
    let variables = variables.collect::<nix::Result<Vec<_>>>()?;
    posix_spawn(program, &actions, &attributes, &arguments, &variables)
        .map(|pid| pid.as_raw() as u32)
}

fn explain(error: Errno, program: &ByteString) -> Error {
    let cause = Error::io(&format!("run {program:?}"), error);
    match error {
        Errno::ENOENT if program.contains(&b'/') => Error { code: Code::CommandNotFound, ..cause }
            .hint("check that it is there, and so is the interpreter that its first line names"),
        Errno::ENOENT => Error::new(
            Code::CommandNotFound,
            format!("there is no program {program:?} on the PATH"),
        )
        .hint("name it by its path, or use -c for what only a shell knows"),
        Errno::E2BIG => Error { code: Code::TooLarge, ..cause }
            .hint("Linux takes 128 KiB for one argument or script; send more as input"),
        _ => Error { code: Code::CannotRun, ..cause }
            .hint("check that it is a program that the account may run"),
    }
}
