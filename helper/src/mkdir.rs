use std::path::Path;

use longreach_protocol::ops::CreateDirectory;
use longreach_protocol::{Code, Error, Result};
use nix::fcntl::AT_FDCWD;

use crate::dispatch::{Context, Handle, Stream};
use crate::fs;

impl Handle for CreateDirectory {
    fn handle(self, _: Context, _: Stream<Self>) -> Result<bool> {
        create_all(self.path.as_path())
    }
}

/// Durably creates `path` and its missing parents, all or none. Says whether any was missing.
pub(crate) fn create_all(path: &Path) -> Result<bool> {
    let missing: Vec<_> = path.ancestors().take_while(|path| !path.is_dir()).collect();
    let mut created = Vec::new();
    for path in missing.into_iter().rev() {
        match create(path) {
            Ok(true) => created.push(path),
            Ok(false) => {}
            Err(error) => {
                let left = created.iter().rev().any(|path| std::fs::remove_dir(path).is_err());
                return Err(error.at(path).after_changes(left));
            }
        }
    }
    Ok(!created.is_empty())
}

fn create(path: &Path) -> Result<bool> {
    let sync_parent = |()| fs::sync_directory(fs::open_directory(AT_FDCWD, &path.join(".."))?);
    match std::fs::create_dir(path).and_then(sync_parent) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => {
            Err(Error::io("create the directory", error))
        }
        Err(_) if path.is_dir() => Ok(false),
        Err(_) => Err(Error::new(Code::WrongKind, "it exists and is not a directory")),
    }
}
