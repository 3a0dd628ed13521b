//! Accounts for waiting records that will never be sent: those that damage has taken, and those that are dropped.
//! The count is always exact. Devices and numbers come from the segment's index, less what can still be read.

use std::{collections::BTreeMap, io, ops::Range};

use gapless_model::{DeviceId, Timestamp};
use gapless_wire::{
    LossKind, Outline, Uplink,
    envelope::{self, Kind},
};
use rangemap::RangeSet;
use tracing::{error, warn};

use super::{
    Spool,
    frame::Frame,
    ledger::{Index, within},
    log::Segment,
    losses::Tally,
    recovery::STATE_BYTES_MAX,
};
use crate::sender::Leg;

const DAMAGED: &str = "damaged-";

/// One device's numbers that are in no readable frame, and the times that they lie between.
type Hole = (DeviceId, Range<i64>, Tally);

impl Spool {
    /// Writes off what cannot be read of the segment that should hold this position. That position is always among it.
    pub(super) fn salvage(&mut self, position: u64) -> io::Result<()> {
        match self.log.holder(position) {
            Some(place) => self.survey(place, Some(position), |_, _, _| ()),
            None => {
                let end = self.log.segments.first().map_or(self.ledger.end, |first| first.first);
                let count = self.write_off(0..end, LossKind::Lost);
                self.report_damage(0, count, vec![], Tally::NONE);
                Ok(())
            }
        }
    }

    /// Writes off all that waits in a segment.
    pub(super) fn drop_segment(&mut self, place: usize) -> io::Result<()> {
        let before = self.ledger.counts.dropped;
        self.survey(place, None, |spool, first, outline| {
            for leg in Leg::all(outline, first) {
                for range in within(&spool.ledger.waiting, leg.positions()).collect::<Vec<_>>() {
                    let tally = Tally::of(&outline.times[(range.start - first) as usize..(range.end - first) as usize]);
                    let sequence = Some(leg.part(range.clone()).sequence);
                    spool.ledger.losses.record(LossKind::Dropped, outline.epoch, Some(&leg.device), sequence, tally);
                    spool.write_off(range, LossKind::Dropped);
                }
            }
        })?;
        warn!(readings = self.ledger.counts.dropped - before, "the spool is full: dropped the oldest");
        Ok(())
    }

    /// Shows each readable frame to `visit`, and writes off the waiting records that are in none.
    fn survey(
        &mut self,
        place: usize,
        suspect: Option<u64>,
        mut visit: impl FnMut(&mut Self, u64, &Outline),
    ) -> io::Result<()> {
        let (segment, reach) = (self.log.segments[place], self.log.reach(place));
        let bytes = self.log.read(&segment.name("seg"), 0..segment.bytes)?;
        let mut holes = Holes::new(self.index(segment)?);
        let (mut readable, mut sound) = (RangeSet::new(), RangeSet::new());
        for (frame, extent) in Frame::scan(segment.epoch, &bytes) {
            let positions = frame.notes.positions.clone();
            let agrees = |outline: &Outline| outline.times.len() as u64 == positions.end - positions.start;
            let Some(outline) = Outline::decode(&frame.batch).ok().filter(agrees) else { continue };
            if positions.end > reach.end || suspect.is_some_and(|suspect| positions.contains(&suspect)) {
                continue;
            }
            holes.pass(&outline);
            visit(self, positions.start, &outline);
            sound.insert(extent);
            readable.extend(Some(positions).filter(|positions| !positions.is_empty()));
        }
        let count = readable.gaps(&reach).map(|gap| self.write_off(gap, LossKind::Lost)).sum();
        if count > 0 {
            self.keep(segment, &sound.gaps(&(0..bytes.len())).flat_map(|gap| &bytes[gap]).copied().collect::<Vec<_>>());
            let (holes, times) = holes.finish();
            self.report_damage(segment.epoch, count, holes, times);
        }
        Ok(())
    }

    pub(super) fn index(&mut self, segment: Segment) -> io::Result<Index> {
        if segment.serial == self.ledger.serial {
            return Ok(self.ledger.index.clone());
        }
        let bytes = self.log.read(&segment.name("idx"), 0..segment.index_bytes)?;
        let body = envelope::open(Kind::SegmentIndex, &bytes, STATE_BYTES_MAX);
        Ok(body.and_then(|body| envelope::parse(&body)).unwrap_or_default())
    }

