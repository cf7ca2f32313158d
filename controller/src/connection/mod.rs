//! One channel to a helper, and the ways to get one.

mod deploy;
mod diagnose;
mod enter;
mod helpers;
pub(crate) mod holder;
mod login;
mod pool;
mod shell;

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::sync::Arc;

#[cfg(feature = "cli")]
pub(crate) use helpers::describe_helpers;
use longreach_protocol::ops::Uninstall;
use longreach_protocol::{Hello, Link, LinkDriver, Session};
pub(crate) use pool::Pool;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::rules::{Act, Operation};
use crate::site::Site;
use crate::targets::{Route, Target, unknown_target};
use crate::{Client, Code, Error, Location, Place, Result};

pub(crate) struct Connection {
    pub(crate) session: Arc<Session>,
    pub(crate) hello: Hello,
}

impl Connection {
    pub(crate) fn has_ended(&self) -> bool {
        self.session.has_ended()
    }

    /// Speaks frames over a pipe that has been greeted, for as long as anything uses the session.
    /// `attachment` lives as long.
    fn over(
        reader: impl AsyncRead + Unpin + Send + 'static,
        writer: impl AsyncWrite + Unpin + Send + 'static,
        hello: Hello,
        attachment: impl Send + 'static,
    ) -> Self {
        let link = Arc::new(Link::default());
        let (in_use, unused) = tokio::sync::oneshot::channel();
        let session = Arc::new(Session::new(
            Arc::new(OwnedLink { link: link.clone(), _in_use: in_use }),
            false,
        ));
        let user = EndOnDrop(Arc::downgrade(&session));
        tokio::spawn(async move {
            let _attachment = attachment;
            let deliver = |frame| user.0.upgrade().map_or(Ok(()), |session| session.deliver(frame));
            tokio::select! {
                error = LinkDriver { reader, writer, minds_silence: || true }.run(link, deliver) => user.end(error),
                _ = unused => {}
            }
        });
        Self { session, hello }
    }
}

/// A link that closes when its session is gone.
struct OwnedLink {
    link: Arc<Link>,
    _in_use: tokio::sync::oneshot::Sender<()>,
}

impl longreach_protocol::FrameSink for OwnedLink {
    fn send(&self, frame: longreach_protocol::Frame) {
        self.link.send(frame);
    }
}

/// A client may outlive the runtime that drove its connection, and must then connect anew.
struct EndOnDrop(std::sync::Weak<Session>);

impl EndOnDrop {
    fn end(&self, error: longreach_protocol::Error) {
        self.0.upgrade().inspect(|session| session.end(error));
    }
}

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        self.end(longreach_protocol::Error::connection_lost("its runtime has shut down"));
    }
}

/// Starts `command` in a session of its own, where it has no terminal to prompt on or be
/// interrupted from.
#[allow(unsafe_code)]
fn detach(command: &mut tokio::process::Command) {
    let leave_session = || nix::unistd::setsid().map(drop).map_err(Into::into);
    // SAFETY: `setsid` is async-signal-safe, and the closure touches no memory.
    unsafe { command.as_std_mut().pre_exec(leave_session) };
}

/// The answer of [`Client::connect`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ConnectionInfo {
    /// The target's workspace.
    pub workspace: Location,
    /// The helper's file on the target.
    pub helper: PathBuf,
    /// The helper's process on the target.
    pub pid: u32,
}

impl Client {
    pub(crate) async fn connection(&self, target: &Target) -> Result<Arc<Connection>> {
        let route = &target.route;
        let open = async {
            match self.holder_for(target) {
                Some(program) => holder::attach(program, route).await,
                None => {
                    let deploy::Channel { reader, writer, hello, child } =
                        deploy::open(route).await?;
                    Ok(Connection::over(reader, writer, hello, child))
                }
            }
        };
        self.0.pool.get(route.key(), open).await.map_err(|error| explain_unknown(error, target))
    }

    fn holder_for(&self, target: &Target) -> Option<&PathBuf> {
        self.options().holder.as_ref().filter(|_| target.route.settings.keep_warm > 0)
    }

