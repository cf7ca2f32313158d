//! `changes`, `stage`, `unstage`, and `undo` of hunks.

use longreach_protocol::ops::{self, ApplyHunks, HunkAction, HunkOutput};

use crate::approval::Round;
use crate::client::retrying;
use crate::feed::{Feed, check_gathered};
use crate::rules::{Act, Operation};
use crate::site::Site;
use crate::{
    ChangeOptions, Client, DiffText, Effect, Error, HunkAnchor, HunkKind, HunkState, Location,
    Place, Result,
};

/// One change between HEAD and the worktree, as `git diff HEAD` would split it, and what the index
/// holds there.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Hunk {
    /// Its file.
    pub location: Location,
    /// What names it to [`Client::stage`] and the like.
    pub anchor: HunkAnchor,
    /// What sort of change it is.
    pub kind: HunkKind,
    /// Whether it is staged.
    pub state: HunkState,
    /// Where it starts in the worktree's file.
    pub line: u64,
    /// From HEAD to the worktree. Empty for an untracked file, unless that was the place.
    pub diff: DiffText,
    /// For a partial hunk: from HEAD to the index, and from there to the worktree.
    pub halves: Option<[DiffText; 2]>,
}

impl Hunk {
    fn preview(&self) -> Vec<u8> {
        let heading = format!("{} {}\n", self.anchor, self.location.url());
        [heading.as_bytes(), &self.diff.text].concat()
    }
}

/// The answer of [`Client::changes`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Changes {
    /// Sorted by file and line.
    pub hunks: Vec<Hunk>,
    /// Files that have no hunks to show, such as conflicted or unreadable ones.
    pub notes: Vec<Error>,
}

impl Changes {
    fn count(&self) -> usize {
        self.hunks.len() + self.notes.len()
    }

    fn add(&mut self, outputs: Vec<HunkOutput>, site: &Site) {
        for output in outputs {
            match output {
                HunkOutput::Hunk(ops::Hunk { path, anchor, kind, state, line, diff, halves }) => {
                    let (location, halves) =
                        (site.location.relate(path.as_path()), halves.map(|halves| *halves));
                    self.hunks.push(Hunk { location, anchor, kind, state, line, diff, halves });
                }
                HunkOutput::Note(cause) => self.notes.push(site.error(cause)),
            }
        }
    }
}

/// What staging, unstaging or undoing hunks did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HunkReport {
    /// The hunks, as they were before.
    pub hunks: Vec<Hunk>,
    /// Whether the index has changed.
    pub index_changed: bool,
    /// Whether a file has.
    pub worktree_changed: bool,
}

impl Client {
    /// The hunks of a file or a whole tree, untracked files included.
    ///
    /// ```
    /// # use longreach::{Client, HunkState, Place};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let scratch = tempfile::tempdir()?;
    /// # std::process::Command::new("git").arg("init").arg(scratch.path()).output()?;
    /// # std::fs::write(scratch.path().join("README"), "hello\n")?;
    /// # let (client, project) = (Client::new(), Place::local(&scratch));
    /// let anchor = client.changes(&project).await?.hunks[0].anchor;
    /// client.stage(&project, &[anchor]).await?;
    ///
    /// let hunk = client.changes(&project).await?.hunks.remove(0);
    /// assert_eq!((hunk.anchor, hunk.state), (anchor, HunkState::Staged));
    /// # Ok(()) }
    /// ```
    pub async fn changes(&self, place: &Place) -> Result<Changes> {
        retrying(|| async {
            let site = self.locate(place).await?;
            let mut feed =
                Feed::open(vec![site.clone()], ops::Changes { path: site.path.clone() }).await?;
            let mut changes = Changes::default();
            while let Some(outputs) = feed.gather(changes.count()).await? {
                changes.add(outputs, &site);
            }
            Ok(changes)
        })
        .await
    }

    /// Stages these hunks of a file or tree, or without any anchor all of it. Only the index
    /// changes. If an anchor no longer fits, the error is `stale` and has the current
    /// [hunks](Error::hunks).
    pub async fn stage(&self, place: &Place, anchors: &[HunkAnchor]) -> Result<HunkReport> {
        self.apply_hunks(place, HunkAction::Stage, anchors, false).await
    }

    /// The reverse of [`Client::stage`].
    pub async fn unstage(&self, place: &Place, anchors: &[HunkAnchor]) -> Result<HunkReport> {
        self.apply_hunks(place, HunkAction::Unstage, anchors, false).await
    }

    /// Makes these hunks as HEAD has them, in the worktree and the index. [`Client::undo_last`] can
    /// take that back. A file that HEAD lacks is deleted, for which `yes` approves in advance.
    pub async fn undo_hunks(
        &self,
        place: &Place,
        anchors: &[HunkAnchor],
        yes: bool,
    ) -> Result<HunkReport> {
        self.apply_hunks(place, HunkAction::Undo, anchors, yes).await
    }

    async fn apply_hunks(
        &self,
        place: &Place,
        action: HunkAction,
        anchors: &[HunkAnchor],
        yes: bool,
    ) -> Result<HunkReport> {
        let operation = match action {
            HunkAction::Stage => Operation::Stage,
            HunkAction::Unstage => Operation::Unstage,
            HunkAction::Undo => Operation::Undo,
        };
        let rounds = self.plan_and_apply(
            Act::new(operation, [self.locate(place).await?]),
            1,
            ChangeOptions { dry_run: false, yes },
            |_, consent, pass| async move {
                let site = self.locate(place).await?.with(pass);
                let (workspace, path) = (site.workspace.as_path().into(), site.path.clone());
                let mut call = site
                    .open(ApplyHunks {
                        workspace,
                        path,
                        action,
                        anchors: anchors.to_vec(),
                        consent,
                    })
                    .await?;
                let mut changes = Changes::default();
                let unknown = |cause: longreach_protocol::Error| {
                    site.error(cause.with_effect(Effect::Unknown))
                };
                while let Some(outputs) = call.output.recv().await.map_err(unknown)? {
                    changes.add(outputs, &site);
                    check_gathered(changes.count(), &call.output).map_err(unknown)?;
                }
                let reply = match self.wait_and_settle(&site, &mut call.reply).await {
                    Ok(reply) => reply,
                    Err((cause, _)) if cause.code == crate::Code::ConnectionLost => {
                        return Err(site.error(cause));
                    }
                    Err((cause, _)) => return Err(site.error(cause).with_hunks(changes.hunks)),
                };
                let preview =
                    pass.preview(|| changes.hunks.iter().flat_map(Hunk::preview).collect());
                let result = HunkReport {
                    hunks: changes.hunks,
                    index_changed: reply.index_changed,
                    worktree_changed: reply.worktree_changed,
                };
                Ok(Round { preview, ..Round::of_deletions(reply.outcome, &site.location, result) })
            },
        );
        Ok(rounds.await?.remove(0).result)
    }
}
