use std::fmt;
use std::path::Path;

use longreach_protocol::{self as protocol, Code, Effect};

use crate::{FileChange, Hunk, Location, Plan, TransferReport};

/// A result whose failure is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure: what went wrong, where, and what it left behind.
///
/// ```
/// use longreach::{Client, Code, Effect, Place};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() {
/// let error = Client::new().read(&Place::local("/no/such/file")).await.unwrap_err();
/// assert_eq!((error.code(), error.effect()), (Code::NotFound, Effect::NotApplied));
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    /// Its path has moved to `location`.
    cause: protocol::Error,
    location: Option<Location>,
    attached: Attached,
}

#[derive(Clone, Debug, Default)]
struct Attached {
    plan: Option<Plan>,
    report: Option<TransferReport>,
    files: Vec<FileChange>,
    hunks: Vec<Hunk>,
}

impl Error {
    /// The kind of failure.
    pub fn code(&self) -> Code {
        self.0.cause.code
    }

    /// What went wrong, without the place. It may hold text from the target.
    pub fn message(&self) -> &str {
        &self.0.cause.message
    }

    /// Where it went wrong.
    pub fn location(&self) -> Option<&Location> {
        self.0.location.as_ref()
    }

    /// What the operation did before it failed.
    pub fn effect(&self) -> Effect {
        self.0.cause.effect
    }

    /// Whether all was done, and only the answer was lost with the connection.
    pub(crate) fn is_only_a_lost_answer(&self) -> bool {
        (self.code(), self.effect()) == (Code::ConnectionLost, Effect::Applied)
    }

    /// What to do next.
    pub fn hint(&self) -> &str {
        self.0.cause.hint.as_deref().unwrap_or(match (self.code(), self.effect()) {
            (_, Effect::Unknown) => "look at the place before you try again",
            (Code::NotFound, _) => "check the spelling; `ctl list` shows what is there",
            (Code::PermissionDenied, _) => {
                "check its owner and mode, and those of the directories above it"
            }
            (Code::NoSpace, _) => "free some space and run it again",
            (Code::InvalidInput | Code::TooLarge, _) => "see `ctl help`",
            (Code::WrongKind | Code::AlreadyExists, _) => "`ctl stat` shows what is there",
            (Code::Cancelled, _) => "run it again to go on",
            (Code::Io, _) => "the message gives the system's own reason",
            (Code::Overlap, _) => "choose a destination outside the source",
            (Code::Protocol | Code::Internal, _) => {
                "`ctl disconnect` starts afresh; if it recurs, report it"
            }
            _ => "run it again once the cause is gone",
        })
    }

    /// The plan that lacked approval or was refused.
    pub fn plan(&self) -> Option<&Plan> {
        self.0.attached.plan.as_ref()
    }

    /// What a copy that ended with [`Code::Incomplete`] did copy, and what it could not.
    pub fn report(&self) -> Option<&TransferReport> {
        self.0.attached.report.as_ref()
    }

    /// How each file fared in a change that failed, as far as it had got to them.
    pub fn files(&self) -> &[FileChange] {
        &self.0.attached.files
    }

    /// The hunks that there are now, where an anchor was [`Code::Stale`].
    pub fn hunks(&self) -> &[Hunk] {
        &self.0.attached.hunks
    }

    pub(crate) fn with_files(mut self, files: Vec<FileChange>) -> Self {
        self.0.attached.files = files;
        self
    }

    pub(crate) fn with_hunks(mut self, hunks: Vec<Hunk>) -> Self {
        self.0.attached.hunks = hunks;
        self
    }

    pub(crate) fn new(code: Code, message: impl Into<String>) -> Self {
        protocol::Error::new(code, message).into()
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidInput, message)
    }

    #[cfg(not(all(feature = "structure", feature = "web")))]
    pub(crate) fn left_out(feature: &str) -> Self {
        Self::new(Code::Unsupported, format!("this build lacks the feature `{feature}`"))
            .with_hint("enable it in Cargo.toml")
    }

    /// A system call on one of Longreach's own local files failed.
    pub(crate) fn local_io(action: &str, path: &Path, error: impl Into<std::io::Error>) -> Self {
        protocol::Error::io(action, error).at(path).into()
    }

    /// An error from the machine of `nearby`, with its path spelled like the nearest of them.
    pub(crate) fn remote<'a>(
        mut cause: protocol::Error,
        nearby: impl IntoIterator<Item = &'a Location>,
    ) -> Self {
        let location = match cause.path.take() {
            Some(path) => Location::nearest(nearby, path.as_path()),
            // What has no path, such as a job, is missing from the machine and not from `.`.
            None if cause.code == Code::NotFound => {
                nearby.into_iter().next().map(Location::or_machine)
            }
            None => nearby.into_iter().next().cloned(),
        };
        Self(Box::new(Details { cause, location, attached: Attached::default() }))
    }

    /// Names the place, unless a more exact one is known.
    pub(crate) fn at(mut self, location: &Location) -> Self {
        self.0.location.get_or_insert_with(|| location.clone());
        self
    }

    pub(crate) fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.cause.hint = Some(hint.into());
        self
    }

    pub(crate) fn with_effect(mut self, effect: Effect) -> Self {
        self.0.cause.effect = effect;
        self
    }

    pub(crate) fn after_changes(mut self, changed: bool) -> Self {
        self.0.cause = self.0.cause.after_changes(changed);
        self
    }

    /// For the failure of step `index` of `count`, each of which changes something.
    pub(crate) fn among(self, index: usize, count: usize) -> Self {
        match self.effect() {
            Effect::Applied if index + 1 < count => {
                self.with_effect(Effect::Partial).with_hint("run it again for the rest")
            }
            _ => self.after_changes(index > 0),
        }
    }

    /// For a delete or a move of `count` places, which stops at any that is gone.
    pub(crate) fn of_removal(self, count: usize) -> Self {
        let is_cut_short = matches!(self.code(), Code::Cancelled | Code::ConnectionLost);
        match is_cut_short && self.effect() == Effect::Partial && count > 1 {
            true => self.with_hint("run it again, without the places that are gone by now"),
            false => self,
        }
    }

    pub(crate) fn with_plan(mut self, plan: Plan) -> Self {
        self.0.attached.plan = Some(plan);
        self
    }

    pub(crate) fn with_report(mut self, report: TransferReport) -> Self {
        self.0.attached.report = Some(report);
        self
    }
}

/// For an error that arose on this machine.
#[doc(hidden)]
impl From<protocol::Error> for Error {
    fn from(mut cause: protocol::Error) -> Self {
        let location = cause.path.take().map(|path| Location::local(path.as_path()));
        Self(Box::new(Details { cause, location, attached: Attached::default() }))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.location() {
            // A target's workspace is spelled with its colon already.
            Some(location) => write!(
                f,
                "{}: {}",
                location
                    .to_string()
                    .trim_end_matches(|last| last == ':' && location.place().path().is_empty()),
                self.message()
            ),
            None => f.write_str(self.message()),
        }
    }
}

impl std::error::Error for Error {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_removal_that_was_cut_short_is_not_to_be_repeated_whole() {
        let hint = |index, count| {
            let interrupted = Error::from(protocol::Error::cancelled());
            interrupted.among(index, count).of_removal(count).hint().to_owned()
        };
        assert_eq!(hint(1, 2), "run it again, without the places that are gone by now");
        assert_eq!(hint(0, 2), "run it again to go on");
    }
}
