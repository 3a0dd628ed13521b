//! What the centre knows of a gateway's clocks, from the answer to a ping.
//! When that answer arrived, the gateway's monotonic clock had reached at least what the answer says. A deadline that
//! is counted from there is never late, however long any message took.

use std::time::Duration;

use gapless_model::Timestamp;

use crate::message::Reply;

pub(crate) const SKEW_MAX: Duration = Duration::from_secs(5);
/// A deadline is brought forward by this part of the time to it, in case the gateway's clock runs slow.
const DRIFT: i64 = 2000;
/// A ping that is answered later than this measures nothing.
const ANSWER_WITHIN: Duration = Duration::from_secs(30);
const MEASURE_EVERY: Duration = Duration::from_secs(600);

pub(crate) struct Contact {
    pub(crate) boot: u64,
    connection: u32,
    pub(crate) pinged_at: Timestamp,
    answered_at: Timestamp,
    answered_ms: i64,
    /// So that a reply which is played again does not keep a gateway online.
    pub(crate) newest_ms: i64,
}

impl Contact {
    /// From a reply that answers a recent ping, and a later one than `earlier` did.
    pub(crate) fn measure(reply: &Reply, earlier: Option<&Self>, now: Timestamp) -> Option<Self> {
        let pinged_at = reply.ping.filter(|at| (now.minus(ANSWER_WITHIN)..=now).contains(at))?;
        let &Reply { boot, connection, uptime_ms, .. } = reply;
        let contact =
            Self { boot, connection, pinged_at, answered_at: now, answered_ms: uptime_ms, newest_ms: i64::MIN };
        earlier.is_none_or(|earlier| earlier.pinged_at < pinged_at).then_some(contact)
    }

    pub(crate) fn is_of(&self, reply: &Reply) -> bool {
        (self.boot, self.connection) == (reply.boot, reply.connection)
    }

    pub(crate) fn is_stale(&self, now: Timestamp) -> bool {
        now.since(self.answered_at) > MEASURE_EVERY
    }

    pub(crate) fn deadline_ms(&self, expires_at: Timestamp) -> i64 {
        let left = Timestamp(expires_at.0.saturating_sub(self.answered_at.0)).millis();
        self.answered_ms.saturating_add(left - left.abs() / DRIFT)
    }

    /// Each reply shows both of the gateway's clocks, so a step of its wall clock needs no new ping.
    pub(crate) fn is_skewed(&self, reply: &Reply) -> bool {
        let elapsed = reply.uptime_ms.saturating_sub(self.answered_ms);
        let centre_ms = self.pinged_at.millis().midpoint(self.answered_at.millis()).saturating_add(elapsed);
        u128::from(reply.wall.millis().abs_diff(centre_ms)) > SKEW_MAX.as_millis()
    }
}
