//! `read`: any range of a file of any size.

use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read as _, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use longreach_protocol::ops::{MAX_SNAPSHOT, Read, ReadOptions, ReadOutput, Unit, Version};
use longreach_protocol::{CHUNK, Cancellation, Code, Error, Kind, Metadata, Result};
use nix::fcntl::OFlag;

use crate::channel::Outlet;
use crate::dispatch::{Context, Handle, Stream};
use crate::fs;

impl Handle for Read {
    fn handle(self, context: Context, stream: Stream<Self>) -> Result<()> {
        let (path, options) = (self.path.as_path(), self.options);
        if options.unit == Unit::Lines && options.offset == Some(0) {
            return Err(Error::new(Code::InvalidInput, "there is no line 0")
                .hint("lines count from 1, and bytes from 0 with --raw"));
        }
        let sender =
            RangeSender { options, output: &stream.output, cancellation: context.cancellation };
        open_regular(path).and_then(|file| sender.send_file(file)).map_err(|error| error.at(path))
    }
}

fn open_regular(path: &Path) -> Result<File> {
    let refuse = |what: &str| Err(Error::new(Code::WrongKind, format!("it is {what}")));
    // Looked at first, since merely opening a device can have effects.
    match path.metadata().map_err(|error| fs::unreachable_path(path, error))? {
        found if found.is_dir() => refuse("a directory").map_err(|error| error.hint("use `list`")),
        found if !found.is_file() => refuse("a FIFO, socket or device, not a regular file"),
        _ => {
            let flags = (OFlag::O_NONBLOCK | OFlag::O_NOCTTY).bits();
            OpenOptions::new().read(true).custom_flags(flags).open(path).map_err(read_failed)
        }
    }
}

fn read_failed(error: io::Error) -> Error {
    Error::io("read it", error)
}

/// All of a file, or `None` if it is over [`MAX_SNAPSHOT`].
pub(crate) fn snapshot(file: &File) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::with_capacity(file.metadata()?.len().min(MAX_SNAPSHOT) as usize + 1);
    file.take(MAX_SNAPSHOT + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() as u64 <= MAX_SNAPSHOT).then_some(bytes))
}

/// The version of what is too large to hash or has no content. Any write moves the change time.
pub(crate) fn identity_version(metadata: &Metadata) -> Version {
    let Metadata { identity, size, changed, .. } = metadata;
    let facts = [identity.inode, *size, changed.seconds as u64, changed.nanoseconds.into()];
    Version(!Version::of(facts.map(u64::to_be_bytes).as_flattened()).0)
}

fn count_lines(text: &[u8]) -> u64 {
    let is_open_ended = text.last().is_some_and(|byte| *byte != b'\n');
    memchr::memchr_iter(b'\n', text).count() as u64 + u64::from(is_open_ended)
}

struct RangeSender<'a> {
    options: ReadOptions,
    output: &'a dyn Outlet<ReadOutput>,
    cancellation: &'a Cancellation,
}

impl RangeSender<'_> {
    fn send_file(&self, mut file: File) -> Result<()> {
        let metadata = fs::metadata(&file).map_err(read_failed)?;
        if metadata.kind != Kind::File {
            return Err(Error::new(Code::Stale, "it was replaced while it was being opened"));
        }
        // Kernel files misstate their size as 0 or a page, so their end is only found by reading.
        let from_end = self.options.offset.is_some_and(|offset| offset < 0);
        let whole = (self.options.version && metadata.size <= MAX_SNAPSHOT)
            || (from_end && metadata.size <= CHUNK as u64);
        let content = if whole { snapshot(&file).map_err(read_failed)? } else { None };
        if self.options.version {
            let version =
                content.as_deref().map_or_else(|| identity_version(&metadata), Version::of);
            self.output.send(ReadOutput::Version(version, content.as_deref().map(count_lines)))?;
        }
        if let Some(content) = content {
            return self.send_range(io::Cursor::new(content));
        }
        if whole {
            file.rewind().map_err(read_failed)?;
        }
        self.send_range(BufReader::with_capacity(CHUNK, file))
    }

    fn send_range(&self, mut file: impl BufRead + Seek) -> Result<()> {
        let ReadOptions { unit, offset, limit, .. } = self.options;
        match (unit, offset) {
            (_, None) => {}
            (Unit::Lines, Some(line @ 0..)) => self.take(&mut file, line as u64 - 1, |_| Ok(()))?,
            (Unit::Lines, Some(back)) => self.seek_lines_back(&mut file, back.unsigned_abs())?,
            (Unit::Bytes, Some(offset @ 0..)) => {
                seek(&mut file, SeekFrom::Start(offset as u64))?;
            }
            (Unit::Bytes, Some(back)) => {
                let start = seek(&mut file, SeekFrom::End(0))?.saturating_add_signed(back);
                seek(&mut file, SeekFrom::Start(start))?;
            }
        }
        let send = |bytes: &[u8]| self.output.send(ReadOutput::Bytes(bytes.into()));
        self.take(&mut file, limit.unwrap_or(u64::MAX), send)
    }

    /// Hands the next `count` lines or bytes to `consume`, a chunk at a time.
    fn take(
        &self,
        file: &mut impl BufRead,
        mut count: u64,
        consume: impl Fn(&[u8]) -> Result<()>,
    ) -> Result<()> {
        while count > 0 {
            self.cancellation.check()?;
            let buffer = file.fill_buf().map_err(read_failed)?;
            let buffer = &buffer[..buffer.len().min(CHUNK)];
            let (length, taken) = match self.options.unit {
                _ if buffer.is_empty() => break,
                _ if count == u64::MAX => (buffer.len(), 0),
                Unit::Bytes => {
                    let length = count.min(buffer.len() as u64);
                    (length as usize, length)
                }
                Unit::Lines => match (1..=count).zip(memchr::memchr_iter(b'\n', buffer)).last() {
                    Some((lines, newline)) if lines == count => (newline + 1, lines),
                    last => (buffer.len(), last.map_or(0, |(lines, _)| lines)),
                },
            };
            consume(&buffer[..length])?;
            file.consume(length);
            count -= taken;
        }
        Ok(())
    }

    /// Moves to the start of the last `lines` lines, reading no more than those.
    fn seek_lines_back(&self, file: &mut (impl BufRead + Seek), mut lines: u64) -> Result<()> {
        // The last byte ends the last line, whether or not it is a newline.
        let mut end = seek(file, SeekFrom::End(0))?.saturating_sub(1);
        while end > 0 {
            self.cancellation.check()?;
            let start = seek(file, SeekFrom::Start(end.saturating_sub(CHUNK as u64)))?;
            let mut block = vec![0; (end - start) as usize];
            file.read_exact(&mut block).map_err(read_failed)?;
            for newline in memchr::memrchr_iter(b'\n', &block) {
                lines -= 1;
                if lines == 0 {
                    return seek(file, SeekFrom::Start(start + newline as u64 + 1)).map(drop);
                }
            }
            end = start;
        }
        seek(file, SeekFrom::Start(0)).map(drop)
    }
}

fn seek(file: &mut impl Seek, position: SeekFrom) -> Result<u64> {
    file.seek(position).map_err(read_failed)
}
