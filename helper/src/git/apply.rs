//! `stage`, `unstage`, and `undo` of hunks.

use std::collections::HashSet;

use longreach_protocol::ops::{
    ApplyHunks, Consent, Hunk, HunkAction, HunkOutput, HunkReply, HunkState, Outcome,
};
use longreach_protocol::{Code, Effect, Error, Result};

use super::changes::{HunkSender, load};
use super::convert::Conversion;
use super::file::{File, Revision};
use super::index_file::{IndexFile, Update};
use super::index_lock::IndexLock;
use super::repository::{Blob, EXECUTABLE, Repository, SUBMODULE, SYMLINK, as_path};
use super::scope::Scope;
use super::sides::{Found, Side, blob, hash_large};
use super::status::{Candidate, Sighting};
use crate::change::{
    Commit, Content, IndexChange, Locks, Mode, Mutation, Subject, real_path, too_large,
};
use crate::dispatch::{Context, Handle, Stream};

impl Handle for ApplyHunks {
    const IS_WITNESSED: bool = true;

    fn handle(self, context: Context, stream: Stream<Self>) -> Result<HunkReply> {
        if self.action == HunkAction::Undo && self.anchors.is_empty() {
            return Err(Error::new(Code::InvalidInput, "undo needs the anchors of its hunks"));
        }
        let mut scope = Scope::resolve(self.path.as_path())?;
        let mut shown = Vec::new();
        let reply = apply(&self, &mut scope, context, &mut shown);
        // Only now, so that a slow reader never keeps Git's index locked.
        let mut output = HunkSender::new(&stream.output);
        shown
            .into_iter()
            .try_for_each(|hunk| output.send(HunkOutput::Hunk(hunk)))
            .and_then(|()| output.0.flush())
            .ok();
        reply
    }
}

/// All that a request will do, gathered before any of it is.
#[derive(Default)]
struct Work {
    updates: Vec<Update>,
    mutations: Vec<Mutation>,
    /// The files that were staged, as they were read.
    sources: Vec<Subject>,
}

fn apply(
    request: &ApplyHunks,
    scope: &mut Scope,
    context: Context,
    shown: &mut Vec<Hunk>,
) -> Result<HunkReply> {
    let lock = IndexLock::acquire(&scope.repository, context)?;
    let index = IndexFile::read(&scope.repository)?;
    let status = scope.status(&index, context.cancellation)?;
    let (repository, action) = (&scope.repository, request.action);
    let takes_all = request.anchors.is_empty();
    if takes_all && action == HunkAction::Stage {
        status.unreadable.first().cloned().map_or(Ok(()), Err)?;
        let is_file = !repository.root.join(as_path(&scope.relative)).is_dir();
        if is_file && status.candidates.is_empty() && !scope.is_committed()? {
            return Err(Error::new(Code::InvalidInput, "Git ignores it")
                .hint("change the ignore rules, or use `git add --force`"));
        }
    }

    let (mut work, mut missing, mut others) =
        (Work::default(), request.anchors.iter().collect::<HashSet<_>>(), Vec::new());
    let is_chosen = |anchor: &_| takes_all || request.anchors.contains(anchor);
    for (path, mut candidate) in status.candidates {
        context.cancellation.check()?;
        match (action, candidate.worktree) {
            (HunkAction::Unstage, sighting)
                if takes_all
                    && sighting != Sighting::Conflicted
                    && candidate.index == candidate.head
                    && !candidate.intent_to_add =>
            {
                continue;
            }
            // What is overwritten is judged by its bytes, whatever its times say.
            (HunkAction::Undo, Sighting::Clean) => candidate.worktree = Sighting::Suspect,
            _ => {}
        }
        let (hunks, file) = match load(scope, &path, candidate) {
            // It has none of the hunks that were asked for.
            Err(_) if !takes_all && path != scope.relative => continue,
            loaded => loaded?,
        };
        let (chosen, rest): (Vec<_>, Vec<_>) =
            hunks.into_iter().partition(|hunk| is_chosen(&hunk.anchor));
        others.extend(rest);
        if !chosen.is_empty() || (takes_all && candidate.intent_to_add) {
            let file = file.map_or_else(|| read_whole(scope, &path, candidate), Ok);
            file.and_then(|file| {
                work.add(repository, action, file.revise(repository, action, is_chosen)?, file)
            })
            .map_err(|error| error.at(scope.spell(&path)))?;
        }
        chosen.iter().for_each(|hunk| _ = missing.remove(&hunk.anchor));
        // Of a whole tree, what was as it should be already is not worth a word.
        let settled =
            if action == HunkAction::Stage { HunkState::Staged } else { HunkState::Unstaged };
        shown.extend(chosen.into_iter().filter(|hunk| !takes_all || hunk.state != settled));
    }
    if let Some(anchor) = request.anchors.iter().find(|anchor| missing.contains(anchor)) {
        shown.extend(others);
        shown.sort_by(|one, other| (&one.path, one.line).cmp(&(&other.path, other.line)));
        return Err(Error::new(Code::Stale, format!("{anchor} is no hunk of it any more"))
            .hint("choose from its current hunks"));
    }
    work.finish(request, repository, (lock, &index), context).inspect_err(|_| shown.clear())
}

