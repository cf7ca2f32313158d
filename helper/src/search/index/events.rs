//! What the kernel's events outdate in a tree.

use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::time::Instant;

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
        let mut reader = inotify::Reader::new(events, &mut buffer);
        // A tree that changes faster than this reads is not worth an index.
        for _ in 0..1 << 20 {
            match reader.next() {
                Ok(event) => self.apply(&event)?,
                Err(error) => {
                    if self.newcomers.have_left() {
                        self.doubted = Some(Instant::now());
                    }
                    return (error == rustix::io::Errno::AGAIN).then_some(());
                }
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
        let entry = directory.entry_mut(name);
        if self.newcomers.are_lost_by(event, name, entry.as_deref()) {
            self.doubted = Some(Instant::now());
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
