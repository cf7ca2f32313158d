//! The directory on a target where helpers are kept.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use longreach_protocol::ops::Uninstall;
use longreach_protocol::{Error, Result};

use crate::change::History;
use crate::dispatch::{Context, Handle, Stream};
use crate::receipt;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// The name under which a helper with this content is kept.
pub fn file_name(content: &[u8]) -> String {
    format!("helper-{}", &blake3::hash(content).to_hex()[..32])
}

/// Marks `executable` as in use, and removes other builds and broken uploads that long have not been.
pub(crate) fn prune(executable: &Path) {
    // All of this is housekeeping, which a read-only directory must not turn into a failure.
    File::open(executable).and_then(|file| file.set_modified(SystemTime::now())).ok();
    for (path, lifetime) in cached_files(executable) {
        let Some(lifetime) = lifetime else {
            receipt::prune(&path);
            continue;
        };
        let used = path.symlink_metadata().and_then(|metadata| metadata.modified());
        if used.is_ok_and(|used| used.elapsed().is_ok_and(|unused| unused > lifetime)) {
            fs::remove_file(path).ok();
        }
    }
}

/// Our files beside `executable`, each with how long it may go unused, or `None` for receipts. The user may have chosen a
/// directory that holds other things too.
fn cached_files(executable: &Path) -> impl Iterator<Item = (PathBuf, Option<Duration>)> {
    let entries = executable.parent().and_then(|directory| directory.read_dir().ok());
    entries.into_iter().flatten().flatten().filter_map(|entry| {
        let name = entry.file_name();
        let (hash, suffix) = name.to_str()?.strip_prefix("helper-")?.split_at_checked(32)?;
        let lifetime = match suffix {
            "" => Some(30 * DAY),
            _ if suffix.starts_with(".upload-") => Some(DAY),
            _ if suffix.starts_with(receipt::INFIX) => None,
            _ => return None,
        };
        hash.bytes().all(|byte| byte.is_ascii_hexdigit()).then(|| (entry.path(), lifetime))
    })
}

impl Handle for Uninstall {
    fn handle(self, context: Context, _: Stream<Self>) -> Result<u64> {
        let executable = &context.account.executable;
        #[cfg(target_os = "linux")]
        crate::job::erase(context.account)?;
        let mut removed = 0;
        for (path, lifetime) in cached_files(executable) {
            if lifetime.is_none() {
                receipt::void(&path);
                continue;
            }
            fs::remove_file(&path).map_err(|error| {
                Error::io("remove it", error).at(path).after_changes(removed > 0)
            })?;
            removed += 1;
        }
        History::new(context.account).erase();
        // It stays if it holds anything else.
        executable.parent().map(fs::remove_dir);
        Ok(removed)
    }
}
