//! Corrections in the CQL store. They share one partition.

use std::ops::Range;

use async_trait::async_trait;
use futures::TryStreamExt;
use gapless_model::{DeviceId, Timestamp};

use super::{CqlStore, REQUESTS_MAX, rows::split_time};
use crate::{Correction, Corrections, Corrects, Result};

#[async_trait]
impl Corrects for CqlStore {
    async fn corrections(&self) -> Result<Corrections> {
        let entries = self.cql.select("SELECT entry FROM $.corrections WHERE shelf = 0", ());
        Corrections::from_rows(entries.map_ok(|(entry,)| entry).try_collect().await?)
    }

    async fn write_correction(&self, correction: &Correction) -> Result<()> {
        self.cql
            .execute("INSERT INTO $.corrections (shelf, at_ns, subject, entry) VALUES (0, ?, ?, ?)", correction.row())
            .await
    }

    async fn delete(&self, device: &DeviceId, range: Range<Timestamp>) -> Result<()> {
        let delete = "DELETE FROM $.readings WHERE device = ? AND bucket = ? \
                      AND (collected_at, nanos) >= (?, ?) AND (collected_at, nanos) < (?, ?)";
        let (from, to) = (split_time(range.start), split_time(range.end));
        let in_bucket = |(bucket,)| self.cql.execute(delete, (device.as_str(), bucket, from.0, from.1, to.0, to.1));
        self.buckets(device, &range).try_for_each_concurrent(REQUESTS_MAX, in_bucket).await
    }
}
