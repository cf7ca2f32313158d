//! Lets a patch that was cut short between two of its files be finished by running it again.
//!
//! Its hunks no longer fit the files that it got to, so what each file is to become is written down
//! before the first changes: for each a line of JSON, a [`Step`], and then a record as for `undo`.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::BufRead;
use std::path::{Path, PathBuf};

use longreach_protocol::ops::{Consent, FilePatch};
use longreach_protocol::{ByteString, Code, Metadata, Result};
use serde::{Deserialize, Serialize};

use crate::change::publish::remove_emptied;
use crate::change::record::Record;
use crate::change::{Commit, History, Locks, Mode, Mutation, Subject};

#[derive(Serialize, Deserialize)]
struct Step {
    path: ByteString,
    real: ByteString,
    blocker: Option<ByteString>,
    mode: Mode,
    template: Option<(ByteString, Metadata)>,
    partner: Option<(ByteString, ByteString)>,
    record_length: usize,
}

/// The notes for one patch in one directory.
pub(super) struct Unfinished<'a> {
    top: &'a Path,
    /// No file's real path is relative, so this is never the key of a file's own record.
    key: PathBuf,
}

impl<'a> Unfinished<'a> {
    pub(super) fn of(top: &'a Path, diffs: &[Vec<FilePatch>]) -> Self {
        let mut hasher = DefaultHasher::new();
        (top, diffs).hash(&mut hasher);
        Self { top, key: format!("patch {}", hasher.finish()).into() }
    }

    /// Where there is no room for this, the patch goes ahead without.
    pub(super) fn save(&self, history: &History, mutations: &[Mutation]) {
        let mut bytes = Vec::new();
        for Mutation { subject, after, mode, template, partner, .. } in mutations {
            let Some(record) = Record::forward(subject, after) else { return };
            let step = Step {
                path: subject.path.as_path().into(),
                real: subject.real.as_path().into(),
                blocker: subject.blocker.as_deref().map(Into::into),
                mode: *mode,
                template: template.as_ref().map(|(path, found)| (path.as_path().into(), *found)),
                partner: partner
                    .as_ref()
                    .map(|(path, real)| (path.as_path().into(), real.as_path().into())),
                record_length: record.len(),
            };
            serde_json::to_writer(&mut bytes, &step).expect("a step is plain data");
            bytes.push(b'\n');
            bytes.extend(record);
        }
        history.store(&self.key, &bytes, false).and_then(|pending| pending.keep()).ok();
    }

    pub(super) fn forget(&self, history: &History) {
        history.forget(&self.key);
    }

    /// What is left to do, if this patch was begun and each file is as it was or as it is to become.
    pub(super) fn resume(&self, commit: &Commit) -> Result<Option<(Locks, Vec<Mutation>)>> {
        let Some(steps) = commit.history.fetch(&self.key).and_then(|bytes| parse(&bytes)) else {
            return Ok(None);
        };
        let locks = Locks::acquire(
            steps.iter().map(|(step, _)| step.blocker.as_ref().unwrap_or(&step.real).as_path()),
            commit.context.cancellation,
        )?;
        // A deletion may have been cut off from the removal of the directories that it emptied.
        for (step, _) in steps
            .iter()
            .filter(|(_, record)| record.leads_to(None) && *commit.consent != Consent::DryRun)
        {
            remove_emptied(step.real.as_path(), self.top);
        }
        let mutations = steps.into_iter().map(|(step, record)| self.mutation(step, &record));
        Ok(mutations.collect::<Option<_>>().map(|mutations| (locks, mutations)))
    }

    fn mutation(&self, step: Step, record: &Record) -> Option<Mutation> {
        let (path, real) = (step.path.as_path(), step.real.as_path());
        let subject = match Subject::read(path, real.into()) {
            Err(error) if error.code == Code::WrongKind => Subject::behind(
                path,
                real.into(),
                step.blocker.as_ref().unwrap_or(&step.real).as_path().into(),
            ),
            // A link that has appeared on the way since could lead anywhere.
            subject => subject
                .ok()
                .filter(|_| crate::change::real_path(real, false).is_ok_and(|now| now == real))?,
        };
        let after = if record.leads_to(subject.version) {
            subject.content.clone()
        } else {
            record.restore(&subject)?
        };
        Some(Mutation {
            mode: step.mode,
            template: step.template.map(|(path, found)| (path.as_path().into(), found)),
            partner: step
                .partner
                .map(|(path, real)| (path.as_path().into(), real.as_path().into())),
            tidy_up_to: Some(self.top.into()),
            ..Mutation::new(subject, after)
        })
    }
}

fn parse(mut bytes: &[u8]) -> Option<Vec<(Step, Record)>> {
    let mut steps = Vec::new();
    while !bytes.is_empty() {
        let mut line = Vec::new();
        bytes.read_until(b'\n', &mut line).ok()?;
        let step: Step = serde_json::from_slice(&line).ok()?;
        let record = Record::parse(bytes.split_off(..step.record_length)?)?;
        steps.push((step, record));
    }
    Some(steps).filter(|steps| !steps.is_empty())
}
