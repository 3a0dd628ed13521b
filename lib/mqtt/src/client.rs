//! The client's end of a connection: the handshake, subscribing, and noticing a dead link.

use std::{
    hash::BuildHasher,
    io::ErrorKind,
    num::{NonZeroU16, NonZeroU32},
    time::Duration,
};

use gapless_security::tls::Stream;
use tokio::time::{Interval, MissedTickBehavior, interval_at, timeout};

use crate::{
    BrokerUrl, Connection, Error, Packet, Publish, QoS, Version,
    packets::{self, ConnectAckReason, DisconnectReasonCode, SubscribeAckReason},
};

const HANDSHAKE: Duration = Duration::from_secs(10);
const KEEP_ALIVE_SECONDS: u16 = 30;
/// The fixed header, the packet id, and the lengths of the topic and the properties.
const PUBLISH_HEADER_BYTES_MAX: usize = 5 + 2 + 2 + 4;

/// How to connect.
#[derive(Clone)]
pub struct ClientOptions {
    /// The broker.
    pub url: BrokerUrl,
    /// Names the session.
    pub client_id: String,
    /// Whether the broker keeps the session, and queues for it, while we are away.
    pub persistent: bool,
    /// With none, MQTT 5 is tried and then 3.1.1.
    pub version: Option<Version>,
}

impl ClientOptions {
    /// A session that leaves nothing behind, named for its purpose and at random.
    pub fn passing(url: BrokerUrl, purpose: &str) -> Self {
        Self {
            url,
            client_id: format!("gapless-{purpose}-{:08x}", fastrand::u32(..)),
            persistent: false,
            version: None,
        }
    }
}

/// A connection that a broker has accepted.
pub struct Client {
    connection: Connection<Stream>,
    keep_alive: Duration,
    pings: Interval,
    window: u16,
    numbers_subscriptions: bool,
    subscribing: Vec<String>,
}

impl Client {
    /// Connects once.
    pub async fn connect(options: &ClientOptions) -> Result<Self, Error> {
        Self::connect_with_keep_alive(options, KEEP_ALIVE_SECONDS).await
    }

    /// Connects once, and pings twice in this many seconds.
    pub async fn connect_with_keep_alive(options: &ClientOptions, seconds: u16) -> Result<Self, Error> {
        match Self::negotiate(options, seconds).await {
            Err(error) => Err(options.url.check_expiry().map_or_else(Error::Io, |()| error)),
            connected => connected,
        }
    }

    async fn negotiate(options: &ClientOptions, seconds: u16) -> Result<Self, Error> {
        let first = Self::connect_as(options, options.version.unwrap_or(Version::V5), seconds).await;
        let may_be_old = |error: &Error| match error {
            Error::Io(error) => error.kind() == ErrorKind::ConnectionReset,
            error => matches!(error, Error::Closed | Error::Protocol(_)),
        };
        if options.version.is_some() || !first.as_ref().is_err_and(may_be_old) {
            return first;
        }
        // An older broker answers MQTT 5 in its own form, or hangs up. But so does one that is starting, and 3.1.1 is
        // far slower, so MQTT 5 gets another try once the broker is known to be up.
        Self::connect_as(options, Version::V3, seconds).await?.close().await;
        match Self::connect_as(options, Version::V5, seconds).await {
            Err(error) if may_be_old(&error) => Self::connect_as(options, Version::V3, seconds).await,
            outcome => outcome,
        }
    }

    async fn connect_as(options: &ClientOptions, version: Version, keep_alive_seconds: u16) -> Result<Self, Error> {
        let login = options.url.login()?;
        let stream = timeout(HANDSHAKE, options.url.open()).await.or(Err(Error::Silent))??;
        let mut connection = Connection::new(stream, Some(version));
        connection.queue(Packet::Connect(Box::new(packets::Connect {
            client_id: options.client_id.as_str().into(),
            clean_start: !options.persistent,
            session_expiry_interval_secs: if options.persistent { u32::MAX } else { 0 },
            keep_alive: keep_alive_seconds,
            // Mosquitto reads an absent Receive Maximum as its own small default.
            receive_max: Some(NonZeroU16::MAX),
            username: login.as_ref().map(|login| login.username.as_str().into()),
            password: login.and_then(|login| login.password).map(Into::into),
            ..Default::default()
        })))?;
        let Packet::ConnectAck(ack) = connection.receive(HANDSHAKE).await? else {
            return Err(Error::Protocol("CONNECT was not answered with CONNACK".into()));
        };
        match ack.reason_code {
            ConnectAckReason::Success => {}
            ConnectAckReason::UnsupportedProtocolVersion => return Err(Error::Protocol("another version".into())),
            reason @ (ConnectAckReason::NotAuthorized | ConnectAckReason::BadUserNameOrPassword) => {
                let cause = "our credentials are missing, wrong or revoked";
                return Err(Error::Refused(format!("the connection: {reason:?}: {cause}")));
            }
            reason => return Err(Error::Refused(format!("the connection: {reason:?}"))),
        }
        connection.limit_packets(ack.max_packet_size);
        let keep_alive = ack.server_keepalive_sec.filter(|seconds| *seconds > 0).unwrap_or(keep_alive_seconds);
        let keep_alive = Duration::from_secs(keep_alive.min(keep_alive_seconds).into());
        let mut pings = interval_at(tokio::time::Instant::now() + keep_alive / 2, keep_alive / 2);
        pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (window, numbers_subscriptions) = (ack.receive_max.get(), ack.subscription_identifiers_available);
        Ok(Self { connection, keep_alive, pings, window, numbers_subscriptions, subscribing: vec![] })
    }

