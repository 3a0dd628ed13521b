//! How long the steps between a device's readings are: a histogram with eight bins to each doubling.
//! A bin keeps its sum, so a device whose steps are all equal has exactly that mean.

use std::{collections::BTreeMap, ops::RangeInclusive};

use serde::{Deserialize, Serialize};

/// Counts and sums of nanoseconds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Steps(BTreeMap<u16, (u64, i64)>);

impl Steps {
    pub(crate) fn add(&mut self, step: i64) {
        // A double's exponent and its first three bits.
        self.add_to(((step as f64).to_bits() >> 49) as u16, (1, step));
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(bin, more)| self.add_to(*bin, *more));
    }

    fn add_to(&mut self, bin: u16, (count, sum): (u64, i64)) {
        let known = self.0.entry(bin).or_default();
        *known = (known.0 + count, known.1.saturating_add(sum));
    }

    pub(crate) fn count(&self) -> u64 {
        self.0.values().map(|(count, _)| count).sum()
    }

    /// The mean of the bin that this share of the steps reaches into.
    pub(crate) fn quantile(&self, share: f64) -> Option<f64> {
        let (wanted, mut passed) = (self.count() as f64 * share, 0);
        let reaches = |(count, _): &&(u64, i64)| {
            passed += count;
            passed as f64 >= wanted
        };
        self.0.values().find(reaches).map(mean)
    }

    /// How many steps are in the bins whose means are in this range, and their mean.
    pub(crate) fn within(&self, range: RangeInclusive<f64>) -> (u64, f64) {
        let bins = self.0.values().filter(|bin| range.contains(&mean(bin)));
        let total = bins.fold((0, 0i64), |total, bin| (total.0 + bin.0, total.1.saturating_add(bin.1)));
        (total.0, mean(&total))
    }
}

fn mean((count, sum): &(u64, i64)) -> f64 {
    *sum as f64 / *count as f64
}
