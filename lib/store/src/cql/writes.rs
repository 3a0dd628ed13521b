//! Ingest's side of the CQL store.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::TryStreamExt;
use gapless_model::{Batch, DeviceId, Quarantined, Timestamp};
use itertools::Itertools;
use scylla::{
    SerializeRow,
    value::{CqlTimestamp, MaybeUnset},
};

use super::{
    CqlStore,
    batching::Insert,
    each_row,
    rows::{ROW_OVERHEAD_BYTES, ReadingRow},
};
use crate::{Changes, KeyRun, Layout, Mark, Progress, Quarantine, Result, Status, Trust, Window, Writes};

/// The time that one partition of quarantine spans, so that a flood of 20,000 a second stays within 100,000 rows.
pub(super) const SLOT: Duration = Duration::from_secs(5);
pub(super) const DAY: Duration = Duration::from_secs(24 * 3600);
/// A run may be 64 KiB.
const RUNS_A_PAGE: i32 = 200;
/// When this many windows are remembered, all are forgotten, and their index rows are written once more.
const INDEXED_MAX: usize = 900_000;

#[async_trait]
impl Writes for CqlStore {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    async fn write(&self, batch: Arc<Batch>, changes: &Changes, trust: Trust, now: Timestamp) -> Result<()> {
        let row = |reading| {
            let time = gapless_model::Reading::collected_at(reading);
            ReadingRow::new(reading, time.floor(self.layout.bucket), self.ttl(reading.device(), time, now))
        };
        let rows: Vec<_> = batch.readings.iter().map(row).collect();
        tokio::try_join!(self.cql.insert(&rows), self.index(&rows, trust, now), self.quarantine(&batch, now))?;
        self.write_reports(&batch.reports, now).await?;
        self.changes.gathered.lock().merge(changes.clone());
        Ok(())
    }

    async fn write_changes(&self, at_once: bool, now: Timestamp) -> Result<()> {
        self.flush_changes(at_once, now).await
    }

    async fn write_mark(&self, mark: &Mark) -> Result<()> {
        let insert = "INSERT INTO $.marks (consumer_group, topic, kafka_partition, next_offset, complete_to_ns) \
                      VALUES (?, ?, ?, ?, ?)";
        self.cql.execute(insert, (&mark.group, &mark.topic, mark.partition, mark.next_offset, mark.complete_to.0)).await
    }

    async fn write_keys(&self, runs: Arc<[KeyRun]>, now: Timestamp) -> Result<()> {
        let rows = runs.iter().map(|run| {
            let (event_ids, hash) = run.pack();
            KeyRow {
                device: run.window.device.as_str(),
                bucket: CqlTimestamp(run.window.bucket.millis()),
                run: hash.0,
                oldest_ns: run.oldest.0,
                event_ids,
                ttl: self.ttl(&run.window.device, run.oldest, now),
            }
        });
        self.cql.insert(&rows.collect_vec()).await
    }

    async fn keys(&self, window: &Window, ids_max: usize) -> Result<Vec<KeyRun>> {
        let select = "SELECT oldest_ns, event_ids FROM $.event_keys WHERE device = ? AND bucket = ?";
        let (key, window) = ((window.device.to_string(), CqlTimestamp(window.bucket.millis())), window.clone());
        let mut pages = self.cql.pages(select, key, RUNS_A_PAGE, move |page| {
            each_row(page, |(oldest, ids): (i64, &[u8])| Ok(KeyRun::unpack(&window, oldest, ids)))
        });
        let (mut runs, mut ids) = (vec![], 0);
        while ids < ids_max
            && let Some(page) = pages.try_next().await?
        {
            ids += page.iter().map(|run| run.ids.len()).sum::<usize>();
            runs.extend(page);
        }
        Ok(runs)
    }

    async fn progress(&self, group: &str) -> Result<Vec<Progress>> {
        let select =
            "SELECT topic, kafka_partition, next_offset, newest_key_ns FROM $.offsets WHERE consumer_group = ?";
        let progress = |(topic, partition, next_offset, newest)| Progress {
            topic,
            partition,
            next_offset,
            newest_key: Timestamp(newest),
        };
        self.cql.select(select, (group.to_owned(),)).map_ok(progress).try_collect().await
    }

    async fn write_progress(&self, group: &str, progress: &Progress) -> Result<()> {
        let insert = "INSERT INTO $.offsets (consumer_group, topic, kafka_partition, next_offset, newest_key_ns) \
                      VALUES (?, ?, ?, ?, ?)";
        let row = (group, &progress.topic, progress.partition, progress.next_offset, progress.newest_key.0);
        self.cql.execute(insert, row).await?;
        metrics::counter!("gapless_store_rows_written_total", "table" => "offsets").increment(1);
        Ok(())
    }
}

/// The seconds until something of this time expires; zero means never.
pub(super) fn ttl(retention: Option<Duration>, time: Timestamp, now: Timestamp) -> i32 {
    retention.map_or(0, |retention| time.plus(retention).since(now).as_secs() as i32 + 1)
}

impl CqlStore {
    fn ttl(&self, device: &DeviceId, time: Timestamp, now: Timestamp) -> i32 {
        ttl(self.layout.retention(device), time, now)
    }

