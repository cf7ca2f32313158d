//! The end of a transfer that reads, and that removes the source of a move.

use std::fs::File;

use longreach_protocol::ops::{
    Demand, Digest, EntryId, Export, ExportReply, Offer, Outcome, Piece, Removal, Verb, Want,
};
use longreach_protocol::{Cancellation, Code, Effect, Error, Kind, Metadata, Result};
use nix::fcntl::OFlag;

use super::content::{BLOCK, BlockReader, extent};
use super::manifest::{Manifest, OfferedTree};
use super::source::{SourceTree, Sources};
use crate::channel::{Batcher, Inlet, Outlet};
use crate::dispatch::Context;
use crate::fs::{self, Cursor};
use crate::platform;
use crate::policy::{self, Permit};

/// This many names of any length still leave room in the reply.
const MAX_NAMES: usize = 1000;

type Pieces<'a> = Batcher<'a, Piece, Offer>;

pub(super) struct Exporter<'a> {
    verb: Verb,
    pub(super) sources: Sources,
    removals: Vec<Removal>,
    /// `None` while only planning.
    pub(super) permit: Option<Permit>,
    cancellation: &'a Cancellation,
    /// Change times from this second on prove nothing.
    recent: i64,
    /// Files of a move whose metadata cannot vouch for them, and what was sent of each.
    doubtful: Vec<(EntryId, Digest)>,
    /// How many files have been sent whole.
    sent: usize,
    cursor: Option<(u32, Cursor)>,
}

