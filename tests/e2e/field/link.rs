//! The way from a gateway to the centre: brokers that forget or have limits, backlogs and floods.

use gapless_model::{Field, Reading, Timestamp, Value};
use gapless_tests::{
    Api, Backend, Gateway, Load, Pipeline,
    commands::{Centre, Site},
    publish, publisher, until,
};
use serde_json::json;

use super::{
    faults::{Mosquitto, sqlite},
    noise, picture,
};
use crate::{
    proof::{after, line},
    security::until_fault,
};

/// A reading goes up and its receipt comes down, then a command goes down and its result comes up.
async fn assert_both_ways_work(centre: &Centre, site: &Site) {
    let (now, values, edge) = (Timestamp::now(), vec![Field::good("open", Value::Number(1.0))], site.edge.handle());
    edge.record(vec![Reading::new("valve".parse().unwrap(), now, values, None, now).unwrap()]).await.unwrap();
    until("its receipt has come", async || edge.status().await.ok().filter(|status| status.counts.waiting == 0)).await;
    let id = centre.send(&json!({ "name": "set", "gateway": "site", "devices": ["valve"] }));
    assert_eq!(centre.finished(&id).await["states"], json!({ "executed": 1 }));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Mosquitto"]
async fn readings_receipts_and_commands_resume_after_the_broker_forgets_every_subscription() {
    let pipeline = Pipeline::new(Backend::Standalone);
    let mut broker = Mosquitto::start(&pipeline, "").await;
    let centre = Centre::start(pipeline, &["--broker", &broker.url]).await;
    let site = Site::start(&centre, "site", &broker.url).await;
    assert_both_ways_work(&centre, &site).await;
    broker.restart(&centre.pipeline, "").await;
    assert_both_ways_work(&centre, &site).await;
    assert_eq!((centre.pipeline.readings("valve", 0).await.len(), site.calls().len()), (2, 2));
}

#[tokio::test(flavor = "multi_thread")]
async fn commands_and_their_results_pass_a_flood_of_readings() {
    let centre = Centre::on(Backend::Standalone).await;
    let site = Site::start(&centre, "site", &centre.pipeline.url()).await;
    let mut publisher = publisher(&centre.pipeline.url(), 1024).await;
    let flood = tokio::spawn(async move {
        for value in 0_u64.. {
            publisher.publish("plant/noise", value.to_string()).await;
        }
    });
    centre.processes[0].until_metric("gapless_readings_stored_total", 2000).await;
    for _ in 0..3 {
        assert_both_ways_work(&centre, &site).await;
    }
    flood.abort();
}

#[tokio::test(flavor = "multi_thread")]
async fn fresh_readings_and_other_devices_go_ahead_of_a_backlog_which_never_turns_the_latest_back() {
    let pipeline = Pipeline::new(Backend::Standalone);
    // At this rate the backlog outlasts the test, so whatever else is stored has overtaken it.
    let mut gateway = Gateway::start_with(&pipeline, "north", &pipeline.url(), &["--backfill-readings", "10"]);
    gateway.write((0..5000).map(|second| line("pump", after(second), 0.0))).await;
    gateway.until("collected", 5000).await;
    gateway.agent.restart();
    let centre = pipeline.intake(&[]).await;
    let (api, load) = (Api::of(&centre), Load { devices: 2, readings: 500 });
    pipeline.readings("pump", 1).await;

    // A reading that a stalled machine holds for over a second joins the backlog, so the device keeps producing.
    until("a fresh reading is the latest", async || {
        gateway.write([line("pump", Timestamp::now(), 1.0)]).await;
        (api.get("/latest?device=pump")["values"]["v"] == 1).then_some(())
    })
    .await;
    publish(&pipeline.url(), load.messages()).await;
    pipeline.assert_holds(load).await;
    let old = ["query", "pump", "--to", &after(5000).to_string()];
    let drained = pipeline.lines(&old, 0).await.len();
    assert!(pipeline.lines(&old, drained + 1).await.len() < 5000);
    assert_eq!(api.get("/latest?device=pump")["values"]["v"], 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Mosquitto"]
async fn reading_over_the_brokers_size_limit_is_named_and_kept_and_costs_no_connection() {
    let (pipeline, load) = (Pipeline::new(Backend::Standalone), Load { devices: 5, readings: 2000 });
    let mut broker = Mosquitto::start(&pipeline, "max_packet_size 4000").await;
    let centre = pipeline.intake(&["--broker", &broker.url]).await;
    let mut gateway = Gateway::start(&pipeline, "north", &broker.url);
    // More than the sender may hold at once.
    gateway.write((0..16).map(|second| picture(second, &noise(390_000)))).await;
    gateway.write(load.messages().map(|(_, payload)| payload)).await;
    gateway.until("acknowledged", 2000).await;
    pipeline.assert_holds(load).await;
    until_fault(&gateway.agent, "too few for 16 of the records").await;
    assert_eq!(gateway.until("waiting", 16).await["unanswered"], false);
    assert_eq!(gateway.agent.metric(r#"gapless_faults_total{part="link"}"#), 0.0);

    sqlite(&pipeline).execute_batch("DELETE FROM readings").unwrap();
    let reconcile = ["reconcile", "--url", &centre.url()];
    until("the store is healed", async || (pipeline.run(&reconcile).status == Some(0)).then_some(())).await;
    pipeline.assert_holds(load).await;

    pipeline.write("camera.jsonl", &picture(16, &noise(8000)));
    let import = pipeline.run(&["import", pipeline.path("camera.jsonl").to_str().unwrap(), "--broker", &broker.url]);
    assert!(import.exited(2).stderr.contains("raise its maximum packet size"));

    broker.restart(&pipeline, "").await;
    gateway.assert_closed(2016, 0).await;
    gateway.agent.until_ready().await;
    assert_eq!(pipeline.readings("camera", 0).await.len(), 16);
}
