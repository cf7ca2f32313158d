//! Connects the two ends of a transfer.

use longreach_protocol::ops::{
    Demand, End, Export, Import, ImportOutput, Offer, Transfer, TransferEvent, TransferReply,
};
use longreach_protocol::{Call, Effect, Error, Operation, Result};

use crate::Client;
use crate::site::Site;

/// Both ends are on one connection, so its helper runs them by itself.
pub(super) async fn within(
    client: &Client,
    site: &Site,
    export: Export,
    import: Import,
    mut observe: impl FnMut(TransferEvent) -> Result<()>,
) -> Result<TransferReply> {
    let unanswered = if import.mutates() { Effect::Unknown } else { Effect::NotApplied };
    let mut call = site.send(Transfer { export, import }).await?;
    let unknown = |error: Error| error.with_effect(unanswered);
    while let Some(event) = call.output.recv().await.map_err(unknown)? {
        observe(event).map_err(unknown)?;
    }
    client.wait_and_settle(site, &mut call.reply).await.map_err(|(cause, _)| cause)
}

/// Passes content one way, still compressed, and wants the other way.
pub(super) async fn between(
    client: &Client,
    from: &Site,
    export: Export,
    to: &Site,
    import: Import,
    mut observe: impl FnMut(TransferEvent) -> Result<()>,
) -> Result<TransferReply, (End, Error)> {
    let may_write = import.mutates();
    let Call { input: mut demands, output: mut offers, reply: mut exported } =
        from.send(export).await.map_err(|error| (End::Source, error))?;
    let Call { input: mut to_importer, output: mut from_importer, reply: mut imported } =
        to.send(import).await.map_err(|error| (End::Destination, error))?;
    let (cancel_export, cancel_import) = (exported.canceller(), imported.canceller());

    let forward = async {
        if offers.relay(&mut to_importer).await.is_err() {
            cancel_export();
        }
        let reply = exported.wait().await;
        match reply {
            // The importer may still be writing what was enclosed, but must wait for nothing more.
            Ok(_) => drop(to_importer.send(&Offer::Closed).await),
            Err(_) => cancel_import(),
        }
        reply
    };
    let backward = async {
        let unanswered = if may_write { Effect::Unknown } else { Effect::NotApplied };
        let mut has_asked = false;
        let reply = loop {
            let passed_on = match from_importer.recv().await {
                Ok(Some(ImportOutput::Wants(wants))) => {
                    if !std::mem::replace(&mut has_asked, true) {
                        demands.report_rate(from_importer.rate());
                    }
                    // If the exporter has ended, `forward` finds out why.
                    demands.send(&Demand::Wants(wants)).await.ok();
                    Ok(())
                }
                Ok(Some(ImportOutput::Event(event))) => observe(event),
                Ok(None) => break imported.wait().await,
                Err(error) => Err(error),
            };
            if let Err(error) = passed_on {
                cancel_import();
                break Err(error.with_effect(unanswered));
            }
        };
        match &reply {
            Ok(reply) => {
                let stored = may_write && reply.outcome.applied && reply.problems.count == 0;
                demands.send(&Demand::Finish { stored }).await.ok();
            }
            Err(_) => cancel_export(),
        }
        reply
    };
    let (export_result, import_result) = tokio::join!(forward, backward);
    // The source is only touched after the destination has ended well.
    let (exported, imported) = match (export_result, import_result) {
        (Err(cause), Ok(reply)) => (Err(client.settle(from, &exported, cause).await.0), Ok(reply)),
        (export_result, Err(cause)) => {
            (export_result, Err(client.settle(to, &imported, cause).await.0))
        }
        both => both,
    };
    TransferReply::combine(exported, imported)
}
