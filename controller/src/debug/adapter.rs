//! Chooses an adapter from the rows of `adapters.toml`, and fills in how it launches a program.

use std::path::Path;

use longreach_helper::settings;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Launch;
use crate::{Code, Command, Directories, Error, Result};

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    #[serde(default)]
    adapter: Vec<Adapter>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Adapter {
    pub(super) name: String,
    #[serde(default)]
    extensions: Vec<String>,
    interpreter: Option<String>,
    programs: String,
    #[serde(default)]
    check: Vec<String>,
    #[serde(default)]
    arguments: Vec<String>,
    launch: Map<String, Value>,
}

impl Adapter {
    pub(super) fn choose(launch: &Launch, directories: &Directories) -> Result<Self> {
        let file = directories.config.join("adapters.toml");
        let own = settings::read(&file)?.map(|text| toml::from_str::<Table>(&text)).transpose();
        let mut rows = own
            .map_err(|error| settings::invalid(&file, error.to_string()))?
            .unwrap_or_default()
            .adapter;
        rows.extend(
            toml::from_str::<Table>(include_str!("adapters.toml"))
                .expect("the table is tested")
                .adapter,
        );

        let program = launch.command.first().ok_or_else(|| {
            Error::invalid("there is nothing to debug")
                .with_hint("end with `-- PROGRAM ARGUMENT...`")
        })?;
        let extension = Path::new(program).extension().unwrap_or_default();
        let takes = |row: &Self, extension: &std::ffi::OsStr| {
            row.extensions.iter().any(|known| **known == *extension)
        };
        let index = match &launch.adapter {
            Some(name) => rows.iter().position(|row| row.name == *name),
            None => rows
                .iter()
                .position(|row| takes(row, extension) || row.is_interpreter(program))
                .or_else(|| rows.iter().position(|row| takes(row, "*".as_ref()))),
        };
        let names: Vec<_> = rows.iter().map(|row| &*row.name).collect();
        let unknown = Error::invalid("there is no such adapter")
            .with_hint(format!("choose one of {}", names.join(", ")));
        index.map(|index| rows.swap_remove(index)).ok_or(unknown)
    }

    fn is_interpreter(&self, program: &str) -> bool {
        let name = program.rsplit('/').next().unwrap_or_default();
        let version = self.interpreter.as_ref().and_then(|start| name.strip_prefix(start));
        version
            .is_some_and(|version| version.chars().all(|next| next.is_ascii_digit() || next == '.'))
    }

    /// Becomes the adapter, or ends with status 127.
    pub(super) fn command(&self, launch: &Launch) -> Command {
        let check = match &self.check[..] {
            [] => String::new(),
            words => format!(
                r#" && "$path" {} </dev/null"#,
                shlex::try_join(words.iter().map(|word| &**word)).unwrap_or_default()
            ),
        };
        let script = format!(
            r#"interpreter=$1; shift; for name in {}; do path=$(command -v "$name"){check} && exec "$path" "$@"; done; exit 127"#,
            self.programs
        );
        let interpreter = launch.command.first().filter(|first| self.is_interpreter(first));
        Command::new("sh")
            .args(["-c", &script, &self.name, interpreter.map_or("", |path| path)])
            .args(&self.arguments)
            .open_input()
    }

    pub(super) fn missing(&self) -> Error {
        Error::new(Code::CommandNotFound, format!("the target has no debug adapter {}", self.name))
            .with_hint(format!(
                "install it there; it is looked for as {}",
                self.programs.replace("\"$interpreter\" ", "a module of ")
            ))
    }

    /// The arguments of the launch request, and the file that it runs.
    pub(super) fn request(
        &self,
        launch: &Launch,
        directory: &Path,
    ) -> Result<(Value, Option<String>)> {
        let directory =
            directory.to_str().ok_or_else(|| Error::invalid("a debugger's paths must be UTF-8"))?;
        let absolute = |path: &String| {
            Path::new(directory)
                .join(path)
                .components()
                .collect::<std::path::PathBuf>()
                .display()
                .to_string()
        };
        let (interpreter, rest) = match &launch.command[..] {
            [first, rest @ ..] if self.is_interpreter(first) => {
                (Some(if first.contains('/') { absolute(first) } else { first.clone() }), rest)
            }
            all => (None, all),
        };
        let (program, module, arguments) = match rest {
            [flag, module, arguments @ ..] if flag == "-m" => (None, Some(module), arguments),
            [program, arguments @ ..] if !program.starts_with('-') => {
                (Some(absolute(program)), None, arguments)
            }
            _ => {
                return Err(Error::invalid("there is no program to debug")
                    .with_hint("after an interpreter comes a file, or -m MODULE"));
            }
        };
        let fill = |(name, value): (&String, &Value)| {
            let value = match value.as_str() {
                Some("$program") => json!(program),
                Some("$module") => json!(module),
                Some("$interpreter") => json!(interpreter),
                Some("$arguments") => json!(arguments),
                Some("$directory") => json!(directory),
                Some("$environment") => launch.environment.iter().cloned().collect(),
                Some("$environment_list") => launch
                    .environment
                    .iter()
                    .map(|(name, value)| format!("{name}={value}"))
                    .collect(),
                _ => value.clone(),
            };
            (!value.is_null()).then(|| (name.clone(), value))
        };
        Ok((self.launch.iter().filter_map(fill).collect(), program))
    }
}
