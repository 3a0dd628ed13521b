//! `gapless import`.

use gapless_tests::{Backend, Finished, FlakyLink, Load, Pipeline, Process, shared, until};
use itertools::Itertools;
use serde_json::json;

use crate::on_both_backends;

on_both_backends!(
    la_haute_borne_imported_twice_is_stored_once,
    refused_rows_are_named_by_line_and_a_second_import_adds_nothing,
    import_ends_only_on_receipts,
);

fn import(pipeline: &Pipeline, arguments: &[&str]) -> Finished {
    let mut command = pipeline.command(&["import", "--json", "--broker", &pipeline.url()]);
    gapless_tests::run(command.args(arguments).current_dir(pipeline.path("")), "")
}

async fn la_haute_borne_imported_twice_is_stored_once(backend: Backend) {
    let Some(path) = shared("data/la-haute-borne-scada.csv") else { return };
    let pipeline = Pipeline::new(backend);
    let centre = pipeline.start(&[]).await;
    for _ in 0..2 {
        let counts = import(&pipeline, &[path.to_str().unwrap()]).exited(0).lines();
        assert_eq!(counts, [json!({ "read": 9999, "stored": 9999, "refused": 0, "quarantined": 0 })]);
        let query = |device| pipeline.run(&["query", device, "--json"]).lines();
        let readings = ["R80711", "R80721", "R80736", "R80790"].map(query).concat();
        let power: f64 = readings.iter().map(|reading| reading["values"]["P_avg"].as_f64().unwrap()).sum();
        assert_eq!((readings.len(), format!("{power:.6}")), (9999, "5303958.209354".into()));
    }
    // Rows may have been lost while their keys survive, so an import is never taken for a duplicate.
    centre.last().unwrap().until_metric("gapless_readings_stored_total", 2 * 9999).await;
    assert_eq!(centre.last().unwrap().metric("gapless_duplicates_total"), 0.0);
}

async fn refused_rows_are_named_by_line_and_a_second_import_adds_nothing(backend: Backend) {
    let pipeline = Pipeline::new(backend);
    pipeline.write("devices.toml", "[[device]]\nid = 'pump'");
    let register = pipeline.path("devices.toml");
    let port = pipeline.port.to_string();
    let _centre = pipeline.start(&["--mqtt", &port, "--register", register.to_str().unwrap()]).await;
    let rows = ["pump,2026-03-01 12:00,1", "fan,2026-03-01 12:00,2", "pump,soon,3", "pump,2026-03-01 12:01,4"];
    pipeline.write("a.csv", &format!("device,time,v\n{}\n", rows.join("\n")));
    pipeline.write("b.csv", "device,time,v\npump,2026-03-01 12:02,5\n");
    for _ in 0..2 {
        let finished = import(&pipeline, &["a.csv", "b.csv", "--timezone", "+01:00"]).exited(1);
        assert_eq!(finished.lines(), [json!({ "read": 5, "stored": 3, "refused": 2, "quarantined": 1 })]);
        for named in ["a.csv, line 3: unregistered_device", "a.csv, line 4: malformed"] {
            assert!(finished.stderr.contains(named), "{}", finished.stderr);
        }
        let stored = pipeline.readings("pump", 0).await;
        assert_eq!(stored.iter().map(|reading| &reading["values"]["v"]).collect_vec(), [1, 4, 5]);
        assert_eq!(stored[0]["collected_at"], "2026-03-01T11:00:00Z");
        assert_eq!(pipeline.lines(&["quarantine", "list"], 0).await.len(), 1);
    }
}

async fn import_ends_only_on_receipts(backend: Backend) {
    let (pipeline, load) = (Pipeline::new(backend), Load { devices: 7, readings: 5000 });
    let (_centre, link) = (pipeline.start(&[]).await, FlakyLink::to(&pipeline.url()));
    pipeline.write("a.jsonl", &load.messages().map(|(_, line)| String::from_utf8(line.into()).unwrap()).join("\n"));
    let (deaf, file) = (link.up(&["--lose-downlink", "1"]).await, pipeline.path("a.jsonl"));
    let mut import = Process::start(pipeline.command(&["import", file.to_str().unwrap(), "--broker", &link.url()]), 0);
    until("it has missed its receipts", async || import.log().contains("no receipts come").then_some(())).await;
    drop(deaf);
    assert!(import.is_running());

    let _up = link.up(&["--lose-uplink", "0.08", "--lose-downlink", "0.08"]).await;
    assert_eq!(import.ended().await, Some(0));
    assert!(import.log().ends_with("5000 rows read, 5000 stored, 0 refused\n"));
    pipeline.assert_holds(load).await;
}

#[test]
fn missing_file_or_centre_is_a_failure_that_names_it() {
    let pipeline = Pipeline::new(Backend::Standalone);
    pipeline.write("a.csv", "device,time,v\npump,2026-03-01T12:02:00Z,5\n");
    assert!(import(&pipeline, &["a.csv", "b.csv"]).exited(2).stderr.contains("b.csv"));
    assert!(import(&pipeline, &["a.csv"]).exited(2).stderr.contains(&format!("cannot connect to {}", pipeline.url())));
}
