//! A move within one mount.

use std::os::fd::AsFd;

use longreach_protocol::ops::{Destination, Placement};
use longreach_protocol::{Cancellation, Code, Result};

use super::batch::take_place;
use super::exporter::Exporter;
use super::importer::{Importer, count};
use super::staging::write_failed;
use crate::fs::Anchor;
use crate::policy::{self, Doomed};
use crate::{fs, platform};

/// Renames every source that can be, takes it off both ends' lists, and says how many there were.
pub(super) fn rename_all(exporter: &mut Exporter, importer: &mut Importer) -> Result<usize> {
    let mut crossing = Vec::new();
    for source in &exporter.sources.trees {
        let crosses = platform::crosses_mount(
            source.anchor.open_parent()?.as_fd(),
            importer.survey.nearest.as_fd(),
        );
        if crosses {
            source.check_transferable()
        } else {
            source.doomed.iter().try_for_each(Doomed::check_renamable)
        }?;
        crossing.push(crosses);
    }
    let (Some(source_permit), Some(permit)) = (&exporter.permit, &importer.permit) else {
        return Ok(0);
    };
    let container = importer.survey.create_container()?;
    let tally = &mut importer.tally;

    let mut renamed = 0;
    let trees = exporter.sources.trees.iter_mut().zip(&mut importer.survey.trees);
    for ((source, placed), _) in trees.zip(crossing).filter(|(_, crosses)| !crosses) {
        let doomed = source.doomed.as_ref().expect("a move's sources are doomed");
        let result = doomed.move_by(source_permit, |anchor| {
            let parent = anchor.open_parent()?;
            match take_place(
                placed,
                0,
                (&parent, &anchor.name),
                &container,
                permit,
                importer.context.cancellation,
            ) {
                // An overlay cannot rename a directory of its lower layer.
                Err(error) if error.code == Code::CrossDevice => return Ok(false),
                Err(error) if error.path.is_none() => return Err(error.at(&anchor.path)),
                result => result?,
            }
            [&container, &parent]
                .into_iter()
                .try_for_each(fs::sync_directory)
                .map_err(|error| write_failed(error).at(&placed.path).after_changes(true))?;
            Ok(true)
        });
        if result? {
            for (entry, slot) in placed.tree.entries().iter().zip(std::mem::take(&mut placed.slots))
            {
                tally.counts += count(entry, slot.action);
            }
            (source.doomed, tally.changed) = (None, true);
            renamed += 1;
        }
    }
    exporter.check_transferable()?;
    Ok(renamed)
}

/// A move that was killed after its rename has no source any more, and may not have removed all
/// that it replaced.
pub(super) fn clear_replaced(destination: &Destination, cancellation: &Cancellation) {
    let path = destination.path.as_path();
    for name in &destination.names {
        let root = if destination.placement == Placement::Exact {
            path.into()
        } else {
            path.join(name.as_path())
        };
        // Whatever goes wrong here, the missing source is what the user is told of.
        Anchor::resolve(&root).and_then(|root| policy::recover(&root, cancellation)).ok();
    }
}
