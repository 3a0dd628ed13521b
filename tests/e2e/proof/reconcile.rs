//! The store loses readings behind the pipeline's back, and gets them again with no operator.

use gapless_model::Timestamp;
use gapless_tests::{Api, Backend, FlakyLink, Gateway, Pipeline, Process, publish};
use scylla::client::session_builder::SessionBuilder;
use serde_json::{Value, json};

use super::{after, line};
use crate::{kafka, on_both_backends};

on_both_backends!(deleted_hour_is_found_exactly_and_healed, older_copy_of_the_store_is_found_lacking_and_healed);

const DEVICES: [&str; 3] = ["a", "b", "c"];
const STEP: u64 = 20;
const AN_HOUR: u64 = 3600 / STEP;

async fn collect(gateway: &Gateway, slots: std::ops::Range<u64>) {
    gateway
        .write(slots.clone().flat_map(|slot| DEVICES.map(|device| line(device, after(slot * STEP), slot as f64))))
        .await;
    gateway.assert_closed(slots.end as usize * DEVICES.len(), 0).await;
}

/// Within one hour.
async fn delete(pipeline: &Pipeline, device: &str, from: Timestamp, to: Timestamp) {
    if pipeline.cql.is_empty() {
        let store = rusqlite::Connection::open(pipeline.path("data/gapless.db")).unwrap();
        let delete = "DELETE FROM readings WHERE device = (SELECT id FROM devices WHERE name = ?) AND collected_at BETWEEN ? AND ?";
        store.busy_timeout(gapless_tests::PATIENCE).unwrap();
        store.execute(delete, (device, from.0, to.0)).unwrap();
    } else {
        let (hour, from, to) = (from.floor(gapless_store::HOUR).millis(), from.millis(), to.millis());
        let rows =
            format!("device = '{device}' AND bucket = {hour} AND collected_at >= {from} AND collected_at <= {to}");
        kafka::cql(pipeline, &[&format!("DELETE FROM $.readings WHERE {rows}")]).await;
    }
}

/// Waits until reports have found and healed so many readings, and gives what they found.
async fn until_healed(api: &Api, readings: u64) -> Vec<Value> {
    let reports = |answer: &Value| {
        answer["reports"].as_array().unwrap().iter().filter(|r| r["outcome"] != "running").cloned().collect::<Vec<_>>()
    };
    let sum =
        |answer: &Value, key: &str| reports(answer).iter().map(|report| report[key].as_u64().unwrap()).sum::<u64>();
    let answer = api.until("/reconciliations?limit=1000", "healing", |answer| sum(answer, "healed") >= readings).await;
    assert_eq!((sum(&answer, "missing"), sum(&answer, "healed")), (readings, readings), "{answer}");
    assert!(reports(&answer).iter().all(|report| report["by"].is_null()));
    reports(&answer).iter().flat_map(|report| report["differences"].as_array().unwrap().clone()).collect()
}

async fn deleted_hour_is_found_exactly_and_healed(backend: Backend) {
    let (pipeline, hour) = (Pipeline::new(backend), fastrand::u64(..6));
    println!("deleting hour {hour}");
    pipeline.configure("audit.sweep_every = '3s'");
    let (processes, link) = (pipeline.start(&[]).await, FlakyLink::to(&pipeline.url()));
    let ((_console, api), up) = (pipeline.console(&processes).await, link.up(&[]).await);
    // Another source has readings between the gateway's, and some of the very same.
    let others = (0..6 * AN_HOUR).step_by(3).map(|slot| line("b", after(slot * STEP + slot % 2), slot as f64));
    publish(&pipeline.url(), others.map(|line| ("gapless/readings/b", line))).await;
    pipeline.readings("b", 360).await;
    let gateway = Gateway::start(&pipeline, "north", &link.url());
    collect(&gateway, 0..6 * AN_HOUR).await;
    api.until("/reconciliations", "a match", |answer| {
        answer["reports"][0]["outcome"] == "matched" && answer["reports"][0]["compared"] == 3240
    })
    .await;

    // No sweep may see half of the deletions.
    drop(up);
    let (first, last) = (after(hour * 3600), after((hour + 1) * 3600 - STEP));
    delete(&pipeline, "a", first, last).await;
    delete(&pipeline, "b", after(100 * STEP), after(101 * STEP)).await;
    let _up = link.up(&[]).await;
    let difference =
        |device, from, to, count| json!({"device": device, "from": from, "to": to, "missing": count, "healed": count});
    let expected = [difference("a", first, last, AN_HOUR), difference("b", after(100 * STEP), after(101 * STEP), 2)];
    assert_eq!(until_healed(&api, AN_HOUR + 2).await, expected);
    assert_eq!(["a", "b"].map(|device| pipeline.run(&["query", device, "--json"]).lines().len()), [1080, 1080 + 180]);

    let saved = pipeline.path("report.json");
    let printed = pipeline.run(&["reconcile", "--url", &api.url, "--output", saved.to_str().unwrap()]).exited(0).stdout;
    assert!(
        printed.contains(
            "collected 3240 = stored 3060 + duplicate 180 + quarantined 0 + waiting 0 + dropped 0 + lost 0 + missing 0"
        ),
        "{printed}"
    );
    let saved: Value = serde_json::from_slice(&std::fs::read(saved).unwrap()).unwrap();
    assert_eq!(api.get(&format!("/reconciliations/{}", saved[0]["id"].as_str().unwrap())), saved[0]);
}

