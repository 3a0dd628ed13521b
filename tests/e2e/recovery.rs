//! Dedup across restarts, replays, and a store or a topic that has lost data.

use gapless_model::Timestamp;
use gapless_tests::{Backend, Load, Pipeline, Process, publish};

use crate::{SERVERS, kafka, on_both_backends};

const STORED: &str = "gapless_readings_stored_total";
const LOAD: Load = Load { devices: 6, readings: 3000 };

on_both_backends!(
    filter_that_always_says_maybe_loses_nothing,
    resent_readings_are_recognised_through_the_key_table_after_a_restart,
    readings_past_retention_are_counted_and_the_rest_are_kept,
);

async fn filter_that_always_says_maybe_loses_nothing(backend: Backend) {
    let pipeline = Pipeline::new(backend);
    pipeline.configure("dedup.bloom = false");
    let processes = pipeline.start(&[]).await;
    publish(&pipeline.url(), LOAD.messages()).await;
    pipeline.assert_holds(LOAD).await;
    let writer = processes.last().unwrap();
    assert_eq!(
        (writer.metric("gapless_dedup_suspects_total"), writer.metric("gapless_duplicates_total")),
        (3000.0, 0.0)
    );
}

async fn resent_readings_are_recognised_through_the_key_table_after_a_restart(backend: Backend) {
    let pipeline = Pipeline::new(backend);
    let mut processes = pipeline.start(&[]).await;
    let writer = processes.last_mut().unwrap();
    publish(&pipeline.url(), LOAD.messages().take(2400)).await;
    writer.until_metric(STORED, 2400).await;
    writer.stop().await;
    writer.restart();
    writer.until_ready().await;

    publish(&pipeline.url(), LOAD.messages()).await;
    writer.until_metric("gapless_duplicates_total", 2400).await;
    pipeline.assert_holds(LOAD).await;
    writer.until_metric(STORED, 600).await;
    assert_eq!((writer.metric(STORED), writer.metric("gapless_dedup_key_loads_total")), (600.0, 6.0));
    assert!(writer.metric(r#"gapless_duplicates_total{tier="key_table"}"#) >= 6.0);
}

async fn readings_past_retention_are_counted_and_the_rest_are_kept(backend: Backend) {
    let pipeline = Pipeline::new(backend);
    pipeline.configure("store.retention = '30d'");
    let processes = pipeline.start(&[]).await;
    let aged = |days: i64| {
        format!(r#"{{"collected_at":{},"values":{{"days":{days}}}}}"#, Timestamp::now().millis() - days * 86_400_000)
    };
    publish(&pipeline.url(), [31, 29].map(|days| ("gapless/readings/old", aged(days)))).await;
    let kept = pipeline.readings("old", 1).await;
    assert_eq!((kept.len(), &kept[0]["values"]["days"]), (1, &29.into()));
    processes.last().unwrap().until_metric("gapless_readings_expired_total", 1).await;
}

async fn stored_and_committed(pipeline: &Pipeline) -> Vec<Process> {
    let processes = pipeline.start(&[]).await;
    publish(&pipeline.url(), LOAD.messages().chain([("gapless/readings/bad".into(), "{".into())])).await;
    kafka::until_committed(pipeline).await;
    pipeline.lines(&["quarantine", "list"], 1).await;
    processes
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn replay_writes_rows_whose_keys_survive_and_revives_nothing_in_quarantine() {
    let _shared = SERVERS.read().await;
    let pipeline = Pipeline::new(Backend::Cluster);
    stored_and_committed(&pipeline).await[1].stop().await;
    pipeline.run(&["quarantine", "discard", "--all"]).exited(0);
    kafka::cql(&pipeline, &["TRUNCATE $.readings", "TRUNCATE $.buckets"]).await;
    assert!(pipeline.readings("wt-00", 0).await.is_empty());

    let consumer = Process::serve(pipeline.command(&["consumer", "--replay-from", "1h"]));
    pipeline.assert_holds(LOAD).await;
    consumer.until_metric("gapless_quarantined_total", 1).await;
    let items = pipeline.lines(&["quarantine", "list", "--status", "any"], 1).await;
    assert_eq!((items.len(), &items[0]["status"]), (1, &"discarded".into()));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn replay_into_a_new_store_starts_at_the_given_time() {
    let _shared = SERVERS.read().await;
    let pipeline = Pipeline::new(Backend::Cluster);
    let mut processes = stored_and_committed(&pipeline).await;
    let from = Timestamp::now().to_string();
    publish(&pipeline.url(), [Load { readings: 3006, ..LOAD }.message(3000)]).await;
    kafka::until_committed(&pipeline).await;
    processes[1].stop().await;
    kafka::cql(&pipeline, &["DROP KEYSPACE $"]).await;
    let _consumer = Process::serve(pipeline.command(&["consumer", "--replay-from", &from]));
    assert_eq!(pipeline.readings("wt-00", 1).await.len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn store_that_goes_back_under_a_running_consumer_is_filled_again() {
    let _shared = SERVERS.read().await;
    let pipeline = Pipeline::new(Backend::Cluster);
    let processes = stored_and_committed(&pipeline).await;
    kafka::cql(&pipeline, &["TRUNCATE $.readings", "TRUNCATE $.buckets", "TRUNCATE $.offsets"]).await;
    pipeline.assert_holds(LOAD).await;
    assert!(processes[1].log().contains("the store is behind Kafka"));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn records_that_retention_deleted_unread_are_counted() {
    let _shared = SERVERS.read().await;
    let (pipeline, load) = (Pipeline::new(Backend::Cluster), Load { devices: 1, readings: 300 });
    let mut processes = pipeline.start(&[]).await;
    publish(&pipeline.url(), load.messages().take(100)).await;
    kafka::until_committed(&pipeline).await;
    processes[1].stop().await;
    publish(&pipeline.url(), load.messages().skip(100).take(170)).await;
    kafka::delete_records(&pipeline).await;

    let consumer = pipeline.consumer().await;
    consumer.until_metric("gapless_records_lost_to_retention_total", 170).await;
    publish(&pipeline.url(), load.messages().skip(270)).await;
    assert_eq!(pipeline.readings("wt-00", 130).await.len(), 130);
    assert_eq!(consumer.metric("gapless_records_lost_to_retention_total"), 170.0);
}
