//! When an hour's readings were taken, in bounded space: usual steps are run together, and unusual ones kept exactly.

use std::time::Duration;

use gapless_model::{Quality, Reading, Timestamp};
use gapless_store::{Between, HOUR};
use serde::{Deserialize, Serialize};

use super::{SLICE, Steps, values::slice_of};

/// With so few steps, nothing says which are usual.
const STEPS_KEPT_WHOLE: u64 = 16;
/// Past this many, ever less usual steps are run together, and their gaps are told as one.
const STRIDES_MAX: usize = 2048;
const BACKFILLS_MAX: usize = 64;
/// A reading that arrives this close to its own time shows a device that is reporting now.
pub(crate) const LIVE_WITHIN: Duration = Duration::from_secs(600);
/// So does one that is steadily off by up to a day, as with a wrong time zone. In nanoseconds.
const CLOCK_OFF_MAX: u64 = 24 * 3600 * 1_000_000_000;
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
    /// Readings of one time count once, here and below.
    pub(crate) instants: u64,
    /// For each five minutes, how many there are and how many have a value that is not good.
    slices: [(u32, u32); 12],
    pub(crate) conflicts: u64,
    pub(crate) steps: Steps,
    /// They lead from `first` to `last`.
    pub(crate) strides: Vec<Stride>,
    pub(crate) backfilled: Vec<Between>,
    /// The longest that a live reading with no gateway took to arrive, if there was one.
    pub(crate) live_delay: Option<Duration>,
    /// How far the centre's clock is ahead of the device's, if the last readings came at the pace of their own times.
    pub(crate) clock_offset: Option<i64>,
    last_offset: i64,
}

impl Timing {
    pub(super) fn starting_at(first: Timestamp) -> Self {
        let (instants, slices, conflicts, steps, strides, backfilled, live_delay, clock_offset, last_offset) =
            Default::default();
        Self {
            first,
            last: first,
            instants,
            slices,
            conflicts,
            steps,
            strides,
            backfilled,
            live_delay,
            clock_offset,
            last_offset,
        }
    }

    pub(crate) fn hour(&self) -> Timestamp {
        self.first.floor(HOUR)
    }

    /// The start of each five minutes that has readings, how many it has, and how many of those are good.
    pub(crate) fn slices(&self) -> impl Iterator<Item = (Timestamp, u64, u64)> {
        let (hour, filled) = (self.hour(), (0..).zip(self.slices).filter(|(_, (all, _))| *all > 0));
        filled.map(move |(place, (all, doubted))| (hour.plus(SLICE * place), all.into(), (all - doubted).into()))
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
        let is_doubted = instant.iter().flat_map(Reading::fields).any(|field| field.quality != Quality::Good);
        let (all, doubted) = &mut self.slices[usize::from(slice_of(time))];
        (*all, *doubted) = (*all + 1, *doubted + u32::from(is_doubted));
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
        let (offset, step) = (reading.received_at.0.saturating_sub(time.0), time.0 - self.last.0);
        let keeps_pace =
            offset.abs_diff(self.last_offset) < step.unsigned_abs() / 2 && offset.unsigned_abs() < CLOCK_OFF_MAX;
        (self.clock_offset, self.last_offset) = ((reading.origin.is_none() && keeps_pace).then_some(offset), offset);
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