impl<'a> Exporter<'a> {
    pub(super) fn prepare(context: Context<'a>, export: &Export) -> Result<Self> {
        let recent = fs::recent_seconds();
        let sources = Sources::gather(context, export)?;
        let doomed = sources.trees.iter().filter_map(|source| source.doomed.as_ref());
        let removals: Vec<_> = doomed.map(|doomed| doomed.removal.clone()).collect();
        Ok(Self {
            verb: export.verb,
            permit: policy::authorize(&removals, &export.consent)?,
            sources,
            removals,
            cancellation: context.cancellation,
            recent,
            doubtful: Vec::new(),
            sent: 0,
            cursor: None,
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
        Manifest {
            trees: trees.collect(),
            machine: platform::machine(),
            expanded: self.sources.expanded,
            rehearsal: self.permit.is_none(),
        }
    }

    pub(super) fn serve(
        mut self,
        mut demands: impl Inlet<Demand>,
        offers: &dyn Outlet<Offer>,
    ) -> Result<ExportReply> {
        let mut pieces = Batcher::new(offers, Offer::Content);
        let stored = loop {
            let wants = match demands.recv()? {
                Demand::Wants(wants) => wants,
                Demand::Finish { stored } => break stored,
            };
            for want in wants {
                let Err(error) = self.answer(&want, &mut pieces) else { continue };
                if matches!(error.code, Code::Cancelled | Code::Protocol) {
                    return Err(error);
                }
                let error = error.at(self.path(want.file));
                pieces.push(Piece::Failed, 1)?;
                if self.verb == Verb::Copy {
                    self.sources.problems.push(error);
                    continue;
                }
                // The importer gives up when it sees the failure, and first clears up after itself.
                pieces.flush()?;
                while demands.recv().is_ok() {}
                return Err(error);
            }
            pieces.flush()?;
        };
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

    fn path(&self, file: EntryId) -> std::path::PathBuf {
        let source = &self.sources.trees[file.tree as usize];
        source.tree.path(&source.anchor.path, file.index as usize)
    }

    /// Opens a file of the manifest. Nothing else can be asked for.
    fn open(&mut self, id: EntryId) -> Result<(File, Metadata)> {
        let index = id.index as usize;
        let source = self.sources.trees.get(id.tree as usize);
        let entry = source.and_then(|source| source.tree.entries().get(index));
        let Some((source, entry)) =
            source.zip(entry.filter(|entry| entry.metadata.kind == Kind::File))
        else {
            return Err(Error::protocol("a request for something that was not offered"));
        };
        let cursor = match &mut self.cursor {
            Some((tree, cursor)) if *tree == id.tree => cursor,
            other => &mut other.insert((id.tree, Cursor::new(source.anchor.open_parent()?))).1,
        };
        let opened =
            cursor.scanned(&source.tree, source.tree.parent(index)).and_then(|directory| {
                let file = fs::open(directory, entry.name.as_path(), OFlag::O_RDONLY)?;
                fs::metadata(&file).map(|metadata| (file, metadata))
            });
        let (file, now) = opened.map_err(|error| Error::io("read it", error))?;
        if now.kind != Kind::File
            || (self.verb == Verb::Move && !is_same_state(&entry.metadata, &now))
        {
            return Err(changed());
        }
        Ok((file, now))
    }

    fn answer(&mut self, want: &Want, pieces: &mut Pieces) -> Result<()> {
        let (file, metadata) = self.open(want.file)?;
        let (end, cancellation) = (extent(&metadata), self.cancellation);
        let from_start = || BlockReader::new(&file, &metadata, cancellation);
        if let Some(existing) = want.existing
            && from_start().digest_to(end)? == existing
        {
            return pieces.push(Piece::Same, 1);
        }
        if !want.fetch {
            return pieces.push(Piece::Differs, 1);
        }

        let mut reader = from_start();
        if let Some((length, prefix)) = want.prefix
            && (length == metadata.size || (length < metadata.size && length % BLOCK == 0))
            && reader.digest_to(length)? != prefix
        {
            reader = from_start();
        }
        pieces.push(Piece::Begin { metadata, kept: reader.offset }, 64)?;
        while let Some((offset, bytes)) = reader.next(end)? {
            let weight = bytes.len();
            pieces.push(Piece::Block { offset, bytes: bytes.into() }, weight)?;
        }
        let (size, digest) = (reader.offset, reader.hasher.digest(reader.offset));

        // If the file was written to meanwhile, what was read may be a mix that never existed. A
        // second reading tells that from a log that has only grown.
        let after = fs::metadata(&file).map_err(|error| Error::io("read it", error))?;
        if !is_same_state(&metadata, &after) && from_start().digest_to(size)? != digest {
            return Err(changed());
        }
        if self.verb == Verb::Move
            && (metadata.hard_linked || metadata.changed.seconds >= self.recent)
        {
            self.doubtful.push((want.file, digest));
        }
        self.sent += 1;
        pieces.push(Piece::End { size, digest }, 48)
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
        if owed.filter(|entry| entry.metadata.kind == Kind::File).count() != self.sent {
            return Err(Error::protocol(
                "word that it has stored files that it never asked for; the source stays",
            ));
        }
        for (id, digest) in std::mem::take(&mut self.doubtful) {
            let now = self.open(id).and_then(|(file, metadata)| {
                BlockReader::new(&file, &metadata, self.cancellation).digest_to(extent(&metadata))
            });
            self.cancellation.check().map_err(stays)?;
            if now != Ok(digest) {
                return Err(stays(changed().at(self.path(id))));
            }
        }
        let permit =
            self.permit.as_ref().ok_or_else(|| Error::protocol("a commit to a mere plan"))?;
        let all = || self.sources.trees.iter().flat_map(|source| &source.doomed);
        all().try_for_each(|doomed| doomed.check_unchanged(self.cancellation)).map_err(stays)?;

        let mut asides = Vec::new();
        for doomed in all() {
            match doomed.set_aside(permit, self.cancellation) {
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

fn changed() -> Error {
    Error::new(Code::Stale, "it changed during the transfer")
}

fn is_same_state(before: &Metadata, after: &Metadata) -> bool {
    // Removing another name of the file moves its change time.
    let state = |of: &Metadata| {
        (of.identity, of.size, of.modified, (!before.hard_linked).then_some(of.changed))
    };
    state(before) == state(after)
}
