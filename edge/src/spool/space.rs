//! Keeps the spool under its limit.
//! - Space is taken back a segment at a time: acknowledged ones first, then those that hold dead records, which
//!   the centre's quarantine has too, and waiting ones only under `drop-oldest`.
//! - A disk that others have filled never makes us drop what is waiting.

use std::io::{self, ErrorKind};

use gapless_wire::envelope::{self, Kind};
use tracing::{info, warn};

use super::{AppendError, Policy, Spool, log::Segment};

const SEGMENT_BYTES_MAX: u64 = 4 << 20;
const THIN_FROM_PERCENT: u64 = 80;
const THIN_UNTIL_PERCENT: u64 = 50;

impl Spool {
    /// What frames may fill. The rest is for a growing state, the next index, and damaged bytes that are kept.
    pub(super) fn capacity(&self) -> u64 {
        self.limits.size_max.0 - self.limits.size_max.0 / 16
    }

    /// The size of the segments that cannot be reused yet.
    pub fn unconfirmed_bytes(&self) -> u64 {
        let first = self.ledger.waiting.first().map(|range| self.log.holder(range.start).unwrap_or(0));
        let places = first.map_or(0..0, |first| first..self.log.segments.len());
        places.filter(|place| self.has_waiting(*place)).map(|place| self.log.segments[place].disk_bytes()).sum()
    }

    /// At this much [unconfirmed](Self::unconfirmed_bytes), the policy acts.
    pub fn policy_acts_at_bytes(&self) -> u64 {
        let room = self.room_for_segments();
        if self.limits.when_full == Policy::Thin { room / 100 * THIN_FROM_PERCENT } else { room }
    }

    fn room_for_segments(&self) -> u64 {
        self.capacity().saturating_sub(self.log.others.values().sum())
    }

    pub(super) fn update_thinning(&mut self) {
        let percent = if self.ledger.thinning { THIN_UNTIL_PERCENT } else { THIN_FROM_PERCENT };
        let thinning = self.limits.when_full == Policy::Thin
            && self.unconfirmed_bytes() > self.room_for_segments() / 100 * percent;
        match (std::mem::replace(&mut self.ledger.thinning, thinning), thinning) {
            (false, true) => warn!("the spool is over 80 % full: keeping one new reading in ten"),
            (true, false) => info!("the spool has room again: keeping every reading"),
            _ => return,
        }
        self.thinning_turns.clear();
    }

    /// Makes room for the frames, and writes them.
    pub(super) fn write(&mut self, frames: &[u8]) -> Result<(), AppendError> {
        if frames.len() as u64 > self.limits.size_max.0 / 2 {
            return Err(AppendError::TooLarge(frames.len()));
        }
        while self.log.disk_bytes() + frames.len() as u64 > self.capacity() {
            if !self.evict(self.limits.when_full == Policy::DropOldest)? {
                return Err(AppendError::Full);
            }
        }
        loop {
            let full = |last: &Segment| last.bytes >= (self.limits.size_max.0 / 32).min(SEGMENT_BYTES_MAX);
            if !self.log.is_open || self.log.segments.last().is_some_and(full) {
                self.roll();
            }
            let Err(error) = self.log.append(self.ledger.end, frames) else { return Ok(()) };
            if !(matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) && self.evict(false)?) {
                return Err(error.into());
            }
        }
    }

    /// Closes the last segment and opens another. Neither write here is needed for safety, so either may fail.
    fn roll(&mut self) {
        let index = std::mem::take(&mut self.ledger.index);
        if let Some(last) = self.log.segments.last_mut().filter(|last| last.serial == self.ledger.serial) {
            let (name, sealed) = (last.name("idx"), envelope::seal(Kind::SegmentIndex, &index));
            last.index_bytes = sealed.len() as u64;
            self.log.disk.write(&name, 0, &sealed).and_then(|()| self.log.disk.sync(&name)).ok();
        }
        (self.ledger.serial, self.ledger.offset) = (self.ledger.serial + 1, 0);
        let (serial, first) = (self.ledger.serial, self.ledger.end);
        self.log.segments.push(Segment { serial, first, epoch: self.epoch, bytes: 0, index_bytes: 0 });
        (self.log.is_open, self.unsaved) = (true, true);
        self.save().ok();
    }

    /// Removes one segment, if any may go.
    fn evict(&mut self, may_drop: bool) -> io::Result<bool> {
        let is_new =
            |place: &usize| self.log.is_open && place + 1 == self.log.segments.len() && self.ledger.offset == 0;
        let candidates = || (0..self.log.segments.len()).filter(|place| !is_new(place));
        let settled = || candidates().filter(|place| !self.has_waiting(*place));
        let acknowledged = settled().find(|place| !self.ledger.dead.overlaps(&self.log.reach(*place)));
        let victim = acknowledged.or_else(|| settled().next()).or_else(|| candidates().find(|_| may_drop));
        let Some(place) = victim else { return Ok(false) };
        let reach = self.log.reach(place);
        if self.has_waiting(place) {
            self.drop_segment(place)?;
        }
        // If this fails on a full disk the segment must go all the same, or nothing would ever be written again.
        match self.save_both() {
            Err(error) if !matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
                return Err(error);
            }
            _ => self.log.remove(place)?,
        }
        // Not before: a record that is on disk and in no set passes for acknowledged, and reconciliation would want it.
        if !reach.is_empty() && self.ledger.dead.overlaps(&reach) {
            self.ledger.dead.remove(reach);
            self.unsaved = true;
        }
        // Before frames take the room: after a crash, an older ledger would count this segment's records as lost.
        if self.unsaved {
            self.save_both().ok();
        }
        self.ledger.eras.forget_before(self.log.segments.first().map_or(self.ledger.end, |first| first.first));
        Ok(true)
    }

    /// A crash just after an eviction leaves its dead records listed. Made to wait again, they would count as lost.
    pub(super) fn forget_evicted_dead(&mut self) -> io::Result<()> {
        self.log.met_io_error = false;
        for mut rest in self.ledger.dead.iter().map(|(range, _)| range.clone()).collect::<Vec<_>>() {
            while !rest.is_empty() {
                if let Some(frame) = self.log.frame_at(rest.start)? {
                    rest.start = frame.notes.positions.end;
                    continue;
                }
                let gone = rest.start..self.log.next_readable(rest.start)?;
                rest.start = gone.end;
                if !self.log.met_io_error {
                    self.ledger.dead.remove(gone);
                }
            }
        }
        Ok(())
    }

    fn has_waiting(&self, place: usize) -> bool {
        super::ledger::within(&self.ledger.waiting, self.log.reach(place)).next().is_some()
    }
}
