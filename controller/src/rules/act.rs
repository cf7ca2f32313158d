//! A change, as the rules see it.

use longreach_protocol::ops::{Invocation, Program};

use super::{Category, risk};
use crate::site::Site;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Operation {
    Write,
    Edit,
    Patch,
    Replace,
    Undo,
    Mkdir,
    Copy,
    Move,
    Delete,
    Stage,
    Unstage,
    Exec,
    JobStart,
    JobSend,
    JobStop,
    JobRemove,
    ContainerStart,
    Purge,
    #[cfg(feature = "web")]
    Fetch,
    #[cfg(feature = "web")]
    Forward,
    #[cfg(feature = "debug")]
    Debug,
}

impl Operation {
    fn row(self) -> (&'static str, &'static [Category]) {
        use Category::{Delete, Exec, Stage, Write};
        match self {
            Self::Write => ("write", &[Write]),
            Self::Edit => ("edit", &[Write]),
            Self::Patch => ("patch", &[Write]),
            Self::Replace => ("replace", &[Write]),
            Self::Undo => ("undo", &[Write, Stage]),
            Self::Mkdir => ("mkdir", &[Write]),
            Self::Copy => ("copy", &[Write]),
            Self::Move => ("move", &[Write, Delete]),
            Self::Delete => ("delete", &[Delete]),
            Self::Stage => ("stage", &[Stage]),
            Self::Unstage => ("unstage", &[Stage]),
            Self::Exec => ("exec", &[Exec]),
            Self::JobStart => ("job-start", &[Exec]),
            Self::JobSend => ("job-send", &[Exec]),
            Self::JobStop => ("job-stop", &[Exec]),
            Self::JobRemove => ("job-remove", &[Exec]),
            Self::ContainerStart => ("container-start", &[Exec]),
            Self::Purge => ("purge", &[Delete]),
            #[cfg(feature = "web")]
            Self::Fetch => ("fetch", &[Category::Network]),
            #[cfg(feature = "web")]
            Self::Forward => ("forward", &[Category::Network]),
            #[cfg(feature = "debug")]
            Self::Debug => ("debug", &[Exec]),
        }
    }

    /// Whether a read-only target allows it.
    pub(super) fn only_looks(self) -> bool {
        self.name() == "fetch"
    }

    pub(super) fn name(self) -> &'static str {
        self.row().0
    }

    pub(super) fn categories(self) -> &'static [Category] {
        self.row().1
    }
}

/// What a change is made with, as far as that is known without asking the target.
pub(crate) enum Payload {
    /// In words. It may be empty.
    Remark(String),
    Command(Box<Invocation>),
    /// What is typed into a job, which may be a shell.
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    Input(Vec<u8>),
    /// A URL or an expression: no shell reads it, but it may hold a secret.
    #[cfg(any(feature = "debug", feature = "web"))]
    Text(String),
}

impl Payload {
    pub(super) fn hash(&self) -> Option<String> {
        let hash = |bytes: &[u8]| Some(blake3::hash(bytes).to_string());
        match self {
            Self::Remark(_) => None,
            Self::Input(bytes) => hash(bytes),
            #[cfg(any(feature = "debug", feature = "web"))]
            Self::Text(text) => hash(text.as_bytes()),
            Self::Command(invocation) => match &invocation.program {
                Program::Script(script) => hash(script),
                Program::Arguments(words) => {
                    hash(&words.iter().map(|word| &**word).collect::<Vec<_>>().join(&0))
                }
                Program::LoginShell => None,
            },
        }
    }

    pub(super) fn text(&self) -> Vec<u8> {
        let invocation = match self {
            Self::Remark(text) => return text.clone().into(),
            Self::Input(bytes) => return bytes.clone(),
            #[cfg(any(feature = "debug", feature = "web"))]
            Self::Text(text) => return text.clone().into(),
            Self::Command(invocation) => invocation,
        };
        let quote = |word| shlex::bytes::try_quote(word).expect("an invocation holds no NUL");
        let variables = invocation.variables.iter();
        let mut lines: Vec<_> = variables
            .map(|(name, value)| [b"export ", &*quote(name), b"=", &quote(value)].concat())
            .collect();
        lines.push(match &invocation.program {
            Program::Script(script) => script.to_vec(),
            Program::Arguments(words) => {
                words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(&b' ')
            }
            Program::LoginShell => b"# a login shell".to_vec(),
        });
        lines.extend(invocation.has_input.then(|| b"# with input, which cannot be shown".to_vec()));
        lines.join(&b'\n')
    }
}

pub(crate) struct Act {
    pub(crate) operation: Operation,
    /// Those whose rules count. There is at least one.
    pub(crate) changed: Vec<Site>,
    pub(crate) read: Vec<Site>,
    pub(crate) job: Option<String>,
    pub(crate) payload: Payload,
}

impl Act {
    pub(crate) fn new(operation: Operation, changed: impl IntoIterator<Item = Site>) -> Self {
        let (changed, payload) = (changed.into_iter().collect(), Payload::Remark(String::new()));
        Self { operation, changed, read: Vec::new(), job: None, payload }
    }

    pub(crate) fn on_job(operation: Operation, site: Site, name: &str) -> Self {
        Self { job: Some(name.into()), ..Self::new(operation, [site]) }
    }

    pub(crate) fn with(self, payload: Payload) -> Self {
        Self { payload, ..self }
    }

    pub(super) fn site(&self) -> &Site {
        &self.changed[0]
    }

    /// With targets as the user knows them.
    pub(super) fn urls(&self) -> Vec<String> {
        let url = |site: &Site| crate::place::url(site.target_name(), site.location.path());
        let job = self.job.iter().map(|name| match self.site().target_name() {
            Some(target) => format!("job:ssh://{target}/{name}"),
            None => format!("job:local:{name}"),
        });
        let has_directory = self.job.is_none() || matches!(self.payload, Payload::Command(_));
        self.changed
            .iter()
            .filter(|_| has_directory)
            .chain(&self.read)
            .map(url)
            .chain(job)
            .collect()
    }

    pub(super) fn risks(&self) -> Vec<Category> {
        let site = self.site();
        let directory = if let Payload::Input(_) = self.payload {
            &site.workspace
        } else {
            site.location.path()
        };
        let mut scan = risk::Scan::new(directory, site.connection.hello.home.as_path());
        match &self.payload {
            Payload::Remark(_) => {}
            #[cfg(any(feature = "debug", feature = "web"))]
            Payload::Text(_) => {}
            Payload::Input(text) => scan.script(&String::from_utf8_lossy(text)),
            Payload::Command(invocation) => match &invocation.program {
                Program::Script(script) => scan.script(&String::from_utf8_lossy(script)),
                Program::Arguments(words) => scan.command(
                    &words
                        .iter()
                        .map(|word| String::from_utf8_lossy(word).into())
                        .collect::<Vec<_>>(),
                ),
                Program::LoginShell => {}
            },
        }
        scan.risks.extend((self.operation == Operation::JobStart).then_some(Category::Background));
        scan.risks
            .extend(self.operation.categories().iter().filter(|kind| **kind == Category::Network));
        scan.risks.into_iter().collect()
    }
}
