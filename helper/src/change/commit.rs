//! Checks, stages and publishes mutations, and reports on each.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use longreach_protocol::ops::{Consent, FileAction, FileReport, MAX_SNAPSHOT, Outcome};
use longreach_protocol::{Code, Effect, Error, Kind, Result};
use nix::fcntl::AT_FDCWD;
use nix::unistd::{AccessFlags, access};

use super::publish::Staged;
use super::report::{action, describe, witness};
use super::subject::too_large;
use super::{Content, History, Locks, Mutation, Subject, real_path};
use crate::dispatch::Context;
use crate::fs::{self, Anchor};
use crate::policy::{self, Doomed, Permit, Policy, Purpose};
use crate::receipt::Line;
use crate::{mkdir, platform};

/// More files than this are synced with their filesystem, not one by one.
const FEW_FILES: usize = 16;

pub(crate) struct Commit<'a> {
    pub(crate) context: Context<'a>,
    pub(super) consent: &'a Consent,
    policy: Policy<'a>,
    pub(super) history: History,
    pub(super) shows_diffs: bool,
    /// Save what is needed to undo each change.
    pub(super) remembers: bool,
    /// One file's failure does not hold back the others.
    pub(super) independent: bool,
    pub(super) reports: Vec<FileReport>,
}

/// A mutation that changes something, on its way.
struct Item<'m> {
    mutation: &'m Mutation,
    /// Its place among the reports.
    report: usize,
    doomed: Option<Doomed>,
    staged: Option<Staged>,
}

impl<'a> Commit<'a> {
    pub(crate) fn new(context: Context<'a>, workspace: &'a Path, consent: &'a Consent) -> Self {
        let (policy, history) = (Policy::new(context, workspace), History::new(context.account));
        Self {
            context,
            consent,
            policy,
            history,
            shows_diffs: true,
            remembers: true,
            independent: false,
            reports: Vec::new(),
        }
    }

    /// Locks and reads the file that `path` leads to.
    pub(super) fn open(&self, path: &Path) -> Result<(Locks, Subject)> {
        let real = real_path(path, true)?;
        Ok((Locks::acquire([&*real], self.context.cancellation)?, Subject::read(path, real)?))
    }

    /// Reports that the change of `path` has failed before it became a mutation.
    pub(super) fn reject(&mut self, path: &Path, error: Error) {
        self.reports.push(FileReport {
            path: path.into(),
            failure: Some(error.at(path)),
            ..FileReport::default()
        });
    }

    /// Makes the changes. The caller holds their [`Locks`].
    pub(crate) fn apply(&mut self, mutations: &[Mutation]) -> Result<Outcome> {
        let renamed: HashMap<_, _> = mutations
            .iter()
            .filter(|mutation| mutation.partner.is_some())
            .map(|mutation| (&mutation.subject.real, mutation))
            .collect();
        let mut items = Vec::new();
        for mutation in mutations {
            // A rename's new path shows how the text changed on the way, and its old one nothing.
            let before = match mutation.partner.as_ref().and_then(|(_, real)| renamed.get(real)) {
                Some(_) if mutation.after == Content::Missing => None,
                other => Some(other.unwrap_or(&mutation).subject.content.bytes()),
            };
            let report = describe(mutation, before.filter(|_| self.shows_diffs))?;
            let changes = report.action != FileAction::Unchanged;
            items.extend(changes.then_some(Item {
                mutation,
                report: self.reports.len(),
                doomed: None,
                staged: None,
            }));
            self.reports.push(report);
        }
        self.each(&mut items, Self::check)?;
        let removals: Vec<_> = items
            .iter()
            .flat_map(|item| &item.doomed)
            .map(|doomed| doomed.removal.clone())
            .collect();
        let Some(permit) = policy::authorize(&removals, self.consent)? else {
            return Ok(Outcome { removals, applied: false });
        };

        let witnesses = items.iter().map(|item| witness(item.mutation, &self.reports[item.report]));
        self.context.receipt.note(|| Line::Witnesses(witnesses.collect()));
        let mut created = Vec::new();
        let result = self
            .stage_all(&mut items, &mut created)
            .and_then(|()| self.publish_all(&mut items, &permit));
        // Dropping what is still staged removes it.
        drop(items);
        let changed = self.changed_files();
        result.map_err(|error| {
            if changed { error.after_changes(true) } else { mkdir::take_back(&created, error) }
        })?;
        // A file that stays as it is still needs a record if its index entry does not.
        let index_only = mutations.iter().filter(|mutation| {
            mutation.index.is_some() && action(mutation) == FileAction::Unchanged
        });
        for mutation in index_only {
            self.history.prepare(mutation, None).and_then(|record| record.keep()).ok();
        }
        Ok(Outcome { removals, applied: true })
    }

    pub(crate) fn changed_files(&self) -> bool {
        self.reports.iter().any(|report| report.applied)
    }

