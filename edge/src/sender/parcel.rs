//! The seam between the sender and wherever its records lie.

use std::{ops::Range, time::Duration};

use gapless_model::{DeviceId, Refusal, Timestamp};
use gapless_wire::{Outline, Uplink, pack};

/// Which share of the link records go in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// Just collected.
    Live,
    /// The backlog, oldest first.
    Backfill,
}

/// Where the sender's records come from. Each has a position, a number that means something only to the backlog.
pub trait Backlog {
    /// Hands over up to `records_max` records that the sender does not hold. It keeps them until they are settled,
    /// and does its own resending. `None` means that there are none just now.
    fn lease(&mut self, lane: Lane, records_max: usize, now: Duration) -> Option<Parcel>;

    /// Takes the centre's word: these are stored or, with a refusal, in quarantine. It comes once for each position.
    fn settle(&mut self, positions: Range<u64>, refusal: Option<&Refusal>);

    /// Whether any of these should still be sent again.
    fn wants(&self, _positions: Range<u64>) -> bool {
        true
    }
}

/// A batch, and the position of each record in it.
#[derive(Clone, Debug)]
pub struct Parcel {
    /// The batch's epoch.
    pub epoch: i64,
    /// The encoded batch.
    pub payload: Vec<u8>,
    /// Its records, in any order.
    pub legs: Vec<Leg>,
}

/// Records of one device whose numbers and positions are both consecutive.
#[derive(Clone, Debug)]
pub struct Leg {
    /// The device.
    pub device: DeviceId,
    /// Their numbers.
    pub sequence: Range<i64>,
    /// The position of the first.
    pub position: u64,
}

impl Parcel {
    /// A batch whose records have the positions from `first` on, in the order of its outline.
    pub fn new(payload: Vec<u8>, outline: &Outline, first: u64) -> Self {
        Self { epoch: outline.epoch, payload, legs: Leg::all(outline, first).collect() }
    }

    /// How many records it has.
    pub fn records(&self) -> usize {
        self.legs.iter().map(|leg| (leg.sequence.end - leg.sequence.start) as usize).sum()
    }

    /// Encodes the batch again, without the records that `legs` no longer names.
    pub(super) fn repack(&mut self) {
        self.legs.sort_by(|a, b| (&a.device, a.sequence.start).cmp(&(&b.device, b.sequence.start)));
        let any_gateway = &self.legs[0].device;
        let Ok(uplink) = Uplink::decode(&self.payload, any_gateway, Timestamp(0)) else { return };
        let mut entries = uplink.entries();
        entries.retain(|entry| {
            let place =
                self.legs.partition_point(|leg| (&leg.device, leg.sequence.end) <= (entry.device, entry.sequence_no));
            self.legs
                .get(place)
                .is_some_and(|leg| leg.device == *entry.device && leg.sequence.contains(&entry.sequence_no))
        });
        self.payload = pack(self.epoch, uplink.always_write, &entries).payload;
    }

    /// Moves half of two or more records to another parcel.
    pub(super) fn split(&mut self) -> Self {
        let (mut kept, mut moved, mut room) = (vec![], vec![], self.records() as u64 / 2);
        for leg in &self.legs {
            let Range { start, end } = leg.positions();
            let middle = end.min(start + room);
            room -= middle - start;
            kept.extend((start < middle).then(|| leg.part(start..middle)));
            moved.extend((middle < end).then(|| leg.part(middle..end)));
        }
        let mut other = Self { legs: moved, ..self.clone() };
        self.legs = kept;
        self.repack();
        other.repack();
        other
    }
}

impl Leg {
    pub(crate) fn all(outline: &Outline, first: u64) -> impl Iterator<Item = Self> {
        outline.runs.iter().scan(first, |position, run| {
            let leg = Self { device: run.device.clone(), sequence: run.sequence.clone(), position: *position };
            *position = leg.positions().end;
            Some(leg)
        })
    }

    /// Adds one record to the last leg, or as a new one.
    pub(crate) fn extend(legs: &mut Vec<Self>, device: &DeviceId, sequence_no: i64, position: u64) {
        match legs.last_mut() {
            Some(leg) if (&leg.device, leg.sequence.end, leg.positions().end) == (device, sequence_no, position) => {
                leg.sequence.end += 1;
            }
            _ => legs.push(Self { device: device.clone(), sequence: sequence_no..sequence_no + 1, position }),
        }
    }

    /// The positions of its records.
    pub fn positions(&self) -> Range<u64> {
        self.positions_of(&self.sequence)
    }

    /// The positions of those of its records that have these numbers.
    pub(super) fn positions_of(&self, sequence: &Range<i64>) -> Range<u64> {
        let Range { start, end } = self.sequence;
        let position = |number: i64| self.position + (number.clamp(start, end) - start) as u64;
        position(sequence.start)..position(sequence.end)
    }

    pub(crate) fn part(&self, positions: Range<u64>) -> Self {
        let number = |position: u64| self.sequence.start + (position - self.position) as i64;
        let sequence = number(positions.start)..number(positions.end);
        Self { device: self.device.clone(), sequence, position: positions.start }
    }
}
