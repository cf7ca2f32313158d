//! Remembers the digests of files, so that comparing one again takes only a look at its inode.

use std::hash::BuildHasher;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use foldhash::quality::FixedState;
use longreach_protocol::ops::Digest;
use longreach_protocol::{ByteString, Cancellation, Kind, Metadata};
use nix::fcntl::OFlag;
use parking_lot::Mutex;

use super::content::{BlockReader, extent};
use crate::change::History;
use crate::dispatch::Context;
use crate::{fs, platform};

/// The most that a table of 13 MB holds.
const CAPACITY: usize = 229_000;

/// Reading less than this again costs less than a file to spare it. Each file counts as 16 KiB more.
const WORTH_SAVING: u64 = 4 << 20;

/// A hash of a file's identity, size and times, which any change of it moves.
type Stamp = [u8; 16];

fn stamp(Metadata { identity, size, modified, changed, .. }: &Metadata) -> Stamp {
    let times = [modified, changed].map(|time| (time.seconds, time.nanoseconds));
    let state = FixedState::default().hash_one((identity.device, size, times));
    (u128::from(identity.inode) << 64 | u128::from(state)).to_be_bytes()
}

#[derive(Default)]
pub(crate) struct Digests(Mutex<Table>);

#[derive(Default)]
struct Table {
    /// Each says whether it has been of use since it was loaded.
    known: HashMap<Stamp, (Digest, bool)>,
    /// The work that went into those that were not loaded.
    added: u64,
}

impl Digests {
    pub(super) fn recall(&self, found: &Metadata) -> Option<Digest> {
        let mut table = self.0.lock();
        let (digest, is_used) = table.known.get_mut(&stamp(found))?;
        *is_used = true;
        Some(*digest)
    }

    /// That of the regular file `name`, if it can be read.
    pub(super) fn read(
        &self,
        directory: impl AsFd,
        name: &Path,
        cancellation: &Cancellation,
    ) -> Option<Digest> {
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
        let Table { known, added } = &mut *self.0.lock();
        if known.len() >= CAPACITY {
            // A random half stays. Removing in place would leave the table no room, and it would grow.
            let kept: Vec<_> = known.drain().step_by(2).collect();
            known.extend(kept);
        }
        known.insert(stamp(found), (digest, true));
        *added = added.saturating_add(found.size + (16 << 10));
    }
}

/// Runs a transfer of `paths`. A target's helper stays, and has its digests in memory. On this
/// machine they are kept in a file, of stamps and digests in turn. Damage to that only costs time.
pub(super) fn remembering<'a, T>(
    context: Context,
    paths: impl Iterator<Item = &'a ByteString>,
    transfer: impl FnOnce(Context) -> T,
) -> T {
    if !context.account.is_local() {
        return transfer(context);
    }
    let store = History::apart(context.account, "digests");
    let key: PathBuf =
        paths.flat_map(|path| path.as_path().iter().filter(|name| *name != "/")).collect();
    let saved = store.fetch(&key).unwrap_or_default();
    let parse = |record: &[u8; size_of::<(Stamp, Digest)>()]| {
        Some((*record.first_chunk()?, (*record.last_chunk()?, false)))
    };
    let known = saved.as_chunks().0.iter().filter_map(parse).collect();
    drop(saved);
    let digests = Digests(Mutex::new(Table { known, added: 0 }));

    let result = transfer(Context { digests: &digests, ..context });
    let Table { known, added } = digests.0.into_inner();
    if added >= WORTH_SAVING {
        let used = known.iter().filter(|(_, (_, is_used))| *is_used);
        let records: Vec<_> = used.flat_map(|(stamp, (digest, _))| [&stamp[..], digest]).collect();
        store.store(&key, &records.concat(), false).and_then(|pending| pending.keep()).ok();
    }
    result
}
