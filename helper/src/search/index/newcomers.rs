//! Follows the names that no listing has looked at yet. Any of them may be a hard link, and a write
//! through one has no event under the file's other names.

use std::ffi::OsStr;

use foldhash::HashSet;
use rustix::fs::inotify::{Event, ReadFlags};

use super::directory::Kind;

#[derive(Default)]
pub(super) struct Newcomers {
    /// Those of files, each with its directory's watch.
    present: HashSet<(i32, Box<OsStr>)>,
    /// The renames whose other half has not come. It never does for a file that has left the tree.
    moving: HashSet<u32>,
}

impl Newcomers {
    /// Whether `event` tells of a file that the next listing cannot find. `known` is what the latest had there.
    pub(super) fn are_lost_by(
        &mut self,
        event: &Event,
        name: &OsStr,
        known: Option<&Kind>,
    ) -> bool {
        let (flags, key) = (event.events(), (event.wd(), name.into()));
        let is_familiar = known.is_some_and(Kind::is_familiar);
        match flags {
            ReadFlags::CREATE | ReadFlags::MOVED_TO => {
                self.moving.remove(&event.cookie());
                !self.present.insert(key)
            }
            ReadFlags::DELETE => self.present.remove(&key) || !is_familiar,
            ReadFlags::MOVED_FROM => {
                if self.present.remove(&key) || !is_familiar {
                    self.moving.insert(event.cookie());
                }
                false
            }
            // Through a descriptor that has outlived its name.
            ReadFlags::MODIFY => known.is_none() && !self.present.contains(&key),
            // A directory takes its newcomers with it.
            _ => {
                flags.contains(ReadFlags::ISDIR)
                    && flags.intersects(ReadFlags::DELETE | ReadFlags::MOVED_FROM)
                    && !matches!(known, Some(Kind::IgnoredDirectory))
            }
        }
    }

    /// For when all events are in.
    pub(super) fn have_left(&mut self) -> bool {
        !std::mem::take(&mut self.moving).is_empty()
    }
}
