//! `ctl`: work on another Linux machine as if it were local.

// musl's own allocator serialises threads. glibc's is sooner ready than this one.
#[cfg(target_env = "musl")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    longreach::cli::main()
}
