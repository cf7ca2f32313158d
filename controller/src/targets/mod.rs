//! From a target's name to the way there.

mod address;
mod catalog;
mod container;
mod openssh_config;
mod records;
mod route;
mod settings;
mod trust;

use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use address::Address;
use catalog::Catalog;
pub use catalog::{Origin, Scope, TargetInfo};
pub(crate) use container::ContainerSettings;
pub use container::{Container, Engine};
use openssh_config::OpensshConfig;
pub use records::TargetRecord;
pub(crate) use route::Route;
pub(crate) use settings::Settings;

use crate::rules::Rules;
use crate::{Client, Code, Error, Result};

/// A resolved name.
#[derive(Clone)]
pub(crate) struct Target {
    /// A name that `ssh://` accepts.
    pub(crate) name: Arc<str>,
    /// The home, if there is none.
    pub(crate) workspace: Option<PathBuf>,
    pub(crate) route: Route,
    pub(crate) rules: Rules,
    /// What was meant, if this turns out to be no host either.
    pub(crate) hint_if_unknown: Option<String>,
}

impl Target {
    /// The same, outside its container.
    pub(crate) fn host(&self) -> Arc<Self> {
        let mut host = self.clone();
        if host.route.settings.container.take().is_some() {
            // That is a directory in the container.
            host.route.settings.helper_dir = None;
        }
        Arc::new(host)
    }
}

impl Client {
    /// Resolves a name once for the life of this client. In a URL, a bare name must be configured.
    pub(crate) async fn target(&self, name: &str, in_url: bool) -> Result<Arc<Target>> {
        // Otherwise each of many first calls would start an `ssh -G`.
        let resolving = self.0.resolving.lock().entry(name.into()).or_default().clone();
        let _turn = resolving.lock().await;
        let known = self.0.targets.lock().get(name).cloned();
        let target = match known {
            Some(target) => target,
            None => Arc::new(self.resolve_target(name).await?),
        };
        if let Some(hint) =
            target.hint_if_unknown.as_ref().filter(|_| in_url && !name.contains('@'))
        {
            return Err(unknown_target(
                name,
                &format!("{hint} (a plain host is ssh://user@{name}/path)"),
            ));
        }
        self.0.targets.lock().insert(name.to_owned(), target.clone());
        Ok(target)
    }

    async fn resolve_target(&self, name: &str) -> Result<Target> {
        let catalog = Catalog::load(self.options())?;
        let settings = Settings::load(&self.options().directories)?;
        let route = |address, config| {
            Route::resolve(
                name,
                address,
                config,
                settings.for_target(name),
                &self.options().directories,
            )
        };

        if let Some((record, file, origin)) = catalog.record(name) {
            if origin == Origin::Project {
                self.check_trust(&catalog).await?;
            }
            let own_config = file
                .config_file(record)
                .map(|path| OpensshConfig::load(Some(&path)))
                .transpose()?;
            let address = Address::parse(&record.host).expect("records are validated");
            // A project's file must not shed the rules of a host by giving it an id.
            let rules = settings.rules(&[name, &record.host, &address.host]);
            let route = route(address, own_config.as_ref().unwrap_or(&catalog.openssh)).await?;
            return Ok(Target {
                name: name.into(),
                workspace: Some(record.workspace.clone()),
                route,
                rules,
                hint_if_unknown: None,
            });
        }

        let address = Address::parse(name)
            .map_err(|why| Error::invalid(format!("{name:?} is no target: {why}")))?;
        let is_alias = catalog.openssh.aliases.contains(&address.host);
        let hint_if_unknown = (!is_alias).then(|| catalog.suggest(&address.host));
        let is_bare = address.user.is_none() && (!is_alias || address.port.is_some());
        let rules = settings.rules(&[name, name.rsplit('@').next().unwrap_or(name), &address.host]);
        let route = route(address, &catalog.openssh).await?;
        let name = match () {
            _ if self.options().is_agent => catalog.name_for_agent(name).into(),
            _ if is_bare => format!("{}@{name}", route.resolved.user),
            _ => name.to_owned(),
        };
        Ok(Target { name: name.into(), workspace: None, route, rules, hint_if_unknown })
    }
}

pub(crate) fn unknown_target(name: &str, hint: &str) -> Error {
    Error::new(
        Code::UnknownTarget,
        format!("{name} is no configured target, OpenSSH alias or known host"),
    )
    .with_hint(hint)
}
