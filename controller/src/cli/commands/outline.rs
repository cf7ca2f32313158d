use std::ffi::OsString;

use serde_json::json;

use super::{Context, Failure, Outcome, Status};
use crate::cli::output::Output;
use crate::{Definition, Location, Place};

/// A generated line can be as long as its file.
const MAX_SIGNATURE: usize = 200;

/// Print a source file's definitions with their line ranges
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ctl outline vps:src/main.rs\n  ctl outline vps:bin/deploy --language python"
)]
pub(in crate::cli) struct Outline {
    /// The source file
    place: OsString,

    /// Its language, where the extension does not say
    #[arg(long, value_name = "NAME")]
    language: Option<String>,
}

impl Outline {
    pub(super) async fn run(self, context: &mut Context) -> Outcome {
        show(&Place::parse(self.place)?, self.language.as_deref(), context)
            .await
            .map(|()| Status::Done)
    }
}

pub(super) async fn show(
    place: &Place,
    language: Option<&str>,
    Context { client, output, .. }: &mut Context,
) -> Result<(), Failure> {
    let crate::Outline { location, definitions } = client.outline(place, language).await?;
    if definitions.is_empty() && output.is_for_reader() {
        output.tell("note", &format!("{location} defines nothing"))?;
    }
    for definition in &definitions {
        print(&location, definition, None, output)?;
        definition
            .members
            .iter()
            .try_for_each(|member| print(&location, member, Some(&definition.name), output))?;
    }
    Ok(())
}

fn print(
    file: &Location,
    definition: &Definition,
    parent: Option<&str>,
    output: &mut Output,
) -> Result<(), Failure> {
    let Definition { kind, name, signature, lines, .. } = definition;
    let value = json!({
        "place": output.place(file), "kind": kind, "name": name, "parent": parent, "signature": signature,
        "line": lines.start(), "end_line": lines.end(),
    });
    // Some start with an annotation, or with a type on a line of its own.
    let text =
        if signature.contains(&**name) { signature.clone() } else { format!("{kind} {name}") };
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let (range, indent) =
        (format!("{}-{}", lines.start(), lines.end()), if parent.is_some() { "  " } else { "" });
    output.result(
        value,
        format!("{range:<11} {indent}{:.MAX_SIGNATURE$}", text.trim_end_matches([' ', '{'])),
    )
}