fn read_whole(scope: &Scope, path: &[u8], candidate: Candidate) -> Result<File> {
    let found = Found::read(&scope.repository, path, &candidate)?;
    File::new(&scope.repository, path.to_vec(), scope.spell(path), candidate, found)
}

impl Work {
    fn add(
        &mut self,
        repository: &Repository,
        action: HunkAction,
        revision: Revision,
        file: File,
    ) -> Result<()> {
        let File { path, spelled, candidate, found, worktree, .. } = file;
        let changes_index = blob(&revision.index) != candidate.index
            || (candidate.intent_to_add && revision.index.is_none());
        let is_as_worktree = action != HunkAction::Undo && blob(&revision.index) == blob(&worktree);
        if changes_index && action == HunkAction::Stage && !repository.is_in_sparse_checkout(&path)
        {
            return Err(Error::new(Code::Git, "it is outside the sparse checkout")
                .hint("widen that with `git sparse-checkout add`"));
        }
        // A FIFO or a device is in its place, and the user has not asked for a deletion.
        if changes_index
            && action == HunkAction::Stage
            && matches!((&found, candidate.worktree), (Found::Nothing, Sighting::Suspect))
        {
            return Err(Error::new(Code::WrongKind, "it is no longer a file or a link"));
        }
        if changes_index {
            match &revision.index {
                Some(side)
                    if Some(side.blob.id) == candidate.head.map(|head| head.id)
                        || side.blob.mode == SUBMODULE => {}
                Some(Side { content: Some(content), .. }) => drop(repository.write_blob(content)?),
                Some(Side { blob, content: None })
                    if hash_large(repository, &path, true)? != blob.id =>
                {
                    return Err(Error::new(Code::Stale, "it changed while it was being staged")
                        .hint("run it again"));
                }
                Some(_) | None => {}
            }
            let stat = if let (Found::File(subject), true) = (&found, is_as_worktree) {
                subject.metadata
            } else {
                None
            };
            self.updates.push(Update {
                path: path.clone(),
                blob: blob(&revision.index),
                stat,
                skipped: candidate.worktree == Sighting::Skipped,
                intent_to_add: false,
            });
        }
        match (action, found) {
            (HunkAction::Stage, Found::File(subject)) if changes_index => {
                if let Some(Side { content: Some(content), .. }) =
                    worktree.as_ref().filter(|side| side.blob.is_regular())
                {
                    Conversion::of(repository, &path)?.check_reversible(
                        repository,
                        &path,
                        subject.content.bytes(),
                        content,
                    )?;
                }
                // Its times and its version are enough to check it by.
                self.sources.push(Subject { path: spelled, ..subject }.without_content());
            }
            (HunkAction::Undo, found) => {
                let subject = subject_for_undo(repository, &path, found)?;
                let mut mutation = reversion(
                    repository,
                    &path,
                    Subject { path: spelled, ..subject },
                    &worktree,
                    &revision.worktree,
                )?;
                let text = |blob: Option<Blob>| blob.map(|blob| (blob.mode, blob.id.to_string()));
                mutation.index = changes_index.then(|| IndexChange {
                    before: text(candidate.index),
                    after: text(blob(&revision.index)),
                    was_intent_to_add: candidate.intent_to_add,
                });
                self.mutations.push(mutation);
            }
            _ => {}
        }
        Ok(())
    }

