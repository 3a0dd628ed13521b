//! How fast a peer is sent to, and how much may be sent again.

use std::time::Duration;

use gapless_model::Timestamp;

use super::Limits;

const PATIENCE_MIN: Duration = Duration::from_millis(300);
const PATIENCE_MAX: Duration = Duration::from_secs(120);
/// A bucket holds this long's worth of its rate.
const BURST: Duration = Duration::from_millis(100);
const SHARE_MIN: f64 = 1.0 / 256.0;
const BYPASS_SHARE: f64 = 0.05;
/// A round trip this much over twice the quickest means that a queue is building.
const QUEUEING: Duration = Duration::from_millis(100);

/// A token bucket, kept as the time at which it is full again. It may be overdrawn by one message.
#[derive(Clone, Copy)]
pub(super) struct Bucket(Timestamp);

impl Bucket {
    pub(super) const FULL: Self = Self(Timestamp::MIN);

    pub(super) fn opens_at(self) -> Timestamp {
        self.0.minus(BURST)
    }

    pub(super) fn spend(&mut self, cost: Duration, now: Timestamp) {
        self.0 = self.0.max(now).plus(cost);
    }
}

/// One peer's rate, as a share of the limits. It grows with prompt answers, and shrinks once a round trip on loss
/// or queueing.
pub(super) struct Pace {
    pub(super) shaped: Bucket,
    pub(super) bypass: Bucket,
    share: f64,
    shrunk_at: Timestamp,
    quickest: Duration,
    /// The round trip's smoothed mean and deviation.
    trip: Option<(Duration, Duration)>,
}

impl Pace {
    pub(super) fn new() -> Self {
        let (shaped, bypass) = (Bucket::FULL, Bucket::FULL);
        Self { shaped, bypass, share: 0.25, shrunk_at: Timestamp::MIN, quickest: Duration::MAX, trip: None }
    }

    /// A frame costs the time that it takes at the frame rate or at the byte rate, whichever is longer.
    pub(super) fn spend(&mut self, bytes: usize, bypassing: bool, limits: Limits, now: Timestamp) {
        let frames = 1.0 / f64::from(limits.frames_per_second.get());
        let seconds = frames.max(bytes as f64 / f64::from(limits.bytes_per_second.get()));
        let (bucket, share) = if bypassing { (&mut self.bypass, BYPASS_SHARE) } else { (&mut self.shaped, self.share) };
        bucket.spend(Duration::from_secs_f64(seconds / share), now);
    }

    /// How long to wait for an answer to the nth sending.
    pub(super) fn patience(&self, sendings: u32) -> Duration {
        let first = self.trip.map_or(PATIENCE_MIN, |(mean, deviation)| mean + (deviation * 4).max(mean / 2));
        first.max(PATIENCE_MIN).saturating_mul(3_u32.pow(sendings.clamp(1, 6) - 1)).min(PATIENCE_MAX)
    }

    pub(super) fn answered(&mut self, took: Duration, now: Timestamp) {
        let smoothed = |(mean, deviation): (Duration, Duration)| {
            ((mean * 7 + took) / 8, (deviation * 3 + mean.abs_diff(took)) / 4)
        };
        self.trip = Some(self.trip.map_or((took, took / 2), smoothed));
        // At the least rate the queue is not ours, so the path itself has become slower.
        self.quickest = if self.share <= SHARE_MIN { took } else { self.quickest.min(took) };
        if took > self.quickest * 2 + QUEUEING {
            self.shrink(0.85, now);
        } else {
            self.share = (self.share + 0.01).min(1.0);
        }
    }

    pub(super) fn shrink(&mut self, factor: f64, now: Timestamp) {
        if now.since(self.shrunk_at) >= self.patience(1) {
            (self.share, self.shrunk_at) = ((self.share * factor).max(SHARE_MIN), now);
        }
    }
}

/// Retransmissions over all peers. First sendings and retransmissions that worked earn them, and what is earned
/// fades, so that with no answers at all the traffic is at most a third over what it was.
pub(super) struct Allowance {
    tokens: f64,
    at: Timestamp,
}

impl Allowance {
    pub(super) const FOR_FIRST_SENDING: f64 = 0.25;
    pub(super) const FOR_SUCCESS: f64 = 2.0;
    /// Left alone, it settles at this.
    const RESTING: f64 = 10.0;
    const FADES_IN_SECONDS: f64 = 10.0;

    pub(super) fn new() -> Self {
        Self { tokens: Self::RESTING, at: Timestamp::MIN }
    }

    pub(super) fn add(&mut self, tokens: f64, now: Timestamp) {
        let kept = (-now.since(self.at).as_secs_f64() / Self::FADES_IN_SECONDS).exp();
        (self.tokens, self.at) = (Self::RESTING + (self.tokens - Self::RESTING) * kept + tokens, now);
    }

    pub(super) fn opens_at(&self) -> Timestamp {
        if self.tokens >= 1.0 {
            return Timestamp::MIN;
        }
        let fades = ((Self::RESTING - self.tokens) / (Self::RESTING - 1.0)).ln();
        self.at.plus(Duration::from_secs_f64(fades * Self::FADES_IN_SECONDS))
    }
}
