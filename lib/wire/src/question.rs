//! What the centre asks of a gateway to reconcile with it, and the answers.
//! - The gateway remembers nothing between questions, so any of them may be lost or repeated.
//! - Only readings that the centre has acknowledged are ever compared or sent again.

use std::ops::Range;

use gapless_model::{DeviceId, EventId, Refusal, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    Counts,
    envelope::{self, BODY_BYTES_MAX, Kind},
};

/// One device's consecutive sequence numbers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Numbers {
    /// The device.
    pub device: DeviceId,
    /// The epoch in which they were given out.
    pub epoch: i64,
    /// The numbers.
    pub range: Range<i64>,
}

/// What to do with the chosen readings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Want {
    /// Sum them up in windows of one device and one hour, and of at most this many. A window of one is an id.
    Windows(u32),
    /// Send them again, to be written whatever the key table says.
    Resend,
}

/// Chooses readings in a gateway's spool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Question {
    /// Comes back in the answer.
    pub id: u64,
    /// Where in the spool to look.
    pub positions: Range<u64>,
    /// When they were collected.
    pub times: Range<Timestamp>,
    /// If there are any, only readings with these numbers.
    pub only: Vec<Numbers>,
    /// What to do with them.
    pub want: Want,
}

/// How many different readings a set has, and the sum of their ids. The order in which they are added is immaterial.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// How many.
    pub count: u64,
    digest: [u8; 16],
}

impl Fingerprint {
    /// Adds a reading that is not yet in the set.
    pub fn add(&mut self, id: EventId) {
        self.count += 1;
        self.digest = u128::from_be_bytes(self.digest).wrapping_add(u128::from_be_bytes(id.0)).to_be_bytes();
    }

    /// The reading's id, if the set has just one.
    pub fn only(&self) -> Option<EventId> {
        (self.count == 1).then_some(gapless_model::Digest(self.digest))
    }
}

/// Readings of one device that a gateway holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    /// Their numbers. Each is a reading's, but two may be the same reading's.
    pub numbers: Numbers,
    /// The earliest one's time.
    pub from: Timestamp,
    /// The latest one's time.
    pub to: Timestamp,
    /// Their count and digest.
    pub fingerprint: Fingerprint,
}

/// A gateway does a bounded part of what it is asked, and says how far it got.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    /// The question's.
    pub id: u64,
    /// The positions that are left to ask about. They end where the spool did.
    pub rest: Range<u64>,
    /// Where every record is now.
    pub counts: Counts,
    /// What was asked for.
    pub windows: Vec<Window>,
    /// How many readings went ahead of this answer, in a batch.
    pub resent: u64,
}

impl Question {
    /// So many [`Numbers`] always fit.
    pub const ONLY_MAX: usize = 1000;

    /// Its payload.
    pub fn encode(&self) -> Vec<u8> {
        envelope::seal(Kind::Question, self)
    }

    /// Reads a payload.
    pub fn decode(payload: &[u8]) -> Result<Self, Refusal> {
        envelope::parse(&envelope::open(Kind::Question, payload, BODY_BYTES_MAX)?)
    }
}

impl Answer {
    /// Its payload.
    pub fn encode(&self) -> Vec<u8> {
        envelope::seal(Kind::Answer, self)
    }

    /// Reads a payload.
    pub fn decode(payload: &[u8]) -> Result<Self, Refusal> {
        envelope::parse(&envelope::open(Kind::Answer, payload, BODY_BYTES_MAX)?)
    }
}
