//! The calls that differ between Linux and the other systems that a controller runs on.

use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{OFlag, renameat};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use rustix::fs::{RenameFlags, renameat_with};

use crate::fs;

/// Opens a directory only to reach what is in it, which needs no permission to read it.
#[cfg(target_os = "linux")]
pub(crate) const SEARCH_ONLY: OFlag = OFlag::O_PATH;
#[cfg(not(target_os = "linux"))]
pub(crate) const SEARCH_ONLY: OFlag = OFlag::O_RDONLY;

/// Names the running kernel. Containers share it, as they share device and inode numbers.
pub(crate) fn machine() -> Option<String> {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()
}

/// Whether two directories are on different mounts, even of one filesystem.
pub(crate) fn crosses_mount(one: BorrowedFd, other: BorrowedFd) -> bool {
    // "." can never be renamed, but the kernel compares the mounts before it says so. Unlike a
    // mount id, this needs neither a recent kernel nor /proc.
    renameat(one, ".", other, ".") == Err(Errno::EXDEV)
}

/// Renames, but fails if the new name is taken.
pub(crate) fn rename_new(
    from_directory: BorrowedFd,
    from: &Path,
    to_directory: BorrowedFd,
    to: &Path,
) -> io::Result<()> {
    use rustix::io::Errno;
    match renameat_with(from_directory, from, to_directory, to, RenameFlags::NOREPLACE) {
        // NFS and old kernels lack the flag, and leave a race between the look and the rename.
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => match fs::lookup(to_directory, to)? {
            Some(_) => Err(Errno::EXIST.into()),
            None => Ok(renameat(from_directory, from, to_directory, to)?),
        },
        result => Ok(result?),
    }
}

/// Makes all that was written to the filesystem of `file` durable.
pub(crate) fn sync_filesystem(file: &std::fs::File) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    return Ok(nix::unistd::syncfs(file)?);
    #[cfg(not(target_os = "linux"))]
    {
        nix::unistd::sync();
        file.sync_all()
    }
}

/// Calls `visit` with every name in an open directory, `.` and `..` included.
// Not inlined into a recursive caller, whose every frame would then hold the buffer.
#[inline(never)]
pub(crate) fn for_each_name(
    directory: &std::fs::File,
    mut visit: impl FnMut(&[u8]),
) -> io::Result<()> {
    // musl's `readdir` asks for only 2 KiB at a time.
    #[cfg(target_os = "linux")]
    let mut buffer = [std::mem::MaybeUninit::uninit(); 32 << 10];
    #[cfg(target_os = "linux")]
    let mut entries = rustix::fs::RawDir::new(directory, &mut buffer);
    #[cfg(not(target_os = "linux"))]
    let mut entries = rustix::fs::Dir::read_from(directory)?;
    while let Some(entry) = entries.next() {
        visit(entry?.file_name().to_bytes());
    }
    Ok(())
}

/// Where the first data at or after `offset` starts, or `None` if only a hole follows.
pub(crate) fn next_data(file: &std::fs::File, offset: u64) -> Option<u64> {
    match rustix::fs::seek(file, rustix::fs::SeekFrom::Data(offset)) {
        Err(rustix::io::Errno::NXIO) => None,
        // A filesystem that cannot say is read through.
        found => Some(found.unwrap_or(offset)),
    }
}

/// Lets a pipe hold several chunks, so that its ends wake each other less. Does nothing to others.
pub fn widen_pipe(_pipe: BorrowedFd) {
    #[cfg(target_os = "linux")]
    nix::fcntl::fcntl(_pipe, nix::fcntl::FcntlArg::F_SETPIPE_SZ(1 << 20)).ok();
}

/// Raises the soft limit on open files, which allows larger batches. For a program's `main`.
pub fn raise_descriptor_limit() {
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        setrlimit(Resource::RLIMIT_NOFILE, hard.min(1 << 16).max(soft), hard).ok();
    }
}

#[cfg(not(target_os = "linux"))]
impl crate::dispatch::Handle for longreach_protocol::ops::Processes {
    fn handle(
        self,
        _: crate::dispatch::Context,
        _: crate::dispatch::Stream<Self>,
    ) -> longreach_protocol::Result<()> {
        Err(longreach_protocol::Error::new(
            longreach_protocol::Code::Unsupported,
            "only Linux processes can be listed",
        ))
    }
}
