//! Counts and lists what a transfer would write.

use longreach_protocol::ops::{
    ImportOutput, Piece, PlannedChange, PlannedEntry, TransferEvent, Verb,
};
use longreach_protocol::{ByteString, Result};

use super::conversation::{Conversation, out_of_order};
use super::importer::{Tally, count};
use super::survey::{Action, Survey};
use super::wants::{Asker, Pass};
use crate::channel::Batcher;

pub(super) fn count_changes(
    verb: Verb,
    survey: &Survey,
    asker: &Asker,
    conversation: &mut Conversation,
    tally: &mut Tally,
) -> Result<()> {
    let mut changing = Vec::new();
    conversation.exchange(asker.wants(Pass::Compare), |answers| {
        for placed in &survey.trees {
            for (index, (entry, slot)) in
                placed.tree.entries().iter().zip(&placed.slots).enumerate()
            {
                let compared = Pass::Compare.covers(entry, *slot);
                let action = match compared.then(|| answers.next()).transpose()? {
                    None if Pass::Guarded.covers(entry, *slot) => continue,
                    Some(Piece::Failed) => {
                        tally.source_failed = true;
                        continue;
                    }
                    Some(Piece::Same) => Action::Keep,
                    Some(Piece::Differs) | None => slot.action,
                    Some(_) => return Err(out_of_order()),
                };
                tally.counts += count(entry, action);
                let change = match action {
                    Action::Keep => slot.outdated.then_some(PlannedChange::Update),
                    Action::Replace | Action::Compare => Some(PlannedChange::Replace),
                    Action::Create | Action::Fill => Some(PlannedChange::Create),
                };
                tally.counts.updated += u64::from(change == Some(PlannedChange::Update));
                changing.extend(
                    change.filter(|_| verb == Verb::Copy).map(|change| (placed, index, change)),
                );
            }
        }
        Ok(())
    })?;
    // Not sent during the exchange, where waiting behind the wants would stall their answers.
    let mut planned = Batcher::new(conversation.output, |entries| {
        ImportOutput::Event(TransferEvent::Planned(entries))
    });
    for (placed, index, change) in changing {
        let (path, kind) =
            (ByteString::from(placed.path_of(index)), placed.tree.entries()[index].metadata.kind);
        let weight = path.len() + 8;
        planned.push(PlannedEntry { path, kind, change }, weight)?;
    }
    planned.flush()
}
