//! One file as HEAD, the index and the worktree have it.

use git2::{ObjectType, Oid};
use longreach_protocol::{Code, Error, Kind, Result};
use nix::fcntl::AT_FDCWD;

use super::convert::Conversion;
use super::repository::{
    self, Blob, EXECUTABLE, REGULAR, Repository, SUBMODULE, SYMLINK, as_path, failed,
};
use super::status::{Candidate, Sighting};
use crate::change::{Content, Subject};
use crate::fs;

#[derive(Clone)]
pub(super) struct Side {
    pub(super) blob: Blob,
    /// As Git stores it. `None` for a submodule, and for what is too large.
    pub(super) content: Option<Vec<u8>>,
}

impl Side {
    pub(super) fn stored(repository: &Repository, blob: Blob) -> Result<Self> {
        Ok(Self {
            blob,
            content: if blob.mode == SUBMODULE { None } else { repository.read_blob(blob.id)? },
        })
    }
}

pub(super) fn blob(side: &Option<Side>) -> Option<Blob> {
    side.as_ref().map(|side| side.blob)
}

/// What the worktree has at a path.
pub(super) enum Found {
    Nothing,
    File(Subject),
    /// Another repository, at this commit.
    Submodule(Oid),
    /// Git takes it to be as the index has it.
    Unseen,
}

impl Found {
    pub(super) fn read(
        repository: &Repository,
        path: &[u8],
        candidate: &Candidate,
    ) -> Result<Self> {
        let real = repository.root.join(as_path(path));
        let kind = match candidate.worktree {
            Sighting::Absent => return Ok(Self::Nothing),
            Sighting::Skipped => return Ok(Self::Unseen),
            Sighting::Conflicted => {
                return Err(Error::new(Code::Conflict, "it has a merge conflict")
                    .hint("resolve it, and mark that with `git add`"));
            }
            Sighting::Clean | Sighting::Suspect => {
                fs::lookup(AT_FDCWD, &real).map_err(|error| Error::io("read it", error))?
            }
        };
        Ok(match kind.map(|found| found.kind) {
            None | Some(Kind::Special) => Self::Nothing,
            // One that is not checked out, or has no commit yet, has nothing to stage.
            Some(Kind::Directory) => {
                let commit =
                    repository::open(&real).ok().and_then(|inner| inner.head().ok()?.target());
                commit.map_or(Self::Unseen, Self::Submodule)
            }
            Some(Kind::File | Kind::Symlink) => Self::File(Subject::read(&real, real.clone())?),
        })
    }

    /// Tells its states apart without running any filter.
    pub(super) fn identity(&self, index: Option<Blob>) -> Vec<u8> {
        match self {
            Self::Nothing => Vec::new(),
            Self::File(subject) => {
                let is_executable = subject.metadata.is_some_and(|found| found.mode & 0o100 != 0);
                format!("{:?} {is_executable}", subject.version).into()
            }
            Self::Submodule(commit) => commit.as_bytes().into(),
            Self::Unseen => index.map(|blob| blob.id.as_bytes().into()).unwrap_or_default(),
        }
    }

    /// What `git add` would stage.
    pub(super) fn side(
        &self,
        repository: &Repository,
        path: &[u8],
        sighting: Sighting,
        index: Option<&Side>,
    ) -> Result<Option<Side>> {
        let subject = match self {
            Self::Nothing => return Ok(None),
            Self::Submodule(id) => {
                return Ok(Some(Side { blob: Blob { mode: SUBMODULE, id: *id }, content: None }));
            }
            Self::File(subject) if sighting != Sighting::Clean => subject,
            Self::File(_) | Self::Unseen => return Ok(index.cloned()),
        };
        let staged_mode = index.map(|side| side.blob.mode);
        let mode = match (&subject.content, staged_mode) {
            (Content::Link(_), _) => SYMLINK,
            (_, Some(SYMLINK)) if !repository.flag("core.symlinks", true) => SYMLINK,
            _ if !repository.flag("core.fileMode", true) => {
                staged_mode.filter(|mode| *mode == EXECUTABLE).unwrap_or(REGULAR)
            }
            _ if subject.metadata.is_some_and(|found| found.mode & 0o100 != 0) => EXECUTABLE,
            _ => REGULAR,
        };
        if subject.content == Content::Large {
            return Ok(Some(Side {
                blob: Blob { mode, id: hash_large(repository, path, false)? },
                content: None,
            }));
        }
        let conversion =
            if mode == SYMLINK { Conversion::None } else { Conversion::of(repository, path)? };
        let staged = index.and_then(|side| side.content.as_deref()).unwrap_or_default();
        let content = conversion.clean(repository, path, subject.content.bytes(), staged)?;
        Ok(Some(Side {
            blob: Blob { mode, id: repository.hash(&content)? },
            content: Some(content),
        }))
    }
}

/// The id of a file that is too large to hold in memory, which is also stored if `store`.
pub(super) fn hash_large(repository: &Repository, path: &[u8], store: bool) -> Result<Oid> {
    let real = repository.root.join(as_path(path));
    if Conversion::of(repository, path)? == Conversion::None && !repository.is_shared() {
        return match store {
            true => repository.write_blob_from(&real),
            false => Oid::hash_file_ext(ObjectType::Blob, &real, repository.format).map_err(failed),
        };
    }
    let arguments = std::iter::once("hash-object").chain(store.then_some("-w")).chain(["--"]);
    repository
        .parse_id(&repository.git("to convert a very large file", arguments).arg(path).run(b"")?)
}
