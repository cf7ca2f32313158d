mod bash;
mod places;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use clap::{Arg, CommandFactory, FromArgMatches, ValueEnum};
use clap_complete::{ArgValueCompleter, CompletionCandidate, engine};
use longreach_helper::settings;

use super::{Context, Outcome, Status};
use crate::cli::{Arguments, Globals};
use crate::{Client, Place};

/// A login that takes longer goes on in the holder, and serves the next tab.
const PATIENCE: Duration = Duration::from_secs(3);

/// Print a script that completes commands, targets and places
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ctl completions bash > ~/.local/share/bash-completion/completions/ctl
  ctl completions zsh > ~/.zfunc/_ctl
  ctl completions fish > ~/.config/fish/completions/ctl.fish")]
pub(in crate::cli) struct Completions {
    /// The shell to write it for
    shell: Shell,

    /// How the script asks: the words up to the cursor, or from bash the line. Each line of the answer is the
    /// rest of a candidate, a tab and its help. Status 1 leaves it to the shell's own file names.
    #[arg(last = true, hide = true)]
    typed: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Shell {
    Bash,
    Fish,
    Zsh,
}

impl Completions {
    pub(super) async fn run(self, Context { output, .. }: &mut Context) -> Outcome {
        let Some(first) = self.typed.first() else {
            let script = match self.shell {
                Shell::Bash => include_str!("ctl.bash"),
                Shell::Fish => include_str!("ctl.fish"),
                Shell::Zsh => include_str!("ctl.zsh"),
            };
            return output.bytes(script.as_bytes()).map(|()| Status::Done);
        };
        let line =
            (self.shell == Shell::Bash).then(|| bash::Line::parse(first.as_bytes())).flatten();
        let words = line.as_ref().map_or(&self.typed, |line| &line.words);
        let Some(rests) = rests(words).await else { return Ok(Status::NoMatch) };
        for (rest, help) in rests {
            if let Some(keys) =
                line.as_ref().map_or(Some(rest.clone()), |line| line.keys_for(&rest))
            {
                output.bytes(&[&keys, &b"\t"[..], help.as_bytes(), b"\n"].concat())?;
            }
        }
        Ok(Status::Done)
    }
}

/// What could follow the last of `words`, each with its help. `None` if that may be a local file.
async fn rests(words: &[OsString]) -> Option<Vec<(Vec<u8>, String)>> {
    let (word, before) = words.split_last()?;
    let word = word.as_bytes();
    // A redirection's file is on this machine.
    if matches!(word, [b'<' | b'>', ..]) || matches!(before.last()?.as_bytes(), [.., b'<' | b'>']) {
        return None;
    }
    let mut command = Arguments::command();
    command.build();
    let offers =
        engine::complete(&mut with_marks(command), words.into(), before.len(), None).ok()?;
    // The shell has expanded nothing yet.
    let expanded =
        before.iter().map(|word| settings::expand_home(word.as_ref(), &settings::home()));
    let globals = Arguments::command().ignore_errors(true).try_get_matches_from(expanded).ok()?;
    let client = Globals::from_arg_matches(&globals).ok()?.client().ok()?.build();

    // What follows `--` is for a program on the target.
    let (mut candidates, mut is_remote) = (Vec::new(), before.iter().any(|word| word == "--"));
    for offer in offers.iter().filter(|offer| !offer.is_hide_set()) {
        let value = offer.get_value().as_bytes();
        match offer.get_id().and_then(|id| Subject::from_str(id, false).ok()) {
            // The value of a mark is what precedes the place in the word, such as `--at=`. So may `raw:` or `job:`.
            Some(subject) => {
                let rest = word.strip_prefix(value)?;
                let has_prefix = rest.starts_with(b"raw:") || rest.starts_with(b"job:ssh://");
                let (value, place) = word.split_at(value.len() + if has_prefix { 4 } else { 0 });
                is_remote |= subject != Subject::Place || is_on_a_target(place, &client);
                let found = subject.candidates(place, &client).await;
                candidates.extend(found.iter().map(|one| ([value, one].concat(), String::new())));
            }
            None if value.starts_with(b"-") && !word.starts_with(b"-") => {}
            None => {
                let help = offer.get_help().map(ToString::to_string).unwrap_or_default();
                candidates.push((value.into(), help.lines().next().unwrap_or_default().into()));
            }
        }
    }
    // A name from a target must not steer the terminal, or end the line.
    let rests: Vec<_> = candidates
        .into_iter()
        .filter(|(value, _)| !String::from_utf8_lossy(value).contains(char::is_control))
        .filter_map(|(value, help)| Some((value.strip_prefix(word)?.into(), help)))
        .collect();
    (is_remote || !rests.is_empty()).then_some(rests)
}

fn is_on_a_target(word: &[u8], client: &Client) -> bool {
    client.options().at.is_some()
        || Place::parse(OsStr::from_bytes(word)).is_ok_and(|place| place.target().is_some())
}

/// What an argument names, where clap cannot know the candidates.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Subject {
    Job,
    Place,
    Target,
}

impl Subject {
    fn of(argument: &Arg) -> Option<Self> {
        let name = argument.get_value_names()?.first()?.as_str();
        match name {
            "JOB" => Some(Self::Job),
            _ if name.starts_with("TARGET") || argument.get_id() == "at" => Some(Self::Target),
            _ if name.contains("PLACE") || matches!(name, "DIR" | "SRC|DEST") => Some(Self::Place),
            _ => None,
        }
    }

    async fn candidates(self, word: &[u8], client: &Client) -> Vec<Vec<u8>> {
        let mut found = places::targets(word, if self == Self::Target { "" } else { ":" }, client);
        // A target is no candidate for itself once its colon is there.
        found.retain(|target| self == Self::Target || target != word);
        let asked = async {
            match self {
                Self::Job => places::jobs(word, client).await,
                Self::Target if !word.contains(&b':') => Ok(Vec::new()),
                Self::Place | Self::Target => places::entries(word, client).await,
            }
        };
        found.extend(tokio::time::timeout(PATIENCE, asked).await.into_iter().flatten().flatten());
        found
    }
}

/// Makes each argument that has a [`Subject`] offer that as a mark, since clap cannot wait for a target.
fn with_marks(command: clap::Command) -> clap::Command {
    let mark = |argument: Arg| match Subject::of(&argument).and_then(|one| one.to_possible_value())
    {
        Some(subject) => argument.add(ArgValueCompleter::new(move |_: &OsStr| {
            vec![CompletionCandidate::new("").id(Some(subject.get_name().into()))]
        })),
        None => argument,
    };
    command.mut_args(mark).mut_subcommands(with_marks)
}
