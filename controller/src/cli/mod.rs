//! The `ctl` command: the only part of this crate that prints or prompts.

mod commands;
mod console;
mod failure;
mod mcp;
mod output;
mod prompt;

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, CommandFactory, FromArgMatches, Parser};
use commands::Command;
use failure::{Failure, Role, Status};
use output::Output;
use tokio::signal::unix::{SignalKind, signal};

use crate::connection::{describe_helpers, holder};
use crate::{Client, ClientBuilder, Code, Effect, Error};

/// How long an interrupted change has to say what it did.
const GRACE: Duration = Duration::from_millis(900);

const AFTER_HELP: &str = "\
Examples:
  ctl copy app vps:app
  ctl search TODO vps:app
  ctl exec vps:app -- make test

Places:
  TARGET:path            on a target: an id from `ctl targets`, an OpenSSH alias or [user@]host;
                         a relative path starts at its workspace, ~/ at its home
  ssh://TARGET/abs/path  the same, percent-encoded
  path, local:path       on this machine

Exit status:
  0 done, 1 no match, 2 failed and nothing changed, 3 approval missing or refused,
  4 partly applied or unknown; exec, shell, job wait and job attach give the command's, or 125";

/// Work on another Linux machine as if it were local
#[derive(Parser)]
#[command(name = "ctl", bin_name = "ctl", after_help = AFTER_HELP, max_term_width = 100, args_override_self = true)]
struct Arguments {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    globals: Globals,
}

#[derive(Args)]
struct Globals {
    /// Make plain paths mean this target, with DIR as its workspace
    #[arg(long, global = true, value_name = "[USER@]HOST[:DIR]", help_heading = "Global options")]
    at: Option<OsString>,

    /// Use this OpenSSH config, as `ssh -F` does
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        env = "LONGREACH_SSH_CONFIG",
        hide_env_values = true,
        help_heading = "Global options"
    )]
    ssh_config: Option<OsString>,

    /// Print JSON Lines
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,

    /// Approve what a delete, a move or a mirror would ask about, but nothing that a rule in config.toml does
    #[arg(short, long, global = true, help_heading = "Global options")]
    yes: bool,

    /// Connect for this command only, and leave nothing running
    #[arg(long, global = true, env = "LONGREACH_NO_HOLDER", hide_env_values = true, value_parser = clap::builder::FalseyValueParser::new(), help_heading = "Global options")]
    no_holder: bool,
}

/// What a command works with.
struct Context {
    client: Client,
    output: Output,
    yes: bool,
}

