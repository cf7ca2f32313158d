//! Opens one file after another with few system calls, which is where a search spends its time.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::fcntl::{OFlag, open, openat};
use nix::sys::stat::Mode;

use super::path_list::split_name;
use crate::platform::SEARCH_ONLY;

/// Holds all but a few files of a source tree, and still fits a core's cache.
const BUFFER: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Opener {
    /// The latest file's directory. Its siblings are opened without walking the path again.
    directory: Option<(Vec<u8>, OwnedFd)>,
    buffer: Vec<u8>,
}

impl Opener {
    /// The start of the file at an absolute `path`, and the file if there may be more.
    pub(super) fn open(&mut self, path: &Path) -> io::Result<(&[u8], Option<File>)> {
        let (parent, name) = split_name(path);
        let directory = match &mut self.directory {
            Some((known, directory)) if known == parent => directory,
            other => {
                let directory =
                    open(OsStr::from_bytes(parent), SEARCH_ONLY | OFlag::O_CLOEXEC, Mode::empty())?;
                &mut other.insert((parent.to_vec(), directory)).1
            }
        };
        // Without blocking, in case it has become a FIFO since the walk saw it.
        let flags = OFlag::O_RDONLY | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
        let mut file = File::from(openat(directory, name, flags, Mode::empty())?);

        self.buffer.resize(BUFFER, 0);
        let mut filled = 0;
        while filled < BUFFER {
            match file.read(&mut self.buffer[filled..]) {
                Ok(0) => return Ok((&self.buffer[..filled], None)),
                Ok(length) => filled += length,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok((&self.buffer, Some(file)))
    }
}
