//! The store's traits over the simulated database. Calls that only the audit's rounds and operators make are not
//! modelled, and fail the run if anything makes them.

use std::{collections::BTreeSet, ops::Range, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use gapless_model::{Batch, DeviceId, Digest, GatewayId, QuarantineId, Reading, Report, Timestamp};
use gapless_store::{
    Audits, Changes, CommandLog, Correction, Corrections, Corrects, Cursor, GatewayState, Gateways, HourRow, Hours,
    KeyRun, Layout, Logged, Mark, Pages, Progress, Quarantine, QuarantineEntry, Reads, Result, Status, Trust, Window,
    Writes,
};
use gapless_wire::{Heartbeat, Loss, Stream};

use super::{
    database::{Client, Database, Extent, Tables},
    kafka::PARTITIONS,
};
use crate::journal::{self, Event};

/// Small, so that the readings of one instant fall on two pages.
const PAGE_ROWS: usize = 7;

fn place_of(topic: &str, partition: i32) -> usize {
    PARTITIONS.iter().position(|name| *name == (topic, partition)).unwrap()
}

fn write_batch(database: &Database, batch: &Batch, extent: Extent) {
    let (mut tables, mut cut_short) = (database.tables.lock(), BTreeSet::new());
    for reading in &batch.readings {
        if cut_short.contains(reading.device()) || !extent.takes_one() {
            cut_short.insert(reading.device());
            continue;
        }
        let key = (reading.device().clone(), reading.collected_at(), reading.id());
        database.model.handle_stored(reading, tables.readings.insert(key, reading.clone()).is_none());
    }
    for item in batch.refused.iter().filter(|_| extent.takes_one()) {
        database.model.handle_quarantined(item);
        tables.quarantine.insert(item.id(), item.clone());
    }
    batch.reports.iter().filter(|_| extent.takes_one()).for_each(|report| write_report(&mut tables, report));
}

fn write_report(tables: &mut Tables, report: &Report) {
    for loss in Heartbeat::decode(&report.heartbeat).unwrap().losses {
        let key = (report.gateway.clone(), loss.epoch, loss.id);
        if tables.losses.get(&key).is_none_or(|known| known.count < loss.count) {
            tables.losses.insert(key, loss);
        }
    }
    if tables.heartbeats.get(&report.gateway).is_none_or(|known| known.received_at <= report.received_at) {
        tables.heartbeats.insert(report.gateway.clone(), report.clone());
    }
}

#[async_trait]
impl Writes for Client {
    fn layout(&self) -> &Layout {
        &self.database.layout
    }

    async fn write(&self, batch: Arc<Batch>, _: &Changes, _: Trust, _: Timestamp) -> Result<()> {
        self.change(move |database, extent| write_batch(database, &batch, extent)).await
    }

    /// Only the audit's rounds read changes, so none are kept.
    async fn write_changes(&self, _: bool, _: Timestamp) -> Result<()> {
        Ok(())
    }

    async fn write_mark(&self, mark: &Mark) -> Result<()> {
        self.database.model.handle_offset("a mark", place_of(&mark.topic, mark.partition), mark.next_offset);
        self.reach().await
    }

    async fn write_keys(&self, runs: Arc<[KeyRun]>, _: Timestamp) -> Result<()> {
        self.change(move |database, extent| {
            for run in runs.iter().filter(|_| extent.takes_one()) {
                database.model.handle_keys(run);
                database.tables.lock().keys.entry(run.window.clone()).or_default().push(run.clone());
            }
        })
        .await
    }

    async fn keys(&self, window: &Window, _: usize) -> Result<Vec<KeyRun>> {
        journal::note(Event::KeysLoaded, window);
        self.read(|database| database.tables.lock().keys.get(window).cloned().unwrap_or_default()).await
    }

    async fn progress(&self, _: &str) -> Result<Vec<Progress>> {
        self.read(|database| database.tables.lock().offsets.values().map(|(_, row)| row.clone()).collect()).await
    }

    async fn write_progress(&self, _: &str, progress: &Progress) -> Result<()> {
        let (place, progress, begun_at) =
            (place_of(&progress.topic, progress.partition), progress.clone(), Timestamp::now());
        self.change(move |database, extent| {
            let offsets = &mut database.tables.lock().offsets;
            if extent.takes_one() && offsets.get(&place).is_none_or(|(at, _)| *at <= begun_at) {
                journal::note(Event::ProgressWritten, (place, progress.next_offset));
                database.model.handle_offset("the store", place, progress.next_offset);
                offsets.insert(place, (begun_at, progress));
            }
        })
        .await
    }
}

#[async_trait]
impl Corrects for Client {
    async fn corrections(&self) -> Result<Corrections> {
        self.reach().await.map(|()| Corrections::default())
    }

    async fn write_correction(&self, _: &Correction) -> Result<()> {
        not_modelled()
    }

    async fn delete(&self, _: &DeviceId, _: Range<Timestamp>) -> Result<()> {
        not_modelled()
    }
}

#[async_trait]
impl Reads for Client {
    fn scan(&self, device: &DeviceId, range: Range<Timestamp>) -> Pages<Reading> {
        let (client, key) = (self.clone(), |time| (device.clone(), time, Digest([0; 16])));
        let keys = key(range.start)..key(range.end);
        let rows = move |database: &Database| -> Vec<_> {
            database.tables.lock().readings.range(keys).map(|(_, row)| row.clone()).collect()
        };
        let paged = |rows: Vec<_>| stream::iter(rows).chunks(PAGE_ROWS).map(Ok);
        stream::once(async move { client.read(rows).await.map(paged) }).try_flatten().boxed()
    }

    async fn devices(&self) -> Result<Vec<DeviceId>> {
        not_modelled()
    }

    async fn span(&self, _: &DeviceId) -> Result<Option<(Timestamp, Timestamp)>> {
        not_modelled()
    }
}

#[async_trait]
impl Gateways for Client {
    async fn gateways(&self) -> Result<Vec<GatewayState>> {
        let state = |Report { gateway, received_at, heartbeat }: &Report| {
            let heartbeat = Heartbeat::decode(heartbeat).unwrap();
            GatewayState { gateway: gateway.clone(), received_at: *received_at, heartbeat, retired_at: None }
        };
        self.read(|database| database.tables.lock().heartbeats.values().map(state).collect()).await
    }

    async fn losses(&self, gateway: &GatewayId) -> Result<Vec<Loss>> {
        let keys = (gateway.clone(), i64::MIN, 0)..=(gateway.clone(), i64::MAX, u64::MAX);
        self.read(|database| database.tables.lock().losses.range(keys).map(|(_, loss)| loss.clone()).collect()).await
    }

    async fn streams(&self, _: &GatewayId) -> Result<Vec<(Stream, Timestamp)>> {
        not_modelled()
    }
}

#[async_trait]
impl CommandLog for Client {
    async fn append_entry(&self, logged: Logged) -> Result<()> {
        self.change(move |database, extent| {
            database.ledgers.lock().entries.extend(extent.takes_one().then_some((logged.stamp, logged)));
        })
        .await
    }

    async fn entries(&self, stamps: Range<Timestamp>, open_after: Timestamp) -> Result<Vec<Logged>> {
        let is_wanted = |logged: &&Logged| stamps.contains(&logged.stamp) && logged.open_until > open_after;
        self.read(|database| database.ledgers.lock().entries.values().filter(is_wanted).cloned().collect()).await
    }

    async fn newest_entries(&self, stamps: Range<Timestamp>, limit: usize) -> Result<Vec<Logged>> {
        Ok(self.entries(stamps, Timestamp::MIN).await?.into_iter().rev().take(limit).collect())
    }

    async fn write_steps(&self, mut rows: Vec<(Timestamp, Vec<u8>)>) -> Result<()> {
        // They come in a hash map's order, which must not decide which of them land.
        rows.sort();
        self.change(move |database, extent| {
            for (command, steps) in rows.into_iter().filter(|_| extent.takes_one()) {
                database.ledgers.lock().steps.entry(command).or_default().push(steps);
            }
        })
        .await
    }

    async fn steps(&self, command: Timestamp) -> Result<Vec<Vec<u8>>> {
        let steps = self.read(|database| database.ledgers.lock().steps.get(&command).cloned()).await?;
        let mut steps = steps.unwrap_or_default();
        fastrand::shuffle(&mut steps);
        Ok(steps)
    }

    async fn claim(&self, command: Timestamp, target: u32, claimant: i64) -> Result<bool> {
        self.change(move |database, extent| {
            if extent.takes_one() {
                database.ledgers.lock().claims.entry((command, target)).or_insert(claimant);
            }
        })
        .await?;
        Ok(self.database.ledgers.lock().claims[&(command, target)] == claimant)
    }

    async fn plain_mode(&self) -> Result<bool> {
        Ok(false)
    }

    async fn set_plain_mode(&self, _: bool) -> Result<()> {
        not_modelled()
    }
}

#[async_trait]
impl Audits for Client {
    async fn journal(&self, name: &str, up_to: Timestamp, limit: i32) -> Result<Vec<String>> {
        let keys = (name.to_owned(), Timestamp::MIN)..=(name.to_owned(), up_to);
        self.read(|database| {
            let journals = &database.ledgers.lock().journals;
            journals.range(keys).rev().take(limit as usize).map(|(_, entry)| entry.clone()).collect()
        })
        .await
    }

    async fn write_journal(&self, name: &str, at: Timestamp, entry: String) -> Result<()> {
        let row = ((name.to_owned(), at), entry);
        self.change(|database, extent| database.ledgers.lock().journals.extend(extent.takes_one().then_some(row))).await
    }

    fn change_delay(&self) -> Duration {
        not_modelled()
    }

    async fn changes(&self, _: &mut Cursor) -> Result<(Changes, bool)> {
        not_modelled()
    }

    async fn consumed(&self) -> Result<Cursor> {
        not_modelled()
    }

    async fn consume(&self, _: &Cursor, _: Timestamp) -> Result<()> {
        not_modelled()
    }

    async fn marks(&self) -> Result<Vec<Mark>> {
        not_modelled()
    }

    async fn hours(&self, _: &DeviceId, _: Hours) -> Result<Vec<HourRow>> {
        not_modelled()
    }

    async fn arrivals(&self) -> Result<Vec<(DeviceId, Vec<u8>)>> {
        not_modelled()
    }

    async fn write_summaries(&self, _: Vec<HourRow>, _: Vec<(DeviceId, Vec<u8>)>) -> Result<()> {
        not_modelled()
    }
}

#[async_trait]
impl Quarantine for Client {
    fn quarantined(&self, _: QuarantineId, _: QuarantineId) -> Pages<QuarantineEntry> {
        not_modelled()
    }

    async fn set_status(&self, _: Vec<QuarantineId>, _: Status) -> Result<()> {
        not_modelled()
    }
}

#[track_caller]
fn not_modelled() -> ! {
    panic!("the simulated store does not model this call")
}
