//! `write`, and the comparison that lets it send only what differs.

use std::path::Path;

use longreach_protocol::ops::{
    Compare, Comparison, Guard, NewContent, Outcome, Probes, Splice, Version,
};
use longreach_protocol::{Code, Error, Result};

use super::{Commit, Content, Mode, Mutation, Subject, real_path};
use crate::dispatch::{Context, Handle, Stream};

pub(super) fn write(
    commit: &mut Commit,
    path: &Path,
    guard: Guard,
    mode: Option<u16>,
    content: NewContent,
) -> Result<Outcome> {
    let (_locks, subject) = commit.open(path)?;
    subject.check(guard)?;
    let appends = matches!(content, NewContent::Appended(_)) && subject.content != Content::Missing;
    let after = match content {
        NewContent::Whole(bytes) => bytes.into_vec(),
        NewContent::Appended(bytes) => [subject.content.bytes(), &bytes].concat(),
        NewContent::Spliced { splices, result } => splice(subject.text()?, &splices)
            .filter(|bytes| Version::of(bytes) == result)
            .ok_or_else(|| Error::new(Code::Stale, "the changes do not fit it").at(path))?,
    };
    commit.apply(&[Mutation {
        mode: mode.map_or(Mode::Keep, Mode::Exact),
        appends,
        ..Mutation::new(subject, Content::File(after))
    }])
}

pub(super) fn splice(old: &[u8], splices: &[Splice]) -> Option<Vec<u8>> {
    let (mut new, mut position) = (Vec::with_capacity(old.len()), 0);
    for Splice { offset, remove, insert } in splices {
        new.extend_from_slice(old.get(position..*offset as usize)?);
        new.extend_from_slice(insert);
        position = offset.checked_add(*remove)? as usize;
    }
    new.extend_from_slice(old.get(position..)?);
    Some(new)
}

impl Handle for Compare {
    fn handle(self, _: Context, _: Stream<Self>) -> Result<Comparison> {
        let path = self.path.as_path();
        let subject = Subject::read(path, real_path(path, true)?)?;
        let text = subject.text()?;
        let agreeing = |probes: &Probes, from_back| {
            let pieces = Probes::pieces(text, probes.agreed, probes.step, from_back);
            pieces.zip(&probes.hashes).take_while(|(ours, theirs)| ours == *theirs).count() as u64
        };
        let version = subject.version.expect("it exists");
        Ok(Comparison {
            version,
            size: text.len() as u64,
            front: agreeing(&self.front, false),
            back: agreeing(&self.back, true),
        })
    }
}
