//! A file, made ready for a parser.

use std::borrow::Cow;

use ast_grep_core::AstGrep;
use ast_grep_core::tree_sitter::StrDoc;
use ast_grep_language::{LanguageExt, SupportLang};
use longreach_protocol::ops::Sieve;

use crate::{Code, Error, Result};

pub(super) type Tree = AstGrep<StrDoc<SupportLang>>;

/// Matching recurses, and must not overflow the stack.
const MAX_DEPTH: usize = 10_000;

pub(super) struct Source<'a> {
    /// The file's own, unless that is in UTF-16.
    pub(super) bytes: Cow<'a, [u8]>,
    /// The same, with a `_` for each byte that is not UTF-8, so that offsets agree.
    pub(super) text: String,
}

impl<'a> Source<'a> {
    pub(super) fn new(file: &'a [u8]) -> Result<Self> {
        if file.len() > Sieve::MAX_SOURCE {
            return Err(Sieve::too_large().into());
        }
        let bytes = match encoding_rs::Encoding::for_bom(file) {
            Some((utf16, 2)) => Cow::Owned(utf16.decode(file).0.into_owned().into()),
            _ => Cow::Borrowed(file),
        };
        let mut text = String::with_capacity(bytes.len());
        for chunk in bytes.utf8_chunks() {
            text += chunk.valid();
            text.extend(chunk.invalid().iter().map(|_| '_'));
        }
        Ok(Self { bytes, text })
    }

    /// A `.ts` file may be a video.
    pub(super) fn is_binary(&self) -> bool {
        self.bytes[..self.bytes.len().min(1024)].contains(&0)
    }

    pub(super) fn parse(&self, language: SupportLang) -> Result<Tree> {
        checked(language.ast_grep(&self.text))
    }
}

pub(super) fn checked(tree: Tree) -> Result<Tree> {
    match is_deeper(&tree, MAX_DEPTH) {
        true => Err(Error::new(Code::TooLarge, format!("its syntax nests over {MAX_DEPTH} deep"))
            .with_hint("search it as text")),
        false => Ok(tree),
    }
}

pub(super) fn is_deeper(tree: &Tree, limit: usize) -> bool {
    let mut open = vec![(tree.root().get_inner_node(), 0)];
    while let Some((node, depth)) = open.pop() {
        if depth > limit {
            return true;
        }
        // Few nodes have enough below them to reach the limit.
        if depth + node.descendant_count() > limit {
            open.extend(node.children(&mut node.walk()).map(|child| (child, depth + 1)));
        }
    }
    false
}
