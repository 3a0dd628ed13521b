//! Corrections in the SQLite store.

use std::ops::Range;

use async_trait::async_trait;
use gapless_model::{DeviceId, Timestamp};

use super::{SqliteStore, upkeep::ROWS_A_TRANSACTION};
use crate::{Correction, Corrections, Corrects, Result};

#[async_trait]
impl Corrects for SqliteStore {
    async fn corrections(&self) -> Result<Corrections> {
        self.read(|connection| {
            let mut select = connection.prepare_cached("SELECT entry FROM corrections ORDER BY at")?;
            Corrections::from_rows(select.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
        })
        .await
    }

    async fn write_correction(&self, correction: &Correction) -> Result<()> {
        let row = correction.row();
        self.transact(move |transaction, _| {
            Ok(transaction.execute("INSERT OR REPLACE INTO corrections VALUES (?, ?, ?)", row).map(drop)?)
        })
        .await
    }

    async fn delete(&self, device: &DeviceId, range: Range<Timestamp>) -> Result<()> {
        let delete = "DELETE FROM readings WHERE (device, collected_at, event_id) IN (SELECT device, collected_at, event_id
            FROM readings WHERE device = (SELECT id FROM devices WHERE name = ?) AND collected_at >= ? AND collected_at < ? LIMIT ?)";
        self.delete_in_turns(delete, (device.to_string(), range.start.0, range.end.0, ROWS_A_TRANSACTION)).await
    }
}
