//! Text from elsewhere, made safe to show.

use std::borrow::Cow;
use std::fmt::Write;

/// Control characters, and the bidirectional ones, which can reorder what a person is asked to approve.
pub(crate) fn steers_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out control characters, but for those in `kept`, and bytes that are not UTF-8.
pub(crate) fn escape<'a>(bytes: &'a [u8], kept: &str) -> Cow<'a, str> {
    let is_unsafe = |character: char| steers_terminal(character) && !kept.contains(character);
    if let Some(text) = str::from_utf8(bytes).ok().filter(|text| !text.contains(is_unsafe)) {
        return text.into();
    }
    let mut escaped = String::new();
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            if is_unsafe(character) {
                escaped.extend(character.escape_default())
            } else {
                escaped.push(character)
            }
        }
        write!(escaped, "{}", chunk.invalid().escape_ascii()).expect("writing to a string");
    }
    escaped.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_steers_a_terminal_gets_through() {
        let hostile = "a\x1b[2J\u{9b}\r\u{202e}\té"
            .as_bytes()
            .iter()
            .copied()
            .chain([0xff])
            .collect::<Vec<_>>();
        assert_eq!(escape(&hostile, "\t"), "a\\u{1b}[2J\\u{9b}\\r\\u{202e}\té\\xff");
    }
}
