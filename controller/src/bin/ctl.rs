//! `ctl`: work on another Linux machine as if it were local.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    longreach::cli::main()
}
