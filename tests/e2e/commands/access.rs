use std::sync::Arc;

use gapless_model::Timestamp;
use gapless_store::{
    CommandLog, StoreSettings,
    cql::{CqlSettings, CqlStore},
    sqlite::SqliteStore,
};
use gapless_tests::{
    Backend, Pipeline,
    commands::{COMMANDER, Centre, OPERATOR},
};
use serde_json::json;

use super::to_site;

crate::on_both_backends!(of_dispatchers_that_race_for_a_sole_attempt_at_most_one_gets_it);

#[tokio::test(flavor = "multi_thread")]
async fn only_a_commander_may_send_and_a_wrong_command_is_refused_with_its_cause() {
    let centre = Centre::on(Backend::Standalone).await;
    let body = to_site("shutdown", [0], json!({ "priority": "L0" }));
    let cancel = format!("/{}/cancel", centre.send(&body));
    for (path, body) in [("", body), (&cancel, json!({})), ("/mode", json!({ "plain": true }))] {
        let statuses = [OPERATOR, "not-anybodys-secret"].map(|token| centre.post(token, path, &body).unwrap().0);
        assert_eq!(statuses, [403, 401], "{path}");
    }
    for (more, cause) in [
        (json!({ "priority": "L0" }), "commands.system"),
        (json!({ "priority": "high" }), "L1"),
        (json!({ "ttl": "8d" }), "7 days"),
        (json!({ "ttl": "soon" }), "ttl"),
        (json!({ "at": "2020-01-01T00:00:00Z" }), "would have expired"),
        (json!({ "arguments": [1] }), "JSON object"),
        (json!({ "stages": [30, 1] }), "rising"),
        (json!({ "devices": [] }), "devices"),
        (json!({ "gateway": null, "devices": ["a/b"] }), "name its gateway"),
        (json!({ "gateways": { "other": ["valve-0"] } }), "twice"),
        (json!({ "device": "valve-1" }), "unknown field"),
    ] {
        let (status, answer) = centre.post(COMMANDER, "", &to_site("set", [0], more)).unwrap();
        assert!(status == 400 && answer["error"].as_str().unwrap().contains(cause), "{cause}: {answer}");
    }
    assert_eq!(centre.command(&["list", "--json"]).lines().len(), 1);
    centre.command(&["status", "0000000000000001"]).exited(2);
}

#[tokio::test(flavor = "multi_thread")]
async fn commands_are_off_until_they_are_enabled_and_have_a_key() {
    let mut centre = Centre::on(Backend::Standalone).await;
    let file = std::fs::read_to_string(centre.pipeline.path("gapless.toml")).unwrap();
    centre.pipeline.write("gapless.toml", &file.replace("enabled = true", ""));
    centre.dispatcher().restart();
    centre.dispatcher().until_ready().await;
    let refused = centre.command(&["send", "set", "--device", "valve"]).exited(2);
    assert!(refused.stderr.contains("commands.enabled"), "{refused:?}");
    let keyless = Pipeline::new(Backend::Standalone);
    keyless.configure("commands.enabled = true");
    let refused = keyless.run(&["standalone", "--mqtt", "0", "--http", "0"]).exited(2);
    assert!(refused.stderr.contains("commands.key_file"), "{refused:?}");
}

async fn of_dispatchers_that_race_for_a_sole_attempt_at_most_one_gets_it(backend: Backend) {
    let (pipeline, settings) = (Pipeline::new(backend), StoreSettings::default());
    let mut cql = CqlSettings::default();
    (cql.hosts, cql.keyspace) = (pipeline.cql.clone(), pipeline.name.clone());
    let store: Arc<dyn CommandLog> = match backend {
        Backend::Standalone => Arc::new(SqliteStore::create(&pipeline.path("data"), &settings).unwrap()),
        Backend::Cluster => Arc::new(CqlStore::create(&cql, &settings).await.unwrap()),
    };
    let claim = async |target, claimant| store.claim(Timestamp(1), target, claimant).await.unwrap();
    assert_eq!([claim(0, 1).await, claim(0, 1).await, claim(0, 2).await], [true, true, false]);
    for target in 1..20 {
        assert_ne!(tokio::join!(claim(target, 1), claim(target, 2)), (true, true));
    }
}
