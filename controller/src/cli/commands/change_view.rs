//! The results that `write`, `edit`, `patch`, `undo` and `search --replace` share.

use std::ffi::OsString;
use std::io::{IsTerminal, Read};

use anstyle::{AnsiColor, Style};
use longreach_protocol::ops::MAX_SNAPSHOT;
use serde_json::{Value, json};

use super::{Failure, Outcome, Status};
use crate::cli::output::{self, Output, plural, set_text};
use crate::{Client, DiffText, Effect, Error, FileAction, FileChange, Result};

/// `given`, or else all of stdin, up to a byte more than any text may have.
pub(super) async fn text_or_stdin(given: Option<OsString>, client: &Client) -> Result<Vec<u8>> {
    match given {
        Some(text) => Ok(text.into_encoded_bytes()),
        None => client.unless_interrupted(read_stdin()).await,
    }
}

async fn read_stdin() -> Result<Vec<u8>> {
    if std::io::stdin().is_terminal() {
        output::tell(output::NOTE, "note", "reading the text from the terminal; Ctrl-D ends it");
    }
    let read = || {
        let mut bytes = Vec::new();
        std::io::stdin().take(MAX_SNAPSHOT + 1).read_to_end(&mut bytes).map(|_| bytes)
    };
    let bytes = tokio::task::spawn_blocking(read).await.expect("reading does not panic");
    bytes.map_err(|error| longreach_protocol::Error::io("read stdin", error).into())
}

/// How much is said of each file.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Detail {
    /// A line.
    Summary,
    /// Its diff, then that line.
    Full,
    /// Its diff alone. Nothing has changed.
    DryRun,
}

impl Detail {
    pub(super) fn unless(self, dry_run: bool) -> Self {
        if dry_run { Self::DryRun } else { self }
    }
}

/// Prints each file. After a failure that concerns several, says how each fared.
pub(super) fn finish(
    result: Result<Vec<FileChange>>,
    detail: Detail,
    output: &mut Output,
) -> Outcome {
    match result {
        Ok(files) => {
            files.iter().try_for_each(|file| print(file, detail, output)).map(|()| Status::Done)
        }
        Err(error) => {
            let files = if error.files().len() > 1 || error.is_only_a_lost_answer() {
                error.files()
            } else {
                &[]
            };
            // The failure matters more than a reader that has gone.
            files.iter().try_for_each(|file| print(file, detail, output)).ok();
            Err(error.into())
        }
    }
}

fn print(file: &FileChange, detail: Detail, output: &mut Output) -> Result<(), Failure> {
    if output.is_json() {
        return output.json(&to_json(file, detail, output));
    }
    if let Some(error) = &file.error {
        return output.note(error);
    }
    // A model's versions are kept for it.
    let version = file.version.filter(|_| !output.is_for_model());
    output
        .transcript()
        .into_iter()
        .for_each(|transcript| transcript.memory.borrow_mut().follow(file));
    let is_held_back = detail != Detail::DryRun
        && file.action != FileAction::Unchanged
        && file.effect == Effect::NotApplied;
    if detail != Detail::Summary && !is_held_back && !file.diff.text.is_empty() {
        let name = |absent| match &file.partner {
            Some(from) if absent == FileAction::Created => output.spell(from),
            _ if file.action == absent => b"/dev/null".to_vec(),
            _ => output.spell(&file.location),
        };
        for line in [
            [b"--- ", &name(FileAction::Created)[..]].concat(),
            [b"+++ ", &name(FileAction::Deleted)[..]].concat(),
        ] {
            output.text(Style::new().bold(), &line)?;
            output.bytes(b"\n")?;
        }
        print_diff(&file.diff, output)?;
        if detail == Detail::DryRun {
            return Ok(());
        }
    }
    summary(file, version, detail == Detail::DryRun, is_held_back)
        .map_or(Ok(()), |line| output.result(Value::Null, line))
}

