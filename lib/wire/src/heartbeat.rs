//! What a gateway says about itself. Heartbeats may be lost, so all in them is a total, never an increment.
//! `streams` and `losses` are left out while they do not change, and come a page at a time when they are many:
//! a reader keeps the union of what it has seen.

use std::ops::Range;

use gapless_model::{DeviceId, Refusal, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    ClockReply, Receipt,
    envelope::{self, BODY_BYTES_MAX, Kind},
};

/// A gateway's state at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Heartbeat {
    /// Drawn at this start.
    pub epoch: i64,
    /// Since this start, by a clock that never jumps. It orders one epoch's heartbeats.
    pub uptime_ms: u64,
    /// By the gateway's own clock, which may be wrong.
    pub sent_at: Timestamp,
    /// The next one is due within this many seconds.
    pub next_within_seconds: u32,
    /// The gateway asks for [`clock_reply`](Self::clock_reply), and holds back what it stamped until it has one.
    pub wants_time: bool,
    /// The agent's version.
    pub version: String,
    /// Where every record is.
    pub counts: Counts,
    /// How the spool and the link are doing.
    pub figures: Figures,
    /// The sequence numbers that have been given out.
    pub streams: Vec<Stream>,
    /// What will never arrive.
    pub losses: Vec<Loss>,
}

/// Records over the spool's whole life: `collected = acknowledged + waiting + dead + dropped + lost`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// Accepted from sources.
    pub collected: u64,
    /// The centre has stored them.
    pub acknowledged: u64,
    /// On disk, with no receipt yet.
    pub waiting: u64,
    /// The centre has refused them.
    pub dead: u64,
    /// Dropped or thinned by the policy.
    pub dropped: u64,
    /// Unreadable on disk.
    pub lost: u64,
    /// The part of `dropped` that was thinned, and so never had a sequence number.
    pub thinned: u64,
    /// Turned away by a full spool, and so not collected.
    pub refused: u64,
}

impl Counts {
    /// Whether the equation holds.
    pub fn balance(&self) -> bool {
        let parts = [self.acknowledged, self.waiting, self.dead, self.dropped, self.lost];
        parts.into_iter().try_fold(0, u64::checked_add) == Some(self.collected)
    }
}

/// Rates are a second, over about the last ten. Totals are since this start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Figures {
    /// How long the oldest record without a receipt has been in the spool.
    pub oldest_unconfirmed_seconds: Option<u64>,
    /// Records of the backlog confirmed.
    pub backfill_rate: f32,
    /// Records sent again.
    pub retry_rate: f32,
    /// From sending a batch to its receipt, smoothed.
    pub receipt_latency_ms: Option<u32>,
    /// Until nothing waits, if the backlog is shrinking.
    pub seconds_to_drain: Option<u64>,
    /// Until the policy acts, if the backlog is growing.
    pub seconds_to_full: Option<u64>,
    /// The policy acts, or soon will.
    pub filling: bool,
    /// The spool's size.
    pub disk_bytes: u64,
    /// The part of it that cannot be reused yet.
    pub unconfirmed_bytes: u64,
    /// Its limit.
    pub disk_bytes_max: u64,
    /// Starts of this spool after the first.
    pub restarts: u64,
    /// MQTT bytes written to the link.
    pub link_bytes_sent: u64,
    /// MQTT bytes read from it.
    pub link_bytes_received: u64,
    /// How far the gateway's clock is ahead of the centre's.
    pub clock_ahead_ms: Option<i64>,
}

/// The sequence numbers that one device was given in one epoch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stream {
    /// The epoch.
    pub epoch: i64,
    /// The device.
    pub device: DeviceId,
    /// Its first number in that epoch.
    pub first: i64,
    /// Its newest.
    pub newest: i64,
}

/// Why records will never arrive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LossKind {
    /// The spool was full and the source could not wait.
    Refused,
    /// The `drop-oldest` policy.
    Dropped,
    /// The `thin` policy.
    Thinned,
    /// Damage to the spool.
    Lost,
}

/// A stretch of one device's records that will never arrive. It may grow: of two with the same epoch and id,
/// the one with the greater count holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loss {
    /// The epoch in which they were collected.
    pub epoch: i64,
    /// Rises with each new loss of a spool.
    pub id: u64,
    /// Why.
    pub kind: LossKind,
    /// Absent when damage has taken that knowledge too.
    pub device: Option<DeviceId>,
    /// Their numbers, the end excluded. Refused and thinned readings have none.
    pub sequence: Option<Range<i64>>,
    /// None of them is earlier.
    pub from: Timestamp,
    /// None of them is later.
    pub to: Timestamp,
    /// How many.
    pub count: u64,
}

impl Heartbeat {
    /// This many streams and as many losses always fit one message.
    pub const PAGE: usize = 800;

    /// Its payload.
    pub fn encode(&self) -> Vec<u8> {
        envelope::seal(Kind::Heartbeat, self)
    }

    /// Reads a payload.
    pub fn decode(payload: &[u8]) -> Result<Self, Refusal> {
        envelope::parse(&envelope::open(Kind::Heartbeat, payload, BODY_BYTES_MAX)?)
    }

    /// The answer, if it asks for the time. Send it at once: the gateway ignores one that took over ten seconds.
    pub fn clock_reply(&self, centre_time: Timestamp) -> Option<Receipt> {
        let clock = Some(ClockReply { asked_at_ms: self.uptime_ms, centre_time });
        self.wants_time.then(|| Receipt { clock, ..Receipt::new(self.epoch) })
    }
}
