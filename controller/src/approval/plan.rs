//! What is asked about.

use std::fmt;

use longreach_protocol::ops::{self, Fingerprint};

use crate::directories::short_hash;
use crate::{Concern, Kind, Location, Review};

/// A file, link or tree that is taken away from its path, or that another [`Step`] concerns.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Removal {
    /// Where it is.
    pub location: Location,
    /// What its root is.
    pub kind: Kind,
    /// How many names it covers, its own included.
    pub entries: u64,
    /// The size of its regular files.
    pub bytes: u64,
    /// Why it needs approval, if it does.
    pub concern: Option<Concern>,
    pub(super) fingerprint: Fingerprint,
}

impl Removal {
    /// The removals of one reply, each spelled like the place in `named` that it is.
    pub(crate) fn from_reply<'a>(
        removals: Vec<ops::Removal>,
        named: impl Iterator<Item = &'a Location>,
    ) -> Vec<Self> {
        let named: Vec<_> = named.collect();
        let by_path: std::collections::HashMap<_, _> =
            named.iter().map(|location| (location.path(), *location)).collect();
        let convert = |ops::Removal { path, kind, entries, bytes, concern, fingerprint }| {
            let location = by_path.get(path.as_path()).unwrap_or(&named[0]).relate(path.as_path());
            Self { location, kind, entries, bytes, concern, fingerprint }
        };
        removals.into_iter().map(convert).collect()
    }
}

/// One thing that a [`Plan`] would do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Step {
    /// Delete this.
    Delete(Removal),
    /// Move this to that destination.
    Move(Removal, Location),
    /// Remove this directory, whose place a moved one takes.
    Replace(Removal),
    /// Overwrite this local file, for an agent.
    Overwrite(Removal),
    /// Upload this, which may be a secret, for an agent.
    Upload(Removal),
    /// Use this `ssh.json`, which came from someone else and does what the text says.
    Trust(Location, String),
    /// The operation as a whole. It comes first, where a rule asks or an agent does.
    Review(Box<Review>),
}

impl Step {
    /// What it takes away.
    pub fn removal(&self) -> Option<&Removal> {
        self.subject().filter(|_| !matches!(self, Self::Overwrite(_) | Self::Upload(_)))
    }

    /// What it does, and to what.
    pub(crate) fn action(&self) -> Option<(&'static str, &Removal)> {
        Some(match self {
            Self::Delete(removal) => ("delete", removal),
            Self::Move(removal, _) => ("move", removal),
            Self::Replace(removal) => ("replace", removal),
            Self::Overwrite(file) => ("overwrite", file),
            Self::Upload(file) => ("upload", file),
            Self::Trust(..) | Self::Review(_) => return None,
        })
    }

    pub(super) fn subject(&self) -> Option<&Removal> {
        self.action().map(|(_, subject)| subject)
    }

    pub(crate) fn has_concern(&self) -> bool {
        self.subject().is_some_and(|subject| subject.concern.is_some())
    }

    /// A line for a person, with places as `spell` gives them. A review has several.
    pub(crate) fn describe(&self, spell: impl Fn(&Location) -> String) -> String {
        let remark = |subject: &Removal| {
            let concern = subject.concern.map(|concern| format!(": {concern}")).unwrap_or_default();
            format!(" ({}){concern}", Extent(subject))
        };
        self.headline(spell) + &self.subject().map(remark).unwrap_or_default()
    }

    fn headline(&self, spell: impl Fn(&Location) -> String) -> String {
        match self {
            Self::Trust(file, reason) => format!("trust {}: {reason}", spell(file)),
            Self::Review(review) => review.describe(),
            Self::Move(removal, to) => {
                format!("move {} to {}", spell(&removal.location), spell(to))
            }
            step => step
                .action()
                .map(|(action, subject)| format!("{action} {}", spell(&subject.location)))
                .unwrap_or_default(),
        }
    }
}

/// How much a removal covers.
pub(crate) struct Extent<'a>(pub(crate) &'a Removal);

impl fmt::Display for Extent<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Removal { kind, entries, bytes, .. } = self.0;
        match (kind, entries.saturating_sub(1)) {
            (Kind::Directory, 0) => write!(f, "empty directory"),
            (Kind::Directory, 1) => write!(f, "directory with 1 entry, {}", Size(*bytes)),
            (Kind::Directory, inside) => {
                write!(f, "directory with {inside} entries, {}", Size(*bytes))
            }
            (Kind::File, _) => write!(f, "file, {}", Size(*bytes)),
            _ => f.write_str(kind.noun()),
        }
    }
}

/// A number of bytes for a person.
pub(crate) struct Size(pub(crate) u64);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match unit_prefix::NumberPrefix::binary(self.0 as f64) {
            unit_prefix::NumberPrefix::Standalone(bytes) => write!(f, "{bytes} B"),
            unit_prefix::NumberPrefix::Prefixed(prefix, amount) => {
                write!(f, "{amount:.1} {prefix}B")
            }
        }
    }
}

/// Work that waits for approval. An approval holds for exactly these steps on exactly these
/// files: if a name, a kind or an inode in them changes, the plan is another.
#[derive(Clone, Debug)]
pub struct Plan {
    id: String,
    steps: Vec<Step>,
}

impl Plan {
    /// `basis` is whatever else an approval must be bound to.
    pub(crate) fn new(steps: Vec<Step>, basis: &[u8]) -> Self {
        // Sizes are left out: a file that grows is still the one that was approved.
        let texts: Vec<_> = steps.iter().map(|step| step.headline(Location::url)).collect();
        let fingerprints =
            steps.iter().flat_map(Step::subject).map(|subject| &subject.fingerprint[..]);
        let facts: Vec<_> =
            texts.iter().map(String::as_bytes).chain(fingerprints).chain([basis]).collect();
        Self { id: short_hash(&facts), steps }
    }

    /// What `ctl approve` takes.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// What it would do.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// What a person must type to approve it, where a yes is not enough.
    pub fn phrase(&self) -> Option<&str> {
        self.review()?.phrase.as_deref()
    }

    /// All its steps as lines, with places spelled in full.
    pub fn describe(&self) -> String {
        self.steps.iter().map(|step| step.describe(Location::url)).collect::<Vec<_>>().join("\n")
    }

    fn review(&self) -> Option<&Review> {
        if let Some(Step::Review(review)) = self.steps.first() { Some(review) } else { None }
    }

    /// The first place that is a reason to ask.
    pub(super) fn location(&self) -> Option<&Location> {
        self.steps.iter().find_map(|step| match step {
            Step::Trust(file, _) => Some(file),
            step => step.subject().filter(|_| step.has_concern()).map(|subject| &subject.location),
        })
    }
}
