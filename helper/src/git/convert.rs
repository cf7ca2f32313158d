//! Between a file's bytes and the blob that Git would store, as gitattributes(5) describes it.

use git2::AttrValue;
use longreach_protocol::{Code, Error, Result};
use memchr::{memchr, memchr_iter, memmem};

use super::repository::Repository;
use crate::change::{to_crlf, to_lf};

const PURPOSE: &str = "to convert it as its attributes say";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Conversion {
    None,
    /// LF in the blob. If `guess`, only for what looks like text.
    LineEndings {
        guess: bool,
        crlf_in_worktree: bool,
    },
    /// A filter, an encoding, `$Id$`, or attributes that only `git` reads.
    ByGit,
}

impl Conversion {
    pub(super) fn of(repository: &Repository, path: &[u8]) -> Result<Self> {
        let attributes = repository.attributes(path)?;
        let is_set = |name: &str| repository.config.get_entry(name).is_ok();
        let is_defined = |filter: &str| {
            ["clean", "smudge", "process", "required"]
                .iter()
                .any(|key| is_set(&format!("filter.{filter}.{key}")))
        };
        let encoding = attributes.get("working-tree-encoding");
        if matches!(attributes.get("filter"), AttrValue::String(filter) if is_defined(filter))
            || matches!(encoding, AttrValue::String(name) if !name.eq_ignore_ascii_case("utf-8"))
            || attributes.get("ident") == AttrValue::True
            || attributes.may_lack_some
            || is_set("attr.tree")
        {
            return Ok(Self::ByGit);
        }

        let automatic = match repository.setting("core.autocrlf").as_deref() {
            Some("input") => Some(false),
            _ => repository.flag("core.autocrlf", false).then_some(true),
        };
        let text = match attributes.get("text") {
            text @ (AttrValue::True | AttrValue::False | AttrValue::String("auto" | "input")) => {
                text
            }
            _ => attributes.get("crlf"),
        };
        let ending = match (attributes.get("eol"), &text) {
            (AttrValue::String("crlf"), _) => Some(true),
            (AttrValue::String("lf"), _) | (_, AttrValue::String("input")) => Some(false),
            _ => None,
        };
        let guess = match text {
            AttrValue::False => return Ok(Self::None),
            AttrValue::String("auto") => true,
            AttrValue::True => false,
            _ if ending.is_some() => false,
            _ if automatic.is_some() => true,
            _ => return Ok(Self::None),
        };
        let configured = || repository.setting("core.eol").as_deref() == Some("crlf");
        Ok(Self::LineEndings {
            guess,
            crlf_in_worktree: ending.or(automatic).unwrap_or_else(configured),
        })
    }

    /// The blob for a file's bytes. `staged` is what the index holds for it now.
    pub(super) fn clean(
        self,
        repository: &Repository,
        path: &[u8],
        raw: &[u8],
        staged: &[u8],
    ) -> Result<Vec<u8>> {
        match self {
            Self::ByGit => {
                let id = repository
                    .git(PURPOSE, ["hash-object", "-w", "--stdin", "--path"])
                    .arg(path)
                    .run(raw)?;
                repository
                    .read_blob(repository.parse_id(&id)?)?
                    .ok_or_else(crate::change::too_large)
            }
            // What was committed with CRLF is not renormalised on a guess.
            Self::LineEndings { guess, .. }
                if has_crlf(raw)
                    && !(guess
                        && (looks_binary(raw) || (has_crlf(staged) && !looks_binary(staged)))) =>
            {
                Ok(to_lf(raw))
            }
            _ => Ok(raw.to_vec()),
        }
    }

    /// The bytes that a checkout of a blob would write.
    pub(super) fn smudge(
        self,
        repository: &Repository,
        path: &[u8],
        blob: &[u8],
    ) -> Result<Vec<u8>> {
        match self {
            Self::ByGit => {
                let id = repository.write_blob(blob)?.to_string();
                repository.git(PURPOSE, ["cat-file", "--filters", &id, "--path"]).arg(path).run(b"")
            }
            Self::LineEndings { guess, crlf_in_worktree: true }
                if !(guess && (has_crlf(blob) || looks_binary(blob))) =>
            {
                Ok(to_crlf(blob))
            }
            _ => Ok(blob.to_vec()),
        }
    }

    /// With `core.safecrlf`, Git refuses to stage a file that a checkout would not give back.
    pub(super) fn check_reversible(
        self,
        repository: &Repository,
        path: &[u8],
        raw: &[u8],
        blob: &[u8],
    ) -> Result<()> {
        if matches!(self, Self::LineEndings { .. })
            && repository.flag("core.safecrlf", false)
            && self.smudge(repository, path, blob)? != raw
        {
            return Err(Error::new(
                Code::Git,
                "a checkout would change its line endings, which core.safecrlf forbids",
            )
            .hint("give it the line endings that the repository wants"));
        }
        Ok(())
    }
}

fn has_crlf(text: &[u8]) -> bool {
    memmem::find(text, b"\r\n").is_some()
}

/// Git's guess: a NUL, a CR on its own, or more than one control character in 129.
fn looks_binary(text: &[u8]) -> bool {
    let text = text.trim_suffix(b"\x1a");
    let (endings, controls) = (
        text.iter().filter(|byte| matches!(byte, b'\r' | b'\n')).count(),
        text.iter()
            .filter(|byte| byte.is_ascii_control() && !b"\r\n\x08\t\x1b\x0c".contains(byte))
            .count(),
    );
    memchr(0, text).is_some()
        || memchr_iter(b'\r', text).any(|at| text.get(at + 1) != Some(&b'\n'))
        || (text.len() - endings - controls) / 128 < controls
}
