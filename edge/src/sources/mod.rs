//! Where a gateway's readings come from. Each source runs until `stop`, and hands what it gets to the spool.
//! Each is a task of its own that waits only for its peer and for the spool, so none holds up another.

pub mod file;
pub mod frames;
pub mod modbus;
pub mod mqtt;
#[cfg(feature = "opcua")]
pub mod opcua;
pub mod post;
pub(crate) mod settings;
pub mod stdin;

use std::sync::Arc;

use gapless_bridge::Onward;
use gapless_decode::Decoder;
use gapless_model::{Action, Arrival, Message, Quarantined, Refusal, Timestamp};
use gapless_service::{health, logs::Throttle};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use crate::Handle;

/// What every source is given.
#[derive(Clone)]
pub struct Context {
    /// The spool.
    pub handle: Handle,
    /// Reads payloads, with the configuration's mappings.
    pub decoder: Arc<Decoder>,
    /// Cancelled when the agent is asked to stop. The spool takes readings until every source has returned.
    pub stop: CancellationToken,
}

impl Context {
    fn onward(&self) -> Onward {
        Onward { decoder: self.decoder.clone(), sink: Arc::new(self.handle.clone()), gateways: None }
    }
}

/// A source's name in the health report, where it is unready until it first works.
fn enrol(name: String) -> &'static str {
    let part = name.leak();
    health::starting(part);
    part
}

/// Something for the centre's quarantine that was no MQTT message. Its topic starts with `$`, so that no replay
/// takes it for one.
fn refused(place: &str, text: &str, refusal: Refusal, now: Timestamp) -> Quarantined {
    static REFUSED: Throttle = Throttle::new();
    if REFUSED.allows() {
        warn!(place, reason = %refusal.reason, cause = refusal.cause, "it is no reading, and goes to quarantine");
    }
    let (topic, arrival) = (&format!("${place}"), Arrival { at: now, nonce: fastrand::i64(..) });
    let message = Message { topic, payload: text.as_bytes(), arrival, redelivered: false, retained: false };
    Quarantined::new(&message, refusal, Action::Held)
}

/// The double with a float's digits: 14.2, and not 14.199999809265137.
fn widened(number: f32) -> f64 {
    number.to_string().parse().unwrap_or(number.into())
}
