//! The client, and how it is set up, interrupted and made to try again.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use longreach_protocol as protocol;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::approval::{Approver, Hook};
use crate::connection::Pool;
use crate::place::Form;
use crate::targets::{Address, Target};
use crate::{Code, Directories, Error, Place, Plan, Removal, Result};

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
    /// For each name, held while it is being resolved.
    pub(crate) resolving: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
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
    pub(crate) is_agent: bool,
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

    /// Holds the client to the rules for an agent, as `ctl mcp` is.
    ///
    /// It reaches only the ids in `ssh.json`, or only the target of [`at`](Self::at), and there
    /// only the workspace. A local place can only be one end of a copy. Dangerous commands are
    /// refused or need approval, and `yes` approves nothing.
    pub fn agent(mut self) -> Self {
        self.is_agent = true;
        self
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
            resolving: Mutex::default(),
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
