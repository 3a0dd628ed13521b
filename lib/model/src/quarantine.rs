//! Messages as they arrive, and what is kept of one that is refused.

use std::fmt;

use compact_str::{CompactString, format_compact};

use crate::{DeviceId, Field, Origin, QuarantineId, Reading, TimeSource, Timestamp, id::Canonical, words};

/// The largest payload that is decoded, and the most that quarantine keeps of a larger one.
pub const PAYLOAD_BYTES_MAX: usize = 1_000_000;
/// The most that quarantine keeps of a topic or a cause, so that the item fits Kafka's default limit.
const TEXT_BYTES_MAX: usize = 2048;

/// The nonce of a retained message, so that a replay still takes from it only readings that have their own time.
const RETAINED: i64 = i64::MIN;

/// Why something was refused. It is a word and no enum, so that a newer version's reasons pass through unchanged.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct Reason(pub CompactString);

impl Reason {
    /// It cannot be parsed, or lacks a part that a reading needs.
    pub const MALFORMED: Self = Self::named("malformed");
    /// A value is not of the type that the register or the format asks for.
    pub const WRONG_TYPE: Self = Self::named("wrong_type");
    /// Its time is before 1990 or over a day ahead.
    pub const TIME_OUT_OF_RANGE: Self = Self::named("time_out_of_range");
    /// Its time has no zone, or falls in an hour that its zone repeats or skips.
    pub const TIME_AMBIGUOUS: Self = Self::named("time_ambiguous");
    /// It is past a limit of size, nesting or count.
    pub const TOO_LARGE: Self = Self::named("too_large");
    /// Nothing says which device it is from.
    pub const NO_DEVICE: Self = Self::named("no_device");
    /// The register does not list its device.
    pub const UNREGISTERED_DEVICE: Self = Self::named("unregistered_device");
    /// Its sender may not publish as its device.
    pub const NOT_PERMITTED: Self = Self::named("not_permitted");
    /// It uses a Sparkplug alias whose birth message has not been seen.
    pub const UNKNOWN_ALIAS: Self = Self::named("unknown_alias");
    /// A Kafka record that is not in a schema that we can read.
    pub const FOREIGN_RECORD: Self = Self::named("foreign_record");

    /// Every reason that this version gives.
    pub const ALL: [Self; 10] = [
        Self::MALFORMED,
        Self::WRONG_TYPE,
        Self::TIME_OUT_OF_RANGE,
        Self::TIME_AMBIGUOUS,
        Self::TOO_LARGE,
        Self::NO_DEVICE,
        Self::UNREGISTERED_DEVICE,
        Self::NOT_PERMITTED,
        Self::UNKNOWN_ALIAS,
        Self::FOREIGN_RECORD,
    ];

    const fn named(code: &'static str) -> Self {
        Self(CompactString::const_new(code))
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A reason code, and the cause in words.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[error("{cause}")]
pub struct Refusal {
    /// The code.
    pub reason: Reason,
    /// What was wrong and, where there is one, the next step.
    pub cause: String,
}

impl Refusal {
    /// A refusal for any reason.
    pub fn new(reason: Reason, cause: impl Into<String>) -> Self {
        Self { reason, cause: cause.into() }
    }

    /// A refusal of something that cannot be parsed.
    pub fn malformed(cause: impl Into<String>) -> Self {
        Self::new(Reason::MALFORMED, cause)
    }

    /// A refusal of `found` of `what`, such as "values in one reading".
    pub fn too_large(what: &str, found: usize, limit: usize) -> Self {
        Self::new(Reason::TOO_LARGE, format!("{found} {what}, and the limit is {limit}"))
    }
}

/// The stamp that a message gets at its first durable hop. Decoding it again with the same stamp gives the same ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arrival {
    /// When it arrived.
    pub at: Timestamp,
    /// Random, so that equal messages that arrive at one instant stay apart.
    pub nonce: i64,
}

/// A message to decode.
#[derive(Clone, Copy, Debug)]
pub struct Message<'a> {
    /// Its MQTT topic.
    pub topic: &'a str,
    /// Its bytes.
    pub payload: &'a [u8],
    /// Its stamp.
    pub arrival: Arrival,
    /// MQTT marked it as a redelivery.
    pub redelivered: bool,
    /// A broker replayed it on subscribe, so whatever in it has no time of its own is not a new reading.
    pub retained: bool,
}

