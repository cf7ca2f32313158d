//! The names in a tree, and the events that outdate them.

use std::ffi::OsStr;
use std::hash::BuildHasher;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use nix::unistd::{AccessFlags, access};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags};

use super::Subject;
use super::allowance::{Allowance, Pools};
use super::filters::{Filters, Slot};
use super::listing::Lister;
use super::mounts::Mounts;
use super::rules::{self, Outside};

/// No change that lacks an event stays unseen for longer.
pub(super) const CHECK_OVERDUE: Duration = Duration::from_secs(60);

pub(super) struct Tree {
    pub(super) subject: Subject,
    pub(super) root: Directory,
    pub(super) store: Store,
    pub(super) outside: Outside,
    /// The root's device and inode.
    identity: (u64, u64),
    /// When the latest look at every file began.
    pub(super) checked: Instant,
    /// When an event last told of a write that may have been to a file under another name.
    doubted: Option<Instant>,
    /// The renames of such names whose other half has not come. It never does for one that has left the tree.
    departed: HashSet<u32>,
    /// When all ignore files were last read.
    rules_checked: Instant,
}

/// What a tree's entries hold a part of.
pub(super) struct Store {
    pub(super) events: OwnedFd,
    /// The way from the root to each watch's directory.
    pub(super) watched: HashMap<i32, PathBuf>,
    pub(super) watches: Allowance,
    pub(super) memory: Allowance,
    pub(super) filters: Filters,
    pub(super) mounts: Mounts,
    pub(super) has_unread: bool,
    /// The inodes that have got a hard link while files are being read.
    pub(super) linked: HashSet<u64>,
}

pub(super) struct Directory {
    pub(super) watch: i32,
    /// Sorted by name.
    pub(super) entries: Vec<Entry>,
    pub(super) stale: Stale,
    /// Whether it or a directory below it is stale, or has silent rules.
    pub(super) needs_visit: bool,
    /// The fingerprint of its ignore rules, if it has any.
    pub(super) rules: Option<u64>,
    /// Whether they can change without an event.
    pub(super) has_silent_rules: bool,
    /// What it has taken of the memory, without its subdirectories and filters.
    pub(super) weight: usize,
}

/// How much has to be listed again.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stale {
    Nothing,
    /// Nothing, unless a look at any ignore file below says otherwise.
    Rules,
    Names,
    /// The rules or the permissions may have changed.
    AllBelow,
}

pub(super) struct Entry {
    pub(super) name: Box<OsStr>,
    /// Of its name.
    pub(super) pairs: u64,
    pub(super) kind: Kind,
}

pub(super) enum Kind {
    File(Content),
    Directory(Box<Directory>),
    /// A directory that nothing can be promised of, and that each search walks.
    Unwatched,
    /// Only a glob can bring these in.
    IgnoredFile,
    IgnoredDirectory,
}

