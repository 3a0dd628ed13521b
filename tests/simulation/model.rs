//! A plain record of where each sample has been, kept by the world and not by the product.
//! It checks each acknowledgement and each write as it happens, so that a wrong one is caught even if no crash follows.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use gapless_commands::{CommandId, JobId};
use gapless_model::{Batch, DeviceId, EventId, Quarantined, Reading, Timestamp};
use gapless_store::KeyRun;
use gapless_wire::Counts;
use parking_lot::{Mutex, MutexGuard};

use crate::{
    faults::Fault,
    journal::{self, Event, check},
    plant::{GATEWAYS, METER_SOURCE, Sample, index_in, index_of},
    world::kafka::PARTITIONS,
};

/// A sample's index and, unless it was refused, its reading's id.
type Record = (usize, Option<EventId>);

pub(crate) struct Fate {
    pub(crate) sample: Sample,
    is_logged: bool,
    /// The gateway from which Kafka first had it.
    first_from: Option<DeviceId>,
    /// The store has had it, as a reading or in quarantine, though it may have lost it since.
    was_stored: bool,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) fates: Vec<Fate>,
    /// Each source's samples, in order.
    pub(crate) feeds: [Vec<usize>; METER_SOURCE + 1],
    /// The storm's commands that the console said it had taken.
    pub(crate) confirmed_commands: BTreeSet<CommandId>,
    /// Every command that a device was given.
    pub(crate) runs: Vec<(Timestamp, JobId)>,
    /// Each partition's records. A heartbeat is none.
    logs: [Vec<Option<Record>>; PARTITIONS.len()],
    logged: BTreeSet<EventId>,
    stored: BTreeSet<EventId>,
    /// Each device's readings that have yet to be stored, in Kafka's order.
    unstored: BTreeMap<DeviceId, VecDeque<EventId>>,
    last_of_meter: Option<usize>,
}

#[derive(Default)]
pub(crate) struct Model(Mutex<State>);

impl Model {
    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    pub(crate) fn add(&self, sample: Sample) {
        let State { fates, feeds, .. } = &mut *self.state();
        sample.sources.iter().for_each(|source| feeds[*source].push(fates.len()));
        fates.push(Fate { sample, is_logged: false, first_from: None, was_stored: false });
    }

    /// Up to so many of a source's samples, from a position on, with their indexes.
    pub(crate) fn feed(&self, source: usize, position: usize, most: usize) -> Vec<(usize, Sample)> {
        let state = self.state();
        let indexes = state.feeds[source].iter().skip(position).take(most);
        indexes.map(|index| (*index, state.fates[*index].sample.clone())).collect()
    }

    pub(crate) fn handle_logged(&self, place: usize, record: &Batch) {
        let (state, reading) = (&mut *self.state(), record.readings.first());
        let index = reading.map(index_of).or_else(|| record.refused.first().map(index_in));
        state.logs[place].push(index.map(|index| (index, reading.map(Reading::id))));
        let Some(index) = index else { return };
        let fate = &mut state.fates[index];
        let is_first = !std::mem::replace(&mut fate.is_logged, true);
        journal::note(if is_first { Event::Logged } else { Event::LoggedAgain }, (index, place));
        let Some(reading) = reading else { return };
        if state.logged.insert(reading.id()) {
            state.unstored.entry(reading.device().clone()).or_default().push_back(reading.id());
        }
        match &reading.origin {
            Some(origin) if *fate.first_from.get_or_insert(origin.gateway.clone()) != origin.gateway => {
                journal::note(Event::RelayedByBoth, index);
            }
            None if is_first => {
                let later = state.last_of_meter.replace(index).filter(|last| *last > index);
                check!(NoDisorder, later.is_none(), "the meter's sample {index} reached Kafka after {later:?}");
            }
            _ => {}
        }
    }

    pub(crate) fn handle_puback(&self, index: usize) {
        check!(NoLoss, self.state().fates[index].is_logged, "PUBACK came for sample {index}, which Kafka lacks");
    }

    pub(crate) fn handle_stored(&self, reading: &Reading, is_new_row: bool) {
        let (state, index) = (&mut *self.state(), index_of(reading));
        state.fates[index].was_stored = true;
        let event = match (state.stored.insert(reading.id()), is_new_row) {
            (true, _) => Event::Stored,
            (false, false) => Event::StoredAgain,
            (false, true) if reading.always_write => Event::HealedByReconciliation,
            (false, true) => Event::HealedByReplay,
        };
        journal::note(event, (index, reading.id()));
        if event == Event::Stored {
            let next = state.unstored.get_mut(reading.device()).and_then(VecDeque::pop_front);
            let device = reading.device();
            check!(
                NoDisorder,
                next == Some(reading.id()),
                "sample {index} was stored before one ahead of it of {device}"
            );
        }
    }

    pub(crate) fn handle_quarantined(&self, item: &Quarantined) {
        journal::note(Event::Quarantined, index_in(item));
        self.state().fates[index_in(item)].was_stored = true;
    }

    pub(crate) fn handle_row_lost(&self, row: &Reading) {
        journal::note(Event::RowLost, index_of(row));
    }

    pub(crate) fn handle_keys(&self, run: &KeyRun) {
        journal::note(Event::KeysWritten, (&run.window, run.ids.len()));
        let (state, device) = (self.state(), &run.window.device);
        check!(NoLoss, run.ids.iter().all(|id| state.stored.contains(id)), "a key of {device} came before its reading");
    }

    /// Something has recorded that the store has all of a partition before this offset.
    pub(crate) fn handle_offset(&self, recorder: &str, place: usize, offset: i64) {
        let state = self.state();
        for (index, id) in state.logs[place][..offset as usize].iter().flatten() {
            let is_stored = id.map_or(state.fates[*index].was_stored, |id| state.stored.contains(&id));
            check!(
                NoLoss,
                is_stored,
                "{recorder} has offset {offset} of partition {place}, past unstored sample {index}"
            );
        }
    }

    /// A gateway that has collected its feed up to `position` counts so.
    pub(crate) fn handle_counts(&self, gateway: usize, position: usize, counts: Counts) {
        let (state, name) = (self.state(), GATEWAYS[gateway]);
        let fates = state.feeds[gateway][..position].iter().map(|index| &state.fates[*index]);
        let stored =
            |refused| fates.clone().filter(|f| f.was_stored && f.sample.is_refused() == refused).count() as u64;
        let (Counts { acknowledged, dead, .. }, rows, items) = (counts, stored(false), stored(true));
        check!(NoLoss, acknowledged <= rows, "{name} holds {acknowledged} as ACKED, and the store has had {rows}");
        check!(NoLoss, dead <= items, "{name} holds {dead} as DEAD, and quarantine has had {items}");
        // A full disk may have no room to record an eviction until it is done. A crash just then makes it look like damage.
        let may_be_unrecorded = journal::has_struck(Fault::DiskFull)
            && [Fault::PowerCut, Fault::GatewayKilled].into_iter().any(journal::has_struck);
        check!(
            NoLoss,
            counts.lost == 0 || may_be_unrecorded,
            "{name} has lost records from a disk that kept all that was synced: {counts:?}"
        );
        let adds_up = counts.balance() && counts.collected == position as u64;
        check!(NoSilence, adds_up, "{name} has collected {position}, and says {counts:?}");
    }

    pub(crate) fn handle_run(&self, job: JobId) {
        let (runs, id) = (&mut self.state().runs, job.0);
        check!(CommandAtMostOnce, runs.iter().all(|(_, ran)| *ran != job), "command {id} ran twice at one device");
        runs.push((Timestamp::now(), job));
    }
}