    /// The index is drafted first and renamed last, so that little can fail between the two changes.
    fn finish(
        self,
        request: &ApplyHunks,
        repository: &Repository,
        (lock, index): (IndexLock, &IndexFile),
        context: Context,
    ) -> Result<HunkReply> {
        let index_changed = !self.updates.is_empty();
        if index_changed {
            lock.prepare(repository, index, &self.updates, context.receipt)?;
        }
        self.sources.iter().try_for_each(Subject::check_untouched)?;
        context.cancellation.check()?;

        let _locks = Locks::acquire(
            self.mutations.iter().map(|mutation| &*mutation.subject.real),
            context.cancellation,
        )?;
        let mut commit = Commit::new(context, request.workspace.as_path(), &request.consent);
        let outcome = match request.action {
            HunkAction::Undo => {
                commit.apply(&self.mutations).map_err(|error| with_effects(error, None))?
            }
            _ => Outcome { removals: Vec::new(), applied: request.consent != Consent::DryRun },
        };
        let worktree_changed = commit.changed_files();
        if index_changed && outcome.applied {
            lock.publish().map_err(|error| with_effects(error, Some(worktree_changed)))?;
        }
        Ok(HunkReply { index_changed: index_changed && outcome.applied, worktree_changed, outcome })
    }
}

/// Says what became of each, where the worktree is known or found to have changed.
fn with_effects(error: Error, worktree_changed: Option<bool>) -> Error {
    match worktree_changed.unwrap_or(error.effect != Effect::NotApplied) {
        true => Error {
            message: format!("{error}; the worktree was changed, and the index was not"),
            ..error
        }
        .with_effect(Effect::Partial),
        false => error,
    }
}

/// The file that an undo would overwrite.
fn subject_for_undo(repository: &Repository, path: &[u8], found: Found) -> Result<Subject> {
    let refuse = |why: &str| {
        Err(Error::new(Code::Unsupported, format!("{why}, so nothing is undone in it"))
            .hint("`unstage` changes only the index"))
    };
    let real = repository.root.join(as_path(path));
    match found {
        Found::File(subject) => Ok(subject),
        Found::Submodule(_) => refuse("it is another repository"),
        Found::Unseen => refuse("Git has been told not to look at it"),
        Found::Nothing => {
            match real_path(&real, false).and_then(|found| Subject::read(&real, found)) {
                Ok(subject) if subject.real == real && subject.content == Content::Missing => {
                    Ok(subject)
                }
                Err(error) if error.code != Code::WrongKind => Err(error),
                _ => Err(Error::new(Code::Unsupported, "something else is in its place")
                    .hint("undo or move that first; `unstage` changes only the index")),
            }
        }
    }
}

/// The change of a file that makes Git see `wanted` where it sees `now`.
fn reversion(
    repository: &Repository,
    path: &[u8],
    subject: Subject,
    now: &Option<Side>,
    wanted: &Option<Side>,
) -> Result<Mutation> {
    let id = |side| blob(side).map(|blob| (blob.id, blob.mode == SYMLINK));
    let after = match wanted {
        _ if id(wanted) == id(now) => subject.content.clone(),
        None => Content::Missing,
        Some(Side { blob: Blob { mode: SUBMODULE, .. }, .. }) => {
            return Err(Error::new(
                Code::Unsupported,
                "a submodule is brought back by `git submodule update`",
            ));
        }
        Some(Side { content: None, .. }) => return Err(too_large()),
        Some(Side { blob: Blob { mode: SYMLINK, .. }, content: Some(target) }) => {
            match repository.flag("core.symlinks", true) {
                true => Content::Link(target[..].into()),
                false => Content::File(target.clone()),
            }
        }
        Some(Side { content: Some(content), .. }) => {
            Content::File(Conversion::of(repository, path)?.smudge(repository, path, content)?)
        }
    };
    let mode = blob(wanted)
        .map(|blob| blob.mode)
        .filter(|mode| Some(*mode) != blob(now).map(|blob| blob.mode));
    let mut mutation = Mutation::new(subject, after);
    mutation.mode = mode.map_or(Mode::Keep, |mode| Mode::Executable(mode == EXECUTABLE));
    mutation.tidy_up_to = Some(repository.root.clone());
    Ok(mutation)
}
