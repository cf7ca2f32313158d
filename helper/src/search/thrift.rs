//! Keeps the lists that searches have freed from piling up beside an index.

use std::sync::OnceLock;

use parking_lot::Mutex;

/// Is told whether the allocator is to be thrifty. The program that chooses the allocator sets it.
pub static THRIFT_SWITCH: OnceLock<fn(bool)> = OnceLock::new();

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
    if let Some(switch) = THRIFT_SWITCH.get() {
        switch(*in_use > 0);
    }
}
