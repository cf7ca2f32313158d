use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use longreach_protocol::{ByteString, Code, Error, Identity, Metadata, Result};
use nix::fcntl::AT_FDCWD;

use super::Directory;

/// A name in a directory that has been resolved once and is known by its identity from then on.
#[derive(Clone)]
pub(crate) struct Anchor {
    /// As the request spelled it, for messages.
    pub(crate) path: PathBuf,
    /// Free of links.
    pub(crate) parent: PathBuf,
    pub(crate) parent_identity: Identity,
    pub(crate) name: ByteString,
    /// The request ended in `.` or `..`, or was `/`, and so stands for the directory it leads to.
    pub(crate) indirect: bool,
}

impl Anchor {
    /// Follows links in all but the last component. A trailing slash changes nothing.
    pub(crate) fn resolve(path: &Path) -> Result<Self> {
        Self::try_resolve(path).map_err(|error| unreachable_path(path, error))
    }

    fn try_resolve(path: &Path) -> io::Result<Self> {
        let indirect = is_indirect(path);
        let direct = if indirect { path.canonicalize()? } else { path.to_owned() };
        let parent = direct.parent().unwrap_or(&direct).canonicalize()?;
        let name = direct.file_name().unwrap_or(OsStr::new(".")).as_bytes().into();
        let parent_identity = super::metadata(super::open_directory(AT_FDCWD, &parent)?)?.identity;
        Ok(Self { path: path.components().collect(), parent, parent_identity, name, indirect })
    }

    /// Another name in the same directory, which messages still call by this one's path.
    pub(crate) fn renamed(&self, name: ByteString) -> Self {
        Self { name, ..self.clone() }
    }

    pub(crate) fn open_parent(&self) -> Result<Directory> {
        super::reopen_directory(AT_FDCWD, &self.parent, self.parent_identity)
            .map(Arc::new)
            .map_err(|error| unreachable_path(&self.path, error))
    }

    pub(crate) fn lookup(&self) -> Result<Option<Metadata>> {
        super::lookup(self.open_parent()?, self.name.as_path())
            .map_err(|error| unreachable_path(&self.path, error))
    }

    pub(crate) fn metadata(&self) -> Result<Metadata> {
        self.lookup()?.ok_or_else(|| unreachable_path(&self.path, io::ErrorKind::NotFound.into()))
    }

    pub(crate) fn real_path(&self) -> PathBuf {
        self.parent.join(self.name.as_path()).components().collect()
    }

    /// The directories that this is below.
    pub(crate) fn ancestors(&self) -> Vec<Identity> {
        self.parent.ancestors().filter_map(super::identity_at).collect()
    }
}

pub(crate) fn is_indirect(path: &Path) -> bool {
    let mut names = path.as_os_str().as_bytes().rsplit(|byte| *byte == b'/');
    matches!(names.find(|name| !name.is_empty()), None | Some(b"." | b".."))
}

/// The error for a path that cannot be looked at.
pub(crate) fn unreachable_path(path: &Path, error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::NotFound => Error::new(Code::NotFound, "no such file or directory"),
        _ => Error::io("open it", error),
    }
    .at(path)
}
