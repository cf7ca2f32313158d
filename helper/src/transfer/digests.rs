//! Remembers the digests of files, so that comparing one again takes only a look at its inode.

use std::hash::BuildHasher;
use std::os::fd::AsFd;
use std::path::Path;

use foldhash::HashMap;
use foldhash::quality::FixedState;
use longreach_protocol::ops::Digest;
use longreach_protocol::{Cancellation, Identity, Kind, Metadata};
use nix::fcntl::OFlag;
use parking_lot::Mutex;

use super::content::{BlockReader, extent};
use crate::{fs, platform};

/// The most that a table of 15 MB holds.
const CAPACITY: usize = 229_000;

/// Each digest with a hash of the size and the times that its file had.
#[derive(Default)]
pub(crate) struct Digests(Mutex<HashMap<Identity, (u64, Digest)>>);

fn stamp(Metadata { size, modified, changed, .. }: &Metadata) -> u64 {
    let times = [modified, changed].map(|time| (time.seconds, time.nanoseconds));
    FixedState::default().hash_one((size, times))
}

impl Digests {
    /// That of the regular file `name`, if it can be read.
    pub(super) fn of(
        &self,
        directory: impl AsFd,
        name: &Path,
        cancellation: &Cancellation,
    ) -> Option<Digest> {
        if !self.0.lock().is_empty() {
            let found = fs::lookup(&directory, name).ok()??;
            let known = self.0.lock().get(&found.identity).copied();
            if let Some((_, digest)) = known.filter(|(then, _)| *then == stamp(&found)) {
                return Some(digest);
            }
        }
        let recent = fs::recent_seconds();
        let file = fs::open(directory, name, OFlag::O_RDONLY).ok()?;
        let found = fs::metadata(&file).ok().filter(|found| found.kind == Kind::File)?;
        // All before the reading, so that a change during it leaves a stamp that never fits again.
        let can_be_trusted = found.changed.seconds < recent && platform::arm_change_time(&file);
        let digest =
            BlockReader::new(&file, &found, cancellation).digest_to(extent(&found)).ok()?;
        if can_be_trusted {
            self.remember(&found, digest);
        }
        Some(digest)
    }

    fn remember(&self, found: &Metadata, digest: Digest) {
        let mut known = self.0.lock();
        if known.len() >= CAPACITY {
            known.clear();
        }
        known.insert(found.identity, (stamp(found), digest));
    }
}
