//! From a place to the connection that reaches it. Every request is sent from here.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use longreach_protocol::{self as protocol, ByteString, Call, Fence, Operation};

use crate::connection::Connection;
use crate::place::Form;
use crate::rules::{Pass, Rules};
use crate::targets::Target;
use crate::{Client, Code, Error, Location, Place, Result, Unit};

/// A place that is ready to be worked on.
#[derive(Clone)]
pub(crate) struct Site {
    pub(crate) connection: Arc<Connection>,
    target: Option<Arc<Target>>,
    pub(crate) location: Location,
    pub(crate) workspace: PathBuf,
    /// The absolute path for a request. Unlike the location's, it keeps a final `.`.
    pub(crate) path: ByteString,
    /// How many bytes of it come before what the user wrote.
    pub(crate) base_length: usize,
    /// For a web page, the nameless local file that holds it, and that `path` leads to.
    pub(crate) page: Option<Arc<std::fs::File>>,
    fence: Fence,
    pass: Option<Pass>,
}

impl Site {
    fn new(
        (connection, target): (Arc<Connection>, Option<Arc<Target>>),
        workspace: PathBuf,
        fence: Fence,
        place: &Place,
    ) -> Self {
        let (base, rest) = split_base(place.path(), &workspace, connection.hello.home.as_path());
        // The workspace or the home itself is always the directory, even where it is a link.
        let path = base.join(if rest.is_empty() { Path::new(".") } else { rest });
        let name = target.as_ref().map(|target| target.name.clone());
        let (base_length, location) =
            (base.as_os_str().len(), Location::new(place.clone(), name, &path));
        Self {
            connection,
            target,
            location,
            workspace,
            path: path.into(),
            base_length,
            page: None,
            fence,
            pass: None,
        }
    }

    /// What the user calls its target.
    pub(crate) fn target_name(&self) -> Option<&str> {
        self.target.as_ref().map(|target| &*target.route.name)
    }

    /// What tells its machine and account from any other, whatever they are called.
    #[cfg(feature = "debug")]
    pub(crate) fn machine_key(&self) -> String {
        self.target.as_ref().map(|target| target.route.key()).unwrap_or_default()
    }

    pub(crate) fn rules(&self) -> &Rules {
        static NONE: Rules =
            Rules { read_only: false, confined: None, ask: Vec::new(), allow: Vec::new() };
        self.target.as_ref().map_or(&NONE, |target| &target.rules)
    }

    /// The same, ready for a change.
    pub(crate) fn with(self, pass: Pass) -> Self {
        Self { pass: Some(pass), ..self }
    }

    /// The same, for Longreach's own look at the machine.
    pub(crate) fn for_probe(&self) -> Self {
        Self { fence: Fence::default(), ..self.clone() }.with(Pass::PROBE)
    }

    pub(crate) fn error(&self, cause: protocol::Error) -> Error {
        Error::remote(cause, [&self.location])
    }

    pub(crate) async fn send<O: Operation>(&self, operation: O) -> protocol::Result<Call<O>> {
        assert!(self.pass.is_some() || !operation.mutates(), "a change has gone around the rules");
        self.connection.session.open(operation, &self.fence).await
    }

    pub(crate) async fn open<O: Operation>(&self, operation: O) -> Result<Call<O>> {
        self.send(operation).await.map_err(|cause| self.error(cause))
    }

    /// Runs an operation that has only a reply.
    pub(crate) async fn call<O: Operation<Output = protocol::Never>>(
        &self,
        operation: O,
    ) -> protocol::Result<O::Reply> {
        self.send(operation).await?.reply.wait().await
    }

    /// Whether one request can cover both.
    pub(crate) fn is_beside(&self, other: &Self) -> bool {
        self.shares_helper(other) && self.workspace == other.workspace
    }

    /// Whether one helper serves both, within the same bounds.
    pub(crate) fn shares_helper(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.connection, &other.connection) && self.fence.roots == other.fence.roots
    }
}

/// Sorts sites into groups that one request each can cover, in the order of their first members.
pub(crate) fn group(sites: Vec<Site>) -> Vec<Vec<Site>> {
    let mut groups = Vec::<Vec<Site>>::new();
    for site in sites {
        match groups.iter_mut().find(|group| group[0].is_beside(&site)) {
            Some(group) => group.push(site),
            None => groups.push(vec![site]),
        }
    }
    groups
}

pub(crate) fn locations(sites: &[Site]) -> impl Iterator<Item = &Location> {
    sites.iter().map(|site| &site.location)
}

impl Client {
    /// The target that `place` is on, or `None` for this machine.
    pub(crate) async fn target_named_by(&self, place: &Place) -> Result<Option<Arc<Target>>> {
        let naming =
            self.options().at.as_ref().filter(|_| place.form == Form::Plain).unwrap_or(place);
        let (name, in_url) = match self.options().is_agent {
            true => (self.name_for_agent(place)?, false),
            false => (
                naming.target().map(Into::into),
                matches!(naming.form, Form::SshUrl(_) | Form::Web(_)),
            ),
        };
        let Some(name) = name else { return Ok(None) };
        let target = self.unless_interrupted(self.target(&name, in_url)).await;
        target.map(Some).map_err(|error| error.at(&Location::unresolved(place, Some(&name))))
    }

