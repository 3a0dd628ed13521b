//! The audit's side of the SQLite store. There is one writer of changes, and a row's id is its number.

use std::time::Duration;

use async_trait::async_trait;
use gapless_model::{DeviceId, Timestamp};

use super::{SqliteStore, writes::device_id};
use crate::{Audits, Changes, Cursor, HourRow, Hours, Mark, Result, audits::JOURNAL_KEPT, unseal};

const WRITER: i64 = 0;
const ENTRIES_A_PAGE: usize = 50_000;

#[async_trait]
impl Audits for SqliteStore {
    fn change_delay(&self) -> Duration {
        Duration::ZERO
    }

    async fn changes(&self, cursor: &mut Cursor) -> Result<(Changes, bool)> {
        let after = cursor.get(&WRITER).copied().unwrap_or(0);
        let (changes, reached, is_all) = self
            .read(move |connection| {
                let mut select = connection.prepare_cached("SELECT id, body FROM changes WHERE id > ? ORDER BY id")?;
                let (mut rows, mut changes, mut reached, mut entries) =
                    (select.query([after])?, Changes::default(), after, 0);
                while entries < ENTRIES_A_PAGE
                    && let Some(row) = rows.next()?
                {
                    let more: Changes = unseal(&row.get::<_, Vec<u8>>(1)?)?;
                    (reached, entries) = (row.get(0)?, entries + more.len());
                    changes.merge(more);
                }
                Ok((changes, reached, entries < ENTRIES_A_PAGE))
            })
            .await?;
        cursor.insert(WRITER, reached);
        Ok((changes, is_all))
    }

    async fn consumed(&self) -> Result<Cursor> {
        let select = "SELECT coalesce((SELECT value FROM settings WHERE name = 'changes_consumed'), 0)";
        self.read(move |connection| Ok([(WRITER, connection.query_one(select, [], |row| row.get(0))?)].into())).await
    }

    async fn consume(&self, cursor: &Cursor, _: Timestamp) -> Result<()> {
        let reached = cursor.get(&WRITER).copied().unwrap_or(0);
        self.transact(move |transaction, _| {
            transaction.execute("INSERT OR REPLACE INTO settings VALUES ('changes_consumed', ?)", [reached])?;
            transaction.execute("DELETE FROM changes WHERE id <= ?", [reached])?;
            Ok(())
        })
        .await
    }

    async fn marks(&self) -> Result<Vec<Mark>> {
        self.read(|connection| {
            let mut select = connection.prepare_cached("SELECT * FROM marks")?;
            let marks = select.query_and_then([], |row| {
                let (group, topic, partition, next_offset, complete_to) = row.try_into()?;
                Ok(Mark { group, topic, partition, next_offset, complete_to: Timestamp(complete_to) })
            })?;
            marks.collect()
        })
        .await
    }

    async fn hours(&self, device: &DeviceId, which: Hours) -> Result<Vec<HourRow>> {
        let (values, order, range, limit) = match which {
            Hours::Whole(range) => ("value_summary FROM hours NATURAL JOIN hour_values", "", range, i32::MAX),
            Hours::First(range, limit) => ("x'' FROM hours", "", range, limit),
            Hours::Last(before, limit) => ("x'' FROM hours", "DESC", Timestamp::MIN..before, limit),
        };
        let select = format!(
            "SELECT hour, timing, {values} WHERE device = (SELECT id FROM devices WHERE name = ?)
             AND hour >= ? AND hour < ? ORDER BY hour {order}"
        );
        let device = device.clone();
        self.read(move |connection| {
            let mut select = connection.prepare_cached(&select)?;
            let rows = select.query_and_then((device.as_str(), range.start.0, range.end.0), |row| {
                let (hour, timing, values) = row.try_into()?;
                Ok(HourRow { device: device.clone(), hour: Timestamp(hour), timing, values })
            })?;
            let mut rows = rows.take(limit as usize).collect::<Result<Vec<_>>>()?;
            rows.sort_by_key(|row| row.hour);
            Ok(rows)
        })
        .await
    }

    async fn arrivals(&self) -> Result<Vec<(DeviceId, Vec<u8>)>> {
        self.read(|connection| {
            let mut select = connection.prepare("SELECT device, body FROM arrivals")?;
            select.query_and_then([], |row| Ok((row.get::<_, String>(0)?.parse()?, row.get(1)?)))?.collect()
        })
        .await
    }

    async fn write_summaries(&self, hours: Vec<HourRow>, arrivals: Vec<(DeviceId, Vec<u8>)>) -> Result<()> {
        self.transact(move |transaction, device_ids| {
            for row in hours {
                let key = (device_id(transaction, device_ids, &row.device)?, row.hour.0);
                if row.is_emptied() {
                    transaction.execute("DELETE FROM hours WHERE device = ? AND hour = ?", key)?;
                    transaction.execute("DELETE FROM hour_values WHERE device = ? AND hour = ?", key)?;
                } else {
                    transaction
                        .prepare_cached("INSERT OR REPLACE INTO hours VALUES (?, ?, ?)")?
                        .execute((key.0, key.1, row.timing))?;
                    transaction
                        .prepare_cached("INSERT OR REPLACE INTO hour_values VALUES (?, ?, ?)")?
                        .execute((key.0, key.1, row.values))?;
                }
            }
            let mut insert = transaction.prepare_cached("INSERT OR REPLACE INTO arrivals VALUES (?, ?)")?;
            arrivals.iter().try_for_each(|(device, body)| insert.execute((device.as_str(), body)).map(drop))?;
            Ok(())
        })
        .await
    }

    async fn journal(&self, name: &str, up_to: Timestamp, limit: i32) -> Result<Vec<String>> {
        let bounds = (name.to_owned(), up_to.0, limit);
        self.read(move |connection| {
            let mut select = connection
                .prepare_cached("SELECT entry FROM journal WHERE name = ? AND at <= ? ORDER BY at DESC LIMIT ?")?;
            select.query_and_then(bounds, |row| Ok(row.get(0)?))?.collect()
        })
        .await
    }

    async fn write_journal(&self, name: &str, at: Timestamp, entry: String) -> Result<()> {
        let name = name.to_owned();
        self.transact(move |transaction, _| {
            transaction.execute("INSERT OR REPLACE INTO journal VALUES (?, ?, ?)", (&name, at.0, entry))?;
            transaction.execute("DELETE FROM journal WHERE name = ? AND at < ?", (&name, at.minus(JOURNAL_KEPT).0))?;
            Ok(())
        })
        .await
    }
}
