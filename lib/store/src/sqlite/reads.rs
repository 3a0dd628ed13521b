//! Queries and quarantine on the SQLite store.

use std::ops::Range;

use async_trait::async_trait;
use futures::{StreamExt, stream};
use gapless_model::{DeviceId, Digest, QuarantineId, Reading, TimeSource, Timestamp};
use rusqlite::{Connection, Row, Transaction, params};

use super::{SqliteStore, values};
use crate::{
    Pages, Quarantine, QuarantineEntry, Reads, Result, Status, StoreError,
    quarantine::{QuarantineRow, origin_from},
};

const PAGE_BYTES: usize = 256 << 10;

#[async_trait]
impl Reads for SqliteStore {
    async fn devices(&self) -> Result<Vec<DeviceId>> {
        self.read(|connection| {
            let mut select = connection.prepare("SELECT name FROM devices ORDER BY name")?;
            select.query_and_then([], |row| Ok(row.get::<_, String>(0)?.parse()?))?.collect()
        })
        .await
    }

    async fn span(&self, device: &DeviceId) -> Result<Option<(Timestamp, Timestamp)>> {
        let device = device.clone();
        self.read(move |connection| {
            let mut select = connection.prepare_cached(
                "WITH d AS (SELECT id FROM devices WHERE name = ?)
                 SELECT (SELECT min(collected_at) FROM readings WHERE device = (SELECT id FROM d)),
                        (SELECT max(collected_at) FROM readings WHERE device = (SELECT id FROM d))",
            )?;
            let (first, last): (Option<i64>, Option<i64>) =
                select.query_one([device.as_str()], |row| row.try_into())?;
            Ok(first.map(Timestamp).zip(last.map(Timestamp)))
        })
        .await
    }

    fn scan(&self, device: &DeviceId, range: Range<Timestamp>) -> Pages<Reading> {
        let device = device.clone();
        self.pages((range.start.0, Vec::new()), move |connection, (after_time, after_id)| {
            let mut select = connection.prepare_cached(
                "SELECT * FROM readings WHERE device = (SELECT id FROM devices WHERE name = ?)
                 AND (collected_at, event_id) > (?, ?) AND collected_at < ? ORDER BY collected_at, event_id",
            )?;
            let mut rows = select.query(params![device.as_str(), after_time, after_id, range.end.0])?;
            let (mut page, mut bytes) = (vec![], 0);
            while let Some(row) = rows.next()? {
                let reading = reading(&device, row)?;
                bytes += reading.bytes();
                page.push(reading);
                if bytes >= PAGE_BYTES {
                    return Ok((page, Some((row.get(1)?, row.get(2)?))));
                }
            }
            Ok((page, None))
        })
    }
}

#[async_trait]
impl Quarantine for SqliteStore {
    fn quarantined(&self, first: QuarantineId, last: QuarantineId) -> Pages<QuarantineEntry> {
        self.pages(first.0, move |connection, first| {
            let mut select = connection.prepare_cached(
                "SELECT status, topic, arrived_at, nonce, reason, cause, action, device, gateway, epoch, sequence_no,
                 payload, id FROM quarantine WHERE id BETWEEN ? AND ? ORDER BY id",
            )?;
            let mut rows = select.query((first, last.0))?;
            let (mut page, mut bytes) = (vec![], 0);
            while let Some(row) = rows.next()? {
                if bytes >= PAGE_BYTES {
                    return Ok((page, Some(row.get("id")?)));
                }
                let entry = QuarantineEntry::try_from(QuarantineRow::try_from(row)?)?;
                bytes += entry.item.memory();
                page.push(entry);
            }
            Ok((page, None))
        })
    }

    async fn set_status(&self, ids: Vec<QuarantineId>, status: Status) -> Result<()> {
        self.transact(move |transaction, _| set_status(transaction, ids, status)).await
    }
}

pub(super) fn set_status(
    transaction: &Transaction<'_>,
    ids: impl IntoIterator<Item = QuarantineId>,
    status: Status,
) -> Result<()> {
    for id in ids {
        transaction
            .prepare_cached("UPDATE quarantine SET status = ? WHERE id = ?")?
            .execute((status.as_str(), id.0))?;
    }
    Ok(())
}

impl SqliteStore {
    /// `page` gives the rows from a cursor on, and the next cursor if there may be more.
    fn pages<T: Send + 'static, C: Send + 'static>(
        &self,
        start: C,
        page: impl Fn(&Connection, C) -> Result<(Vec<T>, Option<C>)> + Clone + Send + 'static,
    ) -> Pages<T> {
        let store = self.clone();
        stream::try_unfold(Some(start), move |cursor| {
            let (store, page) = (store.clone(), page.clone());
            async move {
                let Some(cursor) = cursor else { return Ok(None) };
                store.read(move |connection| page(connection, cursor)).await.map(Some)
            }
        })
        .boxed()
    }
}

fn reading(device: &DeviceId, row: &Row<'_>) -> Result<Reading> {
    let text = |column: usize| row.get_ref(column)?.as_str_or_null().map_err(StoreError::damaged);
    let fields = values::read_fields(text(4)?.unwrap_or_default(), text(5)?)?;
    let (collected_at, received_at) = (Timestamp(row.get(1)?), Timestamp(row.get(3)?));
    let mut reading = Reading::with_id(
        Some(Digest(row.get(2)?)),
        device.clone(),
        collected_at,
        fields,
        text(8)?.map(Into::into),
        received_at,
    )?;
    reading.time_source = text(6)?.map_or(Ok(TimeSource::Source), str::parse)?;
    reading.possible_repeat = row.get::<_, Option<bool>>(7)?.unwrap_or(false);
    reading.origin = origin_from((text(9)?, row.get(10)?, row.get(11)?))?;
    Ok(reading)
}
