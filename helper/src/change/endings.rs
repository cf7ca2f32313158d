//! Line endings, and UTF-8's byte-order mark.

pub(super) const BOM: &[u8] = b"\xef\xbb\xbf";

/// The mark, which may be empty, and the text after it.
pub(super) fn split_mark(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(if text.starts_with(BOM) { BOM.len() } else { 0 })
}

/// `text` with `ending` in the place of each LF or CRLF.
fn with_ending(text: &[u8], ending: &[u8]) -> Vec<u8> {
    let (mut converted, mut start) = (Vec::with_capacity(text.len()), 0);
    for newline in memchr::memchr_iter(b'\n', text) {
        let line = &text[start..newline];
        converted.extend_from_slice(line.trim_suffix(b"\r"));
        converted.extend_from_slice(ending);
        start = newline + 1;
    }
    converted.extend_from_slice(&text[start..]);
    converted
}

/// `text` with CRLF at the end of each line.
pub fn to_crlf(text: &[u8]) -> Vec<u8> {
    with_ending(text, b"\r\n")
}

pub(crate) fn to_lf(text: &[u8]) -> Vec<u8> {
    with_ending(text, b"\n")
}
