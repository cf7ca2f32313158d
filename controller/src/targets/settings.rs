//! `config.toml`: the user's own settings, which no repository can set.

use std::collections::HashMap;
use std::path::PathBuf;

use longreach_helper::settings;
use serde::{Deserialize, Serialize};

use super::ContainerSettings;
use crate::rules::Rules;
use crate::{Category, Directories, Result};

const DEFAULT_KEEP_WARM: u32 = 600;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    keep_warm: Option<u32>,
    pub(crate) upload_roots: Option<Vec<PathBuf>>,
    #[serde(default)]
    targets: HashMap<String, Overrides>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Overrides {
    keep_warm: Option<u32>,
    helper_dir: Option<String>,
    sudo: Option<String>,
    container: Option<ContainerSettings>,
    read_only: bool,
    confined: Option<bool>,
    ask: Vec<Category>,
    allow: Vec<Category>,
}

impl Overrides {
    /// Says what is wrong. Each value becomes a word of a command on the host.
    fn check(&self) -> Result<(), String> {
        type Rule = (fn(&str) -> bool, &'static str);
        let name: Rule = (|text| !text.is_empty() && !text.starts_with('-'), "must be a name");
        let absolute: Rule = (|text| text.starts_with('/'), "must start with /");
        let directory: Rule =
            (|text| text.starts_with('/') || text.starts_with("~/"), "must start with / or ~/");
        let container = self.container.as_ref();
        for (field, value, (holds, complaint)) in [
            ("helper_dir", self.helper_dir.as_ref(), directory),
            ("sudo", self.sudo.as_ref(), name),
            ("container.id", container.map(|container| &container.id), name),
            ("container.user", container.and_then(|container| container.user.as_ref()), name),
            (
                "container.socket",
                container.and_then(|container| container.socket.as_ref()),
                absolute,
            ),
        ] {
            if value.is_some_and(|value| !holds(value) || value.contains('\0')) {
                return Err(format!("{field} {complaint}"));
            }
        }
        match self.allow.iter().all(|category| Category::GUARDED.contains(category)) {
            true => Ok(()),
            false => Err("allow takes only privileged, power and catastrophic".into()),
        }
    }
}

/// The settings in force for one target.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TargetSettings {
    /// For how many idle seconds a holder stays. With 0 there is none.
    pub(crate) keep_warm: u32,
    /// The only place for the helper on the target: absolute, or starting with `~/`.
    pub(crate) helper_dir: Option<String>,
    /// The account to become after the login, and before entering any container.
    pub(crate) sudo: Option<String>,
    pub(crate) container: Option<ContainerSettings>,
}

impl TargetSettings {
    /// For how many idle seconds the login of `ctl connect` stays.
    pub(crate) fn keep_login(&self) -> u32 {
        self.keep_warm.max(DEFAULT_KEEP_WARM)
    }
}

impl Settings {
    pub(crate) fn file(directories: &Directories) -> PathBuf {
        directories.config.join("config.toml")
    }

    pub(crate) fn load(directories: &Directories) -> Result<Self> {
        let path = Self::file(directories);
        let Some(text) = settings::read(&path)? else { return Ok(Self::default()) };
        let this: Self = toml::from_str(&text)
            .map_err(|error| settings::invalid(&path, error.to_string().trim_end()))?;
        for (name, overrides) in &this.targets {
            overrides
                .check()
                .map_err(|why| settings::invalid(&path, format!("targets.{name}.{why}")))?;
        }
        Ok(this)
    }

    pub(super) fn for_target(&self, name: &str) -> TargetSettings {
        // `ssh://` names a bare host with its user, and that must be the same target.
        let by_host = || self.targets.get(name.rsplit('@').next()?);
        let Overrides { keep_warm, helper_dir, sudo, container, .. } =
            self.targets.get(name).or_else(by_host).cloned().unwrap_or_default();
        TargetSettings {
            keep_warm: keep_warm.or(self.keep_warm).unwrap_or(DEFAULT_KEEP_WARM),
            helper_dir,
            sudo,
            container,
        }
    }

    /// The strictest that any of these names has, so that no spelling gets around a rule.
    pub(super) fn rules(&self, names: &[&str]) -> Rules {
        let all = || names.iter().filter_map(|name| self.targets.get(*name));
        Rules {
            read_only: all().any(|target| target.read_only),
            confined: all().filter_map(|target| target.confined).max(),
            ask: all().flat_map(|target| target.ask.clone()).collect(),
            allow: all().next().map(|target| target.allow.clone()).unwrap_or_default(),
        }
    }
}
