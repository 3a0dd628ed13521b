//! An hour's values, five minutes at a time.

use std::{collections::BTreeMap, time::Duration};

use compact_str::CompactString;
use gapless_model::{Field, Quality, Reading, Timestamp, Value};
use gapless_store::HOUR;
use itertools::Either;
use serde::{Deserialize, Serialize};

pub(crate) const SLICE: Duration = Duration::from_secs(300);

/// Some numbers, summed up.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Stats {
    /// How many.
    pub count: u64,
    /// The least.
    pub min: f64,
    /// Their mean.
    pub mean: f64,
    /// The greatest.
    pub max: f64,
}

impl Stats {
    pub(crate) const NONE: Self = Self { count: 0, min: f64::INFINITY, mean: 0.0, max: f64::NEG_INFINITY };

    pub(crate) fn of(number: f64) -> Self {
        Self { count: 1, min: number, mean: number, max: number }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.count += other.count;
        let share = other.count as f64 / self.count as f64;
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
        // In this form it cannot overflow, and the bounds take care of rounding.
        self.mean = (self.mean * (1.0 - share) + other.mean * share).clamp(self.min, self.max);
    }
}

/// The numbers that count for one instant. Where its readings share a name, the last in the device's order counts.
/// Bad quality, NaN, the infinities and text are left out, and booleans are 0 and 1.
pub(crate) fn numbers(instant: &[Reading]) -> impl Iterator<Item = (&CompactString, f64)> {
    let fields = match instant {
        [only] => Either::Left(only.fields().iter()),
        _ => {
            let usable = instant.iter().flat_map(Reading::fields).filter(|field| number(field).is_some());
            let mut last = BTreeMap::new();
            last.extend(usable.map(|field| (&field.name, field)));
            Either::Right(last.into_values())
        }
    };
    fields.filter_map(|field| Some((&field.name, number(field)?)))
}

fn number(field: &Field) -> Option<f64> {
    match field.value.as_ref().filter(|_| field.quality != Quality::Bad)? {
        Value::Number(number) => Some(*number).filter(|number| number.is_finite()),
        Value::Integer(integer) => Some(*integer as f64),
        Value::Boolean(boolean) => Some(u8::from(*boolean).into()),
        Value::Text(_) => None,
    }
}

/// For each name, the slices that have a number, by their place in the hour.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Slices(BTreeMap<CompactString, Vec<(u8, Stats)>>);

impl Slices {
    /// A device that invents names must not make a summary too large to store.
    const NAMES_MAX: usize = gapless_model::FIELDS_MAX;

    pub(super) fn add(&mut self, instant: &[Reading]) {
        let time = instant[0].collected_at();
        let place = (time.since(time.floor(HOUR)).as_secs() / SLICE.as_secs()) as u8;
        for (name, number) in numbers(instant) {
            let has_room = self.0.len() < Self::NAMES_MAX;
            match self.0.get_mut(name) {
                Some(slices) => match slices.last_mut().filter(|(last, _)| *last == place) {
                    Some((_, stats)) => stats.merge(Stats::of(number)),
                    None => slices.push((place, Stats::of(number))),
                },
                None if has_room => drop(self.0.insert(name.clone(), vec![(place, Stats::of(number))])),
                None => {}
            }
        }
    }

    /// Each slice's name, start and numbers.
    pub(crate) fn iter(&self, hour: Timestamp) -> impl Iterator<Item = (&CompactString, Timestamp, Stats)> {
        self.0.iter().flat_map(move |(name, slices)| {
            slices.iter().map(move |(place, stats)| (name, hour.plus(SLICE * u32::from(*place)), *stats))
        })
    }
}