    async fn index(&self, rows: &[ReadingRow<'_>], trust: Trust, now: Timestamp) -> Result<()> {
        let mut windows: Vec<Window> = {
            let indexed = self.indexed.lock();
            let windows = rows.iter().map(|row| Window { device: row.reading.device().clone(), bucket: row.bucket });
            windows.filter(|window| trust == Trust::Nothing || !indexed.contains(window)).collect()
        };
        windows.sort_unstable();
        windows.dedup();
        let rows = windows.iter().map(|window| BucketRow {
            device: window.device.as_str(),
            bucket: CqlTimestamp(window.bucket.millis()),
            // Its device may move to a group that is kept longer while the bucket is still being filled.
            ttl: ttl(self.layout.longest_retention(), window.bucket.plus(self.layout.bucket), now),
        });
        self.cql.insert(&rows.collect_vec()).await?;
        let mut indexed = self.indexed.lock();
        if indexed.len() + windows.len() > INDEXED_MAX {
            indexed.clear();
        }
        indexed.extend(windows);
        Ok(())
    }

    async fn quarantine(&self, batch: &Batch, now: Timestamp) -> Result<()> {
        let ttl = ttl(self.layout.quarantine_retention, now, now);
        let items = batch.refused.iter().chain(&batch.replayed);
        let slots = items.clone().map(|item| item.arrival.at.floor(SLOT)).unique().collect_vec();
        for slot in slots {
            let key = (CqlTimestamp(slot.floor(DAY).millis()), CqlTimestamp(slot.millis()), ttl);
            self.cql.execute("INSERT INTO $.quarantine_slots (day, slot) VALUES (?, ?) USING TTL ?", key).await?;
        }
        self.cql.insert(&items.map(|item| QuarantineRow::new(item, ttl)).collect_vec()).await?;
        self.set_status(batch.replayed.iter().map(Quarantined::id).collect(), Status::Replayed).await
    }
}

fn unset_if_none<T>(value: Option<T>) -> MaybeUnset<T> {
    value.map_or(MaybeUnset::Unset, MaybeUnset::Set)
}

#[derive(SerializeRow)]
#[scylla(flavor = "enforce_order", skip_name_checks)]
struct BucketRow<'a> {
    device: &'a str,
    bucket: CqlTimestamp,
    ttl: i32,
}

impl Insert for BucketRow<'_> {
    const TABLE: &'static str = "buckets";

    fn partition(&self) -> (&str, i64) {
        (self.device, 0)
    }

    fn bytes(&self) -> usize {
        self.device.len() + ROW_OVERHEAD_BYTES
    }

    fn statement(&self) -> String {
        "INSERT INTO $.buckets (device, bucket) VALUES (?, ?) USING TTL ?".into()
    }
}

#[derive(SerializeRow)]
#[scylla(flavor = "enforce_order", skip_name_checks)]
struct KeyRow<'a> {
    device: &'a str,
    bucket: CqlTimestamp,
    run: [u8; 16],
    oldest_ns: i64,
    event_ids: Vec<u8>,

    ttl: i32,
}

impl Insert for KeyRow<'_> {
    const TABLE: &'static str = "event_keys";

    fn partition(&self) -> (&str, i64) {
        (self.device, self.bucket.0)
    }

    fn bytes(&self) -> usize {
        self.device.len() + self.event_ids.len() + ROW_OVERHEAD_BYTES
    }

    fn statement(&self) -> String {
        "INSERT INTO $.event_keys (device, bucket, run, oldest_ns, event_ids) VALUES (?, ?, ?, ?, ?) USING TTL ?".into()
    }
}

#[derive(SerializeRow)]
#[scylla(flavor = "enforce_order", skip_name_checks)]
struct QuarantineRow<'a> {
    slot: CqlTimestamp,
    id: [u8; 16],
    topic: &'a str,
    arrived_ns: i64,
    nonce: i64,
    reason: &'a str,
    cause: &'a str,
    action: &'a str,
    device: MaybeUnset<&'a str>,
    gateway: MaybeUnset<&'a str>,
    epoch: MaybeUnset<i64>,
    sequence_no: MaybeUnset<i64>,
    payload: &'a [u8],
    ttl: i32,
}

impl<'a> QuarantineRow<'a> {
    fn new(item: &'a Quarantined, ttl: i32) -> Self {
        let (device, origin) = item.origin.as_ref().map(|(device, origin)| (device.as_str(), origin)).unzip();
        Self {
            slot: CqlTimestamp(item.arrival.at.floor(SLOT).millis()),
            id: item.id().0,
            topic: &item.topic,
            arrived_ns: item.arrival.at.0,
            nonce: item.arrival.nonce,
            reason: &item.refusal.reason.0,
            cause: &item.refusal.cause,
            action: item.action.as_str(),
            device: unset_if_none(device),
            gateway: unset_if_none(origin.map(|origin| origin.gateway.as_str())),
            epoch: unset_if_none(origin.map(|origin| origin.epoch)),
            sequence_no: unset_if_none(origin.map(|origin| origin.sequence_no)),
            payload: &item.payload,
            ttl,
        }
    }
}

impl Insert for QuarantineRow<'_> {
    const TABLE: &'static str = "quarantine";

    fn partition(&self) -> (&str, i64) {
        ("", self.slot.0)
    }

    fn bytes(&self) -> usize {
        self.topic.len() + self.cause.len() + self.payload.len() + 2 * ROW_OVERHEAD_BYTES
    }

    fn statement(&self) -> String {
        "INSERT INTO $.quarantine (slot, id, topic, arrived_ns, nonce, reason, cause, action, device, gateway, \
         epoch, sequence_no, payload) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) USING TTL ?"
            .into()
    }
}
