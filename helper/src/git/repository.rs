//! A worktree's repository: libgit2, and the target's own `git` for the steps that it cannot do.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Once;

use git2::{Config, ErrorCode, ObjectFormat, ObjectType, Oid, RepositoryOpenFlags};
use gix_ignore::glob::pattern::Case;
use longreach_protocol::ops::MAX_SNAPSHOT;
use longreach_protocol::{CHUNK, Code, Error, Result};

use super::attributes::AttributeFiles;
use super::ignore::Patterns;
use crate::settings;

pub(super) const TREE: u32 = 0o040000;
pub(super) const REGULAR: u32 = 0o100644;
pub(super) const EXECUTABLE: u32 = 0o100755;
pub(super) const SYMLINK: u32 = 0o120000;
pub(super) const SUBMODULE: u32 = 0o160000;

/// A file as a tree or the index records it.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Blob {
    pub(super) mode: u32,
    pub(super) id: Oid,
}

impl Blob {
    pub(super) fn of(entry: &git2::TreeEntry) -> Self {
        Self { mode: entry.filemode() as u32, id: entry.id() }
    }

    pub(super) fn is_regular(self) -> bool {
        matches!(self.mode, REGULAR | EXECUTABLE)
    }
}

pub(super) fn failed(error: git2::Error) -> Error {
    Error::new(Code::Git, format!("Git cannot use the repository: {}", error.message()))
        .hint("see what `git status` says there")
}

pub(super) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// The directories that `path` is in, without the root.
pub(super) fn directories(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    memchr::memchr_iter(b'/', path).map(|slash| &path[..slash])
}

/// Opens exactly the repository at `root`.
#[allow(unsafe_code)]
pub(super) fn open(root: &Path) -> Result<git2::Repository, git2::Error> {
    static EXTENSIONS: Once = Once::new();
    // A partial clone is an ordinary repository that lacks some objects, which `git` then fetches.
    // SAFETY: every repository of this crate is opened below, so none reads the list meanwhile.
    EXTENSIONS.call_once(|| drop(unsafe { git2::opts::set_extensions(&["partialclone"]) }));
    git2::Repository::open_ext(root, RepositoryOpenFlags::NO_SEARCH, [""; 0])
}

pub(super) struct Repository {
    /// The worktree's root, free of links.
    pub(super) root: PathBuf,
    pub(super) library: git2::Repository,
    pub(super) format: ObjectFormat,
    pub(super) config: Config,
    /// Whether case counts in names.
    pub(super) case: Case,
    /// What a sparse checkout holds.
    sparse: Option<Patterns>,
    pub(super) attribute_files: RefCell<AttributeFiles>,
}

impl Repository {
    pub(super) fn open(root: &Path) -> Result<Self> {
        let library = open(root).map_err(failed)?;
        if library.workdir().and_then(crate::fs::identity_at) != crate::fs::identity_at(root) {
            return Err(Error::new(
                Code::NoRepository,
                "its repository is bare, or has its worktree elsewhere",
            )
            .hint("name a place in that worktree"));
        }
        let (format, config) = (
            library.object_format(),
            library.config().and_then(|mut config| config.snapshot()).map_err(failed)?,
        );
        let mut this = Self {
            root: root.to_owned(),
            library,
            format,
            config,
            case: Case::Sensitive,
            sparse: None,
            attribute_files: RefCell::default(),
        };
        if this.flag("core.ignoreCase", false) {
            this.case = Case::Fold;
        }
        if this.flag("core.sparseCheckout", false) {
            // Without that file, Git takes everything.
            let file = this.library.path().join("info/sparse-checkout");
            this.sparse = file.exists().then(|| Patterns::read(&file));
        }
        Ok(this)
    }

    pub(super) fn is_sparse(&self) -> bool {
        self.sparse.is_some()
    }

    /// The nearest of the path and its directories that a pattern matches decides.
    pub(super) fn is_in_sparse_checkout(&self, path: &[u8]) -> bool {
        self.sparse.as_ref().is_none_or(|patterns| {
            let mut ends = [path.len()].into_iter().chain(memchr::memrchr_iter(b'/', path));
            ends.find_map(|end| patterns.verdict(&path[..end], end < path.len(), Case::Sensitive))
                .unwrap_or(false)
        })
    }

    pub(super) fn setting(&self, name: &str) -> Option<String> {
        self.config.get_string(name).ok().map(|value| value.to_ascii_lowercase())
    }

    pub(super) fn flag(&self, name: &str, default: bool) -> bool {
        self.config.get_bool(name).unwrap_or(default)
    }

    /// The file that `setting` names, or else the one called `name` in the user's Git directory.
    pub(super) fn user_file(&self, setting: &str, name: &str) -> PathBuf {
        let default = || {
            settings::xdg_directory("XDG_CONFIG_HOME", &settings::home().join(".config"))
                .join("git")
                .join(name)
        };
        self.root.join(self.config.get_path(setting).unwrap_or_else(|_| default()))
    }

    /// Whether Git gives its files other modes than the umask would.
    pub(super) fn is_shared(&self) -> bool {
        self.setting("core.sharedRepository")
            .is_some_and(|value| !matches!(&*value, "umask" | "false" | "0" | "no" | "off"))
    }

