//! The hunks of one file, and what acting on some of them makes of it.

use std::path::PathBuf;

use git2::AttrValue;
use longreach_protocol::Result;
use longreach_protocol::ops::{DiffText, Hunk, HunkAction, HunkAnchor, HunkKind, HunkState};

use super::regions::Alignment;
use super::repository::{Blob, Repository, SUBMODULE};
use super::sides::{Found, Side, blob};
use super::status::Candidate;
use crate::diff;

pub(super) fn state<T: PartialEq>(head: T, index: T, worktree: T) -> HunkState {
    match () {
        _ if index == worktree => HunkState::Staged,
        _ if index == head => HunkState::Unstaged,
        _ => HunkState::Partial,
    }
}

fn anchor(path: &[u8], pieces: &[&[u8]]) -> HunkAnchor {
    let mut hasher = blake3::Hasher::new();
    for piece in [path].iter().chain(pieces) {
        hasher.update(&(piece.len() as u64).to_be_bytes()).update(piece);
    }
    HunkAnchor(*hasher.finalize().as_bytes().first_chunk().expect("a hash has 32 bytes"))
}

/// The anchor of a hunk that is its whole file. `other` tells what it has become.
fn whole_anchor(path: &[u8], head: Option<Blob>, other: &[u8]) -> HunkAnchor {
    anchor(
        path,
        &[
            b"whole",
            &head.map(|blob| format!("{} {}", blob.mode, blob.id)).unwrap_or_default().into_bytes(),
            other,
        ],
    )
}

/// The hunk of an untracked file, without its text, which takes neither a filter nor a diff.
pub(super) fn untracked(path: &[u8], spelled: PathBuf, found: &Found) -> Hunk {
    let (anchor, diff) = (whole_anchor(path, None, &found.identity(None)), DiffText::default());
    Hunk {
        path: spelled.into(),
        anchor,
        kind: HunkKind::Untracked,
        state: HunkState::Unstaged,
        line: 1,
        diff,
        halves: None,
    }
}

pub(super) struct File {
    /// From the worktree's root.
    pub(super) path: Vec<u8>,
    pub(super) spelled: PathBuf,
    pub(super) candidate: Candidate,
    pub(super) found: Found,
    head: Option<Side>,
    pub(super) index: Option<Side>,
    pub(super) worktree: Option<Side>,
    /// Its attributes say that it is not to be compared by line.
    is_opaque: bool,
}

/// What a file is to be, in the index and in the worktree.
pub(super) struct Revision {
    pub(super) index: Option<Side>,
    pub(super) worktree: Option<Side>,
}

impl File {
    pub(super) fn new(
        repository: &Repository,
        path: Vec<u8>,
        spelled: PathBuf,
        candidate: Candidate,
        found: Found,
    ) -> Result<Self> {
        let stored =
            |blob: Option<Blob>| blob.map(|blob| Side::stored(repository, blob)).transpose();
        let head = stored(candidate.head)?;
        let index =
            if candidate.index == candidate.head { head.clone() } else { stored(candidate.index)? };
        let worktree = found.side(repository, &path, candidate.worktree, index.as_ref())?;
        let is_opaque = repository.attributes(&path)?.get("diff") == AttrValue::False;
        Ok(Self { path, spelled, candidate, found, head, index, worktree, is_opaque })
    }

    /// The three texts lined up, with their modes, if all are regular text files.
    fn by_line(&self) -> Result<Option<(Alignment<'_>, [u32; 3])>> {
        let sides = [&self.head, &self.index, &self.worktree].map(|side| {
            let side = side.as_ref().filter(|side| side.blob.is_regular() && !self.is_opaque)?;
            Some((side.content.as_deref().filter(|text| !diff::is_binary(text))?, side.blob.mode))
        });
        let [Some(head), Some(index), Some(worktree)] = sides else { return Ok(None) };
        Ok(Some((Alignment::new(head.0, index.0, worktree.0)?, [head.1, index.1, worktree.1])))
    }

