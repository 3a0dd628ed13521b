//! What is refused is kept, holds nothing up, and is stored once when its cause is fixed.

use gapless_tests::{Backend, Load, Pipeline, publish, until};
use serde_json::json;

use crate::on_both_backends;

on_both_backends!(
    fixing_a_mapping_and_replaying_stores_each_reading_once_at_its_original_time,
    flood_of_bad_messages_holds_up_no_good_one,
    register_is_read_again_while_running,
);

async fn fixing_a_mapping_and_replaying_stores_each_reading_once_at_its_original_time(backend: Backend) {
    let pipeline = Pipeline::new(backend);
    let mapping = "[[mapping]]\ntopic = 'kiln/{device}'\ntime = 'at'\n";
    pipeline.configure(mapping);
    let _processes = pipeline.start(&[]).await;
    let messages =
        [("kiln/a", r#"{"at":"2026-03-01 13:00:00","t":1}"#), ("kiln/b", r#"{"at":12,"t":2}"#), ("kiln/c", "{")];
    publish(&pipeline.url(), messages).await;
    pipeline.lines(&["quarantine", "list"], 3).await;
    let listed = async |filter: &[&str]| pipeline.lines(&[&["quarantine", "list"], filter].concat(), 0).await;
    let unset_clock = listed(&["--reason", "time_out_of_range"]).await.remove(0);
    assert_eq!((&unset_clock["topic"], &unset_clock["action"]), (&"kiln/b".into(), &"held".into()));
    assert_eq!((listed(&["--topic", "+/a"]).await.len(), listed(&["--to", "1h"]).await.len()), (1, 0));
    assert_eq!(
        pipeline.run(&["quarantine", "show", unset_clock["id"].as_str().unwrap(), "--raw"]).stdout,
        messages[1].1
    );

    pipeline.configure(&format!("{mapping}timezone = 'Europe/Paris'\narrival_time = 'if-unusable'"));
    let replay =
        |more: &[&str]| pipeline.run(&[&["quarantine", "replay", "--json"], more].concat()).exited(1).lines().remove(0);
    let summary = |dry_run, items, replayed| json!({"dry_run": dry_run, "items": items, "replayed": replayed, "readings": replayed, "still_refused": 1});
    assert_eq!(replay(&["--dry-run"]), summary(true, 3, 2));
    assert!(pipeline.lines(&["devices"], 0).await.is_empty());
    assert_eq!(replay(&[]), summary(false, 3, 2));
    assert_eq!(replay(&["--status", "any"]), summary(false, 1, 0));
    for (device, time) in [("a", &"2026-03-01T12:00:00Z".into()), ("b", &unset_clock["arrived_at"])] {
        let stored = pipeline.readings(device, 0).await;
        assert_eq!((stored.len(), &stored[0]["collected_at"]), (1, time));
    }

    pipeline.run(&["quarantine", "discard"]).exited(2);
    pipeline.run(&["quarantine", "discard", "--reason", "malformed", "--dry-run"]).exited(0);
    assert_eq!(listed(&[]).await.len(), 1);
    pipeline.run(&["quarantine", "discard", "--reason", "malformed"]).exited(0);
    assert_eq!((listed(&[]).await.len(), listed(&["--status", "discarded"]).await.len()), (0, 1));
}

async fn flood_of_bad_messages_holds_up_no_good_one(backend: Backend) {
    let (pipeline, load) = (Pipeline::new(backend), Load { devices: 3, readings: 300 });
    let processes = pipeline.start(&[]).await;
    let bad = |payload: Vec<u8>| ("gapless/readings/bad".to_owned(), payload.into());
    let flood = load.messages().flat_map(|good| (0..30).map(move |length| bad(vec![0xFF; length])).chain([good]));
    publish(&pipeline.url(), [bad(vec![b'1'; 20_000_000]), bad(vec![b'['; 100_000])].into_iter().chain(flood)).await;
    pipeline.assert_holds(load).await;
    assert_eq!(pipeline.lines(&["quarantine", "list"], 9002).await.len(), 9002);
    let mut large = pipeline.lines(&["quarantine", "list", "--reason", "too_large"], 0).await;
    large.sort_by_key(|item| item["bytes"].as_u64());
    let kept: Vec<_> = large.iter().map(|item| json!([item["bytes"], item["action"]])).collect();
    assert_eq!(kept, [json!([100_000, "held"]), json!([1_000_000, "truncated"])]);
    assert!(processes[0].log().lines().count() < 30, "each bad message was logged");
}

async fn register_is_read_again_while_running(backend: Backend) {
    let pipeline = Pipeline::new(backend);
    pipeline.write("devices.toml", "[[device]]\nid = 'a'\ntypes = { t = 'number' }");
    pipeline.configure("register = 'devices.toml'");
    let processes = pipeline.start(&[]).await;
    publish(&pipeline.url(), [("a", r#"{"t":"hot"}"#), ("b", r#"{"t":1}"#)]).await;
    for reason in ["wrong_type", "unregistered_device"] {
        pipeline.lines(&["quarantine", "list", "--reason", reason], 1).await;
    }
    pipeline.write("devices.toml", "[[device]]\npattern = '*'\ntypes = { t = 'number' }");
    until("the register is read", async || processes[0].log().contains("read the changed").then_some(())).await;
    publish(&pipeline.url(), [("b", r#"{"t":2}"#)]).await;
    pipeline.readings("b", 1).await;
    pipeline.run(&["quarantine", "replay", "--reason", "unregistered_device"]).exited(0);
    let values: Vec<_> = pipeline.readings("b", 0).await.iter().map(|reading| reading["values"]["t"].clone()).collect();
    assert_eq!(values, [1, 2]);
}
