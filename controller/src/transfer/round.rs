//! One request of a transfer: from one machine's sources to the destination.

use std::collections::HashSet;

use longreach_protocol::ByteString;
use longreach_protocol::ops::{
    self, Consent, Destination, End, Export, Import, Placement, Remarks, Selection, Source,
    SourcePath, TransferReply, Verb,
};
use parking_lot::Mutex;

use super::{CopyOptions, TransferEvent, TransferReport, relay};
use crate::approval::Round;
use crate::feed::check_size;
use crate::rules::Pass;
use crate::site::{Site, locations};
use crate::{Client, Code, Concern, Error, Location, Place, Removal, Result, Step};

/// How many of the names that a transfer would write are shown for its approval.
const MAX_PREVIEWED: usize = 200;

fn source_path(site: &Site) -> SourcePath {
    SourcePath { path: site.path.clone(), literal_prefix: site.base_length as u32 }
}

/// What all the rounds of one copy or move share.
pub(super) struct Transfer<'a> {
    pub(super) client: &'a Client,
    pub(super) verb: Verb,
    pub(super) destination: &'a Place,
    pub(super) placement: Placement,
    pub(super) options: &'a CopyOptions,
    /// With sources on several machines, the names that their checks have found so far.
    pub(super) names: Option<Mutex<HashSet<ByteString>>>,
}

impl Transfer<'_> {
    /// Transfers the sources of one machine.
    pub(super) async fn run(
        &self,
        sources: &[Site],
        consent: Consent,
        pass: Pass,
    ) -> Result<Round<TransferReport>> {
        // Connections may have been lost while the user thought about the plan.
        let from = self.client.locate_end_of_copy(sources[0].location.place()).await?.with(pass);
        let to = self.client.locate_end_of_copy(self.destination).await?.with(pass);
        let paths: Vec<_> = sources.iter().map(source_path).collect();
        let CopyOptions { filter, gitignore, mirror, .. } = self.options;
        let selection = Selection { filter: filter.clone(), gitignore: *gitignore };
        let destination = Destination {
            workspace: to.workspace.as_path().into(),
            path: to.location.path().into(),
            placement: self.placement,
            names: paths.iter().map(SourcePath::name).collect(),
            mirror: mirror.then(|| selection.clone()),
        };
        let source = Source { workspace: from.workspace.as_path().into(), paths, selection };
        let is_check = consent == Consent::DryRun;
        let import = Import { verb: self.verb, destination, consent: consent.clone() };
        let export = Export { verb: self.verb, source, consent, screens: *mirror && *gitignore };

        let (mut surplus, mut bytes, mut preview) = (Vec::new(), 0, Vec::new());
        let observe = |event| {
            match event {
                ops::TransferEvent::Surplus(removals) if *mirror => {
                    bytes += removals.iter().map(|removal| removal.path.len() as u64).sum::<u64>();
                    surplus.extend(removals);
                }
                ops::TransferEvent::Planned(entries) if !self.options.dry_run => {
                    let line = |entry: &ops::PlannedEntry| {
                        format!(
                            "{:?} {}\n",
                            entry.change,
                            to.location.relate(entry.path.as_path()).url()
                        )
                    };
                    preview.extend(entries.iter().take(MAX_PREVIEWED - preview.len()).map(line));
                }
                event => self.observe(event, &to.location),
            }
            check_size(surplus.len(), bytes)
        };
        let reply = if from.shares_helper(&to) {
            let anywhere = || locations(sources).chain([&to.location]);
            relay::within(self.client, &to, export, import, observe)
                .await
                .map_err(|cause| Error::remote(cause, anywhere()))?
        } else {
            relay::between(self.client, &from, export, &to, import, observe).await.map_err(
                |(end, cause)| match end {
                    End::Source => Error::remote(cause, locations(sources)),
                    End::Destination => to.error(cause),
                },
            )?
        };
        if is_check {
            self.claim_names(reply.export.names.as_deref(), &to.location)?;
        }
        // Without sizes, so that a file that grows can be approved.
        preview.extend(is_check.then(|| format!("files in all: {}\n", reply.import.counts.files)));
        let preview = pass.preview(|| preview.concat().into());
        Ok(Round { preview, ..describe(reply, surplus, sources, &to) })
    }

    /// The destination checks that names differ too, but sees only one machine's at a time.
    fn claim_names(&self, names: Option<&[ByteString]>, destination: &Location) -> Result<()> {
        let Some(claimed) = &self.names else { return Ok(()) };
        let too_many =
            || Error::new(Code::TooLarge, "too many sources to combine with another machine's");
        let names =
            names.ok_or_else(|| too_many().with_hint("transfer from one machine at a time"))?;
        names.iter().find(|name| !claimed.lock().insert((*name).clone())).map_or(Ok(()), |name| {
            Err(Error::invalid("two sources would both get this path")
                .at(&destination.join(name.as_path())))
        })
    }

    fn observe(&self, event: ops::TransferEvent, destination: &Location) {
        let Some(observer) = &self.options.observer else { return };
        match event {
            ops::TransferEvent::Progress(progress) => observer(TransferEvent::Progress(progress)),
            ops::TransferEvent::Planned(entries) => {
                for ops::PlannedEntry { path, kind, change } in entries {
                    observer(TransferEvent::WouldWrite {
                        location: destination.relate(path.as_path()),
                        kind,
                        change,
                    });
                }
            }
            ops::TransferEvent::Surplus(_) => {}
        }
    }
}

fn describe(
    reply: TransferReply,
    mut surplus: Vec<ops::Removal>,
    sources: &[Site],
    to: &Site,
) -> Round<TransferReport> {
    let TransferReply { export, import, renamed } = reply;
    let destination = to.location.relate(import.path.as_path());
    let moved = Removal::from_reply(export.outcome.removals, locations(sources));
    let replaced = Removal::from_reply(import.outcome.removals, std::iter::once(&to.location));
    let moved = moved.into_iter().map(|removal| match removal.concern {
        Some(Concern::Secret) => Step::Upload(removal),
        _ => Step::Move(removal, destination.clone()),
    });
    let replaced = replaced.into_iter().map(|removal| match removal.concern {
        Some(Concern::LocalFile) => Step::Overwrite(removal),
        _ => Step::Replace(removal),
    });
    let failed = export.problems.count.saturating_add(import.problems.count);
    if failed > 0 {
        // That came out after the plan was made, which then is not carried out.
        surplus.clear();
    }
    let deleted =
        Removal::from_reply(surplus, std::iter::once(&to.location)).into_iter().map(Step::Delete);
    let steps: Vec<_> = moved.chain(replaced).chain(deleted).collect();

    let at_destination = |remarks: Remarks| remarks.first.into_iter().map(|cause| to.error(cause));
    let at_source =
        export.problems.first.into_iter().map(|cause| Error::remote(cause, locations(sources)));
    let report = TransferReport {
        destination,
        counts: import.counts,
        filtered: export.filtered,
        failed,
        problems: at_source.chain(at_destination(import.problems)).collect(),
        notes: at_destination(import.notes).collect(),
        steps: steps.clone(),
        renamed,
    };
    Round { is_whole: failed == 0, ..Round::new(steps, import.outcome.applied, report) }
}