/// Tables whose rows rank by their write times cannot be copied through CQL, so a restore leaves them empty.
const RANKED: [&str; 5] = ["gateways", "streams", "losses", "change_logs", "changes"];
const COPIED: [&str; 7] = ["readings", "buckets", "event_keys", "offsets", "marks", "hours", "arrivals"];

async fn copy_cql(pipeline: &Pipeline) -> Vec<(&'static str, String)> {
    let (session, mut rows) = (SessionBuilder::new().known_node(&pipeline.cql).build().await.unwrap(), vec![]);
    for table in COPIED {
        let result = session.query_unpaged(format!("SELECT JSON * FROM {}.{table}", pipeline.name), ()).await.unwrap();
        rows.extend(result.into_rows_result().unwrap().rows::<(String,)>().unwrap().map(|row| (table, row.unwrap().0)));
    }
    rows
}

async fn restore_cql(pipeline: &Pipeline, rows: Vec<(&str, String)>) {
    let session = SessionBuilder::new().known_node(&pipeline.cql).build().await.unwrap();
    for table in COPIED.iter().chain(&RANKED) {
        session.query_unpaged(format!("TRUNCATE {}.{table}", pipeline.name), ()).await.unwrap();
    }
    for (table, row) in rows {
        session
            .query_unpaged(format!("INSERT INTO {}.{table} JSON '{row}' DEFAULT UNSET", pipeline.name), ())
            .await
            .unwrap();
    }
}

async fn older_copy_of_the_store_is_found_lacking_and_healed(backend: Backend) {
    let pipeline = Pipeline::new(backend);
    let mut processes = pipeline.start(&[]).await;
    let ((_console, api), gateway) =
        (pipeline.console(&processes).await, Gateway::start(&pipeline, "north", &pipeline.url()));
    let checked = async |last: u64| {
        let is_last = |device: &Value| device["last"] == json!(after(last * STEP));
        api.until("/devices", "the last readings", |all| {
            all["total"] == 3 && all["devices"].as_array().unwrap().iter().all(is_last)
        })
        .await
    };
    collect(&gateway, 0..40).await;
    checked(39).await;
    let (file, copy) = (pipeline.path("data/gapless.db"), pipeline.path("copy.db"));
    let rows = match backend {
        Backend::Cluster => copy_cql(&pipeline).await,
        Backend::Standalone => rusqlite::Connection::open(&file)
            .unwrap()
            .execute("VACUUM INTO ?", [copy.to_str()])
            .map(|_| vec![])
            .unwrap(),
    };
    collect(&gateway, 40..400).await;
    checked(399).await;

    let writer: &mut Process = processes.last_mut().unwrap();
    writer.stop().await;
    if backend == Backend::Cluster {
        // Otherwise the consumer would heal it from Kafka.
        kafka::delete_records(&pipeline).await;
        restore_cql(&pipeline, rows).await;
    } else {
        std::fs::remove_dir_all(pipeline.path("data"))
            .and_then(|()| std::fs::create_dir(pipeline.path("data")))
            .unwrap();
        std::fs::rename(copy, file).unwrap();
    }
    assert_eq!(pipeline.run(&["query", "a", "--json"]).lines().len(), 40);
    writer.restart();
    writer.until_ready().await;
    collect(&gateway, 400..401).await;

    let differences = until_healed(&api, 3 * 360).await;
    let difference = |device| json!({"device": device, "from": after(40 * STEP), "to": after(399 * STEP), "missing": 360, "healed": 360});
    assert_eq!(differences, DEVICES.map(difference));
    assert_eq!(DEVICES.map(|device| pipeline.run(&["query", device, "--json"]).lines().len()), [401; 3]);
    pipeline.run(&["gaps"]).exited(0);
}

#[tokio::test(flavor = "multi_thread")]
async fn file_is_compared_with_the_store_row_by_row() {
    let pipeline = Pipeline::new(Backend::Standalone);
    let _standalone = pipeline.intake(&[]).await;
    let stored =
        [(0, 0.0), (1, 1.0), (4, 4.5), (5, 5.0), (9, 9.0)].map(|(second, value)| line("d", after(second), value));
    publish(&pipeline.url(), stored.map(|line| ("gapless/readings/d", line))).await;
    let rows: String = (0..6).map(|second| format!("{};{second}\r\n", after(second))).collect();
    pipeline.write("d.csv", &format!("time;v\r\n{rows}"));
    let [found] =
        &pipeline.run(&["reconcile", "--json", pipeline.path("d.csv").to_str().unwrap()]).exited(1).lines()[..]
    else {
        panic!("one line")
    };
    let stretch = |from, to, rows, found| json!({"device": "d", "from": after(from), "to": after(to), "rows": rows, "found": found});
    assert_eq!(
        (&found["stored"], &found["differences"]),
        (&json!(3), &json!([stretch(2, 3, 2, "missing"), stretch(4, 4, 1, "different")]))
    );
}
