//! What the centre carries for gateways beside their readings. The messages' own formats are in `lib/wire`.

use crate::{Digest, GatewayId, Timestamp, id::Canonical};

/// A gateway's heartbeat, as the centre received it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    /// The gateway whose topic it came on.
    pub gateway: GatewayId,
    /// When it reached the centre. The gateway's own clock may be wrong, so this alone says which is the newest.
    pub received_at: Timestamp,
    /// The heartbeat's bytes, so that what a later gateway adds passes through an earlier centre.
    pub heartbeat: Vec<u8>,
}

impl Report {
    /// A hash of all of it.
    pub fn id(&self) -> Digest {
        let mut canonical = Canonical::with_capacity(self.heartbeat.len() + 64);
        canonical.sized(self.gateway.as_str().as_bytes());
        canonical.fixed(self.received_at.0.to_be_bytes());
        canonical.sized(&self.heartbeat);
        Digest::of(&canonical.0)
    }
}

/// A message for a gateway.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Downward {
    /// Its MQTT topic, which names the gateway.
    pub topic: String,
    /// Its bytes.
    pub payload: Vec<u8>,
}

/// The way down to the gateways.
pub trait Downlink: Send + Sync {
    /// Never waits. What has no room or no route is dropped and counted, and is made good end to end: a gateway that
    /// misses a receipt sends its readings again.
    fn offer(&self, message: Downward);
}
