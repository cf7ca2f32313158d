//! A PDF's text. The library's own extraction has no line breaks, and passes over forms.

mod font;

use std::collections::HashMap;
use std::rc::Rc;

use font::Font;
use lopdf::content::Content;
use lopdf::{Dictionary, Document, LoadOptions, Object};

use tokio_util::sync::CancellationToken;

use super::{MAX_BODY, too_large};
use crate::{Code, Error, Result};

/// Of all that is unpacked for the pages. A form counts each time that it is drawn.
const BUDGET: usize = 16 * MAX_BODY;

/// A form can draw itself.
const MAX_NESTING: usize = 8;

/// A wider gap than this, in thousandths of the font's size, is a space.
const WORD_GAP: f32 = 180.0;

/// How many fonts and graphics states are kept at a time.
const MAX_KEPT: usize = 64;

pub(super) fn text(bytes: &[u8], abandoned: &CancellationToken) -> Result<String> {
    let unreadable = |error| {
        Error::new(Code::WrongKind, format!("the PDF cannot be read: {error}"))
            .with_hint("raw gives its bytes")
    };
    let options = LoadOptions { max_decompressed_size: Some(MAX_BODY), ..Default::default() };
    let document = &Document::load_mem_with_options(bytes, options).map_err(unreadable)?;
    let mut reader = Reader {
        document,
        abandoned,
        fonts: HashMap::new(),
        text: String::new(),
        budget: BUDGET,
        end: (0.0, 0.0),
    };
    for page in document.page_iter() {
        let (own, inherited) = document.get_page_resources(page).map_err(unreadable)?;
        let resources: Vec<_> = own
            .into_iter()
            .chain(inherited.iter().filter_map(|id| document.get_dictionary(*id).ok()))
            .collect();
        let content = document.get_page_content_with_limit(page, MAX_BODY).map_err(unreadable)?;
        reader.read(&content, &resources, Matrix::default(), 0).map_err(unreadable)?;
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

/// A scale and a shift along each axis. Text that is turned is read as if it were not.
#[derive(Clone, Copy)]
struct Matrix([f32; 4]);

impl Default for Matrix {
    fn default() -> Self {
        Self([1.0, 1.0, 0.0, 0.0])
    }
}

impl Matrix {
    /// `inner`, within this one.
    fn times(self, Self(inner): Self) -> Self {
        let [across, up, x, y] = self.0;
        Self([across * inner[0], up * inner[1], x + across * inner[2], y + up * inner[3]])
    }
}

struct Reader<'a> {
    document: &'a Document,
    abandoned: &'a CancellationToken,
    fonts: HashMap<*const Dictionary, Option<Rc<Font<'a>>>>,
    text: String,
    budget: usize,
    /// Where on the page the latest text has ended.
    end: (f32, f32),
}

impl<'a> Reader<'a> {
    fn is_spent(&self) -> bool {
        self.budget == 0 || self.text.len() > MAX_BODY || self.abandoned.is_cancelled()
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

    fn font(&mut self, resources: &[&'a Dictionary], name: &Object) -> Option<Rc<Font<'a>>> {
        let font = self.resource(resources, b"Font", name)?.as_dict().ok()?;
        if self.fonts.len() >= MAX_KEPT {
            self.fonts.clear();
        }
        self.fonts
            .entry(font)
            .or_insert_with(|| Font::new(font, self.document).map(Rc::new))
            .clone()
    }

    fn read(
        &mut self,
        content: &[u8],
        resources: &[&'a Dictionary],
        mut page: Matrix,
        depth: usize,
    ) -> lopdf::Result<()> {
        self.budget = self.budget.saturating_sub(content.len() + 1024);
        let (mut font, mut size, mut spacing) = (None, 0.0, 0.0);
        let (mut line, mut saved, mut has_moved) = (Matrix::default(), Vec::new(), false);
        for operation in Content::decode_iter(content) {
            let operation = operation?;
            let number = |index: usize| {
                operation
                    .operands
                    .get(index)
                    .and_then(|operand| operand.as_float().ok())
                    .unwrap_or(0.0)
            };
            let matrix = || Matrix([0, 3, 4, 5].map(number));
            match (&*operation.operator, &operation.operands[..]) {
                _ if self.is_spent() => break,
                ("q", _) if saved.len() < MAX_KEPT => saved.push(page),
                ("Q", _) => page = saved.pop().unwrap_or(page),
                ("cm", _) => page = page.times(matrix()),
                ("BT", _) => (line, has_moved) = (Matrix::default(), true),
                ("Tm", _) => (line, has_moved) = (matrix(), true),
                ("Td" | "TD", _) => {
                    (line, has_moved) = (line.times(Matrix([1.0, 1.0, number(0), number(1)])), true)
                }
                ("Tc", _) => spacing = number(0),
                ("T*", _) => self.separate('\n'),
                ("Tf", [name, ..]) => (font, size) = (self.font(resources, name), number(1)),
                (operator @ ("Tj" | "TJ" | "'" | "\""), [.., shown]) => {
                    let Matrix([across, up, x, y]) = page.times(line);
                    let unit = (size * across).abs() / 1000.0;
                    // Less is a superscript or the like.
                    if (y - self.end.1).abs() > (size * up).abs() / 2.0
                        || !operator.starts_with('T')
                    {
                        self.separate('\n');
                    } else if has_moved && (x - self.end.0) / unit > WORD_GAP {
                        self.separate(' ');
                    }
                    let start = if std::mem::take(&mut has_moved) { x } else { self.end.0 };
                    let width = font
                        .as_ref()
                        .map_or(0.0, |font| self.show(shown, font, spacing / size * 1000.0));
                    self.end = (start + width * unit, y);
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
                            page,
                            depth + 1,
                        )?;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Returns its width.
    fn show(&mut self, shown: &Object, font: &Font, spacing: f32) -> f32 {
        let mut width = 0.0;
        for piece in shown.as_array().map_or(std::slice::from_ref(shown), Vec::as_slice) {
            match (piece, piece.as_float()) {
                _ if self.is_spent() => break,
                (Object::String(bytes, _), _) => {
                    self.text += &font.text(bytes);
                    width += font.width(bytes, spacing);
                }
                (_, Ok(back)) => {
                    width -= back;
                    if -back > WORD_GAP {
                        self.separate(' ');
                    }
                }
                _ => {}
            }
        }
        width
    }
}
