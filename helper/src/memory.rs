//! How much memory there is, and refusing work that would need more.

use std::path::Path;

use longreach_protocol::ops::Capacity;
use longreach_protocol::{Code, Error, Result};
use nix::sys::resource::{Resource, getrlimit};

use crate::platform::field;

/// What a request may hold in any case, and at most. The latter is about ten million entries.
const ALWAYS: u64 = 16 << 20;
const NEVER: u64 = 1536 << 20;

/// Counts what a request holds for the entries of a tree.
#[derive(Default)]
pub(crate) struct Budget {
    spent: u64,
    /// Only looked up for a large tree.
    limit: Option<u64>,
}

impl Budget {
    /// Fails before the kernel would kill the helper for it.
    pub(crate) fn spend(&mut self, bytes: usize) -> Result<()> {
        self.spent += bytes as u64;
        if self.spent <= ALWAYS
            || self.spent <= *self.limit.get_or_insert_with(|| limit(self.spent))
        {
            return Ok(());
        }
        let message = format!(
            "it has too many entries for the {} MiB of memory that they can have here",
            self.limit.unwrap_or_default() >> 20
        );
        Err(Error::new(Code::TooLarge, message).hint("take the tree in parts"))
    }

    pub(crate) fn refund(&mut self, bytes: usize) {
        self.spent -= bytes as u64;
    }
}

/// What is `held` already is no longer available, and still counts as room.
pub(crate) fn limit(held: u64) -> u64 {
    let resident = capacity().map(|memory| memory.total.min(memory.available + held) / 4 * 3);
    // Address space also goes to code, stacks and what the allocator only reserves.
    let mapped = [Resource::RLIMIT_AS, Resource::RLIMIT_DATA]
        .map(|resource| getrlimit(resource).ok().map(|(soft, _)| soft / 5 * 2));
    mapped.into_iter().chain([resident]).flatten().fold(NEVER, u64::min)
}

/// The machine's memory, within the limits of this process's control groups.
pub(crate) fn capacity() -> Option<Capacity> {
    let bytes = |name| {
        Some(
            field("/proc/meminfo".as_ref(), name, ':')?.strip_suffix(" kB")?.parse::<u64>().ok()?
                << 10,
        )
    };
    let machine = Capacity { total: bytes("MemTotal")?, available: bytes("MemAvailable")? };
    let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limits = groups
        .lines()
        .filter_map(|line| line.split_once(':')?.1.split_once(':'))
        .flat_map(|(controllers, path)| {
            // The second version names no controllers.
            let layout = match controllers {
                "" => Some(("/sys/fs/cgroup", "memory.max", "anon")),
                "memory" => Some(("/sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss")),
                _ => None,
            };
            Path::new(path).ancestors().filter_map(move |group| {
                let (root, limit, used) = layout?;
                let group = Path::new(root).join(group.strip_prefix("/").ok()?);
                let total: u64 =
                    std::fs::read_to_string(group.join(limit)).ok()?.trim().parse().ok()?;
                // Caches count towards the limit too, but make way.
                let used = field(&group.join("memory.stat"), used, ' ')?.parse().ok()?;
                Some(Capacity { total, available: total.saturating_sub(used) })
            })
        });
    Some(limits.fold(machine, |least, limit| Capacity {
        total: least.total.min(limit.total),
        available: least.available.min(limit.available),
    }))
}
