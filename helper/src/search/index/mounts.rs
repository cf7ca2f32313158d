//! The mounts that bear on a tree. No event announces a new one.

use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

pub(super) struct Mounts {
    table: File,
    /// As the table spells it.
    root: PathBuf,
    /// The line and the path of those at, above or below the root.
    known: Vec<(Vec<u8>, PathBuf)>,
}

impl Mounts {
    pub(super) fn around(root: &Path) -> Option<Self> {
        let mut mounts = Self {
            table: File::open("/proc/self/mountinfo").ok()?,
            root: spell(root),
            known: Vec::new(),
        };
        mounts.known = mounts.read()?;
        Some(mounts)
    }

    fn read(&mut self) -> Option<Vec<(Vec<u8>, PathBuf)>> {
        let mut text = Vec::new();
        self.table.rewind().and_then(|()| self.table.read_to_end(&mut text)).ok()?;
        let mounts = text.split(|byte| *byte == b'\n').filter_map(|line| {
            let path =
                Path::new(std::ffi::OsStr::from_bytes(line.split(|byte| *byte == b' ').nth(4)?));
            (path.starts_with(&self.root) || self.root.starts_with(path))
                .then(|| (line.into(), path.into()))
        });
        Some(mounts.collect())
    }

    pub(super) fn have_changed(&mut self) -> bool {
        let is_quiet =
            poll(&mut [PollFd::new(&self.table, PollFlags::PRI)], Some(&Timespec::default()))
                == Ok(0);
        !is_quiet && self.read().is_none_or(|now| now != self.known)
    }

    /// A file that is mounted by itself has its events in the directory that it comes from.
    pub(super) fn is_mount(&self, path: &Path) -> bool {
        let spelled = spell(path);
        self.known.iter().any(|(_, mount)| mount.as_os_str() == spelled.as_os_str())
    }
}

fn spell(path: &Path) -> PathBuf {
    let mut spelled = Vec::new();
    for byte in path.as_os_str().as_bytes() {
        match byte {
            b' ' | b'\t' | b'\n' | b'\\' => spelled.extend(format!("\\{byte:03o}").bytes()),
            _ => spelled.push(*byte),
        }
    }
    std::ffi::OsStr::from_bytes(&spelled).into()
}

/// Whether every change in this directory passes through this kernel, under the name that it lists.
pub(super) fn is_watchable(directory: &File) -> bool {
    // tmpfs, overlayfs, ZFS and bcachefs.
    const OTHERS: [u32; 4] = [0x0102_1994, 0x794c_7630, 0x2fc1_2fc1, 0xca45_1a4e];
    const FOLDS_CASE: u32 = 0x4000_0000;
    rustix::fs::fstatfs(directory).is_ok_and(|found| {
        [crate::platform::DISK_FILESYSTEMS, OTHERS].as_flattened().contains(&(found.f_type as u32))
    }) && !rustix::fs::ioctl_getflags(directory).is_ok_and(|flags| flags.bits() & FOLDS_CASE != 0)
}
