//! The unique key table's rows, and the record of how far ingest has got.

use gapless_model::{DeviceId, Digest, EventId, GatewayId, Timestamp};

use crate::Result;

/// One bucket of one device.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Window {
    /// The device.
    pub device: DeviceId,
    /// The bucket's start.
    pub bucket: Timestamp,
}

/// Sequence numbers that have all arrived.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SequenceRange {
    /// The gateway that numbered them.
    pub gateway: GatewayId,
    /// Its epoch.
    pub epoch: i64,
    /// The first number.
    pub first: i64,
    /// The last number.
    pub last: i64,
    /// They went to quarantine; otherwise they were stored, were duplicates, or were past retention.
    pub refused: bool,
}

/// A [`SequenceRange`] as both stores write it.
pub(crate) type SequenceRow = (String, i64, i64, i64, bool);

/// An immutable row of the key table. Every reading that it names was durable before it was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyRun {
    /// Where its readings lie.
    pub window: Window,
    /// Its oldest reading's time. The row expires by this, so that no key outlives its reading.
    pub oldest: Timestamp,
    /// Its readings' ids.
    pub ids: Vec<EventId>,
    /// The sequence numbers that arrived with them, duplicates and refusals included.
    pub sequences: Vec<SequenceRange>,
}

/// A [`KeyRun`]'s columns.
pub(crate) struct PackedRun {
    /// A hash of the rest, so that writing a run again overwrites it.
    pub(crate) run: Digest,
    pub(crate) ids: Vec<u8>,
    pub(crate) sequences: Vec<SequenceRow>,
}

impl KeyRun {
    pub(crate) fn pack(&self) -> PackedRun {
        let ids: Vec<u8> = self.ids.iter().flat_map(|id| id.0).collect();
        let row = |r: &SequenceRange| (r.gateway.to_string(), r.epoch, r.first, r.last, r.refused);
        let sequences: Vec<_> = self.sequences.iter().map(row).collect();
        let mut content = Digest::of(&ids).0.to_vec();
        serde_json::to_writer(&mut content, &sequences).expect("tuples are JSON");
        PackedRun { run: Digest::of(&content), ids, sequences }
    }

    pub(crate) fn unpack(window: &Window, oldest: i64, ids: &[u8], sequences: Vec<SequenceRow>) -> Result<Self> {
        let range = |(gateway, epoch, first, last, refused): SequenceRow| {
            Ok(SequenceRange { gateway: gateway.parse()?, epoch, first, last, refused })
        };
        Ok(Self {
            window: window.clone(),
            oldest: Timestamp(oldest),
            ids: ids.as_chunks().0.iter().copied().map(Digest).collect(),
            sequences: sequences.into_iter().map(range).collect::<Result<_>>()?,
        })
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
