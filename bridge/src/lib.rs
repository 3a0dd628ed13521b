//! MQTT to a sink. There are two ways in, a listener and a subscription, and one path onward.
//! No message is acknowledged before the sink holds it durably, as readings or in quarantine.

pub mod access;
mod broker_drops;
mod handshake;
mod inflow;
mod listener;
mod refused;
mod session;
mod sessions;
mod shards;
mod subscriber;
mod switchboard;
mod uplink;
mod waiting;

use std::sync::Arc;

use gapless_decode::Decoder;
use gapless_model::Sink;

pub use broker_drops::TOPIC as DROPPED_TOPIC;
pub use listener::{Reception, listen};
pub use refused::decode_again;
pub use shards::{Shard, Shards};
pub use subscriber::{filters, subscribe};
pub use switchboard::Switchboard;
pub use uplink::{Gateways, unpack};

/// The path onward.
#[derive(Clone)]
pub struct Onward {
    /// Turns messages into readings.
    pub decoder: Arc<Decoder>,
    /// Keeps them.
    pub sink: Arc<dyn Sink>,
    /// With none, as on a gateway itself, uplink messages are passed over.
    pub gateways: Option<Gateways>,
}
