//! A tree that is watched, and how it is brought up to date.

use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use rustix::fs::inotify::{self, CreateFlags};

use super::Subject;
use super::allowance::{Allowance, Pools};
use super::catalog::Catalog;
use super::directory::{Content, Directory, Kind, Stale};
use super::filters::Filters;
use super::listing::Lister;
use super::mounts::Mounts;
use super::newcomers::Newcomers;
use super::rules::Outside;
use crate::search::path_list::PathList;

/// No change that lacks an event stays unseen for longer.
pub(super) const CHECK_OVERDUE: Duration = Duration::from_secs(60);

pub(super) struct Tree {
    pub(super) subject: Subject,
    pub(super) root: Directory,
    pub(super) store: Store,
    pub(super) catalog: Catalog,
    pub(super) outside: Outside,
    /// The root's device and inode.
    identity: (u64, u64),
    /// When the latest look at every file began.
    pub(super) checked: Instant,
    pub(super) newcomers: Newcomers,
    /// When an event last told of a write that may have been to a file under another name.
    pub(super) doubted: Option<Instant>,
    /// When all ignore files were last read. `None` if they have to be.
    rules_checked: Option<Instant>,
    /// Whether more had to be listed than the latest search could afford. It is of no use until that is done.
    pub(super) is_behind: bool,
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
        let root = Lister::new(subject, &mut store, false, usize::MAX).enter(Path::new(""))?;
        Some(Self {
            subject: subject.clone(),
            root,
            store,
            catalog: Catalog::default(),
            outside,
            identity,
            checked,
            newcomers: Newcomers::default(),
            doubted: None,
            rules_checked: Some(checked),
            is_behind: false,
        })
    }

    fn outside(subject: &Subject) -> Outside {
        if subject.no_ignore { Outside::default() } else { Outside::of(&subject.root) }
    }

    /// Takes in every change that has ended, or falls behind after listing about `effort` entries.
    /// `None` if the tree can no longer be vouched for.
    pub(super) fn catch_up(&mut self, effort: usize) -> Option<()> {
        if identity(&self.subject.root)? != self.identity || self.store.mounts.have_changed() {
            return None;
        }
        self.drain()?;
        if std::mem::replace(&mut self.outside, Self::outside(&self.subject)) != self.outside {
            self.root.spoil(Path::new(""), Stale::AllBelow);
        }
        // What cannot be finished is not begun, since the search would scan all the same.
        let is_hopeless = self.root.stale == Stale::AllBelow && self.catalog.files() > effort;
        let effort = if is_hopeless { 0 } else { effort };
        let mut lister = Lister::new(&self.subject, &mut self.store, true, effort);
        lister.refresh(&mut self.root, Path::new(""), Stale::Nothing)?;
        // A write through a file's new name has no event under its old one.
        self.rules_checked.take_if(|checked| {
            self.doubted > Some(*checked)
                || !lister.linked.is_empty()
                || checked.elapsed() > CHECK_OVERDUE
        });
        if self.rules_checked.is_none() {
            let start = Instant::now();
            lister.refresh(&mut self.root, Path::new(""), Stale::Rules)?;
            self.rules_checked = (!lister.has_given_up).then_some(start);
        }
        let Lister { linked, has_given_up, .. } = lister;
        self.is_behind = has_given_up;
        if !has_given_up {
            self.newcomers = Newcomers::default();
        }
        if !linked.is_empty() {
            let other_names = self.root.gather(|content| match content {
                Content::Read(stamp, Some(_)) => linked.contains(&stamp.inode).then_some(()),
                _ => None,
            });
            other_names.iter().for_each(|(way, ())| self.forget(&way));
            self.store.linked.extend(linked);
        }
        Some(())
    }

    /// Whether there is reason to look at every file, or that was last done over `age` ago.
    pub(super) fn is_in_doubt(&self, age: Duration) -> bool {
        self.checked.elapsed() > age || self.doubted.is_some_and(|doubted| doubted >= self.checked)
    }

    /// The files that are yet to be read, which then count as being read. Not while it is behind,
    /// since a file that is being read is not taken for a new hard link.
    pub(super) fn claim_unread(&mut self) -> Option<PathList> {
        if self.is_behind || !std::mem::take(&mut self.store.has_unread) {
            return None;
        }
        self.store.linked.clear();
        Some(self.root.gather(|content| {
            matches!(content, Content::Unread).then(|| *content = Content::Reading)
        }))
    }

    /// With the store, which is needed to change it.
    pub(super) fn file(&mut self, way: &Path) -> Option<(&mut Content, &mut Store)> {
        match self.root.below_mut(way.parent()?)?.entry_mut(way.file_name()?)? {
            Kind::File(content) => Some((content, &mut self.store)),
            _ => None,
        }
    }

    /// Makes the file at `way` unread.
    pub(super) fn forget(&mut self, way: &Path) {
        if let Some((content, store)) = self.file(way) {
            store.forget(content);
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::search::index::name_parts::NameParts;
    use crate::search::index::needs::Needs;

    #[test]
    fn catching_up_can_stop_anywhere_and_go_on() {
        for effort in 1..12 {
            let directory = tempfile::tempdir().unwrap();
            let root = directory.path().canonicalize().unwrap();
            let sh = |script| {
                let mut command = std::process::Command::new("sh");
                assert!(
                    command.args(["-ec", script]).current_dir(&root).status().unwrap().success()
                );
            };
            sh("mkdir -p a/b/c d/e z/y; touch a/b/c/1.x a/b/c/2 d/e/3.x z/y/4.x z/y/5
                echo 1.x >.ignore; echo 4.x >z/.ignore");
            let subject = Subject { root: root.clone(), hidden: false, no_ignore: false };
            let mut tree = Tree::new(&subject, &Pools::default()).unwrap();
            let mut after = |script, expected: &[&str]| {
                let background = |tree: &mut Tree| {
                    tree.claim_unread();
                    tree.catalog.renew_if_due(&mut tree.root);
                };
                background(&mut tree);
                sh(script);
                for effort in effort.. {
                    tree.catch_up(effort).unwrap();
                    if !tree.is_behind {
                        break;
                    }
                    background(&mut tree);
                }
                let needs = Needs::Name(NameParts::of(&["*.x"]));
                let shortlist =
                    tree.select(Path::new(""), Path::new("t"), &needs, None).unwrap().settle();
                assert_eq!(
                    Vec::from_iter(shortlist.files.iter().map(|(path, ())| path)),
                    Vec::from_iter(expected.iter().map(Path::new)),
                    "{effort}: {script}"
                );
                assert!(shortlist.directories.is_empty());
            };
            after("echo 3.x >.ignore", &["t/a/b/c/1.x"]);
            after(
                "mv a/b d/e/b; mkdir -p a/f/g; touch a/f/g/6.x",
                &["t/a/f/g/6.x", "t/d/e/b/c/1.x"],
            );
            // Only the look at all ignore files finds this.
            after("rm -r a/f d/e/b; ln z/.ignore a/rules; : >a/rules", &["t/z/y/4.x"]);
            after(
                "touch a/1 a/2 a/3 a/4; rm z/y/5; ln .ignore z/y/5; : >z/y/5",
                &["t/d/e/3.x", "t/z/y/4.x"],
            );
        }
    }
}
