//! Bash splits words at colons and quotes nothing that a function offers, so both are done here.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

/// A command line up to the cursor.
pub(super) struct Line {
    /// The last one is being typed, and may be empty.
    pub(super) words: Vec<OsString>,
    open_quote: Option<u8>,
    /// Candidates that differ only after a backslash have that in common, so bash has typed it.
    ends_in_escape: bool,
}

impl Line {
    pub(super) fn parse(line: &[u8]) -> Option<Self> {
        [None, Some(b'\''), Some(b'"')].into_iter().find_map(|open_quote| {
            // One more letter shows which word the cursor is in.
            let mut words = shlex::bytes::split(&[line, b"x", open_quote.as_slice()].concat())?;
            words.last_mut()?.pop();
            let backslashes = line.iter().rev().take_while(|byte| **byte == b'\\').count();
            Some(Self {
                words: words.into_iter().map(OsString::from_vec).collect(),
                open_quote,
                ends_in_escape: open_quote.is_none() && backslashes % 2 == 1,
            })
        })
    }

    /// What to type at the cursor to add `rest` to the word.
    pub(super) fn keys_for(&self, rest: &[u8]) -> Option<Vec<u8>> {
        let key = |&byte: &u8| match self.open_quote {
            _ if !byte.is_ascii()
                || byte.is_ascii_alphanumeric()
                || b"%+,-./:=@_".contains(&byte) =>
            {
                vec![byte]
            }
            None => vec![b'\\', byte],
            Some(quote) if byte == quote || (quote == b'"' && b"!$`\\".contains(&byte)) => {
                vec![quote, b'\\', byte, quote]
            }
            Some(_) => vec![byte],
        };
        let keys: Vec<_> = rest.iter().flat_map(key).collect();
        if self.ends_in_escape { keys.strip_prefix(b"\\").map(Vec::from) } else { Some(keys) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_keys_make_the_whole_word() {
        for (typed, word, closing) in [
            ("ctl ls ", "", ""),
            ("ctl ls box:a\\ ", "box:a ", ""),
            ("ctl ls box:a\\", "box:a", ""),
            ("ctl ls 'box:a ", "box:a ", "'"),
            ("ctl ls \"box:a", "box:a", "\""),
        ] {
            let (line, rest) = (Line::parse(typed.as_bytes()).unwrap(), r#" it's "$(é)" `\!*"#);
            assert_eq!(line.words, ["ctl", "ls", word]);
            let keys = String::from_utf8(line.keys_for(rest.as_bytes()).unwrap()).unwrap();
            let words = shlex::split(&format!("{typed}{keys}{closing}")).unwrap();
            assert_eq!(words[2..], [format!("{word}{rest}")]);
        }
    }
}
