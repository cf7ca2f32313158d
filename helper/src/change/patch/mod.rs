//! `patch`: every file is checked before any is changed.

mod aliases;
mod hunks;
mod unfinished;

use std::collections::{HashMap, HashSet};
use std::path::{Component, Path, PathBuf};

use longreach_protocol::ops::{Consent, FilePatch, Outcome, PatchAction, PatchMode};
use longreach_protocol::{ByteString, Code, Effect, Error, Result};
use unfinished::Unfinished;

use super::endings::BOM;
use super::subject::too_large;
use super::{Commit, Content, Locks, Mode, Mutation, Subject, real_path};
use crate::fs;

/// A file of the patch.
struct Place {
    /// As it is spelled in messages.
    path: PathBuf,
    real: PathBuf,
    /// What is in its way now, and goes with this patch.
    blocker: Option<PathBuf>,
}

/// One file's part of a diff, with the file that it is about and the one that it comes from.
type Step<'a> = (&'a FilePatch, Place, Option<Place>);

pub(super) fn patch(
    commit: &mut Commit,
    directory: &Path,
    diffs: &[Vec<FilePatch>],
) -> Result<Outcome> {
    let top = directory.canonicalize().map_err(|error| fs::unreachable_path(directory, error))?;
    if !top.is_dir() {
        return Err(Error::new(Code::WrongKind, "it is not a directory")
            .at(directory)
            .hint("name the directory that the patch's paths start at"));
    }
    let unfinished = Unfinished::of(&top, diffs);
    if let Some((_locks, mutations)) = unfinished.resume(commit)? {
        return commit
            .apply(&mutations)
            .inspect(|outcome| _ = outcome.applied.then(|| unfinished.forget(&commit.history)));
    }
    let vacated = diffs.iter().flatten().filter_map(|file| match &file.action {
        PatchAction::Delete => file.paths.first(),
        PatchAction::Rename { from } => Some(from),
        _ => None,
    });
    let locator = Locator {
        directory,
        top: &top,
        vacated: vacated.map(|path| top.join(path.as_path())).collect(),
    };
    let diffs = diffs.iter().map(|files| files.iter().map(|file| locator.step(file)).collect());
    let diffs: Vec<Vec<Step>> = diffs.collect::<Result<_>>()?;
    let places = diffs
        .iter()
        .flatten()
        .flat_map(|(_, place, source)| [Some(place), source.as_ref()])
        .flatten();
    let _locks = Locks::acquire(
        places.map(|place| &**place.blocker.as_ref().unwrap_or(&place.real)),
        commit.context.cancellation,
    )?;

    let has_no_context =
        hunks::is_without_context(diffs.iter().flatten().map(|(file, ..)| &file.hunks[..]));
    let mut draft = Draft { top: &top, has_no_context, files: Vec::new(), by_path: HashMap::new() };
    for steps in &diffs {
        // Within one diff, renames and copies are all of the files as they were before it.
        let sources: Vec<_> = steps
            .iter()
            .map(|(_, _, source)| source.as_ref().map(|source| draft.state(source)).transpose())
            .collect();
        for (file, _, source) in steps {
            if let (PatchAction::Rename { .. }, Some(Ok(from))) =
                (&file.action, source.as_ref().map(|source| draft.file(source)))
            {
                from.state = State::default();
            }
        }
        for ((file, place, _), source) in steps.iter().zip(sources) {
            commit.context.cancellation.check()?;
            if let Err(error) = source.and_then(|source| draft.apply(file, place, source)) {
                commit.reject(
                    &error.path.as_ref().map_or(place.path.clone(), |path| path.as_path().into()),
                    error,
                );
            }
        }
    }
    let mut mutations = draft.finish();
    let rejected: HashSet<_> = commit.reports.iter().map(|report| report.path.as_path()).collect();
    mutations.retain(|mutation| !rejected.contains(&*mutation.subject.path));
    aliases::check(&mutations)?;
    if mutations.len() < 2 || !commit.reports.is_empty() || *commit.consent == Consent::DryRun {
        return commit.apply(&mutations);
    }
    unfinished.save(&commit.history, &mutations);
    let result = commit.apply(&mutations);
    if !result.as_ref().is_err_and(|error| error.effect == Effect::Partial) {
        unfinished.forget(&commit.history);
    }
    result
}

struct Locator<'a> {
    directory: &'a Path,
    /// The directory, free of links. Every path must stay below it.
    top: &'a Path,
    /// What the patch deletes or renames away.
    vacated: HashSet<PathBuf>,
}

