//! Many paths in less memory than a `PathBuf` for each would take.

use std::ffi::OsString;
use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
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
        let directory = latest
            .filter(|latest| self.text[latest.clone()] == *directory)
            .unwrap_or_else(|| self.append(directory));
        let name = self.append(name);
        self.items.push(Item { directory, name, value });
    }

    fn append(&mut self, text: &[u8]) -> Range<usize> {
        let start = self.text.len();
        self.text.extend_from_slice(text);
        start..self.text.len()
    }

    pub(super) fn path(&self, item: &Item<T>) -> PathBuf {
        let parts = [&item.directory, &item.name].map(|part| &self.text[part.clone()]);
        OsString::from_vec(parts.concat()).into()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (PathBuf, &T)> {
        self.items.iter().map(|item| (self.path(item), &item.value))
    }
}

/// All up to and with the last slash, and the rest. `Path::parent` would parse it.
pub(super) fn split_name(path: &Path) -> (&[u8], &[u8]) {
    let path = path.as_os_str().as_bytes();
    path.split_at(memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1))
}
