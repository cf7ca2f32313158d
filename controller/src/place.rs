//! Places as users spell them.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, percent_encode};

use crate::targets::Address;
use crate::{Error, Result};

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// A path on this machine or on a target.
///
/// | Form | Meaning |
/// |---|---|
/// | `ssh://TARGET/abs/path` | percent-encoded; `TARGET` is an id, an alias or `user@host[:port]` |
/// | `TARGET:path`, `user@host:path` | from the target's workspace, or from its home after `~/` |
/// | `local:path`, `file:///abs/path` | on this machine |
/// | `web:ssh://TARGET/URL` | a page as the target sees it, which can only be read and searched |
/// | anything else | on this machine, or on the client's [default target](crate::ClientBuilder::at) |
///
/// ```
/// use longreach::Place;
///
/// let place: Place = "ssh://vps/srv/my%20app".parse()?;
/// assert_eq!(place.target(), Some("vps"));
/// assert_eq!(place.path().to_str(), Some("/srv/my app"));
/// assert_eq!(Place::on("vps", "logs")?.join("today.txt").to_string(), "vps:logs/today.txt");
/// # Ok::<(), longreach::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub(crate) form: Form,
    path: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Plain,
    Local,
    FileUrl,
    Scp(Arc<str>),
    SshUrl(Arc<str>),
    /// Its path is a URL.
    Web(Arc<str>),
}

impl Form {
    pub(crate) fn target(&self) -> Option<&str> {
        match self {
            Self::Scp(target) | Self::SshUrl(target) | Self::Web(target) => Some(target),
            Self::Plain | Self::Local | Self::FileUrl => None,
        }
    }
}

impl Place {
    /// Reads any of the forms. For a path that is not the user's own text, use [`Place::local`] or
    /// [`Place::on`], so that a colon in it means nothing.
    pub fn parse(text: impl AsRef<OsStr>) -> Result<Self> {
        let text = text.as_ref().as_bytes();
        let invalid =
            |why: &str| Error::invalid(format!("{:?} is no place: {why}", OsStr::from_bytes(text)));
        let place = if let Some(rest) = text.strip_prefix(b"ssh://") {
            let slash = rest.iter().position(|byte| *byte == b'/');
            let no_path = || {
                invalid("it has no path").with_hint("write ssh://TARGET/abs/path, or TARGET:path")
            };
            let (target, path) = rest.split_at(slash.ok_or_else(no_path)?);
            Self::new(Form::SshUrl(target_name(target)?), percent_decode(path).collect())
        } else if let Some(rest) = text.strip_prefix(b"web:ssh://") {
            let slash = rest.iter().position(|byte| *byte == b'/');
            let slash = slash
                .ok_or_else(|| invalid("it has no URL").with_hint("write web:ssh://TARGET/URL"))?;
            Self::new(Form::Web(target_name(&rest[..slash])?), rest[slash + 1..].to_vec())
        } else if text.starts_with(b"web:http://") || text.starts_with(b"web:https://") {
            return Err(invalid("it names no target").with_hint("write web:ssh://TARGET/URL"));
        } else if text.starts_with(b"file:///") {
            Self::new(Form::FileUrl, percent_decode(&text[b"file://".len()..]).collect())
        } else if let Some(path) = text.strip_prefix(b"local:") {
            Self::new(Form::Local, path.to_vec())
        } else if let Some(colon) = host_end(text) {
            if text[colon..].starts_with(b"://") {
                return Err(invalid("it is some other URL")
                    .with_hint("the URLs are ssh://TARGET/path and file:///path"));
            }
            Self::new(Form::Scp(target_name(&text[..colon])?), text[colon + 1..].to_vec())
        } else if text.is_empty() {
            return Err(invalid("it is empty").with_hint("the current directory is `.`"));
        } else {
            Self::new(Form::Plain, text.to_vec())
        };
        if place.bytes().contains(&0) {
            return Err(invalid("no path holds a NUL byte"));
        }
        Ok(place)
    }

