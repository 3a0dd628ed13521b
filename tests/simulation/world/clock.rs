//! The true time. It is Tokio's paused clock, which leaps to the next timer whenever every task waits.

use std::{cell::Cell, sync::Arc, time::Duration};

use gapless_model::Timestamp;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use crate::faults::up_to;

/// 2026-03-01T11:59:50Z, so that a run crosses the end of a bucket.
pub(crate) const START: Timestamp = Timestamp(1_772_366_390_000_000_000);

thread_local! {
    static STARTED_AT: Cell<Option<Instant>> = const { Cell::new(None) };
}

pub(crate) fn start() {
    STARTED_AT.set(Some(Instant::now()));
    Timestamp::set_thread_clock(|| START.plus(elapsed()));
}

pub(crate) fn elapsed() -> Duration {
    STARTED_AT.get().expect("a run has started").elapsed()
}

/// The way to a server, or back. Timers are most of what a run costs, so it mostly takes no time.
pub(crate) async fn travel(is_slow: bool) {
    if is_slow || fastrand::u8(..4) == 0 {
        sleep(up_to(if is_slow { 2500 } else { 30 })).await;
    }
}

/// When something that is out of order works again. Clones share it.
#[derive(Clone, Default)]
pub(crate) struct Outage(Arc<Mutex<Option<Instant>>>);

impl Outage {
    pub(crate) fn begin(&self, length: Duration) {
        let mut end = self.0.lock();
        *end = end.max(Some(Instant::now() + length));
    }

    pub(crate) fn end(&self) -> Option<Instant> {
        self.0.lock().filter(|end| *end > Instant::now())
    }

    pub(crate) fn is_on(&self) -> bool {
        self.end().is_some()
    }

    pub(crate) async fn wait_out(&self) {
        while let Some(end) = self.end() {
            sleep_until(end).await;
        }
    }
}
