use serde::{Deserialize, Serialize};

use super::{Filter, Never, Operation, Version};
use crate::{ByteString, Code, Error};

/// What to look for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Query {
    /// Lines that hold this text.
    Literal(String),
    /// Lines that match, in Rust's regex syntax.
    Regex(String),
    /// Lines for which this expression, in postfix order, holds.
    Boolean(Vec<BooleanStep>),
    /// Files whose path matches, as in a `.gitignore`.
    FileGlob(String),
    /// Files whose path holds these characters in order, best first.
    FileFuzzy(String),
    /// Code that has the syntax of this ast-grep pattern.
    Structure {
        /// Code in which `$NAME` stands for one node and `$$$NAME` for any number.
        pattern: String,
        /// Only files of this language. Otherwise each is read as what its extension says.
        language: Option<String>,
        /// The kind of the node in the pattern that is to match. The rest is then only its context.
        selector: Option<String>,
    },
}

impl Query {
    /// The most bytes in a query or a glob.
    pub const MAX_LENGTH: usize = 64 << 10;

    /// How deep its parentheses or braces can be nested.
    pub const MAX_NESTING: usize = 100;

    /// Whether it looks only at the names of files.
    pub fn is_for_names(&self) -> bool {
        matches!(self, Self::FileGlob(_) | Self::FileFuzzy(_))
    }

    /// Refuses a query or a glob of `length` bytes, if that is too many.
    #[doc(hidden)]
    pub fn check_length(length: usize) -> Result<(), Error> {
        let too_long = || {
            Error::new(
                Code::TooLarge,
                format!("a query has at most {} KiB", Self::MAX_LENGTH >> 10),
            )
        };
        (length <= Self::MAX_LENGTH).ok_or_else(too_long)
    }

    /// Refuses one that is nested `depth` deep, if that is too deep.
    #[doc(hidden)]
    pub fn check_nesting(depth: usize) -> Result<(), Error> {
        let too_deep = || {
            Error::new(Code::TooLarge, format!("a query nests at most {} deep", Self::MAX_NESTING))
        };
        (depth <= Self::MAX_NESTING).ok_or_else(too_deep)
    }

    /// Refuses this query if it is too long.
    #[doc(hidden)]
    pub fn check(&self) -> Result<(), Error> {
        let length =
            |step: &BooleanStep| if let BooleanStep::Literal(text) = step { text.len() } else { 0 };
        Self::check_length(match self {
            Self::Literal(text)
            | Self::Regex(text)
            | Self::FileGlob(text)
            | Self::FileFuzzy(text)
            | Self::Structure { pattern: text, .. } => text.len(),
            Self::Boolean(steps) => steps.iter().map(length).sum(),
        })
    }
}

/// One step of a stack machine. Being flat, no expression can overflow the helper's stack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BooleanStep {
    /// Pushes whether the line has this text.
    Literal(String),
    /// Pops two, and pushes whether both hold.
    And,
    /// Pops two, and pushes whether either holds.
    Or,
    /// Pops one, and pushes its opposite.
    Not,
}

/// Whether a search tells capitals from small letters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Case {
    /// Insensitive unless the pattern has an upper-case letter.
    #[default]
    Smart,
    /// It always does.
    Sensitive,
    /// It never does.
    Insensitive,
}

/// What is reported of a file that matches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Report {
    /// Its matching lines, with any context.
    #[default]
    Lines,
    /// How many lines match.
    Count,
    /// Only its name.
    Name,
}

/// How to search. The defaults are ripgrep's, with smart case.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SearchOptions {
    /// Whether capitals count.
    pub case: Case,
    /// Match whole words only.
    pub word: bool,
    /// What to say of each file that matches.
    pub report: Report,
    /// Lines of context before each match.
    pub before: usize,
    /// Lines of context after each match.
    pub after: usize,
    /// Say where in each line the matches are.
    pub spans: bool,
    /// Give the version of each file of up to 32 MiB whose lines are reported.
    pub versions: bool,
    /// Search hidden files too.
    pub hidden: bool,
    /// Disregard `.gitignore`, `.ignore` and `.rgignore`.
    pub no_ignore: bool,
    /// Read every file, even where the helper has an index of the tree.
    pub no_index: bool,
    /// ripgrep's `-g`: these override the ignore files, and `!` negates one.
    pub globs: Vec<String>,
    /// Narrows what the other options select.
    pub filter: Filter,
    /// Stop after this many matching lines, or files where no lines are reported.
    pub limit: Option<u64>,
}

impl SearchOptions {
    /// The most spans of one line, which is enough to mark up any that a person reads.
    pub const MAX_SPANS: usize = 100;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SearchRoot {
    pub path: ByteString,
    /// How the user reached it from the workspace, which is how an anchored glob may start.
    pub relative: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Search {
    pub roots: Vec<SearchRoot>,
    pub query: Query,
    pub options: SearchOptions,
    /// For [`Query::Structure`]. Each file that passes one is sent whole, as a single line.
    pub sieves: Vec<Sieve>,
}

/// What a file must be like to be worth parsing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sieve {
    /// A file that is a root itself may have any.
    pub extensions: Vec<String>,
    /// It must hold them all.
    pub tokens: Vec<Token>,
}

impl Sieve {
    /// The largest file that is parsed. Its syntax tree takes some forty times as much memory.
    pub const MAX_SOURCE: usize = 8 << 20;

    pub fn too_large() -> Error {
        Error::new(
            Code::TooLarge,
            format!("it has over {} MiB, and is not parsed", Self::MAX_SOURCE >> 20),
        )
        .hint("search it as text")
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Token {
    pub text: String,
    /// Whether it only counts where it is no part of a longer name.
    pub is_name: bool,
}

/// Search results, in the order found. The events of two files never interleave.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct SearchBatch {
    pub events: Vec<SearchEvent>,
    /// The text of the events, one after another.
    #[serde(with = "serde_bytes")]
    pub text: Vec<u8>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum SearchEvent {
    /// A file that matches. Its path below the root is the first `kept` bytes of the previous file's,
    /// and then its text.
    File {
        root: u32,
        kept: u8,
        length: u32,
    },
    /// The start of a line too long for one batch.
    LineStart {
        length: u32,
    },
    /// A line of the latest file, without its newline.
    Line {
        number: u64,
        length: u32,
        is_match: bool,
        spans: Vec<(u32, u32)>,
    },
    Count(u64),
    /// Of the latest file, after its lines.
    Version(Version),
    /// The latest file matches but is binary, so no more of its lines are shown.
    Binary,
    /// Something that could not be read.
    Note(Box<Error>),
}

/// The totals of a search.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct SearchSummary {
    /// Matching lines, or files where no lines are reported.
    pub results: u64,
    /// Those that were read, and those that were ruled out.
    pub files_searched: u64,
    /// How many the helper's index has ruled out unread. That comes before any glob is applied.
    pub files_ruled_out: u64,
    /// Whether there were more results than the limit.
    pub cut: bool,
}

impl Operation for Search {
    type Input = Never;
    type Output = SearchBatch;
    type Reply = SearchSummary;

    fn mutates(&self) -> bool {
        false
    }
}
