use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::ByteString;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What a failed operation did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    /// Nothing changed.
    NotApplied,
    /// The whole change was made, and something after it failed.
    Applied,
    /// Some of the change was made.
    Partial,
    /// The answer was lost. The change may have been made in part, in full or not at all.
    Unknown,
}

/// The kind of a failure. Its kebab-case name is the `code` that scripts see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Code {
    /// The name is no configured target, OpenSSH alias or host that resolves.
    UnknownTarget,
    /// A place, query, glob or option that makes no sense.
    InvalidInput,
    /// A settings file that cannot be used.
    InvalidConfig,
    /// The host did not answer.
    Unreachable,
    /// The host's key is not known yet.
    HostKeyUnknown,
    /// The host's key differs from the known one.
    HostKeyChanged,
    /// The host refused the login.
    LoginFailed,
    /// `sudo` does not let the login become the target's account without a password.
    SudoRefused,
    /// The container engine cannot be used, or the container cannot be found or entered.
    ContainerUnavailable,
    /// The target's container is not running.
    ContainerStopped,
    /// The container's name stands for another container than the pinned one.
    ContainerChanged,
    /// There is no helper for the target's system, or the operation does not exist.
    Unsupported,
    /// The helper could not be installed or started.
    DeployFailed,
    /// The connection closed or fell silent.
    ConnectionLost,
    /// There is no such file, job or the like.
    NotFound,
    /// The account may not do it, or the filesystem is read-only.
    PermissionDenied,
    /// Something has that name already.
    AlreadyExists,
    /// A directory where a file is needed, a link as a destination, and the like.
    WrongKind,
    /// Source and destination are the same object, or one holds the other.
    Overlap,
    /// The filesystem or the quota is full.
    NoSpace,
    /// A rename would leave its filesystem.
    CrossDevice,
    /// The old text of an edit is not in the file.
    NoMatch,
    /// It is there more than once.
    Ambiguous,
    /// The place is in no Git worktree.
    NoRepository,
    /// The file has a merge conflict.
    Conflict,
    /// Git cannot use the repository, or refuses.
    Git,
    /// The program to run does not exist.
    CommandNotFound,
    /// It exists, and cannot be run.
    CannotRun,
    /// A command was ended for its timeout.
    TimedOut,
    /// A command or job takes no more input.
    InputClosed,
    /// How a command or job ended is not known.
    Lost,
    /// The target cannot resolve or reach a server, or has lost the connection to it.
    Network,
    /// A server's certificate cannot be trusted, or no secure connection can be agreed on.
    Tls,
    /// A server has answered with an error status, or with no valid HTTP.
    Http,
    /// The target's browser has failed.
    Browser,
    /// The debug adapter has refused or failed.
    Debugger,
    /// Another writer holds the file or Git's index, or a job is still running.
    Busy,
    /// Something changed between looking at it and acting on it.
    Stale,
    /// The place can never be removed or overwritten, or a rule forbids this.
    Protected,
    /// The plan needs an approval that nobody could be asked for.
    ApprovalRequired,
    /// The user or a hook said no.
    Refused,
    /// Some entries could not be handled. The rest were.
    Incomplete,
    /// Past a stated limit.
    TooLarge,
    /// It was interrupted.
    Cancelled,
    /// Any other failure of a system call.
    Io,
    /// The other end broke the protocol.
    Protocol,
    /// A fault in Longreach.
    Internal,
}

/// A failure as it crosses the wire.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub code: Code,
    pub message: String,
    /// An absolute path, spelled as in the request, on the machine that failed.
    pub path: Option<ByteString>,
    pub effect: Effect,
    pub hint: Option<String>,
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), path: None, effect: Effect::NotApplied, hint: None }
    }

    /// The other end sent `what`, which it must not.
    pub fn protocol(what: impl AsRef<str>) -> Self {
        Self::new(Code::Protocol, format!("the other end sent {}", what.as_ref()))
    }

    pub fn cancelled() -> Self {
        Self::new(Code::Cancelled, "interrupted")
    }

    pub fn connection_lost(why: impl AsRef<str>) -> Self {
        Self::new(Code::ConnectionLost, format!("the connection was lost: {}", why.as_ref()))
    }

    /// A system call failed while trying to `action`.
    pub fn io(action: &str, error: impl Into<io::Error>) -> Self {
        use io::ErrorKind::*;
        let error = error.into();
        let code = match error.kind() {
            NotFound => Code::NotFound,
            PermissionDenied | ReadOnlyFilesystem => Code::PermissionDenied,
            AlreadyExists => Code::AlreadyExists,
            NotADirectory | IsADirectory => Code::WrongKind,
            CrossesDevices => Code::CrossDevice,
            StorageFull | QuotaExceeded => Code::NoSpace,
            _ => Code::Io,
        };
        let text = error.to_string();
        let cause = text.split(" (os error").next().unwrap_or(&text);
        Self::new(code, format!("cannot {action}: {cause}"))
    }

    pub fn at(mut self, path: impl AsRef<Path>) -> Self {
        self.path = Some(path.as_ref().into());
        self
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    pub fn with_effect(mut self, effect: Effect) -> Self {
        self.effect = effect;
        self
    }

    /// Marks the failure as partly applied if earlier steps `changed` something.
    pub fn after_changes(mut self, changed: bool) -> Self {
        if changed && self.effect == Effect::NotApplied {
            self.effect = Effect::Partial;
        }
        self
    }
}
