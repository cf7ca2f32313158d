//! `ssh.json`. Its format is shared with another program, so it gets no field of ours.

use std::path::{Path, PathBuf};

use longreach_helper::settings;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Address;
use crate::directories::write_atomically;
use crate::{Error, Result};

pub(super) const FILE_NAME: &str = "ssh.json";

/// One target in an `ssh.json`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TargetRecord {
    /// Lower-case letters, digits, `-` and `_`.
    pub id: String,
    /// `[user@]alias`.
    pub host: String,
    /// Where relative paths start. Absolute.
    pub workspace: PathBuf,
    /// An OpenSSH config, relative to the `ssh.json`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_file: Option<PathBuf>,
}

impl TargetRecord {
    fn from_json(mut fields: Map<String, Value>) -> Result<Self, String> {
        let mut optional = |field: &str| match fields.remove(field) {
            None => Ok(None),
            Some(Value::String(text)) => Ok(Some(text)),
            Some(_) => Err(format!("`{field}` must be a string")),
        };
        let (id, host, workspace) = (optional("id")?, optional("host")?, optional("workspace")?);
        let config_file = optional("configFile")?.map(Into::into);
        if let Some(unknown) = fields.keys().next() {
            return Err(format!(
                "unknown field `{unknown}`; the fields are id, host, workspace and configFile"
            ));
        }
        let required = |value: Option<String>, field| value.ok_or(format!("`{field}` is missing"));
        let (id, host) = (required(id, "id")?, required(host, "host")?);
        let record =
            Self { id, host, workspace: required(workspace, "workspace")?.into(), config_file };
        record.validate().map(|()| record)
    }

    pub(super) fn validate(&self) -> Result<(), String> {
        let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_');
        let fault = match Address::parse(&self.host) {
            _ if self.id.is_empty()
                || self.id.starts_with('-')
                || !self.id.bytes().all(is_allowed) =>
            {
                "`id` must be lower-case letters, digits, - and _, and not start with -"
            }
            _ if self.id == "local" => "`id` cannot be `local`, which means this machine",
            Err(why) => return Err(format!("`host` must be [user@]alias: {why}")),
            Ok(Address { port: Some(_), .. }) => {
                "`host` must be [user@]alias: a port belongs in the OpenSSH config"
            }
            _ if !self.workspace.is_absolute() => "`workspace` must be an absolute path",
            _ if self.config_file.as_ref().is_some_and(|path| path.is_empty()) => {
                "`configFile` is empty"
            }
            _ => return Ok(()),
        };
        Err(fault.into())
    }
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Layout<Record> {
    targets: Vec<Record>,
}

/// An `ssh.json`, which need not exist.
pub(super) struct RecordFile {
    pub(super) path: PathBuf,
    pub(super) text: String,
    pub(super) records: Vec<TargetRecord>,
}

impl RecordFile {
    pub(super) fn load(path: PathBuf) -> Result<Self> {
        let text = settings::read(&path)?;
        let records = text
            .as_deref()
            .map_or(Ok(Vec::new()), parse)
            .map_err(|why| settings::invalid(&path, why))?;
        Ok(Self { path, text: text.unwrap_or_default(), records })
    }

    pub(super) fn find(&self, id: &str) -> Option<&TargetRecord> {
        self.records.iter().find(|record| record.id == id)
    }

    /// The OpenSSH config that one of this file's records names.
    pub(super) fn config_file(&self, record: &TargetRecord) -> Option<PathBuf> {
        Some(
            self.path
                .parent()?
                .join(settings::expand_home(record.config_file.as_ref()?, &settings::home())),
        )
    }

    /// Changes the records of the file at `path`, one command at a time.
    pub(super) fn update(
        path: &Path,
        change: impl FnOnce(&mut Vec<TargetRecord>) -> Result<()>,
    ) -> Result<()> {
        let directory = path.parent().expect("a settings file is in a directory");
        let lock = std::fs::create_dir_all(directory).and_then(|()| std::fs::File::open(directory));
        let lock =
            lock.map_err(|error| Error::local_io("create the directory", directory, error))?;
        // Where the filesystem has no locks, only a simultaneous change could be lost.
        lock.lock().ok();

        let mut targets = Self::load(path.to_owned())?.records;
        change(&mut targets)?;
        let text = serde_json::to_string_pretty(&Layout { targets })
            .map_err(|error| Error::invalid(error.to_string()))?;
        write_atomically(path, (text + "\n").as_bytes())
    }
}

fn parse(text: &str) -> Result<Vec<TargetRecord>, String> {
    let layout: Layout<Value> = serde_json::from_str(text).map_err(|error| error.to_string())?;
    let mut records = Vec::<TargetRecord>::new();
    for (number, value) in (1..).zip(layout.targets) {
        let id = value
            .get("id")
            .and_then(Value::as_str)
            .map(|id| format!(" ({id:?})"))
            .unwrap_or_default();
        let record = match value {
            Value::Object(fields) => TargetRecord::from_json(fields),
            _ => Err("it must be an object".into()),
        };
        let unique =
            |record: TargetRecord| match records.iter().any(|earlier| earlier.id == record.id) {
                true => Err("`id` is the same as an earlier record's".into()),
                false => Ok(record),
            };
        records.push(record.and_then(unique).map_err(|why| format!("record {number}{id}: {why}"))?);
    }
    Ok(records)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_fault_names_its_record_and_field() {
        let good = r#"{"id": "a", "host": "me@box", "workspace": "/srv"}"#;
        for (second, expected) in [
            (good, r#"record 2 ("a"): `id` is the same"#),
            (
                r#"{"id": "B", "host": "h", "workspace": "/"}"#,
                r#"record 2 ("B"): `id` must be lower-case"#,
            ),
            (
                r#"{"id": "local", "host": "h", "workspace": "/"}"#,
                r#"record 2 ("local"): `id` cannot"#,
            ),
            (r#"{"id": "b", "host": "-oX", "workspace": "/"}"#, r#"record 2 ("b"): `host` must"#),
            (r#"{"id": "b", "host": "h:22", "workspace": "/"}"#, r#"record 2 ("b"): `host` must"#),
            (
                r#"{"id": "b", "host": "h", "workspace": "srv"}"#,
                r#"record 2 ("b"): `workspace` must"#,
            ),
            (
                r#"{"id": "b", "host": "h", "workspace": "/", "port": 1}"#,
                r#"record 2 ("b"): unknown field `port`"#,
            ),
            (
                r#"{"id": "b", "host": 7, "workspace": "/"}"#,
                r#"record 2 ("b"): `host` must be a string"#,
            ),
            (r#"{"host": "h", "workspace": "/"}"#, "record 2: `id` is missing"),
            ("[]", "record 2: it must be an object"),
        ] {
            let message = parse(&format!(r#"{{"targets": [{good}, {second}]}}"#)).unwrap_err();
            assert!(message.starts_with(expected), "{message}");
        }
        assert!(
            parse(r#"{"targets": [], "extra": 1}"#).unwrap_err().contains("unknown field `extra`")
        );
    }
}
