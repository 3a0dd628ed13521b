//! The bridge, when its sink is slow or gone and when a broker replays or delays messages.
//! A locked SQLite stands for a slow Kafka, since the bridge sees either as a sink that confirms late.

use std::{num::NonZeroU16, ops::Range, time::Duration};

use gapless_model::{Field, Reading, Value};
use gapless_mqtt::{
    Client, ClientOptions, Connection, Error, Packet, Publish, Version,
    packets::{Connect, ConnectAck},
};
use gapless_tests::{Backend, Gateway, Load, PATIENCE, Pipeline, Process, Servers, publish, until};
use gapless_wire::{Entry, Receipt, Record};
use tokio::{
    net::TcpStream,
    time::{Instant, sleep, timeout},
};

use super::{
    assert_stops_in_time,
    faults::{Mosquitto, ScriptedBroker, lock_store, numbered},
    picture, runs_long_tests,
};
use crate::{
    SERVERS,
    gateways::{heartbeat, message},
    listener::Device,
    locked::Own,
    proof::after,
    security::until_fault,
};

const RECEIVED: &str = "gapless_readings_received_total";
const STORED: &str = "gapless_readings_stored_total";
const KEEP_ALIVE_SECONDS: u16 = 6;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn kafka_outage_of_over_five_minutes_acknowledges_nothing_and_loses_nothing() {
    if !runs_long_tests("an outage of Kafka past a producer's usual time-out") {
        return;
    }
    let (_shared, own) = (SERVERS.read().await, Own(Servers::shared().beside(200)));
    own.0.run(&["start", "kafka"]);
    let pipeline = Pipeline::on(Backend::Cluster, own.0.clone(), Servers::shared().start_cql());
    let (mut processes, load) = (pipeline.start(&[]).await, Load { devices: 4, readings: 400 });
    let port = gapless_tests::free_port().to_string();
    let mut leaving = pipeline.intake(&["--mqtt", &port]).await;
    own.0.run(&["kill", "kafka"]);

    let mut device = Device::connect(&pipeline, Version::V5, "plc", 60).await;
    (0..200).for_each(|index| device.connection.queue(numbered(index + 1, load.message(index).1)).unwrap());
    let gateway = Gateway::start(&pipeline, "north", &format!("mqtt://127.0.0.1:{port}"));
    gateway.write(load.messages().skip(200).map(|(_, payload)| payload)).await;
    let end = Instant::now() + Duration::from_secs(330);
    while Instant::now() < end {
        assert!(matches!(device.ask(Packet::PingRequest).await, Packet::PingResponse));
        sleep(Duration::from_secs(1)).await;
    }
    until_fault(&processes[0], "kafka: no broker answers").await;
    assert_eq!(gateway.until("unanswered", true).await["waiting"], 200);
    assert_stops_in_time(&mut leaving).await;

    own.0.run(&["start", "kafka"]);
    leaving.restart();
    for packet_id in 1..=200 {
        assert!(matches!(device.receive().await, Packet::PublishAck(ack) if ack.packet_id.get() == packet_id));
    }
    gateway.assert_closed(200, 0).await;
    pipeline.assert_holds(load).await;
    processes[0].until_ready().await;
}

/// Sends all that the bridge will read while its store is locked, which must be under `megabytes_max`. Three
/// keep-alive periods later the store is freed, and the same connection must carry every acknowledgement.
async fn assert_rides_out_back_pressure(
    pipeline: &Pipeline,
    centre: &Process,
    mut connection: Connection<TcpStream>,
    megabytes_max: usize,
) {
    let (lock, text) = (lock_store(pipeline), "x".repeat(300_000));
    let (mut sent, mut pings) = (0, 0);
    while pings < 6 {
        if connection.unsent_bytes() < text.len() {
            (sent, pings) = (sent + 1, 0);
            assert!(sent * text.len() < megabytes_max << 20, "the bridge never stopped reading");
            connection.queue(numbered(sent, picture(sent, &text))).unwrap();
        }
        timeout(PATIENCE, connection.exchange(true)).await.expect("pings keep coming").unwrap();
        while let Some(packet) = connection.next_packet().unwrap() {
            assert!(matches!(packet, Packet::PingRequest | Packet::PingResponse), "{packet:?}");
            pings += 1;
        }
    }

    drop(lock);
    let mut acknowledged = 0;
    while acknowledged < sent {
        match connection.receive(PATIENCE).await.unwrap() {
            Packet::PublishAck(ack) => {
                acknowledged += 1;
                assert_eq!(usize::from(ack.packet_id.get()), acknowledged);
            }
            Packet::PingRequest => connection.queue(Packet::PingResponse).unwrap(),
            _ => {}
        }
    }
    assert_eq!(centre.metric(STORED), sent as f64);
}

