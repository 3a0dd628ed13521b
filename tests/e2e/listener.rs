//! The listener, packet by packet.

use std::{num::NonZeroU16, time::Duration};

use gapless_mqtt::{
    Connection, Error, Packet, Publish, QoS, Version,
    packets::{self, ConnectAckReason, DisconnectReasonCode, PublishAck2},
};
use gapless_tests::{Backend, PATIENCE, Pipeline};
use tokio::{io::AsyncWriteExt, net::TcpStream};

const ID: NonZeroU16 = NonZeroU16::new(7).unwrap();

pub(crate) struct Device {
    pub(crate) connection: Connection<TcpStream>,
    pub(crate) session_present: bool,
}

impl Device {
    pub(crate) async fn connect(pipeline: &Pipeline, version: Version, client_id: &str, keep_alive: u16) -> Self {
        let connect = packets::Connect {
            client_id: client_id.into(),
            keep_alive,
            session_expiry_interval_secs: 60,
            ..Default::default()
        };
        Self::open(pipeline, version, connect).await.unwrap()
    }

    pub(crate) async fn open(
        pipeline: &Pipeline,
        version: Version,
        connect: packets::Connect,
    ) -> Result<Self, ConnectAckReason> {
        let mut connection =
            Connection::new(TcpStream::connect(("127.0.0.1", pipeline.port)).await.unwrap(), Some(version));
        connection.queue(Packet::Connect(connect.into())).unwrap();
        let Packet::ConnectAck(ack) = connection.receive(PATIENCE).await.unwrap() else { panic!("no CONNACK") };
        match ack.reason_code {
            ConnectAckReason::Success => Ok(Self { connection, session_present: ack.session_present }),
            refusal => Err(refusal),
        }
    }

    pub(crate) async fn ask(&mut self, packet: Packet) -> Packet {
        self.connection.queue(packet).unwrap();
        self.receive().await
    }

    pub(crate) async fn receive(&mut self) -> Packet {
        self.connection.receive(PATIENCE).await.unwrap()
    }

    /// Which of the filters are granted.
    pub(crate) async fn subscribe(&mut self, filters: &[&str]) -> Vec<bool> {
        let topic_filters = filters.iter().map(|filter| ((*filter).into(), Default::default())).collect();
        let subscribe = packets::Subscribe { packet_id: ID, id: None, user_properties: vec![], topic_filters };
        let Packet::SubscribeAck(ack) = self.ask(Packet::Subscribe(subscribe)).await else { panic!("no SUBACK") };
        ack.status.into_iter().map(|status| u8::from(status) < 0x80).collect()
    }
}

/// A reading with no time, which nothing but MQTT itself can keep from being stored twice.
fn timeless(qos: QoS, dup: bool, value: u32) -> Packet {
    let publish =
        gapless_mqtt::publish("boiler".into(), value.to_string().into(), Some(ID).filter(|_| qos != QoS::AtMostOnce));
    Packet::Publish(Publish { qos, dup, ..publish }.into())
}

