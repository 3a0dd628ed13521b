//! Counts stored and missing readings in equal stretches of time. Stored ones are exact in steps of five minutes.
//! In shorter steps, and within a gap or a deleted stretch, readings are taken to be evenly spaced.

use std::{ops::Range, time::Duration};

use gapless_model::Timestamp;
use gapless_store::Retraction;
use itertools::Itertools;
use serde::Serialize;

use super::{Cause, Gap};
use crate::summary::{SLICE, Timing};

/// Lengths of time, in seconds, that people read easily. Past the last, whole weeks.
const TIDY_SECONDS: [f64; 23] = [
    0.001, 0.01, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 300.0, 600.0, 900.0, 1800.0, 3600.0, 7200.0,
    10_800.0, 21_600.0, 43_200.0, 86_400.0, 172_800.0,
];
const WEEK_SECONDS: f64 = 604_800.0;

/// Equal stretches of time, end to end.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    /// The first one's start.
    pub from: Timestamp,
    /// The length of each.
    pub step: Duration,
    /// How many there are.
    pub columns: usize,
}

/// How many readings of one stretch are stored, and how many are missing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cell {
    /// Readings of one time count once.
    pub stored: u64,
    /// Of those, the ones whose values are all of good quality. Only steps of five minutes count them.
    pub good: u64,
    /// Deleted, and not replaced.
    pub retracted: u64,
    /// For each of [`Cause::ALL`].
    pub by_cause: [u64; Cause::ALL.len()],
}

impl Cell {
    /// For any cause.
    pub fn missing(&self) -> u64 {
        self.by_cause.iter().fold(0, |sum, count| sum.saturating_add(*count))
    }

    /// The causes that there are, with their counts.
    pub fn causes(&self) -> impl Iterator<Item = (Cause, u64)> + use<> {
        Cause::ALL.into_iter().zip(self.by_cause).filter(|(_, count)| *count > 0)
    }

    /// The cause of the most.
    pub fn cause(&self) -> Option<Cause> {
        self.causes().max_by_key(|(_, count)| *count).map(|(cause, _)| cause)
    }

    /// Adds another's counts.
    pub fn merge(&mut self, other: &Self) {
        (self.stored, self.good) = (self.stored + other.stored, self.good + other.good);
        self.retracted += other.retracted;
        self.by_cause.iter_mut().zip(other.by_cause).for_each(|(count, more)| *count = count.saturating_add(more));
    }
}

impl Serialize for Cell {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.stored, self.missing(), self.cause(), self.retracted).serialize(serializer)
    }
}

impl Grid {
    /// Covers the range with a tidy step, in at most about this many columns.
    pub fn covering(range: &Range<Timestamp>, columns: usize) -> Self {
        let least = range.end.since(range.start).as_secs_f64() / columns.max(1) as f64;
        let seconds = TIDY_SECONDS.into_iter().find(|tidy| *tidy >= least);
        let step = Duration::from_secs_f64(seconds.unwrap_or((least / WEEK_SECONDS).ceil() * WEEK_SECONDS));
        Self::of(range, step)
    }

    /// Covers the range with this step.
    pub fn of(range: &Range<Timestamp>, step: Duration) -> Self {
        let from = range.start.floor(step);
        Self { from, step, columns: range.end.since(from).as_nanos().div_ceil(step.as_nanos()) as usize }
    }

    /// The start of a column, or the end of the last.
    pub fn start(&self, column: usize) -> Timestamp {
        self.from.plus(self.step.saturating_mul(column as u32))
    }

    /// All that it covers.
    pub fn range(&self) -> Range<Timestamp> {
        self.from..self.start(self.columns)
    }

    /// The column that holds this time, or the nearest.
    pub(crate) fn column(&self, time: Timestamp) -> usize {
        ((time.since(self.from).as_nanos() / self.step.as_nanos()) as usize).min(self.columns.saturating_sub(1))
    }

    pub(crate) fn count(&self, hours: &[Timing], gaps: &[Gap]) -> Vec<Cell> {
        let mut cells = vec![Cell::default(); self.columns];
        if self.is_in_slices() {
            let (range, slices) = (self.range(), hours.iter().flat_map(Timing::slices));
            for (start, stored, good) in slices.filter(|(start, ..)| range.contains(start)) {
                cells[self.column(start)].merge(&Cell { stored, good, ..Cell::default() });
            }
        } else {
            self.spread_stored(hours, &self.range(), |column, count| cells[column].stored += count);
        }
        for gap in gaps {
            let length = gap.to.0.saturating_sub(gap.from.0);
            self.spread(
                (gap.from, length),
                gap.missing.saturating_add(1),
                gap.missing,
                &self.range(),
                |column, count| {
                    let cell = &mut cells[column].by_cause[gap.cause as usize];
                    *cell = cell.saturating_add(count);
                },
            );
        }
        cells
    }

    /// Whether each of a summary's slices lies in one column.
    pub(crate) fn is_in_slices(&self) -> bool {
        self.step.as_nanos().is_multiple_of(SLICE.as_nanos()) && self.from == self.from.floor(SLICE)
    }

    /// Where stretches overlap, the one that deleted the most counts, less what has been imported since.
    pub(crate) fn count_retracted(&self, hours: &[Timing], retractions: &[Retraction], cells: &mut [Cell]) {
        let range = self.range();
        let ends = retractions.iter().flat_map(|retraction| [retraction.from, retraction.to]);
        for (from, to) in ends.map(|end| end.min(range.end).max(range.start)).sorted().dedup().tuple_windows() {
            let mut left = vec![0; self.columns];
            for retraction in retractions.iter().filter(|retraction| retraction.range().contains(&from)) {
                let mut deleted = vec![0; self.columns];
                for (times, count) in &retraction.runs {
                    for (length, steps) in [(0, 1), (times.to.0 - times.from.0, count.saturating_sub(1))] {
                        self.spread((times.from, length), steps, steps, &(from..to), |column, count| {
                            deleted[column] += count
                        });
                    }
                }
                left.iter_mut().zip(deleted).for_each(|(left, deleted)| *left = deleted.max(*left));
            }
            self.spread_stored(hours, &(from..to), |column, count| left[column] = left[column].saturating_sub(count));
            cells.iter_mut().zip(left).for_each(|(cell, left)| cell.retracted += left);
        }
    }

    fn spread_stored(&self, hours: &[Timing], within: &Range<Timestamp>, mut add: impl FnMut(usize, u64)) {
        for hour in hours.iter().filter(|hour| hour.first < within.end && hour.last >= within.start) {
            let mut at = hour.first;
            self.spread((at, 0), 1, 1, within, &mut add);
            for stride in &hour.strides {
                self.spread((at, stride.length), stride.steps, stride.steps, within, &mut add);
                at.0 += stride.length;
            }
        }
    }

    /// Deals out those of the points that end the first `points` of a stretch's equal `parts` which lie `within`.
    fn spread(
        &self,
        (from, length): (Timestamp, i64),
        parts: u64,
        points: u64,
        within: &Range<Timestamp>,
        mut add: impl FnMut(usize, u64),
    ) {
        let before = |time: Timestamp| match time.min(within.end).max(within.start).since(from).as_nanos() {
            0 => 0,
            _ if length <= 0 => points,
            reach => ((reach * u128::from(parts)).saturating_sub(1) / length as u128).min(points.into()) as u64,
        };
        let columns = self.column(from)..=self.column(Timestamp(from.0.saturating_add(length)));
        for column in columns.filter(|_| self.columns > 0) {
            add(column, before(self.start(column + 1)) - before(self.start(column)));
        }
    }
}
