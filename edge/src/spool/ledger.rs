//! All that the spool knows besides its records. Its size follows the number of devices, not the backlog.
//!
//! A record's state is the set that its position is in, and these are the only moves:
//! ```text
//! apply ─▶ waiting ─▶ settle ─▶ acknowledged (in no set), or dead ─▶ revive ─▶ waiting
//!             └─────▶ write_off ─▶ dropped or lost (in no set)
//! ```
//! Each move takes only what is in its starting state, so a late or repeated receipt changes nothing.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
};

use gapless_model::{DeviceId, GatewayId, Refusal};
use gapless_wire::{Counts, LossKind, Outline, Run};
use rangemap::{RangeMap, RangeSet};
use serde::{Deserialize, Serialize};

use super::{
    eras::Eras,
    frame::Notes,
    losses::{Losses, Tally},
};

/// Heartbeats tell of this many epochs.
const EPOCHS_MAX: usize = 8;
/// Past this many stretches, the oldest can no longer be listed or retried here. The centre's quarantine has them.
const DEAD_RANGES_MAX: usize = 4096;

/// Each device's numbers and times in one segment. It is what names the records that damage has taken.
pub(super) type Index = BTreeMap<DeviceId, (Range<i64>, Tally)>;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Ledger {
    /// Rises with each save.
    pub(super) generation: u64,
    pub(super) gateway: Option<GatewayId>,
    pub(super) starts: u64,
    /// For `status` while the agent is stopped.
    pub(super) size_bytes_max: u64,
    /// The ledger covers every frame before this offset in this segment.
    pub(super) serial: u64,
    pub(super) offset: u64,
    /// The index of that segment so far.
    pub(super) index: Index,
    /// The next record's position.
    pub(super) end: u64,
    pub(super) counts: Counts,
    pub(super) waiting: RangeSet<u64>,
    pub(super) dead: RangeMap<u64, Refusal>,
    pub(super) next_numbers: BTreeMap<DeviceId, i64>,
    pub(super) epochs: VecDeque<(i64, BTreeMap<DeviceId, Range<i64>>)>,
    pub(super) bookmarks: BTreeMap<String, Vec<u8>>,
    pub(super) losses: Losses,
    pub(super) eras: Eras,
    pub(super) thinning: bool,
}

impl Ledger {
    /// Takes in a durable frame. Positions that it skips were in damaged frames: they wait, until reading finds them lost.
    pub(super) fn apply(&mut self, notes: Notes, outline: &Outline) {
        if self.end < notes.positions.end {
            self.counts.collected += notes.positions.end - self.end;
            self.counts.waiting += notes.positions.end - self.end;
            self.waiting.insert(self.end..notes.positions.end);
            self.end = notes.positions.end;
        }
        if let Some(stamp) = notes.stamp {
            self.eras.note(notes.positions.start, stamp);
        }
        let mut times = &outline.times[..];
        for run in &outline.runs {
            let times = times.split_off(..(run.sequence.end - run.sequence.start) as usize).unwrap_or_default();
            self.apply_run(outline.epoch, run, Tally::of(times));
        }
        self.bookmarks.extend(notes.bookmarks);
        for (device, tally) in notes.thinned {
            self.counts.collected += tally.count;
            self.counts.dropped += tally.count;
            self.counts.thinned += tally.count;
            self.losses.record(LossKind::Thinned, outline.epoch, Some(&device), None, tally);
        }
    }

    fn apply_run(&mut self, epoch: i64, Run { device, sequence }: &Run, tally: Tally) {
        let expected = self.next_numbers.insert(device.clone(), sequence.end).unwrap_or(sequence.start);
        let sequence = expected.min(sequence.start)..sequence.end;
        let (indexed, times) = self.index.entry(device.clone()).or_insert((sequence.clone(), Tally::NONE));
        indexed.end = sequence.end;
        times.merge(tally);
        if self.epochs.front().is_none_or(|(newest, _)| *newest != epoch) {
            self.epochs.truncate(EPOCHS_MAX - 1);
            self.epochs.push_front((epoch, BTreeMap::new()));
        }
        self.epochs[0].1.entry(device.clone()).or_insert(sequence.clone()).end = sequence.end;
    }

    /// Takes the centre's word on waiting records.
    pub(super) fn settle(&mut self, positions: Range<u64>, refusal: Option<&Refusal>) {
        for range in self.stop_waiting(positions) {
            let Some(refusal) = refusal else {
                self.counts.acknowledged += range.end - range.start;
                continue;
            };
            self.counts.dead += range.end - range.start;
            self.dead.insert(range, refusal.clone());
            if let Some((oldest, _)) = self.dead.first_range_value().filter(|_| self.dead.len() > DEAD_RANGES_MAX) {
                self.dead.remove(oldest.clone());
            }
        }
    }

    /// Gives up waiting records, and says how many there were.
    pub(super) fn write_off(&mut self, positions: Range<u64>, kind: LossKind) -> u64 {
        let count = self.stop_waiting(positions).iter().map(|range| range.end - range.start).sum();
        *if kind == LossKind::Lost { &mut self.counts.lost } else { &mut self.counts.dropped } += count;
        count
    }

    /// Makes every dead record wait again, and gives their positions.
    pub(super) fn revive(&mut self) -> Vec<Range<u64>> {
        let revived: Vec<_> = std::mem::take(&mut self.dead).into_iter().map(|(range, _)| range).collect();
        for range in &revived {
            self.counts.dead -= range.end - range.start;
            self.counts.waiting += range.end - range.start;
            self.waiting.insert(range.clone());
        }
        revived
    }

    fn stop_waiting(&mut self, positions: Range<u64>) -> Vec<Range<u64>> {
        let ranges: Vec<_> = within(&self.waiting, positions).collect();
        for range in &ranges {
            self.counts.waiting -= range.end - range.start;
            self.waiting.remove(range.clone());
        }
        ranges
    }
}

/// The parts of the set that lie in the bounds.
pub(super) fn within(set: &RangeSet<u64>, bounds: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let clip = move |range: &Range<u64>| range.start.max(bounds.start)..range.end.min(bounds.end);
    set.overlapping(bounds.start..bounds.end).map(clip).filter(|range| !range.is_empty())
}
