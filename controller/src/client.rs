//! The client, and the way from a place to a connection.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use longreach_protocol::{self as protocol, ByteString, Call, Operation};
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::approval::{Approver, Hook};
use crate::connection::{Connection, Pool};
use crate::place::Form;
use crate::targets::{Address, Target};
use crate::{Code, Directories, Error, Location, Place, Plan, Removal, Result};

/// The pauses before each new try of a read whose connection was lost. The last is repeated.
const BACKOFF: [Duration; 4] =
    [Duration::ZERO, Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(3)];

/// No new try starts this long after the connection was lost.
pub(crate) const RETRY_PERIOD: Duration = Duration::from_secs(7);

/// Works on this machine and on any number of targets.
///
/// It connects to a target when a place first names it, and keeps that one connection for all
/// calls, which may run concurrently. Clones share everything.
#[derive(Clone)]
pub struct Client(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) options: ClientBuilder,
    pub(crate) targets: Mutex<HashMap<String, Arc<Target>>>,
    pub(crate) pool: Pool,
    /// Cancelled and replaced by each interruption.
    interruption: Mutex<CancellationToken>,
}

/// Sets up a [`Client`].
///
/// ```
/// use longreach::Client;
///
/// let client = Client::builder()
///     .at("deploy@example.org:/srv/app")?
///     .removal_hook(|removal| match removal.location.path().ends_with("uploads") {
///         true => Err("uploads are never removed".into()),
///         false => Ok(()),
///     })
///     .approver(|plan| async move { plan.steps().len() < 10 })
///     .build();
/// # Ok::<(), longreach::Error>(())
/// ```
#[derive(Default)]
pub struct ClientBuilder {
    pub(crate) directories: Directories,
    pub(crate) ssh_config: Option<PathBuf>,
    pub(crate) at: Option<Place>,
    pub(crate) approver: Option<Approver>,
    pub(crate) hook: Option<Hook>,
    /// The program that runs a holder.
    pub(crate) holder: Option<PathBuf>,
}

impl ClientBuilder {
    /// Uses these directories in place of those that the environment names.
    pub fn directories(mut self, directories: Directories) -> Self {
        self.directories = directories;
        self
    }

    /// Uses this OpenSSH config, as `ssh -F` does, for targets that do not name their own.
    pub fn ssh_config(mut self, file: impl Into<PathBuf>) -> Self {
        self.ssh_config = Some(file.into());
        self
    }

    /// Makes plain paths mean a target, given as `[user@]host[:dir]` or a URL. `dir` becomes its
    /// workspace.
    pub fn at(mut self, target: impl AsRef<std::ffi::OsStr>) -> Result<Self> {
        let (text, place) = (target.as_ref(), Place::parse(&target)?);
        self.at = Some(match text.to_str().filter(|name| Address::parse(name).is_ok()) {
            _ if place.target().is_some() => place,
            Some(name) if place.form == Form::Plain => Place::on(name, "")?,
            _ => {
                return Err(Error::invalid(format!("{text:?} is no target"))
                    .with_hint("write [user@]host[:dir]"));
            }
        });
        Ok(self)
    }

    /// Is asked about each plan that needs approval. Without one, such a plan fails with
    /// [`Code::ApprovalRequired`].
    pub fn approver<F>(mut self, approver: impl Fn(Plan) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = bool> + Send + 'static,
    {
        self.approver = Some(Box::new(move |plan| Box::pin(approver(plan))));
        self
    }

    /// Sees everything that a delete, a move or a mirror would take away, and can refuse it with a reason.
    /// No approval overrides that. It costs each of those calls one more round trip.
    pub fn removal_hook(
        mut self,
        hook: impl Fn(&Removal) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        self.hook = Some(Box::new(hook));
        self
    }

    /// The client. Nothing is read or connected yet.
    pub fn build(self) -> Client {
        Client(Arc::new(Shared {
            options: self,
            targets: Mutex::default(),
            pool: Pool::default(),
            interruption: Mutex::default(),
        }))
    }
}

impl Default for Client {
    fn default() -> Self {
        Self::new()
    }
}

/// A place that is ready to be worked on.
#[derive(Clone)]
pub(crate) struct Site {
    pub(crate) connection: Arc<Connection>,
    pub(crate) location: Location,
    pub(crate) workspace: PathBuf,
    /// The absolute path for a request. Unlike the location's, it keeps a final `.`.
    pub(crate) path: ByteString,
    /// How many bytes of it come before what the user wrote.
    pub(crate) base_length: usize,
}

impl Site {
    pub(crate) fn error(&self, cause: protocol::Error) -> Error {
        Error::remote(cause, [&self.location])
    }

    pub(crate) async fn open<O: Operation>(&self, operation: O) -> Result<Call<O>> {
        self.connection.session.open(operation).await.map_err(|cause| self.error(cause))
    }

    /// Runs an operation that has only a reply.
    pub(crate) async fn call<O: Operation<Output = protocol::Never>>(
        &self,
        operation: O,
    ) -> protocol::Result<O::Reply> {
        self.connection.session.open(operation).await?.reply.wait().await
    }

