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
mod screen;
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
use longreach_protocol::{ByteString, Code, Error, Operation, Result};

use crate::channel::{Outlet, Queue, join, with_courier};
use crate::dispatch::{Context, Handle, Stream};
pub(crate) use digests::Digests;
use digests::remembering;
use exporter::Exporter;
use importer::Importer;
use manifest::Manifest;

impl Handle for Export {
    fn handle(self, context: Context, stream: Stream<Self>) -> Result<ExportReply> {
        remembering(context, source_paths(&self), |context| export(&self, context, stream))
    }
}

impl Handle for Import {
    fn handle(self, context: Context, stream: Stream<Self>) -> Result<ImportReply> {
        remembering(context, destination_paths(&self), |context| import(&self, context, stream))
    }
}

impl Handle for Transfer {
    fn handle(self, context: Context, stream: Stream<Self>) -> Result<TransferReply> {
        let paths = source_paths(&self.export).chain(destination_paths(&self.import));
        remembering(context, paths, |context| transfer(&self, context, stream))
    }
}

fn source_paths(export: &Export) -> impl Iterator<Item = &ByteString> {
    export.source.paths.iter().map(|source| &source.path)
}

fn destination_paths(import: &Import) -> impl Iterator<Item = &ByteString> {
    std::iter::once(&import.destination.path).chain(&import.destination.names)
}

fn export(request: &Export, context: Context, mut stream: Stream<Export>) -> Result<ExportReply> {
    stream.output.get_mut().expect_relay();
    let mut exporter = Exporter::prepare(context, request)?;
    exporter.check_transferable()?;
    let mut manifest = exporter.manifest();
    manifest.summary.enclosure = (!request.screens).then(|| exporter.enclose(&manifest)).flatten();
    // A move has yet to hear that its source can go.
    let is_done = manifest.summary.enclosure.is_some() && request.verb == Verb::Copy;
    manifest.send(&stream.output)?;
    if is_done {
        return exporter.finish(false);
    }
    with_courier(&stream.output, context.cancellation, |offers| {
        exporter.serve(stream.input, offers)
    })
}

fn import(request: &Import, context: Context, mut stream: Stream<Import>) -> Result<ImportReply> {
    let manifest = Manifest::receive(&mut stream.input)?;
    if manifest.summary.enclosure.is_none() {
        stream.output.get_mut().report_rate(u64::MAX);
    }
    Importer::prepare(context, request, manifest)?.run(stream.input, &stream.output)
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

fn transfer(
    request: &Transfer,
    context: Context,
    stream: Stream<Transfer>,
) -> Result<TransferReply> {
    let mut exporter = Exporter::prepare(context, &request.export).inspect_err(|error| {
        if error.code == Code::NotFound && request.export.mutates() {
            rename::clear_replaced(&request.import.destination, context.cancellation);
        }
    })?;
    let mut importer = Importer::prepare(context, &request.import, exporter.manifest())?;
    let renamed = match request.export.verb {
        Verb::Copy => exporter.check_transferable().map(|()| 0),
        Verb::Move => rename::rename_all(&mut exporter, &mut importer),
    };
    let renamed = renamed.map_err(|error| importer.abandon(error))?;
    let all_renamed = renamed > 0 && renamed == importer.survey.trees.len();

    let (offers, offer_inlet) = mpsc::sync_channel(QUEUE);
    let (demands, demand_inlet) = mpsc::sync_channel(QUEUE);
    let (export, import) = std::thread::scope(|scope| {
        let exporting =
            scope.spawn(move || exporter.serve(Queue(demand_inlet, context.cancellation), &offers));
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
