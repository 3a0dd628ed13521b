//! How much may be unconfirmed, how fast the backlog may go, and how long to wait.

use std::time::Duration;

use super::{BATCH_RECORDS_MAX, Backfill};

const WINDOW_RECORDS_MIN: usize = 64;
const WINDOW_RECORDS_FIRST: usize = 512;
const WINDOW_RECORDS_MAX: usize = 65_536;
/// The backlog may keep this much queued between here and the store. Live data waits behind it.
const QUEUEING_MAX: Duration = Duration::from_millis(350);
const PATIENCE_FIRST: Duration = Duration::from_secs(3);
const PATIENCE_MIN: Duration = Duration::from_secs(1);
const PATIENCE_MAX: Duration = Duration::from_secs(60);
const SLOW_LINK_BYTES_A_SECOND: u32 = 64_000;
const BACK_OFF_FIRST: Duration = Duration::from_millis(100);
const BACK_OFF_MAX: Duration = Duration::from_secs(10);
/// A rate limit lets this much of its allowance go at once.
const BURST: Duration = Duration::from_millis(200);

/// Doubles with each failure up to its cap, and is then cut at random by up to half.
pub(crate) fn back_off(failures: u32, random: &mut fastrand::Rng) -> Duration {
    BACK_OFF_FIRST.saturating_mul(1 << failures.min(16)).min(BACK_OFF_MAX).mul_f64(0.5 + random.f64() / 2.0)
}

/// Grows while receipts are prompt, and shrinks when they queue up or fail, once for each round trip.
pub(super) struct Window {
    records: usize,
    is_fixed: bool,
    /// Below this it doubles in a round trip.
    threshold: usize,
    shrunk_at: Duration,
    quickest: Duration,
    /// The latency's smoothed mean and deviation.
    latency: Option<(Duration, Duration)>,
    patience: Duration,
}

impl Window {
    pub(super) fn new(fixed: Option<usize>) -> Self {
        Self {
            records: fixed.unwrap_or(WINDOW_RECORDS_FIRST),
            is_fixed: fixed.is_some(),
            threshold: WINDOW_RECORDS_MAX,
            shrunk_at: Duration::ZERO,
            quickest: Duration::MAX,
            latency: None,
            patience: PATIENCE_FIRST,
        }
    }

    pub(super) fn records(&self) -> usize {
        self.records
    }

    pub(super) fn batch_records(&self) -> usize {
        self.records.div_ceil(4).min(BATCH_RECORDS_MAX)
    }

    pub(super) fn latency(&self) -> Option<Duration> {
        self.latency.map(|(mean, _)| mean)
    }

    /// How long a lease lasts. A large batch gets longer with each try, in case the link is only slow.
    pub(super) fn patience(&self, bytes: usize, sends: u32) -> Duration {
        self.patience + Duration::from_secs(bytes as u64) * sends.min(8) / SLOW_LINK_BYTES_A_SECOND
    }

    /// A batch that was sent only once is confirmed. A window that was not `in_use` has proved nothing.
    pub(super) fn confirmed(&mut self, records: usize, in_use: bool, sent_at: Duration, now: Duration) {
        let took = now.saturating_sub(sent_at);
        let smoothed = |(mean, deviation): (Duration, Duration)| {
            ((mean * 7 + took) / 8, (deviation * 3 + mean.abs_diff(took)) / 4)
        };
        let (mean, deviation) = *self.latency.insert(self.latency.map_or((took, took / 2), smoothed));
        self.patience = (mean * 2 + deviation * 4).clamp(PATIENCE_MIN, PATIENCE_MAX);
        // At the smallest window the queue is not ours, so the path itself has become slower.
        self.quickest = if self.records == WINDOW_RECORDS_MIN { took } else { self.quickest.min(took) };
        if took > self.quickest + QUEUEING_MAX {
            self.shrink(75, sent_at, now);
        } else if in_use && !self.is_fixed {
            let growth = if self.records < self.threshold { records } else { records.div_ceil(6) };
            self.records = (self.records + growth).min(WINDOW_RECORDS_MAX);
        }
    }

    /// A batch got no receipt while others did, which says more about the link than about our speed.
    pub(super) fn lost_one(&mut self, sent_at: Duration, now: Duration) {
        self.shrink(85, sent_at, now);
    }

    /// Nothing at all was confirmed while a batch was out.
    pub(super) fn heard_nothing(&mut self, sent_at: Duration, now: Duration) {
        if sent_at >= self.shrunk_at {
            self.patience =
                (self.patience * 2).min((self.latency().unwrap_or_default() * 8).clamp(BACK_OFF_MAX, PATIENCE_MAX));
        }
        self.shrink(50, sent_at, now);
    }

    /// The other end is back, and may be far quicker than our last guess.
    pub(super) fn probe_again(&mut self) {
        self.threshold = WINDOW_RECORDS_MAX;
    }

    fn shrink(&mut self, to_percent: usize, sent_at: Duration, now: Duration) {
        if sent_at >= self.shrunk_at {
            self.shrunk_at = now;
            if !self.is_fixed {
                self.records = (self.records * to_percent / 100).max(WINDOW_RECORDS_MIN);
                self.threshold = self.records;
            }
        }
    }
}

/// Keeps the backlog under its limits in readings and bytes a second.
pub(super) struct Throttle {
    limits: Backfill,
    ready_at: Duration,
    bytes_a_record: f64,
}

impl Throttle {
    pub(super) fn new(limits: Backfill) -> Self {
        Self { limits, ready_at: Duration::ZERO, bytes_a_record: 100.0 }
    }

    pub(super) fn ready_at(&self) -> Duration {
        self.ready_at
    }

    pub(super) fn batch_records(&self) -> usize {
        (BURST.as_secs_f64() / self.seconds(1, self.bytes_a_record)).ceil() as usize
    }

    pub(super) fn spend(&mut self, records: usize, bytes: usize, now: Duration) {
        if records > 0 {
            self.bytes_a_record = bytes as f64 / records as f64;
        }
        let cost = Duration::from_secs_f64(self.seconds(records, bytes as f64));
        self.ready_at = self.ready_at.max(now.saturating_sub(BURST)) + cost;
    }

    fn seconds(&self, records: usize, bytes: f64) -> f64 {
        let for_records = self.limits.readings_per_second.map_or(0.0, |rate| records as f64 / rate.get() as f64);
        for_records.max(self.limits.bytes_per_second.map_or(0.0, |rate| bytes / rate.0.max(1) as f64))
    }
}
