//! Where a program is to stop.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::json;

use super::Debugger;
use super::record::Wanted;
use super::session::Session;
use crate::rules::Payload;
use crate::site::Site;
use crate::{Code, Error, Location, Place, ReadOptions, Result, Unit};

/// A line at which to stop.
#[derive(Clone, Debug)]
pub struct Breakpoint {
    /// A source file on the session's machine.
    pub file: Place,
    /// From 1.
    pub line: u64,
    /// An expression in the program's language that must hold.
    pub condition: Option<String>,
}

/// What the adapter has made of a breakpoint.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BreakpointState {
    /// Its file.
    pub file: Location,
    /// The adapter may have moved it to a line that has code.
    pub line: u64,
    /// If not, no code that is loaded so far belongs to it.
    pub is_verified: bool,
    /// What the adapter says of it.
    pub message: Option<String>,
}

impl Debugger {
    /// Adds breakpoints, also while the program runs. Returns all of those files' breakpoints.
    pub async fn add_breakpoints(
        &self,
        breakpoints: &[Breakpoint],
    ) -> Result<Vec<BreakpointState>> {
        self.change_breakpoints(breakpoints, true).await
    }

    /// Removes breakpoints. Returns those that are left in their files.
    pub async fn remove_breakpoints(
        &self,
        breakpoints: &[Breakpoint],
    ) -> Result<Vec<BreakpointState>> {
        self.change_breakpoints(breakpoints, false).await
    }

    async fn change_breakpoints(
        &self,
        breakpoints: &[Breakpoint],
        adds: bool,
    ) -> Result<Vec<BreakpointState>> {
        let wanted = self.resolve(&self.client.locate(&self.place).await?, breakpoints).await?;
        let describe = |one: &Wanted| {
            format!(
                "{} {}:{} {}\n",
                if adds { "break at" } else { "no break at" },
                one.path,
                one.line,
                one.condition.as_deref().unwrap_or_default()
            )
        };
        let payload = Payload::Text(wanted.iter().map(describe).collect());
        self.steer(payload, async |session| {
            if adds {
                check_conditions(session, &wanted)?;
            }
            change(session, wanted, adds).await
        })
        .await
    }

    pub(super) async fn resolve(
        &self,
        site: &Site,
        breakpoints: &[Breakpoint],
    ) -> Result<Vec<Wanted>> {
        let (mut wanted, mut checked) = (Vec::new(), BTreeSet::new());
        for Breakpoint { file, line, condition } in breakpoints {
            let location = self.client.locate(file).await?.location;
            let path = location
                .path()
                .to_str()
                .filter(|_| location.target() == site.location.target() && *line > 0);
            let unfit = || {
                Error::invalid(
                    "a breakpoint needs a line from 1, and a UTF-8 path on the program's machine",
                )
                .at(&location)
            };
            let path = path.ok_or_else(unfit)?.to_owned();
            if checked.insert(path.clone()) {
                self.check_file(file).await?;
            }
            wanted.push(Wanted { path, line: *line, condition: condition.clone() });
        }
        Ok(wanted)
    }

    /// An adapter would take a misspelt name for a file that is yet to be loaded.
    pub(super) async fn check_file(&self, file: &Place) -> Result<()> {
        let first_byte = ReadOptions { unit: Unit::Bytes, limit: Some(1), ..Default::default() };
        self.client.open(file, first_byte).await.map(drop)
    }
}

/// An adapter that knows no conditions would stop every time, without a word.
pub(super) fn check_conditions(session: &Session, wanted: &[Wanted]) -> Result<()> {
    if wanted.iter().any(|one| one.condition.is_some()) && !session.store.read()?.takes_conditions {
        return Err(Error::new(
            Code::Unsupported,
            "the debug adapter has no conditional breakpoints",
        )
        .with_hint("leave the condition out"));
    }
    Ok(())
}

/// Adds or removes `changed`, and tells the adapter of each of their files.
pub(super) async fn change(
    session: &mut Session,
    changed: Vec<Wanted>,
    adds: bool,
) -> Result<Vec<BreakpointState>> {
    let is_at = |one: &Wanted, other: &Wanted| (&one.path, one.line) == (&other.path, other.line);
    let mut all = session.store.read()?.breakpoints;
    if let Some(unknown) =
        changed.iter().find(|one| !adds && !all.iter().any(|known| is_at(known, one)))
    {
        let error =
            Error::new(Code::NotFound, format!("there is no breakpoint at line {}", unknown.line));
        return Err(error
            .at(&session.site.location.relate(Path::new(&unknown.path)))
            .with_hint("name the line that setting it has reported"));
    }
    all.retain(|known| !changed.iter().any(|one| is_at(known, one)));
    all.extend(changed.iter().filter(|_| adds).cloned());

    let mut states = Vec::new();
    for path in changed.iter().map(|one| &one.path).collect::<BTreeSet<_>>() {
        let mut own: Vec<_> = all.iter().filter(|one| one.path == *path).cloned().collect();
        let describe = |one: &Wanted| match &one.condition {
            Some(condition) => json!({ "line": one.line, "condition": condition }),
            None => json!({ "line": one.line }),
        };
        let request = json!({ "source": { "path": path }, "breakpoints": own.iter().map(describe).collect::<Vec<_>>() });
        let answer = session
            .request("setBreakpoints", request)
            .await
            .map_err(|error| error.after_changes(!states.is_empty()))?;
        for (index, one) in own.iter_mut().enumerate() {
            let state = &answer["breakpoints"][index];
            let asked = one.line;
            one.line = state["line"].as_u64().filter(|line| *line > 0).unwrap_or(one.line);
            let (file, message) = (
                session.site.location.relate(Path::new(path)),
                state["message"].as_str().map(Into::into),
            );
            let message = Option::or(
                message,
                (asked != one.line).then(|| format!("moved from line {asked}")),
            );
            states.push(BreakpointState {
                file,
                line: one.line,
                is_verified: state["verified"] == true,
                message,
            });
        }
        session.store.update(|record| {
            record.breakpoints.retain(|known| known.path != *path);
            record.breakpoints.extend(own);
        })?;
    }
    Ok(states)
}
