//! The MQTT connection to the centre, or to a broker on the way. It reconnects for ever.
//! - It is a lossy pipe. Everything goes at QoS 0 on a clean session, since only the centre's receipt proves
//!   anything. So no broker's window can fill, and no state can outlive a connection.
//! - A link that has gone silent is noticed within half a minute while sending, and three minutes while idle.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use gapless_model::GatewayId;
use gapless_mqtt::{BrokerUrl, Client, ClientOptions, Error, Packet, QoS, packets::PublishProperties};
use gapless_service::logs::Throttle;
use gapless_wire::{
    Receipt,
    topic::{self, Channel},
};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::task::AbortOnDropHandle;
use tracing::warn;

use crate::{commands::Port, sender::back_off};

const KEEP_ALIVE_SECONDS: u16 = 120;
/// With no word from the other end this long after sending, ping it; this long after that, hang up.
const PING_AFTER: Duration = Duration::from_secs(5);
const PONG_WITHIN: Duration = Duration::from_secs(20);
/// A broker may answer pings and yet have lost our subscription. With no receipt for this long, connect afresh.
const RECEIPT_WITHIN: Duration = Duration::from_secs(90);
/// A connection that lasted this long starts the back-off afresh.
const STEADY_AFTER: Duration = Duration::from_secs(10);
/// Past either of these, messages are dropped, as any link may drop them.
const QUEUED_MESSAGES_MAX: usize = 1024;
const UNSENT_BYTES_MAX: usize = 8 << 20;
const QUEUED_EVENTS_MAX: usize = 64;
/// Nothing rides on a longer message, which might then pass a broker's limit.
const RIDDEN_BYTES_MAX: usize = 512 << 10;
const RIDER_HEADER_BYTES: usize = 3;

/// What happened on the link.
#[derive(Debug)]
pub enum LinkEvent {
    /// It is connected, and subscribed to its downlink.
    Up,
    /// It failed or could not be made, for this reason. It is tried again.
    Down(String),
    /// A receipt came.
    Receipt(Receipt),
    /// Something else came from the centre.
    Message(Channel, Vec<u8>),
}

/// A gateway's link. Dropping it hangs up.
pub struct Link {
    outgoing: mpsc::Sender<(Channel, Vec<u8>)>,
    events: mpsc::Receiver<LinkEvent>,
    traffic: Arc<[AtomicU64; 2]>,
    batch_bytes_max: Arc<AtomicUsize>,
    _task: AbortOnDropHandle<()>,
}

impl Link {
    /// Starts connecting, with the gateway's name as the client id.
    pub fn start(url: BrokerUrl, gateway: GatewayId) -> Self {
        Self::start_with(url, gateway, None)
    }

    /// Commands and their replies go straight through the port, ahead of whatever else is queued.
    pub(crate) fn start_with(url: BrokerUrl, gateway: GatewayId, commands: Option<Port>) -> Self {
        let (outgoing, queued) = mpsc::channel(QUEUED_MESSAGES_MAX);
        let (reports, events) = mpsc::channel(QUEUED_EVENTS_MAX);
        let (traffic, batch_bytes_max) = (Arc::default(), Arc::new(AtomicUsize::new(usize::MAX)));
        let options = ClientOptions { url, client_id: gateway.to_string(), persistent: false, version: None };
        let task = Task {
            options,
            gateway,
            queued,
            reports,
            commands,
            traffic: Arc::clone(&traffic),
            batch_bytes_max: batch_bytes_max.clone(),
        };
        Self { outgoing, events, traffic, batch_bytes_max, _task: AbortOnDropHandle::new(tokio::spawn(task.run())) }
    }

    /// Publishes without waiting. The message is dropped if the link is down.
    pub fn send(&self, channel: Channel, payload: Vec<u8>) {
        self.outgoing.try_send((channel, payload)).ok();
    }

    /// Waits for the next event. Safe to cancel.
    pub async fn next(&mut self) -> LinkEvent {
        match self.events.recv().await {
            Some(event) => event,
            // The runtime is shutting down.
            None => std::future::pending().await,
        }
    }

    /// An event that has already happened.
    pub fn try_next(&mut self) -> Option<LinkEvent> {
        self.events.try_recv().ok()
    }

    /// The largest batch that the broker said it takes, as of the last [`LinkEvent::Up`].
    pub fn batch_bytes_max(&self) -> usize {
        self.batch_bytes_max.load(Relaxed)
    }

    /// How many bytes of MQTT it has written, and how many read.
    pub fn traffic(&self) -> (u64, u64) {
        (self.traffic[0].load(Relaxed), self.traffic[1].load(Relaxed))
    }
}

struct Task {
    options: ClientOptions,
    gateway: GatewayId,
    queued: mpsc::Receiver<(Channel, Vec<u8>)>,
    reports: mpsc::Sender<LinkEvent>,
    commands: Option<Port>,
    traffic: Arc<[AtomicU64; 2]>,
    batch_bytes_max: Arc<AtomicUsize>,
}

