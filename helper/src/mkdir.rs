use std::path::{Path, PathBuf};

use longreach_protocol::ops::CreateDirectory;
use longreach_protocol::{Code, Error, Kind, Result};
use nix::fcntl::AT_FDCWD;

use crate::change::real_path;
use crate::dispatch::{Context, Handle, Stream};
use crate::fs;
use crate::policy::Policy;

impl Handle for CreateDirectory {
    fn handle(self, context: Context, _: Stream<Self>) -> Result<bool> {
        let path = self.path.as_path();
        if let Some(real) = real_path(path, false).ok().filter(|_| !path.is_dir()) {
            Policy::new(context, self.workspace.as_path())
                .check_write(&real, Kind::Directory)
                .map_err(|error| error.at(path))?;
        }
        Ok(!create_all(path)?.is_empty())
    }
}

/// Durably creates `path` and its missing parents, all or none, and returns those that were missing.
pub(crate) fn create_all(path: &Path) -> Result<Vec<PathBuf>> {
    let missing: Vec<_> = path.ancestors().take_while(|path| !path.is_dir()).collect();
    let mut created = Vec::new();
    for path in missing.into_iter().rev() {
        match create(path) {
            Ok(is_new) => created.extend(is_new.then(|| path.to_owned())),
            Err(error) => return Err(take_back(&created, error.at(path))),
        }
    }
    Ok(created)
}

/// Removes what [`create_all`] made, because of `cause`. If something is in it by now, it stays,
/// and the returned error says that there was an effect.
pub(crate) fn take_back(created: &[PathBuf], cause: Error) -> Error {
    cause.after_changes(created.iter().rev().any(|path| std::fs::remove_dir(path).is_err()))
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
