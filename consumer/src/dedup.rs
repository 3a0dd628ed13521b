//! Tells one partition's new readings from its duplicates. It does no I/O.
//! - Only an exact match of ids makes a duplicate; the Bloom filter only spares look-ups.
//! - A key counts as durable from the moment it is screened. So the caller must write a batch's new readings before it
//!   acknowledges the batch or screens another, or else drop this whole state.

use std::{collections::VecDeque, sync::Arc};

use gapless_model::{Batch, Timestamp};
use gapless_store::{KeyRun, Layout, Trust, Window};

use crate::{Memory, memory::KeySet, runs::OpenRuns};

/// The filter is shared, so its lock is given up after this many keys.
const KEYS_A_TURN: usize = 256;

/// What is to be done with a reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    New,
    Expired,
    /// Its key has yet to reach the key table.
    DuplicateInRun,
    DuplicateInCache,
    DuplicateInTable,
}

/// A batch's verdicts, some of which wait for the key table.
pub(crate) struct Screening {
    pub(crate) verdicts: Vec<Verdict>,
    /// Windows whose keys must be loaded, each with the places of its suspects in the batch.
    pub(crate) wanted: Vec<(Window, Suspects)>,
    /// How many readings the filter could not clear.
    pub(crate) suspected: usize,
}

pub(crate) struct Suspects {
    run: usize,
    readings: Vec<usize>,
}

pub(crate) struct Dedup {
    pub(crate) memory: Arc<Memory>,
    layout: Layout,
    pub(crate) runs: OpenRuns,
    /// The filter knows every key of this partition that is later than this.
    watched_from: Timestamp,
    /// The latest reading that this partition added to each generation of the filter.
    newest_in: VecDeque<(u64, Timestamp)>,
}

impl Dedup {
    /// `newest_key` is the latest time for which the key table may already hold a key.
    pub(crate) fn new(memory: Arc<Memory>, layout: Layout, newest_key: Timestamp) -> Self {
        Self { memory, layout, runs: OpenRuns::default(), watched_from: newest_key, newest_in: VecDeque::new() }
    }

    /// No key that this partition has seen is for a later reading.
    pub(crate) fn newest_key(&self) -> Timestamp {
        self.newest_in.iter().map(|(_, newest)| *newest).fold(self.watched_from, Timestamp::max)
    }

    pub(crate) fn screen(&mut self, batch: &Batch, trust: Trust, now: Timestamp) -> Screening {
        self.runs.count(batch.len(), now);
        self.memory.earn(batch.readings.len());
        let (mut verdicts, mut suspects) = (Vec::with_capacity(batch.readings.len()), vec![]);
        let maybes = self.filter(batch);
        for (place, (reading, maybe)) in batch.readings.iter().zip(maybes).enumerate() {
            let time = reading.collected_at();
            if time < self.layout.kept_from(reading.device(), now) {
                verdicts.push(Verdict::Expired);
                continue;
            }
            let window = Window { device: reading.device().clone(), bucket: time.floor(self.layout.bucket) };
            let (run_place, run) = self.runs.open(window, time);
            let trust = if reading.always_write { Trust::Nothing } else { trust };
            let unseen = run.ids.insert(reading.id());
            verdicts.push(if unseen || trust == Trust::Nothing { Verdict::New } else { Verdict::DuplicateInRun });
            // A clock that runs ahead must not make every live reading a suspect.
            if unseen && trust == Trust::Memory && (maybe || time <= self.watched_from.min(now)) {
                suspects.push((run_place, place));
            }
        }
        let mut screening = Screening { verdicts, wanted: vec![], suspected: suspects.len() };
        suspects.sort_unstable();
        for of_run in suspects.chunk_by(|a, b| a.0 == b.0) {
            let suspects = Suspects { run: of_run[0].0, readings: of_run.iter().map(|(_, place)| *place).collect() };
            let window = self.runs.at(suspects.run).0;
            match self.memory.cached(window) {
                Some(keys) => self.judge(batch, &suspects, &keys, Verdict::DuplicateInCache, &mut screening.verdicts),
                None => screening.wanted.push((window.clone(), suspects)),
            }
        }
        screening
    }

    /// Settles a wanted window's suspects by what the key table holds for it.
    pub(crate) fn handle_keys(
        &mut self,
        batch: &Batch,
        suspects: &Suspects,
        runs: Vec<KeyRun>,
        verdicts: &mut [Verdict],
    ) {
        let keys = self.memory.load(self.runs.at(suspects.run).0.clone(), runs);
        self.judge(batch, suspects, &keys, Verdict::DuplicateInTable, verdicts);
    }

    /// Notes runs that the key table now holds.
    pub(crate) fn handle_written(&self, runs: &[KeyRun]) {
        runs.iter().for_each(|run| self.memory.extend(run));
    }

    fn judge(&mut self, batch: &Batch, suspects: &Suspects, keys: &KeySet, found: Verdict, verdicts: &mut [Verdict]) {
        let (run, keys) = (self.runs.at(suspects.run).1, keys.read());
        for &place in &suspects.readings {
            let id = batch.readings[place].id();
            if keys.contains(&id) {
                verdicts[place] = found;
                run.ids.remove(&id);
            }
        }
    }

    /// Adds the readings to the filter, and says of each whether it may have been there.
    fn filter(&mut self, batch: &Batch) -> Vec<bool> {
        let mut maybes = Vec::with_capacity(batch.readings.len());
        for turn in batch.readings.chunks(KEYS_A_TURN) {
            let mut filter = self.memory.filter.lock();
            for reading in turn {
                maybes.push(filter.add(reading.id()));
                match self.newest_in.back_mut().filter(|(generation, _)| *generation == filter.generation) {
                    Some((_, newest)) => *newest = reading.collected_at().max(*newest),
                    None => self.newest_in.push_back((filter.generation, reading.collected_at())),
                }
            }
            while let Some((_, forgotten)) =
                self.newest_in.pop_front_if(|(generation, _)| *generation + 1 < filter.generation)
            {
                self.watched_from = self.watched_from.max(forgotten);
            }
        }
        maybes
    }
}
