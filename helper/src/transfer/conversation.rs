//! How the importer asks, and gets its answers.

use std::collections::HashMap;
use std::mem::DropGuard;

use longreach_protocol::ops::{ContentWant, EntryId, ImportOutput, Offer, Piece, Want};
use longreach_protocol::{Cancellation, Error, Result};

use crate::channel::{Batcher, Inlet, Outlet, join};

pub(super) fn out_of_order() -> Error {
    Error::protocol("content out of order")
}

/// The exporter's answers, one piece at a time.
pub(super) struct Answers<'a> {
    /// `None` once they can only come from an enclosure.
    offers: Option<Box<dyn Inlet<Offer> + 'a>>,
    pieces: std::vec::IntoIter<Piece>,
}

impl Answers<'_> {
    pub(super) fn next(&mut self) -> Result<Piece> {
        loop {
            if let Some(piece) = self.pieces.next() {
                return Ok(piece);
            }
            let offer = self.offers.as_mut().ok_or_else(out_of_order)?.recv()?;
            let Offer::Answers(pieces) = offer else { return Err(out_of_order()) };
            self.pieces = pieces.into_iter();
        }
    }
}

/// The content that came with the manifest, which stands in for the exporter.
pub(super) struct Enclosure(HashMap<EntryId, Vec<Piece>>);

impl Enclosure {
    pub(super) fn new(pieces: Vec<Piece>, files: impl Iterator<Item = EntryId>) -> Self {
        let mut pieces = pieces.into_iter().peekable();
        let answers = std::iter::from_fn(|| {
            let is_early = |piece: &Piece| !matches!(piece, Piece::End { .. });
            let mut answer: Vec<_> = std::iter::from_fn(|| pieces.next_if(is_early)).collect();
            answer.push(pieces.next()?);
            Some(answer)
        });
        Self(files.zip(answers).collect())
    }

    fn answer(&mut self, want: Want) -> Result<Vec<Piece>> {
        let Want::Content(ContentWant { file, existing, fetch, .. }) = want else {
            return Err(out_of_order());
        };
        let pieces = self.0.remove(&file).ok_or_else(out_of_order)?;
        Ok(match pieces.last() {
            Some(Piece::End { digest, .. }) if existing == Some(*digest) => vec![Piece::Same],
            _ if fetch => pieces,
            _ => vec![Piece::Differs],
        })
    }
}

pub(super) struct Conversation<'a> {
    /// Gone after a failure, which wakes an exporter in this process.
    answers: Option<Answers<'a>>,
    enclosure: Option<Enclosure>,
    pub(super) output: &'a dyn Outlet<ImportOutput>,
    cancellation: &'a Cancellation,
}

impl<'a> Conversation<'a> {
    pub(super) fn new(
        offers: impl Inlet<Offer> + 'a,
        enclosure: Option<Enclosure>,
        output: &'a dyn Outlet<ImportOutput>,
        cancellation: &'a Cancellation,
    ) -> Self {
        let offers = enclosure.is_none().then(|| Box::new(offers) as _);
        let answers = Some(Answers { offers, pieces: Vec::new().into_iter() });
        Self { answers, enclosure, output, cancellation }
    }

    /// Sends each batch of `wants` from another thread, while `consume` takes their answers.
    pub(super) fn exchange(
        &mut self,
        mut wants: impl Iterator<Item = Vec<Want>> + Send,
        consume: impl FnOnce(&mut Answers) -> Result<()>,
    ) -> Result<()> {
        let mut answers = self.answers.take().expect("no exchange follows a failed one");
        if let Some(enclosure) = &mut self.enclosure {
            let pieces = wants.flatten().map(|want| enclosure.answer(want));
            let pieces: Vec<_> =
                pieces.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
            answers.pieces = pieces.into_iter();
            return consume(self.answers.insert(answers));
        }
        let (output, cancellation) = (self.output, self.cancellation);
        let ask = move || {
            let mut batcher = Batcher::new(output, ImportOutput::Wants);
            wants.try_for_each(|batch| {
                cancellation.check()?;
                for want in batch {
                    let weight = want.weight();
                    batcher.push(want, weight)?;
                }
                batcher.flush()
            })
        };
        std::thread::scope(|scope| {
            let asking = scope.spawn(ask);
            // Whatever ends the consumer, a panic included, must wake a blocked asker.
            let (stop, mut answers) = (DropGuard::new(cancellation, Cancellation::cancel), answers);
            consume(&mut answers)?;
            DropGuard::dismiss(stop);
            self.answers = Some(answers);
            join(asking)
        })
    }
}
