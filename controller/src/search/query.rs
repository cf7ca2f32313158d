//! Reads the query language.

use std::iter::Peekable;

use crate::{BooleanStep, Code, Error, Query, Result};

/// Reads a query as `ctl search` does.
///
/// | Text | Meaning |
/// |---|---|
/// | `TEXT`, `text:TEXT` | a literal |
/// | `regex:PATTERN` | Rust's regex syntax |
/// | `"a" AND ("b" OR "c") NOT "d"`, `bool:a AND b` | Boolean, per line |
/// | `files:GLOB`, `files:TEXT` | names, by glob or by likeness |
/// | `ast:PATTERN` | code, by an ast-grep pattern |
///
/// Without its prefix, text is Boolean only if it has an operator and every term is quoted.
///
/// ```
/// use longreach::{Query, parse_query};
///
/// assert!(matches!(parse_query(r#""fn" NOT "test""#)?, Query::Boolean(_)));
/// assert_eq!(parse_query("IS NOT NULL")?, Query::Literal("IS NOT NULL".into()));
/// # Ok::<(), longreach::Error>(())
/// ```
pub fn parse_query(text: &str) -> Result<Query> {
    Query::check_length(text.len())?;
    // `text::Span` and `regex::Regex` are code that someone is looking for.
    let prefixed = text.split_once(':').filter(|(_, rest)| !rest.starts_with(':'));
    Ok(match prefixed {
        Some(("text", literal)) => Query::Literal(literal.into()),
        Some(("regex", pattern)) => Query::Regex(pattern.into()),
        Some(("bool", expression)) => Query::Boolean(boolean(expression)?.steps),
        Some(("files", "")) => Query::FileGlob("*".into()),
        Some(("files", glob)) if glob.contains(['*', '?', '[', '{']) => {
            Query::FileGlob(glob.into())
        }
        Some(("files", name)) => Query::FileFuzzy(name.into()),
        Some(("ast", pattern)) => {
            Query::Structure { pattern: pattern.into(), language: None, selector: None }
        }
        Some(("process", _)) => {
            return Err(Error::new(Code::Unsupported, "`process:` searches no files")
                .with_hint("-F searches for the text as it stands"));
        }
        _ => match boolean(text) {
            Ok(Expression { steps, has_operator: true, all_quoted: true }) => Query::Boolean(steps),
            _ => Query::Literal(text.into()),
        },
    })
}

pub(super) struct Expression {
    pub(super) steps: Vec<BooleanStep>,
    pub(super) has_operator: bool,
    all_quoted: bool,
}

#[derive(PartialEq)]
enum Token {
    Term { text: String, quoted: bool },
    And,
    Or,
    Not,
    Open,
    Close,
}

