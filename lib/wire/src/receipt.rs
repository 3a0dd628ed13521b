//! The centre's word that it holds records. Receipts may be lost, repeated, merged or split: each stands alone.

use std::{collections::BTreeMap, ops::Range};

use gapless_model::{DeviceId, Reason, Refusal, Timestamp};
use rangemap::{RangeMap, RangeSet};
use serde::{Deserialize, Serialize};

use crate::envelope::{self, BODY_BYTES_MAX, Kind};

const CAUSE_BYTES_MAX: usize = 400;
const REASON_BYTES_MAX: usize = 64;
/// Leaves room for the largest single line.
const PART_BYTES: usize = BODY_BYTES_MAX - 4096;

/// What became of the records of one epoch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Receipt {
    /// The epoch of the batches that it answers, or of the heartbeat.
    pub epoch: i64,
    /// What became of each device's sequence numbers.
    pub devices: BTreeMap<DeviceId, Verdicts>,
    /// The answer to a heartbeat that asked for the time.
    pub clock: Option<ClockReply>,
}

/// One device's sequence numbers. Where one is in both, it is stored.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Verdicts {
    /// Durable in the store, now or since earlier.
    pub stored: RangeSet<i64>,
    /// Durable in quarantine.
    pub refused: RangeMap<i64, Refusal>,
}

/// The centre's time. [`Heartbeat::clock_reply`](crate::Heartbeat::clock_reply) makes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClockReply {
    /// The heartbeat's `uptime_ms`, from which the gateway knows the round trip.
    pub asked_at_ms: u64,
    /// The centre's clock when it answered.
    pub centre_time: Timestamp,
}

#[derive(Serialize, Deserialize)]
struct Body {
    epoch: i64,
    clock: Option<ClockReply>,
    lines: Vec<Line>,
}

#[derive(Serialize, Deserialize)]
struct Line {
    device: DeviceId,
    first: i64,
    count: u64,
    refusal: Option<Refusal>,
}

impl Receipt {
    /// A receipt for nothing yet.
    pub fn new(epoch: i64) -> Self {
        Self { epoch, ..Self::default() }
    }

    /// Notes records as stored, or as duplicates of stored ones.
    pub fn store(&mut self, device: &DeviceId, sequence: Range<i64>) {
        if !sequence.is_empty() {
            self.devices.entry(device.clone()).or_default().stored.insert(sequence);
        }
    }

    /// Notes records as refused.
    pub fn refuse(&mut self, device: &DeviceId, sequence: Range<i64>, refusal: &Refusal) {
        if !sequence.is_empty() {
            let reason = Reason(shortened(&refusal.reason.0, REASON_BYTES_MAX).into());
            let refusal = Refusal::new(reason, shortened(&refusal.cause, CAUSE_BYTES_MAX));
            self.devices.entry(device.clone()).or_default().refused.insert(sequence, refusal);
        }
    }

    /// Adds another receipt of the same epoch.
    pub fn merge(&mut self, other: Self) {
        assert_eq!(self.epoch, other.epoch, "sequence numbers mean nothing outside their epoch");
        self.clock = other.clock.or(self.clock);
        for (device, verdicts) in other.devices {
            let ours = self.devices.entry(device).or_default();
            ours.stored.extend(verdicts.stored);
            ours.refused.extend(verdicts.refused);
        }
    }

    /// Its payloads: one, unless it is too large for one message.
    pub fn encode(&self) -> Vec<Vec<u8>> {
        let mut body = Body { epoch: self.epoch, clock: self.clock, lines: vec![] };
        let (mut payloads, mut bytes) = (vec![], 0);
        for (device, Verdicts { stored, refused }) in &self.devices {
            let refused = refused.iter().map(|(range, refusal)| (range, Some(refusal)));
            for (range, refusal) in stored.iter().map(|range| (range, None)).chain(refused) {
                if bytes > PART_BYTES {
                    payloads.push(envelope::seal(Kind::Receipt, &body));
                    body.lines.clear();
                    bytes = 0;
                }
                bytes += 32 + device.as_str().len() + refusal.map_or(0, |r| r.reason.0.len() + r.cause.len());
                let (first, count) = (range.start, range.end.abs_diff(range.start));
                body.lines.push(Line { device: device.clone(), first, count, refusal: refusal.cloned() });
            }
        }
        payloads.push(envelope::seal(Kind::Receipt, &body));
        payloads
    }

    /// Reads one payload.
    pub fn decode(payload: &[u8]) -> Result<Self, Refusal> {
        let body: Body = envelope::parse(&envelope::open(Kind::Receipt, payload, BODY_BYTES_MAX)?)?;
        let mut receipt = Self { clock: body.clock, ..Self::new(body.epoch) };
        for Line { device, first, count, refusal } in body.lines {
            let sequence = first..first.saturating_add_unsigned(count);
            match refusal {
                None => receipt.store(&device, sequence),
                Some(refusal) => receipt.refuse(&device, sequence, &refusal),
            }
        }
        Ok(receipt)
    }
}

fn shortened(text: &str, bytes_max: usize) -> &str {
    &text[..text.floor_char_boundary(bytes_max)]
}
