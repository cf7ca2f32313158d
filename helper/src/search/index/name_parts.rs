//! The text that the names on a path must have for it to match a glob.

use std::ffi::OsStr;
use std::ops::Range;

use memchr::memmem::Finder;

/// Together, they keep one glob's parts within the bits of a [`Met`].
const MAX_CHOICES: usize = 16;
const MAX_NAMES: usize = 4;

/// Appends `name` in lower case and between slashes, by which `*.rs` can be told from `.rst`.
pub(super) fn spell(name: &OsStr, text: &mut Vec<u8>) {
    let start = text.len();
    [b"/", name.as_encoded_bytes(), b"/"].iter().for_each(|part| text.extend_from_slice(part));
    text[start..].make_ascii_lowercase();
}

#[inline(always)]
pub(super) fn spelled_length(name: &OsStr) -> usize {
    name.len() + 2
}

pub(super) struct NameParts {
    /// Each is to be found within one name, as [`spell`] has that.
    pub(super) parts: Vec<Finder<'static>>,
    /// A path must have all the parts of one of these.
    choices: Vec<Range<usize>>,
}

/// The parts that the directories on the way to a file have.
#[derive(Clone, Copy, Default)]
pub(super) struct Met(u64);

impl NameParts {
    /// For a match of any of `globs`. With none, or too many, every path passes.
    pub(super) fn of(globs: &[impl AsRef<str>]) -> Self {
        let (mut parts, mut choices) = (Vec::new(), Vec::new());
        for glob in globs.iter().flat_map(|glob| plain_globs(glob.as_ref())) {
            let start = parts.len();
            let names = glob.rsplit('/').filter(|name| !matches!(*name, "" | "."));
            parts.extend(names.filter_map(longest_part).take(MAX_NAMES));
            choices.push(start..parts.len());
        }
        match choices.is_empty() || parts.len() > u64::BITS as usize {
            true => Self::of(&["*"]),
            false => Self { parts, choices },
        }
    }

    /// With the parts that one more name has, which is spelled already.
    pub(super) fn meet(&self, Met(met): Met, name: &[u8]) -> Met {
        let parts = self.parts.iter().enumerate();
        Met(parts
            .fold(met, |met, (index, part)| met | u64::from(part.find(name).is_some()) << index))
    }

    /// `has` is asked about parts that have not been met, by their numbers.
    pub(super) fn suffice(&self, Met(met): Met, mut has: impl FnMut(usize) -> bool) -> bool {
        self.choices
            .iter()
            .any(|choice| choice.clone().all(|index| met >> index & 1 != 0 || has(index)))
    }
}

fn longest_part(name: &str) -> Option<Finder<'static>> {
    let name = format!("/{name}/");
    let part = name.split(['*', '?']).max_by_key(|part| part.len())?;
    // One character rules out too little.
    (part.len() > 1).then(|| Finder::new(part).into_owned())
}

/// Globs with no other syntax than `*` and `?`, whose parts any match of `glob` has for one of them.
fn plain_globs(glob: &str) -> Vec<String> {
    // Some white space at the end counts, and some does not.
    let end = if glob.ends_with(char::is_whitespace) { "*" } else { "" };
    let glob = &(glob.trim_end().to_ascii_lowercase() + end);
    match glob.find(['[', '{']).zip(glob.rfind([']', '}'])).filter(|(open, close)| open < close) {
        // To `-g`, what starts with `#` is a comment.
        _ if glob.contains('\\') || glob.starts_with('#') => vec!["*".into()],
        None => vec![glob.into()],
        Some((open, close)) => {
            let (before, inside, after) =
                (&glob[..open], &glob[open + 1..close], &glob[close + 1..]);
            let is_list = glob[open..].starts_with('{')
                && !inside.contains(['[', '{', '}', '*'])
                && inside.split(',').count() <= MAX_CHOICES;
            let choices = if is_list { inside } else { "*" }.split(',');
            choices.map(|choice| format!("{before}{choice}{after}")).collect()
        }
    }
}

#[cfg(test)]
mod tests {
    use longreach_protocol::ops::Filter;

    use super::*;
    use crate::fs::PathFilter;

    fn passes(parts: &NameParts, path: &str) -> bool {
        let met = path.split('/').fold(Met::default(), |met, name| {
            let mut spelled = Vec::new();
            spell(name.as_ref(), &mut spelled);
            parts.meet(met, &spelled)
        });
        parts.suffice(met, |_| false)
    }

    #[test]
    fn common_globs_rule_out_their_near_misses() {
        for (glob, miss) in [
            ("*.rs", "a.rst"),
            ("Make*", "cmake"),
            ("**/ext4/*.h", "fs/ext2/a.h"),
            ("*.{ts,tsx}", "a.tsv"),
            ("{src,lib}/**", "test/a"),
            ("[a-c]*_test.go", "a.go"),
        ] {
            assert!(!passes(&NameParts::of(&[glob]), miss), "{glob}");
        }
    }

    #[test]
    fn any_of_several_globs_will_do() {
        let globs = Vec::from_iter((0..70).map(|number| format!("*.e{number}")));
        let few = NameParts::of(&globs[..64]);
        assert_eq!(["a.e0", "a.e63", "a.e64"].map(|path| passes(&few, path)), [true, true, false]);
        assert!(passes(&NameParts::of(&globs), "a.e69"));
        assert!(passes(&NameParts::of(&globs[..0]), "a"));
    }

    #[test]
    fn no_path_that_matches_is_ruled_out() {
        let pieces =
            "a|a|B|ab|.|/|/|./|*|*|**|**/|/**|?|{a,b}|{a/b,}|{**/a,b}|{|}|,|[!a]|[|]|\\a| |\r";
        let pieces = Vec::from_iter(pieces.split('|'));
        let names = ["a", "b", "aa", "Ab", "ba", "a.b", ".a", "a]", ",a", "a\r"];
        let mut random = fastrand::Rng::with_seed(9);
        let mut join = |choices: &[&str], most, separator| {
            Vec::from_iter(
                (0..random.usize(1..=most)).map(|_| choices[random.usize(..choices.len())]),
            )
            .join(separator)
        };
        let (paths, mut matches) = (Vec::from_iter((0..150).map(|_| join(&names, 3, "/"))), 0);
        for glob in (0..3000).map(|_| join(&pieces, 5, "")) {
            let filter = Filter { include: vec![glob.clone()], exclude: Vec::new() };
            let Ok(filter) = PathFilter::with_case(&filter, true) else { continue };
            let parts = NameParts::of(&[&glob]);
            for path in paths.iter().filter(|path| filter.names(path.as_ref())) {
                assert!(passes(&parts, path), "{glob} matches {path}");
                matches += 1;
            }
        }
        assert!(matches > 10_000, "{matches}");
    }
}
