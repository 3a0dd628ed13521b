//! Brokers and stores that fail when a test says so.

use std::num::NonZeroU16;

use gapless_mqtt::{
    Connection, Packet,
    packets::{ConnectAck, PublishAck, SubscribeAck, SubscribeAckReason},
};
use gapless_tests::{PATIENCE, Pipeline, Process, free_port, mosquitto_program, until};
use tokio::{
    net::{TcpListener, TcpStream},
    time::timeout,
};

/// A Mosquitto that no other test hears, and that saves nothing.
pub(super) struct Mosquitto {
    pub(super) url: String,
    port: u16,
    process: Option<Process>,
}

impl Mosquitto {
    pub(super) async fn start(pipeline: &Pipeline, settings: &str) -> Self {
        let port = free_port();
        let mut broker = Self { url: format!("mqtt://127.0.0.1:{port}"), port, process: None };
        broker.restart(pipeline, settings).await;
        broker
    }

    /// `kill -9`, and a start with these settings.
    pub(super) async fn restart(&mut self, pipeline: &Pipeline, settings: &str) {
        self.process = None;
        let config = format!("listener {} 127.0.0.1\nallow_anonymous true\n{settings}\n", self.port);
        pipeline.write("mosquitto.conf", &config);
        let mut command = mosquitto_program("mosquitto", &pipeline.path(""));
        command.args(["-c", "mosquitto.conf"]);
        self.process = Some(Process::start(command, 0));
        until("Mosquitto listens", async || TcpStream::connect(("127.0.0.1", self.port)).await.ok()).await;
    }
}

/// A broker whose every packet the test writes.
pub(super) struct ScriptedBroker {
    pub(super) url: String,
    listener: TcpListener,
}

impl ScriptedBroker {
    pub(super) async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        Self { url: format!("mqtt://{}", listener.local_addr().unwrap()), listener }
    }

    /// The next client, with this CONNACK queued. A bridge's second connection, which watches `$SYS`, is turned away.
    pub(super) async fn accept(&self, ack: ConnectAck) -> Connection<TcpStream> {
        loop {
            let (stream, _) = timeout(PATIENCE, self.listener.accept()).await.expect("a client connects").unwrap();
            let mut connection = Connection::new(stream, None);
            if let Ok(Packet::Connect(connect)) = connection.receive(PATIENCE).await
                && !connect.client_id.ends_with("-watch")
            {
                connection.queue(Packet::ConnectAck(ack.into())).unwrap();
                return connection;
            }
        }
    }

    /// The next bridge, once it has asked for its subscription and dropped any earlier one.
    pub(super) async fn accept_bridge(&self, ack: ConnectAck) -> Connection<TcpStream> {
        let mut connection = self.accept(ack).await;
        let Packet::Subscribe(asked) = connection.receive(PATIENCE).await.unwrap() else { panic!("no SUBSCRIBE") };
        let status = vec![SubscribeAckReason::GrantedQos1; asked.topic_filters.len()];
        let ack = SubscribeAck { packet_id: asked.packet_id, properties: vec![], reason_string: None, status };
        connection.queue(Packet::SubscribeAck(ack)).unwrap();
        assert!(matches!(connection.receive(PATIENCE).await.unwrap(), Packet::Unsubscribe(_)));
        connection
    }
}

/// A native reading at QoS 1.
pub(super) fn numbered(packet_id: usize, payload: impl Into<bytes::Bytes>) -> Packet {
    let packet_id = NonZeroU16::new(packet_id as u16);
    Packet::Publish(gapless_mqtt::publish("gapless/readings".into(), payload.into(), packet_id).into())
}

pub(super) fn acknowledgement(packet_id: NonZeroU16) -> Packet {
    Packet::PublishAck(PublishAck { packet_id, ..Default::default() })
}

/// Standalone's database, behind its back.
pub(super) fn sqlite(pipeline: &Pipeline) -> rusqlite::Connection {
    let store = rusqlite::Connection::open(pipeline.path("data/gapless.db")).unwrap();
    store.busy_timeout(PATIENCE).unwrap();
    store
}

/// Standalone can write nothing until this is dropped.
pub(super) fn lock_store(pipeline: &Pipeline) -> rusqlite::Connection {
    let store = sqlite(pipeline);
    store.execute_batch("BEGIN IMMEDIATE").unwrap();
    store
}
