//! Reading an earlier helper's receipts.

use std::cell::LazyCell;
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use longreach_protocol::ops::{FileReport, ReceiptBook, Settle, Settled};
use longreach_protocol::{Code, Effect, Error, MAX_MESSAGE, Result};
use nix::fcntl::AT_FDCWD;
use rustix::process::Signal;

use super::{LIFETIME, Line, Mark, OVERFLOWED, VOID_MODE, Witness, age, is_open, machine, page};
use crate::change::{Locks, Subject};
use crate::dispatch::{Context, Handle, Stream};
use crate::run::tree::Member;
use crate::{fs, git, patience};

/// For the earlier helper to put back what it had set aside, and for its commands to end.
const PATIENCE: Duration = Duration::from_secs(25);

impl Handle for Settle {
    fn handle(self, context: Context, _: Stream<Self>) -> Result<Settled> {
        let Some(lines) = read_page(&self, context)? else {
            return Ok(Settled { effect: Effect::Unknown, failure: None, files: Vec::new() });
        };
        let (mut witnesses, mut answer, mut is_witnessed, mut is_all) =
            (Vec::new(), None, true, true);
        for line in lines {
            match line {
                Line::Unwitnessed => is_witnessed = false,
                Line::Witnesses(more) => witnesses.extend(more),
                Line::OpenEnded => is_all = false,
                Line::IndexLock(directory) => git::release_abandoned_lock(directory.as_path()),
                Line::Ended(result) => answer = Some(result),
            }
        }
        let ended = answer
            .as_ref()
            .map(|answer| answer.as_ref().map_or_else(|error| error.effect, |effect| *effect));
        let failure = answer.and_then(Result::err);
        let effects: Vec<_> = match ended {
            Some(effect @ (Effect::Applied | Effect::NotApplied)) => vec![effect; witnesses.len()],
            _ => witnesses.iter().map(Witness::testify).collect(),
        };
        if ended.is_none() {
            tidy(&witnesses, context)?;
        }
        let all = |effect| effects.iter().all(|each| *each == effect);
        let effect = ended.unwrap_or(match () {
            _ if !is_witnessed => Effect::Unknown,
            _ if all(Effect::NotApplied) => Effect::NotApplied,
            _ if all(Effect::Applied) && is_all => Effect::Applied,
            _ if effects.contains(&Effect::Applied)
                && (!is_all || effects.contains(&Effect::NotApplied)) =>
            {
                Effect::Partial
            }
            _ => Effect::Unknown,
        });
        let mut room = MAX_MESSAGE / 2;
        let files = witnesses
            .into_iter()
            .zip(effects)
            .filter_map(|(witness, effect)| report(witness, effect));
        let files = files.take_while(|file| {
            room.checked_sub(file.path.len() + 256).map(|left| room = left).is_some()
        });
        Ok(Settled { effect, failure, files: files.collect() })
    }
}

/// The request's lines, once its helper can add no more. `None` if they prove nothing.
fn read_page(
    Settle { book, ticket, age: request_age }: &Settle,
    context: Context,
) -> Result<Option<Vec<Line>>> {
    let is_ours = context.account.book.as_ref().is_some_and(|own| own.name == *book);
    if is_ours || book.machine != machine() || !wait_until_closed(book, context)? {
        return Ok(None);
    }
    let may_have_expired = *request_age > LIFETIME - 2 * PATIENCE
        || age(&book.directory.as_path().join(OVERFLOWED)).is_some_and(|age| age < LIFETIME);
    let text = std::fs::read(page(book, *ticket));
    let is_whole = book
        .directory
        .as_path()
        .symlink_metadata()
        .is_ok_and(|found| found.mode() & 0o7777 != VOID_MODE);
    Ok(match text {
        _ if !is_whole => None,
        // A last line that was cut short announced what never began.
        Ok(text) => Some(
            serde_json::Deserializer::from_slice(&text).into_iter().map_while(Result::ok).collect(),
        ),
        Err(error) => (error.kind() == ErrorKind::NotFound && !may_have_expired).then(Vec::new),
    })
}

