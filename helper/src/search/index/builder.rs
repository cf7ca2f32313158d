//! The thread that lists a tree and reads its files, at the lowest priority and only after a search.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use longreach_protocol::ops::MAX_SNAPSHOT;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use procfs::process::{MMPermissions, all_processes};

use super::Subject;
use super::allowance::Pools;
use super::directory::{Content, Stamp};
use super::filters::{Filter, GRAM};
use super::needs::ODD_CASES;
use super::tree::Tree;
use crate::search::thrift::Thrift;

/// An index that no search has asked for in this long is given up.
const LIFETIME: Duration = Duration::from_secs(30 * 60);

/// A search does without an index that is busy for longer.
const PATIENCE: Duration = Duration::from_millis(50);

/// How many entries any search may list to bring the index up to date, which takes milliseconds.
const EFFORT: usize = 4096;

/// After a search, every file is looked at for changes that have no event, if that was this long ago.
const CHECK_DUE: Duration = Duration::from_secs(5);

/// A file is read in pieces of this size.
const PIECE: u64 = 256 << 10;

/// No search looks past a NUL that comes this early.
const BINARY_START: usize = 1024;

pub(super) struct Index {
    pub(super) subject: Subject,
    shared: Arc<Shared>,
    wakeups: SyncSender<()>,
    thread: JoinHandle<()>,
}

#[derive(Default)]
struct Shared {
    /// `None` while it is being listed, and once it cannot be vouched for.
    tree: Mutex<Option<Tree>>,
    /// Searches of names alone need no file to be read.
    reads_content: AtomicBool,
    /// Whether the latest attempt to list it has failed.
    has_failed: AtomicBool,
    is_dropped: AtomicBool,
}

impl Index {
    pub(super) fn start(subject: Subject, pools: Pools, reads_content: bool) -> Option<Self> {
        let (shared, (wakeups, woken)) = (Arc::<Shared>::default(), mpsc::sync_channel(1));
        let (own, own_subject) = (shared.clone(), subject.clone());
        let thread = std::thread::Builder::new()
            .spawn(move || own.attend(&own_subject, &pools, &woken))
            .ok()?;
        Some(Self { subject, shared, wakeups, thread }).inspect(|index| index.wake(reads_content))
    }

    pub(super) fn wake(&self, reads_content: bool) {
        self.shared.reads_content.fetch_or(reads_content, Relaxed);
        self.wakeups.try_send(()).ok();
    }

    /// Whether it is yet to be listed, in whole or in part.
    pub(super) fn is_behind(&self) -> bool {
        self.shared
            .tree
            .try_lock()
            .is_some_and(|tree| tree.as_ref().is_none_or(|tree| tree.is_behind))
    }

    pub(super) fn has_failed(&self) -> bool {
        self.shared.has_failed.load(Relaxed)
    }

    pub(super) fn has_retired(&self) -> bool {
        self.thread.is_finished()
    }

    /// The tree, with every change that has ended, unless doing without it is faster.
    pub(super) fn current(&self, reads_content: bool) -> Option<MappedMutexGuard<'_, Tree>> {
        let mut guard = self.shared.tree.try_lock_for(PATIENCE)?;
        // It is only put back once it is whole again, which holds for a panic too.
        let mut tree = guard.take_if(|tree| !tree.is_behind)?;
        // Listing it all again takes longer than a plain walk, but less than reading the files.
        tree.catch_up(EFFORT + if reads_content { 2 * tree.catalog.files() } else { 0 })?;
        Some(MutexGuard::map(guard, |place| place.insert(tree))).filter(|tree| !tree.is_behind)
    }
}

impl Drop for Index {
    fn drop(&mut self) {
        self.shared.is_dropped.store(true, Relaxed);
    }
}

impl Shared {
    fn attend(&self, subject: &Subject, pools: &Pools, woken: &Receiver<()>) {
        // On Linux, that is for this thread alone.
        rustix::process::nice(19).ok();
        while woken.recv_timeout(LIFETIME).is_ok() && !self.is_dropped.load(Relaxed) {
            let _thrift = Thrift::begin();
            let behind = self.tree.lock().take_if(|tree| tree.is_behind);
            if let Some(mut tree) = behind
                && tree.catch_up(usize::MAX).is_some()
            {
                *self.tree.lock() = Some(tree);
            }
            match self.with_tree(|tree| tree.is_in_doubt(CHECK_DUE)) {
                None => {
                    let tree = Tree::new(subject, pools);
                    self.has_failed.store(tree.is_none(), Relaxed);
                    *self.tree.lock() = tree;
                }
                Some(true) => _ = self.check(&subject.root),
                Some(false) => {}
            }
            self.renew_catalog();
            if self.reads_content.load(Relaxed) {
                self.read_unread(&subject.root);
                self.renew_catalog();
            }
        }
        let tree = self.tree.lock().take();
        drop(tree);
    }

