//! Writes the index with some entries changed, and all others byte for byte as they were.

use std::collections::{BTreeMap, HashSet};

use longreach_protocol::Metadata;
use sha1::Digest;

use super::{
    ASSUME_UNCHANGED, EXTENDED, Entry, FIELDS, INTENT_TO_ADD, IndexFile, SIZE, SKIP_WORKTREE,
};
use crate::git::repository::{Blob, directories};

/// The flags hold a path's length up to this.
const LENGTH: u16 = 0x0fff;

/// What one path's entry becomes.
#[derive(Default)]
pub(in crate::git) struct Update {
    pub(in crate::git) path: Vec<u8>,
    pub(in crate::git) blob: Option<Blob>,
    /// The file that has exactly this content, so that Git need not read it again.
    pub(in crate::git) stat: Option<Metadata>,
    /// Git has been told not to look at its file, and that must stay so.
    pub(in crate::git) skipped: bool,
    pub(in crate::git) intent_to_add: bool,
}

struct Encoder<'a> {
    bytes: Vec<u8>,
    version: u32,
    count: u32,
    previous: &'a [u8],
}

impl<'a> Encoder<'a> {
    /// `head` is the entry's fields and its id. Returns where it starts.
    fn entry(&mut self, head: &[u8], flags: u16, extended_flags: u16, path: &'a [u8]) -> usize {
        let start = self.bytes.len();
        let flags = flags & !(LENGTH | EXTENDED) | path.len().min(LENGTH.into()) as u16;
        self.bytes.extend_from_slice(head);
        self.bytes.extend((flags | if extended_flags == 0 { 0 } else { EXTENDED }).to_be_bytes());
        if extended_flags != 0 {
            self.bytes.extend(extended_flags.to_be_bytes());
            self.version = self.version.max(3);
        }
        if self.version == 4 {
            let shared =
                path.iter().zip(self.previous).take_while(|(one, other)| one == other).count();
            let (mut dropped, at) = (self.previous.len() - shared, self.bytes.len());
            self.bytes.push(dropped as u8 & 0x7f);
            while dropped >= 0x80 {
                dropped = (dropped >> 7) - 1;
                self.bytes.insert(at, dropped as u8 | 0x80);
            }
            self.bytes.extend_from_slice(&path[shared..]);
            self.bytes.push(0);
        } else {
            self.bytes.extend_from_slice(path);
            self.bytes.resize(start + (self.bytes.len() - start + 1).next_multiple_of(8), 0);
        }
        (self.previous, self.count) = (path, self.count + 1);
        start
    }

    fn extension(&mut self, signature: &[u8], content: &[u8]) {
        self.bytes.extend([signature, &(content.len() as u32).to_be_bytes(), content].concat());
    }
}

impl IndexFile {
    /// The file after `updates`. Entries that `smudge` picks lose their size, so that Git rereads
    /// their files. Of the extensions, the cached trees are kept up to date and the resolved
    /// conflicts stay. The others are caches that would be stale, which Git builds again.
    pub(in crate::git) fn updated(
        &self,
        updates: &[Update],
        smudge: impl Fn(&Entry) -> bool,
    ) -> Vec<u8> {
        // A file takes the place of a directory, and a directory that of a file.
        let mut dropped = vec![false; self.entries.len()];
        for Update { path, blob, .. } in updates {
            let above = directories(path).map(|directory| self.at(directory));
            let in_the_way = above
                .chain([self.with_prefix(&self.entries, &[path, &b"/"[..]].concat())])
                .filter(|_| blob.is_some());
            for entry in in_the_way.chain([self.at(path)]).flatten() {
                dropped[self.entries.partition_point(|other| other.offset < entry.offset)] = true;
            }
        }
        let additions: BTreeMap<_, _> = updates
            .iter()
            .filter_map(|update| Some((&update.path[..], (update, update.blob?))))
            .collect();
        let mut additions = additions.into_iter().peekable();

        let mut encoder = Encoder {
            bytes: Vec::with_capacity(self.bytes.len() + 4096),
            version: self.version.max(2),
            count: 0,
            previous: b"",
        };
        encoder.bytes.resize(12, 0);
        let kept = self
            .entries
            .iter()
            .zip(dropped)
            .filter(|(_, dropped)| !dropped)
            .map(|(entry, _)| Some(entry));
        for entry in kept.chain([None]) {
            while let Some((path, (update, blob))) =
                additions.next_if(|(path, _)| entry.is_none_or(|entry| *path < self.path(entry)))
            {
                let old = self.at(path).first().filter(|_| update.skipped);
                let extended_flags = old.map_or(0, |old| old.extended_flags & SKIP_WORKTREE)
                    | if update.intent_to_add { INTENT_TO_ADD } else { 0 };
                encoder.entry(
                    &head(update.stat, blob),
                    old.map_or(0, |old| old.flags & ASSUME_UNCHANGED),
                    extended_flags,
                    path,
                );
            }
            let Some(entry) = entry else { break };
            let start = encoder.entry(
                &self.bytes[entry.offset..][..4 * FIELDS + self.id_length],
                entry.flags,
                entry.extended_flags,
                self.path(entry),
            );
            if smudge(entry) {
                encoder.bytes[start + 4 * SIZE..][..4].fill(0);
            }
        }

        if self.extension(b"TREE").is_some() {
            encoder.extension(b"TREE", &self.cached_trees_after(updates));
        }
        self.extension(b"REUC").inspect(|content| encoder.extension(b"REUC", content));
        let Encoder { mut bytes, version, count, .. } = encoder;
        bytes[..12]
            .copy_from_slice([*b"DIRC", version.to_be_bytes(), count.to_be_bytes()].as_flattened());
        match self.id_length {
            20 => bytes.extend(sha1::Sha1::digest(&bytes)),
            _ => bytes.extend(sha2::Sha256::digest(&bytes)),
        }
        bytes
    }

    fn cached_trees_after(&self, updates: &[Update]) -> Vec<u8> {
        let paths = updates.iter().map(|update| &update.path[..]);
        let touched: HashSet<_> =
            paths.clone().flat_map(directories).chain(paths.clone()).chain([&b""[..]]).collect();
        // What was below a path that is now a file has gone with it.
        let replaced: HashSet<_> = paths.collect();
        let mut content = Vec::new();
        for tree in self.cached_tree_list() {
            let path = tree.prefix.trim_suffix(b"/");
            match touched.contains(path) || directories(path).any(|above| replaced.contains(above))
            {
                true => content.extend(
                    [tree.name, format!("\0-1 {}\n", tree.subdirectories).as_bytes()].concat(),
                ),
                false => content.extend_from_slice(tree.bytes),
            }
        }
        content
    }
}

/// An entry's fields and its id. Without a `stat` they match no file.
fn head(stat: Option<Metadata>, blob: Blob) -> Vec<u8> {
    let fields = stat.map_or(
        [0, 0, 0, 0, 0, 0, blob.mode, 0, 0, 0],
        |Metadata { changed, modified, identity, uid, gid, size, .. }| {
            [
                changed.seconds as u32,
                changed.nanoseconds,
                modified.seconds as u32,
                modified.nanoseconds,
                identity.device as u32,
                identity.inode as u32,
                blob.mode,
                uid,
                gid,
                size as u32,
            ]
        },
    );
    [fields.map(u32::to_be_bytes).as_flattened(), blob.id.as_bytes()].concat()
}
