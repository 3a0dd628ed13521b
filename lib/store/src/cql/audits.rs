//! The audit's side of the CQL store.

use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use gapless_model::{DeviceId, Timestamp};
use itertools::Itertools;
use scylla::{SerializeRow, value::CqlTimestamp};

use super::{CqlStore, batching::Insert, changes::GATHER, rows::ROW_OVERHEAD_BYTES};
use crate::{Audits, Changes, Cursor, HourRow, Hours, Mark, Result, audits::JOURNAL_KEPT};

#[async_trait]
impl Audits for CqlStore {
    /// Changes gather, and then wait for a worker's next tick.
    fn change_delay(&self) -> Duration {
        GATHER * 2
    }

    async fn changes(&self, cursor: &mut Cursor) -> Result<(Changes, bool)> {
        self.read_changes(cursor).await
    }

    async fn consumed(&self) -> Result<Cursor> {
        self.changes_consumed().await
    }

    async fn consume(&self, cursor: &Cursor, now: Timestamp) -> Result<()> {
        self.consume_changes(cursor, now).await
    }

    async fn marks(&self) -> Result<Vec<Mark>> {
        let select = "SELECT consumer_group, topic, kafka_partition, next_offset, complete_to_ns FROM $.marks";
        let mark = |(group, topic, partition, next_offset, to)| Mark {
            group,
            topic,
            partition,
            next_offset,
            complete_to: Timestamp(to),
        };
        self.cql.select(select, ()).map_ok(mark).try_collect().await
    }

    async fn hours(&self, device: &DeviceId, which: Hours) -> Result<Vec<HourRow>> {
        // Rounded up, which changes no comparison with the start of an hour.
        let bound = |time: Timestamp| CqlTimestamp(Timestamp(time.0.saturating_add(999_999)).millis());
        let key = |from, to, limit: i32| (device.to_string(), bound(from), bound(to), limit);
        let timings =
            |select, key| self.cql.select(select, key).map_ok(|(hour, timing)| (hour, timing, vec![])).boxed();
        let rows = match which {
            Hours::Whole(range) => self.cql.select(
                "SELECT hour, timing, value_summary FROM $.hours WHERE device = ? AND hour >= ? AND hour < ? LIMIT ?",
                key(range.start, range.end, i32::MAX),
            ),
            Hours::First(range, limit) => timings(
                "SELECT hour, timing FROM $.hours WHERE device = ? AND hour >= ? AND hour < ? LIMIT ?",
                key(range.start, range.end, limit),
            ),
            Hours::Last(before, limit) => timings(
                "SELECT hour, timing FROM $.hours WHERE device = ? AND hour >= ? AND hour < ? ORDER BY hour DESC LIMIT ?",
                key(Timestamp::MIN, before, limit),
            ),
        };
        let row = |(hour, timing, values): (CqlTimestamp, _, _)| HourRow {
            device: device.clone(),
            hour: Timestamp::from_millis(hour.0),
            timing,
            values,
        };
        let mut rows: Vec<_> = rows.map_ok(row).try_collect().await?;
        rows.sort_by_key(|row| row.hour);
        Ok(rows)
    }

    async fn arrivals(&self) -> Result<Vec<(DeviceId, Vec<u8>)>> {
        let rows = self.cql.select("SELECT device, body FROM $.arrivals", ());
        rows.and_then(async |(device, body): (String, _)| Ok((device.parse()?, body))).try_collect().await
    }

    async fn write_summaries(&self, hours: Vec<HourRow>, arrivals: Vec<(DeviceId, Vec<u8>)>) -> Result<()> {
        let (emptied, hours): (Vec<_>, Vec<_>) = hours.iter().partition(|row| row.is_emptied());
        for row in emptied {
            let key = (row.device.as_str(), CqlTimestamp(row.hour.millis()));
            self.cql.execute("DELETE FROM $.hours WHERE device = ? AND hour = ?", key).await?;
        }
        let hours = hours.into_iter().map(|HourRow { device, hour, timing, values }| SummaryRow {
            device: device.as_str(),
            hour: CqlTimestamp(hour.millis()),
            timing,
            values,
        });
        self.cql.insert(&hours.collect_vec()).await?;
        let arrivals = arrivals.iter().map(|(device, body)| ArrivalsRow { device: device.as_str(), body });
        self.cql.insert(&arrivals.collect_vec()).await
    }

    async fn journal(&self, name: &str, up_to: Timestamp, limit: i32) -> Result<Vec<String>> {
        let select = "SELECT entry FROM $.journal WHERE name = ? AND at_ns <= ? LIMIT ?";
        self.cql.select(select, (name.to_owned(), up_to.0, limit)).map_ok(|(entry,)| entry).try_collect().await
    }

    async fn write_journal(&self, name: &str, at: Timestamp, entry: String) -> Result<()> {
        let insert = "INSERT INTO $.journal (name, at_ns, entry) VALUES (?, ?, ?) USING TTL ?";
        self.cql.execute(insert, (name, at.0, entry, JOURNAL_KEPT.as_secs() as i32)).await
    }
}

#[derive(SerializeRow)]
#[scylla(flavor = "enforce_order", skip_name_checks)]
struct SummaryRow<'a> {
    device: &'a str,
    hour: CqlTimestamp,
    timing: &'a [u8],
    values: &'a [u8],
}

impl Insert for SummaryRow<'_> {
    const TABLE: &'static str = "hours";

    fn partition(&self) -> (&str, i64) {
        (self.device, 0)
    }

    fn bytes(&self) -> usize {
        self.device.len() + self.timing.len() + self.values.len() + ROW_OVERHEAD_BYTES
    }

    fn statement(&self) -> String {
        "INSERT INTO $.hours (device, hour, timing, value_summary) VALUES (?, ?, ?, ?)".into()
    }
}

#[derive(SerializeRow)]
#[scylla(flavor = "enforce_order", skip_name_checks)]
struct ArrivalsRow<'a> {
    device: &'a str,
    body: &'a [u8],
}

impl Insert for ArrivalsRow<'_> {
    const TABLE: &'static str = "arrivals";

    fn partition(&self) -> (&str, i64) {
        (self.device, 0)
    }

    fn bytes(&self) -> usize {
        self.device.len() + self.body.len() + ROW_OVERHEAD_BYTES
    }

    fn statement(&self) -> String {
        "INSERT INTO $.arrivals (device, body) VALUES (?, ?)".into()
    }
}
