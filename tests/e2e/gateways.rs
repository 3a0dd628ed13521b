//! What the centre does for gateways, message by message.

use std::time::Duration;

use gapless_model::{Batch, Report, Timestamp};
use gapless_mqtt::{Packet, Version, packets::DisconnectReasonCode};
use gapless_tests::{Backend, Gateway, Load, Pipeline, free_port, publish};
use gapless_wire::{Heartbeat, Loss, LossKind, Receipt, Stream};
use serde_json::json;

use crate::{SERVERS, listener::Device, on_both_backends, stores};

on_both_backends!(
    heartbeats_may_be_written_in_any_order,
    heartbeat_is_answered_with_the_time_and_listed_and_garbage_is_quarantined,
    receipts_keep_coming_under_a_flood_of_other_readings,
);

const NOON: Timestamp = Timestamp(1_772_366_400_000_000_000);

pub(crate) fn heartbeat(uptime_ms: u64, newest: i64, losses: Vec<Loss>) -> Heartbeat {
    Heartbeat {
        epoch: -7,
        uptime_ms,
        sent_at: Timestamp(0),
        next_within_seconds: 10,
        wants_time: true,
        version: "9.9".into(),
        counts: Default::default(),
        figures: Default::default(),
        streams: vec![Stream { epoch: -7, device: "pump".parse().unwrap(), first: 0, newest }],
        losses,
    }
}

fn dropped(count: u64) -> Loss {
    let (device, sequence) = (Some("pump".parse().unwrap()), Some(0..count as i64));
    let to = NOON.plus(Duration::from_secs(count));
    Loss { epoch: -7, id: 1, kind: LossKind::Dropped, device, sequence, from: NOON, to, count }
}

pub(crate) fn message(topic: &str, payload: Vec<u8>) -> Packet {
    Packet::Publish(gapless_mqtt::publish(topic.into(), payload.into(), None).into())
}

async fn heartbeats_may_be_written_in_any_order(backend: Backend) {
    let ((_pipeline, store), gateway) = (stores::fresh(backend).await, "north".parse().unwrap());
    let damage = Loss { id: 2, kind: LossKind::Lost, device: None, sequence: None, ..dropped(1) };
    let heartbeats =
        [heartbeat(0, 5, vec![dropped(3), damage.clone()]), heartbeat(1, 9, vec![dropped(8)]), heartbeat(2, 9, vec![])];
    for place in [1, 2, 0, 1] {
        let (received_at, heartbeat) = (Timestamp(NOON.0 + place as i64), heartbeats[place].encode());
        let reports = vec![Report { gateway: Clone::clone(&gateway), received_at, heartbeat }];
        stores::write(&*store, Batch { reports, ..Batch::default() }).await;
    }
    let [state] = &store.gateways().await.unwrap()[..] else { panic!("there is one gateway") };
    assert_eq!((state.received_at, &state.heartbeat), (Timestamp(NOON.0 + 2), &heartbeats[2]));
    assert_eq!(store.streams(&gateway).await.unwrap(), [(heartbeats[2].streams[0].clone(), Timestamp(NOON.0 + 1))]);
    assert_eq!(store.losses(&gateway).await.unwrap(), [dropped(8), damage]);
}

async fn heartbeat_is_answered_with_the_time_and_listed_and_garbage_is_quarantined(backend: Backend) {
    let pipeline = Pipeline::new(backend);
    let _centre = pipeline.start(&[]).await;
    let mut gateway = Device::connect(&pipeline, Version::V5, "north", 0).await;
    gateway.subscribe(&["gapless/downlink/north/#"]).await;
    for channel in ["batch", "batch", "heartbeat"] {
        gateway.connection.queue(message(&format!("gapless/uplink/north/{channel}"), b"garbage".into())).unwrap();
    }
    let (before, payload) = (Timestamp::now(), heartbeat(42, 5, vec![dropped(3)]).encode());
    let Packet::Publish(answer) = gateway.ask(message("gapless/uplink/north/heartbeat", payload)).await else {
        panic!("no answer")
    };
    let Receipt { epoch: -7, clock: Some(clock), .. } = Receipt::decode(&answer.payload).unwrap() else { panic!() };
    assert!(clock.asked_at_ms == 42 && (before..=Timestamp::now()).contains(&clock.centre_time));

    let listed = pipeline.lines(&["gateways"], 1).await.remove(0);
    assert_eq!((&listed["gateway"], &listed["version"]), (&json!("north"), &json!("9.9")));
    let loss = pipeline.lines(&["gateways", "--losses"], 1).await.remove(0);
    assert_eq!(json!([loss["kind"], loss["device"], loss["count"]]), json!(["dropped", "pump", 3]));
    assert!(pipeline.run(&["gateways", "--losses"]).exited(0).stdout.contains("2026-03-01T12:00:03Z"));
    for channel in ["batch", "heartbeat"] {
        let topic = format!("gapless/uplink/north/{channel}");
        assert_eq!(pipeline.lines(&["quarantine", "list", "--topic", &topic], 1).await[0]["payload"], "garbage");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn client_may_publish_on_no_downlink_and_no_other_uplink() {
    let pipeline = Pipeline::new(Backend::Standalone);
    let _standalone = pipeline.intake(&[]).await;
    for topic in ["gapless/uplink/northeast/heartbeat", "gapless/downlink/north/receipt", "gapless/downlink/south/x"] {
        let mut client = Device::connect(&pipeline, Version::V5, "north", 0).await;
        let answer = client.ask(message(topic, heartbeat(0, 0, vec![]).encode())).await;
        assert!(matches!(answer, Packet::Disconnect(why) if why.reason_code == DisconnectReasonCode::NotAuthorized));
    }
    assert!(pipeline.lines(&["gateways"], 0).await.is_empty());
}

async fn receipts_keep_coming_under_a_flood_of_other_readings(backend: Backend) {
    let (pipeline, load) = (Pipeline::new(backend), Load { devices: 5, readings: 2000 });
    let (_centre, url) = (pipeline.start(&[]).await, pipeline.url());
    let gateway = Gateway::start(&pipeline, "north", &url);
    let mut publisher = gapless_tests::publisher(&url, 1024).await;
    let flood = tokio::spawn(async move {
        for value in 0_u64.. {
            publisher.publish("plant/noise", value.to_string()).await;
        }
    });
    pipeline.readings("plant/noise", 1).await;
    gateway.collect(load, 0..2000).await;
    gateway.assert_closed(2000, 0).await;
    flood.abort();
    pipeline.assert_holds(load).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn each_of_two_bridges_forwards_the_receipts_of_its_own_gateway() {
    let _shared = SERVERS.read().await;
    let (pipeline, load, port) = (Pipeline::new(Backend::Cluster), Load { devices: 20, readings: 1000 }, free_port());
    let (_centre, _other) = (pipeline.start(&[]).await, pipeline.intake(&["--mqtt", &port.to_string()]).await);
    publish(&pipeline.url(), load.messages().take(100)).await;
    let north = Gateway::start(&pipeline, "north", &pipeline.url());
    let south = Gateway::start(&pipeline, "south", &format!("mqtt://127.0.0.1:{port}"));
    tokio::join!(north.collect(load, 0..1000), south.collect(load, 0..1000));
    tokio::join!(north.assert_closed(1000, 0), south.assert_closed(1000, 0));
    pipeline.assert_holds(load).await;
}
