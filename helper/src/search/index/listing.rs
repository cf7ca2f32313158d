//! Lists and watches directories, under the ignore rules of the plain walk.

use std::fs::{DirEntry, File};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use ignore::IncrementalIgnore;
use nix::unistd::{AccessFlags, access};
use rustix::fs::inotify::{self, WatchFlags};

use super::catalog::Catalog;
use super::directory::{Content, Directory, Entry, Kind, Stale};
use super::tree::Store;
use super::{Subject, mounts, rules};
use crate::search::walk::walker;

/// All work on a tree recurses.
const MAX_DEPTH: usize = 128;

/// What the allocator adds to a name, on average.
const OVERHEAD: usize = 8;

/// `CLOSE_WRITE` is all that comes of writing through a mapping.
const EVENTS: WatchFlags = WatchFlags::MODIFY
    .union(WatchFlags::ATTRIB)
    .union(WatchFlags::CLOSE_WRITE)
    .union(WatchFlags::CREATE)
    .union(WatchFlags::DELETE)
    .union(WatchFlags::MOVE)
    .union(WatchFlags::DELETE_SELF)
    .union(WatchFlags::MOVE_SELF)
    .union(WatchFlags::ONLYDIR)
    .union(WatchFlags::DONT_FOLLOW);

pub(super) struct Lister<'a> {
    subject: &'a Subject,
    store: &'a mut Store,
    /// Only made for a name that is new, since compiling the rules takes milliseconds.
    matcher: Option<IncrementalIgnore>,
    minds_links: bool,
    /// The inodes of the new names that are hard links.
    pub(super) linked: HashSet<u64>,
    /// How many more entries it may list.
    effort: usize,
    /// Whether it has left anything stale for want of that.
    pub(super) has_given_up: bool,
}

impl<'a> Lister<'a> {
    pub(super) fn new(
        subject: &'a Subject,
        store: &'a mut Store,
        minds_links: bool,
        effort: usize,
    ) -> Self {
        Self {
            subject,
            store,
            matcher: None,
            minds_links,
            linked: HashSet::default(),
            effort,
            has_given_up: false,
        }
    }

    fn path(&self, way: &Path) -> PathBuf {
        self.subject.root.iter().chain(way).collect()
    }

    /// A directory that has not been watched so far. The watch comes first, so that no change can
    /// fall between it and the listing.
    pub(super) fn enter(&mut self, way: &Path) -> Option<Directory> {
        let path = self.path(way);
        let opened = File::options()
            .read(true)
            .custom_flags(nix::libc::O_DIRECTORY | nix::libc::O_NOFOLLOW)
            .open(&path);
        opened
            .ok()
            .filter(|opened| way.iter().count() < MAX_DEPTH && mounts::is_watchable(opened))?;
        self.store.watches.take(1)?;
        // A directory that is mounted twice has one watch for both.
        let Some(watch) = inotify::add_watch(&self.store.events, &path, EVENTS)
            .ok()
            .filter(|watch| !self.store.watched.contains_key(watch))
        else {
            self.store.watches.give_back(1);
            return None;
        };
        self.store.watched.insert(watch, way.into());
        let mut directory = Directory {
            watch,
            entries: Vec::new(),
            stale: Stale::Names,
            needs_visit: true,
            rules: None,
            has_silent_rules: false,
            weight: 0,
            span: None,
        };
        if self.refresh(&mut directory, way, Stale::Nothing).is_none() {
            self.store.discard(Kind::Directory(Box::new(directory)));
            return None;
        }
        Some(directory)
    }

    /// Lists again whatever is stale in and below `directory`. `None` if that itself cannot be.
    pub(super) fn refresh(
        &mut self,
        directory: &mut Directory,
        way: &Path,
        inherited: Stale,
    ) -> Option<()> {
        if !directory.needs_visit && inherited == Stale::Nothing {
            return Some(());
        }
        if self.effort == 0 {
            // A look at the rules starts over.
            let owed = if inherited == Stale::Rules { Stale::Nothing } else { inherited };
            self.give_up(directory, owed);
            return Some(());
        }
        let mut stale = std::mem::replace(&mut directory.stale, Stale::Nothing).max(inherited);
        let known =
            directory.rules.filter(|_| directory.has_silent_rules || inherited == Stale::Rules);
        if known.is_some_and(|known| known != rules::fingerprint(&self.path(way))) {
            stale = Stale::AllBelow;
        }
        if stale >= Stale::Names && !self.list(directory, way, stale)? {
            self.give_up(directory, stale);
            return Some(());
        }
        let passed_on = if stale == Stale::AllBelow { stale } else { inherited };
        directory.needs_visit = directory.has_silent_rules;
        for Entry { name, kind } in &mut directory.entries {
            match kind {
                Kind::Directory(inner) if inner.needs_visit || passed_on != Stale::Nothing => {
                    let refreshed = self.refresh(inner, &way.join(&**name), passed_on);
                    if refreshed.is_none() || inner.span.is_none() {
                        directory.span = None;
                    }
                    if refreshed.is_none() {
                        self.store.discard(std::mem::replace(kind, Kind::Unwatched));
                    }
                }
                Kind::Unwatched if stale >= Stale::Names => {
                    *kind = self
                        .enter(&way.join(&**name))
                        .map_or(Kind::Unwatched, |inner| Kind::Directory(Box::new(inner)));
                }
                _ => {}
            }
            directory.needs_visit |= matches!(kind, Kind::Directory(inner) if inner.needs_visit);
        }
        Some(())
    }

