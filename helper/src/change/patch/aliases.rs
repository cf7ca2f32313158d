//! Notices when two paths of a patch are one file, where one change would undo the other.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use longreach_protocol::{Code, Error, Result};
use nix::fcntl::AT_FDCWD;

use crate::change::{Content, Mutation};
use crate::fs::{self, case};

pub(super) fn check(mutations: &[Mutation]) -> Result<()> {
    let (mut by_identity, mut by_spelling) = (HashMap::new(), HashMap::new());
    for mutation in mutations {
        let Mutation { subject, after, .. } = mutation;
        let Some(found) = subject.metadata else { continue };
        let same_inode = match after {
            // Each name of a hard-linked file can go by itself, and all can get the same text.
            Content::Missing | Content::Link(_) if found.hard_linked => None,
            _ => by_identity
                .insert(found.identity, mutation)
                .filter(|other| !found.hard_linked || other.after != *after),
        };
        let same_name = by_spelling
            .insert(case::fold(subject.real.as_os_str().as_bytes()), mutation)
            .filter(|other| are_one(&other.subject.real, &subject.real));
        if let Some(other) = same_inode.or(same_name) {
            let message = format!(
                "the patch also changes it as {:?}: they are hard links, or the filesystem folds case",
                other.subject.path
            );
            return Err(Error::new(Code::Overlap, message)
                .at(&subject.path)
                .hint("apply the patch where they are two files"));
        }
    }
    Ok(())
}

/// For two paths that exist and differ only in case.
fn are_one(one: &Path, other: &Path) -> bool {
    let shared: PathBuf = one.iter().zip(other).map_while(|(a, b)| (a == b).then_some(a)).collect();
    let name = one.iter().nth(shared.iter().count()).unwrap_or_default();
    fs::open_directory(AT_FDCWD, &shared)
        .is_ok_and(|directory| case::is_one_entry(directory, name.as_bytes()))
}
