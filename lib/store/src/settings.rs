//! The settings that both stores share.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use compact_str::CompactString;
use gapless_model::{DeviceId, Timestamp};
use serde::{Deserialize, Deserializer, de::Error};

use crate::{Result, StoreError};

const BUCKET_DEFAULT: Duration = Duration::from_secs(3600);
const DAY: u64 = 24 * 3600;
/// Cassandra cannot expire a row after January 2038 unless it is told to use its newer file format.
const RETENTION_MAX: Duration = Duration::from_secs(3660 * DAY);

/// Gives a device's group in lower case, if it has one. It gives nothing at all for a device that has left the register.
pub type GroupOf = Arc<dyn Fn(&DeviceId) -> Option<Option<CompactString>> + Send + Sync>;

/// The `[store]` table of the configuration.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StoreSettings {
    /// The width of a bucket, which is fixed when the store is made.
    #[serde(with = "humantime_serde")]
    pub bucket: Option<Duration>,
    /// How long after its own time a reading is kept. With none, for ever.
    #[serde(with = "humantime_serde")]
    pub retention: Option<Duration>,
    /// What takes its place for the devices of a group.
    #[serde(deserialize_with = "by_group")]
    pub group_retention: BTreeMap<CompactString, Option<Duration>>,
    /// How long after it was stored a quarantined item is kept. With none, for ever.
    #[serde(with = "humantime_serde")]
    pub quarantine_retention: Option<Duration>,
    /// From the register. `group_retention` needs it.
    #[serde(skip)]
    pub group_of: Option<GroupOf>,
}

fn by_group<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<CompactString, Option<Duration>>, D::Error> {
    let read = |(group, text): (CompactString, String)| match humantime::parse_duration(&text) {
        Ok(retention) => Ok((group.to_lowercase(), Some(retention))),
        Err(_) if text.eq_ignore_ascii_case("forever") => Ok((group.to_lowercase(), None)),
        Err(_) => {
            Err(D::Error::custom(format!("{text:?} is neither a length of time, such as \"90d\", nor \"forever\"")))
        }
    };
    BTreeMap::deserialize(deserializer)?.into_iter().map(read).collect()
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
    pub fn layout(&self, bucket_seconds: i64) -> Result<Layout> {
        if self.bucket.is_some() && self.bucket_seconds()? != bucket_seconds {
            return Err(StoreError::Unusable(format!(
                "the store was made with buckets of {bucket_seconds} s, which cannot change, since a resent reading \
                 would become a second row; remove store.bucket, or use a new store"
            )));
        }
        let mut retentions =
            self.group_retention.values().chain([&self.retention, &self.quarantine_retention]).flatten();
        if retentions.any(|retention| retention.is_zero() || *retention > RETENTION_MAX) {
            let cause =
                "store.retention and its like must be over zero and at most ten years; leave one out to keep for ever";
            return Err(StoreError::Unusable(cause.into()));
        }
        if !self.group_retention.is_empty() && self.group_of.is_none() {
            let cause = "store.group_retention needs the devices' groups: name the register in the same file";
            return Err(StoreError::Unusable(cause.into()));
        }
        let bucket = Duration::from_secs(bucket_seconds.unsigned_abs());
        Ok(Layout { bucket, quarantine_retention: self.quarantine_retention, settings: Arc::new(self.clone()) })
    }
}

/// The bucket width and retention in force.
#[derive(Clone)]
pub struct Layout {
    /// The stretch of one device's time that shares a partition and a set of keys.
    pub bucket: Duration,
    pub(crate) quarantine_retention: Option<Duration>,
    settings: Arc<StoreSettings>,
}

impl Layout {
    /// How long after its own time one of this device's readings is kept.
    pub fn retention(&self, device: &DeviceId) -> Option<Duration> {
        let StoreSettings { retention, group_retention, group_of, .. } = &*self.settings;
        match group_of.as_ref().map(|group_of| group_of(device)) {
            Some(Some(Some(group))) => *group_retention.get(&group).unwrap_or(retention),
            // It may have been in any group.
            Some(None) => self.longest_retention(),
            _ => *retention,
        }
    }

    /// The longest that any reading is kept, unless some are kept for ever.
    pub fn longest_retention(&self) -> Option<Duration> {
        self.retentions().try_fold(Duration::ZERO, |longest, retention| Some(longest.max(retention?)))
    }

    pub(crate) fn expires_readings(&self) -> bool {
        self.retentions().any(|retention| retention.is_some())
    }

    fn retentions(&self) -> impl Iterator<Item = Option<Duration>> {
        self.settings.group_retention.values().copied().chain([self.settings.retention])
    }

    /// This device's readings from before this have expired.
    pub fn kept_from(&self, device: &DeviceId, now: Timestamp) -> Timestamp {
        self.retention(device).map_or(Timestamp::MIN, |retention| now.minus(retention))
    }
}
