//! Subscribing to other people's brokers.

use std::num::NonZeroU16;

use gapless_mqtt::{Client, ClientOptions, Packet, Publish};
use gapless_tests::{Backend, Load, Pipeline, Process, publish, until};

use crate::SERVERS;

const STORED: &str = "gapless_readings_stored_total";

/// Every test here takes the brokers alone, since a subscriber would hear the others' readings.
pub(crate) fn start(pipeline: &Pipeline, broker: &str) -> String {
    pipeline.servers.run(&["kill", broker]);
    pipeline.servers.run(&["start", broker]);
    pipeline.servers.broker(broker)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn bridge_resumes_its_session_on_mosquitto_and_hivemq_in_both_versions() {
    let _alone = SERVERS.write().await;
    for broker in ["mosquitto", "hivemq"] {
        let url = start(&Pipeline::new(Backend::Standalone), broker);
        for version in ["5", "3.1.1"] {
            let (pipeline, load) = (Pipeline::new(Backend::Cluster), Load { devices: 5, readings: 900 });
            pipeline.configure(&format!("mqtt.version = '{version}'"));
            let mut processes = pipeline.start(&["--broker", &url]).await;
            publish(&url, load.messages().take(400)).await;
            processes[0].kill();
            publish(&url, load.messages().skip(400)).await;
            processes[0].restart();
            pipeline.assert_holds(load).await;
        }
    }
    Pipeline::new(Backend::Standalone).servers.run(&["kill", "hivemq"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn drops_in_mosquitto_show_in_a_metric_and_the_log() {
    let _alone = SERVERS.write().await;
    let pipeline = Pipeline::new(Backend::Standalone);
    let (url, load) = (start(&pipeline, "mosquitto"), Load { devices: 5, readings: 5000 });
    let mut standalone = pipeline.intake(&["--broker", &url]).await;
    standalone.stop().await;
    publish(&url, load.messages()).await;
    standalone.restart();
    // Mosquitto queues 1,000 by default.
    standalone.until_metric("gapless_broker_dropped_messages_total", 4000).await;
    standalone.until_metric(STORED, 1000).await;
    assert_eq!(standalone.metric("gapless_broker_dropped_messages_total") + standalone.metric(STORED), 5000.0);
    assert!(standalone.log().contains("the broker has dropped messages"));
}

async fn retain(url: &str, topic: &str, payload: &'static str) {
    let mut client = Client::connect(&ClientOptions::passing(url.parse().unwrap(), "test")).await.unwrap();
    let publish =
        Publish { retain: true, ..gapless_mqtt::publish(topic.into(), payload.into(), Some(NonZeroU16::MIN)) };
    client.queue(Packet::Publish(publish.into())).unwrap();
    while client.next_packet().unwrap().is_none() {
        client.exchange(true).await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn retained_messages_overlapping_filters_and_a_forgetful_broker_add_no_rows_and_lose_none() {
    let _alone = SERVERS.write().await;
    let pipeline = Pipeline::new(Backend::Standalone);
    let url = start(&pipeline, "mosquitto");
    // Only over 3.1.1 does a broker send its retained messages again on every connection.
    pipeline.configure("mqtt.version = '3.1.1'");
    pipeline.intake(&["--broker", &url]).await.stop().await;
    let mut standalone =
        pipeline.intake(&["--broker", &url, "--subscribe", "plant/+", "--subscribe", "+/boiler"]).await;
    retain(&url, "plant/boiler", "61.5").await;
    retain(&url, "plant/pump", r#"{"ts":1772366400,"flow":3}"#).await;
    retain(&url, "office/door", "1").await;
    for _ in 0..2 {
        pipeline.readings("plant/pump", 1).await;
        standalone.stop().await;
        standalone.restart();
        standalone.until_metric("gapless_messages_received_total", 2).await;
    }

    start(&pipeline, "mosquitto");
    until("it has subscribed again", async || (standalone.log().matches("subscribed").count() == 4).then_some(()))
        .await;
    publish(&url, [("plant/boiler", "61.5"), ("plant/end", "1")]).await;
    pipeline.readings("plant/end", 1).await;
    assert_eq!(
        (pipeline.readings("plant/boiler", 0).await.len(), pipeline.readings("plant/pump", 0).await.len()),
        (2, 1)
    );
    assert_eq!(pipeline.lines(&["devices"], 0).await.len(), 3);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn preview_prints_live_traffic_and_leaves_no_session() {
    let _alone = SERVERS.write().await;
    let pipeline = Pipeline::new(Backend::Standalone);
    let url = start(&pipeline, "mosquitto");
    let arguments = ["decode", "--broker", &url, "--subscribe", "tele/#", "--preset", "tasmota-sensor", "--count", "1"];
    let mut preview = Process::start(pipeline.command(&arguments), 0);
    until("it has subscribed", async || preview.log().contains("subscribed").then_some(())).await;
    publish(&url, [("tele/cellar/SENSOR", r#"{"Time":"2025-06-17T08:16:00","ANALOG":{"A0":512}}"#)]).await;
    assert_eq!(preview.ended().await, Some(0));
    assert!(
        preview
            .log()
            .contains(r#"{"device":"cellar","collected_at":"2025-06-17T08:16:00Z","values":{"ANALOG.A0":512}"#)
    );

    // The count includes sessions whose clients are away. The one that is left is this one.
    tokio::time::sleep(std::time::Duration::from_secs(3)).await;
    let mut client = Client::connect(&ClientOptions::passing(url.parse().unwrap(), "test")).await.unwrap();
    client.subscribe(&["$SYS/broker/clients/total".into()], gapless_mqtt::QoS::AtMostOnce).unwrap();
    let sessions = loop {
        match client.next_packet().unwrap() {
            Some(Packet::Publish(count)) if !count.retain => break count.payload,
            Some(_) => {}
            None => client.exchange(true).await.unwrap(),
        }
    };
    assert_eq!(sessions, "1");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn filters_left_in_the_session_by_an_earlier_run_double_nothing() {
    let _alone = SERVERS.write().await;
    let pipeline = Pipeline::new(Backend::Standalone);
    let url = start(&pipeline, "mosquitto");
    pipeline.intake(&["--broker", &url, "--subscribe", "plant/+", "--subscribe", "office/#"]).await.stop().await;
    let _standalone = pipeline.intake(&["--broker", &url, "--subscribe", "plant/#"]).await;
    publish(&url, [("plant/boiler", "61.5"), ("plant/boiler", "61.5"), ("office/door", "1"), ("plant/end", "1")]).await;
    pipeline.readings("plant/end", 1).await;
    assert_eq!((pipeline.readings("plant/boiler", 0).await.len(), pipeline.lines(&["devices"], 0).await.len()), (2, 2));
}