fn malformed(why: &str) -> Error {
    Error::invalid(format!("the Boolean query {why}"))
        .with_hint(r#"write it like "a" AND ("b" OR "c") NOT "d""#)
}

pub(super) fn boolean(text: &str) -> Result<Expression> {
    let tokens = tokenize(text)?;
    let has_operator =
        tokens.iter().any(|token| matches!(token, Token::And | Token::Or | Token::Not));
    let all_quoted = !tokens.iter().any(|token| matches!(token, Token::Term { quoted: false, .. }));
    let mut parser = Parser { tokens: tokens.into_iter().peekable(), steps: Vec::new() };
    parser.any_of(0)?;
    match parser.tokens.next() {
        None => Ok(Expression { steps: parser.steps, has_operator, all_quoted }),
        Some(_) => Err(malformed("has a `)` too many")),
    }
}

fn tokenize(text: &str) -> Result<Vec<Token>> {
    let (mut tokens, mut characters) = (Vec::new(), text.chars().peekable());
    while let Some(first) = characters.next() {
        tokens.push(match first {
            _ if first.is_whitespace() => continue,
            '(' => Token::Open,
            ')' => Token::Close,
            '"' => {
                let mut text = String::new();
                loop {
                    text.push(
                        match characters.next().ok_or_else(|| malformed("has an open quote"))? {
                            '"' => break Token::Term { text, quoted: true },
                            '\\' => characters
                                .next_if(|next| matches!(next, '"' | '\\'))
                                .unwrap_or('\\'),
                            other => other,
                        },
                    );
                }
            }
            _ => {
                let rest = std::iter::from_fn(|| {
                    characters.next_if(|next| !next.is_whitespace() && !"()".contains(*next))
                });
                let text: String = std::iter::once(first).chain(rest).collect();
                match &*text {
                    "AND" => Token::And,
                    "OR" => Token::Or,
                    "NOT" => Token::Not,
                    _ => Token::Term { text, quoted: false },
                }
            }
        });
    }
    Ok(tokens)
}

/// NOT binds tightest, then AND, which may be left out, then OR.
struct Parser {
    tokens: Peekable<std::vec::IntoIter<Token>>,
    steps: Vec<BooleanStep>,
}

impl Parser {
    fn any_of(&mut self, depth: usize) -> Result<()> {
        self.all_of(depth)?;
        while self.tokens.next_if_eq(&Token::Or).is_some() {
            self.all_of(depth)?;
            self.steps.push(BooleanStep::Or);
        }
        Ok(())
    }

    fn all_of(&mut self, depth: usize) -> Result<()> {
        self.operand(depth)?;
        while self.tokens.peek().is_some_and(|next| !matches!(next, Token::Or | Token::Close)) {
            self.tokens.next_if_eq(&Token::And);
            self.operand(depth)?;
            self.steps.push(BooleanStep::And);
        }
        Ok(())
    }

    fn operand(&mut self, depth: usize) -> Result<()> {
        Query::check_nesting(depth)?;
        match self.tokens.next() {
            Some(Token::Term { text, .. }) => self.steps.push(BooleanStep::Literal(text)),
            Some(Token::Not) => {
                self.operand(depth + 1).map(|()| self.steps.push(BooleanStep::Not))?
            }
            Some(Token::Open) => {
                self.any_of(depth + 1)?;
                self.tokens.next_if_eq(&Token::Close).ok_or_else(|| malformed("lacks a `)`"))?;
            }
            _ => return Err(malformed("lacks a term")),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn postfix(text: &str) -> String {
        let Query::Boolean(steps) = parse_query(text).unwrap() else {
            panic!("{text} is not Boolean")
        };
        let word =
            |step| if let BooleanStep::Literal(text) = step { text } else { format!("{step:?}") };
        steps.into_iter().map(word).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn boolean_queries_follow_precedence() {
        assert_eq!(postfix(r#""a" AND ("b" OR "c") NOT "d""#), "a b c Or And d Not And");
        assert_eq!(postfix("bool:a OR b c"), "a b c And Or");
        assert_eq!(postfix(r#"NOT "a" OR "say \"x\" \n""#), r#"a Not say "x" \n Or"#);
        assert_eq!(postfix(r#"bool:"AND""#), "AND");
    }

    #[test]
    fn what_people_paste_stays_literal() {
        let lookalikes = [
            "IS NOT NULL",
            r#""match""#,
            r#""a" "b""#,
            r#"x AND "y""#,
            r#""a" AND"#,
            "AND",
            "",
            "a.*b",
        ];
        for text in
            lookalikes.into_iter().chain(["regex::Regex", "ast::Node", "http://x", "key: value"])
        {
            assert_eq!(parse_query(text).unwrap(), Query::Literal(text.into()));
        }
        assert_eq!(parse_query("text:regex:x").unwrap(), Query::Literal("regex:x".into()));
    }

    #[test]
    fn bad_queries_name_their_fault() {
        for (text, fault) in [
            ("bool:a AND", "lacks a term"),
            ("bool:(a", "lacks a `)`"),
            ("bool:a)", "too many"),
            ("bool:\"a", "open quote"),
            (&format!("bool:{}", "(".repeat(50_000)), "nests at most"),
            (&"x".repeat(70_000), "at most 64 KiB"),
        ] {
            assert!(parse_query(text).unwrap_err().message().contains(fault), "{fault}");
        }
    }
}