#[tokio::test(flavor = "multi_thread")]
async fn listener_that_has_stopped_reading_keeps_its_client_alive_and_loses_nothing() {
    let pipeline = Pipeline::new(Backend::Standalone);
    let centre = pipeline.intake(&[]).await;
    let device = Device::connect(&pipeline, Version::V5, "plc", KEEP_ALIVE_SECONDS).await;
    assert_rides_out_back_pressure(&pipeline, &centre, device.connection, 100).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn subscriber_that_has_stopped_reading_keeps_pinging_and_loses_nothing() {
    let (pipeline, broker) = (Pipeline::new(Backend::Standalone), ScriptedBroker::start().await);
    let centre = subscriber_of(&pipeline, &broker);
    let ack = ConnectAck { server_keepalive_sec: Some(KEEP_ALIVE_SECONDS), ..Default::default() };
    assert_rides_out_back_pressure(&pipeline, &centre, broker.accept_bridge(ack).await, 200).await;
}

fn subscriber_of(pipeline: &Pipeline, broker: &ScriptedBroker) -> Process {
    Process::serve(pipeline.command(&["standalone", "--broker", &broker.url, "--subscribe", "gapless/readings"]))
}

#[tokio::test(flavor = "multi_thread")]
async fn confirmation_for_a_lost_connection_acknowledges_nothing_on_the_next() {
    let (pipeline, broker) = (Pipeline::new(Backend::Standalone), ScriptedBroker::start().await);
    let centre = subscriber_of(&pipeline, &broker);
    let mut old = broker.accept_bridge(ConnectAck::default()).await;
    let lock = lock_store(&pipeline);
    old.queue(numbered(7, picture(0, "old"))).unwrap();
    old.exchange(false).await.unwrap();
    centre.until_metric(RECEIVED, 1).await;
    drop(old);
    until_fault(&centre, "broker").await;
    drop(lock);
    centre.until_metric(STORED, 1).await;

    let lock = lock_store(&pipeline);
    let mut new = broker.accept_bridge(ConnectAck::default()).await;
    new.queue(numbered(7, picture(1, "new"))).unwrap();
    new.exchange(false).await.unwrap();
    centre.until_metric(RECEIVED, 2).await;
    let early = new.receive(Duration::from_millis(500)).await;
    assert!(matches!(early, Err(Error::Silent) | Ok(Packet::PingRequest)), "{early:?}");
    drop(lock);
    while !matches!(new.receive(PATIENCE).await.unwrap(), Packet::PublishAck(ack) if ack.packet_id.get() == 7) {}
    assert_eq!(pipeline.readings("camera", 0).await.len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Mosquitto"]
async fn retained_messages_make_no_silent_device_or_gateway_look_alive() {
    let pipeline = Pipeline::new(Backend::Standalone);
    let broker = Mosquitto::start(&pipeline, "").await;
    let mut client = Client::connect(&ClientOptions::passing(broker.url.parse().unwrap(), "test")).await.unwrap();
    for (topic, payload) in [
        ("gapless/uplink/north/heartbeat", heartbeat(0, 0, vec![]).encode()),
        ("gapless/readings/camera", picture(0, "dusk").into()),
        ("boiler", "61.5".into()),
    ] {
        let publish = gapless_mqtt::publish(topic.into(), payload.into(), Some(NonZeroU16::MIN));
        client.queue(Packet::Publish(Publish { retain: true, ..publish }.into())).unwrap();
        while client.next_packet().unwrap().is_none() {
            client.exchange(true).await.unwrap();
        }
    }
    // Only over 3.1.1 are they sent again on every connection.
    pipeline.configure("mqtt.version = '3.1.1'");
    let mut shown = vec![];
    for start in 0..3 {
        let mut centre = pipeline.intake(&["--broker", &broker.url]).await;
        centre.until_metric("gapless_messages_received_total", 3).await;
        // Once this is stored, so is whatever the retained messages gave.
        publish(&broker.url, [("marker", start.to_string())]).await;
        pipeline.readings("marker", start + 1).await;
        centre.stop().await;
        shown.push(pipeline.readings("camera", 1).await);
    }
    assert!(shown.iter().all(|readings| readings[..] == shown[0][..1]), "{shown:?}");
    assert_eq!((pipeline.lines(&["devices"], 0).await.len(), pipeline.lines(&["gateways"], 0).await.len()), (2, 0));
}

#[test]
fn shared_subscription_is_refused_with_its_risk() {
    let (pipeline, filter) = (Pipeline::new(Backend::Standalone), "$share/bridges/plant/#");
    let refused = pipeline.run(&["standalone", "--broker", &pipeline.url(), "--subscribe", filter]).exited(2).stderr;
    assert!(refused.contains(filter) && refused.contains("give each bridge its own topics"), "{refused}");
}

/// Sends the pump's readings of these numbers, and gives the numbers that their receipt names.
async fn deliver(gateway: &mut Device, numbers: Range<i64>) -> Vec<Range<i64>> {
    let reading = |number: i64| {
        let (time, values) = (after(number as u64), vec![Field::good("v", Value::Number(1.0))]);
        (number, Reading::new("pump".parse().unwrap(), time, values, None, time).unwrap())
    };
    let readings: Vec<_> = numbers.map(reading).collect();
    let entries: Vec<_> = readings
        .iter()
        .map(|(number, reading)| Entry {
            device: reading.device(),
            sequence_no: *number,
            record: Record::Reading(reading),
        })
        .collect();
    let batch = gapless_wire::pack(heartbeat(0, 0, vec![]).epoch, false, &entries).payload;
    let Packet::Publish(answer) = gateway.ask(message("gapless/uplink/north/batch", batch)).await else {
        panic!("no receipt")
    };
    Receipt::decode(&answer.payload).unwrap().devices.into_values().flat_map(|verdicts| verdicts.stored).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn client_is_sent_nothing_over_the_packet_size_that_it_stated() {
    let pipeline = Pipeline::new(Backend::Standalone);
    let centre = pipeline.intake(&[]).await;
    let connect = Connect { client_id: "north".into(), max_packet_size: 40.try_into().ok(), ..Default::default() };
    let mut gateway = Device::open(&pipeline, Version::V5, connect).await.unwrap();
    gateway.subscribe(&["gapless/downlink/north/#"]).await;
    gateway.connection.queue(message("gapless/uplink/north/heartbeat", heartbeat(0, 0, vec![]).encode())).unwrap();
    gateway.connection.exchange(false).await.unwrap();
    until("the answer is withheld", async || centre.log().contains("packet size limit").then_some(())).await;
    assert!(matches!(gateway.ask(Packet::PingRequest).await, Packet::PingResponse));
}

#[tokio::test(flavor = "multi_thread")]
async fn share_of_a_stream_that_comes_late_and_twice_is_a_gap_until_then_and_has_no_early_receipt() {
    let pipeline = Pipeline::new(Backend::Standalone);
    let _centre = pipeline.intake(&[]).await;
    let mut gateway = Device::connect(&pipeline, Version::V5, "north", 0).await;
    gateway.subscribe(&["gapless/downlink/north/#"]).await;
    gateway.ask(message("gapless/uplink/north/heartbeat", heartbeat(0, 29, vec![]).encode())).await;
    for numbers in [0..10, 20..30] {
        assert_eq!(deliver(&mut gateway, numbers.clone()).await, [numbers]);
    }
    let gaps = async || Some(pipeline.run(&["gaps", "--json"]).lines()).filter(|gaps| !gaps.is_empty());
    let [gap] = &until("the gap shows", gaps).await[..] else { panic!("there is one gap") };
    assert_eq!((&gap["kind"], &gap["missing"]), (&"sequence".into(), &10.into()));

    for numbers in [10..20, 10..20] {
        assert_eq!(deliver(&mut gateway, numbers.clone()).await, [numbers]);
    }
    until("the gap has closed", async || (pipeline.run(&["gaps"]).status == Some(0)).then_some(())).await;
    assert_eq!(pipeline.readings("pump", 0).await.len(), 30);
}
