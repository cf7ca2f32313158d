//! Plan, approve, apply: the controller's side.

pub(crate) mod grants;
mod plan;

use std::pin::Pin;

use grants::Grants;
use longreach_protocol::ops::{Consent, Outcome};
#[cfg(feature = "cli")]
pub(crate) use plan::{Extent, Size};
pub use plan::{Plan, Removal, Step};

use crate::rules::{Act, Clearance, Pass};
use crate::{Approval, Client, Code, Effect, Error, Location, Result};

pub(crate) type Approver =
    Box<dyn Fn(Plan) -> Pin<Box<dyn Future<Output = bool> + Send>> + Send + Sync>;
pub(crate) type Hook = Box<dyn Fn(&Removal) -> Result<(), String> + Send + Sync>;

/// How to make a change that may need approval.
#[derive(Clone, Copy, Debug, Default)]
pub struct ChangeOptions {
    /// Check and report, but change nothing.
    pub dry_run: bool,
    /// Approve in advance. What is protected stays so, a hook can still refuse, and the user's
    /// rules still ask.
    pub yes: bool,
}

/// What one request of a change came back with.
pub(crate) struct Round<T> {
    pub(crate) steps: Vec<Step>,
    pub(crate) applied: bool,
    /// If not, single entries have failed.
    pub(crate) is_whole: bool,
    /// From [`Pass::preview`].
    pub(crate) preview: Vec<u8>,
    pub(crate) result: T,
}

impl<T> Round<T> {
    pub(crate) fn new(steps: Vec<Step>, applied: bool, result: T) -> Self {
        Self { steps, applied, is_whole: true, preview: Vec::new(), result }
    }

    /// For a request whose removals are deletions near `location`.
    pub(crate) fn of_deletions(outcome: Outcome, location: &Location, result: T) -> Self {
        let removals = Removal::from_reply(outcome.removals, std::iter::once(location));
        Self::new(removals.into_iter().map(Step::Delete).collect(), outcome.applied, result)
    }
}

fn steps<T>(rounds: &[Round<T>]) -> impl Iterator<Item = &Step> {
    rounds.iter().flat_map(|round| &round.steps)
}

fn plan<T>(clearance: &Clearance, rounds: &[Round<T>]) -> Plan {
    let previews: Vec<_> = rounds.iter().map(|round| &round.preview[..]).collect();
    clearance.plan(steps(rounds).cloned().collect(), &previews.concat())
}

impl Client {
    /// Carries out `act` in `requests` requests, with the hook and approval in between where they
    /// are due. With one request and neither due, that is one round trip.
    pub(crate) async fn plan_and_apply<T, F: Future<Output = Result<Round<T>>>>(
        &self,
        act: Act,
        requests: usize,
        options: ChangeOptions,
        run: impl Fn(usize, Consent, Pass) -> F,
    ) -> Result<Vec<Round<T>>> {
        let mut clearance = self.admit(act, options.dry_run)?;
        let options = ChangeOptions { yes: options.yes && !self.options().is_agent, ..options };
        match self.take_rounds(&mut clearance, requests, options, run).await {
            Ok(rounds) if !rounds.iter().all(|round| round.is_whole) => {
                clearance.record(Effect::Partial, Some(Code::Incomplete));
                Ok(rounds)
            }
            result => clearance.finish(result),
        }
    }

    async fn take_rounds<T, F: Future<Output = Result<Round<T>>>>(
        &self,
        clearance: &mut Clearance,
        requests: usize,
        ChangeOptions { dry_run, yes }: ChangeOptions,
        run: impl Fn(usize, Consent, Pass) -> F,
    ) -> Result<Vec<Round<T>>> {
        let (hook, interruption, pass) =
            (self.options().hook.as_ref(), self.interruption(), clearance.pass());
        let run_all = |consent: Consent| {
            let (run, interruption) = (&run, &interruption);
            async move {
                let mut rounds = Vec::new();
                for request in 0..requests {
                    // A request may end well despite an interruption. The next must not start then.
                    let round = match interruption.is_cancelled() {
                        true => Err(longreach_protocol::Error::cancelled().into()),
                        false => run(request, consent.clone(), pass).await,
                    };
                    let is_check = consent == Consent::DryRun;
                    rounds.push(round.map_err(|error| {
                        if is_check { error } else { error.among(request, requests) }
                    })?);
                }
                Ok::<_, Error>(rounds)
            }
        };
        let consent = match () {
            // With several requests, all are checked before any is applied.
            _ if dry_run || requests > 1 || clearance.is_reviewed() => Consent::DryRun,
            _ if hook.is_some() || clearance.reviews_removals() => Consent::ReviewAll,
            _ if yes => Consent::Yes,
            _ => Consent::AskIfConcerned,
        };
        let rounds = run_all(consent.clone()).await?;
        let has_concern = steps(&rounds).any(Step::has_concern);
        if yes && has_concern {
            clearance.note_approval(Approval::Yes);
        }
        if consent != Consent::DryRun && rounds.iter().all(|round| round.applied) {
            return Ok(rounds);
        }

        for removal in steps(&rounds).flat_map(Step::removal) {
            clearance.note_removal();
            hook.map_or(Ok(()), |hook| hook(removal)).map_err(|reason| {
                Error::new(Code::Refused, format!("refused: {reason}"))
                    .at(&removal.location)
                    .with_hint("no approval overrides the program's own rule")
            })?;
        }
        if dry_run {
            return Ok(rounds);
        }
        if clearance.is_reviewed() || (has_concern && !yes) {
            let asked = plan(clearance, &rounds);
            clearance.note_approval(Approval::None);
            clearance.have_approved(self, asked.clone()).await?;
            // The target vouches for what is removed. For a diff, only a second look can.
            if rounds.iter().any(|round| !round.preview.is_empty())
                && plan(clearance, &run_all(Consent::DryRun).await?).id() != asked.id()
            {
                return Err(Error::new(Code::Stale, "something has changed since it was approved")
                    .with_hint("run the command again to see the new plan"));
            }
        }
        let mut fingerprints: Vec<_> =
            steps(&rounds).flat_map(Step::subject).map(|subject| subject.fingerprint).collect();
        // All that a mirror removes from one tree has the same.
        fingerprints.dedup();
        run_all(Consent::Approved(fingerprints)).await
    }

    /// Succeeds if the user has approved `plan`, beforehand or when asked now.
    pub(crate) async fn approve(&self, plan: Plan, yes_would_do: bool) -> Result<Approval> {
        let grants = Grants::new(&self.options().directories);
        if let Some(approval) = grants.redeem(plan.id()) {
            return Ok(approval);
        }
        let error = match &self.options().approver {
            Some(approver) if approver(plan.clone()).await => return Ok(Approval::Prompt),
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
        Err(plan
            .location()
            .iter()
            .fold(error, |error, location| error.at(location))
            .with_plan(plan.clone()))
    }
}
