//! Where a client may work.

use std::path::{Path, PathBuf};

use longreach_helper::{git, settings};
use longreach_protocol::Fence;

use super::only_the_user;
use crate::place::Form;
use crate::targets::{Settings, Target};
use crate::{Client, Code, Error, Place, Result};

/// What an agent knows a target as that has no id or alias.
pub(crate) const UNNAMED: &str = "remote";

impl Client {
    /// The name by which to resolve the target of an agent's `place`, if it is on one.
    pub(crate) fn name_for_agent(&self, place: &Place) -> Result<Option<String>> {
        let at = self.options().at.as_ref().and_then(Place::target);
        let name = match (&place.form, place.target(), at) {
            (Form::Local | Form::FileUrl, ..) => return Ok(None),
            (_, None | Some(UNNAMED), Some(at)) => at,
            (_, Some(name), Some(at)) if name == at => at,
            (_, Some(name), None) if self.0.targets.lock().contains_key(name) => name,
            (_, name, _) => {
                let ids: Vec<_> = self.targets()?.into_iter().map(|target| target.name).collect();
                return match (name, &ids[..]) {
                    (None, [only]) => Ok(Some(only.clone())),
                    (Some(name), _) if ids.iter().any(|id| id == name) => Ok(Some(name.into())),
                    _ => Err(out_of_reach(name, &ids)),
                };
            }
        };
        Ok(Some(name.into()))
    }

    pub(crate) fn fence_on(&self, target: &Target, workspace: &Path) -> Fence {
        let is_agent = self.options().is_agent;
        let configured = target.workspace.as_deref().unwrap_or(workspace);
        // `--at` can narrow what the user has set, and never widen it.
        let root = match target.rules.confined {
            Some(true) if is_agent && is_plainly_below(workspace, configured) => Some(workspace),
            Some(true) => Some(configured),
            Some(false) => None,
            None => is_agent.then_some(workspace),
        };
        let roots = root.into_iter().map(Into::into).collect();
        Fence { roots, settings: is_agent.then(Vec::new), is_wary: false }
    }

    pub(crate) fn local_fence(&self) -> Result<Fence> {
        let options = self.options();
        if !options.is_agent {
            return Ok(Fence::default());
        }
        let directories = &options.directories;
        let settings =
            [&directories.config, &directories.state, &directories.targets, &directories.runtime];
        let settings = settings.into_iter().chain(&options.ssh_config);
        Ok(Fence {
            roots: self.upload_roots()?.into_iter().map(Into::into).collect(),
            settings: Some(settings.map(|path| directories.current.join(path).into()).collect()),
            is_wary: true,
        })
    }

    fn upload_roots(&self) -> Result<Vec<PathBuf>> {
        let (directories, home) = (&self.options().directories, settings::home());
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let is_narrow = |root: &Path| root.is_absolute() && !real(&home).starts_with(real(root));
        let roots: Vec<_> = match Settings::load(directories)?.upload_roots {
            Some(roots) => roots.iter().map(|root| settings::expand_home(root, &home)).collect(),
            None => {
                let project =
                    [git::worktree_around(&directories.current), Some(&directories.current)];
                project
                    .into_iter()
                    .flatten()
                    .find(|root| is_narrow(root))
                    .map(Into::into)
                    .into_iter()
                    .collect()
            }
        };
        if let Some(wide) = roots.iter().find(|root| !is_narrow(root)) {
            let why = format!(
                "upload_roots has {wide:?}, which is relative, or is or holds the home directory"
            );
            return Err(settings::invalid(&Settings::file(directories), why).into());
        }
        if roots.is_empty() {
            let why = "protected: there is no upload root, and the home directory is never one";
            return Err(Error::new(Code::Protected, why).with_hint(only_the_user("upload_roots")));
        }
        Ok(roots)
    }

    /// Fails for an agent, who cannot do `what`.
    pub(crate) fn refuse_agent(&self, what: &str) -> Result<()> {
        match self.options().is_agent {
            true => Err(Error::new(Code::Protected, format!("protected: an agent cannot {what}"))
                .with_hint("ask the user to do it")),
            false => Ok(()),
        }
    }
}

fn is_plainly_below(path: &Path, root: &Path) -> bool {
    path.starts_with(root) && path.iter().all(|name| name != "..")
}

fn out_of_reach(name: Option<&str>, ids: &[String]) -> Error {
    let message =
        name.map_or("the path names no target".into(), |name| format!("{name} is no target here"));
    Error::new(Code::UnknownTarget, message).with_hint(match ids {
        [] => "there is none; the user can add one with `ctl targets add`, or start `ctl mcp` with --at".into(),
        _ => format!("write ID:path with one of {}; a path with a colon in it starts with ./", ids.join(", ")),
    })
}
