//! Names that differ only in case, which some filesystems take for one.

use std::hash::BuildHasher;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use foldhash::quality::FixedState;
use nix::fcntl::AT_FDCWD;

/// The same for all spellings of a name or a path.
pub(crate) fn fold(name: &[u8]) -> u64 {
    FixedState::default().hash_one(String::from_utf8_lossy(name).to_uppercase())
}

/// For a name that two spellings have led to: whether those are one entry of `directory`. Inode
/// numbers do not tell, since a FUSE or SMB filesystem may give each spelling its own.
pub(crate) fn is_one_entry(directory: impl AsFd, name: &[u8]) -> bool {
    let name = fold(name);
    super::names(directory)
        .is_ok_and(|names| names.iter().filter(|listed| fold(listed) == name).count() < 2)
}

/// For two paths that exist and differ only in case.
pub(crate) fn are_one(one: &Path, other: &Path) -> bool {
    let shared: PathBuf = one.iter().zip(other).map_while(|(a, b)| (a == b).then_some(a)).collect();
    let name = one.iter().nth(shared.iter().count()).unwrap_or_default();
    super::open_directory(AT_FDCWD, &shared)
        .is_ok_and(|directory| is_one_entry(directory, name.as_bytes()))
}
