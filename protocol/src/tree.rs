//! Facts about files.

use serde::{Deserialize, Serialize};

use crate::ByteString;

/// What a name in a directory is. A link is never judged by what it points to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// A regular file.
    File,
    /// A directory.
    Directory,
    /// A symbolic link.
    Symlink,
    /// A FIFO, socket or device.
    Special,
}

impl Kind {
    pub fn noun(self) -> &'static str {
        match self {
            Self::File => "file",
            Self::Directory => "directory",
            Self::Symlink => "symlink",
            Self::Special => "special file",
        }
    }
}

/// Time since the Unix epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Timestamp {
    /// Negative before the epoch.
    pub seconds: i64,
    /// After that second.
    pub nanoseconds: u32,
}

/// Names one object on one running kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    /// Its filesystem's device number.
    pub device: u64,
    /// Its number on that filesystem.
    pub inode: u64,
}

/// What `lstat` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Metadata {
    /// What it is.
    pub kind: Kind,
    /// Permission bits, with set-id and sticky.
    pub mode: u16,
    /// Its owner.
    pub uid: u32,
    /// Its group.
    pub gid: u32,
    /// In bytes.
    pub size: u64,
    /// A file that takes less space than its size.
    pub sparse: bool,
    /// A file with more than one name.
    pub hard_linked: bool,
    /// When its content last changed.
    pub modified: Timestamp,
    /// The inode's change time, which no program can set.
    pub changed: Timestamp,
    /// Its device and inode.
    pub identity: Identity,
}

/// One name in a tree. Trees travel in preorder, with siblings sorted by name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// 0 for the root.
    pub depth: u16,
    pub name: ByteString,
    pub metadata: Metadata,
    /// A symlink's own bytes.
    pub link: Option<ByteString>,
}

impl Entry {
    /// The deepest tree that is handled: four times what `PATH_MAX` can name.
    pub const MAX_DEPTH: u16 = 8192;

    /// An upper bound on this entry's size in a message.
    pub fn weight(&self) -> usize {
        96 + self.name.len() + self.link.as_ref().map_or(0, |link| link.len())
    }
}
