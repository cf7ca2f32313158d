//! Gives one file its new content: by renaming a sibling over it where that keeps everything else
//! about it, and otherwise in place.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use longreach_protocol::ops::{FileReport, Version};
use longreach_protocol::{Code, Effect, Error, Metadata, Result};
use nix::fcntl::{AT_FDCWD, OFlag};
use xattr::FileExt as _;

use super::history::PendingRecord;
use super::{Content, History, Mode, Mutation, Subject};
use crate::policy::{Doomed, Permit};
use crate::read::identity_version;
use crate::{diff, fs, platform};

/// A file beside the one that it is to replace. Dropping it removes it.
struct Sibling(PathBuf);

impl Drop for Sibling {
    fn drop(&mut self) {
        std::fs::remove_file(&self.0).ok();
    }
}

pub(super) struct Staged {
    /// `None` for a deletion, and for a file that must be written in place.
    sibling: Option<Sibling>,
    record: Option<PendingRecord>,
}

#[derive(Default)]
pub(super) struct Published {
    in_place: bool,
    undoable: bool,
    /// Where it is not that of the content that was planned.
    version: Option<Version>,
}

impl Published {
    pub(super) fn fill_in(self, report: &mut FileReport) {
        (report.applied, report.in_place, report.undoable) = (true, self.in_place, self.undoable);
        report.after = self.version.or(report.after);
    }
}

fn write_failed(error: io::Error) -> Error {
    Error::io("write it", error)
}

impl Staged {
    pub(super) fn new(
        mutation: &Mutation,
        record: Option<PendingRecord>,
        sync: bool,
    ) -> Result<Self> {
        let Mutation { subject, after, appends, .. } = mutation;
        let is_rewrite = matches!(
            (&subject.content, after),
            (Content::File(_) | Content::Large, Content::File(_))
        );
        let sibling = match after {
            Content::Missing => None,
            // A rename would part it from its other names, or from whoever else appends to it.
            _ if is_rewrite
                && (*appends || subject.metadata.is_some_and(|found| found.hard_linked)) =>
            {
                None
            }
            _ => match write_sibling(mutation, sync).map_err(write_failed) {
                Ok(sibling) => Some(sibling),
                Err(error)
                    if is_rewrite
                        && matches!(error.code, Code::PermissionDenied | Code::NotFound) =>
                {
                    None
                }
                Err(error) => return Err(error),
            },
        };
        Ok(Self { sibling, record })
    }

    pub(super) fn publish(
        self,
        mutation: &Mutation,
        deletion: Option<(&Doomed, &Permit)>,
        history: &History,
    ) -> Result<Published> {
        let real = &mutation.subject.real;
        if mutation.subject.blocker.is_some() {
            crate::mkdir::create_all(real.parent().expect("a file is in a directory"))?;
        }
        let renamed = self.sibling.map(|sibling| match mutation.subject.content {
            Content::Missing => {
                platform::rename_new(AT_FDCWD.as_fd(), &sibling.0, AT_FDCWD.as_fd(), real)
            }
            _ => std::fs::rename(&sibling.0, real),
        });
        let mut published = Published::default();
        match (deletion, renamed) {
            (Some((doomed, permit)), _) => {
                doomed.remove(permit, &|| Ok(()))?;
                mutation.tidy_up_to.iter().for_each(|top| remove_emptied(real, top));
            }
            (None, Some(Ok(()))) => {}
            // A file that is mounted over another cannot be renamed over.
            (None, Some(Err(error))) if error.kind() != ErrorKind::ResourceBusy => {
                return Err(write_failed(error));
            }
            (None, _) if mutation.appends => published = append(mutation)?,
            (None, _) => published = rewrite(mutation, history)?,
        }
        published.undoable = self.record.is_some_and(|record| record.keep().is_ok());
        if !published.undoable {
            history.forget(real);
        }
        Ok(published)
    }
}

/// Removes the empty directories above `real` that are below `top`.
pub(super) fn remove_emptied(real: &Path, top: &Path) {
    let above =
        real.ancestors().skip(1).take_while(|above| *above != top && above.starts_with(top));
    above.filter(|above| above.exists()).try_for_each(std::fs::remove_dir).ok();
}

pub(super) fn sibling_path(subject: &Subject) -> PathBuf {
    let name = subject.real.strip_prefix(subject.directory()).expect("an ancestor");
    subject.directory().join(fs::working_name(name.as_os_str().as_encoded_bytes(), "new").as_path())
}

fn write_sibling(mutation: &Mutation, sync: bool) -> io::Result<Sibling> {
    let Mutation { subject, after, mode, .. } = mutation;
    let path = sibling_path(subject);
    // The directory is locked, so what has this name is left over from a crash.
    std::fs::remove_file(&path).ok();
    if let Content::Link(target) = after {
        return std::os::unix::fs::symlink(target.as_path(), &path).map(|()| Sibling(path));
    }
    let own = subject
        .metadata
        .filter(|_| matches!(subject.content, Content::File(_)))
        .map(|found| (&subject.real, found));
    let template = mutation.template.as_ref().map(|(path, found)| (path, *found)).or(own);
    // A new file gets its mode from the umask or a default ACL. Any other is private until it has its own.
    let initial = if template.is_some() || matches!(mode, Mode::Exact(_)) {
        0o600
    } else {
        mode.applied_to(0o666)
    };
    let mut file = File::options().write(true).create_new(true).mode(initial.into()).open(&path)?;
    let sibling = Sibling(path);
    file.write_all(after.bytes())?;
    match (template, mode) {
        (Some((path, found)), _) => {
            // The new name of a rename has no way to be written in place.
            imitate(&file, path, &found)
                .or_else(|error| if mutation.template.is_none() { Err(error) } else { Ok(()) })?;
            set_mode(&file, mode.applied_to(found.mode))?;
        }
        (None, Mode::Exact(bits)) => set_mode(&file, *bits)?,
        (None, _) => {}
    }
    if sync {
        file.sync_all()?;
    }
    Ok(sibling)
}

