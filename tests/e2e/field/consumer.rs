//! A store that refuses writes, and readings that share an instant.

use gapless_tests::{Api, Backend, Gateway, Load, Pipeline};
use serde_json::json;

use super::faults::sqlite;
use crate::{
    kafka, on_both_backends,
    proof::{after, line},
};

on_both_backends!(write_that_the_store_refuses_is_retried_and_nothing_passes_it);

/// The store stays up, and answers each write of a reading with an error.
async fn set_refusing(pipeline: &Pipeline, is_refusing: bool) {
    let trigger = "CREATE TRIGGER refuse BEFORE INSERT ON readings BEGIN SELECT RAISE(ABORT, 'overloaded'); END";
    match (pipeline.cql.is_empty(), is_refusing) {
        (true, true) => sqlite(pipeline).execute_batch(trigger).unwrap(),
        (true, false) => sqlite(pipeline).execute_batch("DROP TRIGGER refuse").unwrap(),
        (false, true) => kafka::cql(pipeline, &["ALTER TABLE $.readings RENAME nanos TO hidden"]).await,
        (false, false) => kafka::cql(pipeline, &["ALTER TABLE $.readings RENAME hidden TO nanos"]).await,
    }
}

async fn write_that_the_store_refuses_is_retried_and_nothing_passes_it(backend: Backend) {
    let (pipeline, load) = (Pipeline::new(backend), Load { devices: 1, readings: 300 });
    let mut processes = pipeline.start(&[]).await;
    let (writer, gateway) = (processes.last_mut().unwrap(), Gateway::start(&pipeline, "north", &pipeline.url()));
    set_refusing(&pipeline, true).await;
    gateway.collect(load, 0..200).await;
    writer.until_metric(r#"gapless_faults_total{part="store"}"#, 7).await;
    assert_eq!(gateway.until("running", true).await["waiting"], 200);
    assert_eq!(writer.metric("gapless_receipts_total"), 0.0);
    if backend == Backend::Cluster {
        assert_eq!(kafka::committed(&pipeline), 0);
    } else {
        // Had their keys been written, the gateway's next copies would now be dropped as duplicates.
        writer.restart();
        writer.until_metric("gapless_readings_received_total", 1).await;
    }

    set_refusing(&pipeline, false).await;
    gateway.collect(load, 200..300).await;
    gateway.assert_closed(300, 0).await;
    pipeline.assert_holds(load).await;
    assert!(pipeline.lines(&["quarantine", "list"], 0).await.is_empty());
    let (_console, api) = pipeline.console(&processes).await;
    api.until("/gateway?gateway=north", "the gateway", |gateway| gateway["gateway"] == "north").await;
    let report = pipeline.run(&["reconcile", "--url", &api.url]).exited(0).stdout;
    assert!(report.contains("north: matched; 300 readings compared"), "{report}");
}

#[tokio::test(flavor = "multi_thread")]
async fn of_readings_with_one_time_every_view_takes_the_highest_sequence_number_for_the_latest() {
    let pipeline = Pipeline::new(Backend::Standalone);
    let centre = pipeline.intake(&[]).await;
    let (api, gateway) = (Api::of(&centre), Gateway::start(&pipeline, "north", &pipeline.url()));
    // The last is neither the least nor the greatest.
    let values: Vec<_> = (0..50).filter(|value| *value != 25).chain([25]).collect();
    gateway.write(values.iter().map(|value| line("kiln", after(0), f64::from(*value)))).await;
    gateway.assert_closed(50, 0).await;

    let stored: Vec<_> = pipeline.readings("kiln", 0).await.iter().map(|line| line["values"]["v"].clone()).collect();
    assert_eq!(stored, values);
    assert_eq!(pipeline.lines(&["devices"], 1).await[0]["latest"]["values"]["v"], 25);
    assert_eq!(api.get("/latest?device=kiln")["values"]["v"], 25);
    assert_eq!(api.get("/device?device=kiln")["latest"]["values"]["v"], 25);
    let series = format!("/series?device=kiln&from={}&to={}&points=1", after(0), after(60));
    api.until(&series, "the last value", |series| series["values"]["v"]["mean"] == json!([25.0])).await;
}
