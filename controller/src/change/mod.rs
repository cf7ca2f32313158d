//! `write`, `edit`, `patch`, replacement and `undo`.

mod patch;
mod preview;
mod replace;
mod splices;

use std::collections::HashSet;

use longreach_protocol::ops::{Change, ChangeJob, FileReport, MAX_SNAPSHOT, NewContent};
use longreach_protocol::{self as protocol, Operation, Part, Parts};
pub use patch::Patch;
use preview::{describe, preview};
pub use replace::ReplaceOptions;

use crate::approval::Round;
use crate::client::retrying;
use crate::feed::check_gathered;
use crate::rules::{Act, Payload};
use crate::site::Site;
use crate::{
    ChangeOptions, Client, Code, DiffText, Edit, Effect, Error, FileAction, Guard, Location, Place,
    ReadOptions, Result, Version,
};

/// What became of one file, or would in a dry run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FileChange {
    /// The file.
    pub location: Location,
    /// What happens to it.
    pub action: FileAction,
    /// The other path of a rename, which is reported as a deletion and a creation.
    pub partner: Option<Location>,
    /// Its version before, if it existed.
    pub previous: Option<Version>,
    /// Its version afterwards, if it exists.
    pub version: Option<Version>,
    /// How its text changes. A write has this only in a dry run.
    pub diff: DiffText,
    /// How many matches an edit or a replacement replaces.
    pub replacements: u64,
    /// Whether it has really changed.
    pub effect: Effect,
    /// It was written in place, since a rename would have lost something about it.
    pub in_place: bool,
    /// [`Client::undo_last`] can take it back.
    pub undoable: bool,
    /// Why it was not changed, if the reason lies with this file.
    pub error: Option<Error>,
}

impl FileChange {
    fn new(report: FileReport, nearby: &[Location]) -> Self {
        let locate = |path: protocol::ByteString| {
            Location::nearest(nearby, path.as_path()).expect("a request has a place")
        };
        let effect = if report.applied {
            Effect::Applied
        } else {
            report.failure.as_ref().map_or(Effect::NotApplied, |failure| failure.effect)
        };
        Self {
            location: locate(report.path),
            action: report.action,
            partner: report.partner.map(locate),
            previous: report.before,
            version: report.after,
            diff: report.diff,
            replacements: report.replacements,
            effect,
            in_place: report.in_place,
            undoable: report.undoable,
            error: report.failure.map(|cause| Error::remote(cause, nearby)),
        }
    }
}

/// How to [write](Client::write).
#[derive(Clone, Copy, Debug, Default)]
pub struct WriteOptions {
    /// What must be true of the file.
    pub guard: Guard,
    /// Add to the end of the same file, as `>>` does.
    pub append: bool,
    /// Its permission bits. Otherwise it keeps its own, or a new file gets them from the umask.
    pub mode: Option<u16>,
    /// Check and show the diff, but change nothing.
    pub dry_run: bool,
}

/// How to [edit](Client::edit).
#[derive(Clone, Copy, Debug, Default)]
pub struct EditOptions {
    /// What must be true of the file.
    pub guard: Guard,
    /// Check and show the diff, but change nothing.
    pub dry_run: bool,
}

/// A file's content and version at one moment. From [`Client::snapshot`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Snapshot {
    /// The file.
    pub location: Location,
    /// All of its bytes.
    pub content: Vec<u8>,
    /// The version of those bytes.
    pub version: Version,
}

/// Sends an operation with its value, and gathers its reports and its reply.
async fn exchange<O, T>(
    client: &Client,
    site: &Site,
    nearby: &[Location],
    operation: O,
    value: &Parts<T>,
) -> (Vec<FileChange>, Result<O::Reply>)
where
    O: Operation<Input = Part<T>, Output = Vec<FileReport>>,
    T: serde::Serialize,
{
    let mut files = Vec::new();
    let describe = |reports: Vec<FileReport>| {
        reports.into_iter().map(|report| FileChange::new(report, nearby))
    };
    let unanswered = if operation.mutates() { Effect::Unknown } else { Effect::NotApplied };
    let reply = async {
        let mut call = site.send(operation).await?;
        if value.send(&mut call.input).await.is_err() {
            // Nothing happens before all of it has arrived.
            return call.reply.wait().await.map_err(|cause| cause.with_effect(Effect::NotApplied));
        }
        while let Some(reports) =
            call.output.recv().await.map_err(|cause| cause.with_effect(unanswered))?
        {
            files.extend(describe(reports));
            check_gathered(files.len(), &call.output)
                .map_err(|cause| cause.with_effect(unanswered))?;
        }
        client.wait_and_settle(site, &mut call.reply).await.map_err(|(cause, settled)| {
            let reported: HashSet<_> =
                files.iter().map(|file| file.location.path().to_owned()).collect();
            files.extend(describe(settled).filter(|file| !reported.contains(file.location.path())));
            cause
        })
    };
    let reply = reply.await.map_err(|cause| Error::remote(cause, nearby));
    (files, reply)
}

