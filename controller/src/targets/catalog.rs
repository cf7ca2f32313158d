//! All the names that are configured, and adding and removing them.

use std::path::{Path, PathBuf};

use longreach_helper::{git, settings};

use super::openssh_config::OpensshConfig;
use super::records::{FILE_NAME, RecordFile, TargetRecord};
use super::unknown_target;
use crate::rules::UNNAMED;
use crate::{Client, ClientBuilder, Code, Directories, Error, Result};

/// Where a target is defined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// In the nearest project's `ssh.json`.
    Project,
    /// In the account's `ssh.json`.
    Global,
    /// As a `Host` alias in the OpenSSH config.
    Openssh,
}

/// Which `ssh.json` to change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// The nearest project's. If there is none yet: at the worktree's root, or here.
    Project,
    /// The account's.
    Global,
}

/// A row of [`Client::targets`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TargetInfo {
    /// Its id or alias.
    pub name: String,
    /// What OpenSSH is asked to connect to.
    pub host: String,
    /// Where relative paths start, if not at the home.
    pub workspace: Option<PathBuf>,
    /// Where it is defined.
    pub origin: Origin,
}

pub(super) struct Catalog {
    pub(super) project: RecordFile,
    pub(super) global: RecordFile,
    pub(super) openssh: OpensshConfig,
}

fn file_for(scope: Scope, directories: &Directories) -> PathBuf {
    let in_project = |root: &Path| root.join(settings::PROJECT_DIRECTORY).join(FILE_NAME);
    let current = &directories.current;
    match scope {
        Scope::Global => directories.targets.join(FILE_NAME),
        Scope::Project => current
            .ancestors()
            .map(in_project)
            .find(|file| file.exists())
            .unwrap_or_else(|| in_project(git::worktree_around(current).unwrap_or(current))),
    }
}

impl Catalog {
    pub(super) fn load(options: &ClientBuilder) -> Result<Self> {
        let directories = &options.directories;
        Ok(Self {
            project: RecordFile::load(file_for(Scope::Project, directories))?,
            global: RecordFile::load(file_for(Scope::Global, directories))?,
            openssh: OpensshConfig::load(
                options.ssh_config.as_ref().map(|file| directories.current.join(file)).as_deref(),
            )?,
        })
    }

    fn files(&self) -> [(&RecordFile, Origin); 2] {
        [(&self.project, Origin::Project), (&self.global, Origin::Global)]
    }

    pub(super) fn record(&self, id: &str) -> Option<(&TargetRecord, &RecordFile, Origin)> {
        self.files().into_iter().find_map(|(file, origin)| Some((file.find(id)?, file, origin)))
    }

    /// Each name once, as it would be resolved.
    fn list(&self) -> Vec<TargetInfo> {
        let records = self.files().into_iter().flat_map(|(file, origin)| {
            file.records.iter().cloned().map(move |TargetRecord { id, host, workspace, .. }| {
                TargetInfo { name: id, host, workspace: Some(workspace), origin }
            })
        });
        let aliases = self.openssh.aliases.iter().map(|alias| TargetInfo {
            name: alias.clone(),
            host: alias.clone(),
            workspace: None,
            origin: Origin::Openssh,
        });
        let mut seen = std::collections::HashSet::new();
        records.chain(aliases).filter(|target| seen.insert(target.name.clone())).collect()
    }

    /// An agent is told no host and no user.
    pub(super) fn name_for_agent<'a>(&self, name: &'a str) -> &'a str {
        if self.list().iter().any(|target| target.name == name) { name } else { UNNAMED }
    }

    /// A hint for someone who wrote `name`.
    pub(super) fn suggest(&self, name: &str) -> String {
        let likeness = |target: TargetInfo| {
            (strsim::normalized_damerau_levenshtein(name, &target.name), target.name)
        };
        let mut near: Vec<_> = self
            .list()
            .into_iter()
            .map(likeness)
            .filter(|(likeness, _)| *likeness >= 0.5)
            .collect();
        near.sort_by(|one, other| other.0.total_cmp(&one.0));
        let near: Vec<_> = near.into_iter().take(3).map(|(_, name)| name).collect();
        match near.is_empty() {
            true => "`ctl targets` lists the targets, and a local path with a colon starts with ./"
                .into(),
            false => format!("did you mean {}?", near.join(" or ")),
        }
    }
}

