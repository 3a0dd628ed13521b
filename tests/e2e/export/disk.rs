//! Retention by group and for quarantine, the space that comes back, and backups.

use std::time::Duration;

use gapless_model::Timestamp;
use gapless_tests::{Api, Backend, Load, Pipeline, gapless, publish, run, until};
use serde_json::json;

use super::{columns, store};
use crate::{on_both_backends, proof::line};

on_both_backends!(groups_and_quarantine_expire_by_their_own_rules_and_summaries_stay);

async fn groups_and_quarantine_expire_by_their_own_rules_and_summaries_stay(backend: Backend) {
    let pipeline = Pipeline::new(backend);
    pipeline.write("devices.toml", "unlisted = 'accept'\n[[device]]\nid = 'meter'\ngroup = 'Billing'");
    pipeline.configure("register = 'devices.toml'\nstore = { retention = '1h', quarantine_retention = '8s', group_retention.billing = 'forever' }");
    let mut processes = pipeline.start(&[]).await;
    let (_console, api) = pipeline.console(&processes).await;
    publish(&pipeline.url(), [("gapless/readings/fan", "{"), ("gapless/readings/fan", "[")]).await;
    let items = pipeline.lines(&["quarantine", "list"], 2).await;
    pipeline.run(&["quarantine", "discard", items[0]["id"].as_str().unwrap()]).exited(0);
    let nearly_expired = Timestamp::now().minus(Duration::from_secs(3600 - 12));
    store(&pipeline, ["fan", "meter"].map(|device| line(device, nearly_expired, 5.0)), "meter", 1).await;
    api.until("/hours?device=fan", "its summary", |all| all["hours"][0]["stored"] == 1).await;

    tokio::time::sleep(nearly_expired.plus(Duration::from_secs(3600)).since(Timestamp::now())).await;
    if backend == Backend::Standalone {
        // It tidies up as it starts, and then once a minute.
        processes[0].restart();
    }
    let count = |arguments: &[&str]| pipeline.run(&[arguments, &["--json"]].concat()).exited(0).lines().len();
    until("they have expired", async || {
        (count(&["query", "fan"]) + count(&["quarantine", "list", "--status", "any"]) == 0).then_some(())
    })
    .await;
    assert_eq!(count(&["query", "meter"]), 1);
    let hourly = pipeline.run(&["export", "--every", "1h"]).exited(0).stdout;
    assert_eq!(columns(&hourly, &["device", "stored", "v.mean"]), ["fan 1 5", "meter 1 5"]);
    let delete = ["delete", "fan", "--from", "3h", "--to", "now", "--reason", "a trial"];
    assert!(pipeline.run(&delete).exited(0).stdout.starts_with("deleted 1 readings"));
    assert_eq!(columns(&pipeline.run(&["export", "--every", "1h"]).exited(0).stdout, &["device"]), ["meter"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn backup_is_whole_while_readings_pour_in_and_deleted_space_is_given_back() {
    let (pipeline, load) = (Pipeline::new(Backend::Standalone), Load { devices: 1, readings: 30_000 });
    let (mut standalone, url, copy) = (pipeline.intake(&[]).await, pipeline.url(), pipeline.path("copy"));
    let publishing = tokio::spawn(async move { publish(&url, load.messages()).await });
    standalone.until_metric("gapless_readings_stored_total", 1).await;
    pipeline.run(&["backup", copy.to_str().unwrap()]).exited(0);
    assert!(pipeline.run(&["backup", copy.to_str().unwrap()]).exited(2).stderr.contains("already holds a store"));
    publishing.await.unwrap();
    let copied =
        run(&mut gapless(&["query", "wt-00", "--json", "--data", copy.to_str().unwrap()]), "").exited(0).lines();
    assert_eq!(
        copied.last().unwrap()["collected_at"],
        json!(load.time(copied.len() - 1)),
        "it holds each reading up to some moment"
    );
    run(&mut gapless(&["gaps", "--data", copy.to_str().unwrap()]), "").exited(0);
    let mut download = ureq::post(format!("{}/api/v1/backup", Api::of(&standalone).url))
        .config()
        .proxy(None)
        .build()
        .send_empty()
        .unwrap();
    assert!(download.body_mut().with_config().read_to_vec().unwrap().starts_with(b"SQLite format 3"));

    standalone.stop().await;
    let bytes = || {
        ["gapless.db", "gapless.db-wal"]
            .map(|name| pipeline.path("data").join(name).metadata().map_or(0, |file| file.len()))
            .iter()
            .sum::<u64>()
    };
    let before = bytes();
    pipeline.run(&["delete", "wt-00", "--from", "2026-03-01", "--to", "2026-03-02", "--reason", "a trial"]).exited(0);
    standalone.restart();
    until("the file has shrunk", async || (bytes() < before / 3).then_some(())).await;
    standalone.until_metric("gapless_disk_free_bytes", 1).await;
}
