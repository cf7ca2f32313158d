//! `changes`.

use longreach_protocol::ops::{Changes, Hunk, HunkOutput};
use longreach_protocol::{Code, Result};

use super::file::{self, File};
use super::index_file::IndexFile;
use super::scope::Scope;
use super::sides::Found;
use super::status::Candidate;
use crate::channel::{Batcher, Outlet};
use crate::dispatch::{Context, Handle, Stream};

impl Handle for Changes {
    fn handle(self, context: Context, stream: Stream<Self>) -> Result<()> {
        let mut scope = Scope::resolve(self.path.as_path())?;
        let status = scope.status(&IndexFile::read(&scope.repository)?, context.cancellation)?;
        let mut output = HunkSender::new(&stream.output);
        status.unreadable.into_iter().try_for_each(|note| output.send(HunkOutput::Note(note)))?;
        for (path, candidate) in status.candidates {
            context.cancellation.check()?;
            match load(&scope, &path, candidate) {
                Ok((hunks, _)) => {
                    hunks.into_iter().try_for_each(|hunk| output.send(HunkOutput::Hunk(hunk)))?
                }
                // A listing that lacks every filtered file would only mislead.
                Err(error) if path == scope.relative || error.code == Code::Unsupported => {
                    return Err(error);
                }
                Err(note) => output.send(HunkOutput::Note(note))?,
            }
        }
        output.0.flush()
    }
}

/// A file's hunks, and the file itself where it had to be compared for that.
///
/// An untracked file that was only come across shows no text: it may be large, or a secret.
pub(super) fn load(
    scope: &Scope,
    path: &[u8],
    candidate: Candidate,
) -> Result<(Vec<Hunk>, Option<File>)> {
    let is_untracked =
        candidate.head.is_none() && candidate.index.is_none() && !candidate.intent_to_add;
    let load = |found| match found {
        Found::File(_) if is_untracked && path != scope.relative => {
            Ok((vec![file::untracked(path, scope.spell(path), &found)], None))
        }
        found => {
            let file =
                File::new(&scope.repository, path.to_vec(), scope.spell(path), candidate, found)?;
            Ok((file.hunks()?, Some(file)))
        }
    };
    Found::read(&scope.repository, path, &candidate)
        .and_then(load)
        .map_err(|error| error.at(scope.spell(path)))
}

pub(super) struct HunkSender<'a>(pub(super) Batcher<'a, HunkOutput, Vec<HunkOutput>>);

impl<'a> HunkSender<'a> {
    pub(super) fn new(outlet: &'a dyn Outlet<Vec<HunkOutput>>) -> Self {
        Self(Batcher::new(outlet, |outputs| outputs))
    }

    pub(super) fn send(&mut self, output: HunkOutput) -> Result<()> {
        let weight = match &output {
            HunkOutput::Hunk(hunk) => {
                hunk.path.len()
                    + hunk
                        .halves
                        .iter()
                        .flat_map(|halves| &**halves)
                        .chain([&hunk.diff])
                        .map(|diff| diff.text.len())
                        .sum::<usize>()
            }
            HunkOutput::Note(note) => note.message.len() + 4096,
        };
        self.0.push(output, weight + 64)
    }
}
