//! Ingest's side of the SQLite store.

use std::sync::Arc;

use async_trait::async_trait;
use foldhash::HashMap;
use gapless_model::{Batch, DeviceId, Quarantined, Reading, TimeSource, Timestamp};
use rusqlite::{Transaction, params, types::ValueRef};

use super::{SqliteStore, values};
use crate::{Changes, KeyRun, Layout, Mark, Progress, Result, Status, Trust, Window, Writes, seal};

#[async_trait]
impl Writes for SqliteStore {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    async fn write(&self, batch: Arc<Batch>, changes: &Changes, _: Trust, now: Timestamp) -> Result<()> {
        let changes = (!changes.is_empty()).then(|| seal(changes));
        self.transact(move |transaction, device_ids| {
            if let Some(changes) = changes {
                transaction.prepare_cached("INSERT INTO changes (body) VALUES (?)")?.execute([changes])?;
            }
            write_readings(transaction, device_ids, &batch.readings)?;
            for item in batch.refused.iter().chain(&batch.replayed) {
                write_quarantined(transaction, item, now)?;
            }
            super::gateways::write_reports(transaction, &batch.reports)?;
            super::reads::set_status(transaction, batch.replayed.iter().map(Quarantined::id), Status::Replayed)
        })
        .await
    }

    /// They went with their readings.
    async fn write_changes(&self, _: bool, _: Timestamp) -> Result<()> {
        Ok(())
    }

    async fn write_mark(&self, mark: &Mark) -> Result<()> {
        let row = (mark.group.clone(), mark.topic.clone(), mark.partition, mark.next_offset, mark.complete_to.0);
        self.transact(move |transaction, _| {
            transaction.prepare_cached("INSERT OR REPLACE INTO marks VALUES (?, ?, ?, ?, ?)")?.execute(row)?;
            Ok(())
        })
        .await
    }

    async fn write_keys(&self, runs: Arc<[KeyRun]>, _: Timestamp) -> Result<()> {
        self.transact(move |transaction, device_ids| {
            let mut insert = transaction.prepare_cached("INSERT OR IGNORE INTO event_keys VALUES (?, ?, ?, ?, ?)")?;
            for run in runs.iter() {
                let (device, (ids, hash)) = (device_id(transaction, device_ids, &run.window.device)?, run.pack());
                insert.execute(params![device, run.window.bucket.0, hash.0, run.oldest.0, ids])?;
            }
            Ok(())
        })
        .await
    }

    async fn keys(&self, window: &Window, ids_max: usize) -> Result<Vec<KeyRun>> {
        let window = window.clone();
        self.read(move |connection| {
            let mut select = connection.prepare_cached(
                "SELECT oldest, event_ids FROM event_keys
                 WHERE device = (SELECT id FROM devices WHERE name = ?) AND bucket = ?",
            )?;
            let runs = select.query_and_then(params![window.device.as_str(), window.bucket.0], |row| {
                let (oldest, ids): (i64, Vec<u8>) = row.try_into()?;
                Ok(KeyRun::unpack(&window, oldest, &ids))
            })?;
            let mut ids = 0;
            runs.take_while(|run: &Result<KeyRun>| {
                let has_room = ids < ids_max;
                ids += run.as_ref().map_or(0, |run| run.ids.len());
                has_room
            })
            .collect()
        })
        .await
    }

    async fn progress(&self, group: &str) -> Result<Vec<Progress>> {
        let group = group.to_owned();
        self.read(move |connection| {
            let mut select = connection.prepare_cached(
                "SELECT topic, kafka_partition, next_offset, newest_key FROM offsets WHERE consumer_group = ?",
            )?;
            let rows = select.query_and_then([group], |row| {
                let (topic, partition, next_offset, newest_key) = row.try_into()?;
                Ok(Progress { topic, partition, next_offset, newest_key: Timestamp(newest_key) })
            })?;
            rows.collect()
        })
        .await
    }

    async fn write_progress(&self, group: &str, progress: &Progress) -> Result<()> {
        let row =
            (group.to_owned(), progress.topic.clone(), progress.partition, progress.next_offset, progress.newest_key.0);
        self.transact(move |transaction, _| {
            transaction.prepare_cached("INSERT OR REPLACE INTO offsets VALUES (?, ?, ?, ?, ?)")?.execute(row)?;
            Ok(())
        })
        .await
    }
}

pub(super) fn device_id(
    transaction: &Transaction<'_>,
    known: &mut HashMap<DeviceId, i64>,
    device: &DeviceId,
) -> Result<i64> {
    if let Some(id) = known.get(device) {
        return Ok(*id);
    }
    transaction.prepare_cached("INSERT OR IGNORE INTO devices (name) VALUES (?)")?.execute([device.as_str()])?;
    let mut select = transaction.prepare_cached("SELECT id FROM devices WHERE name = ?")?;
    let id = select.query_one([device.as_str()], |row| row.get(0))?;
    known.insert(device.clone(), id);
    Ok(id)
}

fn write_readings(
    transaction: &Transaction<'_>,
    known: &mut HashMap<DeviceId, i64>,
    readings: &[Reading],
) -> Result<()> {
    let with_device = |reading| Ok((device_id(transaction, known, Reading::device(reading))?, reading));
    let mut rows = readings.iter().map(with_device).collect::<Result<Vec<_>>>()?;
    // The transaction shows all of them at once, so they may go in the order that suits the B-tree.
    rows.sort_by_key(|(device, reading)| (*device, reading.collected_at()));
    let mut insert =
        transaction.prepare_cached("INSERT OR IGNORE INTO readings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
    let mut json = Vec::new();
    for (device, reading) in rows {
        json.clear();
        values::write_values(reading, &mut json);
        let origin = reading.origin.as_ref();
        insert.execute((
            device,
            reading.collected_at().0,
            reading.id().0,
            reading.received_at.0,
            ValueRef::Text(&json),
            values::write_quality(reading),
            (reading.time_source != TimeSource::Source).then(|| reading.time_source.as_str()),
            reading.possible_repeat.then_some(true),
            reading.message_id(),
            origin.map(|origin| origin.gateway.as_str()),
            origin.map(|origin| origin.epoch),
            origin.map(|origin| origin.sequence_no),
        ))?;
    }
    Ok(())
}

fn write_quarantined(transaction: &Transaction<'_>, item: &Quarantined, now: Timestamp) -> Result<()> {
    let (device, origin) = item.origin.as_ref().map(|(device, origin)| (device.as_str(), origin)).unzip();
    transaction
        .prepare_cached("INSERT OR IGNORE INTO quarantine VALUES (?, NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?
        .execute((
            item.id().0,
            &item.topic,
            item.arrival.at.0,
            item.arrival.nonce,
            item.refusal.reason.0.as_str(),
            &item.refusal.cause,
            item.action.as_str(),
            device,
            origin.map(|origin| origin.gateway.as_str()),
            origin.map(|origin| origin.epoch),
            origin.map(|origin| origin.sequence_no),
            now.0,
            &item.payload,
        ))?;
    Ok(())
}
