//! Numbers records and writes them, many submissions to one sync.

use std::{collections::BTreeMap, io, time::Duration};

use foldhash::HashMap;
use gapless_model::{Action, Batch, DeviceId, Refusal, TimeSource, Timestamp};
use gapless_wire::{Entry, LossKind, Outline, REFUSED_BYTES_MAX, Record, pack};

use super::{
    Spool,
    eras::Stamp,
    frame::{Frame, Notes},
    losses::Tally,
};
use crate::{Now, handle::quarantined, sender::BATCH_RECORDS_MAX};

/// Readings of further devices go to the centre's quarantine.
const DEVICES_MAX: usize = 100_000;
const THIN_KEEPS_ONE_IN: u8 = 10;
/// Commits this close together share an entry in the list of live ones.
const RECENT_STEP: Duration = Duration::from_millis(10);

/// What a source hands in. All of it is stored, or none.
#[derive(Clone, Debug)]
pub struct Submission {
    /// The records.
    pub batch: Batch,
    /// A source's name, and how far it has got with these records.
    pub bookmark: Option<(String, Vec<u8>)>,
    /// When it was handed in.
    pub at: Now,
}

/// Why nothing was stored.
#[derive(Debug, thiserror::Error)]
pub enum AppendError {
    /// It passes once receipts come.
    #[error("the spool is full of unconfirmed readings: check the link with `gapless-edge status`, or raise its limit")]
    Full,
    /// It may pass.
    #[error("cannot write to the spool: {0}")]
    Disk(#[from] io::Error),
    /// It will not pass.
    #[error("{0} bytes at once is over half the spool's limit: raise the limit, or hand in smaller batches")]
    TooLarge(usize),
}

/// Entries that one clock stamped, if any did: when the machine booted by that clock.
type Stretch<'a> = (Option<Timestamp>, Vec<Entry<'a>>);

impl Spool {
    /// Stores the submissions with one sync.
    pub fn append(&mut self, submissions: &mut [Submission], now: Now) -> Result<(), AppendError> {
        self.watch_clock(now);
        self.update_thinning();
        submissions.iter_mut().for_each(|submission| self.fit(&mut submission.batch));
        let frames = self.frames(submissions, now);
        let mut bytes = Vec::new();
        frames.iter().for_each(|(frame, _)| frame.write(self.epoch, &mut bytes));
        if bytes.is_empty() {
            return Ok(());
        }
        let first = self.ledger.end;
        self.write(&bytes)?;
        frames.into_iter().for_each(|(frame, outline)| self.ledger.apply(frame.notes, &outline));
        self.ledger.offset += bytes.len() as u64;
        self.written_bytes += bytes.len() as u64;
        self.unsaved = true;
        if first < self.ledger.end {
            self.pending.insert(first..self.ledger.end);
            self.age(now.uptime);
            if self.recent.back().is_none_or(|(_, at)| now.uptime >= *at + RECENT_STEP) {
                self.recent.push_back((first, now.uptime));
            }
        }
        self.decide_eras();
        Ok(())
    }

    /// Notes that a source which cannot wait was turned away.
    pub fn note_refused(&mut self, batch: &Batch) {
        let mut tallies = BTreeMap::new();
        let readings = batch.readings.iter().map(|reading| (Some(reading.device()), reading.collected_at()));
        for (device, time) in readings.chain(batch.refused.iter().map(|item| (None, item.arrival.at))) {
            tallies.entry(device.or(self.ledger.gateway.as_ref())).or_insert(Tally::NONE).add(time);
        }
        for (device, tally) in tallies {
            self.ledger.counts.refused += tally.count;
            self.ledger.losses.record(LossKind::Refused, self.epoch, device, None, tally);
        }
        self.unsaved = true;
    }

