//! A PDF's text. The library's own extraction has no line breaks, and passes over forms.

use std::collections::HashMap;

use lopdf::content::Content;
use lopdf::{Dictionary, Document, Encoding, LoadOptions, Object};

use super::{MAX_BODY, too_large};
use crate::{Code, Error, Result};

/// Of all that is unpacked for the pages. A form counts each time that it is drawn.
const BUDGET: usize = 16 * MAX_BODY;

/// A form can draw itself.
const MAX_NESTING: usize = 8;

/// A wider gap than this, in thousandths of the font's size, is a space.
const WORD_GAP: f32 = 180.0;

pub(super) fn text(bytes: &[u8]) -> Result<String> {
    let unreadable = |error| {
        Error::new(Code::WrongKind, format!("the PDF cannot be read: {error}"))
            .with_hint("raw gives its bytes")
    };
    let options = LoadOptions { max_decompressed_size: Some(MAX_BODY), ..Default::default() };
    let document = &Document::load_mem_with_options(bytes, options).map_err(unreadable)?;
    let mut reader = Reader { document, text: String::new(), budget: BUDGET, height: 0.0 };
    for page in document.page_iter() {
        let (own, inherited) = document.get_page_resources(page).map_err(unreadable)?;
        let resources: Vec<_> = own
            .into_iter()
            .chain(inherited.iter().filter_map(|id| document.get_dictionary(*id).ok()))
            .collect();
        let content = document.get_page_content_with_limit(page, MAX_BODY).map_err(unreadable)?;
        reader.read(&content, &resources, 0).map_err(unreadable)?;
        if reader.is_spent() {
            return Err(too_large("the PDF's content"));
        }
        reader.separate('\n');
    }
    match reader.text.trim().is_empty() {
        true => Err(Error::new(Code::WrongKind, "the PDF has no text, or wants a password")
            .with_hint("raw gives its bytes")),
        false => Ok(reader.text),
    }
}

struct Reader<'a> {
    document: &'a Document,
    text: String,
    budget: usize,
    /// Where on the page the latest text stands.
    height: f32,
}

impl<'a> Reader<'a> {
    fn is_spent(&self) -> bool {
        self.budget == 0 || self.text.len() > MAX_BODY
    }

    fn separate(&mut self, separator: char) {
        self.text.truncate(self.text.trim_end_matches(' ').len());
        if !self.text.is_empty() && !self.text.ends_with('\n') {
            self.text.push(separator);
        }
    }

    fn resource(
        &self,
        resources: &[&'a Dictionary],
        kind: &[u8],
        name: &Object,
    ) -> Option<&'a Object> {
        let find = |table: &'a Dictionary| {
            table
                .get_deref(kind, self.document)?
                .as_dict()?
                .get_deref(name.as_name()?, self.document)
        };
        resources.iter().find_map(|table| find(table).ok())
    }

    fn read(
        &mut self,
        content: &[u8],
        resources: &[&'a Dictionary],
        depth: usize,
    ) -> lopdf::Result<()> {
        self.budget = self.budget.saturating_sub(content.len() + 1024);
        let (mut fonts, mut font, mut height) = (HashMap::new(), None, 0.0);
        for operation in Content::decode(content)?.operations {
            let number = |index: usize| {
                operation
                    .operands
                    .get(index)
                    .and_then(|operand| operand.as_float().ok())
                    .unwrap_or(0.0)
            };
            match (&*operation.operator, &operation.operands[..]) {
                _ if self.is_spent() => break,
                ("BT", _) => height = 0.0,
                ("Tm", _) => height = number(5),
                ("Td" | "TD", _) => height += number(1),
                ("T*", _) => self.separate('\n'),
                ("Tf", [name, ..]) => {
                    let found = self
                        .resource(resources, b"Font", name)
                        .and_then(|font| font.as_dict().ok());
                    font = found.map(std::ptr::from_ref);
                    if let Some((found, key)) = found.zip(font) {
                        fonts.entry(key).or_insert_with(|| {
                            found.get_font_encoding_with_limit(self.document, MAX_BODY).ok()
                        });
                    }
                }
                (operator @ ("Tj" | "TJ" | "'" | "\""), [.., shown]) => {
                    if (std::mem::replace(&mut self.height, height) - height).abs() > 1.0
                        || !operator.starts_with('T')
                    {
                        self.separate('\n');
                    }
                    if let Some(encoding) = font.and_then(|font| fonts[&font].as_ref()) {
                        self.show(shown, encoding);
                    }
                }
                ("Do", [name]) if depth < MAX_NESTING => {
                    let form = self
                        .resource(resources, b"XObject", name)
                        .and_then(|object| object.as_stream().ok());
                    if let Some(form) = form.filter(|form| {
                        form.dict
                            .get(b"Subtype")
                            .and_then(Object::as_name)
                            .is_ok_and(|kind| kind == b"Form")
                    }) {
                        let own = form
                            .dict
                            .get_deref(b"Resources", self.document)
                            .and_then(Object::as_dict);
                        let resources: Vec<_> =
                            own.into_iter().chain(resources.iter().copied()).collect();
                        self.read(
                            &form.get_plain_content_with_limit(MAX_BODY)?,
                            &resources,
                            depth + 1,
                        )?;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn show(&mut self, shown: &Object, encoding: &Encoding) {
        for piece in shown.as_array().map_or(std::slice::from_ref(shown), Vec::as_slice) {
            match piece {
                Object::String(bytes, _) => {
                    self.text += &Document::decode_text(encoding, bytes)
                        .unwrap_or(char::REPLACEMENT_CHARACTER.into())
                }
                gap if gap.as_float().is_ok_and(|gap| -gap > WORD_GAP) => self.separate(' '),
                _ => {}
            }
        }
    }
}