impl Kind {
    /// Whether it is a directory, and whether it is ignored.
    #[inline(always)]
    pub(super) fn nature(&self) -> (bool, bool) {
        match self {
            Self::File(_) => (false, false),
            Self::IgnoredFile => (false, true),
            Self::Directory(_) | Self::Unwatched => (true, false),
            Self::IgnoredDirectory => (true, true),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Content {
    Unread,
    /// Any event meanwhile makes it unread again, and so spoils what is being read.
    Reading,
    /// Without a filter, every search reads it.
    Read(Stamp, Option<Slot>),
}

/// Tells a file from what it was.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stamp {
    pub(super) inode: u64,
    state: u64,
}

impl Stamp {
    pub(super) fn fits(self, path: &Path) -> bool {
        path.symlink_metadata().is_ok_and(|found| Self::of(&found) == self)
    }

    pub(super) fn of(found: &std::fs::Metadata) -> Self {
        let state = (found.len(), found.nlink(), found.ctime(), found.ctime_nsec());
        Self { inode: found.ino(), state: foldhash::quality::FixedState::default().hash_one(state) }
    }
}

fn identity(root: &Path) -> Option<(u64, u64)> {
    root.symlink_metadata().ok().map(|found| (found.dev(), found.ino()))
}

impl Tree {
    /// Lists and watches it, if its root can be.
    pub(super) fn new(subject: &Subject, pools: &Pools) -> Option<Self> {
        let (mounts, identity) = (Mounts::around(&subject.root)?, identity(&subject.root)?);
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        let (watched, filters, has_unread, linked) = Default::default();
        let mut store = Store {
            events,
            watched,
            watches: pools.watches(),
            memory: pools.memory(),
            filters,
            mounts,
            has_unread,
            linked,
        };
        let (outside, checked) = (Self::outside(subject), Instant::now());
        let root = Lister::new(subject, &mut store, false).enter(Path::new(""))?;
        Some(Self {
            subject: subject.clone(),
            root,
            store,
            outside,
            identity,
            checked,
            doubted: None,
            departed: HashSet::default(),
            rules_checked: checked,
        })
    }

    fn outside(subject: &Subject) -> Outside {
        if subject.no_ignore { Outside::default() } else { Outside::of(&subject.root) }
    }

    /// Takes in every change that has ended. `None` if the tree can no longer be vouched for.
    pub(super) fn catch_up(&mut self) -> Option<()> {
        if identity(&self.subject.root)? != self.identity || self.store.mounts.have_changed() {
            return None;
        }
        self.drain()?;
        if !std::mem::take(&mut self.departed).is_empty() {
            self.doubted = Some(Instant::now());
        }
        if std::mem::replace(&mut self.outside, Self::outside(&self.subject)) != self.outside {
            self.root.spoil(Path::new(""), Stale::AllBelow);
        }
        let mut lister = Lister::new(&self.subject, &mut self.store, true);
        lister.refresh(&mut self.root, Path::new(""), Stale::Nothing)?;
        // A write through a file's new name has no event under its old one.
        let is_doubted = self.doubted.is_some_and(|doubted| doubted > self.rules_checked);
        if is_doubted || !lister.linked.is_empty() || self.rules_checked.elapsed() > CHECK_OVERDUE {
            self.rules_checked = Instant::now();
            lister.refresh(&mut self.root, Path::new(""), Stale::Rules)?;
        }
        let linked = lister.linked;
        if !linked.is_empty() {
            self.root.each_file(&mut PathBuf::new(), &mut |_, _, content| {
                if matches!(content, Content::Read(stamp, Some(_)) if linked.contains(&stamp.inode))
                {
                    self.store.forget(content);
                }
            });
            self.store.linked.extend(linked);
        }
        Some(())
    }

    /// Whether there is reason to look at every file, or that was last done over `age` ago.
    pub(super) fn is_in_doubt(&self, age: Duration) -> bool {
        self.checked.elapsed() > age || self.doubted.is_some_and(|doubted| doubted >= self.checked)
    }

    fn drain(&mut self) -> Option<()> {
        let (events, mut buffer) =
            (self.store.events.try_clone().ok()?, [MaybeUninit::uninit(); 16 << 10]);
        let mut reader = inotify::Reader::new(events, &mut buffer);
        // A tree that changes faster than this reads is not worth an index.
        for _ in 0..1 << 20 {
            match reader.next() {
                Ok(event) => self.apply(&event)?,
                Err(error) => return (error == rustix::io::Errno::AGAIN).then_some(()),
            }
        }
        None
    }

    fn apply(&mut self, event: &inotify::Event) -> Option<()> {
        let (flags, name) =
            (event.events(), event.file_name().map(|name| OsStr::from_bytes(name.to_bytes())));
        if flags.contains(ReadFlags::QUEUE_OVERFLOW) {
            return None;
        }
        let Some(way) = self.store.watched.get(&event.wd()).cloned() else { return Some(()) };
        let is_gone = flags.intersects(
            ReadFlags::DELETE_SELF | ReadFlags::MOVE_SELF | ReadFlags::IGNORED | ReadFlags::UNMOUNT,
        );
        let (way, name) = match name {
            Some(name) => (&*way, name),
            None if is_gone => way.parent().zip(way.file_name())?,
            // Most often, only its times have been set.
            None if access(
                &self.subject.root.join(&way),
                AccessFlags::R_OK | AccessFlags::X_OK,
            )
            .is_ok() =>
            {
                return Some(());
            }
            None => return self.root.spoil(&way, Stale::AllBelow).map(drop),
        };
        let renames = is_gone
            || flags.intersects(
                ReadFlags::CREATE | ReadFlags::DELETE | ReadFlags::MOVED_FROM | ReadFlags::MOVED_TO,
            );
        let stale = match () {
            _ if rules::NAMES.iter().any(|rules| name == *rules) && !self.subject.no_ignore => {
                Stale::AllBelow
            }
            _ if renames || flags.contains(ReadFlags::ISDIR) => Stale::Names,
            _ => Stale::Nothing,
        };
        let directory = self.root.spoil(way, stale)?;
        let (is_listed, entry) = (directory.stale == Stale::Nothing, directory.entry(name));
        // A name that goes before it could be looked at, or that is written to when it has gone, may have been a hard link.
        let is_familiar = matches!(
            entry,
            Some(Kind::File(Content::Read(..) | Content::Reading) | Kind::IgnoredFile)
        );
        if (flags == ReadFlags::DELETE && !is_familiar)
            || (flags == ReadFlags::MODIFY && is_listed && entry.is_none())
        {
            self.doubted = Some(Instant::now());
        }
        if flags == ReadFlags::MOVED_FROM && !is_familiar {
            self.departed.insert(event.cookie());
        } else if flags == ReadFlags::MOVED_TO {
            self.departed.remove(&event.cookie());
        }
        match entry {
            Some(Kind::File(content)) => self.store.forget(content),
            // The listing then takes it as new.
            Some(kind) if renames => self.store.discard(std::mem::replace(kind, Kind::Unwatched)),
            _ => {}
        }
        Some(())
    }

    /// With the store, which is needed to change it.
    pub(super) fn file(&mut self, way: &Path) -> Option<(&mut Content, &mut Store)> {
        match self.root.below(way.parent()?)?.entry(way.file_name()?)? {
            Kind::File(content) => Some((content, &mut self.store)),
            _ => None,
        }
    }
}

impl Store {
    pub(super) fn forget(&mut self, content: &mut Content) {
        if let Content::Read(_, Some(slot)) = std::mem::replace(content, Content::Unread) {
            self.filters.remove(slot);
        }
        self.has_unread = true;
    }

    /// Gives back all that it holds.
    pub(super) fn discard(&mut self, kind: Kind) {
        match kind {
            Kind::File(Content::Read(_, Some(slot))) => self.filters.remove(slot),
            Kind::Directory(directory) => {
                inotify::remove_watch(&self.events, directory.watch).ok();
                self.watched.remove(&directory.watch);
                self.watches.give_back(1);
                self.memory.give_back(directory.weight);
                directory.entries.into_iter().for_each(|entry| self.discard(entry.kind));
            }
            _ => {}
        }
    }
}

impl Directory {
    pub(super) fn entry(&mut self, name: &OsStr) -> Option<&mut Kind> {
        let index = self.entries.binary_search_by(|entry| (*entry.name).cmp(name)).ok()?;
        Some(&mut self.entries[index].kind)
    }

    pub(super) fn below(&mut self, way: &Path) -> Option<&mut Self> {
        way.iter().try_fold(self, |directory, name| match directory.entry(name)? {
            Kind::Directory(inner) => Some(&mut **inner),
            _ => None,
        })
    }

    /// Makes the directory at `way` at least that stale.
    fn spoil(&mut self, way: &Path, stale: Stale) -> Option<&mut Self> {
        let mut directory = self;
        for name in way {
            directory.needs_visit |= stale != Stale::Nothing;
            directory = directory.below(Path::new(name))?;
        }
        directory.needs_visit |= stale != Stale::Nothing;
        directory.stale = directory.stale.max(stale);
        Some(directory)
    }

    /// Calls `visit` with the way to each file's directory, its name and its content.
    pub(super) fn each_file(
        &mut self,
        way: &mut PathBuf,
        visit: &mut impl FnMut(&Path, &OsStr, &mut Content),
    ) {
        for Entry { name, kind, .. } in &mut self.entries {
            match kind {
                Kind::File(content) => visit(way, name, content),
                Kind::Directory(inner) => {
                    way.push(&**name);
                    inner.each_file(way, visit);
                    way.pop();
                }
                _ => {}
            }
        }
    }
}
