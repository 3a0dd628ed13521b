//! The unique key table's rows, and the record of how far ingest has got.

use gapless_model::{DeviceId, Digest, EventId, Timestamp};

/// One bucket of one device.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Window {
    /// The device.
    pub device: DeviceId,
    /// The bucket's start.
    pub bucket: Timestamp,
}

/// An immutable row of the key table. Every reading that it names was durable before it was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyRun {
    /// Where its readings lie.
    pub window: Window,
    /// Its oldest reading's time. The row expires by this, so that no key outlives its reading.
    pub oldest: Timestamp,
    /// Its readings' ids.
    pub ids: Vec<EventId>,
}

impl KeyRun {
    /// Its ids end to end, and their hash, so that writing a run again overwrites it.
    pub(crate) fn pack(&self) -> (Vec<u8>, Digest) {
        let ids: Vec<u8> = self.ids.iter().flat_map(|id| id.0).collect();
        let run = Digest::of(&ids);
        (ids, run)
    }

    pub(crate) fn unpack(window: &Window, oldest: i64, ids: &[u8]) -> Self {
        let ids = ids.as_chunks().0.iter().copied().map(Digest).collect();
        Self { window: window.clone(), oldest: Timestamp(oldest), ids }
    }
}

/// How far one partition has got.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Progress {
    /// The topic.
    pub topic: String,
    /// The partition.
    pub partition: i32,
    /// Every record before this is durable, with its key.
    pub next_offset: i64,
    /// No key from this partition is for a reading later than this.
    pub newest_key: Timestamp,
}