impl Message<'_> {
    /// A reading that has no time of its own. `position` tells it from others in this message.
    pub fn stamp(&self, device: DeviceId, fields: Vec<Field>, position: usize) -> Result<Reading, Refusal> {
        let message_id = format_compact!("{:016x}.{position}", self.arrival.nonce);
        let mut reading = Reading::new(device, self.arrival.at, fields, Some(message_id), self.arrival.at)?;
        reading.time_source = TimeSource::Arrival;
        reading.possible_repeat = self.redelivered;
        Ok(reading)
    }
}

/// What was done with a refused message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// It is kept whole, and nothing in it was stored.
    Held,
    /// It is kept whole, and the readings in it that were sound were stored.
    PartlyStored,
    /// Only its first [`PAYLOAD_BYTES_MAX`] bytes are kept, so it cannot be replayed.
    Truncated,
}

words!(Action { Held = "held", PartlyStored = "partly_stored", Truncated = "truncated" });

/// A refused message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Quarantined {
    /// The MQTT topic, or `kafka:TOPIC/PARTITION/OFFSET`.
    pub topic: String,
    /// Its raw bytes.
    pub payload: Vec<u8>,
    /// Its stamp.
    pub arrival: Arrival,
    /// Why it was refused.
    pub refusal: Refusal,
    /// What was done with it.
    pub action: Action,
    /// The device and the gateway's number for it, if a gateway collected it.
    pub origin: Option<(DeviceId, Origin)>,
}

impl Quarantined {
    /// Keeps a message, or as much of it as the limits allow.
    pub fn new(message: &Message<'_>, mut refusal: Refusal, action: Action) -> Self {
        refusal.cause.truncate(refusal.cause.floor_char_boundary(TEXT_BYTES_MAX));
        let kept = message.payload.len().min(PAYLOAD_BYTES_MAX);
        Self {
            topic: message.topic[..message.topic.floor_char_boundary(TEXT_BYTES_MAX)].into(),
            payload: message.payload[..kept].into(),
            arrival: Arrival {
                nonce: if message.retained { RETAINED } else { message.arrival.nonce },
                ..message.arrival
            },
            refusal,
            action: if kept < message.payload.len() { Action::Truncated } else { action },
            origin: None,
        }
    }

    /// The millisecond of its stamp, then a hash of its topic, bytes and stamp. So a replay from Kafka never
    /// doubles it, ids sort by time, and an id alone finds its row.
    pub fn id(&self) -> QuarantineId {
        let mut canonical = Canonical::with_capacity(self.topic.len() + self.payload.len() + 24);
        canonical.sized(self.topic.as_bytes());
        canonical.sized(&self.payload);
        canonical.fixed(self.arrival.at.0.to_be_bytes());
        canonical.fixed(self.arrival.nonce.to_be_bytes());
        let mut id = QuarantineId::of(&canonical.0);
        id.0[..6].copy_from_slice(&QuarantineId::first_at(self.arrival.at).0[..6]);
        id
    }

    /// About how much memory it takes.
    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.payload.len() + self.topic.len() + self.refusal.cause.len()
    }

    /// The message as it first arrived, to decode again.
    pub fn message(&self) -> Message<'_> {
        Message {
            topic: &self.topic,
            payload: &self.payload,
            arrival: self.arrival,
            redelivered: false,
            retained: self.arrival.nonce == RETAINED,
        }
    }
}