/// Over a frozen link, the earlier helper may know of no loss, and the request may yet reach it.
fn wait_until_closed(book: &ReceiptBook, context: Context) -> Result<bool> {
    let Ok(directory) = File::open(book.directory.as_path()) else { return Ok(false) };
    if let Some(helper) =
        Member::find(book.pid, book.identity.as_deref()).filter(|_| is_open(&directory))
    {
        [Signal::TERM, Signal::CONT].into_iter().for_each(|signal| helper.signal(signal));
    }
    let closed =
        patience::poll(
            PATIENCE,
            context.cancellation,
            || Ok((!is_open(&directory)).then_some(())),
        )?;
    Ok(closed.is_some())
}

/// Does what a helper that was killed could not: removes its scaffolding, and makes the rest durable.
fn tidy(witnesses: &[Witness], context: Context) -> Result<()> {
    // Another writer's working file would have the same name.
    let _locks = Locks::acquire(
        witnesses.iter().map(|witness| witness.real.as_path()),
        context.cancellation,
    )?;
    let scaffolding = || witnesses.iter().flat_map(|witness| witness.scaffolding.split_first());
    scaffolding().for_each(|(working, _)| drop(std::fs::remove_file(working.as_path())));
    scaffolding()
        .flat_map(|(_, directories)| directories)
        .for_each(|made| drop(std::fs::remove_dir(made.as_path())));
    let mut directories: Vec<_> =
        witnesses.iter().flat_map(|witness| witness.real.as_path().parent()).collect();
    directories.dedup();
    let mut opened =
        directories.into_iter().flat_map(|directory| fs::open_directory(AT_FDCWD, directory));
    opened
        .try_for_each(fs::sync_directory)
        .map_err(|error| Error::io("make the change durable", error))
}

fn report(Witness { before, after, report, .. }: Witness, effect: Effect) -> Option<FileReport> {
    let version = |mark| if let Some(Mark::Content(version, _)) = mark { version } else { None };
    let unknown = || {
        Error::new(
            longreach_protocol::Code::Stale,
            "it is neither as it was nor as it was to become",
        )
        .with_effect(Effect::Unknown)
        .hint("if it was being written in place, `ctl undo PLACE last` puts its old content back")
    };
    report.map(|(path, action)| FileReport {
        path,
        action,
        before: version(before),
        after: version(Some(after)),
        applied: effect == Effect::Applied,
        failure: (effect == Effect::Unknown).then(unknown),
        ..FileReport::default()
    })
}

impl Witness {
    /// Whether its change was made, as far as the path shows.
    fn testify(&self) -> Effect {
        let real = self.real.as_path();
        let found = match fs::lookup(AT_FDCWD, real) {
            Err(error) if error.kind() != ErrorKind::NotADirectory => return Effect::Unknown,
            found => found.unwrap_or_default(),
        };
        let subject = LazyCell::new(|| Subject::read(real, real.into()));
        let fits = |mark| match mark {
            Mark::Absent | Mark::Stamp(..) => mark == Mark::stamp(found),
            Mark::Size(size) => found.is_some_and(|found| found.size == size),
            Mark::Content(version, mode) => match &*subject {
                Ok(now) => {
                    now.version == version
                        && (mode.is_none() || mode == found.map(|found| found.mode))
                }
                Err(error) => error.code == Code::WrongKind && version.is_none(),
            },
        };
        if fits(self.after) {
            Effect::Applied
        } else if self.before.is_some_and(fits) {
            Effect::NotApplied
        } else {
            Effect::Unknown
        }
    }
}

#[cfg(test)]
mod tests {
    use longreach_protocol::ops::{ReceiptBook, Ticket};

    use super::*;

    #[test]
    fn a_missing_page_proves_nothing_once_it_may_have_expired() {
        let directory = tempfile::tempdir().unwrap();
        let (session, _) = crate::Helper::in_process(|| unreachable!("nothing is run"));
        let settle = |age| {
            let directory = directory.path().into();
            let book = ReceiptBook { directory, machine: machine(), pid: 1, identity: None };
            let request = Settle { book, ticket: Ticket { session: 1, stream: 1 }, age };
            pollster::block_on(async {
                session.open(request, &Default::default()).await?.reply.wait().await
            })
            .map(|settled| settled.effect)
        };
        assert_eq!(settle(Duration::ZERO), Ok(Effect::NotApplied));
        assert_eq!(settle(LIFETIME), Ok(Effect::Unknown));
        std::fs::write(directory.path().join(OVERFLOWED), "").unwrap();
        assert_eq!(settle(Duration::ZERO), Ok(Effect::Unknown));
    }
}
