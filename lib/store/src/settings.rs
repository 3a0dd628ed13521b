//! The settings that both stores share.

use std::time::Duration;

use gapless_model::Timestamp;

use crate::{Result, StoreError};

const BUCKET_DEFAULT: Duration = Duration::from_secs(3600);
const DAY: u64 = 24 * 3600;
/// Cassandra cannot expire a row after January 2038 unless it is told to use its newer file format.
const RETENTION_MAX: Duration = Duration::from_secs(3660 * DAY);

/// The `[store]` table of the configuration.
#[derive(Clone, Copy, Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StoreSettings {
    /// The width of a bucket, which is fixed when the store is made.
    #[serde(with = "humantime_serde")]
    pub bucket: Option<Duration>,
    /// How long after its own time a reading is kept. With none, for ever.
    #[serde(with = "humantime_serde")]
    pub retention: Option<Duration>,
}

impl StoreSettings {
    /// The width to record in a new store.
    pub(crate) fn bucket_seconds(&self) -> Result<i64> {
        match self.bucket.unwrap_or(BUCKET_DEFAULT).as_secs() {
            seconds if (1..=366 * DAY).contains(&seconds) => Ok(seconds as i64),
            _ => Err(StoreError::Unusable("store.bucket must be between one second and one year".into())),
        }
    }

    /// The layout of a store that has recorded this width.
    pub(crate) fn layout(&self, bucket_seconds: i64) -> Result<Layout> {
        if self.bucket.is_some() && self.bucket_seconds()? != bucket_seconds {
            return Err(StoreError::Unusable(format!(
                "the store was made with buckets of {bucket_seconds} s, which cannot change, since a resent reading \
                 would become a second row; remove store.bucket, or use a new store"
            )));
        }
        if self.retention.is_some_and(|retention| retention.is_zero() || retention > RETENTION_MAX) {
            let cause =
                "store.retention must be over zero and at most ten years; leave it out to keep readings for ever";
            return Err(StoreError::Unusable(cause.into()));
        }
        Ok(Layout { bucket: Duration::from_secs(bucket_seconds.unsigned_abs()), retention: self.retention })
    }
}

/// The bucket width and retention in force.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The stretch of one device's time that shares a partition and a set of keys.
    pub bucket: Duration,
    /// How long after its own time a reading is kept.
    pub retention: Option<Duration>,
}

impl Layout {
    /// Readings from before this have expired.
    pub fn kept_from(&self, now: Timestamp) -> Timestamp {
        self.retention.map_or(Timestamp::MIN, |retention| now.minus(retention))
    }
}
