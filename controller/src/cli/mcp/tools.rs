//! Which commands are tools, and which of their arguments a model gets. Types, checks and help come
//! from the commands themselves.

/// The fields of a command's JSON result that a model gets beside the text, with their types.
pub(super) type Facts = &'static [(&'static str, &'static str)];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Nature {
    Reads,
    /// It can read web pages too.
    Browses,
    /// It does more than add, which is what MCP calls destructive.
    Destroys,
    /// It can do anything, on other machines too.
    Runs,
}

pub(super) struct Tool {
    pub(super) name: &'static str,
    pub(super) nature: Nature,
    /// In place of the command's summary, where a model needs another.
    pub(super) about: &'static str,
    /// Its subcommands, which the parameter `action` chooses from.
    pub(super) actions: &'static [&'static str],
    /// Those without a flag are in their order on the command line.
    pub(super) parameters: &'static [Parameter],
    pub(super) facts: Facts,
}

pub(super) struct Parameter {
    pub(super) name: &'static str,
    /// The command's own name for it, if it has no argument of that name.
    pub(super) id: &'static str,
    pub(super) help: Option<&'static str>,
    /// It takes one value, even where the command takes several.
    pub(super) is_single: bool,
    pub(super) is_required: bool,
    pub(super) default: Option<&'static str>,
}

const fn arg(name: &'static str) -> Parameter {
    Parameter { name, id: name, help: None, is_single: false, is_required: false, default: None }
}

/// One whose name says it all.
const fn bare(name: &'static str) -> Parameter {
    arg(name).help("")
}

impl Parameter {
    const fn of(self, id: &'static str) -> Self {
        Self { id, ..self }
    }

    const fn help(self, help: &'static str) -> Self {
        Self { help: Some(help), ..self }
    }

    const fn single(self) -> Self {
        Self { is_single: true, ..self }
    }

    const fn required(self) -> Self {
        Self { is_required: true, ..self }
    }

    const fn or(self, default: &'static str) -> Self {
        Self { default: Some(default), ..self }
    }
}

const TOOL: Tool = Tool {
    name: "",
    nature: Nature::Destroys,
    about: "",
    actions: &[],
    parameters: &[],
    facts: &[],
};

const PLACE: Parameter = bare("place").required();
const DIRECTORY: Parameter = arg("place").help("Default: the workspace");
const TARGET: Parameter = arg("place").help("The target, if there are several");
const SOURCES: Parameter = arg("sources").of("places").help("").required();
const DESTINATION: Parameter =
    arg("destination").of("places").single().required().help(
        "The resulting path; with several sources or a final /, the directory to put them in",
    );
const HUNKS: &[Parameter] =
    &[arg("place").required(), arg("anchors").help("From changes. Default: all")];
const COMMAND: Parameter = arg("command").of("script").help("A script for the account's shell");
const COUNTS: Facts = &[("files", "integer"), ("bytes", "integer"), ("unchanged", "integer")];
const RUN: Facts =
    &[("state", "string"), ("status", "integer"), ("id", "string"), ("cursor", "integer")];