    /// A path on this machine, whatever characters it holds.
    pub fn local(path: impl AsRef<Path>) -> Self {
        Self::new(Form::Local, Vec::new()).join(path)
    }

    /// A path on `target`. A relative one starts at its workspace, and `~/` at its home.
    pub fn on(target: &str, path: impl Into<PathBuf>) -> Result<Self> {
        Ok(Self { form: Form::Scp(target_name(target.as_bytes())?), path: path.into() })
    }

    pub(crate) fn new(form: Form, path: Vec<u8>) -> Self {
        Self { form, path: OsString::from_vec(path).into() }
    }

    /// The target that this names, if it names one.
    pub fn target(&self) -> Option<&str> {
        self.form.target()
    }

    /// The path as it was given, without percent-encoding.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A place below this one, in the same form. An absolute `path` replaces this one's.
    pub fn join(&self, path: impl AsRef<Path>) -> Self {
        let path = match path.as_ref() {
            path if self.bytes().is_empty() && path.starts_with("~") => Path::new(".").join(path),
            path => joined(&self.path, path),
        };
        Self { form: self.form.clone(), path }
    }

    /// The exact text that [`Place::parse`] reads as this place.
    pub fn to_os_string(&self) -> OsString {
        let path = self.bytes();
        OsString::from_vec(match &self.form {
            Form::Plain if path.is_empty() => b".".to_vec(),
            Form::Plain if path.starts_with(b"-") || host_end(path).is_some() => {
                [b"./", path].concat()
            }
            Form::Plain => path.to_vec(),
            Form::Local => [b"local:", path].concat(),
            Form::Web(target) => [b"web:ssh://", target.as_bytes(), b"/", path].concat(),
            Form::Scp(target) => [target.as_bytes(), b":", path].concat(),
            Form::FileUrl => url(None, &self.path).into_bytes(),
            Form::SshUrl(target) => url(Some(target), &self.path).into_bytes(),
        })
    }

    pub(crate) fn is_page(&self) -> bool {
        matches!(self.form, Form::Web(_))
    }

    /// Whether the spelling itself says that this is a directory to put things in.
    pub(crate) fn is_spelled_as_directory(&self) -> bool {
        let last = self.bytes().rsplit(|byte| *byte == b'/').next();
        self.bytes() == b"~" || matches!(last, Some(b"" | b"." | b".."))
    }

    fn bytes(&self) -> &[u8] {
        self.path.as_os_str().as_bytes()
    }
}

/// `Path::join` in one allocation, and without a slash for an empty `rest`.
pub(crate) fn joined(start: &Path, rest: &Path) -> PathBuf {
    let mut path = PathBuf::with_capacity(start.as_os_str().len() + 1 + rest.as_os_str().len());
    path.as_mut_os_string().push(start);
    if !rest.is_empty() {
        path.push(rest);
    }
    path
}

/// The URL of an absolute path.
pub(crate) fn url(target: Option<&str>, path: &Path) -> String {
    let path = percent_encode(path.as_os_str().as_bytes(), ESCAPED);
    target.map_or_else(|| format!("file://{path}"), |target| format!("ssh://{target}{path}"))
}

/// As in scp: a colon before any slash ends a host, unless it is within an address's brackets.
fn host_end(text: &[u8]) -> Option<usize> {
    let first = text.split(|byte| *byte == b'/').next()?;
    let colon = first.iter().position(|byte| *byte == b':').filter(|colon| *colon > 0)?;
    if first.starts_with(b"[") || first[..colon].windows(2).any(|pair| pair == b"@[") {
        return first.windows(2).position(|pair| pair == b"]:").map(|close| close + 1);
    }
    Some(colon)
}

