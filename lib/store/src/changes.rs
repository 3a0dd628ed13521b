//! What ingest tells the audit: which hours have new readings, and which sequence numbers have arrived.
//! A change is recorded with its readings or after them, and always before their keys. Reading one twice does no harm.

use std::{
    collections::{BTreeMap, hash_map::Entry},
    ops::Range,
    time::Duration,
};

use foldhash::HashMap;
use gapless_model::{Batch, DeviceId, GatewayId, Origin, Reading, Reason, Timestamp};
use serde::{Deserialize, Serialize};

/// The stretch of one device's time that shares a summary.
pub const HOUR: Duration = Duration::from_secs(3600);
const MINUTE: Duration = Duration::from_secs(60);

/// The earliest and the latest of some times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Between {
    /// The earliest.
    pub from: Timestamp,
    /// The latest.
    pub to: Timestamp,
}

impl Between {
    /// Of one time.
    pub fn at(time: Timestamp) -> Self {
        Self { from: time, to: time }
    }

    /// Takes in more times.
    pub fn widen(&mut self, other: Self) {
        (self.from, self.to) = (self.from.min(other.from), self.to.max(other.to));
    }
}

/// Consecutive sequence numbers that have arrived.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arrived {
    /// The numbers.
    pub numbers: Range<i64>,
    /// When the first and the last of them were collected.
    pub times: Between,
    /// When the first of them reached the centre.
    pub received_at: Timestamp,
    /// They went to quarantine. Otherwise they were stored, were duplicates, or were past retention.
    pub refused: bool,
}

/// What has happened to the store since some earlier point.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Changes {
    /// How many readings were written.
    pub readings: u64,
    /// Their times, by device and hour.
    pub hours: HashMap<(DeviceId, Timestamp), Between>,
    /// By device, gateway and epoch.
    pub numbered: HashMap<(DeviceId, GatewayId, i64), Vec<Arrived>>,
    /// When messages went to quarantine, by topic and minute.
    pub refusals: HashMap<(String, Timestamp), Between>,
}

/// How far a reader has got in each writer's numbered changes.
pub type Cursor = BTreeMap<i64, i64>;

impl Changes {
    /// The numbers and the refusals in a batch, before its duplicates are taken out.
    pub fn arriving(batch: &Batch, now: Timestamp) -> Self {
        let mut changes = Self::default();
        for run in batch.readings.chunk_by(Reading::is_followed_by) {
            let (first, last) = (&run[0], &run[run.len() - 1]);
            if let Some(origin) = &first.origin {
                let times = Between { from: first.collected_at(), to: last.collected_at() };
                changes.number(first.device(), origin, run.len(), times, first.received_at, false);
            }
        }
        let items =
            batch.refused.iter().map(|item| (item, true)).chain(batch.replayed.iter().map(|item| (item, false)));
        // What a client had no right to send says nothing of the device that it names.
        for (item, refused) in items.filter(|(item, refused)| !refused || item.refusal.reason != Reason::NOT_PERMITTED)
        {
            let at = item.arrival.at.plausible_at(now).unwrap_or(now);
            if let Some((device, origin)) = &item.origin {
                changes.number(device, origin, 1, Between::at(at), now, refused);
            }
            if refused {
                widen(changes.refusals.entry((item.topic.clone(), at.floor(MINUTE))), Between::at(at));
            }
        }
        changes
    }

    /// Adds the readings that are written.
    pub fn add_written(&mut self, readings: &[Reading]) {
        self.readings += readings.len() as u64;
        for reading in readings {
            let time = reading.collected_at();
            widen(self.hours.entry((reading.device().clone(), time.floor(HOUR))), Between::at(time));
        }
    }

    /// Adds later changes.
    pub fn merge(&mut self, later: Self) {
        self.readings += later.readings;
        later.hours.into_iter().for_each(|(hour, times)| widen(self.hours.entry(hour), times));
        later.refusals.into_iter().for_each(|(minute, times)| widen(self.refusals.entry(minute), times));
        for (stream, arrivals) in later.numbered {
            let known = self.numbered.entry(stream).or_default();
            arrivals.into_iter().for_each(|arrived| append(known, arrived));
        }
    }

    /// How many entries it has.
    pub fn len(&self) -> usize {
        self.hours.len() + self.numbered.len() + self.refusals.len()
    }

    /// Whether nothing has happened.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Takes out about this many entries.
    #[cfg(feature = "cql")]
    pub(crate) fn split_off(&mut self, entries: usize) -> Self {
        Self {
            readings: std::mem::take(&mut self.readings),
            hours: self.hours.extract_if(|_, _| true).take(entries).collect(),
            numbered: self.numbered.extract_if(|_, _| true).take(entries).collect(),
            refusals: self.refusals.extract_if(|_, _| true).take(entries).collect(),
        }
    }

    fn number(
        &mut self,
        device: &DeviceId,
        origin: &Origin,
        count: usize,
        times: Between,
        received_at: Timestamp,
        refused: bool,
    ) {
        let numbers = origin.sequence_no..origin.sequence_no.saturating_add(count as i64);
        let known = self.numbered.entry((device.clone(), origin.gateway.clone(), origin.epoch)).or_default();
        append(known, Arrived { numbers, times, received_at, refused });
    }
}

fn widen<K>(entry: Entry<'_, K, Between>, times: Between) {
    entry.or_insert(times).widen(times);
}

fn append(known: &mut Vec<Arrived>, next: Arrived) {
    match known.last_mut().filter(|last| (last.numbers.end, last.refused) == (next.numbers.start, next.refused)) {
        Some(last) => (last.numbers.end, last.times.to) = (next.numbers.end, next.times.to),
        None => known.push(next),
    }
}