pub(super) const TOOLS: &[Tool] = &[
    Tool { name: "targets", nature: Nature::Reads, about: "List the remote machines and their workspaces", ..TOOL },
    Tool {
        name: "read",
        nature: Nature::Browses,
        about: "Read remote files with numbered lines, or images. Also reads an OUTPUT#… that was cut",
        parameters: &[arg("places").help("Up to 20 files").required(), arg("offset"), arg("limit"), arg("raw")],
        ..TOOL
    },
    Tool { name: "list", nature: Nature::Reads, parameters: &[DIRECTORY.of("places").single(), arg("depth"), arg("long")], ..TOOL },
    Tool {
        name: "search",
        nature: Nature::Browses,
        about: "Search remote files as ripgrep does, with smart case. Gives a SEARCH#… selection for edit",
        parameters: &[
            arg("query").of("words").single().required().help(
                r#"Literal text, regex:PATTERN, "a" AND ("b" OR "c") NOT "d", files:GLOB, files:FUZZY, ast:PATTERN (ast-grep) or process:TEXT"#,
            ),
            arg("places").of("words").help("Default: the workspace"),
            arg("glob"),
            arg("context"),
            bare("ignore_case"),
            bare("case_sensitive"),
            bare("word_regexp"),
            bare("files_with_matches"),
            arg("count"),
            bare("selector"),
            bare("hidden"),
            bare("no_ignore"),
            arg("limit"),
        ],
        facts: &[("selection", "string")],
        ..TOOL
    },
    Tool { name: "outline", nature: Nature::Reads, parameters: &[PLACE], ..TOOL },
    Tool {
        name: "write",
        about: "Create a remote file with its parents, or replace one that you have read whole and that has not changed since",
        parameters: &[PLACE, bare("content").required(), bare("append"), arg("mode")],
        ..TOOL
    },
    Tool {
        name: "edit",
        about: "Replace exact text that occurs once in a remote file. Parallel edits of one file are safe",
        parameters: &[
            PLACE.help("A file, or a SEARCH#… selection, to replace its matches (in their exact case unless it had ignore_case; $1 is a regex group, $A an ast: variable)"),
            arg("old").single().help("The text to replace; not for a selection"),
            arg("new").single().required(),
            arg("all"),
            bare("dry_run"),
        ],
        ..TOOL
    },
    Tool {
        name: "patch",
        about: "Apply a unified diff to remote files, all or none. It can create, delete and rename them. Hunk headers need exact line counts",
        parameters: &[bare("diff").required(), arg("directory").or("."), bare("dry_run")],
        ..TOOL
    },
    Tool {
        name: "copy",
        about: "Copy remote files and trees, replacing files for good. One end may be local:PATH, in the user's local project",
        parameters: &[SOURCES, DESTINATION, arg("include"), arg("exclude"), arg("gitignore"), arg("mirror"), bare("dry_run")],
        facts: COUNTS,
        ..TOOL
    },
    Tool {
        name: "move",
        about: "Move or rename remote files and trees, replacing a file at the destination for good",
        parameters: &[SOURCES, DESTINATION, bare("dry_run")],
        facts: COUNTS,
        ..TOOL
    },
    Tool { name: "delete", parameters: &[bare("places").required(), bare("dry_run")], ..TOOL },
    Tool {
        name: "changes",
        nature: Nature::Reads,
        about: "List Git's hunks between HEAD and the worktree, each with its state and a CHANGE#… anchor",
        parameters: &[DIRECTORY, arg("short")],
        ..TOOL
    },
    Tool { name: "stage", parameters: HUNKS, ..TOOL },
    Tool { name: "unstage", parameters: HUNKS, ..TOOL },
    Tool {
        name: "undo",
        parameters: &[PLACE, arg("what").required().help("Anchors of hunks to make as in HEAD, or [\"last\"]")],
        ..TOOL
    },
    Tool {
        name: "exec",
        nature: Nature::Runs,
        about: "Run a command on the remote machine, in a fresh shell without input. One that outlasts its wait becomes a job",
        parameters: &[COMMAND.required(), DIRECTORY, arg("wait").help("Seconds [default: 30]"), arg("timeout").help("Seconds until it is killed")],
        facts: RUN,
        ..TOOL
    },
    Tool {
        name: "job",
        nature: Nature::Runs,
        about: "Start, follow, type into and stop remote commands that run in the background",
        actions: &["start", "list", "status", "logs", "wait", "send", "stop", "remove"],
        parameters: &[
            arg("job").of("jobs").single().help("Its id"),
            DIRECTORY,
            COMMAND,
            bare("name"),
            bare("tty"),
            arg("cursor"),
            arg("tail"),
            arg("follow"),
            arg("screen"),
            arg("until"),
            arg("timeout").help("Seconds until wait or follow returns [default: 30], or what start started is killed"),
            arg("text").help("What send types"),
            arg("keys"),
            arg("enter"),
            arg("eof"),
            arg("signal").help("For send or stop, such as INT"),
            arg("force"),
        ],
        facts: RUN,
    },
    Tool {
        name: "debug",
        nature: Nature::Runs,
        about: "Debug a remote Python or native program. Each stop shows the source",
        actions: &["launch", "break", "continue", "step", "pause", "wait", "stack", "variables", "evaluate", "stop"],
        parameters: &[
            DIRECTORY,
            arg("command").help("The program's path and arguments"),
            arg("breakpoints").help("FILE:LINE, or FILE:LINE if CONDITION"),
            bare("remove"),
            bare("into"),
            bare("out"),
            bare("frame"),
            arg("reference").help("Of a variable, to see its parts"),
            bare("expression").single(),
            arg("timeout").help("Seconds to wait [default: 30]"),
        ],
        facts: &[("state", "string"), ("status", "integer")],
    },
    Tool {
        name: "fetch",
        nature: Nature::Browses,
        about: "Get a web page or PDF as text, as the remote machine sees it, its localhost included",
        parameters: &[
            TARGET.of("words").single(),
            arg("url").of("words").single().required().help(""),
            arg("raw"),
            arg("render").help("Run its scripts first"),
            arg("screenshot").of("inline"),
            arg("region").help("The part to take, as X,Y,WIDTHxHEIGHT"),
            bare("scale"),
            arg("frames"),
            arg("interval"),
        ],
        facts: &[("status", "integer"), ("url", "string")],
        ..TOOL
    },
    Tool { name: "doctor", nature: Nature::Reads, parameters: &[DIRECTORY], ..TOOL },
];