    /// Resolves `place`, and connects to its machine if need be.
    pub(crate) async fn locate(&self, place: &Place) -> Result<Site> {
        if self.options().is_agent && matches!(place.form, Form::Local | Form::FileUrl) {
            return Err(only_for_copies(place));
        }
        self.locate_end_of_copy(place).await
    }

    /// As [`Self::locate`], where the place may be a page. That is read by lines as its text, and by
    /// bytes as it was sent.
    pub(crate) async fn locate_for_reading(&self, place: &Place, unit: Unit) -> Result<Site> {
        use std::io::{Seek, Write};
        let Form::Web(target) = &place.form else { return self.locate(place).await };
        let machine = Place::new(Form::SshUrl(target.clone()), b"/".into());
        let content = self.content_of_page(&machine, &place.path().to_string_lossy(), unit).await?;
        let file = tempfile::tempfile().and_then(|mut file| {
            file.write_all(&content).and_then(|()| file.rewind()).map(|()| file)
        });
        let file = file.map_err(|error| protocol::Error::io("keep the page", error))?;
        let site = Site::new((self.0.pool.local(), None), "/".into(), Fence::default(), place);
        Ok(Site {
            location: Location::unresolved(place, Some(target)),
            path: PathBuf::from(format!("/dev/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&file)))
                .into(),
            page: Some(Arc::new(file)),
            ..site
        })
    }

    #[cfg(not(feature = "web"))]
    async fn content_of_page(&self, _: &Place, _: &str, _: Unit) -> Result<Vec<u8>> {
        Err(Error::left_out("web"))
    }

    /// `site`, on a new connection if its own has been lost.
    pub(crate) async fn revive(&self, site: &Site) -> Result<Site> {
        // Its place alone would lead from a container's host into the container.
        let Some(target) = site.target.as_ref().filter(|_| site.connection.has_ended()) else {
            return Ok(site.clone());
        };
        Ok(Site { pass: site.pass, ..self.locate_on(target, site.location.place()).await? })
    }

    /// As [`Self::locate`], where even an agent's place may be on this machine.
    pub(crate) async fn locate_end_of_copy(&self, place: &Place) -> Result<Site> {
        if place.is_page() {
            let error = Error::new(Code::WrongKind, "a page can only be read or searched");
            return Err(error
                .at(&Location::unresolved(place, place.target()))
                .with_hint("`ctl fetch --raw` prints its bytes"));
        }
        let Some(target) = self.target_named_by(place).await? else {
            let current = &self.options().directories.current;
            if !current.is_absolute() && place.path().is_relative() {
                return Err(Error::new(Code::NotFound, "the current directory no longer exists"));
            }
            let here = Path::new("/").join(current);
            return Ok(Site::new((self.0.pool.local(), None), here, self.local_fence()?, place));
        };
        self.locate_on(&target, place).await
    }

    pub(crate) async fn locate_on(&self, target: &Arc<Target>, place: &Place) -> Result<Site> {
        let connection = self.unless_interrupted(self.connection(target)).await;
        let connection = connection
            .map_err(|error| error.at(&Location::unresolved(place, Some(&target.name))))?;

        let home = connection.hello.home.as_path();
        let mut workspace = target.workspace.clone().unwrap_or_else(|| home.to_owned());
        let is_same_target = |at: &&Place| {
            place.form == Form::Plain
                || [place.target(), Some(&target.name), Some(&target.route.name)]
                    .contains(&at.target())
        };
        if let Some(at) = self.options().at.as_ref().filter(is_same_target) {
            let (base, rest) = split_base(at.path(), &workspace, home);
            workspace = base.join(rest).components().collect();
        }
        let fence = self.fence_on(target, &workspace);
        Ok(Site::new((connection, Some(target.clone())), workspace, fence, place))
    }

    pub(crate) async fn locate_all(&self, places: &[Place]) -> Result<Vec<Site>> {
        each(places, |place| self.locate(place)).await
    }
}

/// Locates one place after another. There must be one.
pub(crate) async fn each<'a, F: Future<Output = Result<Site>>>(
    places: &'a [Place],
    locate: impl Fn(&'a Place) -> F,
) -> Result<Vec<Site>> {
    let mut sites = Vec::new();
    for place in places {
        sites.push(locate(place).await?);
    }
    if sites.is_empty() { Err(Error::invalid("no place was given")) } else { Ok(sites) }
}

pub(crate) fn only_for_copies(place: &Place) -> Error {
    Error::new(Code::Protected, "protected: a local place can only be one end of a copy")
        .at(&Location::unresolved(place, None))
        .with_hint("name a place on the target")
}

/// The directory at which `path` starts, and the rest of it.
fn split_base<'a>(path: &'a Path, workspace: &'a Path, home: &'a Path) -> (&'a Path, &'a Path) {
    use std::os::unix::ffi::OsStrExt;
    let bytes = path.as_os_str().as_bytes();
    let (base, rest) = match bytes {
        [b'/', ..] => (Path::new("/"), bytes),
        [b'~'] | [b'~', b'/', ..] => (home, &bytes[1..]),
        _ => (workspace, bytes),
    };
    let slashes = rest.iter().take_while(|byte| **byte == b'/').count();
    (base, Path::new(std::ffi::OsStr::from_bytes(&rest[slashes..])))
}
