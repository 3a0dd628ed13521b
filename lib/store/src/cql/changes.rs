//! The log of changes in the CQL store. Each process numbers its own rows, so no clock decides what a reader has seen.
//! - A row is written before `change_logs` names it, and is never written with other contents.
//! - A row that is missing, as after a restore, is passed over: Kafka or the gateways bring its readings again.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use futures::TryStreamExt;
use gapless_model::Timestamp;
use itertools::Itertools;
use parking_lot::Mutex;

use super::{CqlStore, writes::ttl};
use crate::{Changes, Cursor, Result, seal, unseal};

/// Changes gather for this long, so that they cost one row for many batches.
pub(super) const GATHER: Duration = Duration::from_millis(500);
const ENTRIES_A_ROW: usize = 4000;
const ROWS_A_PARTITION: i64 = 256;
const ROWS_A_PAGE: i64 = 16;
/// A writer that has been quiet this long takes a new number, so that a reader may forget the old one a while later.
const RETIRE_AFTER: Duration = Duration::from_secs(3600);
const FORGET_AFTER: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
pub(super) struct ChangeLog {
    pub(super) gathered: Mutex<Changes>,
    /// Held while writing, so that nobody takes another's unfinished write for done.
    writing: tokio::sync::Mutex<Writing>,
}

#[derive(Default)]
struct Writing {
    writer: i64,
    newest: i64,
    unwritten: VecDeque<Vec<u8>>,
    written_at: Option<Instant>,
}

/// Writer, newest, consumed, and when the newest was written.
type LogRow = (i64, Option<i64>, Option<i64>, Option<i64>);

impl CqlStore {
    pub(super) async fn flush_changes(&self, at_once: bool, now: Timestamp) -> Result<()> {
        let writing =
            if at_once { Some(self.changes.writing.lock().await) } else { self.changes.writing.try_lock().ok() };
        let Some(mut log) = writing else { return Ok(()) };
        let quiet_for = log.written_at.map_or(Duration::MAX, |at| at.elapsed());
        if !at_once && quiet_for < GATHER {
            return Ok(());
        }
        let mut gathered = std::mem::take(&mut *self.changes.gathered.lock());
        if quiet_for >= RETIRE_AFTER && log.unwritten.is_empty() {
            (log.writer, log.newest) = (fastrand::i64(..), 0);
        }
        while !gathered.is_empty() {
            log.unwritten.push_back(seal(&gathered.split_off(ENTRIES_A_ROW)));
        }
        while let Some(body) = log.unwritten.front() {
            let (writer, number, ttl) = (log.writer, log.newest + 1, ttl(self.layout.longest_retention(), now, now));
            let insert = "INSERT INTO $.changes (writer, part, number, body) VALUES (?, ?, ?, ?) USING TTL ?";
            self.cql.execute(insert, (writer, number / ROWS_A_PARTITION, number, body, ttl)).await?;
            let update = "UPDATE $.change_logs USING TIMESTAMP ? SET newest = ?, written_ns = ? WHERE writer = ?";
            self.cql.execute(update, (number, number, now.0, writer)).await?;
            (log.newest, log.written_at) = (number, Some(Instant::now()));
            log.unwritten.pop_front();
            metrics::counter!("gapless_store_rows_written_total", "table" => "changes").increment(2);
        }
        Ok(())
    }

    async fn logs(&self) -> Result<Vec<LogRow>> {
        self.cql
            .select::<LogRow>("SELECT writer, newest, consumed, written_ns FROM $.change_logs", ())
            .try_collect()
            .await
    }

    pub(super) async fn read_changes(&self, cursor: &mut Cursor) -> Result<(Changes, bool)> {
        let (mut changes, mut moved, mut is_all) = (Changes::default(), Cursor::new(), true);
        for (writer, newest, consumed, _) in self.logs().await? {
            let mut reached = cursor.get(&writer).copied().max(consumed).unwrap_or(0);
            let (first, part) = (reached + 1, (reached + 1) / ROWS_A_PARTITION);
            let last = newest.unwrap_or(0).min(reached + ROWS_A_PAGE).min((part + 1) * ROWS_A_PARTITION - 1);
            if first <= last && changes.len() < ENTRIES_A_ROW * ROWS_A_PAGE as usize {
                let select = "SELECT body FROM $.changes WHERE writer = ? AND part = ? AND number >= ? AND number <= ?";
                let mut rows = self.cql.select::<(Vec<u8>,)>(select, (writer, part, first, last));
                while let Some((body,)) = rows.try_next().await? {
                    changes.merge(unseal(&body)?);
                }
                reached = last;
            }
            moved.insert(writer, reached);
            is_all &= newest <= Some(reached);
        }
        *cursor = moved;
        Ok((changes, is_all))
    }

    pub(super) async fn changes_consumed(&self) -> Result<Cursor> {
        Ok(self.logs().await?.into_iter().filter_map(|(writer, _, consumed, _)| Some((writer, consumed?))).collect())
    }

    pub(super) async fn consume_changes(&self, cursor: &Cursor, now: Timestamp) -> Result<()> {
        for (writer, newest, consumed, written) in self.logs().await? {
            let (before, reached) = (consumed.unwrap_or(0), cursor.get(&writer).copied().max(consumed).unwrap_or(0));
            let is_over = newest <= Some(reached) && now.since(Timestamp(written.unwrap_or(0))) > FORGET_AFTER;
            if reached > before {
                let update = "UPDATE $.change_logs USING TIMESTAMP ? SET consumed = ? WHERE writer = ?";
                self.cql.execute(update, (reached, reached, writer)).await?;
            }
            let parts = (before / ROWS_A_PARTITION..reached / ROWS_A_PARTITION + i64::from(is_over)).collect_vec();
            for part in parts {
                self.cql.execute("DELETE FROM $.changes WHERE writer = ? AND part = ?", (writer, part)).await?;
            }
            if is_over {
                let delete = "DELETE FROM $.change_logs USING TIMESTAMP ? WHERE writer = ?";
                self.cql.execute(delete, (reached, writer)).await?;
            }
        }
        Ok(())
    }
}
