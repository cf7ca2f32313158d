//! The calls that differ between Linux and the other systems that a controller runs on.

use std::io;
use std::os::fd::{BorrowedFd, RawFd};
use std::path::Path;
use std::sync::OnceLock;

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

/// ext4, XFS, Btrfs and F2FS, as `statfs` numbers them.
#[cfg(target_os = "linux")]
pub(crate) const DISK_FILESYSTEMS: [u32; 4] = [0xef53, 0x5846_5342, 0x9123_683e, 0xf2f5_2010];

/// Names the running kernel. Containers share it, as they share device and inode numbers.
pub(crate) fn machine() -> Option<String> {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()
}

pub(crate) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// The value of the first line of one of the system's files that reads `name`, `separator`, value.
pub(crate) fn field(file: &Path, name: &str, separator: char) -> Option<String> {
    let text = std::fs::read_to_string(file).ok()?;
    let (_, value) = text
        .lines()
        .filter_map(|line| line.split_once(separator))
        .find(|(key, _)| key.trim() == name)?;
    Some(value.trim().trim_matches(['"', '\'']).to_owned())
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

/// Sees to it that whatever changes `file` from now on moves its change time, and says whether that
/// is certain. It is not where times come from a server, are made up, or miss writes to a mapping.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub(crate) fn arm_change_time(file: &std::fs::File) -> bool {
    use std::os::fd::AsRawFd;

    use nix::libc::{SYNC_FILE_RANGE_WAIT_BEFORE, SYNC_FILE_RANGE_WRITE, sync_file_range};
    // A write to a mapped page is only noticed if the page has been written out since the last.
    let flags = SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE;
    rustix::fs::fstatfs(file).is_ok_and(|found| DISK_FILESYSTEMS.contains(&(found.f_type as u32)))
        // SAFETY: It takes only numbers, and the descriptor is open.
        && unsafe { sync_file_range(file.as_raw_fd(), 0, 0, flags) } == 0
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn arm_change_time(_: &std::fs::File) -> bool {
    false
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

static INHERITED_DESCRIPTOR_LIMIT: OnceLock<u64> = OnceLock::new();

/// Raises the soft limit on open files, which allows larger batches. For a program's `main`.
pub fn raise_descriptor_limit() {
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        INHERITED_DESCRIPTOR_LIMIT.get_or_init(|| soft);
        setrlimit(Resource::RLIMIT_NOFILE, hard.min(1 << 16).max(soft), hard).ok();
    }
}

/// What that limit was, if it has been raised.
#[cfg(target_os = "linux")]
pub(crate) fn inherited_descriptor_limit() -> Option<u64> {
    INHERITED_DESCRIPTOR_LIMIT.get().copied()
}

/// Closes all but stdio, so that a process that stays keeps no pipe or lock of whoever started it.
/// For the very start of a program's `main`.
pub fn close_inherited_descriptors() {
    let entries = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let descriptors: Vec<RawFd> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in descriptors.into_iter().filter(|descriptor| *descriptor > 2) {
        nix::unistd::close(descriptor).ok();
    }
}

/// Makes `content` a program that is in no directory. The path holds for as long as the file is open.
pub fn program_in_memory(_content: &[u8]) -> io::Result<(std::fs::File, std::path::PathBuf)> {
    #[cfg(target_os = "linux")]
    {
        use std::os::fd::AsRawFd;
        let flags = rustix::fs::MemfdFlags::CLOEXEC;
        let mut file = std::fs::File::from(rustix::fs::memfd_create("longreach-helper", flags)?);
        io::Write::write_all(&mut file, _content)?;
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        Ok((file, path.into()))
    }
    #[cfg(not(target_os = "linux"))]
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(not(target_os = "linux"))]
mod without_processes {
    use longreach_protocol::{Code, Error, Result, ops};

    use crate::dispatch::{Context, Handle, Stream};

    macro_rules! refuse {
        ($($operation:ident),*) => {$(
            impl Handle for ops::$operation {
                fn handle(self, _: Context, _: Stream<Self>) -> Result<Self::Reply> {
                    Err(Error::new(Code::Unsupported, "processes are only listed and run on Linux"))
                }
            }
        )*};
    }

    refuse!(
        Processes, Run, Steer, StartJob, Jobs, WatchJob, JobScreen, SendToJob, StopJob, RemoveJob,
        Settle, Tunnel
    );
}
