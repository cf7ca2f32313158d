//! What the two ends of a transfer say to each other.
//!
//! The exporter sends a manifest. The importer checks all of it, then sends a [`Want`] for each
//! regular file, saying what it has already. The exporter answers the wants in order.

use serde::{Deserialize, Serialize};

use super::TransferEvent;
use crate::{ByteString, Entry, Identity, Kind, Metadata};

/// A BLAKE3 hash of a file's content, which does not depend on where its holes are.
pub type Digest = [u8; 32];

/// From exporter to importer.
#[derive(Debug, Serialize, Deserialize)]
pub enum Offer {
    /// The next entries of the manifest are a tree, which is below `ancestors`.
    Tree {
        name: ByteString,
        ancestors: Vec<Identity>,
    },
    Entries(Vec<Entry>),
    ManifestEnd(Summary),
    Answers(Vec<Piece>),
    /// From the controller: the exporter has ended.
    Closed,
}

/// What a manifest says of all its trees.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    /// Names the running kernel, within which identities can be compared.
    pub machine: Option<String>,
    /// A source was expanded as a glob.
    pub expanded: bool,
    /// The exporter is only planning, so the importer must be too.
    pub rehearsal: bool,
    /// Something of the source could not be taken.
    pub has_problems: bool,
    /// Every file's content, in order. The importer then sends no wants, which saves a round trip.
    pub enclosure: Option<Vec<Piece>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EntryId {
    pub tree: u32,
    pub index: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Want {
    Content(ContentWant),
    /// A file's chunks, as a [`Piece::Outline`].
    Outline(EntryId, Cut),
    /// Whether the source's rules keep a path in a tree from a mirror, as a [`Piece::Ignored`].
    Ignored {
        tree: u32,
        relative: ByteString,
        kind: Kind,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ContentWant {
    pub file: EntryId,
    /// The digest of the file that has the final name now.
    pub existing: Option<Digest>,
    /// The length and digest of what an interrupted transfer left.
    pub prefix: Option<(u64, Digest)>,
    pub basis: Option<Box<Basis>>,
    /// Send the content if it differs. If not, only compare.
    pub fetch: bool,
}

impl ContentWant {
    /// From an importer that has nothing of the file.
    pub fn all(file: EntryId) -> Self {
        Self { file, existing: None, prefix: None, basis: None, fetch: true }
    }
}

impl Want {
    /// An upper bound on its size in a message.
    pub fn weight(&self) -> usize {
        100 + match self {
            Self::Content(ContentWant { basis: Some(basis), .. }) => {
                27 * (basis.known.len() + basis.chunks.len())
            }
            Self::Ignored { relative, .. } => relative.len(),
            _ => 0,
        }
    }
}

/// How a file is cut into chunks, at places that follow its content.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Cut {
    /// Chunks have about 2 to this power of bytes.
    pub log_size: u32,
    /// For their hashes. These are short, so a collision must not repeat in the next run.
    pub seed: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Chunk {
    pub offset: u64,
    pub length: u32,
    pub hash: u64,
}

/// Bytes that the new file has at `offset`, and the old one at `from`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Reuse {
    pub offset: u64,
    pub from: u64,
    pub length: u64,
}

/// What the file that is to be replaced can contribute.
#[derive(Debug, Serialize, Deserialize)]
pub struct Basis {
    /// What an outline has shown, in order.
    pub known: Vec<Reuse>,
    /// The rest of the old file.
    pub chunks: Vec<Chunk>,
    pub cut: Cut,
}

/// A part of the answer to a [`Want`].
#[derive(Debug, Serialize, Deserialize)]
pub enum Piece {
    /// The importer's file has this content already.
    Same,
    /// It has not, and no content was asked for.
    Differs,
    /// Blocks follow, from `kept` on. What lies before is as the importer's prefix. `changed` is
    /// there if the manifest's metadata no longer holds.
    Begin {
        changed: Option<Metadata>,
        kept: u64,
    },
    /// [`CHUNK`](crate::CHUNK) bytes, or the last of the file. Skipped blocks are holes.
    Block {
        offset: u64,
        spans: Vec<Span>,
    },
    End {
        size: u64,
        digest: Digest,
    },
    /// The file could not be read, which the exporter's reply explains.
    Failed,
    Outline(Vec<Chunk>),
    Ignored(bool),
}

/// A stretch of a block.
#[derive(Debug, Serialize, Deserialize)]
pub enum Span {
    New(ByteString),
    /// Bytes of the file that is to be replaced.
    Old {
        from: u64,
        length: u32,
    },
}

impl Piece {
    /// An upper bound on its size in a message. Reused bytes count a little, so that the importer
    /// gets to copy them early.
    pub fn weight(&self) -> usize {
        let span = |span: &Span| match span {
            Span::New(bytes) => bytes.len() + 6,
            Span::Old { length, .. } => 16 + *length as usize / 16,
        };
        match self {
            Self::Begin { changed: Some(_), .. } => 96,
            Self::Begin { .. } => 12,
            Self::Block { spans, .. } => 16 + spans.iter().map(span).sum::<usize>(),
            Self::End { .. } => 48,
            Self::Outline(chunks) => 8 + 24 * chunks.len(),
            Self::Same | Self::Differs | Self::Failed | Self::Ignored(_) => 2,
        }
    }
}

/// From controller to exporter.
#[derive(Debug, Serialize, Deserialize)]
pub enum Demand {
    Wants(Vec<Want>),
    /// The importer has ended well. If it `stored` everything durably, a move removes its source.
    Finish {
        stored: bool,
    },
}

/// From importer to controller.
#[derive(Debug, Serialize, Deserialize)]
pub enum ImportOutput {
    Wants(Vec<Want>),
    Event(TransferEvent),
}
