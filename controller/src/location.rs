use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::place::{self, Form, Place};
use crate::printable::steers_terminal;

/// A [`Place`] together with what it turned out to mean. Results and errors carry these.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    place: Place,
    target: Option<Arc<str>>,
    path: PathBuf,
}

impl Location {
    pub(crate) fn new(place: Place, target: Option<Arc<str>>, path: &Path) -> Self {
        Self { place, target, path: path.components().collect() }
    }

    pub(crate) fn local(path: &Path) -> Self {
        Self::new(Place::new(Form::Plain, path.as_os_str().as_bytes().into()), None, path)
    }

    /// For an error that comes before the place could be resolved.
    pub(crate) fn unresolved(place: &Place, target: Option<&str>) -> Self {
        Self::new(place.clone(), target.map(Arc::from), place.path())
    }

    /// As the caller spelled it, or spelled the directory that it was found in.
    pub fn place(&self) -> &Place {
        &self.place
    }

    /// The target's name, or `None` for this machine.
    pub fn target(&self) -> Option<&str> {
        self.target.as_deref()
    }

    /// The absolute path. Only in an error about reaching the target may it still be relative.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The place as a URL, `ssh://TARGET/abs/path` or `file:///abs/path`. It is plain ASCII and
    /// means the same in any directory.
    pub fn url(&self) -> String {
        match self.path.is_absolute() && !self.place.is_page() {
            true => place::url(self.target(), &self.path),
            false => self.place.to_string(),
        }
    }

    pub(crate) fn join(&self, relative: &Path) -> Self {
        let path = place::joined(&self.path, relative);
        Self { place: self.place.join(relative), target: self.target.clone(), path }
    }

    /// Spelled as its machine, if the caller has spelled nothing at all.
    pub(crate) fn or_machine(&self) -> Self {
        if self.place != Place::new(Form::Plain, Vec::new()) {
            return self.clone();
        }
        let form = self.target.clone().map_or(Form::Local, Form::Scp);
        Self { place: Place::new(form, Vec::new()), ..self.clone() }
    }

    /// Another absolute path on the same machine, spelled as much like this one as it can be.
    pub(crate) fn relate(&self, path: &Path) -> Self {
        let spelled = self.place.path().ancestors().zip(self.path.ancestors());
        // Going up is only sound while the spelling and the real path lose the same name.
        let mut in_step = true;
        for (spelled, absolute) in spelled {
            if let (true, Ok(rest)) = (in_step, path.strip_prefix(absolute)) {
                let base =
                    Place::new(self.place.form.clone(), spelled.as_os_str().as_bytes().into());
                return Self::new(base.join(rest), self.target.clone(), path);
            }
            in_step &= spelled != Path::new("~") && spelled.file_name().is_some();
        }
        Self::new(self.place.join(path), self.target.clone(), path)
    }

    /// `path`, related to the innermost of `candidates` that holds it, or else to the first.
    pub(crate) fn nearest<'a>(
        candidates: impl IntoIterator<Item = &'a Self>,
        path: &Path,
    ) -> Option<Self> {
        let shared = |candidate: &&Self| {
            let shared = candidate
                .path
                .components()
                .zip(path.components())
                .take_while(|(one, other)| one == other);
            std::cmp::Reverse(shared.count())
        };
        candidates.into_iter().min_by_key(shared).map(|candidate| candidate.relate(path))
    }
}

/// The caller's spelling, or the URL where that would hold control characters or lose bytes.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.place.to_os_string().to_str() {
            Some(text) if !text.contains(steers_terminal) => f.write_str(text),
            _ if self.path.is_absolute() => f.write_str(&self.url()),
            _ => write!(f, "{:?}", self.place.to_os_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_paths_keep_the_users_spelling_where_that_is_sound() {
        for (spelled, absolute, other, expected) in [
            ("vps:src", "/srv/app/src", "/srv/app/src/a.c", "vps:src/a.c"),
            ("vps:src/*.c", "/srv/app/src/*.c", "/srv/app/src/a.c", "vps:src/a.c"),
            ("vps:src", "/srv/app/src", "/srv/app/.pi", "vps:.pi"),
            ("vps:src", "/srv/app/src", "/etc/x", "vps:/etc/x"),
            ("vps:~/a", "/home/me/a", "/home/other", "vps:/home/other"),
            ("../a", "/w/d/../a", "/w/d/x", "/w/d/x"),
            (".", "/w", "/x", "/x"),
            ("ssh://vps/a/b", "/a/b", "/a/c d", "ssh://vps/a/c%20d"),
            ("vps:d", "/d", "/d/two\nlines", "ssh://vps/d/two%0Alines"),
        ] {
            let place = Place::parse(spelled).unwrap();
            let location =
                Location::new(place.clone(), place.target().map(Arc::from), Path::new(absolute));
            assert_eq!(location.relate(Path::new(other)).to_string(), expected);
        }
    }
}
