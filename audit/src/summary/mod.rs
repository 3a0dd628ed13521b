//! One device's hour, summed up from its stored readings.
//! - A summary does not depend on the register, so a new interval needs no new summary.
//! - Adding later readings to a summary gives the same counts and values as making it afresh.

mod refresh;
mod steps;
mod timing;
mod values;

use gapless_model::{DeviceId, Reading, Timestamp};
use gapless_store::{HourRow, Result, seal, unseal};

pub(crate) use self::{
    refresh::{Dirty, refresh, summarise},
    steps::Steps,
    timing::{LIVE_WITHIN, Stride, Timing},
    values::{SLICE, Slices, numbers},
};
pub use values::{Kinds, Stats};

pub(crate) struct Summary {
    pub(crate) timing: Timing,
    pub(crate) values: Slices,
}

impl Summary {
    fn starting_at(first: Timestamp) -> Self {
        Self { timing: Timing::starting_at(first), values: Slices::default() }
    }

    /// Adds all the readings of one instant, which is later than any before.
    fn add(&mut self, instant: &[Reading]) {
        self.timing.add(instant);
        self.values.add(instant);
    }

    pub(crate) fn from_row(row: &HourRow) -> Result<Self> {
        Ok(Self { timing: unseal(&row.timing)?, values: unseal(&row.values)? })
    }

    fn into_row(mut self, device: &DeviceId) -> HourRow {
        self.timing.compact();
        HourRow {
            device: device.clone(),
            hour: self.timing.hour(),
            timing: seal(&self.timing),
            values: seal(&self.values),
        }
    }
}
