//! Deleted stretches, and retired gateways.

use gapless_tests::{Backend, FlakyLink, Gateway, Pipeline, Process};
use gapless_wire::{Counts, Heartbeat, Stream};
use serde_json::{Value, json};

use super::columns;
use crate::{
    kafka, on_both_backends,
    proof::{after, line},
};

on_both_backends!(
    deleted_stretch_stays_deleted_until_corrected_data_is_imported,
    retired_gateway_has_lost_what_it_held_and_alerts_no_more
);

async fn deleted_stretch_stays_deleted_until_corrected_data_is_imported(backend: Backend) {
    let pipeline = Pipeline::new(backend);
    let mut processes = pipeline.start(&[]).await;
    let ((_console, api), gateway) =
        (pipeline.console(&processes).await, Gateway::start(&pipeline, "north", &pipeline.url()));
    let minutes = |minutes: std::ops::Range<u64>| minutes.map(|minute| line("d", after(60 * minute), minute as f64));
    gateway.write(minutes(0..240)).await;
    gateway.assert_closed(240, 0).await;
    // An import from before the deletion is no correction, even when Kafka brings it again.
    let import = |minutes: std::ops::Range<u64>, value: u8| {
        let rows: String = minutes.map(|minute| format!("{},{value}\n", after(60 * minute))).collect();
        pipeline.write("d.csv", &format!("time,v\n{rows}"));
        pipeline.run(&["import", pipeline.path("d.csv").to_str().unwrap(), "--broker", &pipeline.url()]).exited(0);
    };
    import(100..110, 1);

    let (from, to) = (after(50 * 60).to_string(), after(130 * 60).to_string());
    let delete = |more: &[&str]| {
        pipeline
            .run(&[&["delete", "d", "--from", &from, "--to", &to, "--reason", "iced up", "--json"], more].concat())
            .exited(0)
            .lines()
    };
    let stored = || pipeline.run(&["query", "d", "--json"]).lines().len();
    assert_eq!((&delete(&["--dry-run"])[0]["readings"], stored()), (&json!(80), 250));
    assert_eq!((&delete(&[])[0]["readings"], stored()), (&json!(80), 160));
    let record = api.get("/deletions")["deletions"][0].clone();
    assert!(record["reason"] == "iced up" && record["by"].as_str().unwrap().ends_with("(command line)"), "{record}");

    let reconciled =
        || pipeline.run(&["reconcile", "--url", &api.url, "--json"]).exited(0).lines().remove(0)["equation"].clone();
    api.until("/gateways", "the gateway", |all| all["gateways"][0].is_object()).await;
    assert_eq!([&reconciled()["stored"], &reconciled()["retracted"]], [160, 80]);
    let writer = processes.last_mut().unwrap();
    writer.stop().await;
    if backend == Backend::Cluster {
        *writer = Process::serve(pipeline.command(&["consumer", "--replay-from", "1h"]));
        writer.until_metric("gapless_readings_retracted_total", 90).await;
    } else {
        writer.restart();
    }
    writer.until_ready().await;
    gateway.write(minutes(120..140)).await;
    gateway.assert_closed(260, 0).await;
    assert_eq!(stored(), 160);

    let hourly = || {
        columns(
            &pipeline.run(&["export", "--every", "1h"]).exited(0).stdout,
            &["stored", "missing", "retracted", "v.max"],
        )
    };
    assert_eq!(hourly(), ["50 0 10 49", "0 0 60 ", "50 0 10 179", "60 0 0 239"]);
    pipeline.run(&["gaps"]).exited(0);
    let is_retracted = |map: &Value| {
        map["rows"][0]["retracted"] == 80 && map["rows"][0]["stored"] == 160 && map["rows"][0]["missing"] == 0
    };
    api.until("/completeness?from=2026-03-01&to=2026-03-02", "the retraction", is_retracted).await;

    // The same again, and wider, deletes nothing twice.
    delete(&[]);
    pipeline
        .run(&["delete", "d", "--from", &after(49 * 60).to_string(), "--to", &to, "--reason", "and before"])
        .exited(0);
    assert_eq!(hourly()[..2], ["49 0 11 48", "0 0 60 "]);
    import(60..120, 7);
    if backend == Backend::Cluster {
        kafka::until_committed(&pipeline).await;
    }
    assert_eq!((stored(), &hourly()[1][..]), (219, "60 0 0 7"));
    assert_eq!(reconciled()["missing"], 0);
    pipeline.run(&["gaps"]).exited(0);
}

async fn retired_gateway_has_lost_what_it_held_and_alerts_no_more(backend: Backend) {
    let pipeline = Pipeline::new(backend);
    let (processes, link) = (pipeline.start(&[]).await, FlakyLink::to(&pipeline.url()));
    let ((_console, api), up) = (pipeline.console(&processes).await, link.up(&[]).await);
    let gateway = Gateway::start(&pipeline, "north", &link.url());
    gateway.write((0..10).map(|second| line("d", after(second), 1.0))).await;
    gateway.assert_closed(10, 0).await;
    let epoch =
        api.until("/gateway?gateway=north", "it", |state| state["online"] == true).await["epoch"].as_i64().unwrap();
    assert!(pipeline.run(&["gateway", "retire", "north"]).exited(2).stderr.contains("yet to miss a heartbeat"));
    drop((gateway, up));

    // Its last word before it died, which promises the next within a second.
    let counts = Counts { collected: 25, acknowledged: 10, waiting: 15, ..Counts::default() };
    let (figures, losses, version, uptime_ms, wants_time) = Default::default();
    let streams = vec![Stream { epoch, device: "d".parse().unwrap(), first: 0, newest: 24 }];
    let last = Heartbeat {
        epoch,
        uptime_ms,
        sent_at: after(25),
        next_within_seconds: 1,
        wants_time,
        version,
        counts,
        figures,
        streams,
        losses,
    };
    let options = gapless_mqtt::ClientOptions {
        client_id: "north".into(),
        ..gapless_mqtt::ClientOptions::passing(pipeline.url().parse().unwrap(), "")
    };
    let mut publisher = gapless_mqtt::Publisher::connect(options, 1).await.unwrap();
    publisher.publish("gapless/uplink/north/heartbeat", last.encode()).await;
    publisher.flush().await;
    api.until("/alerts", "its silence", |all| all["alerts"][0]["alert"] == "gateway_silent").await;

    let retired =
        pipeline.run(&["gateway", "retire", "north", "--reason", "lightning", "--url", &api.url]).exited(0).stdout;
    assert_eq!(retired, "retired with collected 25 = acknowledged 10 + quarantined 0 + dropped 0 + lost 15\n");
    api.until("/overview", "no alert and no backlog", |all| {
        all["alerts"] == json!([]) && all["stages"][0]["backlog"] == 0
    })
    .await;
    let gaps = pipeline.run(&["gaps", "--json"]).exited(1).lines();
    assert!(gaps.iter().all(|gap| gap["cause"] == "lost"));
    assert_eq!(gaps.iter().map(|gap| gap["missing"].as_u64().unwrap()).sum::<u64>(), 15);
    let report = pipeline.run(&["reconcile", "--url", &api.url, "--json"]).exited(0).lines().remove(0);
    assert_eq!(
        [&report["outcome"], &report["equation"]["lost"], &report["equation"]["waiting"]],
        [&json!("retired"), &json!(15), &json!(0)]
    );
}
