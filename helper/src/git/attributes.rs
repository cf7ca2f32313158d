//! A path's attributes.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::path::PathBuf;

use git2::{AttrCheckFlags, AttrValue, Index, IndexEntry, IndexTime};
use longreach_protocol::Result;
use memchr::memmem;

use super::repository::{Blob, Repository, as_path, failed};
use crate::settings;

/// The text of the attributes files that have come up. libgit2 looks at every one of them again for
/// each attribute of each path, so it is only asked about those that are mentioned at all.
#[derive(Default)]
pub(super) struct AttributeFiles {
    texts: RefCell<HashMap<PathBuf, Vec<u8>>>,
    has_staged: Cell<bool>,
}

impl Repository {
    /// Gives libgit2 the staged `.gitattributes` files, which count where the worktree lacks one.
    /// It would load the real index for that, which is slow and may be refused.
    pub(super) fn fall_back_on_attributes<'a>(
        &self,
        files: impl IntoIterator<Item = (&'a [u8], Blob)>,
    ) -> Result<()> {
        let mut index = Index::new_ext(self.format).map_err(failed)?;
        for (path, Blob { mode, id }) in files {
            let (time, path) = (IndexTime::new(0, 0), path.to_vec());
            let entry = IndexEntry {
                ctime: time,
                mtime: time,
                dev: 0,
                ino: 0,
                mode,
                uid: 0,
                gid: 0,
                file_size: 0,
                id,
                flags: 0,
                flags_extended: 0,
                path,
            };
            index.add(&entry).map_err(failed)?;
        }
        self.attribute_files.has_staged.set(!index.is_empty());
        self.library.set_index(&mut index).map_err(failed)
    }

    pub(super) fn attribute(&self, path: &[u8], name: &str) -> Result<AttrValue<'_>> {
        // `binary` is a built-in macro for others.
        let mentions = |text: &[u8]| {
            [name, "binary"].iter().any(|word| memmem::find(text, word.as_bytes()).is_some())
        };
        if !self.attribute_files.has_staged.get() && !self.any_attributes_file(path, mentions) {
            return Ok(AttrValue::Unspecified);
        }
        let value =
            self.library.get_attr_bytes(as_path(path), name, AttrCheckFlags::FILE_THEN_INDEX);
        value.map(AttrValue::from_bytes).map_err(failed)
    }

    /// Whether a file that counts for `path` quotes or escapes a pattern, which libgit2 reads
    /// differently from Git.
    pub(super) fn has_odd_attributes(&self, path: &[u8]) -> bool {
        let is_odd = |line: &[u8]| {
            line.starts_with(b"\"")
                || (!line.starts_with(b"#") && memmem::find(line, b"\\ ").is_some())
        };
        self.any_attributes_file(path, |text| text.split(|byte| *byte == b'\n').any(is_odd))
    }

    fn any_attributes_file(&self, path: &[u8], test: impl Fn(&[u8]) -> bool) -> bool {
        let general = [
            self.library.commondir().join("info/attributes"),
            self.user_file("core.attributesFile", "attributes"),
            "/etc/gitattributes".into(),
        ];
        let own = as_path(path)
            .ancestors()
            .skip(1)
            .map(|directory| self.root.join(directory).join(".gitattributes"));
        let mut texts = self.attribute_files.texts.borrow_mut();
        own.chain(general).any(|file| {
            test(
                texts
                    .entry(file)
                    .or_insert_with_key(|file| std::fs::read(file).unwrap_or_default()),
            )
        })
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
}