/// `None` for the old path of a rename, which the new one speaks for.
fn summary(
    file: &FileChange,
    version: Option<crate::Version>,
    dry_run: bool,
    is_held_back: bool,
) -> Option<String> {
    let (done, to_do) = match (file.action, &file.partner) {
        (FileAction::Unchanged, _) => {
            return Some(format!(
                "{} is unchanged{}",
                file.location,
                version.map(|version| format!("; version {version}")).unwrap_or_default()
            ));
        }
        (FileAction::Deleted, Some(_)) if !is_held_back => return None,
        (FileAction::Created, Some(from)) => {
            (format!("renamed {from} to"), format!("rename {from} to"))
        }
        (FileAction::Created, _) => ("created".into(), "create".into()),
        (FileAction::Modified, _) => ("changed".into(), "change".into()),
        (FileAction::Deleted, _) => ("deleted".into(), "delete".into()),
    };
    if dry_run || is_held_back {
        return Some(format!(
            "{} {to_do} {}",
            if dry_run { "would" } else { "did not" },
            file.location
        ));
    }
    let DiffText { added, removed, .. } = file.diff;
    let remarks = [
        (file.replacements > 1).then(|| plural(file.replacements, "replacement", "replacements")),
        (added + removed > 0).then(|| format!("+{added} -{removed}")),
        file.in_place.then(|| "written in place".into()),
        version.map(|version| format!("version {version}")),
    ];
    Some(
        std::iter::once(format!("{done} {}", file.location))
            .chain(remarks.into_iter().flatten())
            .collect::<Vec<_>>()
            .join("; "),
    )
}

fn to_json(file: &FileChange, detail: Detail, output: &Output) -> Value {
    let text = |version: Option<crate::Version>| version.map(|version| version.to_string());
    let mut value = json!({
        "place": output.place(&file.location),
        "action": file.action,
        "effect": file.effect,
        "dry_run": detail == Detail::DryRun,
        "version": text(if file.effect == Effect::Applied || file.action == FileAction::Unchanged { file.version } else { file.previous }),
        "previous": text(file.previous),
        "in_place": file.in_place,
        "undoable": file.undoable,
        "replacements": file.replacements,
    });
    if let Some(partner) = &file.partner {
        value[if file.action == FileAction::Deleted { "renamed_to" } else { "renamed_from" }] =
            json!(output.place(partner));
    }
    if let Some(error) = &file.error {
        value["failure"] = json!({ "code": error.code(), "message": error.message() });
    }
    set_diff(&mut value, &file.diff);
    value
}

pub(super) fn set_diff(value: &mut Value, diff: &DiffText) {
    set_text(value, "diff", &diff.text);
    for (name, field) in [
        ("added", json!(diff.added)),
        ("removed", json!(diff.removed)),
        ("binary", json!(diff.binary)),
        ("cut", json!(diff.cut)),
    ] {
        value[name] = field;
    }
}

pub(super) fn print_diff(diff: &DiffText, output: &mut Output) -> Result<(), Failure> {
    if output.is_for_reader() {
        for line in diff.text.split_inclusive(|byte| *byte == b'\n') {
            let style = match line[0] {
                b'+' => AnsiColor::Green.on_default(),
                b'-' => AnsiColor::Red.on_default(),
                b'@' => AnsiColor::Cyan.on_default(),
                _ => Style::new(),
            };
            output.text(
                style,
                line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line),
            )?;
            output.bytes(b"\n")?;
        }
    } else {
        output.bytes(&diff.text)?;
    }
    if diff.cut {
        output.tell(
            "note",
            &format!(
                "the diff is cut at {} KiB; in all it adds {} lines and removes {}",
                DiffText::LIMIT >> 10,
                diff.added,
                diff.removed
            ),
        )?;
    }
    Ok(())
}

/// The value of `--expect`.
pub(super) fn guard(expect: Option<&str>) -> Result<crate::Guard> {
    let parse = |text: &str| {
        text.parse().map_err(|why: &str| {
            Error::invalid(why).with_hint("`ctl stat` and `ctl read --json` give a file's version")
        })
    };
    expect.map_or(Ok(crate::Guard::None), |text| parse(text).map(crate::Guard::Version))
}
