use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Every entry of a tree, with its kind, mode, modification time, and content or link.
pub fn snapshot(root: &Path) -> BTreeMap<PathBuf, String> {
    let (mut entries, mut pending) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(path) = pending.pop() {
        let found = path.symlink_metadata().unwrap_or_else(|error| panic!("{path:?}: {error}"));
        let content = if found.is_dir() {
            pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
            String::new()
        } else if found.is_file() {
            blake3::Hasher::new()
                .update_reader(fs::File::open(&path).unwrap())
                .unwrap()
                .finalize()
                .to_string()
        } else {
            format!("{:?}", path.read_link().ok())
        };
        let facts =
            format!("{:o} {}.{:09} {content}", found.mode(), found.mtime(), found.mtime_nsec());
        entries.insert(path.strip_prefix(root).unwrap().to_owned(), facts);
    }
    entries
}

#[track_caller]
pub fn assert_same_tree(expected: &Path, actual: &Path) {
    let (one, other) = (snapshot(expected), snapshot(actual));
    let differing = one.keys().chain(other.keys()).find(|path| one.get(*path) != other.get(*path));
    if let Some(path) = differing {
        panic!(
            "{expected:?} and {actual:?} differ at {path:?}: {:?}, {:?}",
            one.get(path),
            other.get(path)
        );
    }
}
