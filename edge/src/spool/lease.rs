//! Hands records to the sender: the last second's as live, and the rest oldest first.
//! A large frame goes out as it lies on disk. Small ones are gathered into one batch, which compresses far better.

use std::{io, ops::Range, time::Duration};

use gapless_model::Refusal;
use gapless_service::health;
use gapless_wire::{Outline, Uplink, WEIGHT_MAX, pack};

use super::{Spool, ledger::within};
use crate::sender::{Backlog, Lane, Leg, Parcel};

/// A record that has waited this long is part of the backlog.
const LIVE_FOR: Duration = Duration::from_secs(1);
/// Each time that live data overtakes the backlog, it leaves one more range. At this many it waits its turn.
const RANGES_MAX: usize = 4096;
const BAD_SECTOR_AFTER: Duration = Duration::from_secs(60);
/// Gathering gains little on a frame with this many records.
const LARGE_FRAME_RECORDS: u64 = 1024;

impl Backlog for Spool {
    fn lease(&mut self, lane: Lane, records_max: usize, now: Duration) -> Option<Parcel> {
        self.age(now);
        loop {
            let range = self.next_range(lane)?;
            let range = range.start..range.end.min(range.start + records_max as u64);
            self.log.met_io_error = false;
            let outcome = match self.gather(range.clone()) {
                Ok(Some(parcel)) => {
                    self.unreadable_since[lane as usize] = None;
                    self.pending.remove(range.start..range.start + parcel.records() as u64);
                    health::works("spool reading");
                    return Some(parcel);
                }
                Ok(None) => self.rule_out_passing_fault(lane, now).and_then(|()| self.salvage(range.start)),
                Err(error) => Err(error),
            };
            outcome.inspect_err(|error| health::fails("spool reading", error)).ok()?;
        }
    }

    fn settle(&mut self, positions: Range<u64>, refusal: Option<&Refusal>) {
        self.ledger.settle(positions, refusal);
        self.unsaved = true;
    }

    fn wants(&self, positions: Range<u64>) -> bool {
        self.ledger.waiting.overlaps(&positions)
    }
}

impl Spool {
    /// Lets those of these records that still wait be leased again.
    pub(crate) fn take_back(&mut self, positions: Range<u64>) {
        self.pending.extend(within(&self.ledger.waiting, positions));
    }

    /// A card that has come loose fails every read for a while. Only a read that keeps failing on a disk that works is a
    /// bad sector, and a reason to give records up.
    fn rule_out_passing_fault(&mut self, lane: Lane, now: Duration) -> io::Result<()> {
        if !self.log.met_io_error {
            return Ok(());
        }
        if now < *self.unreadable_since[lane as usize].get_or_insert(now) + BAD_SECTOR_AFTER {
            return Err(io::Error::other("the disk fails to read a part of the spool"));
        }
        self.unreadable_since[lane as usize] = None;
        self.unsaved = true;
        self.save()
    }

    pub(super) fn age(&mut self, now: Duration) {
        while self.recent.pop_front_if(|(_, at)| *at + LIVE_FOR <= now).is_some() {}
    }

    fn next_range(&self, lane: Lane) -> Option<Range<u64>> {
        let end = self.ledger.eras.undecided_from().unwrap_or(self.ledger.end);
        let live = self.recent.front().filter(|_| self.ledger.waiting.len() < RANGES_MAX);
        let live_from = live.map_or(end, |(first, _)| end.min(*first));
        within(&self.pending, if lane == Lane::Live { live_from..end } else { 0..live_from }).next()
    }

    /// A parcel of the first records of the range, or nothing if the very first cannot be read.
    fn gather(&mut self, range: Range<u64>) -> io::Result<Option<Parcel>> {
        let mut gathered: Vec<(Uplink, Range<u64>, u64)> = Vec::new();
        let (mut next, mut weight) = (range.start, 0);
        while next < range.end {
            let Some(frame) = self.log.frame_at(next)? else { break };
            let positions = frame.notes.positions.clone();
            let is_whole = positions.start == next && positions.end <= range.end;
            let is_large = positions.end - positions.start >= LARGE_FRAME_RECORDS;
            if !gathered.is_empty() && (is_large || !is_whole) {
                break;
            }
            let is_corrected = frame.notes.stamp.and(self.ledger.eras.correction(next)).is_some();
            if gathered.is_empty() && is_whole && !is_corrected && (is_large || positions.end == range.end) {
                let agrees = |outline: &Outline| outline.times.len() as u64 == positions.end - next;
                let outline = Outline::decode(&frame.batch).ok().filter(agrees);
                return Ok(outline.map(|outline| Parcel::new(frame.batch, &outline, next)));
            }
            let Some(uplink) = self.decode(&frame) else { break };
            weight += uplink.entries().iter().map(|entry| entry.record.weight()).sum::<usize>();
            if gathered.first().is_some_and(|(first, ..)| first.epoch != uplink.epoch || weight > WEIGHT_MAX) {
                break;
            }
            gathered.push((uplink, next..positions.end.min(range.end), positions.start));
            next = positions.end;
            if is_large {
                break;
            }
        }
        let (mut entries, mut legs) = (Vec::new(), Vec::new());
        for (uplink, taken, first) in &gathered {
            let taken = (0..).map(|at| first + at).zip(uplink.entries()).filter(|(at, _)| taken.contains(at));
            for (position, entry) in taken {
                Leg::extend(&mut legs, entry.device, entry.sequence_no, position);
                entries.push(entry);
            }
        }
        let parcel = |epoch| Parcel { epoch, payload: pack(epoch, false, &entries).payload, legs };
        Ok(gathered.first().map(|(uplink, ..)| uplink.epoch).map(parcel))
    }
}
