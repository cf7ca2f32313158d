//! Looking at files, and the changes that destroy nothing of the user's.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Never, Operation};
use crate::{ByteString, Effect, Entry, Error, Metadata};

/// Files up to this size are versioned by their content.
pub const MAX_SNAPSHOT: u64 = 32 << 20;

/// Tells one state of a file from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version(pub u128);

impl Version {
    /// The version of a file with this content.
    pub fn of(content: &[u8]) -> Self {
        Self(u128::from_be_bytes(
            *blake3::hash(content).as_bytes().first_chunk().expect("a hash has 32 bytes"),
        ))
    }
}

impl std::str::FromStr for Version {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        u128::from_str_radix(text, 16)
            .ok()
            .filter(|_| text.len() == 32)
            .map(Self)
            .ok_or("a version is 32 hex digits")
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

/// Describes a path, without following a final link.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stat {
    pub path: ByteString,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct StatReply {
    pub metadata: Metadata,
    pub link: Option<ByteString>,
    pub version: Version,
}

impl Operation for Stat {
    type Input = Never;
    type Output = Never;
    type Reply = StatReply;

    fn mutates(&self) -> bool {
        false
    }
}

/// What an offset and a limit count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unit {
    /// Lines, of which the first is 1.
    #[default]
    Lines,
    /// Bytes, of which the first is 0.
    Bytes,
}

/// Which part of a file to read, and what to say about it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ReadOptions {
    /// What the offset and the limit count.
    pub unit: Unit,
    /// Where to start. A negative offset counts from the end.
    pub offset: Option<i64>,
    /// The most to read.
    pub limit: Option<u64>,
    /// Also give the whole file's version, which means reading all of it up to 32 MiB.
    pub version: bool,
}

/// Streams the bytes of a regular file, following links.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Read {
    pub path: ByteString,
    pub options: ReadOptions,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ReadOutput {
    /// Comes first, if it was asked for. With it comes the number of lines, unless the file is large.
    Version(Version, Option<u64>),
    Bytes(ByteString),
}

impl Operation for Read {
    type Input = Never;
    type Output = ReadOutput;
    type Reply = ();

    fn mutates(&self) -> bool {
        false
    }
}

/// Streams a path and what is below it, to a depth.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct List {
    pub path: ByteString,
    pub depth: u16,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ListOutput {
    Entries(Vec<Entry>),
    Unreadable(Error),
}

impl Operation for List {
    type Input = Never;
    type Output = ListOutput;
    type Reply = ();

    fn mutates(&self) -> bool {
        false
    }
}

/// Creates a directory and its missing parents. The reply says whether it was missing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CreateDirectory {
    pub workspace: ByteString,
    pub path: ByteString,
}

impl Operation for CreateDirectory {
    type Input = Never;
    type Output = Never;
    type Reply = bool;

    const EFFECT: Option<fn(&Self::Reply) -> Effect> = Some(|_| Effect::Applied);

    fn mutates(&self) -> bool {
        true
    }
}

/// Removes every cached helper from beside the running one. The reply counts them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Uninstall;

impl Operation for Uninstall {
    type Input = Never;
    type Output = Never;
    type Reply = u64;

    fn mutates(&self) -> bool {
        true
    }
}