    pub(super) fn hunks(&self) -> Result<Vec<Hunk>> {
        let hunk = |anchor, kind, state, line, diff, halves: Option<_>| Hunk {
            path: self.spelled.as_path().into(),
            anchor,
            kind,
            state,
            line,
            diff,
            halves: halves.map(Box::new),
        };
        let Some((alignment, [head, index, worktree])) = self.by_line()? else {
            let [head, index, worktree] = [&self.head, &self.index, &self.worktree];
            if blob(head) == blob(index) && blob(index) == blob(worktree) {
                return Ok(Vec::new());
            }
            let kind = match (head, index, worktree) {
                (None, None, _) if !self.candidate.intent_to_add => HunkKind::Untracked,
                (None, ..) => HunkKind::Added,
                (_, _, None) => HunkKind::Deleted,
                _ => HunkKind::Whole,
            };
            let state = state(blob(head), blob(index), blob(worktree));
            let halves = (state == HunkState::Partial).then(|| {
                Result::<_>::Ok([self.compare(head, index)?, self.compare(index, worktree)?])
            });
            return Ok(vec![hunk(
                self.whole_anchor(),
                kind,
                state,
                1,
                self.compare(head, worktree)?,
                halves.transpose()?,
            )]);
        };

        let mut hunks = Vec::new();
        if head != index || index != worktree {
            let state = state(head, index, worktree);
            let text = format!(
                "old mode {head:o}\nnew mode {:o}\n",
                if head == worktree { index } else { worktree }
            )
            .into();
            hunks.push(hunk(
                self.mode_anchor(),
                HunkKind::Mode,
                state,
                1,
                DiffText { text, ..DiffText::default() },
                None,
            ));
        }
        for (region, identity) in alignment.regions.iter().zip(alignment.identities()) {
            let (anchor, state) =
                (anchor(&self.path, &[identity.as_bytes()]), alignment.state(region));
            let halves = (state == HunkState::Partial)
                .then(|| alignment.render_halves(region))
                .transpose()?;
            hunks.push(hunk(
                anchor,
                HunkKind::Lines,
                state,
                alignment.line(region),
                alignment.render(region),
                halves,
            ));
        }
        Ok(hunks)
    }

    fn mode_anchor(&self) -> HunkAnchor {
        anchor(&self.path, &[b"mode", &blob(&self.head).map_or(0, |blob| blob.mode).to_be_bytes()])
    }

    fn whole_anchor(&self) -> HunkAnchor {
        // Where the worktree is as HEAD, the change is the index's alone.
        let other = match blob(&self.head) == blob(&self.worktree) {
            true => Found::Unseen.identity(self.candidate.index),
            false => self.found.identity(self.candidate.index),
        };
        whole_anchor(&self.path, self.candidate.head, &other)
    }

    fn compare(&self, old: &Option<Side>, new: &Option<Side>) -> Result<DiffText> {
        let texts = [old, new].map(|side| match side {
            None => Some(Vec::new().into()),
            Some(Side { blob: Blob { mode: SUBMODULE, id }, .. }) => {
                Some(format!("Subproject commit {id}\n").into_bytes().into())
            }
            Some(side) => {
                side.content.as_deref().filter(|_| !self.is_opaque).map(std::borrow::Cow::from)
            }
        });
        match texts {
            [Some(old), Some(new)] => diff::unified(&old, &new, [0, 0]),
            _ => Ok(DiffText { binary: blob(old) != blob(new), ..DiffText::default() }),
        }
    }

    /// What `action` on the hunks with the `chosen` anchors makes of it. Some must be its own.
    pub(super) fn revise(
        &self,
        repository: &Repository,
        action: HunkAction,
        chosen: impl Fn(&HunkAnchor) -> bool,
    ) -> Result<Revision> {
        let (staging, undoing) = (action == HunkAction::Stage, action == HunkAction::Undo);
        let Some((alignment, [head, index, worktree])) = self.by_line()? else {
            let index = if staging { &self.worktree } else { &self.head }.clone();
            return Ok(Revision {
                index,
                worktree: if undoing { &self.head } else { &self.worktree }.clone(),
            });
        };
        let regions = alignment.regions.iter().zip(alignment.identities());
        let regions =
            regions.filter(|(_, identity)| chosen(&anchor(&self.path, &[identity.as_bytes()])));
        let regions: Vec<_> = regions.map(|(region, _)| region).collect();
        let side = |mode_now, mode_chosen, content: Vec<u8>| {
            let mode = if chosen(&self.mode_anchor()) { mode_chosen } else { mode_now };
            repository
                .hash(&content)
                .map(|id| Some(Side { blob: Blob { mode, id }, content: Some(content) }))
        };
        Ok(Revision {
            index: side(
                index,
                if staging { worktree } else { head },
                alignment.new_index(&regions, staging),
            )?,
            worktree: if undoing {
                side(worktree, head, alignment.reverted_worktree(&regions))?
            } else {
                self.worktree.clone()
            },
        })
    }
}
