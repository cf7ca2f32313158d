//! Plan, approve, apply: the controller's side.

use std::fmt;
use std::pin::Pin;

use longreach_protocol::ops::{self, Consent, Fingerprint};

use crate::directories::short_hash;
use crate::grants::Grants;
use crate::{Client, Code, Concern, Error, Kind, Location, Result};

pub(crate) type Approver =
    Box<dyn Fn(Plan) -> Pin<Box<dyn Future<Output = bool> + Send>> + Send + Sync>;
pub(crate) type Hook = Box<dyn Fn(&Removal) -> Result<(), String> + Send + Sync>;

/// How to make a change that may need approval.
#[derive(Clone, Copy, Debug, Default)]
pub struct ChangeOptions {
    /// Check and report, but change nothing.
    pub dry_run: bool,
    /// Approve in advance. What is protected stays so, and a hook can still refuse.
    pub yes: bool,
}

/// A file, link or tree that is taken away from its path.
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
    fingerprint: Fingerprint,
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
    /// Use this `ssh.json`, which came from someone else and does what the text says.
    Trust(Location, String),
}

impl Step {
    /// What it takes away.
    pub fn removal(&self) -> Option<&Removal> {
        match self {
            Self::Delete(removal) | Self::Move(removal, _) | Self::Replace(removal) => {
                Some(removal)
            }
            Self::Trust(..) => None,
        }
    }

    /// One line for a person, with places as `spell` gives them.
    pub fn describe(&self, spell: impl Fn(&Location) -> String) -> String {
        let (action, removal) = match self {
            Self::Delete(removal) => (format!("delete {}", spell(&removal.location)), removal),
            Self::Move(removal, to) => {
                (format!("move {} to {}", spell(&removal.location), spell(to)), removal)
            }
            Self::Replace(removal) => (format!("replace {}", spell(&removal.location)), removal),
            Self::Trust(file, reason) => return format!("trust {}: {reason}", spell(file)),
        };
        let concern = removal.concern.map(|concern| format!(": {concern}")).unwrap_or_default();
        format!("{action} ({}){concern}", Extent(removal))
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
        let texts: Vec<_> = steps
            .iter()
            .map(|step| match step {
                // Sizes are left out: a file that grows is still the one that was approved.
                Step::Delete(removal) => format!("delete {}", removal.location.url()),
                Step::Move(removal, to) => format!("move {} {}", removal.location.url(), to.url()),
                Step::Replace(removal) => format!("replace {}", removal.location.url()),
                Step::Trust(file, _) => format!("trust {}", file.url()),
            })
            .collect();
        let fingerprints =
            steps.iter().flat_map(Step::removal).map(|removal| &removal.fingerprint[..]);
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
}

/// What one request of a delete or a transfer came back with.
pub(crate) struct Round<T> {
    pub(crate) steps: Vec<Step>,
    pub(crate) applied: bool,
    pub(crate) result: T,
}

impl<T> Round<T> {
    /// For a request whose removals are deletions near `location`.
    pub(crate) fn of_deletions(
        outcome: longreach_protocol::ops::Outcome,
        location: &Location,
        result: T,
    ) -> Self {
        let removals = Removal::from_reply(outcome.removals, std::iter::once(location));
        Self {
            steps: removals.into_iter().map(Step::Delete).collect(),
            applied: outcome.applied,
            result,
        }
    }
}

impl Client {
    /// Carries out work that takes `requests` requests, with the hook and approval in between
    /// where they are due. With one request and neither due, that is one round trip.
    pub(crate) async fn plan_and_apply<T, F: Future<Output = Result<Round<T>>>>(
        &self,
        requests: usize,
        ChangeOptions { dry_run, yes }: ChangeOptions,
        run: impl Fn(usize, Consent) -> F,
    ) -> Result<Vec<Round<T>>> {
        let (hook, interruption) = (self.options().hook.as_ref(), self.interruption());
        // A request may end well despite an interruption. The next must not start then.
        let run = |request, consent| {
            let started = (!interruption.is_cancelled()).then(|| run(request, consent));
            async { started.ok_or_else(longreach_protocol::Error::cancelled)?.await }
        };
        let consent = match () {
            // With several requests, all are checked before any is applied.
            _ if dry_run || requests > 1 => Consent::DryRun,
            _ if hook.is_some() => Consent::ReviewAll,
            _ if yes => Consent::Yes,
            _ => Consent::AskIfConcerned,
        };
        let mut rounds = Vec::new();
        for request in 0..requests {
            rounds.push(run(request, consent.clone()).await?);
        }
        if consent != Consent::DryRun && rounds.iter().all(|round| round.applied) {
            return Ok(rounds);
        }

        let steps: Vec<_> = rounds.iter().flat_map(|round| round.steps.clone()).collect();
        let removals = || steps.iter().flat_map(Step::removal);
        for removal in removals() {
            hook.map_or(Ok(()), |hook| hook(removal)).map_err(|reason| {
                Error::new(Code::Refused, format!("refused: {reason}"))
                    .at(&removal.location)
                    .with_hint("no approval overrides the program's own rule")
            })?;
        }
        if dry_run {
            return Ok(rounds);
        }
        let mut fingerprints: Vec<_> = removals().map(|removal| removal.fingerprint).collect();
        // All that a mirror removes from one tree has the same.
        fingerprints.dedup();
        let approved = Consent::Approved(fingerprints);
        if !yes && removals().any(|removal| removal.concern.is_some()) {
            self.unless_interrupted(self.approve(Plan::new(steps, b""), true)).await?;
        }
        rounds.clear();
        for request in 0..requests {
            rounds.push(
                run(request, approved.clone())
                    .await
                    .map_err(|error| error.among(request, requests))?,
            );
        }
        Ok(rounds)
    }

    /// Succeeds if the user has approved `plan`, beforehand or when asked now.
    pub(crate) async fn approve(&self, plan: Plan, yes_would_do: bool) -> Result<()> {
        let grants = Grants::new(&self.options().directories);
        if grants.redeem(plan.id()) {
            return Ok(());
        }
        let error = match &self.options().approver {
            Some(approver) if approver(plan.clone()).await => return Ok(()),
            Some(_) => Error::new(Code::Refused, "not approved")
                .with_hint("run it again to be asked again"),
            None => {
                let mut hint = match grants.request(&plan) {
                    Ok(()) => {
                        format!("run `ctl approve {}` on a terminal and then this again", plan.id())
                    }
                    Err(error) => {
                        format!("run this on a terminal (the plan could not be saved: {error})")
                    }
                };
                hint += if yes_would_do { ", or pass --yes" } else { "" };
                Error::new(Code::ApprovalRequired, format!("plan {} needs approval", plan.id()))
                    .with_hint(hint)
            }
        };
        let first = plan.steps().iter().find_map(|step| match step {
            Step::Trust(file, _) => Some(file),
            step => step
                .removal()
                .filter(|removal| removal.concern.is_some())
                .map(|removal| &removal.location),
        });
        Err(first.iter().fold(error, |error, location| error.at(location)).with_plan(plan.clone()))
    }
}
