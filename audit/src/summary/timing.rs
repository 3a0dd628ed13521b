//! When an hour's readings were taken, in bounded space: usual steps are run together, and unusual ones kept exactly.

use std::time::Duration;

use gapless_model::{Quality, Reading, Timestamp};
use gapless_store::{Between, HOUR};
use serde::{Deserialize, Serialize};

use super::Steps;

/// With so few steps, nothing says which are usual.
const STEPS_KEPT_WHOLE: u64 = 16;
/// Past this many, ever less usual steps are run together, and their gaps are told as one.
const STRIDES_MAX: usize = 2048;
const BACKFILLS_MAX: usize = 64;
/// A reading that arrives this close to its own time shows a device that is reporting now.
pub(crate) const LIVE_WITHIN: Duration = Duration::from_secs(600);
/// Later than this, a reading was backfilled. A device with no gateway gets longer, since its clock may be slow.
const LATE_FROM_GATEWAY: Duration = Duration::from_secs(5);
const LATE_FROM_DEVICE: Duration = Duration::from_secs(60);

/// Consecutive steps. Lengths are in nanoseconds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Stride {
    pub(crate) steps: u64,
    pub(crate) length: i64,
    pub(crate) longest: i64,
}

impl Stride {
    pub(crate) fn one(length: i64) -> Self {
        Self { steps: 1, length, longest: length }
    }

    pub(crate) fn mean(&self) -> f64 {
        self.length as f64 / self.steps as f64
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Timing {
    pub(crate) first: Timestamp,
    pub(crate) last: Timestamp,
    /// Readings of one time count once, here and in `good` and `conflicts`.
    pub(crate) instants: u64,
    pub(crate) good: u64,
    pub(crate) conflicts: u64,
    pub(crate) steps: Steps,
    /// They lead from `first` to `last`.
    pub(crate) strides: Vec<Stride>,
    pub(crate) backfilled: Vec<Between>,
    /// The longest that a live reading with no gateway took to arrive, if there was one.
    pub(crate) live_delay: Option<Duration>,
}

impl Timing {
    pub(super) fn starting_at(first: Timestamp) -> Self {
        let (instants, good, conflicts, steps, strides, backfilled, live_delay) = Default::default();
        Self { first, last: first, instants, good, conflicts, steps, strides, backfilled, live_delay }
    }

    pub(crate) fn hour(&self) -> Timestamp {
        self.first.floor(HOUR)
    }

    pub(super) fn add(&mut self, instant: &[Reading]) {
        let (time, before) = (instant[0].collected_at(), self.last);
        self.note_arrival(&instant[0]);
        // A stuck clock's one instant may come in several parts.
        if self.instants > 0 && time == before {
            return;
        }
        if self.instants > 0 {
            self.steps.add(time.0 - before.0);
            self.strides.push(Stride::one(time.0 - before.0));
        }
        self.last = time;
        self.instants += 1;
        self.good += u64::from(instant.iter().flat_map(Reading::fields).all(|field| field.quality == Quality::Good));
        self.conflicts += u64::from(!gapless_store::conflicts(instant).is_empty());
        if self.strides.len() >= 4 * STRIDES_MAX {
            self.compact();
        }
    }

    fn note_arrival(&mut self, reading: &Reading) {
        let (time, delay) = (reading.collected_at(), reading.received_at.since(reading.collected_at()));
        if reading.origin.is_none() && delay.max(time.since(reading.received_at)) <= LIVE_WITHIN {
            self.live_delay = self.live_delay.max(Some(delay));
        }
        if delay > if reading.origin.is_some() { LATE_FROM_GATEWAY } else { LATE_FROM_DEVICE } {
            let is_full = self.backfilled.len() >= BACKFILLS_MAX;
            match self.backfilled.last_mut().filter(|run| run.to == self.last || is_full) {
                Some(run) => run.to = time,
                None => self.backfilled.push(Between::at(time)),
            }
        }
    }

    pub(super) fn compact(&mut self) {
        let Some(median) = self.steps.quantile(0.5).filter(|_| self.instants > STEPS_KEPT_WHOLE + 1) else { return };
        self.run_together(0.75 * median, 1.4 * median);
        let mut longest = 1.25 * median;
        while self.strides.len() > STRIDES_MAX {
            longest *= 2.0;
            self.run_together(0.0, longest);
        }
    }

    fn run_together(&mut self, shortest: f64, longest: f64) {
        let is_usual = |stride: &Stride| stride.mean() >= shortest && stride.longest as f64 <= longest;
        self.strides.dedup_by(|later, earlier| {
            let joins = is_usual(later) && is_usual(earlier);
            if joins {
                earlier.steps += later.steps;
                earlier.length += later.length;
                earlier.longest = earlier.longest.max(later.longest);
            }
            joins
        });
    }
}
