use longreach_protocol::Parts;
use longreach_protocol::ops::{Replace, Search, Selected};

use super::{FileChange, exchange, preview};
use crate::rules::{Act, Operation, Pass};
use crate::search::root;
use crate::site::{group, locations};
use crate::{Client, Code, Effect, Error, Location, Place, Query, Result, SearchOptions, Version};

/// How to [replace](Client::replace).
#[derive(Clone, Debug, Default)]
pub struct ReplaceOptions {
    /// Which files and matches count. Only what selects those has a say.
    pub search: SearchOptions,
    /// Make the changes. Otherwise they are only previewed.
    pub write: bool,
    /// Keep to these files, each only while it has that version.
    pub selection: Option<Vec<(Location, Version)>>,
}

impl ReplaceOptions {
    /// The options that make exactly the changes of `preview`.
    pub fn confirming(&self, preview: &[FileChange]) -> Self {
        let seen = preview.iter().filter_map(|file| Some((file.location.clone(), file.previous?)));
        Self { search: self.search.clone(), write: true, selection: Some(seen.collect()) }
    }
}

impl Client {
    /// Replaces every match of a literal or a regex, in one round trip for each machine, or of a
    /// structural pattern, in two. In `replacement`, `$1` and `${name}` stand for a regex's groups, and
    /// `$NAME` and `$$$NAME` for a pattern's variables.
    ///
    /// Each file is changed atomically and by itself. If some cannot be, as when they have changed
    /// since they matched, the others are, and [`Error::files`] says how each fared.
    ///
    /// ```
    /// # use longreach::{Client, Place, Query, ReplaceOptions};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let scratch = tempfile::tempdir()?;
    /// # std::fs::write(scratch.path().join("main.c"), "get_size();\n")?;
    /// # let (client, source) = (Client::new(), [Place::local(&scratch)]);
    /// let query = Query::Regex(r"get_(\w+)".into());
    /// let preview = client.replace(&query, "$1", &source, &ReplaceOptions::default()).await?;
    /// assert_eq!(preview[0].replacements, 1);
    ///
    /// let options = ReplaceOptions::default().confirming(&preview);
    /// client.replace(&query, "$1", &source, &options).await?;
    /// assert_eq!(client.read(&source[0].join("main.c")).await?, b"size();\n");
    /// # Ok(()) }
    /// ```
    pub async fn replace(
        &self,
        query: &Query,
        replacement: &str,
        places: &[Place],
        options: &ReplaceOptions,
    ) -> Result<Vec<FileChange>> {
        if options.search.limit.is_some() {
            return Err(Error::invalid("a replacement takes no limit")
                .with_hint("narrow it by place or by glob"));
        }
        let act = Act::new(Operation::Replace, self.locate_all(places).await?);
        let mut clearance = self.admit(act, !options.write)?;
        let pass = clearance.pass();
        let run = |options: ReplaceOptions, failed| async move {
            self.replace_all(query, replacement, places, &options, pass, failed).await
        };
        let result = async {
            if !clearance.is_reviewed() {
                return run(options.clone(), Vec::new()).await;
            }
            let found = run(ReplaceOptions { write: false, ..options.clone() }, Vec::new()).await;
            let files = match &found {
                Err(error) if matches!(error.code(), Code::Cancelled | Code::ConnectionLost) => &[],
                found => found.as_deref().unwrap_or_else(Error::files),
            };
            let (sound, failed): (Vec<_>, _) =
                files.iter().cloned().partition(|file| file.error.is_none());
            if sound.is_empty() {
                return found;
            }
            let plan = clearance.plan(Vec::new(), &preview(&sound));
            clearance.have_approved(self, plan).await?;
            run(options.confirming(&sound), failed).await
        }
        .await;
        clearance.finish(result)
    }

    /// `files` are those that have failed already.
    async fn replace_all(
        &self,
        query: &Query,
        replacement: &str,
        places: &[Place],
        options: &ReplaceOptions,
        pass: Pass,
        mut files: Vec<FileChange>,
    ) -> Result<Vec<FileChange>> {
        let interruption = self.interruption();
        let has_changed =
            |files: &[FileChange]| files.iter().any(|file| file.effect != Effect::NotApplied);
        let groups = group(self.locate_all(places).await?);
        for (index, sites) in groups.iter().enumerate() {
            let nearby: Vec<_> = locations(sites).cloned().collect();
            let is_here = |(file, _): &&(Location, _)| {
                nearby.iter().any(|root| {
                    file.target() == root.target() && file.path().starts_with(root.path())
                })
            };
            let selection = options.selection.as_ref().map(|files| {
                files
                    .iter()
                    .filter(is_here)
                    .map(|(file, version)| Selected {
                        path: file.path().into(),
                        version: *version,
                        splices: None,
                    })
                    .collect()
            });
            let search = Search {
                roots: sites.iter().map(root).collect(),
                query: query.clone(),
                options: options.search.clone(),
                sieves: Vec::new(),
            };
            let replace = Replace {
                workspace: sites[0].workspace.as_path().into(),
                search,
                replacement: replacement.into(),
                write: options.write,
            };
            let run = async {
                if interruption.is_cancelled() {
                    return Err(longreach_protocol::Error::cancelled().into());
                }
                let selection = match query {
                    #[cfg(feature = "structure")]
                    Query::Structure { .. } => Some(
                        self.unless_interrupted(self.rewrite(
                            query,
                            replacement,
                            sites,
                            &options.search,
                            selection,
                        ))
                        .await?,
                    ),
                    #[cfg(not(feature = "structure"))]
                    Query::Structure { .. } => return Err(Error::left_out("structure")),
                    _ => selection,
                };
                let (changes, reply) = exchange(
                    self,
                    &sites[0].clone().with(pass),
                    &nearby,
                    replace,
                    &Parts::new(&selection)?,
                )
                .await;
                files.extend(changes);
                reply
            };
            if let Err(error) = run.await {
                let has_rest =
                    index + 1 < groups.len() || files.iter().any(|file| file.error.is_some());
                let error = match error.effect() {
                    Effect::Applied if has_rest => error.with_effect(Effect::Partial),
                    _ => error.after_changes(has_changed(&files)),
                };
                let error = match (error.code(), error.effect()) {
                    (Code::ConnectionLost | Code::Cancelled, Effect::Partial) => error.with_hint(
                        "preview it before you run it again, since the new text may match too",
                    ),
                    _ => error,
                };
                return Err(error.with_files(files));
            }
        }
        let failures: Vec<_> = files.iter().filter_map(|file| file.error.as_ref()).collect();
        let error = match failures[..] {
            [] => return Ok(files),
            [only] => only.clone(),
            [first, ..] => {
                let code = if failures.iter().all(|error| error.code() == first.code()) {
                    first.code()
                } else {
                    Code::Incomplete
                };
                Error::new(code, format!("{} files cannot be changed", failures.len()))
                    .with_hint(first.hint())
            }
        };
        Err(error.after_changes(has_changed(&files)).with_files(files))
    }
}