async fn values(pipeline: &Pipeline, at_least: usize) -> Vec<u64> {
    pipeline
        .readings("boiler", at_least)
        .await
        .iter()
        .map(|reading| reading["values"]["value"].as_u64().unwrap())
        .collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn qos_2_is_stored_once_across_a_takeover_and_a_qos_1_repeat_is_flagged() {
    for version in [Version::V3, Version::V5] {
        let pipeline = Pipeline::new(Backend::Standalone);
        let _standalone = pipeline.intake(&[]).await;
        let mut first = Device::connect(&pipeline, version, "plc", 0).await;
        assert!(matches!(first.ask(timeless(QoS::ExactlyOnce, false, 1)).await, Packet::PublishReceived(_)));

        let mut second = Device::connect(&pipeline, version, "plc", 0).await;
        assert_eq!((first.session_present, second.session_present), (false, true));
        match first.connection.receive(PATIENCE).await {
            Ok(Packet::Disconnect(why)) => assert_eq!(why.reason_code, DisconnectReasonCode::SessionTakenOver),
            other => assert!(version == Version::V3 && matches!(other, Err(Error::Closed)), "{other:?}"),
        }
        assert!(matches!(second.ask(timeless(QoS::ExactlyOnce, true, 1)).await, Packet::PublishReceived(_)));
        let release = Packet::PublishRelease(PublishAck2 { packet_id: ID, ..Default::default() });
        assert!(matches!(second.ask(release).await, Packet::PublishComplete(_)));
        second.ask(timeless(QoS::ExactlyOnce, true, 2)).await;
        assert!(matches!(second.ask(timeless(QoS::AtLeastOnce, true, 3)).await, Packet::PublishAck(_)));
        assert_eq!(values(&pipeline, 0).await, [1, 2, 3]);
        assert_eq!(pipeline.readings("boiler", 3).await[2]["possible_repeat"], true);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn qos_0_messages_from_a_client_that_hangs_up_at_once_are_stored_in_order() {
    let pipeline = Pipeline::new(Backend::Standalone);
    let _standalone = pipeline.intake(&[]).await;
    let mut device = Device::connect(&pipeline, Version::V3, "plc", 0).await;
    (0..2000).for_each(|value| device.connection.queue(timeless(QoS::AtMostOnce, false, value)).unwrap());
    device.connection.close().await;
    assert_eq!(values(&pipeline, 2000).await, Vec::from_iter(0..2000));
}

#[tokio::test(flavor = "multi_thread")]
async fn client_may_subscribe_only_to_its_own_downlink() {
    let pipeline = Pipeline::new(Backend::Standalone);
    let _standalone = pipeline.intake(&[]).await;
    for version in [Version::V3, Version::V5] {
        let filters =
            ["gapless/downlink/gw/#", "gapless/downlink/gw2/#", "gapless/downlink/+/#", "#", "gapless/readings/gw"];
        assert_eq!(
            Device::connect(&pipeline, version, "gw", 0).await.subscribe(&filters).await,
            [true, false, false, false, false]
        );
        assert_eq!(Device::connect(&pipeline, version, "+", 0).await.subscribe(&filters[2..3]).await, [false]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn silent_client_and_one_that_speaks_no_mqtt_are_dropped() {
    let pipeline = Pipeline::new(Backend::Standalone);
    let _standalone = pipeline.intake(&[]).await;
    let mut device = Device::connect(&pipeline, Version::V5, "plc", 2).await;
    assert!(matches!(device.ask(Packet::PingRequest).await, Packet::PingResponse));
    let Packet::Disconnect(why) = device.receive().await else { panic!("no DISCONNECT") };
    assert_eq!(why.reason_code, DisconnectReasonCode::KeepAliveTimeout);

    let mut browser = TcpStream::connect(("127.0.0.1", pipeline.port)).await.unwrap();
    browser.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
    assert!(matches!(Connection::new(browser, None).receive(PATIENCE).await, Err(Error::Closed)));
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_acknowledged_until_the_store_has_it_and_pings_flow_meanwhile() {
    let pipeline = Pipeline::new(Backend::Standalone);
    let _standalone = pipeline.intake(&[]).await;
    let blocker = rusqlite::Connection::open(pipeline.path("data/gapless.db")).unwrap();
    blocker.execute_batch("BEGIN IMMEDIATE").unwrap();
    let mut device = Device::connect(&pipeline, Version::V5, "plc", 4).await;
    device.connection.queue(timeless(QoS::AtLeastOnce, false, 1)).unwrap();
    for _ in 0..14 {
        assert!(matches!(device.ask(Packet::PingRequest).await, Packet::PingResponse));
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    blocker.execute_batch("COMMIT").unwrap();
    assert!(matches!(device.receive().await, Packet::PublishAck(_)));
    assert_eq!(values(&pipeline, 0).await, [1]);
}
