//! The files that say what is ignored, where no event tells of their changes.

use std::hash::{BuildHasher, Hash, Hasher};
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use foldhash::quality::FixedState;

/// A change of any of these in a directory bears on all that is below it.
pub(super) const NAMES: [&str; 5] = [".gitignore", ".ignore", ".rgignore", ".git", ".jj"];

const MAX_FILE: u64 = 4 << 20;

/// Returns its text. Its time shows a change that was taken back, and its text one that came too soon to move that.
fn take_in(path: &Path, hasher: &mut impl Hasher) -> String {
    let (found, mut text) = (path.metadata().ok(), Vec::new());
    found.is_some().hash(hasher);
    if let Some(found) = found.filter(|found| found.is_file()) {
        let file =
            std::fs::File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path);
        file.and_then(|file| file.take(MAX_FILE).read_to_end(&mut text)).ok();
        (found.ino(), found.ctime(), found.ctime_nsec(), &text).hash(hasher);
    }
    String::from_utf8_lossy(&text).into()
}

/// Of all that `directory` adds to the rules.
pub(super) fn fingerprint(directory: &Path) -> u64 {
    let hasher = &mut FixedState::default().build_hasher();
    let [.., git, _] = NAMES.map(|name| take_in(&directory.join(name), hasher));
    // In a linked worktree, `.git` is a file that leads to the repository.
    let repository =
        match git.lines().next().and_then(|line| line.strip_prefix("gitdir: ")).map(Path::new) {
            Some(own) => own.join(take_in(&own.join("commondir"), hasher).trim_end()),
            None => directory.join(".git"),
        };
    take_in(&repository.join("info/exclude"), hasher);
    hasher.finish()
}

/// The rules from outside a tree.
#[derive(Default, PartialEq)]
pub(super) struct Outside {
    fingerprint: u64,
    /// Git's global ignore file.
    global: String,
}

impl Outside {
    pub(super) fn of(root: &Path) -> Self {
        let hasher = &mut FixedState::default().build_hasher();
        root.ancestors().skip(1).for_each(|above| fingerprint(above).hash(hasher));
        let global = ignore::gitignore::gitconfig_excludes_path()
            .map(|file| take_in(&file, hasher))
            .unwrap_or_default();
        Self { fingerprint: hasher.finish(), global }
    }

    /// Whether they select the same files in a search of the subdirectory at `way` as in one of the
    /// root. A global pattern with a slash in it starts at whatever is searched.
    pub(super) fn hold_for(&self, way: &Path) -> bool {
        let is_on_way = |one: &str| way.iter().any(|name| name == one);
        way.is_empty()
            || self.global.lines().filter(|line| !line.starts_with('#')).all(|line| {
                let Some((directories, _)) =
                    line.trim().trim_start_matches('!').trim_end_matches('/').rsplit_once('/')
                else {
                    return true;
                };
                let mut directories = directories.split('/');
                directories.next() == Some("**")
                    && directories
                        .all(|one| !is_on_way(one) && !one.contains(['*', '?', '[', '{', '\\']))
            })
    }
}
