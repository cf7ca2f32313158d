//! Keys by name, and what a terminal sends for them.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

const NAMED: &[(&[&str], &str)] = &[
    (&["enter", "return"], "\r"),
    (&["tab"], "\t"),
    (&["btab", "s-tab", "shift-tab"], "\x1b[Z"),
    (&["escape", "esc"], "\x1b"),
    (&["space"], " "),
    (&["backspace", "bspace"], "\x7f"),
    (&["up"], "\x1b[A"),
    (&["down"], "\x1b[B"),
    (&["right"], "\x1b[C"),
    (&["left"], "\x1b[D"),
    (&["home"], "\x1b[H"),
    (&["end"], "\x1b[F"),
    (&["insert"], "\x1b[2~"),
    (&["delete"], "\x1b[3~"),
    (&["pageup", "pgup"], "\x1b[5~"),
    (&["pagedown", "pgdn"], "\x1b[6~"),
    (&["f1"], "\x1bOP"),
    (&["f2"], "\x1bOQ"),
    (&["f3"], "\x1bOR"),
    (&["f4"], "\x1bOS"),
    (&["f5"], "\x1b[15~"),
    (&["f6"], "\x1b[17~"),
    (&["f7"], "\x1b[18~"),
    (&["f8"], "\x1b[19~"),
    (&["f9"], "\x1b[20~"),
    (&["f10"], "\x1b[21~"),
    (&["f11"], "\x1b[23~"),
    (&["f12"], "\x1b[24~"),
];

/// A key press, parsed from a name such as `Enter`, `Up`, `F5`, `C-c`, `M-x` or `q`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Key(String);

impl Key {
    /// What an xterm sends. A program can ask for the other, `application`, form of the cursor keys.
    pub fn bytes(&self, application: bool) -> Vec<u8> {
        match *self.0.as_bytes() {
            [0x1b, b'[', letter @ (b'A'..=b'D' | b'F' | b'H')] if application => {
                vec![0x1b, b'O', letter]
            }
            _ => self.0.clone().into(),
        }
    }

    fn parse(name: &str) -> Option<String> {
        if name.chars().count() == 1 {
            return Some(name.into());
        }
        let after = |prefixes: &[&str]| {
            prefixes.iter().find_map(|prefix| {
                let (start, rest) = name.split_at_checked(prefix.len())?;
                start.eq_ignore_ascii_case(prefix).then_some(rest)
            })
        };
        if let Some(rest) = after(&["m-", "alt-", "alt+"]) {
            return Some(format!(
                "\x1b{}",
                Self::parse(rest).filter(|key| key.chars().count() == 1)?
            ));
        }
        if let Some(rest) = after(&["c-", "ctrl-", "ctrl+", "^"]) {
            return match *Self::parse(rest)?.as_bytes() {
                [letter @ (b' ' | b'@'..=b'_' | b'a'..=b'z')] => {
                    Some(char::from(letter & 0x1f).into())
                }
                _ => None,
            };
        }
        let name = name.to_ascii_lowercase();
        NAMED.iter().find(|(names, _)| names.contains(&&*name)).map(|(_, sent)| (*sent).into())
    }
}

impl FromStr for Key {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Some(name).filter(|name| name.len() <= 32).and_then(Self::parse).map(Self).ok_or(
            "a key is one character, C-x, M-x, Enter, Tab, BTab, Escape, Space, Backspace, Up, Down, \
             Left, Right, Home, End, Insert, Delete, PageUp, PageDown or F1 to F12",
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_give_what_an_xterm_sends() {
        for (name, plain, application) in [
            ("q", "q", "q"),
            ("é", "é", "é"),
            ("^", "^", "^"),
            ("ENTER", "\r", "\r"),
            ("C-c", "\x03", "\x03"),
            ("Ctrl+D", "\x04", "\x04"),
            ("c-Space", "\0", "\0"),
            ("M-X", "\x1bX", "\x1bX"),
            ("alt-^x", "\x1b\x18", "\x1b\x18"),
            ("Up", "\x1b[A", "\x1bOA"),
            ("BTab", "\x1b[Z", "\x1b[Z"),
        ] {
            let key: Key = name.parse().unwrap();
            assert_eq!(
                [key.bytes(false), key.bytes(true)],
                [plain, application].map(Vec::from),
                "{name}"
            );
        }
        for name in ["", "C-", "C-1", "C-Up", "M-Up", "F13", "hello"] {
            assert!(name.parse::<Key>().is_err(), "{name}");
        }
    }
}
