//! The memory and the watches that all indexes share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// How much of each is in use.
#[derive(Clone, Default)]
pub(super) struct Pools {
    memory: Arc<AtomicU64>,
    watches: Arc<AtomicU64>,
    /// Whether some index has been refused either.
    pub(super) is_short: Arc<AtomicBool>,
}

impl Pools {
    /// A third of what a request may hold, which is a quarter of what is available.
    pub(super) fn memory(&self) -> Allowance {
        Allowance {
            pool: self.memory.clone(),
            limit: crate::memory::limit(self.memory.load(Relaxed)) / 3,
            taken: 0,
            is_short: self.is_short.clone(),
        }
    }

    /// A quarter of the account's.
    pub(super) fn watches(&self) -> Allowance {
        let limit = |file| std::fs::read_to_string(file).ok()?.trim().parse::<u64>().ok();
        let limits =
            ["/proc/sys/fs/inotify/max_user_watches", "/proc/sys/user/max_inotify_watches"]
                .map(limit);
        Allowance {
            pool: self.watches.clone(),
            limit: limits.into_iter().flatten().min().unwrap_or(0) / 4,
            taken: 0,
            is_short: self.is_short.clone(),
        }
    }
}

/// One index's part of a pool. Dropping it gives all of that back.
pub(super) struct Allowance {
    pool: Arc<AtomicU64>,
    limit: u64,
    taken: u64,
    is_short: Arc<AtomicBool>,
}

impl Allowance {
    pub(super) fn take(&mut self, amount: usize) -> Option<()> {
        self.pool
            .try_update(Relaxed, Relaxed, |used| {
                Some(used + amount as u64).filter(|used| *used <= self.limit)
            })
            .inspect_err(|_| self.is_short.store(true, Relaxed))
            .ok()?;
        self.taken += amount as u64;
        Some(())
    }

    pub(super) fn give_back(&mut self, amount: usize) {
        self.pool.fetch_sub(amount as u64, Relaxed);
        self.taken -= amount as u64;
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        self.pool.fetch_sub(self.taken, Relaxed);
    }
}