    fn give_up(&mut self, directory: &mut Directory, owed: Stale) {
        (directory.stale, directory.needs_visit) = (directory.stale.max(owed), true);
        (self.effort, self.has_given_up) = (0, true);
    }

    /// New subdirectories are left unwatched. `false` if it has grown by more than the effort that is left.
    fn list(&mut self, directory: &mut Directory, way: &Path, stale: Stale) -> Option<bool> {
        directory.span = None;
        let (path, mut found) = (self.path(way), Vec::new());
        self.store.memory.give_back(std::mem::take(&mut directory.weight));
        let mut weigh = |store: &mut Store, weight| {
            store.memory.take(weight).map(|()| directory.weight += weight)
        };
        weigh(self.store, 2 * size_of::<Directory>() + way.as_os_str().len())?;
        // One that can be listed but not entered is left to the walk, which says so.
        access(&path, AccessFlags::X_OK).ok()?;
        let (mut has_rules, mut has_silent_rules) = (false, false);
        for entry in path.read_dir().ok()? {
            if found.len().saturating_sub(directory.entries.len()) > self.effort {
                return Some(false);
            }
            let entry = entry.ok()?;
            let (name, kind) = (entry.file_name(), entry.file_type().ok()?);
            if rules::NAMES.iter().any(|rules| name == *rules) && !self.subject.no_ignore {
                has_rules = true;
                has_silent_rules |= name == ".git" || self.is_silent(&entry);
            }
            if kind.is_dir() || kind.is_file() {
                let own = size_of::<Entry>() + name.len() + OVERHEAD;
                weigh(self.store, own + Catalog::weight(&name))?;
                found.push((name.into_boxed_os_str(), kind.is_dir()));
            }
        }
        if stale == Stale::AllBelow || directory.rules.is_none() {
            directory.rules = has_rules.then(|| rules::fingerprint(&path));
        }
        directory.has_silent_rules = has_silent_rules;
        self.effort = self.effort.saturating_sub(1 + found.len());
        found.sort_unstable();

        let mut earlier =
            std::mem::replace(&mut directory.entries, Vec::with_capacity(found.len()))
                .into_iter()
                .peekable();
        for (name, is_directory) in found {
            while let Some(gone) = earlier.next_if(|entry| entry.name < name) {
                self.store.discard(gone.kind);
            }
            let known = earlier.next_if(|entry| entry.name == name).map(|entry| entry.kind);
            let kind = self.classify(&way.join(&*name), is_directory, known, stale);
            directory.entries.push(Entry { name, kind });
        }
        earlier.for_each(|gone| self.store.discard(gone.kind));
        Some(true)
    }

    /// Whether it can change without an event in its directory.
    fn is_silent(&self, entry: &DirEntry) -> bool {
        !entry.metadata().is_ok_and(|found| found.is_file() && found.nlink() == 1)
            || self.store.mounts.is_mount(&entry.path())
    }

    fn classify(
        &mut self,
        way: &Path,
        is_directory: bool,
        known: Option<Kind>,
        stale: Stale,
    ) -> Kind {
        // An event leaves this in the place of whatever has gone, ignored or not.
        let known = known.filter(|kind| !matches!(kind, Kind::Unwatched));
        let was = known.as_ref().map(Kind::nature);
        if self.minds_links && !is_directory && !known.as_ref().is_some_and(Kind::is_familiar) {
            self.linked.extend(
                self.path(way)
                    .symlink_metadata()
                    .ok()
                    .filter(|found| found.nlink() > 1)
                    .map(|found| found.ino()),
            );
        }
        let is_ignored = match was {
            Some((was_directory, was_ignored))
                if was_directory == is_directory && stale != Stale::AllBelow =>
            {
                was_ignored
            }
            _ => {
                let Subject { root, hidden, no_ignore } = self.subject;
                let matcher = self.matcher.get_or_insert_with(|| {
                    walker(root, &[root], *hidden, *no_ignore).build_matchers().remove(0)
                });
                matcher.matched(way, is_directory).is_ignore()
            }
        };
        match known {
            Some(kind) if was == Some((is_directory, is_ignored)) => return kind,
            Some(kind) => self.store.discard(kind),
            None => {}
        }
        match (is_directory, is_ignored) {
            (true, true) => Kind::IgnoredDirectory,
            (true, false) => Kind::Unwatched,
            (false, true) => Kind::IgnoredFile,
            (false, false) => {
                self.store.has_unread = true;
                Kind::File(Content::Unread)
            }
        }
    }
}
