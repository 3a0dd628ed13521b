//! A batch of one epoch's records, as it goes up the link and as it lies in the spool.
//! - A reading comes out with the id, time source and message id that it went in with.
//! - Records are ordered by device, then by sequence number. Values lie in one column for each name.
//! - A record's weight is at least its share of the body, so one limit bounds the message and the memory to read it.

mod column;
mod read;
mod write;

use std::ops::Range;

use gapless_model::{Action, Batch, DeviceId, Quarantined, Reading, Refusal, TimeSource, Timestamp};
use serde::{Deserialize, Serialize};

pub use write::pack;

/// The most records in one batch.
pub const RECORDS_MAX: usize = 8192;
/// The most [weight](Record::weight) in one batch.
pub const WEIGHT_MAX: usize = 990_000;
/// The most bytes of a refused message that fit a batch.
pub const REFUSED_BYTES_MAX: usize = 980_000;

/// The places of these are a stored format.
const TIME_SOURCES: [TimeSource; 4] =
    [TimeSource::Source, TimeSource::Arrival, TimeSource::Corrected, TimeSource::Estimated];
const ACTIONS: [Action; 3] = [Action::Held, Action::PartlyStored, Action::Truncated];
/// A record's mark is the place of its time source, with these bits.
const MARK_REPEAT: u8 = 4;
const MARK_MESSAGE_ID: u8 = 8;
const MARK_REFUSED: u8 = 16;

/// What a gateway gives a sequence number to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Record<'a> {
    /// A reading.
    Reading(&'a Reading),
    /// A message that a source could not decode, on its way to the centre's quarantine.
    Refused(&'a Quarantined),
}

impl Record<'_> {
    /// Its share of [`WEIGHT_MAX`].
    pub fn weight(self) -> usize {
        match self {
            Self::Reading(reading) => reading.bytes() + 16 * reading.fields().len() + 32,
            Self::Refused(Quarantined { topic, payload, refusal, .. }) => {
                topic.len() + payload.len() + refusal.reason.0.len() + refusal.cause.len() + 600
            }
        }
    }

    /// When it was collected.
    pub fn time(self) -> Timestamp {
        match self {
            Self::Reading(reading) => reading.collected_at(),
            Self::Refused(item) => item.arrival.at,
        }
    }
}

/// A record with its number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry<'a> {
    /// Whose count the number is in. For a reading, its own device.
    pub device: &'a DeviceId,
    /// The number.
    pub sequence_no: i64,
    /// The record. Its own `origin` is not looked at.
    pub record: Record<'a>,
}

/// Records of one device with consecutive numbers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    /// The device.
    pub device: DeviceId,
    /// The numbers.
    pub sequence: Range<i64>,
}

/// What a batch holds, without its values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outline {
    /// The epoch in which its records were collected.
    pub epoch: i64,
    /// Its records, in order.
    pub runs: Vec<Run>,
    /// Each record's time.
    pub times: Vec<Timestamp>,
}

/// An encoded batch.
#[derive(Clone, Debug)]
pub struct Packed {
    /// The message.
    pub payload: Vec<u8>,
    /// What it holds.
    pub outline: Outline,
}

/// A decoded batch.
#[derive(Clone, Debug, PartialEq)]
pub struct Uplink {
    /// The epoch in which its records were collected.
    pub epoch: i64,
    /// An import or a requested resend: the centre writes it even if it knows the keys.
    pub always_write: bool,
    /// The records, each with its `origin`.
    pub batch: Batch,
}

impl Uplink {
    /// Its records in the batch's order.
    pub fn entries(&self) -> Vec<Entry<'_>> {
        let readings = self.batch.readings.iter().filter_map(|reading| {
            let sequence_no = reading.origin.as_ref()?.sequence_no;
            Some(Entry { device: reading.device(), sequence_no, record: Record::Reading(reading) })
        });
        let refused = self.batch.refused.iter().filter_map(|item| {
            let (device, origin) = item.origin.as_ref()?;
            Some(Entry { device, sequence_no: origin.sequence_no, record: Record::Refused(item) })
        });
        let mut entries: Vec<_> = readings.chain(refused).collect();
        entries.sort_by_key(|entry| (entry.device, entry.sequence_no));
        entries
    }
}

/// The start of the body, which is all that an [`Outline`] needs.
#[derive(Serialize, Deserialize)]
struct Head {
    epoch: i64,
    always_write: bool,
    devices: Vec<DeviceId>,
    firsts: Vec<i64>,
    counts: Vec<u16>,
    time_unit: u32,
    time_steps: Vec<i64>,
}

#[derive(Default, Serialize, Deserialize)]
struct Rest<'a> {
    marks: Vec<u8>,
    /// Each set of names that some reading has, as places in `columns`.
    shapes: Vec<Vec<u32>>,
    shape_of_reading: Vec<u16>,
    #[serde(borrow)]
    message_ids: Vec<&'a str>,
    columns: Vec<column::Column<'a>>,
    refused: Vec<RefusedMessage<'a>>,
}

#[derive(Serialize, Deserialize)]
struct RefusedMessage<'a> {
    topic: &'a str,
    payload: &'a [u8],
    nonce: i64,
    refusal: Refusal,
    action: u8,
}

fn inconsistent() -> Refusal {
    Refusal::malformed("the parts of the batch do not agree")
}
