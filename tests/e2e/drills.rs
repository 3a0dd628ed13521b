//! What an operator sees and does around a fault between the agent and the centre.
//! Each ends with the gateway's equation closed, and every reading in the store once.

use gapless_tests::{Backend, FlakyLink, Gateway, Load, Pipeline, publish, until};
use serde_json::json;

use crate::{SERVERS, on_both_backends};

on_both_backends!(link_cut_and_agent_restarted, one_poison_record,);

async fn link_cut_and_agent_restarted(backend: Backend) {
    let (pipeline, load) = (Pipeline::new(backend), Load { devices: 5, readings: 6000 });
    let (_centre, link) = (pipeline.start(&[]).await, FlakyLink::to(&pipeline.url()));
    let (up, mut gateway) = (link.up(&[]).await, Gateway::start(&pipeline, "north", &link.url()));
    gateway.collect(load, 0..1000).await;
    gateway.until("acknowledged", 1000).await;

    drop(up);
    gateway.collect(load, 1000..3000).await;
    gateway.agent.restart();
    gateway.collect(load, 3000..5000).await;
    assert!(gateway.until("connected", false).await["waiting"].as_u64().unwrap() >= 4000);

    let _up = link.up(&[]).await;
    gateway.collect(load, 5000..6000).await;
    gateway.assert_closed(6000, 0).await;
    pipeline.assert_holds(load).await;

    let closed = async || pipeline.lines(&["gateways"], 1).await.pop().filter(|line| line["acknowledged"] == 6000);
    let line = until("the centre has heard that the equation is closed", closed).await;
    let told = ["gateway", "collected", "waiting", "restarts"].map(|key| &line[key]);
    assert_eq!(json!(told), json!(["north", 6000, 0, 1]));
}

async fn one_poison_record(backend: Backend) {
    let (pipeline, load) = (Pipeline::new(backend), Load { devices: 5, readings: 2000 });
    pipeline.write("devices.toml", "unlisted = 'accept'\n[[device]]\nid = 'pump'\ntypes = { rpm = 'number' }");
    pipeline.configure("register = 'devices.toml'");
    let _centre = pipeline.start(&[]).await;
    let gateway = Gateway::start(&pipeline, "north", &pipeline.url());
    let poison = br#"{"device":"pump","collected_at":"2026-03-01T12:00:00Z","values":{"rpm":"fast","flow":NaN}}"#;
    let mut lines: Vec<_> = load.messages().map(|(_, payload)| payload).collect();
    lines.insert(1000, poison[..].into());
    gateway.write(lines).await;
    gateway.assert_closed(2000, 1).await;
    pipeline.assert_holds(load).await;
    let dead = gateway.run(&["dead", "list"]).lines().remove(0);
    assert_eq!((&dead["device"], &dead["reason"]), (&json!("pump"), &json!("wrong_type")));

    gateway.run(&["dead", "retry"]).exited(0);
    gateway.assert_closed(2000, 1).await;
    assert_eq!(pipeline.lines(&["quarantine", "list"], 1).await.len(), 1, "a resend doubles no item");

    pipeline.write("devices.toml", "unlisted = 'accept'");
    pipeline.run(&["quarantine", "replay"]).exited(0);
    let replayed = pipeline.readings("pump", 1).await.remove(0);
    assert_eq!((&replayed["event_id"], &replayed["origin"]), (&dead["event_id"], &dead["origin"]));
    until("the centre has read the register again", async || {
        gateway.run(&["dead", "retry"]).exited(0);
        (gateway.until("waiting", 0).await["dead"] == 0).then_some(())
    })
    .await;
    gateway.assert_closed(2001, 0).await;
    assert_eq!(pipeline.readings("pump", 1).await.len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn nothing_is_lost_through_a_mosquitto_that_is_flooded_and_then_killed() {
    let _alone = SERVERS.write().await;
    for backend in [Backend::Standalone, Backend::Cluster] {
        let (pipeline, load) = (Pipeline::new(backend), Load { devices: 5, readings: 6000 });
        let url = crate::brokers::start(&pipeline, "mosquitto");
        let flood = async || publish(&url, (0..5000).map(|value| ("plant/noise", value.to_string()))).await;
        // Over 3.1.1 Mosquitto's window is 20, so its queue of 1,000 soon overflows.
        pipeline.configure("mqtt.version = '3.1.1'");
        let centre = pipeline.start(&["--broker", &url, "--subscribe", "plant/#"]).await;
        let gateway = Gateway::start(&pipeline, "north", &url);
        gateway.collect(load, 0..1000).await;
        gateway.until("acknowledged", 1000).await;

        centre[0].signal("STOP");
        tokio::join!(flood(), gateway.collect(load, 1000..3000));
        centre[0].signal("CONT");
        centre[0].until_metric("gapless_broker_dropped_messages_total", 1000).await;

        centre[0].signal("STOP");
        tokio::join!(flood(), gateway.collect(load, 3000..5000));
        crate::brokers::start(&pipeline, "mosquitto");
        assert!(gateway.until("running", true).await["waiting"].as_u64().unwrap() >= 2000);
        centre[0].signal("CONT");
        gateway.collect(load, 5000..6000).await;
        gateway.assert_closed(6000, 0).await;
        pipeline.assert_holds(load).await;
    }
}
