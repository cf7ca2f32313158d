//! The end of a transfer that reads, and that removes the source of a move.

use longreach_protocol::ops::{
    ContentWant, Demand, Digest, EntryId, Export, ExportReply, Offer, Outcome, Piece, Removal,
    Summary, Verb, Want,
};
use longreach_protocol::{CHUNK, Code, Effect, Error, Kind, Result};

use super::manifest::{Manifest, OfferedTree};
use super::screen::Screen;
use super::sender::{Sender, Sent, changed, not_offered};
use super::source::{SourceTree, Sources};
use crate::channel::{Batcher, Inlet, Outlet};
use crate::dispatch::Context;
use crate::policy::{self, Permit};
use crate::{fs, parallel, platform};

/// This many names of any length still leave room in the reply.
const MAX_NAMES: usize = 1000;

/// So much content goes with the manifest, unasked. On most links it takes less than a round trip.
const ENCLOSED_BYTES: usize = CHUNK;
const ENCLOSED_ENTRIES: usize = 256;

pub(super) struct Exporter<'a> {
    verb: Verb,
    pub(super) sources: Sources,
    removals: Vec<Removal>,
    /// `None` while only planning.
    pub(super) permit: Option<Permit>,
    context: Context<'a>,
    ledger: Ledger,
    screens: bool,
}

/// What a move has to know of the files that it has sent.
#[derive(Clone)]
struct Ledger {
    /// Change times from this second on prove nothing.
    recent: i64,
    count: usize,
    /// Those whose metadata cannot vouch for them.
    doubtful: Vec<(EntryId, Digest)>,
}

impl Ledger {
    fn note(&mut self, verb: Verb, file: EntryId, sent: Option<Sent>) {
        let Some(Sent { metadata, digest }) = sent.filter(|_| verb == Verb::Move) else { return };
        self.count += 1;
        if metadata.hard_linked || metadata.changed.seconds >= self.recent {
            self.doubtful.push((file, digest));
        }
    }
}

impl<'a> Exporter<'a> {
    pub(super) fn prepare(context: Context<'a>, export: &Export) -> Result<Self> {
        let ledger = Ledger { recent: fs::recent_seconds(), count: 0, doubtful: Vec::new() };
        let sources = Sources::gather(context, export)?;
        let doomed = sources.trees.iter().filter_map(|source| source.doomed.as_ref());
        let mut removals: Vec<_> = doomed.map(|doomed| doomed.removal.clone()).collect();
        for source in sources.trees.iter().filter(|_| context.bounds.is_wary) {
            removals.extend(policy::wary::secrets(&source.anchor, &source.tree));
        }
        let permit = policy::authorize(&removals, &export.consent)?;
        Ok(Self {
            verb: export.verb,
            permit,
            sources,
            removals,
            context,
            ledger,
            screens: export.screens,
        })
    }

    /// Checks the sources whose content is to be sent, which leaves out those already renamed.
    pub(super) fn check_transferable(&self) -> Result<()> {
        let is_due = |source: &&SourceTree| self.verb == Verb::Copy || source.doomed.is_some();
        self.sources.trees.iter().filter(is_due).try_for_each(SourceTree::check_transferable)
    }

    pub(super) fn manifest(&self) -> Manifest {
        let trees = self.sources.trees.iter().map(|source| OfferedTree {
            name: source.name.clone(),
            ancestors: source.anchor.ancestors(),
            tree: source.tree.clone(),
        });
        let summary = Summary {
            machine: platform::machine(),
            expanded: self.sources.expanded,
            rehearsal: self.permit.is_none(),
            has_problems: self.sources.problems.count > 0,
            enclosure: None,
        };
        Manifest { trees: trees.collect(), summary, is_from_afar: false }
    }

    /// The content of all files of `manifest`, if that is little and can be read.
    pub(super) fn enclose(&mut self, manifest: &Manifest) -> Option<Vec<Piece>> {
        let trees = || manifest.trees.iter().map(|offered| &offered.tree);
        if self.permit.is_none()
            || trees().map(|tree| tree.entries().len()).sum::<usize>() > ENCLOSED_ENTRIES
            || trees().map(|tree| tree.bytes()).fold(0, u64::saturating_add) > ENCLOSED_BYTES as u64
        {
            return None;
        }
        let mut sender = Sender::new(self.verb, &self.sources.trees, self.context.cancellation);
        // Kernel files, and those that have grown, are larger than they said.
        let (mut pieces, mut room, mut ledger) =
            (Vec::new(), 2 * ENCLOSED_BYTES, self.ledger.clone());
        for file in manifest.files() {
            let sent = sender.send(&ContentWant::all(file), |piece| {
                room = room.checked_sub(piece.weight()).ok_or_else(changed)?;
                pieces.push(piece);
                Ok(())
            });
            ledger.note(self.verb, file, sent.ok()?);
        }
        self.ledger = ledger;
        Some(pieces)
    }

