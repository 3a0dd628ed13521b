//! The real link and threads, against a broker that misbehaves.

use std::time::Duration;

use gapless_edge::{Edge, Link, LinkEvent, Policy, Settings};
use gapless_model::{Batch, Sink};
use gapless_mqtt::{
    BrokerUrl, Connection, Packet,
    packets::{ConnectAck, SubscribeAck, SubscribeAckReason},
};
use gapless_wire::topic::{self, Channel};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    time::Instant,
};

use crate::support::*;

const PATIENCE: Duration = Duration::from_secs(120);

/// It remembers nothing between connections, and never sends a PUBACK.
struct Broker(TcpListener);

impl Broker {
    async fn start() -> (Self, BrokerUrl) {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a port");
        let url = listener.local_addr().expect("an address").to_string().parse().expect("a URL");
        (Self(listener), url)
    }

    /// The next connection, once it has subscribed to its receipts.
    async fn accept(&self) -> Connection<TcpStream> {
        loop {
            if let Some(connection) = self.handshake().await {
                return connection;
            }
        }
    }

    /// Nothing if the agent had tired of waiting for us.
    async fn handshake(&self) -> Option<Connection<TcpStream>> {
        let mut connection = Connection::new(self.0.accept().await.expect("a connection").0, None);
        assert!(
            matches!(connection.receive(PATIENCE).await, Ok(Packet::Connect(connect)) if connect.client_id == GATEWAY)
        );
        connection.queue(Packet::ConnectAck(Box::<ConnectAck>::default())).expect("room");
        let Ok(Packet::Subscribe(asked)) = connection.receive(PATIENCE).await else { return None };
        assert_eq!(asked.topic_filters[0].0, "gapless/downlink/site/+");
        let (properties, reason_string, status) = (vec![], None, vec![SubscribeAckReason::GrantedQos0]);
        let ack = SubscribeAck { packet_id: asked.packet_id, properties, reason_string, status };
        connection.queue(Packet::SubscribeAck(ack)).expect("room");
        connection.exchange(false).await.ok().map(|()| connection)
    }

    /// Answers as a centre does, for ever.
    async fn serve(&self, centre: &mut Notebook) {
        let mut connection = self.accept().await;
        loop {
            let Packet::Publish(publish) = connection.receive(PATIENCE).await.expect("a packet") else { continue };
            let (gateway, channel) = topic::parse(&publish.topic).expect("one of our topics");
            for receipt in centre.receive(channel, &publish.payload, gapless_model::Timestamp::now()) {
                let publish = gapless_mqtt::publish(Channel::Receipt.of(&gateway).into(), receipt.into(), None);
                connection.queue(Packet::Publish(publish.into())).expect("room");
            }
        }
    }
}

