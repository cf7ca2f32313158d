//! From a command's definition to a tool's schema, and from a tool's arguments back to the command.

use std::any::TypeId;
use std::sync::Arc;
use std::time::Duration;

use clap::{Arg, ArgAction, Command};
use rmcp::model::{JsonObject, ToolAnnotations, object};
use serde_json::{Value, json};

use super::tools::{Nature, Parameter, Tool};
use crate::{Error, Result};

const ACTION: &str = "action";

fn subcommand<'a>(parent: &'a Command, name: &str) -> &'a Command {
    parent.find_subcommand(name).expect("every tool is a command")
}

fn argument<'a>(command: &'a Command, parameter: &Parameter) -> Option<&'a Arg> {
    let with_id = |id| command.get_arguments().find(|argument| argument.get_id() == id);
    with_id(parameter.name).or_else(|| with_id(parameter.id))
}

fn takes_several(parameter: &Parameter, argument: &Arg) -> bool {
    !parameter.is_single && matches!(argument.get_action(), ArgAction::Append)
}

fn json_type(argument: &Arg) -> &'static str {
    let integers =
        [TypeId::of::<i64>(), TypeId::of::<u64>(), TypeId::of::<u16>(), TypeId::of::<usize>()];
    match argument.get_value_parser().type_id() {
        _ if !argument.get_action().takes_values() => "boolean",
        parsed if parsed == TypeId::of::<Duration>() || parsed == TypeId::of::<f64>() => "number",
        parsed if integers.iter().any(|integer| parsed == *integer) => "integer",
        _ => "string",
    }
}

fn property(parameter: &Parameter, argument: &Arg) -> Value {
    let mut schema = json!({ "type": json_type(argument) });
    if takes_several(parameter, argument) {
        schema = json!({ "type": "array", "items": schema });
    }
    let help = parameter.help.map(Into::into).or(argument.get_help().map(ToString::to_string));
    if let Some(help) = help.filter(|help| !help.is_empty()) {
        schema["description"] = json!(help);
    }
    schema
}

pub(super) fn describe(tool: &Tool, commands: &Command) -> rmcp::model::Tool {
    let command = subcommand(commands, tool.name);
    let (mut properties, mut required) = (JsonObject::new(), Vec::new());
    if !tool.actions.is_empty() {
        properties.insert(ACTION.into(), json!({ "type": "string", "enum": tool.actions }));
        required.push(ACTION);
    }
    for parameter in tool.parameters {
        let mut candidates =
            tool.actions.iter().map(|action| subcommand(command, action)).chain([command]);
        let found = candidates.find_map(|command| argument(command, parameter));
        properties.insert(
            parameter.name.into(),
            property(parameter, found.expect("every parameter is an argument")),
        );
        required.extend(parameter.is_required.then_some(parameter.name));
    }
    let mut input = json!({ "type": "object", "properties": properties });
    if !required.is_empty() {
        input["required"] = json!(required);
    }

    let common = [("text", "string"), ("rest", "string"), ("error", "object")];
    let fields =
        common.iter().chain(tool.facts).map(|(name, kind)| (*name, json!({ "type": kind })));
    let output =
        json!({ "type": "object", "properties": Value::from_iter(fields), "required": ["text"] });
    let hints = ToolAnnotations::new()
        .read_only(matches!(tool.nature, Nature::Reads | Nature::Browses))
        .destructive(matches!(tool.nature, Nature::Destroys | Nature::Runs))
        .open_world(matches!(tool.nature, Nature::Runs | Nature::Browses));
    let about = command.get_about().filter(|_| tool.about.is_empty());
    rmcp::model::Tool::new(
        tool.name,
        about.map_or(tool.about.into(), ToString::to_string),
        object(input),
    )
    .with_raw_output_schema(Arc::new(object(output)))
    .with_annotations(hints)
}

fn invalid(message: String) -> Error {
    Error::invalid(message).with_hint("see the tool's input schema")
}

/// The words that say what `arguments` do. No value can be taken for an option.
pub(super) fn command_line(
    tool: &Tool,
    commands: &Command,
    arguments: &JsonObject,
) -> Result<Vec<String>> {
    let (mut command, mut words) = (subcommand(commands, tool.name), vec![tool.name.to_owned()]);
    if !tool.actions.is_empty() {
        let action = arguments
            .get(ACTION)
            .and_then(Value::as_str)
            .filter(|action| tool.actions.contains(action));
        let action = action
            .ok_or_else(|| invalid(format!("{ACTION} is one of {}", tool.actions.join(", "))))?;
        command = subcommand(command, action);
        words.push(action.into());
    }
    let names = || tool.parameters.iter().map(|parameter| parameter.name);
    let is_known =
        |name: &str| names().any(|known| known == name) || (name == ACTION && words.len() > 1);
    if let Some(name) = arguments.keys().find(|name| !is_known(name)) {
        return Err(invalid(format!(
            "there is no argument {name:?}, only [{}]",
            names().collect::<Vec<_>>().join(", ")
        )));
    }

    let (mut operands, mut trailing) = (Vec::new(), Vec::new());
    for parameter in tool.parameters {
        let (name, default) = (parameter.name, parameter.default.map(Value::from));
        // Some models fill in every field.
        let is_given = |value: &&Value| {
            ![json!(null), json!(false), json!([])].contains(value)
                && (parameter.is_required || *value != "")
        };
        let value = match arguments.get(name).filter(is_given).or(default.as_ref()) {
            None if parameter.is_required => return Err(invalid(format!("{name} is missing"))),
            None => continue,
            Some(value) => value,
        };
        let unused = || invalid(format!("{} takes no {name}", command.get_name()));
        let argument = argument(command, parameter).ok_or_else(unused)?;
        let values = value.as_array().filter(|_| takes_several(parameter, argument));
        for value in values.map_or(std::slice::from_ref(value), Vec::as_slice) {
            let text = match (json_type(argument), value) {
                ("boolean", Value::Bool(_)) => None,
                (kind, Value::String(text)) if kind != "boolean" => Some(text.clone()),
                // To JSON Schema, 2.0 is an integer.
                ("integer", Value::Number(number)) => {
                    Some(number.to_string().trim_end_matches(".0").into())
                }
                (kind, Value::Number(number)) if kind != "boolean" => Some(number.to_string()),
                (kind, _) => return Err(invalid(format!("{name} must be of the type {kind}"))),
            };
            match (argument.get_long(), text) {
                (Some(flag), Some(text)) => words.push(format!("--{flag}={text}")),
                (Some(flag), None) => words.push(format!("--{flag}")),
                (None, text) if argument.is_last_set() => trailing.extend(text),
                (None, text) => operands.extend(text),
            }
        }
    }
    // Where `--` starts a program's arguments, the only operand is a directory.
    match command.get_arguments().any(Arg::is_last_set) {
        true => words.extend(
            operands
                .into_iter()
                .map(|path| if path.starts_with('-') { format!("./{path}") } else { path })
                .chain(["--".into()])
                .chain(trailing),
        ),
        false => words.extend(["--".into()].into_iter().chain(operands)),
    }
    Ok(words)
}
