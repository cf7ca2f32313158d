//! Compares the index with HEAD.

use std::collections::{BTreeMap, HashMap};

use git2::Oid;
use longreach_protocol::Result;

use super::{children, prefix};
use crate::git::index_file::{Entry, IndexFile};
use crate::git::repository::{Blob, Repository, TREE, failed};

/// Each path at which the two differ, with what HEAD has there.
type Differences = BTreeMap<Vec<u8>, Option<Blob>>;

pub(super) fn differences(
    repository: &Repository,
    index: &IndexFile,
    scope: &[u8],
) -> Result<Differences> {
    let mut comparison =
        Comparison { repository, index, cached: index.cached_trees(), found: Differences::new() };
    let (prefix, committed) = match scope {
        [] => {
            (Vec::new(), repository.head()?.map(|commit| Blob { mode: TREE, id: commit.tree_id() }))
        }
        _ => (prefix(scope), repository.committed(scope)?),
    };
    comparison.file(scope, committed.filter(|blob| blob.mode != TREE), index.at(scope));
    let tree = committed.filter(|blob| blob.mode == TREE).map(|tree| tree.id);
    comparison.directory(&prefix, tree, index.with_prefix(&index.entries, &prefix))?;
    Ok(comparison.found)
}

struct Comparison<'a> {
    repository: &'a Repository,
    index: &'a IndexFile,
    cached: HashMap<Vec<u8>, Oid>,
    found: Differences,
}

impl Comparison<'_> {
    fn file(&mut self, path: &[u8], committed: Option<Blob>, entries: &[Entry]) {
        let is_same = match entries {
            [] => committed.is_none(),
            [entry] => {
                !entry.is_conflicted()
                    && !entry.is_intent_to_add()
                    && committed == Some(self.index.blob(entry))
            }
            _ => false,
        };
        if !is_same {
            self.found.insert(path.to_vec(), committed);
        }
    }

    fn directory(&mut self, prefix: &[u8], tree: Option<Oid>, entries: &[Entry]) -> Result<()> {
        if tree.is_some() && self.cached.get(prefix) == tree.as_ref() {
            return Ok(());
        }
        let tree =
            tree.map(|id| self.repository.library.find_tree(id)).transpose().map_err(failed)?;
        // Named as `children` names them.
        let mut pairs = BTreeMap::<Vec<u8>, (Option<Blob>, &[Entry])>::new();
        for entry in tree.iter().flatten() {
            let blob = Blob::of(&entry);
            pairs
                .entry([entry.name_bytes(), if blob.mode == TREE { b"/" } else { b"" }].concat())
                .or_default()
                .0 = Some(blob);
        }
        for (name, entries) in children(self.index, entries, prefix.len()) {
            pairs.entry(name.to_vec()).or_default().1 = entries;
        }
        for (name, (committed, entries)) in pairs {
            let path = [prefix, &name].concat();
            match name.ends_with(b"/") {
                true => self.directory(&path, committed.map(|tree| tree.id), entries)?,
                false => self.file(&path, committed, entries),
            }
        }
        Ok(())
    }
}