impl Client {
    /// Every configured id and OpenSSH alias. For an agent, only what it can reach.
    pub fn targets(&self) -> Result<Vec<TargetInfo>> {
        let (options, catalog) = (self.options(), Catalog::load(self.options())?);
        let mut all = catalog.list().into_iter();
        let at = options.at.as_ref().and_then(|at| Some((at.target()?, at.path())));
        Ok(match at {
            _ if !options.is_agent => all.collect(),
            None => all.filter(|target| target.origin != Origin::Openssh).collect(),
            Some((name, directory)) => {
                let (host, origin) = (name.into(), Origin::Openssh);
                let unnamed = TargetInfo { name: UNNAMED.into(), host, workspace: None, origin };
                let mut only = all.find(|target| target.name == name).unwrap_or(unnamed);
                let base = if directory.starts_with("~") {
                    PathBuf::new()
                } else {
                    only.workspace.unwrap_or("~".into())
                };
                only.workspace = Some(base.join(directory).components().collect());
                vec![only]
            }
        })
    }

    /// Adds a target to an `ssh.json`, and returns that file.
    ///
    /// ```
    /// # use longreach::{Client, Directories, Scope, TargetRecord};
    /// # let scratch = tempfile::tempdir()?;
    /// # let directories = Directories { targets: scratch.path().into(), current: scratch.path().into(), ..Default::default() };
    /// # let client = Client::builder().directories(directories).build();
    /// let (id, host) = ("vps".into(), "deploy@example.org".into());
    /// client.add_target(TargetRecord { id, host, workspace: "/srv/app".into(), config_file: None }, Scope::Global)?;
    /// assert_eq!(client.targets()?[0].name, "vps");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn add_target(&self, record: TargetRecord, scope: Scope) -> Result<PathBuf> {
        record.validate().map_err(|fault| {
            Error::invalid(fault).with_hint(
                "write it as `ctl targets add vps deploy@example.org /srv/app`, with the directory's whole path on that host",
            )
        })?;
        self.update_targets(scope, |records| {
            if records.iter().any(|existing| existing.id == record.id) {
                return Err(Error::new(
                    Code::AlreadyExists,
                    format!("there is a target {} already", record.id),
                )
                .with_hint(format!("remove it first, with `ctl targets remove {}`", record.id)));
            }
            records.push(record);
            Ok(())
        })
    }

    /// Removes the record that `id` stands for now, and returns the file that held it.
    pub fn remove_target(&self, id: &str) -> Result<PathBuf> {
        let catalog = Catalog::load(self.options())?;
        let scope = match catalog.record(id) {
            Some((_, _, Origin::Project)) => Scope::Project,
            Some(_) => Scope::Global,
            None if catalog.openssh.aliases.iter().any(|alias| alias == id) => {
                return Err(Error::invalid(format!("{id} is an OpenSSH alias"))
                    .with_hint("edit your OpenSSH config"));
            }
            None => return Err(unknown_target(id, &catalog.suggest(id))),
        };
        self.update_targets(scope, |records| {
            records.retain(|record| record.id != id);
            Ok(())
        })
    }

    fn update_targets(
        &self,
        scope: Scope,
        change: impl FnOnce(&mut Vec<TargetRecord>) -> Result<()>,
    ) -> Result<PathBuf> {
        self.refuse_agent("change ssh.json")?;
        let file = file_for(scope, &self.options().directories);
        RecordFile::update(&file, change)?;
        self.0.targets.lock().clear();
        Ok(file)
    }
}
