//! The progress bar and the result that `copy` and `move` share.

use std::sync::Arc;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use parking_lot::Mutex;
use serde_json::json;

use super::delete::{print_deleted, print_planned};
use super::{Failure, Outcome, Status};
use crate::approval::Size;
use crate::cli::output::{Output, plural, word};
use crate::{
    Counts, Kind, Location, Observer, PlannedChange, Progress, Result, Step, TransferEvent,
    TransferReport,
};

const BAR: &str =
    "{wide_bar} {binary_bytes}/{binary_total_bytes}  {binary_bytes_per_sec}  {eta} left";

pub(super) struct View {
    action: &'static str,
    dry_run: bool,
    /// Draws on stderr, and only if that is a terminal.
    bar: ProgressBar,
    /// For an MCP client.
    latest: Arc<Mutex<Option<Progress>>>,
    planned: Arc<Mutex<Vec<(Location, Kind, PlannedChange)>>>,
}

impl View {
    pub(super) fn new(action: &'static str, dry_run: bool, output: &mut Output) -> Self {
        let style = ProgressStyle::with_template(BAR).expect("a valid template");
        let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
        let latest = output.transcript().map(|transcript| transcript.progress.clone());
        let bar = if latest.is_some() { ProgressBar::hidden() } else { bar };
        Self { action, dry_run, bar, latest: latest.unwrap_or_default(), planned: Arc::default() }
    }

    pub(super) fn observer(&self) -> Observer {
        let (bar, latest, planned) = (self.bar.clone(), self.latest.clone(), self.planned.clone());
        Arc::new(move |event| match event {
            TransferEvent::Progress(progress) => {
                *latest.lock() = Some(progress);
                bar.update(|state| {
                    state.set_len(progress.total);
                    state.set_pos(progress.done.min(progress.total));
                })
            }
            TransferEvent::WouldWrite { location, kind, change } => {
                planned.lock().push((location, kind, change))
            }
        })
    }

    pub(super) fn finish(self, result: Result<TransferReport>, output: &mut Output) -> Outcome {
        self.bar.finish_and_clear();
        match result {
            Ok(report) => self.print(&report, output).map(|()| Status::Done),
            Err(error) => {
                // The failure matters more than a reader that has gone.
                error.report().map(|report| self.print(report, output));
                Err(error.into())
            }
        }
    }

    fn print(&self, report: &TransferReport, output: &mut Output) -> Result<(), Failure> {
        for (location, kind, change) in &*self.planned.lock() {
            let action = word(change);
            let value = json!({ "action": action, "place": output.place(location), "kind": kind, "dry_run": true });
            let slash = if *kind == Kind::Directory { "/" } else { "" };
            output.result(value, format!("would {action} {location}{slash}"))?;
        }
        let print = if self.dry_run { print_planned } else { print_deleted };
        report.steps.iter().try_for_each(|step| print(step, output))?;
        report.problems.iter().chain(&report.notes).try_for_each(|note| output.note(note))?;

        let mut value = json!({ "action": self.action, "place": output.place(&report.destination), "dry_run": self.dry_run });
        let totals = json!({ "skipped": report.filtered, "failed": report.failed, "renamed": report.renamed });
        for part in [json!(report.counts), totals] {
            value
                .as_object_mut()
                .expect("an object")
                .extend(part.as_object().cloned().unwrap_or_default());
        }
        output.result(value, self.summary(report))
    }

    fn summary(&self, report: &TransferReport) -> String {
        let Counts {
            files,
            bytes,
            directories,
            links,
            replaced,
            unchanged,
            updated,
            resumed_bytes,
            reused_bytes,
            removed,
        } = report.counts;
        let counted = |parts: &[(u64, String)]| {
            parts
                .iter()
                .filter(|(count, _)| *count > 0)
                .map(|(_, text)| &**text)
                .collect::<Vec<_>>()
                .join(", ")
        };
        let written = counted(&[
            (files, format!("{} ({})", plural(files, "file", "files"), Size(bytes))),
            (directories, plural(directories, "directory", "directories")),
            (links, plural(links, "link", "links")),
        ]);
        let replaced_trees =
            report.steps.iter().filter(|step| matches!(step, Step::Replace(_))).count() as u64;
        let remarks = counted(&[
            (report.renamed.into(), "by renaming".into()),
            (replaced + replaced_trees, format!("{} replaced", replaced + replaced_trees)),
            (unchanged, format!("{unchanged} unchanged")),
            (updated, format!("{updated} given a new mode or time")),
            (resumed_bytes, format!("{} resumed", Size(resumed_bytes))),
            (reused_bytes, format!("{} reused", Size(reused_bytes))),
            (removed, format!("{removed} removed")),
            (report.filtered, format!("{} skipped by filters", report.filtered)),
            (report.failed, format!("{} failed", report.failed)),
        ]);
        let verb = match (self.dry_run, self.action) {
            (true, action) => &format!("would {action}"),
            (false, "copy") => "copied",
            (false, _) => "moved",
        };
        let written = if written.is_empty() { "nothing" } else { &written };
        format!(
            "{verb} {written} to {}{}{remarks}",
            report.destination,
            if remarks.is_empty() { "" } else { "; " }
        )
    }
}
