//! A file as it is before a change.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use longreach_protocol::ops::{Guard, MAX_SNAPSHOT, Version};
use longreach_protocol::{ByteString, Code, Error, Kind, Metadata, Result};
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag};

use crate::fs;
use crate::read::{identity_version, snapshot};

/// The kernel's own limit on links in a path.
const MAX_LINKS: usize = 40;

#[derive(Clone, Default, PartialEq)]
pub(crate) enum Content {
    #[default]
    Missing,
    File(Vec<u8>),
    Link(ByteString),
    /// A file of more than [`MAX_SNAPSHOT`] bytes, which can only be appended to.
    Large,
}

impl Content {
    pub(crate) fn bytes(&self) -> &[u8] {
        match self {
            Self::Missing | Self::Large => &[],
            Self::File(bytes) => bytes,
            Self::Link(target) => target,
        }
    }

    pub(super) fn version(&self) -> Option<Version> {
        match self {
            Self::Missing | Self::Large => None,
            Self::File(bytes) => Some(Version::of(bytes)),
            Self::Link(target) => Some(Version(!Version::of(target).0)),
        }
    }
}

/// `path` without any link above its last component, nor in that if `follow`. It need not exist.
pub(crate) fn real_path(path: &Path, follow: bool) -> Result<PathBuf> {
    let resolve = || -> io::Result<PathBuf> {
        let mut path = path.to_owned();
        for _ in 0..MAX_LINKS {
            let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
                return path.canonicalize();
            };
            let real = real_directory(parent)?.join(name);
            match real.read_link() {
                Ok(target) if follow => path = real.with_file_name("").join(target),
                _ => return Ok(real),
            }
        }
        Err(Errno::ELOOP.into())
    };
    resolve().map_err(|error| fs::unreachable_path(path, error))
}

fn real_directory(path: &Path) -> io::Result<PathBuf> {
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Err(error), Some(parent), Some(name))
            if error.kind() == ErrorKind::NotFound && !path.is_symlink() =>
        {
            Ok(real_directory(parent)?.join(name))
        }
        (real, ..) => real,
    }
}

/// The error for content past the limit for text.
pub fn too_large() -> Error {
    Error::new(Code::TooLarge, format!("it is over {} MiB, the limit for text", MAX_SNAPSHOT >> 20))
        .hint("`read --raw` and `copy` take files of any size")
}

pub(crate) struct Subject {
    /// As the request spelled it.
    pub(crate) path: PathBuf,
    /// From [`real_path`].
    pub(crate) real: PathBuf,
    pub(crate) content: Content,
    pub(crate) metadata: Option<Metadata>,
    pub(crate) version: Option<Version>,
    /// A file above it, or a directory in its place, that the same commit removes.
    pub(crate) blocker: Option<PathBuf>,
}

impl Subject {
    /// Reads what is at `real`, which must be a file, a link or nothing.
    pub(crate) fn read(path: &Path, real: PathBuf) -> Result<Self> {
        let failed = |error| Error::io("read it", error).at(path);
        let metadata = fs::lookup(AT_FDCWD, &real).map_err(failed)?;
        let content = match metadata.map(|metadata| (metadata.kind, metadata.size)) {
            None => Content::Missing,
            Some((Kind::Symlink, _)) => {
                Content::Link(fs::read_link(AT_FDCWD, &real).map_err(failed)?)
            }
            Some((Kind::File, ..=MAX_SNAPSHOT)) => {
                let bytes =
                    fs::open(AT_FDCWD, &real, OFlag::O_RDONLY).and_then(|file| snapshot(&file));
                bytes.map_err(failed)?.map_or(Content::Large, Content::File)
            }
            Some((Kind::File, _)) => Content::Large,
            Some((kind, _)) => {
                return Err(Error::new(
                    Code::WrongKind,
                    format!("it is a {}, not a regular file", kind.noun()),
                )
                .at(path));
            }
        };
        let version = content.version().or(metadata.as_ref().map(identity_version));
        Ok(Self {
            path: path.components().collect(),
            real,
            content,
            metadata,
            version,
            blocker: None,
        })
    }

    /// A file that cannot exist until `blocker` has gone.
    pub(super) fn behind(path: &Path, real: PathBuf, blocker: PathBuf) -> Self {
        Self {
            path: path.to_owned(),
            real,
            content: Content::Missing,
            metadata: None,
            version: None,
            blocker: Some(blocker),
        }
    }

    /// The directory in which its new content is staged.
    pub(super) fn directory(&self) -> &Path {
        self.blocker.as_ref().unwrap_or(&self.real).parent().unwrap_or(&self.real)
    }

    /// The nearest directory that exists, from there up.
    pub(super) fn existing_directory(&self) -> &Path {
        self.directory().ancestors().find(|above| above.is_dir()).unwrap_or(Path::new("/"))
    }

    pub(super) fn check(&self, guard: Guard) -> Result<()> {
        let error = match (guard, self.version) {
            (Guard::Missing, Some(_)) => Error::new(Code::AlreadyExists, "it exists already"),
            (Guard::Version(expected), now) if now != Some(expected) => {
                let now = now.map_or("it no longer exists".into(), |now| {
                    format!("its version is now {now}")
                });
                Error::new(Code::Stale, format!("it has changed: {now}"))
                    .hint("read it again, and make the change anew")
            }
            _ => return Ok(()),
        };
        Err(error.at(&self.path))
    }

    /// The content of a regular file that exists and is not too large.
    pub(super) fn text(&self) -> Result<&[u8]> {
        match &self.content {
            Content::File(bytes) => Ok(bytes),
            Content::Large => Err(too_large().at(&self.path)),
            Content::Link(_) => Err(Error::new(Code::WrongKind, "it is a symlink").at(&self.path)),
            Content::Missing => Err(fs::unreachable_path(&self.path, ErrorKind::NotFound.into())),
        }
    }

    /// Only what [`Subject::check_untouched`] needs.
    pub(crate) fn without_content(self) -> Self {
        Self { content: Content::Missing, ..self }
    }

    /// Fails if a program that does not take our locks has changed it since it was read.
    pub(crate) fn check_untouched(&self) -> Result<()> {
        let state =
            |of: Option<Metadata>| of.map(|of| (of.identity, of.size, of.modified, of.changed));
        let now = fs::lookup(AT_FDCWD, &self.real)
            .map_err(|error| Error::io("read it", error).at(&self.path))?;
        let may_hide_change =
            self.metadata.is_some_and(|metadata| metadata.changed.seconds >= fs::recent_seconds());
        if state(now) != state(self.metadata)
            || (may_hide_change
                && Self::read(&self.path, self.real.clone())?.version != self.version)
        {
            return Err(Error::new(Code::Stale, "another program has just changed it")
                .at(&self.path)
                .hint("run it again"));
        }
        Ok(())
    }
}