    /// Whether one request can cover both.
    pub(crate) fn is_beside(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.connection, &other.connection) && self.workspace == other.workspace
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
    /// A client with the user's own settings.
    pub fn new() -> Self {
        Self::builder().build()
    }

    /// Starts to set up a client.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::default()
    }

    /// Asks every running call to stop. Unlike a future that is dropped, each still returns, with an
    /// error that says what it had done.
    pub fn interrupt(&self) {
        std::mem::take(&mut *self.0.interruption.lock()).cancel();
        self.0.pool.cancel_all();
    }

    /// Is cancelled by the next [`Client::interrupt`].
    pub(crate) fn interruption(&self) -> CancellationToken {
        self.0.interruption.lock().clone()
    }

    /// Runs a step that changes nothing and has no stream to cancel, until it is interrupted.
    pub(crate) async fn unless_interrupted<T>(
        &self,
        step: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.interruption()
            .run_until_cancelled(step)
            .await
            .unwrap_or_else(|| Err(protocol::Error::cancelled().into()))
    }

    pub(crate) fn options(&self) -> &ClientBuilder {
        &self.0.options
    }

    /// The target that `place` is on, or `None` for this machine.
    pub(crate) async fn target_named_by(&self, place: &Place) -> Result<Option<Arc<Target>>> {
        let naming =
            self.options().at.as_ref().filter(|_| place.form == Form::Plain).unwrap_or(place);
        let Some(name) = naming.target() else { return Ok(None) };
        let target = self
            .unless_interrupted(self.target(name, matches!(naming.form, Form::SshUrl(_))))
            .await;
        target.map(Some).map_err(|error| error.at(&Location::unresolved(place, Some(name))))
    }

    /// Resolves `place`, and connects to its machine if need be.
    pub(crate) async fn locate(&self, place: &Place) -> Result<Site> {
        let Some(target) = self.target_named_by(place).await? else {
            let current = &self.options().directories.current;
            if !current.is_absolute() && place.path().is_relative() {
                return Err(Error::new(Code::NotFound, "the current directory no longer exists"));
            }
            return Ok(site(self.0.pool.local(), None, Path::new("/").join(current), place));
        };
        self.locate_on(&target, place).await
    }

    pub(crate) async fn locate_on(&self, target: &Target, place: &Place) -> Result<Site> {
        let connection = self.unless_interrupted(self.connection(target)).await;
        let connection = connection
            .map_err(|error| error.at(&Location::unresolved(place, Some(&target.name))))?;

        let home = connection.hello.home.as_path();
        let mut workspace = target.workspace.clone().unwrap_or_else(|| home.to_owned());
        let is_same_target = |at: &&Place| {
            place.form == Form::Plain || [place.target(), Some(&target.name)].contains(&at.target())
        };
        if let Some(at) = self.options().at.as_ref().filter(is_same_target) {
            let (base, rest) = split_base(at.path(), &workspace, home);
            workspace = base.join(rest).components().collect();
        }
        Ok(site(connection, Some(target.name.clone()), workspace, place))
    }

    pub(crate) async fn locate_all(&self, places: &[Place]) -> Result<Vec<Site>> {
        let mut sites = Vec::new();
        for place in places {
            sites.push(self.locate(place).await?);
        }
        if sites.is_empty() { Err(Error::invalid("no place was given")) } else { Ok(sites) }
    }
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

fn site(
    connection: Arc<Connection>,
    target: Option<Arc<str>>,
    workspace: PathBuf,
    place: &Place,
) -> Site {
    let (base, rest) = split_base(place.path(), &workspace, connection.hello.home.as_path());
    // The workspace or the home itself is always the directory, even where it is a link.
    let path = base.join(if rest.as_os_str().is_empty() { Path::new(".") } else { rest });
    let (base_length, location) =
        (base.as_os_str().len(), Location::new(place.clone(), target, &path));
    Site { connection, location, workspace, path: path.into(), base_length }
}

/// Runs `read` again, on a new connection, if the old one is lost. Never for a change.
pub(crate) async fn retrying<T, F: Future<Output = Result<T>>>(read: impl Fn() -> F) -> Result<T> {
    match read().await {
        Err(lost) if lost.code() == Code::ConnectionLost => {
            try_again(lost, RETRY_PERIOD, read).await
        }
        result => result,
    }
}

/// Tries `read` for `period` after the connection was `lost`, or until something else comes of it.
pub(crate) async fn try_again<T, F: Future<Output = Result<T>>>(
    lost: Error,
    period: Duration,
    read: impl Fn() -> F,
) -> Result<T> {
    let (mut result, deadline) = (Err(lost), Instant::now() + period);
    for pause in BACKOFF.into_iter().chain(std::iter::repeat(BACKOFF[BACKOFF.len() - 1])) {
        let may_pass =
            |error: &Error| matches!(error.code(), Code::ConnectionLost | Code::Unreachable);
        if !result.as_ref().is_err_and(may_pass) || Instant::now() + pause > deadline {
            break;
        }
        tokio::time::sleep(pause).await;
        result = read().await;
    }
    result
}
