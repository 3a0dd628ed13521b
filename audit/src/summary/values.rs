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
    /// The sum of their squared distances from the mean.
    pub squares: f64,
}

impl Stats {
    /// The sample's standard deviation, which divides by one less than the count.
    pub fn deviation(&self) -> Option<f64> {
        (self.count > 1).then(|| (self.squares / (self.count - 1) as f64).sqrt())
    }

    pub(crate) const NONE: Self =
        Self { count: 0, min: f64::INFINITY, mean: 0.0, max: f64::NEG_INFINITY, squares: 0.0 };

    pub(crate) fn of(number: f64) -> Self {
        Self { count: 1, min: number, mean: number, max: number, squares: 0.0 }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        if self.count == 0 {
            return *self = other;
        }
        let share = other.count as f64 / (self.count + other.count) as f64;
        self.squares += other.squares + (other.mean - self.mean).powi(2) * self.count as f64 * share;
        self.count += other.count;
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

pub(super) fn slice_of(time: Timestamp) -> u8 {
    (time.since(time.floor(HOUR)).as_secs() / SLICE.as_secs()) as u8
}

/// What one name's values have been, so that a file's columns and their types are known before its rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kinds(u8);

impl Kinds {
    /// A whole number that a double holds exactly.
    pub const WHOLE: Self = Self(1);
    /// Any other double.
    pub const FRACTION: Self = Self(2);
    /// A whole number that only an integer holds exactly.
    pub const LARGE: Self = Self(4);
    /// A whole number below zero.
    pub const NEGATIVE: Self = Self(8);
    /// A whole number that fits 64 bits only without a sign.
    pub const UNSIGNED: Self = Self(16);
    /// True or false.
    pub const BOOLEAN: Self = Self(32);
    /// Text.
    pub const TEXT: Self = Self(64);
    /// A quality other than good.
    pub const DOUBTED: Self = Self(128);

    pub(crate) fn of(field: &Field) -> Self {
        let when = |holds, kind: Self| if holds { kind.0 } else { 0 };
        let value = match field.value {
            Some(Value::Number(number)) if number as i64 as f64 == number => {
                Self::WHOLE.0 | when(number < 0.0, Self::NEGATIVE)
            }
            Some(Value::Number(_)) => Self::FRACTION.0,
            Some(Value::Integer(n)) => {
                Self::LARGE.0 | when(n < 0, Self::NEGATIVE) | when(n > i64::MAX.into(), Self::UNSIGNED)
            }
            Some(Value::Boolean(_)) => Self::BOOLEAN.0,
            Some(Value::Text(_)) => Self::TEXT.0,
            None => 0,
        };
        Self(value | when(field.quality != Quality::Good, Self::DOUBTED))
    }

    /// Whether any value was of any of these kinds.
    pub fn has(self, kinds: &[Self]) -> bool {
        kinds.iter().any(|kind| self.0 & kind.0 != 0)
    }

    /// Takes in more values' kinds.
    pub fn add(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

/// For each name, its kinds, and the slices that have a number, by their place in the hour.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Slices(BTreeMap<CompactString, (Kinds, Vec<(u8, Stats)>)>);

impl Slices {
    /// A device that invents names must not make a summary too large to store.
    const NAMES_MAX: usize = gapless_model::FIELDS_MAX;

    pub(super) fn add(&mut self, instant: &[Reading]) {
        for field in instant.iter().flat_map(Reading::fields) {
            let has_room = !self.is_full();
            match self.0.get_mut(&field.name) {
                Some((kinds, _)) => kinds.add(Kinds::of(field)),
                None if has_room => drop(self.0.insert(field.name.clone(), (Kinds::of(field), vec![]))),
                None => {}
            }
        }
        let place = slice_of(instant[0].collected_at());
        for (name, number) in numbers(instant) {
            let Some((_, slices)) = self.0.get_mut(name) else { continue };
            match slices.last_mut().filter(|(last, _)| *last == place) {
                Some((_, stats)) => stats.merge(Stats::of(number)),
                None => slices.push((place, Stats::of(number))),
            }
        }
    }

    /// It may have left names out.
    pub(crate) fn is_full(&self) -> bool {
        self.0.len() >= Self::NAMES_MAX
    }

    pub(crate) fn kinds(&self) -> impl Iterator<Item = (&CompactString, Kinds)> {
        self.0.iter().map(|(name, (kinds, _))| (name, *kinds))
    }

    /// Each slice's name, start and numbers.
    pub(crate) fn iter(&self, hour: Timestamp) -> impl Iterator<Item = (&CompactString, Timestamp, Stats)> {
        self.0.iter().flat_map(move |(name, (_, slices))| {
            slices.iter().map(move |(place, stats)| (name, hour.plus(SLICE * u32::from(*place)), *stats))
        })
    }
}
