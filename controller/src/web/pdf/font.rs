//! What a string in a font says, and how wide it is.

use std::collections::BTreeMap;

use lopdf::{Dictionary, Document, Encoding, Object};

/// Of the table from a font's codes to Unicode.
const MAX_MAP: usize = 4 << 20;

/// For a font that gives no widths, as the standard ones need not.
const USUAL_WIDTH: f32 = 500.0;

/// Nobody searches for these.
const LIGATURES: [(char, &str); 5] =
    [('ﬀ', "ff"), ('ﬁ', "fi"), ('ﬂ', "fl"), ('ﬃ', "ffi"), ('ﬄ', "ffl")];

pub(super) struct Font<'a> {
    encoding: Encoding<'a>,
    code_length: usize,
    /// By the first code of a range: its last code, and their width.
    widths: BTreeMap<i64, (i64, f32)>,
    other_width: f32,
}

impl<'a> Font<'a> {
    pub(super) fn new(font: &'a Dictionary, document: &'a Document) -> Option<Self> {
        let resolve =
            |object: &'a Object| document.dereference(object).map_or(object, |(_, object)| object);
        let list = |table: &'a Dictionary, name: &[u8]| {
            table
                .get_deref(name, document)
                .and_then(Object::as_array)
                .map_or(&[][..], Vec::as_slice)
        };
        let each = |first: i64, widths: &'a [Object]| {
            let widths = widths.iter().map(move |width| resolve(width).as_float().unwrap_or(0.0));
            (first.min(u32::MAX.into())..).zip(widths).map(|(code, width)| (code, (code, width)))
        };
        let encoding = font.get_font_encoding_with_limit(document, MAX_MAP).ok()?;
        let Some(composite) =
            list(font, b"DescendantFonts").first().and_then(|inner| resolve(inner).as_dict().ok())
        else {
            // Only a font that is drawn by the file itself has a unit of its own.
            let unit = list(font, b"FontMatrix")
                .first()
                .and_then(|scale| scale.as_float().ok())
                .map_or(1.0, |scale| scale * 1000.0);
            let first =
                font.get_deref(b"FirstChar", document).and_then(Object::as_i64).unwrap_or(0);
            let widths = each(first, list(font, b"Widths"))
                .map(|(code, (_, width))| (code, (code, width * unit)))
                .collect();
            return Some(Self { encoding, code_length: 1, widths, other_width: USUAL_WIDTH });
        };
        let (mut widths, mut entries) =
            (BTreeMap::new(), list(composite, b"W").iter().map(resolve));
        while let Some((Object::Integer(first), next)) = entries.next().zip(entries.next()) {
            match next {
                Object::Array(run) => widths.extend(each(*first, run)),
                last => {
                    _ = widths
                        .insert(*first, (last.as_i64().ok()?, entries.next()?.as_float().ok()?))
                }
            }
        }
        let other_width = composite.get(b"DW").and_then(Object::as_float).unwrap_or(1000.0);
        Some(Self { encoding, code_length: 2, widths, other_width })
    }

    pub(super) fn text(&self, bytes: &[u8]) -> String {
        let text = Document::decode_text(&self.encoding, bytes)
            .unwrap_or(char::REPLACEMENT_CHARACTER.into());
        LIGATURES.iter().fold(text, |text, (one, letters)| {
            if text.contains(*one) { text.replace(*one, letters) } else { text }
        })
    }

    /// In thousandths of the font's size, with `spacing` after each code.
    pub(super) fn width(&self, bytes: &[u8], spacing: f32) -> f32 {
        let width = |code: &[u8]| {
            let code = code.iter().fold(0, |number, byte| number << 8 | i64::from(*byte));
            let range =
                self.widths.range(..=code).next_back().filter(|(_, (last, _))| code <= *last);
            range.map_or(self.other_width, |(_, (_, width))| *width) + spacing
        };
        bytes.chunks(self.code_length).map(width).sum()
    }
}