    pub(crate) async fn remote_target(&self, place: &Place) -> Result<Arc<Target>> {
        let target = self.target_named_by(place).await?;
        target.ok_or_else(|| {
            Error::invalid(format!("{place} is on this machine")).with_hint("name a target")
        })
    }

    /// Connects to the target of `place` now, letting OpenSSH ask on the terminal for a password, a
    /// second factor or a new host key. Other clients and `ctl` commands then reuse that login. No
    /// other call ever lets OpenSSH prompt.
    pub async fn connect(&self, place: &Place) -> Result<ConnectionInfo> {
        let target = self.remote_target(place).await?;
        if !self.is_warm(&target).await {
            let logged_in = login::share(&target.route).await;
            logged_in.map_err(|cause| {
                explain_unknown(cause.into(), &target)
                    .at(&Location::unresolved(place, place.target()))
            })?;
        }
        let site = self.locate(place).await?;
        let hello = &site.connection.hello;
        Ok(ConnectionInfo {
            workspace: site.location.relate(&site.workspace),
            helper: hello.executable.as_path().into(),
            pid: hello.pid,
        })
    }

    async fn is_warm(&self, target: &Target) -> bool {
        self.0.pool.is_open(&target.route.key()) || holder::is_running(&target.route).await
    }

    /// Whether the target of `place` can be reached without a new login. Connects to nothing.
    pub async fn is_connected(&self, place: &Place) -> Result<bool> {
        let target = self.remote_target(place).await?;
        Ok(self.is_warm(&target).await || login::is_shared(&target.route).await)
    }

    /// Closes the connection to the target of `place`, ends its holder and its shared login, and
    /// says whether there was any. Work that is still running there is cancelled, but for jobs.
    pub async fn disconnect(&self, place: &Place) -> Result<bool> {
        let route = &self.remote_target(place).await?.route;
        Ok(self.close_channel(route).await | login::end(&login::shared_socket(route)).await)
    }

    /// Leaves a shared login as it is.
    pub(crate) async fn close_channel(&self, route: &Route) -> bool {
        holder::stop(&holder::socket(route)).await | self.0.pool.close(&route.key())
    }

    /// Ends every holder and shared login of this user, and counts the connections that they held.
    #[cfg(feature = "cli")]
    pub(crate) async fn disconnect_all(&self) -> Result<u64> {
        let directory = self.options().directories.sockets()?;
        let (mut holders, mut logins) = (0, 0);
        for entry in directory
            .read_dir()
            .map_err(|error| Error::local_io("read it", &directory, error))?
            .flatten()
        {
            match entry.file_name().to_string_lossy() {
                name if name.starts_with(holder::PREFIX) => {
                    holders += u64::from(holder::stop(&entry.path()).await)
                }
                name if name.starts_with(login::PREFIX) => {
                    logins += u64::from(login::end(&entry.path()).await)
                }
                _ => {}
            }
        }
        // A holder that runs over a shared login is one connection, not two.
        Ok(holders.max(logins))
    }

    /// Removes every cached helper from the target of `place`, disconnects, and counts them.
    /// Undo records and jobs go too. While a job is running, it is refused.
    pub async fn uninstall(&self, place: &Place) -> Result<u64> {
        self.remote_target(place).await?;
        self.refuse_agent("remove Longreach from a target")?;
        let act = Act::new(Operation::Purge, [self.locate(place).await?]);
        let purge = |site: Site| async move {
            site.call(Uninstall).await.map_err(|cause| site.error(cause))
        };
        let removed = self.govern(act, purge).await?;
        self.disconnect(place).await?;
        Ok(removed)
    }
}

/// A host that does not resolve is a mistyped name, unless it was configured.
fn explain_unknown(error: Error, target: &Target) -> Error {
    match (error.code(), &target.hint_if_unknown) {
        (Code::UnknownTarget, Some(hint)) => unknown_target(&target.route.address.host, hint),
        _ => error,
    }
}