fn check_size(content: &[u8]) -> Result<()> {
    if content.len() as u64 > MAX_SNAPSHOT {
        Err(longreach_helper::too_large().into())
    } else {
        Ok(())
    }
}

impl Client {
    /// Replaces or creates a file, with its missing parents, atomically and durably. A link is
    /// followed, and the file keeps its mode, owner, ACLs and extended attributes.
    ///
    /// ```
    /// # use longreach::{Client, Code, Guard, Place, WriteOptions};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let scratch = tempfile::tempdir()?;
    /// # let (client, file) = (Client::new(), Place::local(&scratch).join("motd"));
    /// let first = client.write(&file, b"hello\n", WriteOptions::default()).await?;
    /// let guarded = WriteOptions { guard: Guard::Version(first.version.unwrap()), ..Default::default() };
    /// client.write(&file, b"welcome\n", guarded).await?;
    /// assert_eq!(client.write(&file, b"too late\n", guarded).await.unwrap_err().code(), Code::Stale);
    /// # Ok(()) }
    /// ```
    pub async fn write(
        &self,
        place: &Place,
        content: &[u8],
        options: WriteOptions,
    ) -> Result<FileChange> {
        let WriteOptions { guard, append, mode, dry_run } = options;
        check_size(content)?;
        let write = |guard, content| {
            self.change_one(place, ChangeJob::Write { guard, mode, content }, dry_run)
        };
        if append {
            return write(guard, NewContent::Appended(content.into())).await;
        }
        if guard != Guard::Missing
            && let Some((found, difference)) = splices::discover(self, place, content).await?
        {
            let is_expected = guard == Guard::None || guard == Guard::Version(found);
            match write(if is_expected { Guard::Version(found) } else { guard }, difference).await {
                // It changed meanwhile, which is for the caller's own guard to judge.
                Err(error)
                    if is_expected
                        && (error.code(), error.effect()) == (Code::Stale, Effect::NotApplied) => {}
                result => return result,
            }
        }
        write(guard, NewContent::Whole(content.into())).await
    }

    /// A file of up to 32 MiB, to be changed here and [saved](Client::save).
    pub async fn snapshot(&self, place: &Place) -> Result<Snapshot> {
        retrying(|| async {
            let options = ReadOptions {
                unit: crate::Unit::Bytes,
                limit: Some(MAX_SNAPSHOT + 1),
                ..Default::default()
            };
            let (location, content) = self.read_range(place, options).await?;
            check_size(&content).map_err(|error| error.at(&location))?;
            Ok(Snapshot { version: Version::of(&content), location, content })
        })
        .await
    }

    /// Gives the file of `snapshot` new content, unless it has changed since. Only the difference
    /// travels.
    ///
    /// ```
    /// # use longreach::{Client, Place};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let scratch = tempfile::tempdir()?;
    /// # std::fs::write(scratch.path().join("notes"), "quiet\n")?;
    /// # let (client, file) = (Client::new(), Place::local(&scratch).join("notes"));
    /// let snapshot = client.snapshot(&file).await?;
    /// client.save(&snapshot, &snapshot.content.to_ascii_uppercase()).await?;
    /// assert_eq!(client.read(&file).await?, b"QUIET\n");
    /// # Ok(()) }
    /// ```
    pub async fn save(&self, snapshot: &Snapshot, content: &[u8]) -> Result<FileChange> {
        check_size(content).map_err(|error| error.at(&snapshot.location))?;
        let (guard, content) =
            (Guard::Version(snapshot.version), splices::between(&snapshot.content, content));
        self.change_one(
            snapshot.location.place(),
            ChangeJob::Write { guard, mode: None, content },
            false,
        )
        .await
    }

