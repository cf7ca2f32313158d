//! Holds a request to its [`Fence`], on paths that are free of links.

use std::path::{Path, PathBuf};

use longreach_protocol::ops::{Export, Import, Placement, Search};
use longreach_protocol::{ByteString, Error, Fence, Kind, Request, Result};

use super::project::{protected, real};
use crate::account::Account;
use crate::change::real_path;
use crate::{fs, settings};

/// Whether an operation goes through a link that is a path's last component.
#[derive(Clone, Copy, PartialEq)]
enum LastLink {
    Followed,
    Kept,
}

pub(crate) struct Bounds {
    roots: Vec<PathBuf>,
    /// Empty if settings may be changed.
    settings: Vec<PathBuf>,
    pub(crate) is_wary: bool,
}

impl Bounds {
    /// Checks the paths that `request` names. Those that it comes to later are checked then.
    pub(crate) fn admit(request: &Request, fence: &Fence, account: &Account) -> Result<Self> {
        let roots: Vec<_> = fence.roots.iter().map(|root| real(root.as_path())).collect();
        let settings = fence.settings.iter().flat_map(|named| {
            let own = [&account.settings, &account.state].map(PathBuf::clone);
            let helpers = account.executable.parent().map(Path::to_owned);
            let projects = roots.iter().map(|root| root.join(settings::PROJECT_DIRECTORY));
            let named = named.iter().map(|path| path.as_path().to_owned());
            named
                .chain(own)
                .chain([settings::config_directory(&account.home)])
                .chain(helpers)
                .chain(projects)
        });
        let bounds = Self { settings: settings.collect(), roots, is_wary: fence.is_wary };
        if !bounds.roots.is_empty() {
            for (path, link) in named_paths(request) {
                bounds.check(path.as_path(), link)?;
            }
        }
        Ok(bounds)
    }

    fn check(&self, path: &Path, link: LastLink) -> Result<()> {
        let follows = link == LastLink::Followed || fs::is_indirect(path);
        self.check_inside(&real_path(path, follows)?).map_err(|error| error.at(path))
    }

    pub(crate) fn check_inside(&self, real: &Path) -> Result<()> {
        if self.roots.is_empty() || self.roots.iter().any(|root| real.starts_with(root)) {
            return Ok(());
        }
        let roots: Vec<_> = self.roots.iter().map(|root| root.display().to_string()).collect();
        let (what, hint) = match self.is_wary {
            true => (
                "upload roots",
                "only the user can change that, with `upload_roots` in config.toml",
            ),
            false => ("workspace", "only the user can change that, with `confined` in config.toml"),
        };
        Err(protected(format!("it leads outside the {what} ({})", roots.join(", "))).hint(hint))
    }

    /// The settings that cannot be changed. Few requests need them, so only this resolves them.
    pub(crate) fn seals(&self) -> Seals {
        let both_ways = |path: &PathBuf| [false, true].map(|follow| real_path(path, follow).ok());
        Seals(self.settings.iter().flat_map(both_ways).flatten().collect())
    }
}

pub(crate) struct Seals(Vec<PathBuf>);

impl Seals {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn existing(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.iter().filter(|path| path.symlink_metadata().is_ok())
    }

    /// Fails if giving `real` something of this `kind`, or taking that away, could change settings.
    pub(crate) fn check(&self, real: &Path, kind: Kind) -> Result<()> {
        let project = Path::new(settings::PROJECT_DIRECTORY);
        let folded = || PathBuf::from(real.as_os_str().to_ascii_lowercase());
        let is_inside = || {
            self.0.iter().any(|sealed| real.starts_with(sealed))
                || folded().ancestors().any(|above| above.ends_with(project))
        };
        // A link there would lead to other settings.
        let is_on_the_way = || {
            self.0.iter().any(|sealed| sealed.starts_with(real))
                || project.parent().is_some_and(|top| folded().ends_with(top))
        };
        match !self.is_empty() && (is_inside() || (kind != Kind::Directory && is_on_the_way())) {
            true => Err(sealed()),
            false => Ok(()),
        }
    }
}

fn sealed() -> Error {
    protected("an agent cannot change Longreach's settings")
        .hint("ask the user to do it; a copy can leave them out, with --exclude")
}

fn named_paths(request: &Request) -> Vec<(&ByteString, LastLink)> {
    use LastLink::{Followed, Kept};
    fn searched(search: &Search) -> Vec<(&ByteString, LastLink)> {
        search.roots.iter().map(|root| (&root.path, Followed)).collect()
    }
    fn exported(export: &Export) -> Vec<(&ByteString, LastLink)> {
        export.source.paths.iter().map(|source| (&source.path, Kept)).collect()
    }
    fn imported(Import { destination, .. }: &Import) -> Vec<(&ByteString, LastLink)> {
        let link = if destination.placement == Placement::Inside { Followed } else { Kept };
        vec![(&destination.path, link)]
    }
    fn in_worktree(path: &ByteString) -> Vec<(&ByteString, LastLink)> {
        vec![(path, if path.ends_with(b"/") { Followed } else { Kept })]
    }
    match request {
        Request::Stat(stat) => vec![(&stat.path, Kept)],
        Request::Read(read) => vec![(&read.path, Followed)],
        Request::List(list) => {
            vec![(&list.path, if list.path.as_path().is_dir() { Followed } else { Kept })]
        }
        Request::CreateDirectory(create) => vec![(&create.path, Followed)],
        Request::Delete(delete) => delete.paths.iter().map(|path| (path, Kept)).collect(),
        Request::Search(search) => searched(search),
        Request::Replace(replace) => searched(&replace.search),
        Request::Export(export) => exported(export),
        Request::Import(import) => imported(import),
        Request::Transfer(both) => [exported(&both.export), imported(&both.import)].concat(),
        Request::Change(change) => vec![(&change.path, Followed)],
        Request::Compare(compare) => vec![(&compare.path, Followed)],
        Request::Changes(changes) => in_worktree(&changes.path),
        Request::ApplyHunks(apply) => in_worktree(&apply.path),
        Request::Run(run) => vec![(&run.invocation.directory, Followed)],
        Request::StartJob(start) => vec![(&start.invocation.directory, Followed)],
        Request::Examine(examine) => vec![(&examine.workspace, Followed)],
        Request::Uninstall(_)
        | Request::Processes(_)
        | Request::Steer(_)
        | Request::Jobs(_)
        | Request::WatchJob(_)
        | Request::JobScreen(_)
        | Request::SendToJob(_)
        | Request::StopJob(_)
        | Request::RemoveJob(_)
        | Request::Tunnel(_)
        | Request::Settle(_) => Vec::new(),
    }
}
