//! The helper that is uploaded to targets: `identify` prints its own hash, `serve` speaks the
//! protocol on stdin and stdout. It starts itself for `keep`, to watch over one command, and through
//! a login shell for `environment`.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use longreach_helper::{Helper, THRIFT_SWITCH, cache, keeper, platform, print_environment};
use longreach_protocol::{Link, LinkDriver, write_greeting};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use tokio::net::unix::pipe;
use tokio::signal::unix::{SignalKind, signal};

// musl's own allocator serialises threads.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Failure = Box<dyn std::error::Error>;

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("longreach-helper: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<(), Failure> {
    let arguments: Vec<_> = std::env::args_os().collect();
    let [executable, command] = &arguments[..] else {
        return Err("this program is started by `ctl`".into());
    };
    // Not `current_exe`, which needs /proc.
    let executable = || std::path::absolute(executable);
    match command.to_str() {
        Some("identify") => println!("{}", cache::file_name(&std::fs::read(executable()?)?)),
        Some("serve") => serve(executable()?)?,
        Some(keeper::COMMAND) => keeper::keep()?,
        Some("environment") => print_environment()?,
        _ => return Err("unknown command".into()),
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn serve(executable: PathBuf) -> Result<(), Failure> {
    std::env::set_current_dir(Path::new("/"))?;
    platform::raise_descriptor_limit();
    THRIFT_SWITCH.get_or_init(|| set_thrift);
    let reader = pipe::Receiver::from_owned_fd_unchecked(prepare(std::io::stdin().as_fd())?)?;
    let mut writer = pipe::Sender::from_owned_fd_unchecked(prepare(std::io::stdout().as_fd())?)?;

    let mut terminate = signal(SignalKind::terminate())?;
    let link = Arc::new(Link::default());
    let helper = Helper::new(link.clone(), executable);
    write_greeting(&mut writer, &Ok(helper.hello())).await?;
    helper.prune();
    // A silent controller may only be suspended. But a change holds locks, which the next attempt
    // needs long before sshd would notice that the link is dead.
    let driver = LinkDriver { reader, writer, minds_silence: || helper.is_changing() };
    tokio::select! {
        _ = driver.run(link, |frame| helper.deliver(frame)) => {}
        // From a successor, which has to know that nothing more will happen.
        _ = terminate.recv() => {}
    }

    // Cancelled work gets a moment to put back what it had set aside.
    helper.cancel_all();
    let idle = async {
        while !helper.is_idle() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    Ok(tokio::time::timeout(Duration::from_secs(60), idle).await?)
}

fn set_thrift(is_on: bool) {
    // The second is mimalloc's default. Below the first, a stream's buffers would go back too.
    let kibibytes = if is_on { 1 << 10 } else { 32 << 10 };
    mimalloc::option_set(mimalloc::sys::mi_option_arena_purge_immediate_size, kibibytes);
}

/// Depending on how it was built, sshd gives us pipes or sockets. tokio's pipes drive both.
fn prepare(descriptor: BorrowedFd) -> std::io::Result<OwnedFd> {
    platform::widen_pipe(descriptor);
    fcntl(descriptor, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    descriptor.try_clone_to_owned()
}
