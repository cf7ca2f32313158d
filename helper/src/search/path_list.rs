//! Many paths in less memory than a `PathBuf` for each would take.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Paths with a value each. Neighbours share the text of their directory.
pub(super) struct PathList<T = ()> {
    text: Vec<u8>,
    pub(super) items: Vec<Item<T>>,
}

pub(super) struct Item<T> {
    directory: Range<usize>,
    name: Range<usize>,
    pub(super) value: T,
}

impl<T> Default for PathList<T> {
    fn default() -> Self {
        Self { text: Vec::new(), items: Vec::new() }
    }
}

impl<T> PathList<T> {
    pub(super) fn push(&mut self, path: &Path, value: T) {
        let (directory, name) = split_name(path);
        let latest = self.items.last().map(|item| item.directory.clone());
        // In a static helper, `==` goes byte by byte.
        let directory = latest
            .filter(|latest| memchr::arch::all::is_equal(&self.text[latest.clone()], directory))
            .unwrap_or_else(|| self.append(directory));
        let name = self.append(name);
        self.items.push(Item { directory, name, value });
    }

    fn append(&mut self, text: &[u8]) -> Range<usize> {
        let start = self.text.len();
        self.text.extend_from_slice(text);
        start..self.text.len()
    }

    /// Puts it together in `buffer`.
    pub(super) fn path<'a>(&self, item: &Item<T>, buffer: &'a mut Vec<u8>) -> &'a Path {
        buffer.clear();
        buffer.extend_from_slice(&self.text[item.directory.clone()]);
        buffer.extend_from_slice(&self.text[item.name.clone()]);
        Path::new(OsStr::from_bytes(buffer))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (PathBuf, &T)> {
        self.items.iter().map(|item| (self.path(item, &mut Vec::new()).into(), &item.value))
    }
}

/// All up to and with the last slash, and the rest. `Path::parent` would parse it.
pub(super) fn split_name(path: &Path) -> (&[u8], &[u8]) {
    let path = path.as_os_str().as_bytes();
    path.split_at(memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1))
}