/// Runs `ctl` with this process's arguments.
pub fn main() -> ExitCode {
    longreach_helper::platform::raise_descriptor_limit();
    if std::env::args_os().nth(1).is_some_and(|command| command == holder::COMMAND) {
        return holder::serve().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    let arguments = match parse() {
        Ok(arguments) => arguments,
        Err(error) => return failure::report_usage(&error, role_of_bad_arguments()),
    };
    // A server's stdout is its protocol's alone.
    let json = arguments.globals.json && !matches!(arguments.command, Command::Mcp(_));
    let mut output = Output::new(json, arguments.globals.at.is_some());
    let role = arguments.command.role();
    let client = match client(&arguments) {
        Ok(client) => client,
        Err(error) => return failure::report(Failure::Command(error), role, &mut output),
    };

    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
    let mut context = Context { client, output, yes: arguments.globals.yes };
    let result = runtime.block_on(async {
        let client = context.client.clone();
        let work = arguments.command.run(&mut context);
        // A read can simply die of a signal: its streams are cancelled with it.
        if role == Role::Changes { interruptible(work, &client).await } else { work.await }
    });
    // A prompt may still be waiting for its line.
    runtime.shutdown_background();
    match result.and_then(|status| context.output.flush().map(|()| status)) {
        Ok(status) => status.into(),
        Err(failure) => failure::report(failure, role, &mut context.output),
    }
}

fn parse() -> Result<Arguments, clap::Error> {
    // Each command that clap knows of gets a copy of the global options, and help needs them all set up.
    let alone = || {
        let all = Arguments::command();
        let named = std::env::args_os().skip(1).find_map(|word| all.find_subcommand(word))?.clone();
        let root = Globals::augment_args(clap::Command::new("ctl").args_override_self(true));
        root.subcommand(named).subcommand_required(true).try_get_matches().ok()
    };
    let in_full = || {
        let mut command = Arguments::command().version(version());
        command.build();
        command.try_get_matches()
    };
    Arguments::from_arg_matches(&alone().map_or_else(in_full, Ok)?)
}

/// A mistake in the arguments must not pass for the status of a command that was to be run.
fn role_of_bad_arguments() -> Role {
    let matches = Arguments::command().ignore_errors(true).try_get_matches().unwrap_or_default();
    match matches.subcommand().map(|(name, matches)| (name, matches.subcommand_name())) {
        Some(("exec" | "shell", _) | ("job", Some("wait" | "attach"))) => Role::Runs,
        _ => Role::Reads,
    }
}

fn version() -> String {
    let helpers: String = describe_helpers().map(|helper| format!("\nhelper: {helper}")).collect();
    format!(
        "{}{}",
        env!("CARGO_PKG_VERSION"),
        if helpers.is_empty() { "\nhelper: none" } else { &helpers }
    )
}

impl Globals {
    fn client(&self) -> crate::Result<ClientBuilder> {
        let mut builder = Client::builder();
        builder.ssh_config =
            self.ssh_config.clone().filter(|file| !file.is_empty()).map(Into::into);
        builder.holder = std::env::current_exe().ok().filter(|_| !self.no_holder);
        match &self.at {
            Some(at) => builder.at(at),
            None => Ok(builder),
        }
    }
}

fn client(arguments: &Arguments) -> crate::Result<Client> {
    let mut builder = arguments.globals.client()?;
    if matches!(arguments.command, Command::Mcp(_)) {
        // It lives long enough to hold its own connections, and its stdin is the protocol.
        builder.holder = None;
        return Ok(builder.agent().build());
    }
    if prompt::is_possible() && !arguments.command.never_prompts() {
        builder = builder.approver(prompt::approve);
    }
    Ok(builder.build())
}

/// Runs `work`. On a signal it is asked to stop, and gets a moment to say what it has done.
async fn interruptible(
    work: impl Future<Output = Result<Status, Failure>>,
    client: &Client,
) -> Result<Status, Failure> {
    let [mut interrupt, mut terminate] = [SignalKind::interrupt(), SignalKind::terminate()]
        .map(|kind| signal(kind).expect("a signal handler"));
    let mut work = std::pin::pin!(work);
    tokio::select! {
        result = &mut work => return result,
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    client.interrupt();
    let unanswered =
        |_| Err(Error::new(Code::Cancelled, "interrupted").with_effect(Effect::Unknown).into());
    tokio::time::timeout(GRACE, work).await.unwrap_or_else(unanswered)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check_examples(command: &clap::Command) {
        let name = command.get_bin_name().unwrap();
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let examples = help.split("\n\n").filter(|paragraph| paragraph.starts_with("Example"));
        let lines: Vec<_> = examples.flat_map(|paragraph| paragraph.lines().skip(1)).collect();
        assert!(lines.iter().any(|line| line.contains(name)), "`{name}` has no example");
        for line in lines {
            let words =
                shlex::split(line).expect(line).into_iter().skip_while(|word| word != "ctl");
            let words = words.take_while(|word| !word.starts_with(['|', '<', '>', '&']));
            if let Err(error) = Arguments::try_parse_from(words) {
                panic!("{line}: {error}");
            }
        }
        command
            .get_subcommands()
            .filter(|inner| inner.get_name() != "help")
            .for_each(check_examples);
    }

    #[test]
    fn every_command_has_examples_that_parse() {
        let mut command = Arguments::command();
        command.build();
        check_examples(&command);
    }
}