impl Task {
    async fn run(mut self) {
        let (mut failures, mut random) = (0, fastrand::Rng::new());
        loop {
            let error = match Client::connect_with_keep_alive(&self.options, KEEP_ALIVE_SECONDS).await {
                Ok(client) => {
                    let since = Instant::now();
                    let Err(error) = self.serve(client).await;
                    failures = if since.elapsed() < STEADY_AFTER { failures } else { 0 };
                    error
                }
                Err(error) => error,
            };
            self.reports.send(LinkEvent::Down(format!("{}: {error}", self.options.url))).await.ok();
            failures += 1;
            sleep(back_off(failures, &mut random)).await;
        }
    }

    async fn serve(&mut self, mut client: Client) -> Result<std::convert::Infallible, Error> {
        static UNREADABLE: Throttle = Throttle::new();
        while self.queued.try_recv().is_ok() {}
        client.subscribe(&[topic::downlink_filter(&self.gateway)], QoS::AtMostOnce)?;
        self.batch_bytes_max.store(client.payload_bytes_max(&Channel::Batch.of(&self.gateway)), Relaxed);
        let mut watchdog = Watchdog::new();
        let mut counted = (0, 0);
        loop {
            while let Some(packet) = client.next_packet()? {
                watchdog.heard();
                let event = match packet {
                    Packet::SubscribeAck(_) => {
                        self.commands.iter().for_each(Port::connected);
                        LinkEvent::Up
                    }
                    Packet::Publish(publish) => match topic::parse(&publish.topic) {
                        Some((_, Channel::Receipt)) => match Receipt::decode(&publish.payload) {
                            Ok(receipt) => {
                                watchdog.receipt_by = None;
                                LinkEvent::Receipt(receipt)
                            }
                            Err(refusal) if UNREADABLE.allows() => {
                                warn!(%refusal, "ignoring a receipt that cannot be read");
                                continue;
                            }
                            Err(_) => continue,
                        },
                        Some((_, Channel::Command)) => {
                            self.commands.iter().for_each(|port| port.offer(&publish.payload));
                            continue;
                        }
                        Some((_, channel)) => LinkEvent::Message(channel, publish.payload.to_vec()),
                        None => continue,
                    },
                    _ => continue,
                };
                self.reports.send(event).await.ok();
            }
            let (sent, received) = client.traffic();
            self.traffic[0].fetch_add(sent - counted.0, Relaxed);
            self.traffic[1].fetch_add(received - counted.1, Relaxed);
            counted = (sent, received);
            let alarm = watchdog.alarm();
            tokio::select! {
                biased;
                Some(reply) = next_reply(&mut self.commands) => if client.unsent_bytes() < 2 * UNSENT_BYTES_MAX {
                    let publish = gapless_mqtt::publish(Channel::Reply.of(&self.gateway).into(), reply.into(), None);
                    client.offer(publish)?;
                },
                moved = client.exchange(true) => moved?,
                Some((channel, payload)) = self.queued.recv() => if client.unsent_bytes() < UNSENT_BYTES_MAX {
                    watchdog.sent(channel);
                    let has_room = payload.len() < RIDDEN_BYTES_MAX && channel != Channel::Answer;
                    let rider = self.commands.as_ref().filter(|_| has_room).and_then(Port::take_rider);
                    let mut publish = gapless_mqtt::publish(channel.of(&self.gateway).into(), payload.into(), None);
                    let room = client.payload_bytes_max(&publish.topic).saturating_sub(publish.payload.len());
                    let rider = rider.filter(|rider| RIDER_HEADER_BYTES + rider.len() <= room);
                    publish.properties =
                        rider.map(|rider| PublishProperties { correlation_data: Some(rider), ..Default::default() });
                    client.offer(publish)?;
                },
                () = sleep_until(alarm.unwrap_or_else(Instant::now)), if alarm.is_some() => {
                    watchdog.ring()?;
                    client.queue(Packet::PingRequest)?;
                }
            }
        }
    }
}

async fn next_reply(commands: &mut Option<Port>) -> Option<Vec<u8>> {
    commands.as_mut()?.replies.recv().await
}

/// Notices a link that takes batches and gives nothing back.
struct Watchdog {
    ping_at: Option<Instant>,
    word_by: Option<Instant>,
    receipt_by: Option<Instant>,
}

impl Watchdog {
    fn new() -> Self {
        Self { ping_at: None, word_by: Some(Instant::now() + PONG_WITHIN), receipt_by: None }
    }

    fn sent(&mut self, channel: Channel) {
        if channel == Channel::Batch {
            self.ping_at.get_or_insert(Instant::now() + PING_AFTER);
            self.receipt_by.get_or_insert(Instant::now() + RECEIPT_WITHIN);
        }
    }

    fn heard(&mut self) {
        (self.ping_at, self.word_by) = (None, None);
    }

    fn alarm(&self) -> Option<Instant> {
        [self.ping_at, self.word_by, self.receipt_by].into_iter().flatten().min()
    }

    /// Fails the connection, unless it is only time for a ping.
    fn ring(&mut self) -> Result<(), Error> {
        let now = Instant::now();
        if self.word_by.is_some_and(|by| by <= now) {
            return Err(Error::Silent);
        }
        if self.receipt_by.is_some_and(|by| by <= now) {
            return Err(std::io::Error::other("connected, but no receipts come: is the centre running?").into());
        }
        self.ping_at = None;
        self.word_by.get_or_insert(now + PONG_WITHIN);
        Ok(())
    }
}
