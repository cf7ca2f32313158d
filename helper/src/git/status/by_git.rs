//! The status from `git`, for a split or sparse index.

use longreach_protocol::{Code, Error, Result};

use super::{Candidate, Sighting, Status};
use crate::git::repository::{Blob, Repository, as_path};

pub(super) fn status(repository: &Repository, scope: &[u8]) -> Result<Status> {
    let arguments = [
        "status",
        "--porcelain=v2",
        "-z",
        "--no-renames",
        "--untracked-files=all",
        "--ignore-submodules=dirty",
        "--",
    ];
    let output = repository
        .git("to read a split or sparse index", arguments)
        .arg(if scope.is_empty() { b"." } else { scope })
        .run(b"")?;
    let blob = |mode: &[u8], id: &[u8]| match u32::from_str_radix(&String::from_utf8_lossy(mode), 8)
    {
        Ok(0) | Err(_) => Ok(None),
        Ok(mode) => repository.parse_id(id).map(|id| Some(Blob { mode, id })),
    };
    let unknown =
        Candidate { head: None, index: None, intent_to_add: false, worktree: Sighting::Absent };

    let mut status = Status::default();
    for record in
        output.split(|byte| *byte == 0).filter(|record| !record.is_empty() && record[0] != b'#')
    {
        let count = match record[0] {
            b'1' => 9,
            b'u' => 11,
            _ => 2,
        };
        let fields: Vec<_> = record.splitn(count, |byte| *byte == b' ').collect();
        let path = fields.last().map_or(record, |path| path.trim_suffix(b"/"));
        let candidate = status.candidates.entry(path.to_vec()).or_insert(unknown);
        match fields[..] {
            [b"1", &[_, in_worktree], _, head_mode, index_mode, _, head, index, _] => {
                (candidate.head, candidate.index) =
                    (blob(head_mode, head)?, blob(index_mode, index)?);
                candidate.intent_to_add = candidate.index.is_none() && in_worktree != b'.';
                candidate.worktree = match in_worktree {
                    b'D' => Sighting::Absent,
                    b'.' if candidate.index.is_none() => candidate.worktree,
                    // Outside a sparse checkout.
                    b'.' if repository.root.join(as_path(path)).symlink_metadata().is_err() => {
                        Sighting::Skipped
                    }
                    b'.' => Sighting::Clean,
                    _ => Sighting::Suspect,
                };
            }
            [b"u", ..] => candidate.worktree = Sighting::Conflicted,
            [b"?", _] => candidate.worktree = Sighting::Suspect,
            _ => {
                return Err(Error::new(
                    Code::Git,
                    format!("`git status` printed {:?}", as_path(record)),
                ));
            }
        }
    }
    Ok(status)
}
