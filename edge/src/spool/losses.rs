//! What was refused, dropped, thinned or lost, by device and time.

use std::{collections::VecDeque, ops::Range, time::Duration};

use gapless_model::{DeviceId, Timestamp};
use gapless_wire::{Loss, LossKind};
use serde::{Deserialize, Serialize};

/// Past this many the oldest entry is forgotten. The counts keep it.
const LOSSES_MAX: usize = 4096;
/// Unnumbered losses this close together are one stretch.
const STRETCH_GAP_MAX: Duration = Duration::from_secs(15 * 60);

/// Some records of one device.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Tally {
    pub(super) from: Timestamp,
    pub(super) to: Timestamp,
    pub(super) count: u64,
}

impl Tally {
    pub(super) const NONE: Self = Self { from: Timestamp::MAX, to: Timestamp::MIN, count: 0 };

    pub(super) fn of(times: &[Timestamp]) -> Self {
        let mut tally = Self::NONE;
        times.iter().for_each(|time| tally.add(*time));
        tally
    }

    pub(super) fn add(&mut self, time: Timestamp) {
        self.merge(Self { from: time, to: time, count: 1 });
    }

    pub(super) fn merge(&mut self, other: Self) {
        *self = Self { from: self.from.min(other.from), to: self.to.max(other.to), count: self.count + other.count };
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Losses {
    pub(super) entries: VecDeque<Loss>,
    next_id: u64,
}

impl Losses {
    /// Adds to the device's latest stretch if this goes on from it, and else starts one.
    pub(super) fn record(
        &mut self,
        kind: LossKind,
        epoch: i64,
        device: Option<&DeviceId>,
        sequence: Option<Range<i64>>,
        Tally { from, to, count }: Tally,
    ) {
        let latest = self.entries.iter_mut().rfind(|loss| loss.kind == kind && loss.device.as_ref() == device);
        let goes_on = |loss: &&mut Loss| match (&loss.sequence, &sequence) {
            _ if loss.epoch != epoch => false,
            (Some(earlier), Some(later)) => earlier.end == later.start,
            (None, None) => device.is_some() && from.since(loss.to).max(loss.from.since(to)) <= STRETCH_GAP_MAX,
            _ => false,
        };
        if let Some(loss) = latest.filter(goes_on) {
            (loss.from, loss.to, loss.count) = (loss.from.min(from), loss.to.max(to), loss.count + count);
            loss.sequence = loss.sequence.take().zip(sequence).map(|(earlier, later)| earlier.start..later.end);
            return;
        }
        if self.entries.len() == LOSSES_MAX {
            self.entries.pop_front();
        }
        let (id, device) = (self.next_id, device.cloned());
        self.entries.push_back(Loss { epoch, id, kind, device, sequence, from, to, count });
        self.next_id += 1;
    }
}
