//! What the kernel's events outdate in a tree.

use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::time::Instant;

use foldhash::HashSet;
use nix::unistd::{AccessFlags, access};
use rustix::fs::inotify::{self, ReadFlags};

use super::directory::{Kind, Stale};
use super::rules;
use super::tree::Tree;

impl Tree {
    /// Applies all that are waiting. `None` if some have been lost.
    pub(super) fn drain(&mut self) -> Option<()> {
        let (events, mut buffer) =
            (self.store.events.try_clone().ok()?, [MaybeUninit::uninit(); 16 << 10]);
        let (mut reader, mut departed) =
            (inotify::Reader::new(events, &mut buffer), HashSet::default());
        // A tree that changes faster than this reads is not worth an index.
        for _ in 0..1 << 20 {
            match reader.next() {
                Ok(event) => self.apply(&event, &mut departed)?,
                Err(error) => {
                    if !departed.is_empty() {
                        self.doubted = Some(Instant::now());
                    }
                    return (error == rustix::io::Errno::AGAIN).then_some(());
                }
            }
        }
        None
    }

    /// `departed` has the renames of unfamiliar names whose other half has not come. It never does for
    /// one that has left the tree.
    fn apply(&mut self, event: &inotify::Event, departed: &mut HashSet<u32>) -> Option<()> {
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
        let (is_listed, entry) = (directory.stale == Stale::Nothing, directory.entry_mut(name));
        // A name that goes before it could be looked at, or that is written to when it has gone, may have been a hard link.
        let is_familiar = entry.as_deref().is_some_and(Kind::is_familiar);
        if (flags == ReadFlags::DELETE && !is_familiar)
            || (flags == ReadFlags::MODIFY && is_listed && entry.is_none())
        {
            self.doubted = Some(Instant::now());
        }
        if flags == ReadFlags::MOVED_FROM && !is_familiar {
            departed.insert(event.cookie());
        } else if flags == ReadFlags::MOVED_TO {
            departed.remove(&event.cookie());
        }
        match entry {
            Some(Kind::File(content)) => self.store.forget(content),
            // The listing then takes it as new.
            Some(kind) if renames => self.store.discard(std::mem::replace(kind, Kind::Unwatched)),
            _ => {}
        }
        Some(())
    }
}
