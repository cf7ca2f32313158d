//! Modes, times and owners. A failure to set one is a note: the content is what must not be lost.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::Path;

use longreach_protocol::{Code, Error, Kind, Metadata, Result};
use nix::sys::stat::{UtimensatFlags, fchmod, futimens, utimensat};
use nix::sys::time::TimeSpec;

use super::{Job, Unlocked};
use crate::fs::{self, Cursor};
use crate::transfer::importer::Tally;
use crate::transfer::survey::{Action, PlacedTree};

const SET_USER: u16 = 0o4000;
const SET_GROUP: u16 = 0o2000;

fn time(source: &Metadata) -> TimeSpec {
    TimeSpec::new(source.modified.seconds as _, source.modified.nanoseconds.min(999_999_999) as _)
}

/// The mode for a copy that is owned as `copy` is. As with `cp -p`, a program does not keep the
/// right to run as its owner when it gets another one.
fn mode_for(copy: &Metadata, source: &Metadata) -> u16 {
    let lost =
        |bit, same_owner: bool| if same_owner || copy.kind == Kind::Directory { 0 } else { bit };
    source.mode
        & 0o7777
        & !lost(SET_USER, copy.uid == source.uid)
        & !lost(SET_GROUP, copy.gid == source.gid)
}

pub(in crate::transfer) fn agree(copy: &Metadata, source: &Metadata) -> bool {
    copy.mode == mode_for(copy, source) && copy.modified == source.modified
}

pub(super) fn apply(file: &File, source: &Metadata) -> Result<()> {
    let mode = match source.mode & (SET_USER | SET_GROUP) {
        0 => source.mode,
        _ => {
            mode_for(&fs::metadata(file).map_err(|error| Error::io("set its mode", error))?, source)
        }
    };
    let timed = futimens(file, &TimeSpec::UTIME_OMIT, &time(source));
    fchmod(file, fs::mode(mode)).map_err(|error| Error::io("set its mode", error))?;
    timed.map_err(|error| Error::io("set its time", error))?;
    if mode != source.mode {
        return Err(Error::new(
            Code::PermissionDenied,
            "its set-id bit was dropped, since its owner differs here",
        ));
    }
    Ok(())
}

pub(super) fn set_time(parent: impl AsFd, name: &Path, source: &Metadata) -> nix::Result<()> {
    utimensat(parent, name, &TimeSpec::UTIME_OMIT, &time(source), UtimensatFlags::NoFollowSymlink)
}

/// Gives `file` the owner and group of the file that it replaces, as far as this account may.
pub(super) fn inherit_owner(file: &File, parent: impl AsFd, replaced: &Path) {
    use std::os::unix::fs::fchown;
    if let Ok(Some(old)) = fs::lookup(parent, replaced) {
        fchown(file, Some(old.uid), Some(old.gid))
            .or_else(|_| fchown(file, None, Some(old.gid)))
            .ok();
    }
}

/// Puts back the modes of directories that were made writable.
pub(super) fn restore_modes(job: &Job, unlocked: &[Unlocked], tally: &mut Tally) {
    for same_tree in unlocked.chunk_by(|one, next| std::ptr::eq(one.placed, next.placed)) {
        let mut cursor = Cursor::new(job.container.clone());
        for Unlocked { placed, index, mode } in same_tree {
            let directory = placed.reach(&mut cursor, Some(*index));
            if let Err(error) =
                directory.and_then(|directory| fs::set_directory_mode(directory, *mode))
            {
                tally.notes.push(Error::io("restore its mode", error).at(placed.path_of(*index)));
            }
        }
    }
}

/// Gives the directories and links that were there already the source's attributes.
pub(in crate::transfer) fn settle_kept(job: &Job, tally: &mut Tally) {
    for placed in &job.survey.trees {
        let mut cursor = Cursor::new(job.container.clone());
        let kept = placed
            .slots
            .iter()
            .enumerate()
            .filter(|(_, slot)| slot.action == Action::Keep && !slot.guarded);
        for (index, _) in kept.rev() {
            if let Err(error) = settle(placed, index, &mut cursor) {
                tally.notes.push(Error::io("set its mode", error).at(placed.path_of(index)));
            }
        }
    }
}

fn settle(placed: &PlacedTree, index: usize, cursor: &mut Cursor) -> std::io::Result<()> {
    let (source, name) =
        (&placed.tree.entries()[index].metadata, placed.final_name(index).as_path());
    let parent = placed.reach(cursor, placed.tree.parent(index))?;
    let Some(found) = fs::lookup(&parent, name)? else { return Ok(()) };
    if found.modified != source.modified {
        // Only an owner can set times, and writing into others' directories is ordinary.
        set_time(&parent, name, source).ok();
    }
    // The root keeps its mode, or a copy onto /tmp or a private home would change who can use it.
    if index > 0 && source.kind == Kind::Directory && found.mode != source.mode {
        fs::set_directory_mode(placed.reach(cursor, Some(index))?, source.mode)?;
    }
    Ok(())
}
