//! The worst broker that MQTT allows. It acknowledges everything, keeps no session, and drops whatever a subscriber is
//! not there to take at once.

use std::{
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use gapless_mqtt::{Connection, Error, Packet, Publish, filter, packets};
use parking_lot::Mutex;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::mpsc,
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

const QUEUED_MESSAGES_MAX: usize = 16;

#[derive(Default)]
struct State {
    subscriptions: Mutex<Vec<(String, mpsc::Sender<Publish>)>>,
    dropped: AtomicU64,
}

pub(crate) struct Broker {
    pub(crate) address: SocketAddr,
    state: Arc<State>,
    _task: AbortOnDropHandle<()>,
}

impl Broker {
    pub(crate) fn start() -> io::Result<Self> {
        let (listener, state) = (crate::stage::free_port()?.listen(64)?, Arc::<State>::default());
        let (address, task) = (listener.local_addr()?, tokio::spawn(accept(listener, state.clone())));
        Ok(Self { address, state, _task: AbortOnDropHandle::new(task) })
    }

    /// How many messages have reached nobody.
    pub(crate) fn dropped(&self) -> u64 {
        self.state.dropped.load(Relaxed)
    }
}

async fn accept(listener: TcpListener, state: Arc<State>) {
    let mut clients = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        clients.spawn(serve(Connection::new(stream, None), state.clone()));
    }
}

async fn serve(mut client: Connection<TcpStream>, state: Arc<State>) -> Result<(), Error> {
    let (outlet, mut queued) = mpsc::channel(QUEUED_MESSAGES_MAX);
    loop {
        while let Some(packet) = client.next_packet()? {
            state.answer(packet, &outlet).map_or(Ok(()), |answer| client.queue(answer))?;
        }
        tokio::select! {
            Some(message) = queued.recv(), if client.unsent_bytes() == 0 => client.queue(Packet::Publish(Box::new(message)))?,
            moved = client.exchange(true) => moved?,
        }
    }
}

impl State {
    fn answer(&self, packet: Packet, outlet: &mpsc::Sender<Publish>) -> Option<Packet> {
        let mut subscriptions = self.subscriptions.lock();
        subscriptions.retain(|(_, outlet)| !outlet.is_closed());
        match packet {
            Packet::Connect(_) => {
                let ack = packets::ConnectAck { subscription_identifiers_available: false, ..Default::default() };
                Some(Packet::ConnectAck(Box::new(ack)))
            }
            Packet::Subscribe(packets::Subscribe { packet_id, topic_filters, .. }) => {
                subscriptions.extend(topic_filters.iter().map(|(wanted, _)| (wanted.to_string(), outlet.clone())));
                let status = vec![packets::SubscribeAckReason::GrantedQos1; topic_filters.len()];
                let ack = packets::SubscribeAck { packet_id, properties: vec![], reason_string: None, status };
                Some(Packet::SubscribeAck(ack))
            }
            Packet::Publish(publish) => {
                let message = gapless_mqtt::publish(publish.topic.clone(), publish.payload.clone(), None);
                let mut takers = subscriptions.iter().filter(|(wanted, _)| filter::matches(wanted, &publish.topic));
                if takers.next().is_none_or(|(_, outlet)| outlet.try_send(message).is_err()) {
                    self.dropped.fetch_add(1, Relaxed);
                }
                let ack = |packet_id| Packet::PublishAck(packets::PublishAck { packet_id, ..Default::default() });
                publish.packet_id.map(ack)
            }
            Packet::PingRequest => Some(Packet::PingResponse),
            _ => None,
        }
    }
}
