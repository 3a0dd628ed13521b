//! MQTT 3.1.1 and 5 connections, for listeners and clients alike.
//! Callers see MQTT 5 packets whichever version is on the wire. No state outlives its connection, so an
//! acknowledgement can never reach a connection on which its packet id means another message.

mod broker_url;
mod client;
mod codec;
mod connection;
pub mod filter;
mod publisher;
mod v3;

pub use broker_url::BrokerUrl;
pub use client::{Client, ClientOptions};
pub use codec::Version;
pub use connection::Connection;
pub use publisher::Publisher;
pub use rmqtt_codec::{
    types::{Publish, QoS},
    v5::{self as packets, Packet},
};

/// Why a connection cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The socket failed.
    #[error("{0}")]
    Io(std::io::Error),
    /// The peer closed the connection.
    #[error("the other side closed the connection")]
    Closed,
    /// The peer said nothing for too long.
    #[error("the other side has gone silent")]
    Silent,
    /// The peer broke the protocol.
    #[error("not valid MQTT: {0}")]
    Protocol(String),
    /// The broker said no.
    #[error("the broker refused {0}")]
    Refused(String),
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            // TLS reports a peer that hangs up with no farewell. Packets state their lengths, so none is taken cut short.
            std::io::ErrorKind::UnexpectedEof => Self::Closed,
            _ => Self::Io(gapless_security::tls::explain(error)),
        }
    }
}

/// A message that is not retained. It goes at QoS 1 if it has a packet id, else at QoS 0.
pub fn publish(
    topic: bytestring::ByteString,
    payload: bytes::Bytes,
    packet_id: Option<std::num::NonZeroU16>,
) -> Publish {
    let qos = if packet_id.is_some() { QoS::AtLeastOnce } else { QoS::AtMostOnce };
    Publish { dup: false, retain: false, qos, topic, packet_id, payload, properties: None }
}