    /// The version that the broker accepted.
    pub fn version(&self) -> Option<Version> {
        self.connection.version()
    }

    /// How many unacknowledged messages the broker takes.
    pub fn window(&self) -> u16 {
        self.window
    }

    /// The period that was agreed with the broker.
    pub(crate) fn keep_alive(&self) -> Duration {
        self.keep_alive
    }

    /// The most payload and properties that the broker takes in a message on this topic.
    pub fn payload_bytes_max(&self, topic: &str) -> usize {
        self.connection.packet_bytes_max().saturating_sub(PUBLISH_HEADER_BYTES_MAX + topic.len())
    }

    /// Asks for these filters. [`next_packet`](Self::next_packet) fails if the broker refuses one.
    pub fn subscribe(&mut self, filters: &[String], qos: QoS) -> Result<(), Error> {
        self.subscribing = filters.to_vec();
        let retain_handling = packets::RetainHandling::AtSubscribeNew;
        let options = packets::SubscriptionOptions { qos, retain_handling, ..Default::default() };
        // Another set of filters gets another id, which has 28 bits.
        let hash = foldhash::quality::FixedState::default().hash_one(filters);
        let id = NonZeroU32::new(hash as u32 >> 4).filter(|_| self.numbers_subscriptions);
        let topic_filters = filters.iter().map(|filter| (filter.as_str().into(), options)).collect();
        let packet_id = NonZeroU16::MAX;
        self.queue(Packet::Subscribe(packets::Subscribe { packet_id, id, user_properties: vec![], topic_filters }))
    }

    /// As [`Connection::queue`].
    pub fn queue(&mut self, packet: Packet) -> Result<(), Error> {
        self.connection.queue(packet)
    }

    /// As [`Connection::offer`].
    pub fn offer(&mut self, message: Publish) -> Result<bool, Error> {
        self.connection.offer(message)
    }

    /// As [`Connection::traffic`].
    pub fn traffic(&self) -> (u64, u64) {
        self.connection.traffic()
    }

    /// As [`Connection::unsent_bytes`].
    pub fn unsent_bytes(&self) -> usize {
        self.connection.unsent_bytes()
    }

    /// As [`Connection::next_packet`], with the broker's refusals as errors.
    pub fn next_packet(&mut self) -> Result<Option<Packet>, Error> {
        let packet = self.connection.next_packet()?;
        match &packet {
            Some(Packet::Disconnect(why)) if why.reason_code == DisconnectReasonCode::SessionTakenOver => {
                Err(Error::Refused("to go on: another client has the same id; give each its own --client-id".into()))
            }
            Some(Packet::Disconnect(why)) => Err(Error::Refused(format!("to go on: {:?}", why.reason_code))),
            Some(Packet::SubscribeAck(ack)) => {
                let refused = |status: SubscribeAckReason| u8::from(status) >= 0x80;
                match self.subscribing.iter().zip(&ack.status).find(|(_, status)| refused(**status)) {
                    Some((filter, status)) => Err(Error::Refused(format!("the subscription to {filter}: {status:?}"))),
                    None => Ok(packet),
                }
            }
            _ => Ok(packet),
        }
    }

    /// As [`Connection::exchange`], and keeps the link alive or finds it dead.
    pub async fn exchange(&mut self, listen: bool) -> Result<(), Error> {
        tokio::select! {
            biased;
            _ = self.pings.tick() => self.connection.queue(Packet::PingRequest),
            moved = self.connection.exchange(listen) => moved,
        }?;
        if listen && self.connection.silence() > self.keep_alive * 5 / 4 { Err(Error::Silent) } else { Ok(()) }
    }

    /// Says goodbye.
    pub async fn close(mut self) {
        if self.queue(Packet::Disconnect(Default::default())).is_ok() {
            self.connection.close().await;
        }
    }
}
