//! The user's rules. Only this module gives the [`Pass`] without which no change is sent.

mod act;
mod reach;
mod review;
mod risk;

pub(crate) use act::{Act, Operation, Payload};
pub(crate) use reach::UNNAMED;
pub use review::Review;
use serde::{Deserialize, Serialize};

use crate::audit::{Beginning, Entry};
use crate::site::Site;
use crate::{Approval, Client, Code, Effect, Error, Plan, Result, Step};

/// A kind of operation, or a risk of a command. Rules are written in these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Category {
    /// Every change, and every connection that the target is asked to make.
    All,
    /// Creating or changing files, in whatever way.
    Write,
    /// Taking something away from its path, in whatever way.
    Delete,
    /// Changing Git's index.
    Stage,
    /// Running a command, and steering a job.
    Exec,
    /// It becomes another user.
    Privileged,
    /// It removes or overwrites things, or ends processes.
    Destructive,
    /// It reaches other machines, or changes how they are reached.
    Network,
    /// It leaves something running.
    Background,
    /// It starts, stops or changes a service.
    Service,
    /// It shuts the machine down, or restarts it.
    Power,
    /// It wipes the system, a home or a disk.
    Catastrophic,
}

impl Category {
    /// What an agent cannot do freely, unless `allow` says so.
    pub(crate) const GUARDED: [Self; 3] = [Self::Privileged, Self::Power, Self::Catastrophic];
}

impl std::fmt::Display for Category {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// One target's, from `config.toml`.
#[derive(Clone, Default)]
pub(crate) struct Rules {
    pub(crate) read_only: bool,
    /// Unless the user says, only an agent is.
    pub(crate) confined: Option<bool>,
    pub(crate) ask: Vec<Category>,
    pub(crate) allow: Vec<Category>,
}

/// Proof that the rules have seen a change.
#[derive(Clone, Copy)]
pub(crate) struct Pass {
    wants_preview: bool,
}

impl Pass {
    /// For Longreach's own commands, which only look.
    pub(crate) const PROBE: Self = Self { wants_preview: false };

    /// What a person is to be shown, if one is.
    pub(crate) fn preview(self, describe: impl FnOnce() -> Vec<u8>) -> Vec<u8> {
        if self.wants_preview { describe() } else { Vec::new() }
    }
}

/// A change that no rule forbids, from before its approval until its effect is known.
pub(crate) struct Clearance {
    act: Act,
    entry: Option<Entry>,
    is_agent: bool,
    approval: Approval,
    risks: Vec<Category>,
    /// Why it needs approval, whatever its steps turn out to be.
    reasons: Vec<String>,
    phrase: Option<String>,
}

impl Client {
    /// Records `act`, and refuses it if no approval could allow it. A dry run is neither.
    pub(crate) fn admit(&self, act: Act, dry_run: bool) -> Result<Clearance> {
        let is_agent = self.options().is_agent;
        let (entry, approval, risks, reasons, phrase) = Default::default();
        let mut clearance = Clearance { act, entry, is_agent, approval, risks, reasons, phrase };
        if dry_run {
            return Ok(clearance);
        }
        let act = &clearance.act;
        let beginning = Beginning {
            agent: is_agent,
            target: act.site().target_name(),
            operation: act.operation.name(),
            places: act.urls(),
            command: act.payload.hash(),
        };
        clearance.entry = match Entry::begin(&self.options().directories.state, beginning) {
            Err(error) if is_agent => return Err(error),
            // A person must be able to work, if only to make room for it.
            entry => entry.ok(),
        };
        match clearance.judge() {
            Ok(()) => Ok(clearance),
            Err(error) => clearance.finish(Err(error)),
        }
    }

    /// Admits an `act` that has no plan but itself, and has it approved if that is due.
    pub(crate) async fn clear(&self, act: Act) -> Result<Clearance> {
        let mut clearance = self.admit(act, false)?;
        if clearance.is_reviewed() {
            let plan = clearance.plan(Vec::new(), b"");
            if let Err(error) = clearance.have_approved(self, plan).await {
                return clearance.finish(Err(error));
            }
        }
        Ok(clearance)
    }

