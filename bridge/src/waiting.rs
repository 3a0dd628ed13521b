//! Counts what all connections hold that the sink has yet to take, so that an outage does not cost memory for each of them.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Past this no connection reads. Each may overshoot by the one message that it was reading.
const BYTES_MAX: usize = 64 << 20;

static BYTES: AtomicUsize = AtomicUsize::new(0);

/// One batch's part of the count, given back on drop.
#[derive(Default)]
pub(crate) struct Waiting(usize);

impl Waiting {
    pub(crate) fn is_at_limit() -> bool {
        BYTES.load(Relaxed) >= BYTES_MAX
    }

    pub(crate) fn add(&mut self, bytes: usize) {
        self.0 += bytes;
        BYTES.fetch_add(bytes, Relaxed);
    }

    pub(crate) fn bytes(&self) -> usize {
        self.0
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        BYTES.fetch_sub(self.0, Relaxed);
    }
}
