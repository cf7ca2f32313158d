//! Says which names Git's rules keep a mirror from removing. Both ends have a say.

use std::path::{Component, Path};

use longreach_protocol::{Kind, Result};

use super::sender::not_offered;
use super::source::SourceTree;
use crate::git::Ignored;

/// The rules are read by path, so beyond this length they are unknown.
const PATH_MAX: usize = 4096;

/// The rules remember each directory that comes up, and are dropped before that can be this much.
const MEMORY: usize = 64 << 20;

/// Whether `rule`, which is told if it is a directory, covers something of this kind. One for a
/// directory also covers a link, which may stand in for it.
pub(super) fn is_covered(kind: Kind, mut rule: impl FnMut(bool) -> bool) -> bool {
    rule(kind == Kind::Directory) || (kind == Kind::Symlink && rule(true))
}

pub(super) fn is_ignored(rules: &mut Ignored, relative: &Path, kind: Kind) -> bool {
    relative.as_os_str().len() > PATH_MAX
        || is_covered(kind, |is_directory| rules.covers(relative, is_directory))
}

/// The source's side. It is asked about paths that need not exist, by an end that may lie.
#[derive(Default)]
pub(super) struct Screen {
    /// Those of the latest tree, and a bound on what they hold.
    rules: Option<(u32, Ignored, usize)>,
}

impl Screen {
    pub(super) fn covers(
        &mut self,
        trees: &[SourceTree],
        tree: u32,
        relative: &Path,
        kind: Kind,
    ) -> Result<bool> {
        let depth = relative.components().count();
        let is_below =
            depth > 0 && relative.components().all(|name| matches!(name, Component::Normal(_)));
        let source = trees.get(tree as usize).filter(|_| is_below).ok_or_else(not_offered)?;
        self.rules.take_if(|(latest, _, held)| *latest != tree || *held > MEMORY);
        let (_, rules, held) =
            self.rules.get_or_insert_with(|| (tree, Ignored::new(source.anchor.real_path()), 0));
        *held += depth * (relative.as_os_str().len() + 100);
        Ok(is_ignored(rules, relative, kind))
    }
}