async fn until_drained(edge: &Edge) {
    while edge.handle().status().await.expect("a status").counts.waiting > 0 {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

#[tokio::test]
async fn a_link_that_goes_silent_while_sending_is_dropped_within_half_a_minute_and_subscribes_again() {
    let (broker, url) = Broker::start().await;
    let mut link = Link::start(url, name(GATEWAY));
    let mut silent = broker.accept().await;
    assert!(matches!(link.next().await, LinkEvent::Up));
    link.send(Channel::Batch, vec![1]);
    silent.receive(PATIENCE).await.unwrap();
    tokio::time::pause();
    let since = Instant::now();
    assert!(matches!(link.next().await, LinkEvent::Down(cause) if cause.contains("silent")));
    assert!(since.elapsed() < seconds(30));
    tokio::time::resume();
    let _again = broker.accept().await;
    assert!(matches!(link.next().await, LinkEvent::Up));
}

#[tokio::test]
async fn a_broker_that_answers_pings_and_passes_no_receipts_is_left_and_joined_afresh() {
    let (broker, url) = Broker::start().await;
    let mut link = Link::start(url, name(GATEWAY));
    let mut deaf = broker.accept().await;
    assert!(matches!(link.next().await, LinkEvent::Up));
    for _ in 0..20 {
        link.send(Channel::Batch, vec![1]);
        if deaf.receive(PATIENCE).await.is_err() {
            break;
        }
        deaf.queue(Packet::PingResponse).unwrap();
        deaf.exchange(false).await.ok();
        tokio::time::sleep(Duration::from_millis(20)).await;
        tokio::time::pause();
        tokio::time::advance(seconds(5)).await;
        tokio::time::resume();
    }
    assert!(matches!(link.next().await, LinkEvent::Down(cause) if cause.contains("no receipts")));
    broker.accept().await;
}

#[tokio::test(start_paused = true)]
async fn gateways_that_lose_their_broker_together_reconnect_apart_and_at_most_ten_seconds_on() {
    // Bound and not listening, so that it refuses connections.
    let gone = TcpSocket::new_v4().unwrap();
    gone.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let (url, start): (BrokerUrl, _) = (gone.local_addr().unwrap().to_string().parse().unwrap(), Instant::now());
    let tries = async |_| {
        let (mut link, mut times) = (Link::start(url.clone(), name(GATEWAY)), vec![]);
        while times.len() < 10 {
            assert!(matches!(link.next().await, LinkEvent::Down(_)));
            times.push(start.elapsed());
        }
        times
    };
    // A paused clock leaps to the next timer while a socket is waited for, so one is always near.
    let ticking = async {
        loop {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    let fleet = tokio::select! { fleet = futures::future::join_all((0..200).map(tries)) => fleet, () = ticking => unreachable!() };
    assert!(fleet.iter().all(|times| (seconds(4)..seconds(11)).contains(&(times[9] - times[8]))));
    let busiest_second = (0..60).map(|second| fleet.iter().filter(|times| times[9].as_secs() == second).count()).max();
    assert!((Some(1)..Some(80)).contains(&busiest_second), "{busiest_second:?} of 200");
}

#[tokio::test(flavor = "multi_thread")]
async fn what_a_broker_took_before_it_restarted_with_no_state_is_sent_again_under_the_prefix() {
    let ((broker, url), directory) = (Broker::start().await, tempfile::tempdir().unwrap());
    let settings = Settings { device_prefix: "north/".into(), ..Settings::new(GATEWAY, directory.path(), url) };
    let edge = Edge::start(settings).await.unwrap();
    edge.handle().record(readings(0..3000)).await.unwrap();
    let mut forgetful = broker.accept().await;
    while !matches!(forgetful.receive(PATIENCE).await.unwrap(), Packet::Publish(publish) if publish.topic.ends_with("batch"))
    {
    }
    drop(forgetful);
    let mut centre = Notebook::default();
    tokio::select! { () = broker.serve(&mut centre) => (), () = until_drained(&edge) => () }
    assert_eq!(centre.indexes(), (0..3000).collect::<Vec<_>>());
    assert!(centre.rows.values().all(|row| row.device().as_str() == format!("north/wt-{}", index_of(row) % 3)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_spool_holds_up_a_source_that_can_wait_and_turns_away_one_that_cannot() {
    let ((broker, url), directory) = (Broker::start().await, tempfile::tempdir().unwrap());
    let settings = Settings { limits: limits(256, Policy::Refuse), ..Settings::new(GATEWAY, directory.path(), url) };
    let edge = Edge::start(settings).await.unwrap();
    let batch = |indexes| Batch { readings: readings(indexes), ..Batch::default() };
    let mut next = 0;
    while edge.handle().offer(batch(next..next + 1000)).await.await.is_ok() {
        next += 1000;
    }
    let mut held_up = edge.handle().submit(batch(next..next + 1000)).await;
    assert!(tokio::time::timeout(Duration::from_millis(600), &mut held_up).await.is_err());
    let counts = edge.handle().status().await.unwrap().counts;
    assert_eq!((counts.collected, counts.refused), (next, 1000));
    let mut centre = Notebook::default();
    tokio::select! { () = broker.serve(&mut centre) => (), () = async { held_up.await.unwrap(); until_drained(&edge).await } => () }
    assert_eq!(centre.indexes(), (0..next + 1000).collect::<Vec<_>>());
}

#[tokio::test(flavor = "multi_thread")]
async fn many_producers_share_syncs_and_a_position_outlasts_a_restart() {
    let ((_broker, url), directory) = (Broker::start().await, tempfile::tempdir().unwrap());
    let settings = Settings::new(GATEWAY, directory.path(), url);
    let edge = Edge::start(settings.clone()).await.unwrap();
    let (handle, mut outcomes) = (edge.handle(), vec![]);
    for reading in readings(0..2000) {
        let position = index_of(&reading).to_string().into();
        outcomes.push(handle.submit_at(Batch { readings: vec![reading], ..Batch::default() }, "log", position).await);
    }
    futures::future::try_join_all(outcomes).await.unwrap();
    edge.stop().await;
    let segments = std::fs::read_dir(directory.path()).unwrap().map(|entry| entry.unwrap().path());
    let bytes =
        segments.filter(|path| path.extension() == Some("seg".as_ref())).flat_map(|path| std::fs::read(path).unwrap());
    let commits = bytes.collect::<Vec<_>>().windows(4).filter(|magic| magic == b"\xF7GS1").count();
    assert!((1..1000).contains(&commits), "{commits} commits");
    let edge = Edge::start(settings).await.unwrap();
    assert_eq!(edge.handle().position("log"), Some(b"1999".into()));
    assert_eq!(edge.handle().status().await.unwrap().counts.waiting, 2000);
}
