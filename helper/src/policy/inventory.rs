//! Taking stock of a tree that may be removed.

use std::os::fd::BorrowedFd;
use std::path::Path;

use longreach_protocol::ops::{Concern, Fingerprint};
use longreach_protocol::{Cancellation, Entry, Error, Metadata, Result};
use nix::errno::Errno;
use nix::fcntl::AtFlags;
use nix::unistd::{AccessFlags, faccessat, geteuid};

use super::protected;
use crate::fs::{self, Anchor, Tree, Visitor};
use crate::git::BARE_REPOSITORY;
use crate::platform;

pub(super) struct Inventory {
    pub(super) tree: Tree,
    /// Why removing it would stop half-way, if that can be seen now.
    pub(super) obstacle: Option<Error>,
}

/// Stops at mounts, and notes the directories that this account cannot change.
#[derive(Default)]
struct Inspector {
    locked: Vec<longreach_protocol::Identity>,
}

impl Visitor for Inspector {
    fn enter(&mut self, parent: BorrowedFd, directory: BorrowedFd, entry: &Entry) -> Result<bool> {
        if platform::crosses_mount(parent, directory) {
            return Err(
                protected("it is a mount point").hint("no option overrides this; unmount it first")
            );
        }
        // One of our own can be made writable.
        if !fs::is_ours(&entry.metadata) && check_writable(directory).is_err() {
            self.locked.push(entry.metadata.identity);
        }
        Ok(true)
    }
}

fn check_writable(directory: BorrowedFd) -> nix::Result<()> {
    faccessat(directory, ".", AccessFlags::W_OK | AccessFlags::X_OK, AtFlags::empty())
}

/// In a sticky directory, only the owners of it or of an entry can remove that entry.
fn is_stuck(parent: &Metadata, entry: &Metadata) -> bool {
    parent.mode & 0o1000 != 0 && !fs::is_ours(parent) && !fs::is_ours(entry) && !geteuid().is_root()
}

impl Inventory {
    pub(super) fn take(anchor: &Anchor, cancellation: &Cancellation) -> Result<Self> {
        let mut inspector = Inspector::default();
        let tree = fs::scan(anchor, &mut inspector, cancellation)?;
        let entries = tree.entries();
        let locked: std::collections::HashSet<_> = inspector.locked.into_iter().collect();

        let parent = anchor.open_parent()?;
        let root_obstacle = match check_writable(std::os::fd::AsFd::as_fd(&parent)) {
            Ok(()) => fs::metadata(&parent)
                .is_ok_and(|parent| is_stuck(&parent, &tree.root().metadata))
                .then_some(Errno::EPERM),
            Err(errno) => Some(errno),
        };
        let obstacle = root_obstacle.map(|errno| (0, errno)).or_else(|| {
            let is_blocked = |index: &usize| {
                let parent = &entries[tree.parent(*index).unwrap_or(0)].metadata;
                locked.contains(&parent.identity) || is_stuck(parent, &entries[*index].metadata)
            };
            (1..entries.len()).find(is_blocked).map(|index| (index, Errno::EACCES))
        });
        let obstacle = obstacle
            .map(|(index, errno)| Error::io("remove it", errno).at(tree.path(&anchor.path, index)));
        Ok(Self { tree, obstacle })
    }

    pub(super) fn holds_git_directory(&self) -> bool {
        // For each depth, how many of a bare repository's names its open directory has shown.
        let mut marks = Vec::new();
        self.tree.entries().iter().any(|entry| {
            let depth = usize::from(entry.depth);
            marks.resize(depth + 1, 0);
            marks[depth] +=
                usize::from(BARE_REPOSITORY.iter().any(|name| *entry.name == *name.as_bytes()));
            *entry.name == *b".git" || marks[depth] == BARE_REPOSITORY.len()
        })
    }
}

pub(super) fn fingerprint<'a>(
    real_path: &Path,
    concern: Option<Concern>,
    entries: impl IntoIterator<Item = &'a Entry>,
) -> Fingerprint {
    let mut facts = std::io::BufWriter::with_capacity(64 << 10, blake3::Hasher::new());
    let mut add = |bytes: &[u8]| std::io::Write::write_all(&mut facts, bytes).expect("hashing");
    add(real_path.as_os_str().as_encoded_bytes());
    add(&[0, concern.map_or(0, |concern| concern as u8 + 1)]);
    for Entry { depth, name, metadata, .. } in entries {
        add(name);
        add(&[0, metadata.kind as u8]);
        add(&depth.to_be_bytes());
        add(&metadata.identity.device.to_be_bytes());
        add(&metadata.identity.inode.to_be_bytes());
    }
    facts.into_inner().expect("hashing").finalize().into()
}
