//! `gapless doctor` and `gapless migrate`, on servers with real faults.

use gapless_tests::{Backend, Finished, Pipeline, Process, Servers, free_port, publish, run, until};

use super::own_broker;
use crate::{SERVERS, kafka};

#[track_caller]
fn assert_finds(report: &Finished, expected: &[(&str, &str, &str)]) {
    for (level, check, words) in expected {
        let is_it = |line: &serde_json::Value| {
            line["level"] == *level && line["check"] == *check && line["detail"].as_str().unwrap().contains(words)
        };
        assert!(report.lines().iter().any(is_it), "no {level} of {check} says {words:?}:\n{}", report.stdout);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn doctor_changes_nothing_and_names_what_a_single_node_risks_before_and_after_migrate() {
    let _shared = SERVERS.read().await;
    let pipeline = Pipeline::new(Backend::Cluster);
    pipeline.servers.run(&["start", "registry"]);
    pipeline.configure(&format!("kafka.registry = '{}'", pipeline.servers.registry()));
    kafka::create_topic(&pipeline, &pipeline.name, ("retention.ms", "3600000")).await;

    let mut early = Process::start(pipeline.command(&["migrate", "--nodes", "3"]), 0);
    until("it says why it waits", async || early.log().contains("1 of the 3 brokers").then_some(())).await;
    early.kill();
    pipeline.run(&["doctor"]).exited(1);
    let missing = [("warn", "topic", "migrate"), ("warn", "schema", "migrate"), ("warn", "tables", "migrate")];
    assert_finds(&pipeline.run(&["doctor", "--json"]), &missing);

    pipeline.run(&["migrate"]).exited(0);
    pipeline.run(&["migrate", "--nodes", "3"]).exited(0);
    let report = pipeline.run(&["doctor", "--json"]).exited(1);
    assert!(!report.stdout.contains("migrate"), "{}", report.stdout);
    let of_kafka =
        [("fail", "replication", "power cut"), ("fail", "min.insync.replicas", "1: "), ("fail", "retention", "1h")];
    assert_finds(&report, &of_kafka);
    if Servers::outside_cql().is_none() {
        let of_the_store =
            [("fail", "replication", "lost disk"), ("ok", "commit log", "synced"), ("ok", "clock skew", "ms")];
        assert_finds(&report, &of_the_store);
    }

    kafka::create_topic(&pipeline, &format!("{}_compact", pipeline.name), ("cleanup.policy", "compact")).await;
    pipeline.configure("store.bucket = '1m'");
    let report = pipeline.run(&["doctor", "--json", "--topic", &format!("{}_compact", pipeline.name)]);
    assert_finds(&report, &[("fail", "topic", "is compacted"), ("fail", "connection", "buckets of 3600 s")]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn doctor_finds_a_brokers_queue_limit_and_its_trial_is_not_stored() {
    let (pipeline, (_broker, url)) = (Pipeline::new(Backend::Standalone), own_broker(2, false));
    let _standalone = pipeline.intake(&["--broker", &url]).await;
    let doctor = |more: &[&str]| pipeline.run(&[&["doctor", "--json", "--broker", &url], more].concat());
    let well = [("ok", "store", "opens"), ("ok", "subscription", "#"), ("ok", "queue", "all 900")];
    assert_finds(&doctor(&["--try-queue", "900"]).exited(0), &well);
    assert_finds(&doctor(&["--try-queue", "1500"]).exited(1), &[("fail", "queue", "kept 1000 of 1500")]);
    let report = until("the broker has counted", async || Some(doctor(&[])).filter(|run| run.status == Some(1))).await;
    assert_finds(&report, &[("fail", "drops", "max_queued_messages"), ("unknown", "queue", "--try-queue")]);

    publish(&url, [("last", "1")]).await;
    pipeline.readings("last", 1).await;
    assert_eq!(pipeline.lines(&["devices"], 0).await.len(), 1);
    assert!(pipeline.lines(&["quarantine", "list"], 0).await.is_empty());
}

#[test]
fn doctor_reports_every_fault_in_one_run_and_no_password() {
    let (pipeline, closed) = (Pipeline::new(Backend::Standalone), format!("127.0.0.1:{}", free_port()));
    pipeline.write("data", "a file");
    let broker = format!("mqtt://user:hunter2@{closed}");
    let arguments =
        ["doctor", "--json", "--kafka", &closed, "--scylla", &closed, "--broker", &broker, "--subscribe", "a#"];
    let report = pipeline.run(&arguments).exited(1);
    assert_finds(&report, &[("fail", "settings", "not a topic filter"), ("fail", "store", "not a directory")]);
    assert_finds(&report, &["reach Kafka", "connect to CQL", "refused"].map(|words| ("fail", "connection", words)));
    assert!(!format!("{report:?}").contains("hunter2"));
}

#[tokio::test(flavor = "multi_thread")]
async fn doctor_names_an_open_listener_and_each_certificate_that_is_ending_or_unreadable() {
    let pipeline = Pipeline::new(Backend::Standalone);
    let here =
        |words: &str| run(pipeline.command(&words.split(' ').collect::<Vec<_>>()).current_dir(pipeline.path("")), "");
    assert_finds(&here("doctor --json --mqtt 0.0.0.0:8883").exited(1), &[("fail", "listener", "need credentials")]);

    here("credentials authority --authority ca").exited(0);
    here("credentials server 127.0.0.1 --authority ca --out soon --valid-for 10d").exited(0);
    here("credentials server 127.0.0.1 --authority ca --out past --valid-for 1s").exited(0);
    pipeline.write("nobody.toml", "");
    pipeline.configure("security.listener = { credentials = 'nobody.toml', secrets = 'soon' }");
    let well = [("ok", "listener", "8883"), ("warn", "certificate", "renew"), ("ok", "certificate", "lasts")];
    assert_finds(&here("doctor --json --mqtt 0.0.0.0:8883").exited(0), &well);

    pipeline.configure("security = { kafka.secrets = 'past', scylla.ca = 'nobody.toml' }");
    let report =
        until("it has expired", async || Some(here("doctor --json")).filter(|run| run.stdout.contains("expired")));
    assert_finds(&report.await, &[("fail", "certificate", "expired"), ("fail", "certificate", "no certificate")]);
}
