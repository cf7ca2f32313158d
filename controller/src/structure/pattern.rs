//! A pattern, in each language in which it means something.

use ast_grep_core::matcher::{MatcherExt, PatternNode};
use ast_grep_core::meta_var::MetaVariable;
use ast_grep_core::tree_sitter::StrDoc;
use ast_grep_core::{NodeMatch, Pattern};
use ast_grep_language::{Language, LanguageExt, SupportLang};
use longreach_protocol::ops::{Sieve, Token};

use super::language;
use super::source::{Source, Tree, checked, is_deeper};
use crate::{Case, Code, Error, Location, Query, Result, SearchOptions};

/// More would hardly narrow the files further.
const MAX_TOKENS: usize = 16;

pub(super) type Found<'a> = NodeMatch<'a, StrDoc<SupportLang>>;

pub(super) struct Patterns {
    /// The language that the caller has named.
    chosen: Option<SupportLang>,
    pub(super) readings: Vec<Reading>,
}

pub(super) struct Reading {
    pub(super) language: SupportLang,
    pub(super) pattern: Pattern,
    /// Every match holds them. The longest comes first.
    tokens: Vec<Token>,
}

impl Patterns {
    pub(super) fn new(query: &Query, options: &SearchOptions) -> Result<Self> {
        query.check()?;
        let Query::Structure { pattern, language, selector } = query else {
            unreachable!("only those come here")
        };
        if options.word || options.case == Case::Insensitive {
            return Err(Error::invalid(
                "a structural pattern always matches whole names, in their exact case",
            )
            .with_hint("leave out -i and -w"));
        }
        let chosen = language.as_deref().map(language::named).transpose()?;
        let (mut readings, mut fault) = (Vec::new(), None);
        for language in language::ALL
            .into_iter()
            .filter(|language| chosen.is_none_or(|chosen| chosen == *language))
        {
            match Reading::new(pattern, selector.as_deref(), language) {
                Ok(reading) => readings.push(reading),
                Err(error) if error.code() == Code::TooLarge => return Err(error),
                Err(error) => fault = fault.or(Some(error)),
            }
        }
        fault.filter(|_| readings.is_empty()).map_or(Ok(Self { chosen, readings }), Err)
    }

    pub(super) fn sieves(&self) -> Vec<Sieve> {
        let sieve = |reading: &Reading| Sieve {
            extensions: language::extensions(reading.language),
            tokens: reading.tokens.clone(),
        };
        self.readings.iter().map(sieve).collect()
    }

    /// What `describe` makes of each match in `file`, outer matches before those inside them.
    pub(super) fn find<T>(
        &self,
        file: &Location,
        source: &Source,
        mut describe: impl FnMut(&Reading, Found) -> T,
    ) -> Result<Vec<T>> {
        let language = match (self.chosen, language::of(file)) {
            (Some(chosen), Ok(outer)) if language::embeds(outer, chosen) => outer,
            (Some(chosen), _) => chosen,
            (None, by_extension) => by_extension?,
        };
        if source.is_binary() {
            return Ok(Vec::new());
        }
        let (whole, mut found) = (source.parse(language)?, Vec::new());
        let embedded = whole
            .get_injections(language::find)
            .into_iter()
            .map(checked)
            .collect::<Result<Vec<_>>>()?;
        for tree in [&whole].into_iter().chain(&embedded) {
            for reading in self.readings.iter().filter(|reading| reading.language == *tree.lang()) {
                reading.find(tree, |one| found.push((one.range().start, describe(reading, one))));
            }
        }
        found.sort_by_key(|(start, _)| *start);
        Ok(found.into_iter().map(|(_, one)| one).collect())
    }
}

impl Reading {
    fn new(text: &str, selector: Option<&str>, language: SupportLang) -> Result<Self> {
        if is_deeper(&language.ast_grep(language.pre_process_pattern(text)), Query::MAX_NESTING) {
            Query::check_nesting(usize::MAX)?;
        }
        let pattern = match selector {
            Some(kind) => Pattern::contextual(text, kind, language),
            None => Pattern::try_new(text, language),
        };
        let pattern = pattern.map_err(|error| {
            Error::invalid(format!("the pattern cannot be used: {error}")).with_hint(
                "write one whole expression, statement or definition, such as 'ast:log($$$ARGS)'",
            )
        })?;
        let (mut tokens, mut open, grammar) =
            (Vec::new(), vec![&pattern.node], language.get_ts_language());
        // All else matches by its kind, and can be spelled in other ways.
        let is_keyword = |text: &str| {
            language::spells_keywords_one_way(language)
                && text.bytes().all(|byte| byte.is_ascii_lowercase())
        };
        while let Some(node) = open.pop() {
            match node {
                PatternNode::Internal { children, .. } => {
                    // Keywords after `$$$` need not be there.
                    let is_many = |child: &PatternNode| {
                        matches!(
                            child,
                            PatternNode::MetaVar {
                                meta_var: MetaVariable::Multiple | MetaVariable::MultiCapture(_)
                            }
                        )
                    };
                    let (before, after) = children
                        .split_at(children.iter().position(is_many).unwrap_or(children.len()));
                    open.extend(
                        before.iter().chain(after.iter().filter(|child| !child.is_trivial())),
                    );
                }
                PatternNode::Terminal { text, is_named, kind_id }
                    if !text.is_empty() && (*is_named || is_keyword(text)) =>
                {
                    let is_name = grammar
                        .node_kind_for_id(*kind_id)
                        .is_some_and(|kind| kind.ends_with("identifier"));
                    tokens.push(Token { text: text.clone(), is_name });
                }
                _ => {}
            }
        }
        tokens.sort_by(|one, other| {
            (other.text.len(), &other.text).cmp(&(one.text.len(), &one.text))
        });
        tokens.dedup_by(|one, other| one.text == other.text);
        tokens.truncate(MAX_TOKENS);
        Ok(Self { language, pattern, tokens })
    }

    /// Enters only the nodes that hold the longest token.
    fn find<'a>(&self, tree: &'a Tree, mut take: impl FnMut(Found<'a>)) {
        let token = self.tokens.first().map(|token| token.text.as_bytes());
        // Every place, also those that overlap.
        let (text, mut starts) = (tree.source().as_bytes(), Vec::new());
        let mut from = 0;
        while let Some(offset) = token.and_then(|token| memchr::memmem::find(&text[from..], token))
        {
            starts.push(from + offset);
            from += offset + 1;
        }
        let may_hold = |range: std::ops::Range<usize>| {
            token.is_none()
                || starts
                    .get(starts.partition_point(|start| *start < range.start))
                    .is_some_and(|start| *start < range.end)
        };
        let mut open = vec![tree.root()];
        while let Some(node) = open.pop() {
            let siblings = open.len();
            open.extend(node.children().filter(|child| may_hold(child.range())));
            open[siblings..].reverse();
            self.pattern.match_node(node).into_iter().for_each(&mut take);
        }
    }
}
