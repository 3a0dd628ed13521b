//! What the audit reads and keeps. The store holds its records as bytes, and knows nothing of their meaning.

use std::{ops::Range, time::Duration};

use async_trait::async_trait;
use gapless_model::{DeviceId, Timestamp};
use gapless_wire::envelope::{self, Kind};
use serde::{Serialize, de::DeserializeOwned};

use crate::{Changes, Cursor, Result};

const RECORD_BYTES_MAX: usize = 256 << 20;
/// Reports and actions are kept this long.
pub(crate) const JOURNAL_KEPT: Duration = Duration::from_secs(400 * 24 * 3600);

/// The bytes of one of the audit's records.
pub fn seal(record: &impl Serialize) -> Vec<u8> {
    envelope::seal(Kind::Audit, record)
}

/// Reads what [`seal`] wrote.
pub fn unseal<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    Ok(envelope::parse(&envelope::open(Kind::Audit, bytes, RECORD_BYTES_MAX)?)?)
}

/// The summary of one device's hour.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HourRow {
    /// The device.
    pub device: DeviceId,
    /// The hour's start.
    pub hour: Timestamp,
    /// When its readings were taken. A row is written with none to remove the hour's summary.
    pub timing: Vec<u8>,
    /// What their values were. It is empty unless it was asked for.
    pub values: Vec<u8>,
}

impl HourRow {
    /// For an hour that no longer has readings.
    pub fn emptied(device: &DeviceId, hour: Timestamp) -> Self {
        Self { device: device.clone(), hour, timing: vec![], values: vec![] }
    }

    /// Whether it is one.
    pub fn is_emptied(&self) -> bool {
        self.timing.is_empty()
    }
}

/// Which of a device's summaries to read. They come in the order of time.
#[derive(Clone, Debug)]
pub enum Hours {
    /// Those that start in this range, whole.
    Whole(Range<Timestamp>),
    /// The timings of the first so many that start in this range.
    First(Range<Timestamp>, i32),
    /// The timings of the last so many that start before this time.
    Last(Timestamp, i32),
}

impl Hours {
    /// The same, with room for so many more.
    pub fn and(&self, more: usize) -> Self {
        let raised = |limit: &i32| limit.saturating_add(more.try_into().unwrap_or(i32::MAX));
        match self {
            Self::Whole(_) => self.clone(),
            Self::First(range, limit) => Self::First(range.clone(), raised(limit)),
            Self::Last(before, limit) => Self::Last(*before, raised(limit)),
        }
    }

    /// Its choice among rows that are in the order of time.
    pub fn take<'a>(&self, rows: &'a [HourRow]) -> &'a [HourRow] {
        let before = |time: Timestamp| rows.partition_point(|row| row.hour < time);
        let within = |range: &Range<Timestamp>| rows.get(before(range.start)..before(range.end)).unwrap_or_default();
        match self {
            Self::Whole(range) => within(range),
            Self::First(range, limit) => within(range).get(..*limit as usize).unwrap_or(within(range)),
            Self::Last(time, limit) => &rows[before(*time).saturating_sub(*limit as usize)..before(*time)],
        }
    }
}

/// How far one partition's records are in the store, with their changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mark {
    /// The consumer group.
    pub group: String,
    /// The topic.
    pub topic: String,
    /// The partition.
    pub partition: i32,
    /// The records before this.
    pub next_offset: i64,
    /// Among them are all that the partition had at this time.
    pub complete_to: Timestamp,
}

/// What the audit needs.
#[async_trait]
pub trait Audits: Send + Sync {
    /// How long after its readings a change is normally on record.
    fn change_delay(&self) -> Duration;

    /// Some of the changes past the cursor, which moves on. The flag says that they are all that there were.
    async fn changes(&self, cursor: &mut Cursor) -> Result<(Changes, bool)>;

    /// How far the summaries cover the changes.
    async fn consumed(&self) -> Result<Cursor>;

    /// Records that they cover the changes up to here, and forgets those.
    async fn consume(&self, cursor: &Cursor, now: Timestamp) -> Result<()>;

    /// Every partition's latest mark.
    async fn marks(&self) -> Result<Vec<Mark>>;

    /// Some of a device's summaries.
    async fn hours(&self, device: &DeviceId, which: Hours) -> Result<Vec<HourRow>>;

    /// Every device's record of the sequence numbers that have arrived.
    async fn arrivals(&self) -> Result<Vec<(DeviceId, Vec<u8>)>>;

    /// Replaces these summaries and these devices' arrivals.
    async fn write_summaries(&self, hours: Vec<HourRow>, arrivals: Vec<(DeviceId, Vec<u8>)>) -> Result<()>;

    /// The newest entries of a journal up to a time, newest first. They are JSON.
    async fn journal(&self, name: &str, up_to: Timestamp, limit: i32) -> Result<Vec<String>>;

    /// Adds an entry to a journal, or replaces the one of that time.
    async fn write_journal(&self, name: &str, at: Timestamp, entry: String) -> Result<()>;
}
