//! Queries and quarantine on the CQL store.

use std::ops::Range;

use async_trait::async_trait;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use gapless_model::{DeviceId, QuarantineId, Reading, Timestamp};
use scylla::{deserialize::row::ColumnIterator, value::CqlTimestamp};

use super::{
    CqlStore, each_row,
    rows::{self, SELECT_READINGS, join_time, split_time},
    writes::{DAY, SLOT},
};
use crate::{Pages, Quarantine, QuarantineEntry, Reads, Result, Status, StoreError, quarantine::QuarantineRow};

const READINGS_A_PAGE: i32 = 1000;
/// An item may be a megabyte.
const ITEMS_A_PAGE: i32 = 100;
/// A slow device has only a few rows in each bucket, so the next ones are asked for ahead of time.
const BUCKETS_AHEAD: usize = 16;

#[async_trait]
impl Reads for CqlStore {
    async fn devices(&self) -> Result<Vec<DeviceId>> {
        let names = self.cql.select("SELECT DISTINCT device FROM $.buckets", ());
        let mut devices: Vec<DeviceId> =
            names.and_then(async |(name,): (String,)| Ok(name.parse()?)).try_collect().await?;
        devices.sort_unstable();
        Ok(devices)
    }

    async fn span(&self, device: &DeviceId) -> Result<Option<(Timestamp, Timestamp)>> {
        let first = self.end(
            device,
            "SELECT bucket FROM $.buckets WHERE device = ?",
            "SELECT collected_at, nanos FROM $.readings WHERE device = ? AND bucket = ? LIMIT 1",
        );
        let last = self.end(
            device,
            "SELECT bucket FROM $.buckets WHERE device = ? ORDER BY bucket DESC",
            "SELECT collected_at, nanos FROM $.readings WHERE device = ? AND bucket = ? ORDER BY collected_at DESC LIMIT 1",
        );
        let (first, last) = tokio::try_join!(first, last)?;
        Ok(first.zip(last))
    }

    fn scan(&self, device: &DeviceId, range: Range<Timestamp>) -> Pages<Reading> {
        let (cql, buckets, device) = (self.cql.clone(), self.buckets(device, &range), device.clone());
        let (from, to) = (split_time(range.start), split_time(range.end));
        let started = buckets.map_ok(move |(bucket,): (CqlTimestamp,)| {
            let (bounds, device) = ((device.to_string(), bucket, from.0, from.1, to.0, to.1), device.clone());
            let mut pages = cql.pages(SELECT_READINGS, bounds, READINGS_A_PAGE, move |page| {
                each_row(page, |row| rows::reading(&device, row))
            });
            async move { Ok(stream::iter(pages.next().await).chain(pages)) }
        });
        started.try_buffered(BUCKETS_AHEAD).try_flatten().boxed()
    }
}

impl CqlStore {
    /// The buckets that may hold a device's readings in a range.
    pub(super) fn buckets(
        &self,
        device: &DeviceId,
        range: &Range<Timestamp>,
    ) -> stream::BoxStream<'static, Result<(CqlTimestamp,)>> {
        let (first, last) = (CqlTimestamp(range.start.floor(self.layout.bucket).millis()), split_time(range.end).0);
        self.cql.select(
            "SELECT bucket FROM $.buckets WHERE device = ? AND bucket >= ? AND bucket <= ?",
            (device.to_string(), first, last),
        )
    }

    /// The time of the first row in the first bucket that has one. The index can list a bucket whose rows have expired.
    async fn end(&self, device: &DeviceId, buckets: &'static str, row: &'static str) -> Result<Option<Timestamp>> {
        let mut buckets =
            self.cql.pages(buckets, (device.to_string(),), 8, |page| each_row(page, |(bucket,)| Ok(bucket)));
        while let Some(page) = buckets.try_next().await? {
            for bucket in page {
                let key: (_, CqlTimestamp) = (device.to_string(), bucket);
                if let Some((millis, nanos)) = self.cql.select(row, key).try_next().await? {
                    return Ok(Some(join_time(millis, nanos)));
                }
            }
        }
        Ok(None)
    }

    async fn quarantine_slots(self, from: Timestamp, to: Timestamp) -> Result<Vec<i64>> {
        let within = |width| from.floor(width).millis()..=to.millis();
        let days = self.cql.select::<(CqlTimestamp,)>("SELECT DISTINCT day FROM $.quarantine_slots", ());
        let mut slots = vec![];
        for (day,) in days.try_collect::<Vec<_>>().await? {
            if within(DAY).contains(&day.0) {
                let listed = self.cql.select("SELECT slot FROM $.quarantine_slots WHERE day = ?", (day,));
                slots.extend(listed.map_ok(|(slot,): (CqlTimestamp,)| slot.0).try_collect::<Vec<_>>().await?);
            }
        }
        slots.retain(|slot| within(SLOT).contains(slot));
        slots.sort_unstable();
        Ok(slots)
    }
}

#[async_trait]
impl Quarantine for CqlStore {
    fn quarantined(&self, first: QuarantineId, last: QuarantineId) -> Pages<QuarantineEntry> {
        let select = "SELECT status, topic, arrived_ns, nonce, reason, cause, action, device, gateway, epoch, \
                      sequence_no, payload FROM $.quarantine WHERE slot = ? AND id >= ? AND id <= ?";
        let cql = self.cql.clone();
        let items_in = move |slot| {
            cql.pages(select, (CqlTimestamp(slot), first.0, last.0), ITEMS_A_PAGE, |page| {
                // An item's status outlives it, so that a replay from Kafka revives nothing, and is then all of its row.
                let is_there = each_row(page, |mut columns: ColumnIterator<'_, '_>| {
                    Ok(matches!(columns.nth(1), Some(Ok(topic)) if topic.slice.is_some()))
                })?;
                let rows = page.rows::<QuarantineRow>().map_err(StoreError::damaged)?.zip(is_there);
                rows.filter(|(_, is_there)| *is_there)
                    .map(|(row, _)| row.map_err(StoreError::damaged)?.try_into())
                    .collect()
            })
        };
        let slots = self.clone().quarantine_slots(first.arrived_at(), last.arrived_at());
        slots.map_ok(|slots| stream::iter(slots).flat_map(items_in)).try_flatten_stream().boxed()
    }

    async fn set_status(&self, ids: Vec<QuarantineId>, status: Status) -> Result<()> {
        let updates = stream::iter(ids).map(Ok::<_, StoreError>);
        let update = |id: QuarantineId| {
            let row = (status.as_str(), CqlTimestamp(id.arrived_at().floor(SLOT).millis()), id.0);
            self.cql.execute("UPDATE $.quarantine SET status = ? WHERE slot = ? AND id = ?", row)
        };
        updates.try_for_each_concurrent(super::REQUESTS_MAX, update).await
    }
}
