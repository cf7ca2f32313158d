use super::{Act, Category, Payload};
use crate::Location;
use crate::printable::escape;

/// An operation as a whole, for the person who is to approve it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Review {
    /// Such as `edit` or `exec`.
    pub operation: &'static str,
    /// The target that it changes, or `None` for this machine.
    pub target: Option<String>,
    /// A command's working directory, or else the workspace.
    pub directory: Location,
    /// All that it names, as URLs.
    pub places: Vec<String>,
    /// The command, the input, the diff, or what a transfer writes.
    pub payload: Vec<u8>,
    /// Why it is asked about. Empty if only the plan's other steps are why.
    pub reason: String,
    /// What it may do.
    pub risks: Vec<Category>,
    /// What must be typed to approve it, where a yes is not enough.
    pub phrase: Option<String>,
}

impl Review {
    pub(super) fn new(
        act: &Act,
        payload: Vec<u8>,
        reasons: &[String],
        risks: &[Category],
        phrase: Option<String>,
    ) -> Self {
        let site = act.site();
        let is_command = matches!(act.payload, Payload::Command(_));
        Self {
            operation: act.operation.name(),
            target: site.target_name().map(Into::into),
            directory: if is_command {
                site.location.clone()
            } else {
                site.location.relate(&site.workspace)
            },
            // A job's name may be a random one, which would make each attempt another plan.
            places: if is_command { Vec::new() } else { act.urls() },
            payload,
            reason: reasons.join(", and "),
            risks: risks.into(),
            phrase,
        }
    }

    pub(crate) fn describe(&self) -> String {
        let directory = escape(self.directory.path().as_os_str().as_encoded_bytes(), "");
        let target = self.target.as_deref().unwrap_or("this machine");
        let risks: Vec<_> = self.risks.iter().map(Category::to_string).collect();
        let facts = [
            ("places", self.places.join(" ")),
            ("reason", self.reason.clone()),
            ("risks", risks.join(", ")),
        ];
        let facts = facts
            .iter()
            .filter(|(_, fact)| !fact.is_empty())
            .map(|(label, fact)| format!("{label}: {fact}"));
        // Marked, so that no line of it can pass for one of ours.
        let payload = self
            .payload
            .split_inclusive(|byte| *byte == b'\n')
            .map(|line| format!("| {}", escape(line.trim_suffix(b"\n"), "\t")));
        let heading = format!("{} on {target}, in {directory}", self.operation);
        [heading].into_iter().chain(facts).chain(payload).collect::<Vec<_>>().join("\n")
    }
}
