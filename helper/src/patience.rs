//! Waiting for what another process holds, where the kernel offers no wait that can be cancelled.

use std::time::{Duration, Instant};

use longreach_protocol::{Cancellation, Result};

const LONGEST_PAUSE: Duration = Duration::from_millis(10);

/// Calls `attempt` until it gives something, or returns `None` after `patience`.
pub(crate) fn poll<T>(
    patience: Duration,
    cancellation: &Cancellation,
    mut attempt: impl FnMut() -> Result<Option<T>>,
) -> Result<Option<T>> {
    let start = Instant::now();
    loop {
        let found = attempt()?;
        if found.is_some() || start.elapsed() > patience {
            return Ok(found);
        }
        cancellation.check()?;
        std::thread::sleep((start.elapsed() / 20).clamp(LONGEST_PAUSE / 10, LONGEST_PAUSE));
    }
}