    /// Takes one step with every item. Those that fail are reported and dropped, and unless the
    /// files are independent, any failure so far is returned.
    fn each(
        &mut self,
        items: &mut Vec<Item>,
        mut step: impl FnMut(&mut Self, &mut Item) -> Result<()>,
    ) -> Result<()> {
        items.retain_mut(|item| {
            let failure = step(self, item).err().map(|error| error.at(&item.mutation.subject.path));
            self.reports[item.report].failure = failure;
            self.reports[item.report].failure.is_none()
        });
        let failure = self.reports.iter().find_map(|report| report.failure.clone());
        failure.filter(|_| !self.independent).map_or(Ok(()), Err)
    }

    fn check(&mut self, item: &mut Item) -> Result<()> {
        let Mutation { subject, after, appends, .. } = item.mutation;
        if (subject.content == Content::Large || after.bytes().len() as u64 > MAX_SNAPSHOT)
            && !appends
        {
            return Err(too_large());
        }
        self.policy.check_write(&subject.real, Kind::File)?;
        match (&subject.content, after) {
            (_, Content::Missing) => {
                let anchor =
                    Anchor { path: subject.path.clone(), ..Anchor::resolve(&subject.real)? };
                item.doomed.insert(self.policy.plan(anchor, Purpose::Delete)?).check_removable()
            }
            _ if item.mutation.unlocks => Ok(()),
            // Root may write anything, but the mode still says what is meant.
            (Content::File(_) | Content::Large, _)
                if subject.metadata.is_some_and(|found| found.mode & 0o222 == 0) =>
            {
                Err(read_only())
            }
            (Content::File(_) | Content::Large, _) => access(&subject.real, AccessFlags::W_OK)
                .map_err(|error| Error::io("write it", error)),
            _ => access(subject.existing_directory(), AccessFlags::W_OK)
                .map_err(|error| Error::io("create it", error)),
        }
    }

    /// Puts everything beside its file and on the disk, and takes a last look at each.
    fn stage_all(
        &mut self,
        items: &mut Vec<Item>,
        created: &mut Vec<std::path::PathBuf>,
    ) -> Result<()> {
        let one_by_one = items.len() <= FEW_FILES;
        self.each(items, |this, item| {
            this.context.cancellation.check()?;
            let subject = &item.mutation.subject;
            created.extend(mkdir::create_all(subject.directory())?);
            let made_for_it = created
                .iter()
                .find(|directory| subject.real.starts_with(directory))
                .or(subject.blocker.as_ref());
            // A change that is safe by itself goes ahead where there is no room to remember it.
            let record = this
                .remembers
                .then(|| {
                    this.history
                        .prepare(item.mutation, made_for_it.and_then(|top| top.parent()))
                        .ok()
                })
                .flatten();
            item.staged = Some(Staged::new(item.mutation, record, one_by_one)?);
            Ok(())
        })?;
        if !one_by_one {
            sync_directories(items, true)?;
        }
        self.context.cancellation.check()?;
        // Whoever appends does not mind that others do too.
        self.each(items, |_, item| {
            if item.mutation.appends || item.mutation.subject.blocker.is_some() {
                Ok(())
            } else {
                item.mutation.subject.check_untouched()
            }
        })
    }

    fn publish_all(&mut self, items: &mut Vec<Item>, permit: &Permit) -> Result<()> {
        // Deletions wait for all that does not need their place, so a rename cut short loses nothing.
        items.sort_by_key(|item| (item.mutation.subject.blocker.is_some(), item.doomed.is_some()));
        let mut failed = false;
        let published = self.each(items, |this, item| {
            if failed && !this.independent {
                return Ok(());
            }
            let staged = item.staged.take().expect("it has been staged");
            let result = staged.publish(
                item.mutation,
                item.doomed.as_ref().map(|doomed| (doomed, permit)),
                &this.history,
            );
            failed |= result.is_err();
            result?.fill_in(&mut this.reports[item.report]);
            Ok(())
        });
        let synced = sync_directories(items, items.len() > FEW_FILES)
            .map_err(|error| error.with_effect(Effect::Applied));
        published.and(synced)
    }
}

fn read_only() -> Error {
    Error::new(Code::PermissionDenied, "it is read-only")
        .hint("make it writable first, if you mean to change it")
}

/// Syncs the directories of `items`, or their `whole` filesystems.
fn sync_directories(items: &[Item], whole: bool) -> Result<()> {
    let (mut seen, mut devices) = (HashSet::new(), HashSet::new());
    for subject in items.iter().map(|item| &item.mutation.subject) {
        let path =
            subject.real.ancestors().skip(1).find(|above| above.is_dir()).unwrap_or(Path::new("/"));
        if !seen.insert(path) {
            continue;
        }
        let synced = fs::open_directory(AT_FDCWD, path).and_then(|directory| {
            match fs::readable(&directory) {
                Ok(readable)
                    if whole && devices.insert(fs::metadata(&readable)?.identity.device) =>
                {
                    platform::sync_filesystem(&readable)
                }
                _ if whole => Ok(()),
                _ => fs::sync_directory(directory),
            }
        });
        synced.map_err(|error| Error::io("make it durable", error).at(&subject.path))?;
    }
    Ok(())
}