    /// `None` before the first commit.
    pub(super) fn head(&self) -> Result<Option<git2::Commit<'_>>> {
        match self.library.head().and_then(|head| head.peel_to_commit()) {
            Err(error) if error.code() == ErrorCode::UnbornBranch => Ok(None),
            head => head.map(Some).map_err(failed),
        }
    }

    /// What HEAD has at a path: a file, or a tree with a mode of its own.
    pub(super) fn committed(&self, path: &[u8]) -> Result<Option<Blob>> {
        match self.head()?.map(|commit| commit.tree()?.get_path(as_path(path))) {
            Some(Err(error)) if error.code() == ErrorCode::NotFound => Ok(None),
            entry => Ok(entry.transpose().map_err(failed)?.as_ref().map(Blob::of)),
        }
    }

    pub(super) fn hash(&self, content: &[u8]) -> Result<Oid> {
        Oid::hash_object_ext(ObjectType::Blob, content, self.format).map_err(failed)
    }

    pub(super) fn parse_id(&self, hex: &[u8]) -> Result<Oid> {
        Oid::from_str_ext(&String::from_utf8_lossy(hex.trim_ascii()), self.format).map_err(failed)
    }

    /// A blob's content, or `None` if it is too large to be compared.
    pub(super) fn read_blob(&self, id: Oid) -> Result<Option<Vec<u8>>> {
        let objects = self.library.odb().map_err(failed)?;
        match objects.read_header(id) {
            Ok((size, _)) if size as u64 > MAX_SNAPSHOT => Ok(None),
            Ok(_) => Ok(Some(objects.read(id).map_err(failed)?.data().to_vec())),
            Err(error) if error.code() == ErrorCode::NotFound => {
                let content = self
                    .git(
                        "to fetch an object of a partial clone",
                        ["cat-file", "blob", &id.to_string()],
                    )
                    .run(b"")?;
                Ok((content.len() as u64 <= MAX_SNAPSHOT).then_some(content))
            }
            Err(error) => Err(failed(error)),
        }
    }

    pub(super) fn write_blob(&self, content: &[u8]) -> Result<Oid> {
        if self.is_shared() {
            return self.parse_id(
                &self
                    .git("to write to a shared repository", ["hash-object", "-w", "--stdin"])
                    .run(content)?,
            );
        }
        self.library.blob(content).map_err(failed)
    }

    /// Stores a file as it is. libgit2's own call for that would convert it by its own reading of
    /// the attributes.
    pub(super) fn write_blob_from(&self, path: &Path) -> Result<Oid> {
        let stored = |error| Error::io("store it", error);
        let file = std::fs::File::open(path).map_err(stored)?;
        let size = file.metadata().map_err(stored)?.len();
        let objects = self.library.odb().map_err(failed)?;
        let mut writer = objects.writer(size as usize, ObjectType::Blob).map_err(failed)?;
        let (mut file, mut block) = (file.take(size), vec![0; CHUNK]);
        while let length @ 1.. = file.read(&mut block).map_err(stored)? {
            writer.write_all(&block[..length]).map_err(stored)?;
        }
        writer.finalize().map_err(failed)
    }

    /// The target's `git` with `arguments`. `purpose` says what it is needed for, should it be absent.
    pub(super) fn git(
        &self,
        purpose: &'static str,
        arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Git {
        let mut command = Command::new("git");
        command.arg("--literal-pathspecs").args(arguments).current_dir(&self.root);
        // On the local machine, `ctl` may itself run in one of Git's hooks.
        for variable in
            ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"]
        {
            command.env_remove(variable);
        }
        // Git refuses these beside `--literal-pathspecs`.
        command.env_remove("GIT_GLOB_PATHSPECS").env_remove("GIT_ICASE_PATHSPECS");
        command.env("GIT_OPTIONAL_LOCKS", "0").env("GIT_TERMINAL_PROMPT", "0");
        Git { command, purpose }
    }
}

pub(super) struct Git {
    pub(super) command: Command,
    purpose: &'static str,
}

impl Git {
    pub(super) fn arg(mut self, bytes: &[u8]) -> Self {
        self.command.arg(OsStr::from_bytes(bytes));
        self
    }

    /// What it prints for `input`.
    pub(super) fn run(mut self, input: &[u8]) -> Result<Vec<u8>> {
        let spawned = self
            .command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn();
        let mut child = spawned.map_err(|error| {
            Error::new(
                Code::Unsupported,
                format!("`git` is needed {}, and cannot be run: {error}", self.purpose),
            )
            .hint("install git on the target")
        })?;
        let mut stdin = child.stdin.take().expect("piped");
        let output = std::thread::scope(|scope| {
            // If it stops reading, its status says why.
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output()
        });
        let output = output.map_err(|error| Error::io("run git", error))?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr[..output.stderr.len().min(2000)]);
            return Err(Error::new(
                Code::Git,
                format!("`git` failed {}: {}", self.purpose, said.trim()),
            )
            .hint("see what `git status` says there"));
        }
        Ok(output.stdout)
    }
}