    /// Makes `edits` one after another, all or none, in one round trip. Every other byte stays. Old
    /// text with LF matches lines that end in CRLF, and the new text then gets CRLF.
    ///
    /// ```
    /// # use longreach::{ChangeOptions, Client, Edit, EditOptions, Place};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let scratch = tempfile::tempdir()?;
    /// # std::fs::write(scratch.path().join("app.conf"), "port = 80\n")?;
    /// # let (client, file) = (Client::new(), Place::local(&scratch).join("app.conf"));
    /// let change = client.edit(&file, &[Edit::new("80", "8080")], EditOptions::default()).await?;
    /// assert_eq!(change.diff.text, b"@@ -1 +1 @@\n-port = 80\n+port = 8080\n");
    ///
    /// client.undo_last(&file, ChangeOptions::default()).await?;
    /// assert_eq!(client.read(&file).await?, b"port = 80\n");
    /// # Ok(()) }
    /// ```
    pub async fn edit(
        &self,
        place: &Place,
        edits: &[Edit],
        options: EditOptions,
    ) -> Result<FileChange> {
        self.change_one(
            place,
            ChangeJob::Edit { guard: options.guard, edits: edits.to_vec() },
            options.dry_run,
        )
        .await
    }

    /// Applies a unified diff whose paths start at `directory`. Every file is checked before any is
    /// changed, and after a failure [`Error::files`] says how each fared.
    ///
    /// ```
    /// # use longreach::{ChangeOptions, Client, FileAction, Patch, Place};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let scratch = tempfile::tempdir()?;
    /// # let (client, project) = (Client::new(), Place::local(&scratch));
    /// let patch = Patch::parse(b"--- /dev/null\n+++ b/NOTES\n@@ -0,0 +1 @@\n+hello\n", None)?;
    /// let changes = client.patch(&project, &patch, ChangeOptions::default()).await?;
    /// assert_eq!(changes[0].action, FileAction::Created);
    /// # Ok(()) }
    /// ```
    pub async fn patch(
        &self,
        directory: &Place,
        patch: &Patch,
        options: ChangeOptions,
    ) -> Result<Vec<FileChange>> {
        self.change(directory, ChangeJob::Patch(patch.diffs.clone()), options).await
    }

    /// Takes back the last write, edit, patch, replacement or hunk undo of a file, whichever client
    /// made it, unless the file has changed since. A rename is taken back at both of its paths.
    pub async fn undo_last(
        &self,
        place: &Place,
        options: ChangeOptions,
    ) -> Result<Vec<FileChange>> {
        self.change(place, ChangeJob::Undo, options).await
    }

    async fn change_one(&self, place: &Place, job: ChangeJob, dry_run: bool) -> Result<FileChange> {
        if place.is_spelled_as_directory() {
            return Err(Error::new(Code::WrongKind, format!("{place} is a directory, not a file"))
                .with_hint("name the file"));
        }
        let files = self.change(place, job, ChangeOptions { dry_run, yes: false }).await?;
        files.into_iter().next().ok_or_else(|| {
            Error::new(Code::Cancelled, "interrupted").with_effect(if dry_run {
                Effect::NotApplied
            } else {
                Effect::Applied
            })
        })
    }

    async fn change(
        &self,
        place: &Place,
        job: ChangeJob,
        options: ChangeOptions,
    ) -> Result<Vec<FileChange>> {
        let (operation, remark) = describe(&job);
        let act = Act::new(operation, [self.locate(place).await?]).with(Payload::Remark(remark));
        let job = &Parts::new(&job)?;
        let rounds = self.plan_and_apply(act, 1, options, |_, consent, pass| async move {
            let site = self.locate(place).await?.with(pass);
            let change = Change {
                workspace: site.workspace.as_path().into(),
                path: site.path.clone(),
                consent,
            };
            match exchange(self, &site, std::slice::from_ref(&site.location), change, job).await {
                (files, Ok(outcome)) => Ok(Round {
                    preview: pass.preview(|| preview(&files)),
                    ..Round::of_deletions(outcome, &site.location, files)
                }),
                (files, Err(error)) => Err(error.with_files(files)),
            }
        });
        Ok(rounds.await?.remove(0).result)
    }
}