    fn write_off(&mut self, positions: Range<u64>, kind: LossKind) -> u64 {
        if positions.is_empty() {
            return 0;
        }
        self.unsaved = true;
        self.pending.remove(positions.clone());
        self.ledger.write_off(positions, kind)
    }

    /// Keeps the bad bytes for a person to look at, in up to a thirty-second of the spool.
    fn keep(&mut self, segment: Segment, bytes: &[u8]) {
        let kept = self.log.others.iter().filter(|(name, _)| name.starts_with(DAMAGED));
        let kept: u64 = kept.map(|(_, length)| length.next_multiple_of(4096)).sum();
        let room = (self.limits.size_max.0 / 32).saturating_sub(kept) as usize;
        if room > 0 && !bytes.is_empty() {
            self.log.write_other(&format!("{DAMAGED}{}", segment.name("bin")), &bytes[..bytes.len().min(room)]).ok();
        }
    }

    fn report_damage(&mut self, epoch: i64, count: u64, mut holes: Vec<Hole>, times: Tally) {
        let losses = &mut self.ledger.losses;
        holes.retain(|(device, sequence, _)| {
            let mut known =
                losses.entries.iter().filter(|loss| loss.epoch == epoch && loss.device.as_ref() == Some(device));
            !known.any(|loss| loss.sequence.as_ref().is_some_and(|known| known.contains(&sequence.start)))
        });
        error!(readings = count, "part of the spool is unreadable: `gapless-edge status` lists what was lost");
        // Otherwise some of the holes had been acknowledged, or the index is gone too, and naming any would be a guess.
        if holes.iter().map(|(_, _, tally)| tally.count).sum::<u64>() == count {
            for (device, sequence, tally) in holes {
                losses.record(LossKind::Lost, epoch, Some(&device), Some(sequence), tally);
            }
        } else {
            let (from, to) = if times.count > 0 { (times.from, times.to) } else { (Timestamp(0), Timestamp::MAX) };
            losses.record(LossKind::Lost, epoch, None, None, Tally { from, to, count });
        }
    }

    /// The frame's records, with the times that they are sent with.
    pub(super) fn decode(&self, frame: &Frame) -> Option<Uplink> {
        let mut uplink = Uplink::decode(&frame.batch, self.ledger.gateway.as_ref()?, frame.notes.written_at).ok()?;
        let positions = &frame.notes.positions;
        if let Some(correction) = frame.notes.stamp.and(self.ledger.eras.correction(positions.start)) {
            super::eras::correct(&mut uplink.batch, correction);
        }
        (uplink.batch.len() as u64 == positions.end - positions.start).then_some(uplink)
    }
}

/// Follows each device through a segment's readable frames, and notes the numbers that they skip.
struct Holes {
    /// What is still to come of each device. `from` is the time of its last record so far.
    expected: BTreeMap<DeviceId, (Range<i64>, Tally)>,
    times: Tally,
    found: Vec<Hole>,
}

impl Holes {
    fn new(expected: Index) -> Self {
        let mut times = Tally::NONE;
        expected.values().for_each(|(_, tally)| times.merge(*tally));
        Self { expected, times, found: vec![] }
    }

    fn pass(&mut self, outline: &Outline) {
        for leg in Leg::all(outline, 0) {
            let Some((sequence, times)) = self.expected.get_mut(&leg.device) else { continue };
            let (first, last) = (leg.positions().start as usize, leg.positions().end as usize - 1);
            self.found.extend(hole(&leg.device, sequence.start..leg.sequence.start, times.from, outline.times[first]));
            (sequence.start, times.from) = (leg.sequence.end, outline.times[last]);
        }
    }

    fn finish(mut self) -> (Vec<Hole>, Tally) {
        let tails =
            self.expected.into_iter().filter_map(|(device, (rest, times))| hole(&device, rest, times.from, times.to));
        self.found.extend(tails);
        (self.found, self.times)
    }
}

fn hole(device: &DeviceId, sequence: Range<i64>, before: Timestamp, after: Timestamp) -> Option<Hole> {
    let tally = Tally { from: before.min(after), to: before.max(after), count: sequence.end.abs_diff(sequence.start) };
    (!sequence.is_empty()).then(|| (device.clone(), sequence, tally))
}
