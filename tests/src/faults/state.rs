//! What is in the areas, and what may be there after a fault.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::scenario::{AREAS, Scenario};
use crate::{Server, snapshot};

#[derive(PartialEq)]
pub(super) struct State {
    /// The mode and the content of each final name. Git's index counts by its entries.
    pub(super) visible: BTreeMap<PathBuf, String>,
    /// Longreach's working files, and Git's lock.
    pub(super) litter: Vec<PathBuf>,
}

impl std::fmt::Debug for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.visible
            .iter()
            .try_for_each(|(path, facts)| write!(f, "{} ({facts:.12}), ", path.display()))?;
        write!(f, "litter: {:?}", self.litter)
    }
}

impl State {
    pub(super) fn take(server: &Server) -> Self {
        let mut state = Self { visible: BTreeMap::new(), litter: Vec::new() };
        for area in AREAS {
            for (below, facts) in snapshot(&server.path(area)) {
                let (path, words) =
                    (Path::new(area).join(below), facts.split(' ').collect::<Vec<_>>());
                let text = path.to_string_lossy();
                if text.contains("longreach-")
                    || text.ends_with(".lock")
                    || text.contains("/tmp_obj")
                {
                    state.litter.push(path);
                } else if text.ends_with(".git/index") {
                    state.visible.insert(
                        path,
                        server.sh("cd near/r; git fsck --no-dangling; git ls-files --stage"),
                    );
                } else if !text.contains(".git/") {
                    state.visible.insert(path, format!("{} {}", words[0], words[2]));
                }
            }
        }
        state
    }

    fn below<'a>(&'a self, root: &'a str) -> impl Iterator<Item = (&'a PathBuf, &'a String)> {
        self.visible.iter().filter(move |(path, _)| path.starts_with(root))
    }

    /// Nothing is half written, and nothing is lost that the finished command would have kept.
    pub(super) fn check_is_between(
        &self,
        before: &Self,
        after: &Self,
        scenario: &Scenario,
    ) -> Result<(), String> {
        let content = |facts: &String| facts.split_once(' ').map(|(_, content)| content.to_owned());
        let contents =
            |state: &Self| state.visible.values().filter_map(content).collect::<Vec<_>>();
        for (path, facts) in &self.visible {
            if ![before, after]
                .iter()
                .any(|state| state.visible.get(path).and_then(content) == content(facts))
            {
                return Err(format!("{path:?} is neither old nor new"));
            }
        }
        let (kept, now) = (contents(after), contents(self));
        for (path, facts) in &before.visible {
            if content(facts)
                .is_some_and(|content| kept.contains(&content) && !now.contains(&content))
            {
                return Err(format!("what {path:?} held is nowhere"));
            }
            let is_directory = |facts: &String| facts.starts_with('4');
            let keeps_kind =
                after.visible.get(path).is_some_and(|new| is_directory(new) == is_directory(facts));
            if scenario.moved().is_none() && keeps_kind && !self.visible.contains_key(path) {
                return Err(format!("{path:?} has gone"));
            }
        }
        match scenario.moved() {
            Some(source)
                if self.below(source).next().is_some()
                    && !self.below(source).eq(before.below(source)) =>
            {
                Err("half of the source is left".into())
            }
            _ => Ok(()),
        }
    }
}
