//! Waits for the disk on a thread of its own, so that the writer does not.

use std::fs::File;
use std::sync::mpsc;
use std::thread::{Scope, ScopedJoinHandle};

use longreach_protocol::{Error, Kind, Result};

use super::Job;
use crate::channel::join;
use crate::platform;
use crate::transfer::batch::{self, Staged};
use crate::transfer::importer::Tally;
use crate::transfer::staging::write_failed;

/// After this many bytes the disk is set to work, so that little is left to wait for at the end.
const WRITEBACK: usize = 16 << 20;

enum Task<'a> {
    Publish(Vec<Staged<'a>>),
    /// Write out a staged file, or the filesystem of a staged directory.
    WriteBack(File, Kind),
}

pub(super) struct Publisher<'scope, 'a> {
    tasks: mpsc::SyncSender<Task<'a>>,
    thread: ScopedJoinHandle<'scope, (Tally, Result<()>)>,
    batch: Vec<Staged<'a>>,
    unsynced: usize,
}

impl<'scope, 'a> Publisher<'scope, 'a> {
    pub(super) fn start(scope: &'scope Scope<'scope, '_>, job: &'a Job<'a>) -> Self
    where
        'a: 'scope,
    {
        // No queue: each batch holds descriptors.
        let (tasks, inbox) = mpsc::sync_channel(0);
        let thread = scope.spawn(move || {
            let mut tally = Tally::default();
            let result = inbox.into_iter().try_for_each(|task| perform(task, job, &mut tally));
            (tally, result)
        });
        Self { tasks, thread, batch: Vec::new(), unsynced: 0 }
    }

    pub(super) fn add(&mut self, staged: Staged<'a>) -> Result<()> {
        self.batch.push(staged);
        if self.batch.len() >= *batch::CAPACITY || self.unsynced >= WRITEBACK {
            self.flush()
        } else {
            Ok(())
        }
    }

    /// Notes that `bytes` more were written to `unit`.
    pub(super) fn wrote(&mut self, bytes: usize, unit: Option<&Staged>) {
        self.unsynced += bytes;
        if self.unsynced >= WRITEBACK
            && let Some(Staged { placed, index, lock: Some(lock), .. }) = unit
            && let Ok(handle) = lock.try_clone()
        {
            let kind = placed.tree.entries()[*index].metadata.kind;
            // A publisher that is busy is keeping the disk busy too.
            self.unsynced = if self.tasks.try_send(Task::WriteBack(handle, kind)).is_ok() {
                0
            } else {
                WRITEBACK / 4 * 3
            };
        }
    }

    fn flush(&mut self) -> Result<()> {
        self.unsynced = 0;
        self.tasks.send(Task::Publish(std::mem::take(&mut self.batch))).map_err(
            |mpsc::SendError(task)| {
                if let Task::Publish(batch) = task {
                    batch.iter().for_each(Staged::discard);
                }
                Error::cancelled()
            },
        )
    }

    /// Publishes the rest, and adds all that was published to `tally`.
    pub(super) fn finish(mut self, tally: &mut Tally) -> Result<()> {
        // If this fails, the thread's own result says why.
        self.flush().ok();
        drop(self.tasks);
        let (published, result) = join(self.thread);
        tally.counts += published.counts;
        tally.changed |= published.changed;
        tally.problems.append(published.problems);
        result
    }
}

fn perform(task: Task, job: &Job, tally: &mut Tally) -> Result<()> {
    match task {
        // The kernel reports a failed write only once, so it must not be passed over here.
        Task::WriteBack(handle, kind) => {
            let synced = if kind == Kind::File {
                handle.sync_data()
            } else {
                platform::sync_filesystem(&handle)
            };
            synced.map_err(|error| write_failed(error).at(&job.survey.path))
        }
        Task::Publish(staged) => {
            let mut failure = None;
            batch::publish(staged, job.permit, job.cancellation, |published| match published {
                Ok(counts) => {
                    tally.counts += counts;
                    tally.changed = true;
                }
                Err(error) => match job.tolerate(error) {
                    Ok(problem) => tally.problems.push(problem),
                    Err(error) => drop(failure.get_or_insert(error)),
                },
            })?;
            failure.map_or(Ok(()), Err)
        }
    }
}
