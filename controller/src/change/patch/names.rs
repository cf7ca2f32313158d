//! The file names in a patch's headers.

use longreach_protocol::ByteString;

pub(super) struct Name {
    pub(super) path: Vec<u8>,
    /// `diff -N` dates a missing file to the epoch, in local time.
    is_from_epoch: bool,
}

impl Name {
    /// A name, perhaps in C's quotes, and perhaps with a tab and a time after it.
    pub(super) fn parse(text: &[u8]) -> Self {
        let tab = text.iter().position(|byte| *byte == b'\t').unwrap_or(text.len());
        let (path, rest) = unquote(text).unwrap_or((text[..tab].to_vec(), &text[tab..]));
        Self { path, is_from_epoch: is_epoch(rest).unwrap_or(false) }
    }

    fn is_null(&self) -> bool {
        self.path == b"/dev/null"
    }

    pub(super) fn is_absent(&self) -> bool {
        self.is_null() || self.is_from_epoch
    }
}

/// Whether a time such as `1969-12-31 19:00:00.000000000 -0500` is exactly the epoch.
fn is_epoch(time: &[u8]) -> Option<bool> {
    let [date, clock, zone] = str::from_utf8(time).ok()?.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let day =
        [("1970-01-01", 0), ("1969-12-31", -1)].into_iter().find(|(known, _)| *known == date)?.1;
    let (hours, minutes, zone) = (
        clock.get(..2)?.parse::<i32>().ok()?,
        clock.get(3..5)?.parse::<i32>().ok()?,
        zone.parse::<i32>().ok()?,
    );
    Some(
        (day * 24 + hours) * 60 + minutes == zone / 100 * 60 + zone % 100
            && clock[5..].bytes().all(|byte| b":0.".contains(&byte)),
    )
}

/// The bytes of a quoted name, and what follows it.
fn unquote(text: &[u8]) -> Option<(Vec<u8>, &[u8])> {
    let (mut rest, mut name) = (text.strip_prefix(b"\"")?, Vec::new());
    loop {
        let (byte, after) = match rest {
            [b'"', after @ ..] => return Some((name, after)),
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', after @ ..] => {
                ((high & 7) << 6 | (middle & 7) << 3 | low & 7, after)
            }
            [b'\\', letter, after @ ..] => (
                b"abtnvfr"
                    .iter()
                    .position(|known| known == letter)
                    .map_or(*letter, |index| 7 + index as u8),
                after,
            ),
            [byte, after @ ..] => (*byte, after),
            [] => return None,
        };
        name.push(byte);
        rest = after;
    }
}

/// `path` without its first `count` components, if anything is left.
pub(super) fn stripped(path: &[u8], count: usize) -> Option<&[u8]> {
    path.splitn(count.saturating_add(1), |byte| *byte == b'/')
        .nth(count)
        .filter(|rest| !rest.is_empty())
}

/// Whether two names are the same, at least after their first components.
pub(super) fn is_one_file(old: &Name, new: &Name) -> bool {
    old.path == new.path
        || stripped(&old.path, 1).is_some_and(|tail| stripped(&new.path, 1) == Some(tail))
}

/// The names after `diff --git`, if they are those of one file. A space may be in them or between.
pub(super) fn in_git_header(text: &[u8]) -> Option<(Name, Name)> {
    let spaces = (0..text.len().min(16 << 10)).filter(|index| text[*index] == b' ');
    spaces
        .map(|space| (Name::parse(&text[..space]), Name::parse(&text[space + 1..])))
        .find(|(old, new)| is_one_file(old, new))
}

/// The paths that a pair of names may mean, the likeliest first.
pub(super) fn candidates(old: &Name, new: &Name, strip: Option<usize>) -> Vec<ByteString> {
    let has_git_prefix = |name: &Name, prefix| name.is_null() || name.path.starts_with(prefix);
    let strip = strip.or((has_git_prefix(old, b"a/") && has_git_prefix(new, b"b/")).then_some(1));
    let names = [old, new].into_iter().filter(|name| !name.is_null());
    let mut paths: Vec<_> =
        names.filter_map(|name| stripped(&name.path, strip.unwrap_or(0))).collect();
    // Of `f.orig` and `f`, or `f` and `f.new`, the shorter is meant.
    paths.sort_by_key(|path| (path.starts_with(b"/"), path.len()));
    if strip.is_none() && old.path != new.path && is_one_file(old, new) {
        paths.splice(..0, stripped(&new.path, 1));
    }
    paths.dedup();
    paths.into_iter().map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_epoch_itself_means_that_a_file_is_absent() {
        for (time, expected) in [
            ("1970-01-01 05:30:00.000 +0530", true),
            ("1969-12-31 19:00:00 -0500", true),
            ("1970-01-01 00:00:01.000 +0000", false),
        ] {
            assert_eq!(
                Name::parse(format!("f\t{time}").as_bytes()).is_absent(),
                expected,
                "{time}"
            );
        }
    }

    #[test]
    fn names_lead_to_the_file_that_is_meant() {
        for (old, new, strip, expected) in [
            ("a/src/x", "b/src/x", None, "src/x"),
            ("/dev/null", "b/x y\t", None, "x y"),
            ("src/x", "src/x", None, "src/x"),
            ("x.orig\t2027-01-01 10:00:00", "x\t2027-01-02", None, "x|x.orig"),
            ("old/d/x", "new/d/x", None, "d/x|old/d/x|new/d/x"),
            ("/tmp/saved", "notes/today", None, "notes/today|/tmp/saved"),
            ("/srv/app/x", "/srv/app/x", Some(3), "x"),
            ("a/x", "b/x", Some(0), "a/x|b/x"),
            (r#""a/caf\303\251\t\"""#, r#""b/caf\303\251\t\"""#, None, "café\t\""),
        ] {
            let paths =
                candidates(&Name::parse(old.as_bytes()), &Name::parse(new.as_bytes()), strip);
            assert_eq!(
                paths
                    .iter()
                    .map(|path| String::from_utf8_lossy(path))
                    .collect::<Vec<_>>()
                    .join("|"),
                expected
            );
        }
    }
}
