//! A file as the sender's backlog. It is read only as fast as receipts come, so memory does not grow with it.
//! - A row's position is its place among those sent, and each device's rows are numbered from 0 in the file's order.
//! - Every row that was read is in the end either stored or refused.

use std::{
    collections::{BTreeMap, HashMap},
    ops::{AddAssign, Range},
    time::Duration,
};

use gapless_decode::files::Row;
use gapless_edge::{Backlog, Lane, Parcel};
use gapless_model::{DeviceId, Reading, Refusal};
use gapless_wire::{Entry, Record, WEIGHT_MAX, pack};

use crate::files::Rows;

/// So many of a file's refusals are described; the rest are only counted.
const DESCRIBED_MAX: u64 = 20;

#[derive(Clone, Copy, Default, serde::Serialize)]
pub(super) struct Counts {
    pub(super) read: u64,
    pub(super) stored: u64,
    pub(super) refused: u64,
    /// The part of `refused` that the centre refused, and so holds.
    pub(super) quarantined: u64,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.read += other.read;
        self.stored += other.stored;
        self.refused += other.refused;
        self.quarantined += other.quarantined;
    }
}

/// The lines of one parcel's rows, by position.
struct Sent {
    lines: Vec<u64>,
    unsettled: u64,
}

pub(super) struct FileBacklog {
    pub(super) rows: Rows,
    pub(super) counts: Counts,
    /// Refusals in words, for the caller to take and print.
    pub(super) described: Vec<String>,
    /// Why the file could not be read to its end.
    pub(super) failure: Option<anyhow::Error>,
    epoch: i64,
    numbers: HashMap<DeviceId, i64>,
    /// A row that did not fit the last parcel.
    held_over: Option<(u64, Reading)>,
    has_ended: bool,
    next_position: u64,
    sent: BTreeMap<u64, Sent>,
}

impl FileBacklog {
    pub(super) fn new(rows: Rows, epoch: i64) -> Self {
        let (counts, described, failure, numbers, held_over, has_ended, next_position, sent) = Default::default();
        Self { rows, counts, described, failure, epoch, numbers, held_over, has_ended, next_position, sent }
    }

    pub(super) fn is_done(&self) -> bool {
        self.has_ended && self.sent.is_empty()
    }

    fn next_reading(&mut self) -> Option<(u64, Reading)> {
        while self.held_over.is_none() && !self.has_ended {
            match self.rows.next().transpose() {
                Ok(Some(Row { line, reading })) => {
                    self.counts.read += 1;
                    self.held_over = reading.map_err(|refusal| self.refuse(line, &refusal)).ok().map(|r| (line, r));
                }
                end => (self.has_ended, self.failure) = (true, end.err()),
            }
        }
        self.held_over.take()
    }

    fn refuse(&mut self, line: u64, refusal: &Refusal) {
        self.counts.refused += 1;
        if self.counts.refused <= DESCRIBED_MAX {
            self.described.push(self.rows.refusal(line, refusal));
        } else if self.counts.refused == DESCRIBED_MAX + 1 {
            self.described.push("further refusals are only counted; `gapless decode` lists a file's own".into());
        }
    }

    fn number(&mut self, device: &DeviceId) -> i64 {
        *self.numbers.entry(device.clone()).and_modify(|number| *number += 1).or_insert(0)
    }
}

impl Backlog for FileBacklog {
    fn lease(&mut self, lane: Lane, records_max: usize, _: Duration) -> Option<Parcel> {
        let (mut taken, mut weight) = (vec![], 0);
        while lane == Lane::Backfill
            && taken.len() < records_max
            && let Some((line, reading)) = self.next_reading()
        {
            weight += Record::Reading(&reading).weight();
            if weight > WEIGHT_MAX {
                self.held_over = Some((line, reading));
                break;
            }
            taken.push((line, self.number(reading.device()), reading));
        }
        if taken.is_empty() {
            return None;
        }
        // The batch's own order, which positions follow.
        taken.sort_by(|a, b| a.2.device().cmp(b.2.device()));
        let entries = taken.iter().map(|(_, sequence_no, reading)| Entry {
            device: reading.device(),
            sequence_no: *sequence_no,
            record: Record::Reading(reading),
        });
        let (packed, first) = (pack(self.epoch, true, &entries.collect::<Vec<_>>()), self.next_position);
        assert_eq!(packed.outline.times.len(), taken.len(), "the rows were chosen to fit one batch");
        self.next_position += taken.len() as u64;
        self.sent.insert(first, Sent { lines: taken.iter().map(|row| row.0).collect(), unsettled: taken.len() as u64 });
        Some(Parcel::new(packed.payload, &packed.outline, first))
    }

    fn settle(&mut self, positions: Range<u64>, refusal: Option<&Refusal>) {
        let (&first, sent) =
            self.sent.range_mut(..=positions.start).next_back().expect("only what was sent is settled");
        let count = positions.end - positions.start;
        sent.unsettled -= count;
        let lines = &sent.lines[(positions.start - first) as usize..][..count as usize];
        let refused = refusal.map(|refusal| (lines.to_vec(), refusal));
        if sent.unsettled == 0 {
            self.sent.remove(&first);
        }
        match refused {
            None => self.counts.stored += count,
            Some((lines, refusal)) => {
                self.counts.quarantined += count;
                lines.into_iter().for_each(|line| self.refuse(line, refusal));
            }
        }
    }
}
