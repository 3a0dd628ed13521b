//! Connections between clients and bridges. They carry real MQTT bytes.
//! - Packets keep their order, as on TCP, and those on their way are lost with their connection.
//! - A gateway's messages, all at QoS 0, may also be lost, repeated and overtaken, as behind a broker.

use std::{collections::BTreeMap, num::NonZeroU16, sync::Arc, time::Duration};

use gapless_model::DeviceId;
use gapless_mqtt::{Connection, Packet, Version, packets};
use gapless_wire::topic;
use parking_lot::Mutex;
use tokio::{
    io::DuplexStream,
    sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    time::{Instant, sleep, sleep_until},
};

use super::clock::Outage;
use crate::{
    faults::{Fault, any, up_to},
    journal::{self, Event},
};

const SOCKET_BYTES: usize = 16 << 10;
/// A client that has had no answer to its SUBSCRIBE for this long hangs up.
const HANDSHAKE: Duration = Duration::from_secs(5);

/// A load balancer in front of the bridges.
#[derive(Default)]
pub(crate) struct Network(Mutex<Vec<UnboundedSender<DuplexStream>>>);

impl Network {
    pub(crate) fn listen(&self) -> UnboundedReceiver<DuplexStream> {
        let (listener, streams) = unbounded_channel();
        self.0.lock().push(listener);
        streams
    }

    fn dial(&self) -> Option<DuplexStream> {
        let mut listeners = self.0.lock();
        listeners.retain(|listener| !listener.is_closed());
        let (near, far) = tokio::io::duplex(SOCKET_BYTES);
        fastrand::choice(listeners.iter())?.send(far).ok().map(|()| near)
    }
}

pub(crate) enum Heard {
    Up,
    Packet(Packet),
    Down,
}

#[derive(Clone, Copy, Debug, Hash, PartialEq)]
enum Way {
    Up,
    Down,
}

/// A client's end. It connects and subscribes to its downlink, again and again.
pub(crate) struct Line {
    network: Arc<Network>,
    client: DeviceId,
    cut: Outage,
    is_lossy: bool,
    connection: Option<Connection<DuplexStream>>,
    /// When it next dials or, during a handshake, gives up.
    alarm: Option<Instant>,
    on_the_way: BTreeMap<(Instant, u64), (Way, Packet)>,
    last_in_order: Instant,
    carried: u64,
}

impl Line {
    pub(crate) fn new(network: Arc<Network>, client: DeviceId, cut: Outage, is_lossy: bool) -> Self {
        let (now, on_the_way) = (Instant::now(), BTreeMap::new());
        let alarm = Some(now + up_to(200));
        Self { network, client, cut, is_lossy, connection: None, alarm, on_the_way, last_in_order: now, carried: 0 }
    }

    /// With no connection, it is dropped.
    pub(crate) fn send(&mut self, packet: Packet) {
        if self.connection.is_some() {
            self.carry(Way::Up, packet);
        }
    }

    /// Safe to cancel.
    pub(crate) async fn next(&mut self) -> Heard {
        loop {
            let is_due = self.alarm.is_some_and(|at| at <= Instant::now());
            if self.connection.is_some() && (is_due || self.cut.is_on()) {
                return self.hang_up();
            } else if is_due {
                self.dial();
            }
            while let Some(packet) = self.connection.as_mut().and_then(|near| near.next_packet().unwrap()) {
                self.carry(Way::Down, packet);
            }
            if let Some(heard) = self.deliver() {
                return heard;
            }
            let arrival = self.on_the_way.keys().next().map(|(at, _)| *at);
            let wake_at = arrival.into_iter().chain(self.alarm).min();
            let Some(connection) = &mut self.connection else {
                sleep_until(wake_at.expect("with no connection there is an alarm")).await;
                continue;
            };
            tokio::select! {
                biased;
                moved = connection.exchange(true) => if moved.is_err() {
                    return self.hang_up();
                },
                () = sleep_until(wake_at.unwrap_or_else(Instant::now)), if wake_at.is_some() => {}
            }
        }
    }

    fn dial(&mut self) {
        let stream = if self.cut.is_on() { None } else { self.network.dial() };
        self.connection = stream.map(|stream| Connection::new(stream, Some(Version::V5)));
        self.alarm = Some(Instant::now() + if self.connection.is_some() { HANDSHAKE } else { up_to(1000) });
        let client_id = self.client.as_str().into();
        self.send(Packet::Connect(Box::new(packets::Connect { client_id, clean_start: true, ..Default::default() })));
        self.send(Packet::Subscribe(packets::Subscribe {
            packet_id: NonZeroU16::MAX,
            id: None,
            user_properties: vec![],
            topic_filters: vec![(topic::downlink_filter(&self.client).into(), Default::default())],
        }));
    }

    fn hang_up(&mut self) -> Heard {
        let connection = self.connection.take();
        if Fault::HalfOpenConnection.strikes(2) {
            tokio::spawn(async move {
                sleep(up_to(30_000)).await;
                drop(connection);
            });
        }
        self.on_the_way.clear();
        self.alarm = Some(Instant::now() + up_to(500));
        Heard::Down
    }

    fn deliver(&mut self) -> Option<Heard> {
        loop {
            let (way, packet) = self.on_the_way.first_entry().filter(|due| due.key().0 <= Instant::now())?.remove();
            if let Packet::Publish(publish) = &packet {
                journal::note(Event::PacketDelivered, (way, &publish.topic, publish.payload.len()));
            }
            match (way, packet) {
                (Way::Up, packet) => self.connection.as_mut()?.queue(packet).unwrap(),
                (Way::Down, Packet::SubscribeAck(_)) => return self.alarm.take().map(|_| Heard::Up),
                (Way::Down, packet) => return Some(Heard::Packet(packet)),
            }
        }
    }

    fn carry(&mut self, way: Way, packet: Packet) {
        let (now, is_exposed) = (Instant::now(), self.is_lossy && matches!(packet, Packet::Publish(_)));
        let late = || now + up_to(any(&[100, 1000, 12_000]));
        if is_exposed && Fault::MessageRepeated.strikes(5) {
            self.arrive_at(late(), way, packet.clone());
        }
        if is_exposed && Fault::MessageDelayed.strikes(5) {
            self.arrive_at(late(), way, packet);
        } else if !(is_exposed && Fault::MessageLost.strikes(5)) {
            self.last_in_order = self.last_in_order.max(now + up_to(30));
            self.arrive_at(self.last_in_order, way, packet);
        }
    }

    fn arrive_at(&mut self, at: Instant, way: Way, packet: Packet) {
        self.carried += 1;
        self.on_the_way.insert((at, self.carried), (way, packet));
    }
}
