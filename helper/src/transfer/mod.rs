//! Both ends of a copy or move. The protocol crate describes what they say to each other.

mod batch;
mod content;
mod conversation;
mod delta;
mod digests;
mod exporter;
mod glob;
mod importer;
mod manifest;
mod mirror;
mod rehearsal;
mod rename;
mod sender;
mod source;
mod staging;
mod survey;
mod wants;
mod writer;

use std::sync::mpsc;

use longreach_protocol::ops::{
    Demand, Export, ExportReply, Import, ImportOutput, ImportReply, Transfer, TransferEvent,
    TransferReply, Verb,
};
use longreach_protocol::{Code, Error, Operation, Result};

use crate::channel::{Outlet, Queue, join};
use crate::dispatch::{Context, Handle, Stream};
pub(crate) use digests::Digests;
use exporter::Exporter;
use importer::Importer;
use manifest::Manifest;

impl Handle for Export {
    fn handle(self, context: Context, mut stream: Stream<Self>) -> Result<ExportReply> {
        stream.output.get_mut().expect_relay();
        let mut exporter = Exporter::prepare(context, &self)?;
        exporter.check_transferable()?;
        let mut manifest = exporter.manifest();
        manifest.summary.enclosure =
            self.may_enclose.then(|| exporter.enclose(&manifest)).flatten();
        // A move has yet to hear that its source can go.
        let is_done = manifest.summary.enclosure.is_some() && self.verb == Verb::Copy;
        manifest.send(&stream.output)?;
        if is_done { exporter.finish(false) } else { exporter.serve(stream.input, &stream.output) }
    }
}

impl Handle for Import {
    fn handle(self, context: Context, mut stream: Stream<Self>) -> Result<ImportReply> {
        let manifest = Manifest::receive(&mut stream.input)?;
        if manifest.summary.enclosure.is_none() {
            stream.output.get_mut().report_rate(u64::MAX);
        }
        Importer::prepare(context, &self, manifest)?.run(stream.input, &stream.output)
    }
}

/// What the controller does between two machines: wants go to the exporter, events to the user.
struct Switch<'a> {
    demands: mpsc::SyncSender<Demand>,
    events: &'a dyn Outlet<TransferEvent>,
}

impl Outlet<ImportOutput> for Switch<'_> {
    fn send(&self, message: ImportOutput) -> Result<()> {
        match message {
            ImportOutput::Wants(wants) => Outlet::send(&self.demands, Demand::Wants(wants)),
            ImportOutput::Event(event) => self.events.send(event),
        }
    }
}

/// Messages that may wait between the two ends.
const QUEUE: usize = 16;

impl Handle for Transfer {
    fn handle(self, context: Context, stream: Stream<Self>) -> Result<TransferReply> {
        let mut exporter = Exporter::prepare(context, &self.export).inspect_err(|error| {
            if error.code == Code::NotFound && self.export.mutates() {
                rename::clear_replaced(&self.import.destination, context.cancellation);
            }
        })?;
        let mut importer = Importer::prepare(context, &self.import, exporter.manifest())?;
        let renamed = match self.export.verb {
            Verb::Copy => exporter.check_transferable().map(|()| 0),
            Verb::Move => rename::rename_all(&mut exporter, &mut importer),
        };
        let renamed = renamed.map_err(|error| importer.abandon(error))?;
        let all_renamed = renamed > 0 && renamed == importer.survey.trees.len();

        let (offers, offer_inlet) = mpsc::sync_channel(QUEUE);
        let (demands, demand_inlet) = mpsc::sync_channel(QUEUE);
        let (export, import) = std::thread::scope(|scope| {
            let exporting = scope
                .spawn(move || exporter.serve(Queue(demand_inlet, context.cancellation), &offers));
            let switch = Switch { demands, events: &stream.output };
            let import = importer.run(Queue(offer_inlet, context.cancellation), &switch);
            if let Ok(reply) = &import {
                // An exporter that has failed says so itself.
                switch.demands.send(Demand::Finish { stored: reply.outcome.applied }).ok();
            }
            drop(switch);
            (join(exporting), import)
        });
        TransferReply::combine(export, import)
            .map(|reply| TransferReply { renamed: all_renamed, ..reply })
            .map_err(|(_, error): (_, Error)| error.after_changes(renamed > 0))
    }
}
