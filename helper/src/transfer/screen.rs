//! Says which names Git's rules keep a mirror from removing. Both ends have a say.

use std::path::{Component, Path};

use longreach_protocol::Result;

use super::sender::not_offered;
use super::source::SourceTree;
use crate::git::Ignored;

/// The rules are read by path, so beyond this length they are unknown.
const PATH_MAX: usize = 4096;

/// The rules remember each directory that comes up, and are dropped before that can be this much.
const MEMORY: usize = 64 << 20;

/// A rule for a directory also covers a link that stands in for it.
pub(super) fn is_ignored(rules: &mut Ignored, relative: &Path, is_directory: bool) -> bool {
    relative.as_os_str().len() > PATH_MAX
        || rules.covers(relative, true)
        || (!is_directory && rules.covers(relative, false))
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
        is_directory: bool,
    ) -> Result<bool> {
        let depth = relative.components().count();
        let is_below =
            depth > 0 && relative.components().all(|name| matches!(name, Component::Normal(_)));
        let source = trees.get(tree as usize).filter(|_| is_below).ok_or_else(not_offered)?;
        self.rules.take_if(|(latest, _, held)| *latest != tree || *held > MEMORY);
        let (_, rules, held) =
            self.rules.get_or_insert_with(|| (tree, Ignored::new(source.anchor.real_path()), 0));
        *held += depth * (relative.as_os_str().len() + 100);
        Ok(is_ignored(rules, relative, is_directory))
    }
}