/// Gives `file` the owner and the extended attributes, ACLs among them, of the file at `path`.
fn imitate(file: &File, path: &Path, found: &Metadata) -> io::Result<()> {
    let own = fs::metadata(file)?;
    if (own.uid, own.gid) != (found.uid, found.gid) {
        fchown(file, Some(found.uid), Some(found.gid))?;
    }
    let Ok(names) = xattr::list(path) else { return Ok(()) };
    // The kernel drops these from a file whose content changes.
    let names: Vec<_> = names
        .filter(|name| {
            !["security.capability", "security.ima", "security.evm"]
                .iter()
                .any(|dropped| name == dropped)
        })
        .collect();
    let inherited = file
        .list_xattr()?
        .filter(|name| name == "system.posix_acl_access" && !names.contains(name));
    inherited.into_iter().try_for_each(|name| file.remove_xattr(name))?;
    for name in names {
        if let Some(value) = xattr::get(path, &name)?
            .filter(|value| file.get_xattr(&name).ok().flatten().as_ref() != Some(value))
        {
            file.set_xattr(name, &value)?;
        }
    }
    Ok(())
}

fn set_mode(file: &File, bits: u16) -> io::Result<()> {
    // Some filesystems refuse even to set the mode that a file has.
    if fs::metadata(file)?.mode == bits {
        Ok(())
    } else {
        file.set_permissions(PermissionsExt::from_mode(bits.into()))
    }
}

/// Opens the file for a change in place. If its mode is to change and cannot, this fails first.
fn open_in_place(mutation: &Mutation, flags: OFlag) -> Result<File> {
    let file = fs::open(AT_FDCWD, &mutation.subject.real, OFlag::O_WRONLY | flags)
        .map_err(write_failed)?;
    let bits = mutation.mode.applied_to(fs::metadata(&file).map_err(write_failed)?.mode);
    set_mode(&file, bits).map_err(|error| Error::io("set its mode", error))?;
    Ok(file)
}

fn append(mutation: &Mutation) -> Result<Published> {
    let mut file = open_in_place(mutation, OFlag::O_APPEND)?;
    let added = &mutation.after.bytes()[mutation.subject.content.bytes().len()..];
    let (length, mut written) = (file.metadata().map_err(write_failed)?.len(), 0);
    let mut write = || {
        while written < added.len() {
            written += match file.write(&added[written..])? {
                0 => return Err(ErrorKind::WriteZero.into()),
                count => count,
            };
        }
        file.sync_all()
    };
    if let Err(error) = write() {
        return Err(write_failed(error).after_changes(!cut_back(&file, length, written as u64)));
    }
    restore_set_id(mutation, &file);
    let now =
        fs::metadata(&file).ok().filter(|now| now.size > longreach_protocol::ops::MAX_SNAPSHOT);
    Ok(Published {
        in_place: true,
        version: now.as_ref().map(identity_version),
        ..Published::default()
    })
}

/// Takes back the bytes that a failed append has `written` after `length`, unless that would take
/// another program's with them.
fn cut_back(file: &File, length: u64, written: u64) -> bool {
    written == 0
        || (file.metadata().is_ok_and(|now| now.len() == length + written)
            && file.set_len(length).is_ok())
}

fn rewrite(mutation: &Mutation, history: &History) -> Result<Published> {
    let (before, after) = (mutation.subject.content.bytes(), mutation.after.bytes());
    let rescue = history.prepare_rescue(mutation).map_err(|error| Error {
        message: format!(
            "it must be written in place, and its content cannot be saved first: {error}"
        ),
        ..error
    })?;
    let file = open_in_place(mutation, OFlag::empty())?;
    rescue.keep()?;
    if let Err(error) = overwrite(&file, before, after) {
        let error = write_failed(error);
        return Err(match overwrite(&file, after, before) {
            Ok(()) => {
                history.forget(&mutation.subject.real);
                error
            }
            Err(_) => error
                .with_effect(Effect::Partial)
                .hint("its old content is saved: `ctl undo PLACE last` puts it back"),
        });
    }
    restore_set_id(mutation, &file);
    Ok(Published { in_place: true, ..Published::default() })
}

/// The kernel clears the set-id bits on a write. Their owner may put them back.
fn restore_set_id(mutation: &Mutation, file: &File) {
    mutation.subject.metadata.map(|found| set_mode(file, mutation.mode.applied_to(found.mode)));
}

fn overwrite(file: &File, before: &[u8], after: &[u8]) -> io::Result<()> {
    let (front, _) = diff::shared_ends(before, after);
    // What needs new space goes first, so that a full disk stops it before old bytes are touched.
    let shared = before.len().min(after.len());
    file.write_all_at(&after[shared..], shared as u64)?;
    file.write_all_at(&after[front..shared], front as u64)?;
    if file.metadata()?.len() > after.len() as u64 {
        file.set_len(after.len() as u64)?;
    }
    file.sync_all()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_append_takes_back_only_its_own_bytes() {
        for (text, written, is_clean, left) in [
            ("old ours", 4, true, "old "),
            ("old ours theirs", 4, false, "old ours theirs"),
            ("old theirs", 0, true, "old theirs"),
        ] {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, text).unwrap();
            assert_eq!(cut_back(file.as_file(), 4, written), is_clean, "{text}");
            assert_eq!(std::fs::read_to_string(&file).unwrap(), left);
        }
    }
}