    /// Brings a batch within the spool's limits.
    fn fit(&self, batch: &mut Batch) {
        let known = &self.ledger.next_numbers;
        if known.len() + batch.readings.len() > DEVICES_MAX {
            let mut new = foldhash::HashSet::default();
            let excess = batch.readings.extract_if(.., |reading| {
                let device = reading.device();
                let room = known.len() + new.len() < DEVICES_MAX;
                !(known.contains_key(device) || new.contains(device) || (room && new.insert(device.clone())))
            });
            let refusal = Refusal::too_large("or more devices on one gateway", DEVICES_MAX + 1, DEVICES_MAX);
            batch.refused.extend(excess.map(|reading| quarantined(&reading, refusal.clone())));
        }
        let bytes_max = (self.limits.size_max.0 / 8).min(REFUSED_BYTES_MAX as u64) as usize;
        for item in batch.refused.iter_mut().filter(|item| item.payload.len() > bytes_max) {
            item.payload.truncate(bytes_max);
            item.action = Action::Truncated;
        }
    }

    fn frames(&mut self, submissions: &[Submission], now: Now) -> Vec<(Frame, Outline)> {
        let gateway = self.ledger.gateway.clone().expect("the spool is started before it is written");
        let (stretches, thinned) = self.number(submissions, &gateway);
        let bookmarks: BTreeMap<_, _> = submissions.iter().filter_map(|each| each.bookmark.clone()).collect();
        let mut frames = Vec::new();
        let mut position = self.ledger.end;
        let mut add = |entries: &[Entry<'_>], booted_at: Option<Timestamp>| {
            let packed = pack(self.epoch, false, &entries[..entries.len().min(BATCH_RECORDS_MAX)]);
            let count = packed.outline.times.len();
            let notes = Notes {
                positions: position..position + count as u64,
                written_at: now.wall,
                opens_commit: frames.is_empty(),
                closes_commit: false,
                stamp: booted_at.map(|booted_at| Stamp { boot: self.boot, booted_at, uptime: now.uptime }),
                bookmarks: vec![],
                thinned: vec![],
            };
            position = notes.positions.end;
            frames.push((Frame { notes, batch: packed.payload }, packed.outline));
            count
        };
        for (booted_at, entries) in &stretches {
            let mut rest = &entries[..];
            while !rest.is_empty() {
                rest = &rest[add(rest, *booted_at)..];
            }
        }
        if stretches.is_empty() && !(bookmarks.is_empty() && thinned.is_empty()) {
            add(&[], None);
        }
        if let Some((Frame { notes, .. }, _)) = frames.last_mut() {
            notes.closes_commit = true;
            notes.bookmarks.extend(bookmarks);
            notes.thinned.extend(thinned);
        }
        frames
    }

    /// Gives a number to each record that thinning keeps, and counts the others.
    fn number<'a>(
        &mut self,
        submissions: &'a [Submission],
        gateway: &'a DeviceId,
    ) -> (Vec<Stretch<'a>>, BTreeMap<DeviceId, Tally>) {
        let (mut stretches, mut thinned) = (Vec::<Stretch<'a>>::new(), BTreeMap::new());
        let mut numbers = HashMap::default();
        for Submission { batch, at, .. } in submissions {
            for record in batch.readings.iter().map(Record::Reading).chain(batch.refused.iter().map(Record::Refused)) {
                let (device, stamped) = match record {
                    Record::Reading(reading) if self.thins(reading.device()) => {
                        thinned.entry(reading.device().clone()).or_insert(Tally::NONE).add(record.time());
                        continue;
                    }
                    Record::Reading(reading) => (reading.device(), reading.time_source == TimeSource::Arrival),
                    Record::Refused(_) => (gateway, true),
                };
                let known = || self.ledger.next_numbers.get(device).copied().unwrap_or(1);
                let next = numbers.entry(device).or_insert_with(known);
                let entry = Entry { device, sequence_no: *next, record };
                *next += 1;
                let clock = stamped.then(|| self.watch.booted_at(record.time(), *at));
                match stretches.last_mut() {
                    Some((shared, entries)) if clock.is_none() || shared.is_none() || clock == *shared => {
                        *shared = shared.or(clock);
                        entries.push(entry);
                    }
                    _ => stretches.push((clock, vec![entry])),
                }
            }
        }
        (stretches, thinned)
    }

    fn thins(&mut self, device: &DeviceId) -> bool {
        self.ledger.thinning && {
            let turn = self.thinning_turns.entry(device.clone()).or_default();
            std::mem::replace(turn, (*turn + 1) % THIN_KEEPS_ONE_IN) != 0
        }
    }
}
