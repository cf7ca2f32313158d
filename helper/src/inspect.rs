//! `stat` and `list`.

use std::os::fd::BorrowedFd;
use std::path::Path;

use longreach_protocol::ops::{List, ListOutput, MAX_SNAPSHOT, Stat, StatReply, Version};
use longreach_protocol::{Entry, Error, Kind, Result};
use nix::fcntl::OFlag;

use crate::channel::{Batcher, Outlet};
use crate::dispatch::{Context, Handle, Stream};
use crate::fs::{self, Anchor, Visitor};
use crate::read::{identity_version, snapshot};

impl Handle for Stat {
    fn handle(self, _: Context, _: Stream<Self>) -> Result<StatReply> {
        let anchor = Anchor::resolve(self.path.as_path())?;
        let (metadata, parent, name) =
            (anchor.metadata()?, anchor.open_parent()?, anchor.name.as_path());
        let link = (metadata.kind == Kind::Symlink).then(|| fs::read_link(&parent, name));
        let link =
            link.transpose().map_err(|error| Error::io("read it", error).at(&anchor.path))?;
        let content = match (metadata.kind, metadata.size) {
            // Reading a kernel file that claims to be empty can have effects.
            (Kind::File, 0) => Some(Vec::new()),
            (Kind::File, ..=MAX_SNAPSHOT) => fs::open(&parent, name, OFlag::O_RDONLY)
                .and_then(|file| snapshot(&file))
                .ok()
                .flatten(),
            _ => None,
        };
        let version =
            content.map_or_else(|| identity_version(&metadata), |bytes| Version::of(&bytes));
        Ok(StatReply { metadata, link, version })
    }
}

/// Sends each entry as it is found, and keeps only the directories on the way to it.
struct Lister<'a> {
    depth: u16,
    output: &'a dyn Outlet<ListOutput>,
    entries: Batcher<'a, Entry, ListOutput>,
}

impl Visitor for Lister<'_> {
    fn see(&mut self, entry: &Entry) -> Result<()> {
        self.entries.push(entry.clone(), entry.weight())
    }

    fn admit(&mut self, _: &Path, entry: &Entry) -> bool {
        entry.metadata.kind == Kind::Directory
    }

    fn enter(&mut self, _: BorrowedFd, _: BorrowedFd, entry: &Entry) -> Result<bool> {
        Ok(entry.depth < self.depth)
    }

    fn keep_empty(&mut self, _: &Path) -> bool {
        false
    }

    fn unreadable(&mut self, error: Error) -> Result<()> {
        self.output.send(ListOutput::Unreadable(error))
    }
}

impl Handle for List {
    fn handle(self, context: Context, stream: Stream<Self>) -> Result<()> {
        let path = self.path.as_path();
        // As with `ls`, a link to a directory stands for the directory.
        let anchor =
            Anchor::resolve(&if path.is_dir() { path.join(".") } else { path.to_owned() })?;
        let entries = Batcher::new(&stream.output, ListOutput::Entries);
        let mut lister = Lister { depth: self.depth, output: &stream.output, entries };
        fs::scan(&anchor, &mut lister, context.cancellation)?;
        lister.entries.flush()
    }
}
