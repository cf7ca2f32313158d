//! HTML as readable text.

use std::io::{self, Read};

use encoding_rs::{Encoding, UTF_8};
use html2text::{Element, Handle, RcDom, config};
use html5ever::interface::{NodeOrText, TreeSink};
use html5ever::tendril::TendrilSink;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::{MAX_BODY, too_large};
use crate::{Code, Error, Result};

/// Paragraphs stay on one line each, where a search finds them.
const WIDTH: usize = 1 << 20;

/// Twice what Chromium keeps. Laying out and freeing a tree both recurse.
const MAX_DEPTH: usize = 1024;

/// The text, and whether there are scripts and nothing to read without them.
pub(super) fn text(
    bytes: &[u8],
    charset: Option<&'static Encoding>,
    url: &str,
    abandoned: &CancellationToken,
) -> Result<(String, bool)> {
    let config = config::plain().raw_mode(true).allow_width_overflow().no_link_wrapping();
    let parse = |charset: &'static Encoding| {
        // As a browser that runs scripts does, for which `noscript` has no elements in it.
        let parser = html5ever::parse_document(RcDom::default(), Default::default()).from_utf8();
        let tree = parser
            .read_from(&mut Until(charset.decode(bytes).0.as_bytes(), abandoned))
            .map_err(unreadable)?;
        Survey::of(&tree, url).map(|survey| (tree, survey))
    };
    let (mut tree, mut survey) = parse(charset.unwrap_or(UTF_8))?;
    if let Some(declared) =
        survey.charset.filter(|declared| charset.is_none() && *declared != UTF_8)
    {
        (tree, survey) = parse(declared)?;
    }
    let text = config
        .dom_to_render_tree(&tree)
        .and_then(|tree| config.render_to_string(tree, WIDTH))
        .map_err(unreadable)?;
    let needs_scripts = survey.has_script && text.trim().is_empty();
    Ok((text, needs_scripts))
}

fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::new(Code::WrongKind, format!("the HTML cannot be read: {error}"))
        .with_hint("raw gives its bytes")
}

#[derive(Default)]
struct Survey {
    charset: Option<&'static Encoding>,
    has_script: bool,
}

impl Survey {
    /// Also takes out what a browser would not show, and makes links absolute.
    fn of(tree: &RcDom, url: &str) -> Result<Self> {
        let (mut survey, mut base, mut link_bytes) = (Self::default(), Url::parse(url).ok(), 0);
        let mut open: Vec<(Handle, usize)> = vec![(tree.document.clone(), 0)];
        while let Some((node, depth)) = open.pop() {
            if depth > MAX_DEPTH {
                return Err(Error::new(
                    Code::TooLarge,
                    format!("the HTML nests over {MAX_DEPTH} deep"),
                )
                .with_hint("raw gives its bytes"));
            }
            if let Element { name, attrs, .. } = &node.data {
                let element = &*name.local;
                survey.has_script |= element == "script";
                if matches!(element, "noscript" | "svg") {
                    node.children.take();
                }
                if element == "tr" {
                    join_cells(tree, &node);
                }
                for attribute in &mut *attrs.borrow_mut() {
                    let absolute =
                        || base.as_ref().and_then(|base| base.join(&attribute.value).ok());
                    match (element, &*attribute.name.local) {
                        ("meta", "charset") => survey.declare(&attribute.value),
                        ("meta", "content")
                            if let Some((_, label)) = attribute.value.split_once("charset=") =>
                        {
                            survey.declare(label)
                        }
                        ("base", "href") => base = absolute(),
                        // Each cell that is spanned would take memory.
                        (_, "rowspan" | "colspan") => attribute.value = "1".into(),
                        ("a", "href") if let Some(link) = absolute() => {
                            link_bytes += link.as_str().len();
                            if link_bytes > MAX_BODY {
                                return Err(too_large("the list of the page's links"));
                            }
                            attribute.value = link.as_str().into()
                        }
                        _ => {}
                    }
                }
            }
            open.extend(
                node.children.borrow().iter().rev().map(|child| (child.clone(), depth + 1)),
            );
        }
        Ok(survey)
    }

    fn declare(&mut self, label: &str) {
        self.charset =
            self.charset.or(Encoding::for_label(label.as_bytes()).map(Encoding::output_encoding));
    }
}

/// Makes a row one line. Columns would pad every row to the width of the longest cell.
fn join_cells(tree: &RcDom, row: &Handle) {
    let is_cell = |node: &Handle| matches!(&node.data, Element { name, .. } if matches!(&*name.local, "td" | "th"));
    let mut cells = row.children.take().into_iter().filter(is_cell);
    let Some(first) = cells.next() else { return };
    for cell in cells {
        tree.append(&first, NodeOrText::AppendText(" | ".into()));
        tree.reparent_children(&cell, &first);
    }
    row.children.borrow_mut().push(first);
}

/// Ends early once nobody waits, since deep nesting takes the parser quadratic time.
struct Until<'a>(&'a [u8], &'a CancellationToken);

impl Read for Until<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_cancelled() {
            Err(io::ErrorKind::TimedOut.into())
        } else {
            self.0.read(buffer)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(html: &[u8]) -> Result<(String, bool)> {
        text(html, None, "http://a.test/b/c", &CancellationToken::new())
    }

    #[test]
    fn only_a_page_with_scripts_and_no_text_needs_them() {
        for (html, needs_scripts) in [
            (
                "<title>App</title><noscript>Enable JavaScript</noscript><div id=root></div><script src=a.js></script>",
                true,
            ),
            ("<p>Text</p><script>x()</script>", false),
            ("<div></div>", false),
        ] {
            assert_eq!(read(html.as_bytes()).unwrap().1, needs_scripts, "{html}");
        }
    }

    #[test]
    fn text_is_in_its_declared_character_set_with_absolute_links() {
        let (text, _) = read(b"<meta charset=latin1><h1>Caf\xe9</h1><a href=../d>on</a>").unwrap();
        assert_eq!(text, "# Café\n\n[on][1]\n\n[1]: http://a.test/d\n");
    }

    #[test]
    fn a_row_is_a_line() {
        assert_eq!(
            read(b"<table><tr><th>k<th>v<tr><td>a<td><b>1</b></table>").unwrap().0,
            "k | v\na | **1**\n"
        );
    }

    #[test]
    fn a_small_page_does_not_become_a_huge_one() {
        let links =
            format!("<base href=/{}>{}", "x".repeat(100_000), "<a href=#>x</a>".repeat(1000));
        assert_eq!(read(links.as_bytes()).unwrap_err().code(), Code::TooLarge);
        let table =
            format!("<table><tr>{}{}", "<td rowspan=99999>x".repeat(3000), "<tr>".repeat(3000));
        assert_eq!(read(table.as_bytes()).unwrap().0.matches('x').count(), 3000);
    }

    #[test]
    fn nesting_is_read_up_to_its_limit() {
        for tag in ["<div>", "<b>", "<blockquote>", "<ul><li>", "<table><tr><td>"] {
            let nested = |depth: usize| read(format!("{}deep", tag.repeat(depth)).as_bytes());
            assert!(
                nested(1000 / tag.matches('<').count().next_power_of_two())
                    .unwrap()
                    .0
                    .contains("deep"),
                "{tag}"
            );
            assert_eq!(nested(1100).unwrap_err().code(), Code::TooLarge);
        }
    }
}
