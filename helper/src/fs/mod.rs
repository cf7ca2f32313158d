//! Files by directory handle: no call here follows a link in its last component.

mod anchor;
pub(crate) mod case;
mod cursor;
mod filter;
mod remove;
mod scan;
mod tree;

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

pub(crate) use anchor::{Anchor, is_indirect, unreachable_path};
pub(crate) use cursor::{Cursor, Directory};
pub(crate) use filter::{PathFilter, bad_glob, check_glob};
use longreach_protocol::{ByteString, Identity, Kind, Metadata, Timestamp};
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag, openat, readlinkat};
use nix::sys::stat::{FchmodatFlags, FileStat, Mode, SFlag, fchmodat, fstat, fstatat};
pub(crate) use remove::{Interrupt, discard, remove, remove_some};
pub(crate) use scan::{Visitor, scan};
pub(crate) use tree::{Tree, footprint};

use crate::platform::SEARCH_ONLY;

// The widths of these fields differ between systems.
#[allow(clippy::unnecessary_cast)]
fn describe(stat: FileStat) -> Metadata {
    let kind = match SFlag::from_bits_truncate(stat.st_mode) & SFlag::S_IFMT {
        SFlag::S_IFREG => Kind::File,
        SFlag::S_IFDIR => Kind::Directory,
        SFlag::S_IFLNK => Kind::Symlink,
        _ => Kind::Special,
    };
    let time = |seconds, nanoseconds| Timestamp { seconds, nanoseconds: nanoseconds as u32 };
    Metadata {
        kind,
        mode: (stat.st_mode & 0o7777) as u16,
        uid: stat.st_uid,
        gid: stat.st_gid,
        size: stat.st_size as u64,
        sparse: kind == Kind::File && (stat.st_blocks as u64) * 512 < stat.st_size as u64,
        hard_linked: kind != Kind::Directory && stat.st_nlink > 1,
        modified: time(stat.st_mtime as i64, stat.st_mtime_nsec),
        changed: time(stat.st_ctime as i64, stat.st_ctime_nsec),
        identity: Identity { device: stat.st_dev as u64, inode: stat.st_ino as u64 },
    }
}

pub(crate) fn metadata(file: impl AsFd) -> io::Result<Metadata> {
    Ok(describe(fstat(file)?))
}

/// What has this name, if anything.
pub(crate) fn lookup(directory: impl AsFd, name: &Path) -> io::Result<Option<Metadata>> {
    match fstatat(directory, name, AtFlags::AT_SYMLINK_NOFOLLOW) {
        Ok(stat) => Ok(Some(describe(stat))),
        Err(Errno::ENOENT) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// The identity of what is at an absolute path, if that can be found out.
pub(crate) fn identity_at(path: &Path) -> Option<Identity> {
    Some(lookup(AT_FDCWD, path).ok()??.identity)
}

pub(crate) fn read_link(directory: impl AsFd, name: &Path) -> io::Result<ByteString> {
    Ok(readlinkat(directory, name)?.into())
}

/// Opens without blocking on a FIFO. What `flags` create is private.
pub(crate) fn open(directory: impl AsFd, name: &Path, flags: OFlag) -> io::Result<File> {
    let always = OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
    Ok(openat(directory, name, flags | always, mode(0o600))?.into())
}

/// A handle for reaching what is in a directory.
pub(crate) fn open_directory(parent: impl AsFd, name: &Path) -> io::Result<OwnedFd> {
    Ok(open(parent, name, SEARCH_ONLY | OFlag::O_DIRECTORY)?.into())
}

/// As [`open_directory`], for a directory that must still be the one that was seen before.
pub(crate) fn reopen_directory(
    parent: impl AsFd,
    name: &Path,
    identity: Identity,
) -> io::Result<OwnedFd> {
    let directory = open_directory(parent, name)?;
    if metadata(&directory)?.identity != identity {
        return Err(io::Error::other("a directory on the way was replaced meanwhile"));
    }
    Ok(directory)
}

/// A handle that can list, lock and sync the directory itself.
pub(crate) fn readable(directory: impl AsFd) -> io::Result<File> {
    open(directory, Path::new("."), OFlag::O_RDONLY | OFlag::O_DIRECTORY)
}

/// The names in a directory, sorted.
pub(crate) fn names(directory: impl AsFd) -> io::Result<Vec<ByteString>> {
    let mut names = Vec::new();
    crate::platform::for_each_name(&readable(directory)?, |name| {
        names.extend(Some(ByteString::from(name)).filter(ByteString::is_file_name))
    })?;
    names.sort_unstable();
    Ok(names)
}

/// Makes a directory's names durable, where its filesystem and its mode allow that.
pub(crate) fn sync_directory(directory: impl AsFd) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match readable(directory).and_then(|directory| directory.sync_all()) {
        Err(error) if matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported) => {
            Ok(())
        }
        result => result,
    }
}

pub(crate) fn mode(bits: u16) -> Mode {
    Mode::from_bits_truncate(bits.into())
}

pub(crate) fn set_directory_mode(directory: impl AsFd, bits: u16) -> io::Result<()> {
    Ok(fchmodat(directory, ".", mode(bits), FchmodatFlags::FollowSymlink)?)
}

/// Gives the owner the right to change a read-only directory. Returns its mode before, or `None`
/// if it was not read-only or is not ours.
pub(crate) fn make_writable(directory: BorrowedFd) -> Option<u16> {
    let before = metadata(directory).ok()?.mode;
    (before & 0o200 == 0 && set_directory_mode(directory, before | 0o700).is_ok()).then_some(before)
}

/// Change times from this second on prove nothing: on the coarsest clock that a filesystem stamps
/// changes with, such a file can change again without its times showing it.
pub(crate) fn recent_seconds() -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64 - 2
}

pub(crate) fn is_ours(metadata: &Metadata) -> bool {
    metadata.uid == nix::unistd::geteuid().as_raw()
}

const WORKING_PREFIX: &str = ".longreach-";

pub(crate) fn is_working_name(name: &[u8]) -> bool {
    name.starts_with(WORKING_PREFIX.as_bytes())
}

/// The name under which Longreach keeps work on `name` beside it. The same name and purpose always
/// give the same result, so a later run finds what an interrupted one left.
pub(crate) fn working_name(name: &[u8], purpose: &str) -> ByteString {
    format!("{WORKING_PREFIX}{}.{purpose}", &blake3::hash(name).to_hex()[..24]).into_bytes().into()
}
