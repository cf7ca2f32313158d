//! A job's log: the latest of its output, in files named after the cursor at which each begins.
//!
//! Whatever no file covers has been dropped, for the limit or for a full disk.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use longreach_protocol::CHUNK;

const PREFIX: &str = "log-";

/// The limit is divided among this many files, so at least seven eighths of it are kept.
const SEGMENTS: usize = 8;

pub(crate) struct LogWriter {
    directory: PathBuf,
    segment_size: u64,
    segments: VecDeque<PathBuf>,
    /// The last segment and its room, unless a write has failed.
    open: Option<(File, u64)>,
    cursor: u64,
}

impl LogWriter {
    pub(crate) fn new(directory: &Path, limit: u64, cursor: u64) -> Self {
        let segment_size = (limit / SEGMENTS as u64).max(1);
        Self {
            directory: directory.into(),
            segment_size,
            segments: VecDeque::new(),
            open: None,
            cursor,
        }
    }

    /// Returns the cursor after `bytes`. It cannot fail: a job never waits for room on a disk.
    pub(crate) fn append(&mut self, mut bytes: &[u8]) -> u64 {
        let end = self.cursor + bytes.len() as u64;
        while !bytes.is_empty() {
            let Ok(written) = self.write(bytes) else { break };
            self.cursor += written as u64;
            bytes = &bytes[written..];
        }
        self.cursor = end;
        end
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (mut file, room) = match self.open.take().filter(|(_, room)| *room > 0) {
            Some(open) => open,
            None => return self.begin_segment(bytes),
        };
        let written = file.write(&bytes[..bytes.len().min(room as usize)])?;
        self.open = Some((file, room - written as u64));
        Ok(written)
    }

    fn begin_segment(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.segments.len() == SEGMENTS {
            self.segments.pop_front().map(std::fs::remove_file);
        }
        let path = self.directory.join(format!("{PREFIX}{}", self.cursor));
        self.open = Some((
            File::options().write(true).create_new(true).mode(0o600).open(&path)?,
            self.segment_size,
        ));
        // An empty one must not push out one that holds something.
        let written = self.write(bytes).inspect_err(|_| drop(std::fs::remove_file(&path)))?;
        self.segments.push_back(path);
        Ok(written)
    }
}

pub(super) enum Piece {
    Bytes(Vec<u8>),
    Dropped(u64),
}

pub(super) struct LogReader<'a> {
    directory: &'a Path,
    /// A segment and where it begins. It can be read even after it has been removed.
    open: Option<(u64, File)>,
}

impl<'a> LogReader<'a> {
    pub(super) fn new(directory: &'a Path) -> Self {
        Self { directory, open: None }
    }

    /// Where each segment begins and ends, in order.
    fn segments(&self) -> io::Result<Vec<(u64, u64)>> {
        let range = |entry: std::fs::DirEntry| {
            let start: u64 = entry.file_name().to_str()?.strip_prefix(PREFIX)?.parse().ok()?;
            Some((start, start.checked_add(entry.metadata().ok()?.len())?))
        };
        let mut segments: Vec<_> = self.directory.read_dir()?.flatten().filter_map(range).collect();
        segments.sort_unstable();
        Ok(segments)
    }

    pub(super) fn end(&self) -> io::Result<u64> {
        Ok(self.segments()?.last().map_or(0, |(_, end)| *end))
    }

    /// What comes at `cursor`, which is before `end`. The writer must have got to `end`.
    pub(super) fn read(&mut self, cursor: u64, end: u64) -> io::Result<Piece> {
        loop {
            if let Some((start, file)) = self.open.as_ref().filter(|(start, _)| *start <= cursor) {
                let mut bytes = vec![0; (end - cursor).min(CHUNK as u64) as usize];
                let length = file.read_at(&mut bytes, cursor - start)?;
                if length > 0 {
                    bytes.truncate(length);
                    return Ok(Piece::Bytes(bytes));
                }
            }
            let next = self.segments()?.into_iter().find(|(_, segment_end)| *segment_end > cursor);
            let start = next.map_or(end, |(start, _)| start.min(end));
            if start > cursor {
                return Ok(Piece::Dropped(start - cursor));
            }
            self.open = match File::open(self.directory.join(format!("{PREFIX}{start}"))) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => None,
                file => Some((start, file?)),
            };
        }
    }

    /// The cursor of the last `lines` lines before `end`, or 0 if there are no more than that.
    pub(super) fn tail(&mut self, lines: u64, end: u64) -> io::Result<u64> {
        let Some(mut to_pass) = lines.checked_sub(1) else { return Ok(end) };
        for (start, segment_end) in self.segments()?.into_iter().rev() {
            // A newline at the very end starts no line.
            let mut before = segment_end.min(end.saturating_sub(1));
            while before > start {
                let from = before.saturating_sub(CHUNK as u64).max(start);
                let Piece::Bytes(bytes) = self.read(from, before)? else { return Ok(0) };
                for newline in memchr::memrchr_iter(b'\n', &bytes) {
                    match to_pass.checked_sub(1) {
                        Some(fewer) => to_pass = fewer,
                        None => return Ok(from + newline as u64 + 1),
                    }
                }
                before = from;
            }
        }
        Ok(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_output_is_kept_within_the_limit_and_the_rest_is_counted() {
        let directory = tempfile::tempdir().unwrap();
        let (mut writer, mut printed) = (LogWriter::new(directory.path(), 800, 0), Vec::new());
        for number in 0..400 {
            let text = format!("{}\n", "x".repeat(number * 7 % 131));
            printed.extend(text.as_bytes());
            let end = writer.append(text.as_bytes());

            let (mut reader, mut cursor, mut kept) =
                (LogReader::new(directory.path()), 0, Vec::new());
            while cursor < end {
                cursor += match reader.read(cursor, end).unwrap() {
                    Piece::Dropped(length) => length,
                    Piece::Bytes(bytes) => kept.write(&bytes).unwrap() as u64,
                };
            }
            assert!(
                printed.ends_with(&kept) && (printed.len().min(700)..=800).contains(&kept.len())
            );
            assert_eq!((end, reader.end().unwrap()), (printed.len() as u64, end));
            assert_eq!(reader.tail(1, end).unwrap(), end - text.len() as u64);
            assert_eq!([0, 1000].map(|lines| reader.tail(lines, end).unwrap()), [end, 0]);
        }
    }
}