    fn with_tree<T>(&self, work: impl FnOnce(&mut Tree) -> T) -> Option<T> {
        self.tree.lock().as_mut().map(work)
    }

    fn renew_catalog(&self) {
        self.with_tree(|tree| tree.catalog.renew_if_due(&mut tree.root));
    }

    fn read_unread(&self, root: &Path) -> Option<()> {
        let files = self.with_tree(Tree::claim_unread)??;
        let (mapped, mut buffer) = (mapped_inodes(), Vec::new());
        for (way, ()) in files.iter().take_while(|_| !self.is_dropped.load(Relaxed)) {
            let path = root.join(&way);
            let Some((stamp, filter)) = read(&path, &mapped, &mut buffer) else { continue };
            let has_room = self.with_tree(|tree| {
                if let Some((content @ Content::Reading, store)) = tree.file(&way) {
                    let slot = match filter.filter(|_| {
                        !store.mounts.is_mount(&path) && !store.linked.contains(&stamp.inode)
                    }) {
                        Some(filter) => Some(store.filters.insert(&filter, &mut store.memory)?),
                        None => None,
                    };
                    *content = Content::Read(stamp, slot);
                }
                Some(())
            });
            has_room??;
        }
        Some(())
    }

    /// Forgets the files that have changed without an event, or that can.
    fn check(&self, root: &Path) -> Option<()> {
        let stamp = |content: &mut Content| {
            if let Content::Read(stamp, slot) = content {
                Some((*stamp, slot.is_some()))
            } else {
                None
            }
        };
        let (start, files) = (Instant::now(), self.with_tree(|tree| tree.root.gather(stamp))?);
        let mapped = mapped_inodes();
        let changed = Vec::from_iter(files.iter().filter(|(way, (stamp, has_filter))| {
            (*has_filter && mapped.contains(&stamp.inode)) || !stamp.fits(&root.join(way))
        }));
        self.with_tree(|tree| {
            changed.iter().for_each(|(way, _)| tree.forget(way));
            tree.checked = start;
        })
    }
}

/// A file gets no filter if it can change without an event, or if a search reads other text in it than its bytes.
fn read(
    path: &Path,
    mapped: &HashSet<u64>,
    buffer: &mut Vec<u8>,
) -> Option<(Stamp, Option<Filter>)> {
    let flags = nix::libc::O_NONBLOCK | nix::libc::O_NOFOLLOW | nix::libc::O_NOCTTY;
    let file = File::options().read(true).custom_flags(flags).open(path).ok()?;
    let found = file.metadata().ok().filter(|found| found.is_file())?;
    let without_filter = Some((Stamp::of(&found), None));
    buffer.clear();
    (&file).take(BINARY_START as u64).read_to_end(buffer).ok()?;
    if found.nlink() > 1 || mapped.contains(&found.ino()) || crate::search::is_utf16(buffer) {
        return without_filter;
    }
    // If it has grown since, an event says so.
    let length = memchr::memchr(0, buffer).map_or(found.len(), |end| end as u64);
    if length > MAX_SNAPSHOT {
        return without_filter;
    }
    buffer.truncate(length as usize);
    let (mut filter, mut rest) =
        (Filter::new(length as usize), file.take(length - buffer.len() as u64));
    loop {
        buffer.reserve(PIECE as usize);
        let is_last = ((&mut rest).take(PIECE).read_to_end(buffer).ok()? as u64) < PIECE;
        if ODD_CASES.iter().any(|odd| memchr::memmem::find(buffer, odd.as_bytes()).is_some()) {
            return without_filter;
        }
        filter.add(buffer);
        if is_last {
            return Some((Stamp::of(&found), Some(filter.shrunk())));
        }
        buffer.drain(..buffer.len() - (GRAM - 1));
    }
}

/// Of the files that a process may write through a mapping, as far as this account can see.
fn mapped_inodes() -> HashSet<u64> {
    let maps = all_processes()
        .into_iter()
        .flatten()
        .flatten()
        .flat_map(|process| process.maps())
        .flatten();
    maps.filter(|map| map.perms.contains(MMPermissions::WRITE | MMPermissions::SHARED))
        .map(|map| map.inode)
        .collect()
}