impl Locator<'_> {
    fn step<'f>(&self, file: &'f FilePatch) -> Result<Step<'f>> {
        let exists = |path: &&ByteString| self.top.join(path.as_path()).symlink_metadata().is_ok();
        let path = file
            .paths
            .iter()
            .find(exists)
            .or(file.paths.first())
            .ok_or_else(|| Error::protocol("a patch without a path"))?;
        let source = match &file.action {
            PatchAction::Rename { from } | PatchAction::Copy { from } => {
                Some(self.locate(from, false)?)
            }
            _ => None,
        };
        // Only a change of text goes through a link.
        let follow = file.action == PatchAction::Modify && file.mode != Some(PatchMode::Symlink);
        Ok((file, self.locate(path, follow)?, source))
    }

    fn locate(&self, relative: &ByteString, follow: bool) -> Result<Place> {
        let relative = relative.as_path();
        let outside = || {
            Error::new(
                Code::InvalidInput,
                format!(
                    "the patch names {relative:?}, which leads outside the directory or into .git"
                ),
            )
            .at(self.directory)
            .hint("--strip N takes leading components off its paths")
        };
        let is_plain = |name| {
            matches!(name, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"))
                || name == Component::CurDir
        };
        if !relative.components().all(is_plain) {
            return Err(outside());
        }
        // A file or a link may give way to a directory, and a directory to a file.
        let joined = self.top.join(relative);
        let is_no_directory =
            |path: &Path| path.symlink_metadata().is_ok_and(|found| !found.is_dir());
        let (real, blocker) = match joined
            .ancestors()
            .skip(1)
            .find(|above| self.vacated.contains(*above) && is_no_directory(above))
        {
            Some(above) => {
                let blocker = real_path(above, false)?;
                (blocker.join(joined.strip_prefix(above).expect("an ancestor")), Some(blocker))
            }
            None => {
                let real = real_path(&self.directory.join(relative), follow)?;
                (real.clone(), self.is_emptied(&joined).then_some(real))
            }
        };
        if !real.starts_with(self.top) || real == self.top {
            return Err(outside());
        }
        Ok(Place { path: self.directory.join(relative).components().collect(), real, blocker })
    }

    /// Whether `path` is a directory that holds something, and nothing that stays.
    fn is_emptied(&self, path: &Path) -> bool {
        let entries = path.read_dir().ok().filter(|_| !path.is_symlink());
        let entries: Vec<_> = entries.into_iter().flatten().collect();
        let goes = |path: PathBuf| self.vacated.contains(&path) || self.is_emptied(&path);
        !entries.is_empty()
            && entries.into_iter().all(|entry| entry.is_ok_and(|entry| goes(entry.path())))
    }
}

/// What has a path at some point of the patch.
#[derive(Clone, Default)]
struct State {
    content: Content,
    mode: Mode,
    /// The file on the disk that it descends from.
    origin: Option<usize>,
    /// It descends from a copy of that file, not from the file itself.
    is_copy: bool,
}

struct DraftFile {
    subject: Subject,
    state: State,
}

/// The files as the patch has left them so far. One may come up several times.
struct Draft<'a> {
    top: &'a Path,
    has_no_context: bool,
    files: Vec<DraftFile>,
    by_path: HashMap<PathBuf, usize>,
}

fn missing(place: &Place) -> Error {
    fs::unreachable_path(&place.path, std::io::ErrorKind::NotFound.into())
}

impl Draft<'_> {
    fn file(&mut self, place: &Place) -> Result<&mut DraftFile> {
        if !self.by_path.contains_key(&place.real) {
            let subject = match &place.blocker {
                Some(blocker) => Subject::behind(&place.path, place.real.clone(), blocker.clone()),
                None => Subject::read(&place.path, place.real.clone())?,
            };
            if subject.content == Content::Large {
                return Err(too_large().at(&place.path));
            }
            let origin = subject.metadata.map(|_| self.files.len());
            self.by_path.insert(place.real.clone(), self.files.len());
            self.files.push(DraftFile {
                state: State {
                    content: subject.content.clone(),
                    mode: Mode::Keep,
                    origin,
                    is_copy: false,
                },
                subject,
            });
        }
        Ok(&mut self.files[self.by_path[&place.real]])
    }

    /// The state of a file that must exist.
    fn state(&mut self, place: &Place) -> Result<State> {
        Some(self.file(place)?.state.clone())
            .filter(|state| state.content != Content::Missing)
            .ok_or_else(|| missing(place))
    }

    fn apply(&mut self, patch: &FilePatch, place: &Place, source: Option<State>) -> Result<()> {
        let old = match patch.action {
            PatchAction::Modify | PatchAction::Delete => self.state(place)?,
            _ if self.file(place)?.state.content != Content::Missing => {
                return Err(Error::new(
                    Code::AlreadyExists,
                    "the patch would create it, but it exists",
                ));
            }
            PatchAction::Copy { .. } => State { is_copy: true, ..source.unwrap_or_default() },
            _ => source.unwrap_or_default(),
        };
        let text = hunks::apply(old.content.bytes(), &patch.hunks, self.has_no_context)?;
        let is_link = patch
            .mode
            .map_or(matches!(old.content, Content::Link(_)), |mode| mode == PatchMode::Symlink);
        let mode =
            patch.mode.map_or(old.mode, |mode| Mode::Executable(mode == PatchMode::Executable));
        self.file(place)?.state = match patch.action {
            PatchAction::Delete if text.is_empty() || text == BOM => State::default(),
            PatchAction::Delete => {
                return Err(hunks::misfit(
                    "the patch would delete it, but it holds more than the patch says",
                ));
            }
            _ => State {
                content: if is_link { Content::Link(text.into()) } else { Content::File(text) },
                mode,
                ..old
            },
        };
        Ok(())
    }

    fn finish(self) -> Vec<Mutation> {
        let origins: Vec<_> =
            self.files.iter().map(|file| (file.state.origin, file.state.is_copy)).collect();
        let mutation = |DraftFile { subject, state }| Mutation {
            mode: state.mode,
            tidy_up_to: Some(self.top.into()),
            ..Mutation::new(subject, state.content)
        };
        let mut mutations: Vec<_> = self.files.into_iter().map(mutation).collect();
        for (to, (from, is_copy)) in origins.into_iter().enumerate() {
            let Some(Ok([new, old])) = from.map(|from| mutations.get_disjoint_mut([to, from]))
            else {
                continue;
            };
            if matches!(old.subject.content, Content::File(_)) {
                new.template = old.subject.metadata.map(|found| (old.subject.real.clone(), found));
            }
            if new.subject.content == Content::Missing && old.after == Content::Missing && !is_copy
            {
                old.partner = Some((new.subject.path.clone(), new.subject.real.clone()));
                new.partner = Some((old.subject.path.clone(), old.subject.real.clone()));
            }
        }
        mutations
    }
}
