//! Notices when two paths of a patch are one file, where one change would undo the other.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;

use longreach_protocol::{Code, Error, Result};

use crate::change::{Content, Mutation};
use crate::fs::case;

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
            .filter(|other| case::are_one(&other.subject.real, &subject.real));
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
