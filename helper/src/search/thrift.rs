//! Keeps the lists that searches have freed from piling up beside an index.

use parking_lot::Mutex;

static IN_USE: Mutex<usize> = Mutex::new(0);

/// While there is one, large blocks go back to the kernel as they are freed. Otherwise the allocator
/// keeps them, which makes repeated work on large files a third faster.
pub(super) struct Thrift(());

impl Thrift {
    pub(super) fn begin() -> Self {
        count(1);
        Self(())
    }
}

impl Drop for Thrift {
    fn drop(&mut self) {
        count(-1);
    }
}

fn count(change: isize) {
    let mut in_use = IN_USE.lock();
    *in_use = in_use.strict_add_signed(change);
    // In KiB. The second is mimalloc's default. Below the first, a stream's buffers would go too.
    #[cfg(feature = "binary")]
    mimalloc::option_set(
        mimalloc::sys::mi_option_arena_purge_immediate_size,
        if *in_use > 0 { 1 << 10 } else { 32 << 10 },
    );
}