    /// Carries out an `act` that has no plan but itself. `work` gets its site, ready for a change.
    pub(crate) async fn govern<T, F: Future<Output = Result<T>>>(
        &self,
        act: Act,
        work: impl FnOnce(Site) -> F,
    ) -> Result<T> {
        let clearance = self.clear(act).await?;
        clearance.finish(async { work(clearance.site(self).await?).await }.await)
    }
}

impl Clearance {
    fn judge(&mut self) -> Result<()> {
        let act = &self.act;
        if let Some(site) =
            act.changed.iter().find(|site| site.rules().read_only && !act.operation.only_looks())
        {
            let error = Error::new(Code::Protected, "protected: the target is read-only");
            return Err(error.at(&site.location).with_hint(only_the_user("read_only")));
        }
        let asked: Vec<_> = act.changed.iter().flat_map(|site| &site.rules().ask).collect();
        if self.is_agent || !asked.is_empty() {
            self.risks = act.risks();
        }
        let applies = |category: &&&Category| {
            [&[Category::All], act.operation.categories(), &self.risks]
                .iter()
                .any(|all| all.contains(category))
        };
        self.reasons.extend(asked.iter().find(applies).map(|category| asks_about(**category)));

        let is_guarded = |risk| {
            self.is_agent && self.risks.contains(&risk) && !act.site().rules().allow.contains(&risk)
        };
        if is_guarded(Category::Catastrophic) {
            let why = "protected: the command would wipe the system, a home or a disk";
            return Err(Error::new(Code::Protected, why).with_hint(only_the_user("allow")));
        }
        if is_guarded(Category::Power) {
            self.reasons.push("it shuts the machine down or restarts it".into());
            self.phrase =
                Some(format!("take {} down", act.site().target_name().unwrap_or_default()));
        } else if is_guarded(Category::Privileged) {
            self.reasons.push("it runs as another user".into());
        }
        Ok(())
    }

    /// Whether a rule calls for approval, whatever the steps.
    pub(crate) fn is_reviewed(&self) -> bool {
        !self.reasons.is_empty()
    }

    /// Whether one does if there is any removal.
    pub(crate) fn reviews_removals(&self) -> bool {
        self.rule_on_removals().is_some()
    }

    fn rule_on_removals(&self) -> Option<Category> {
        let mut asked = self.act.changed.iter().flat_map(|site| &site.rules().ask).copied();
        asked.find(|category| [Category::Delete, Category::Destructive].contains(category))
    }

    /// Takes note that the change has turned out to remove something.
    pub(crate) fn note_removal(&mut self) {
        if !self.risks.contains(&Category::Destructive) {
            self.risks.push(Category::Destructive);
        }
        if !self.is_reviewed() {
            self.reasons.extend(self.rule_on_removals().map(asks_about));
        }
    }

    pub(crate) fn pass(&self) -> Pass {
        Pass { wants_preview: self.is_reviewed() || self.reviews_removals() }
    }

    /// Where the change is made. The connection may have been lost while the user thought.
    pub(crate) async fn site(&self, client: &Client) -> Result<Site> {
        Ok(client.revive(self.act.site()).await?.with(self.pass()))
    }

    /// The plan of `steps`. Who typed a command needs no reminder of it, unless a rule is why they
    /// are asked.
    pub(crate) fn plan(&self, mut steps: Vec<Step>, preview: &[u8]) -> Plan {
        if self.is_reviewed() || self.is_agent {
            let payload = [&self.act.payload.text()[..], preview].concat();
            let review =
                Review::new(&self.act, payload, &self.reasons, &self.risks, self.phrase.clone());
            steps.insert(0, Step::Review(Box::new(review)));
        }
        Plan::new(steps, b"")
    }

    pub(crate) async fn have_approved(&mut self, client: &Client, plan: Plan) -> Result<()> {
        let yes_would_do = !self.is_reviewed() && !self.is_agent;
        self.note_approval(client.unless_interrupted(client.approve(plan, yes_would_do)).await?);
        Ok(())
    }

    pub(crate) fn note_approval(&mut self, approval: Approval) {
        self.approval = approval;
        self.record(Effect::Unknown, None);
    }

    pub(crate) fn record(&self, effect: Effect, code: Option<Code>) {
        self.entry.iter().for_each(|entry| entry.end(self.approval, effect, code));
    }

    pub(crate) fn finish<T>(&self, result: Result<T>) -> Result<T> {
        match &result {
            Ok(_) => self.record(Effect::Applied, None),
            Err(error) => self.record(error.effect(), Some(error.code())),
        }
        result
    }
}

fn asks_about(category: Category) -> String {
    format!("config.toml asks about \"{category}\"")
}

fn only_the_user(setting: &str) -> String {
    format!("only the user can change that, with `{setting}` in config.toml")
}
