//! A parcel that the sender holds until each record in it has a receipt.

use std::{ops::Range, time::Duration};

use gapless_wire::Receipt;

use super::{Backlog, Lane, Leg, Parcel};

#[derive(Clone, Copy, Debug)]
pub(super) enum Phase {
    Sending { until: Duration },
    Retry { at: Duration },
}

#[derive(Clone)]
pub(super) struct Lease {
    /// Its legs are the records that are still unconfirmed.
    pub(super) parcel: Parcel,
    pub(super) unconfirmed: usize,
    /// How many records the payload has.
    pub(super) packed: usize,
    pub(super) lane: Lane,
    pub(super) phase: Phase,
    pub(super) sends: u32,
    pub(super) sent_at: Duration,
}

impl Lease {
    pub(super) fn new(parcel: Parcel, lane: Lane) -> Self {
        let (records, never) = (parcel.records(), Duration::ZERO);
        let phase = Phase::Retry { at: never };
        Self { parcel, unconfirmed: records, packed: records, lane, phase, sends: 0, sent_at: never }
    }

    pub(super) fn is_sending(&self) -> bool {
        matches!(self.phase, Phase::Sending { .. })
    }

    /// When it expires, or may be sent again.
    pub(super) fn due(&self) -> Duration {
        let (Phase::Sending { until: due } | Phase::Retry { at: due }) = self.phase;
        due
    }

    /// Settles the records that the receipt names, and says how many there were.
    pub(super) fn settle(&mut self, receipt: &Receipt, backlog: &mut impl Backlog) -> usize {
        let (mut open, mut stored) = (Vec::new(), Vec::<Range<u64>>::new());
        for leg in self.parcel.legs.drain(..) {
            let Some(verdicts) = receipt.devices.get(&leg.device) else {
                open.push(leg);
                continue;
            };
            for positions in verdicts.stored.overlapping(&leg.sequence).map(|range| leg.positions_of(range)) {
                match stored.last_mut() {
                    Some(last) if last.end == positions.start => last.end = positions.end,
                    _ => stored.push(positions),
                }
            }
            for rest in verdicts.stored.gaps(&leg.sequence).map(|gap| leg.part(leg.positions_of(&gap))) {
                for (range, refusal) in verdicts.refused.overlapping(&rest.sequence) {
                    backlog.settle(rest.positions_of(range), Some(refusal));
                }
                open.extend(verdicts.refused.gaps(&rest.sequence).map(|gap| rest.part(rest.positions_of(&gap))));
            }
        }
        stored.into_iter().for_each(|positions| backlog.settle(positions, None));
        let before = self.unconfirmed;
        self.keep(open);
        before - self.unconfirmed
    }

    pub(super) fn keep(&mut self, legs: Vec<Leg>) {
        self.parcel.legs = legs;
        self.unconfirmed = self.parcel.records();
    }

    /// Makes the payload hold only what is unconfirmed.
    pub(super) fn refresh(&mut self) {
        if self.unconfirmed < self.packed {
            self.parcel.repack();
            self.packed = self.unconfirmed;
        }
    }

    /// Moves half of the records to another lease in the same state.
    pub(super) fn split(&mut self) -> Self {
        let other = Self::new(self.parcel.split(), self.lane);
        self.unconfirmed = self.parcel.records();
        self.packed = self.unconfirmed;
        Self { phase: self.phase, sends: self.sends, sent_at: self.sent_at, ..other }
    }
}