    /// Answers wants until the importer has ended.
    pub(super) fn serve(
        mut self,
        mut demands: impl Inlet<Demand>,
        offers: &dyn Outlet<Offer>,
    ) -> Result<ExportReply> {
        let (verb, Context { digests, cancellation, .. }) = (self.verb, self.context);
        let Sources { trees, problems, .. } = &mut self.sources;
        let new_sender = || Sender::new(verb, trees, cancellation);
        let (mut sender, mut screen) = (new_sender(), self.screens.then(Screen::default));
        let mut pieces = Batcher::new(offers, Offer::Answers);
        let stored = loop {
            let wants = match demands.recv()? {
                Demand::Wants(wants) => wants,
                Demand::Finish { stored } => break stored,
            };
            let is_same = |sender: &mut Sender, want: &Want| match (verb, want) {
                (Verb::Copy, Want::Content(want)) => sender.is_same(want, digests),
                _ => false,
            };
            let sameness =
                parallel::map(&wants, comparing_threads(trees, &wants), new_sender, is_same);
            for (want, is_same) in wants.into_iter().zip(sameness) {
                let mut push = |piece: Piece| {
                    let weight = piece.weight();
                    pieces.push(piece, weight)
                };
                let piece = match want {
                    _ if is_same => Piece::Same,
                    Want::Outline(file, cut) => sender.outline(file, cut),
                    Want::Ignored { tree, relative, kind } => {
                        cancellation.check()?;
                        let screen = screen.as_mut().ok_or_else(not_offered)?;
                        Piece::Ignored(screen.covers(trees, tree, relative.as_path(), kind)?)
                    }
                    Want::Content(want) => match sender.send(&want, &mut push) {
                        Ok(sent) => {
                            self.ledger.note(verb, want.file, sent);
                            continue;
                        }
                        Err(error) if matches!(error.code, Code::Cancelled | Code::Protocol) => {
                            return Err(error);
                        }
                        Err(error) if verb == Verb::Copy => {
                            problems.push(error.at(sender.path(want.file)));
                            Piece::Failed
                        }
                        // The importer gives up when it sees the failure, and first clears up after itself.
                        Err(error) => {
                            push(Piece::Failed)?;
                            pieces.flush()?;
                            while demands.recv().is_ok() {}
                            return Err(error.at(sender.path(want.file)));
                        }
                    },
                };
                push(piece)?;
            }
            pieces.flush()?;
        };
        self.finish(stored)
    }

    pub(super) fn finish(mut self, stored: bool) -> Result<ExportReply> {
        if stored && self.verb == Verb::Move {
            self.remove_sources()?;
        }
        let Sources { trees, filtered, problems, .. } = self.sources;
        let names = (trees.len() <= MAX_NAMES)
            .then(|| trees.into_iter().map(|source| source.name).collect());
        Ok(ExportReply {
            outcome: Outcome { removals: self.removals, applied: stored },
            names,
            filtered,
            problems,
        })
    }

    /// Removes every source, or none if any has changed.
    fn remove_sources(&mut self) -> Result<()> {
        let stays = |error: Error| {
            let message = format!("{error}; the destination is complete, and the source stays");
            let hint = Some("run the move again once nothing writes to the source".into());
            Error { message, hint, ..error }.with_effect(Effect::Partial)
        };
        let owed = self
            .sources
            .trees
            .iter()
            .filter(|source| source.doomed.is_some())
            .flat_map(|source| source.tree.entries());
        if owed.filter(|entry| entry.metadata.kind == Kind::File).count() != self.ledger.count {
            return Err(Error::protocol(
                "word that it has stored files that it never asked for; the source stays",
            ));
        }
        let cancellation = self.context.cancellation;
        let mut sender = Sender::new(self.verb, &self.sources.trees, cancellation);
        for (id, digest) in std::mem::take(&mut self.ledger.doubtful) {
            let now = sender.digest(id);
            cancellation.check().map_err(stays)?;
            if now != Ok(digest) {
                return Err(stays(changed().at(sender.path(id))));
            }
        }
        let permit =
            self.permit.as_ref().ok_or_else(|| Error::protocol("a commit to a mere plan"))?;
        let all = || self.sources.trees.iter().flat_map(|source| &source.doomed);
        all().try_for_each(|doomed| doomed.check_unchanged(cancellation)).map_err(stays)?;

        let mut asides = Vec::new();
        for doomed in all() {
            match doomed.set_aside(permit, cancellation) {
                Ok(aside) => asides.push(aside),
                Err(error) => {
                    return Err(asides
                        .into_iter()
                        .fold(stays(error), |error, aside| aside.restore(error)));
                }
            }
        }
        policy::remove_all(asides).map_err(|error| {
            error
                .with_effect(Effect::Applied)
                .hint("the move is done; look at what is left of the old copy, and delete it")
        })
    }
}

fn comparing_threads(trees: &[SourceTree], wants: &[Want]) -> usize {
    let sizes = wants.iter().filter_map(|want| match want {
        Want::Content(ContentWant { file, existing: Some(_), .. }) => Some(
            trees.get(file.tree as usize)?.tree.entries().get(file.index as usize)?.metadata.size,
        ),
        _ => None,
    });
    parallel::for_files(sizes.clone().count(), sizes.fold(0, u64::saturating_add))
}