fn target_name(text: &[u8]) -> Result<Arc<str>> {
    let name = String::from_utf8_lossy(text);
    let address =
        if name == "local" { Err("it means this machine") } else { Address::parse(&name) };
    address.map_err(|why| {
        Error::invalid(format!("{name:?} is no target: {why}"))
            .with_hint("a local path with a colon in it starts with ./")
    })?;
    Ok(name.into())
}

impl FromStr for Place {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text)
    }
}

/// Lossy for bytes that are not UTF-8; [`Place::to_os_string`] is exact.
impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_os_string().display().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn every_form_is_read() {
        for (text, target, path) in [
            ("src/main.rs", None, "src/main.rs"),
            ("./a:b", None, "./a:b"),
            ("dir/a:b", None, "dir/a:b"),
            (":x", None, ":x"),
            ("[id].tsx", None, "[id].tsx"),
            ("local:a:b", None, "a:b"),
            ("file:///a%0Ab", None, "/a\nb"),
            ("vps:", Some("vps"), ""),
            ("vps:a:b%20#c", Some("vps"), "a:b%20#c"),
            ("vps:x@[y", Some("vps"), "x@[y"),
            ("me@example.org:~/x", Some("me@example.org"), "~/x"),
            ("me@[::1]:/x", Some("me@[::1]"), "/x"),
            ("me@[::1]:x@[y", Some("me@[::1]"), "x@[y"),
            ("ssh://vps/a%20b/%23", Some("vps"), "/a b/#"),
            ("ssh://me@host:2222/", Some("me@host:2222"), "/"),
            ("ssh://me@[::1]:22/x", Some("me@[::1]:22"), "/x"),
        ] {
            let place = Place::parse(text).unwrap();
            assert_eq!((place.target(), place.path().to_str()), (target, Some(path)), "{text}");
            assert_eq!(place.to_string(), text);
        }
    }

    #[test]
    fn bad_places_are_refused_not_taken_as_local() {
        let options = ["-oProxyCommand=x:y", "me@-x:y", "-l@host:y", "ssh://-x/y"];
        let others = [
            "",
            "ssh://vps",
            "ssh:///x",
            "ssh://me@host:0/x",
            "ssh://vps/%00",
            "a b:c",
            "$(id):x",
            "@h:x",
            "sftp://vps/x",
            "file://localhost/x",
            "ssh://local/x",
        ];
        for text in options.into_iter().chain(others) {
            assert_eq!(Place::parse(text).unwrap_err().code(), crate::Code::InvalidInput, "{text}");
        }
    }

    #[test]
    fn only_the_spelling_makes_a_directory() {
        for text in ["a/", ".", "..", "a/.", "a/..", "~", "vps:", "vps:~", "ssh://vps/", "local:"] {
            assert!(Place::parse(text).unwrap().is_spelled_as_directory(), "{text}");
        }
        for text in ["a", "a.", "./~", "~/a", "vps:a", "..."] {
            assert!(!Place::parse(text).unwrap().is_spelled_as_directory(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), cases: 2000, ..Default::default() })]

        #[test]
        fn a_printed_place_reads_back(
            name in prop_oneof![
                proptest::collection::vec(1..=255u8, 1..8),
                "([a:~%@\\[\\] -]|local:|ssh:|file:){1,6}".prop_map(String::into_bytes),
            ].prop_filter("one component", |name| !name.contains(&b'/') && name != b"." && name != b".."),
            base in 0..5usize,
        ) {
            let bases = ["vps:", "local:", "ssh://vps/", "file:///"].map(|text| Place::parse(text).unwrap());
            let base = bases.get(base).cloned().unwrap_or(Place::new(Form::Plain, Vec::new()));
            let read_back = Place::parse(base.join(OsStr::from_bytes(&name)).to_os_string()).unwrap();
            prop_assert_eq!(&read_back.form, &base.form);
            prop_assert!(!read_back.path().starts_with("~"));
            prop_assert_eq!(read_back.path().file_name(), Some(OsStr::from_bytes(&name)));
        }
    }
}
