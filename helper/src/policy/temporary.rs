//! Temporary roots, below which directories may be deleted without approval.

use std::path::{Path, PathBuf};

use longreach_protocol::Result;
use serde::Deserialize;

use super::project::real;
use crate::account::Account;
use crate::{git, settings};

const USUAL_NAMES: [&str; 4] = ["tmp", ".tmp", "temp", ".temp"];

const FILE_NAME: &str = "deletion.json";

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct DeletionFile {
    temporary_directories: Option<Adjustment>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Adjustment {
    #[serde(default)]
    mode: Mode,
    paths: Vec<PathBuf>,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Mode {
    #[default]
    Extend,
    Replace,
}

pub(super) struct TemporaryRoots {
    roots: Vec<PathBuf>,
    /// The home and the project.
    precious: Vec<PathBuf>,
}

impl TemporaryRoots {
    pub(super) fn load(account: &Account, project: Option<&Path>) -> Result<Self> {
        let home = real(&account.home);
        let mut roots = vec![real(&account.temp)];
        roots.extend(USUAL_NAMES.map(|name| real(&home.join(name))));
        if let Some(project) = project {
            // Not resolved: a link named `tmp` may have come with the checkout and point anywhere.
            roots.extend(USUAL_NAMES.map(|name| project.join(name)));
        }
        let precious = [Some(&*home), project].into_iter().flatten().map(Path::to_owned).collect();
        let mut this = Self { roots, precious };

        this.adjust(&account.settings.join(FILE_NAME), &home, &home)?;
        if let Some(project) = project {
            let file = project.join(settings::PROJECT_DIRECTORY).join(FILE_NAME);
            let added = this.adjust(&file, project, &home)?;
            if let Some(outside) = added.iter().find(|root| !is_within(root, project))
                && git::may_have_brought(&file)
            {
                let why = format!("Git tracks this file, and {outside:?} is outside its project");
                return Err(settings::invalid(&file, why));
            }
        }
        Ok(this)
    }

    /// Applies `file`, whose relative paths start at `base`, and returns the roots that it names.
    fn adjust(&mut self, file: &Path, base: &Path, home: &Path) -> Result<Vec<PathBuf>> {
        let Some(text) = settings::read(file)? else { return Ok(Vec::new()) };
        let parsed: DeletionFile =
            serde_json::from_str(&text).map_err(|error| settings::invalid(file, error))?;
        let Some(Adjustment { mode, paths }) = parsed.temporary_directories else {
            return Ok(Vec::new());
        };
        let resolve = |path: &PathBuf| real(&base.join(settings::expand_home(path, home)));
        let added: Vec<_> = paths.iter().map(resolve).collect();
        if mode == Mode::Replace {
            self.roots.clear();
        }
        self.roots.extend(added.iter().cloned());
        Ok(added)
    }

    /// Whether `path`, whose parent is free of links, is strictly below a root that counts for it.
    pub(super) fn cover(&self, path: &Path) -> bool {
        self.roots.iter().filter(|root| path.starts_with(root) && path != *root).any(|root| {
            let is_between = |kept: &PathBuf| kept.starts_with(root) && path.starts_with(kept);
            !self.precious.iter().any(is_between)
        })
    }
}

/// A root that does not exist yet still has its `..` components.
fn is_within(root: &Path, project: &Path) -> bool {
    root.starts_with(project) && !root.iter().any(|name| name == "..")
}
