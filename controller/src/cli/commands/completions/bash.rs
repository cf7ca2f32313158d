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
                ends_in_escape: backslashes % 2 == 1,
            })
        })
    }

    /// What to type at the cursor to add `rest` to the word, if that can be done safely.
    pub(super) fn keys_for(&self, rest: &[u8]) -> Option<Vec<u8>> {
        // Readline drops or leaves out a quote where a completion starts or ends with one, and the
        // rest of a name would then run. So within quotes, nothing is ever escaped.
        if let Some(quote) = self.open_quote {
            let special: &[u8] = if quote == b'"' { b"\"!$`\\" } else { b"'" };
            return (!rest.iter().any(|byte| special.contains(byte))).then(|| rest.into());
        }
        let key = |&byte: &u8| {
            let is_plain =
                !byte.is_ascii() || byte.is_ascii_alphanumeric() || b"%+,-./:=@_".contains(&byte);
            (!is_plain).then_some(b'\\').into_iter().chain([byte])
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
        for (typed, word, rest, closing) in [
            ("ctl ls ", "", r#" it's "$(é)" `\!*"#, ""),
            ("ctl ls box:a\\ ", "box:a ", "$b", ""),
            ("ctl ls box:a\\", "box:a", "$b", ""),
            ("ctl ls 'box:a ", "box:a ", "\"$b", "'"),
            ("ctl ls \"box:a", "box:a", "'s; *", "\""),
        ] {
            let line = Line::parse(typed.as_bytes()).unwrap();
            assert_eq!(line.words, ["ctl", "ls", word]);
            let keys = String::from_utf8(line.keys_for(rest.as_bytes()).unwrap()).unwrap();
            let words = shlex::split(&format!("{typed}{keys}{closing}")).unwrap();
            assert_eq!(words[2..], [format!("{word}{rest}")]);
        }
    }
}
