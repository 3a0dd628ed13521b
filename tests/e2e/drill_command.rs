//! `gapless drill`. `make drill` runs every scenario on both backends; these run each on at least one, but the leader's kill.

use std::{os::unix::fs::PermissionsExt, process::Command};

use gapless_tests::{Backend, Finished, Pipeline, binary, run, skipped, until};
use serde_json::{Value, json};

use crate::{SERVERS, on_both_backends};

fn command(pipeline: &Pipeline, arguments: &[&str]) -> Command {
    let mut command = pipeline.command(&[&["drill", "--json", "--output", "report.json"], arguments].concat());
    command.current_dir(pipeline.path(""));
    command
}

fn drill(pipeline: &Pipeline, arguments: &[&str]) -> Finished {
    run(&mut command(pipeline, arguments), "")
}

fn files(pipeline: &Pipeline) -> Vec<String> {
    let name = |entry: std::fs::DirEntry| entry.file_name().into_string().unwrap();
    itertools::sorted(std::fs::read_dir(pipeline.path("")).unwrap().flatten().map(name)).collect()
}

/// Asserts that each scenario passed and left only the report, and gives the report.
fn passes(pipeline: &Pipeline, arguments: &[&str]) -> Value {
    let printed = drill(pipeline, arguments).exited(0).lines();
    let report: Value = serde_json::from_slice(&std::fs::read(pipeline.path("report.json")).unwrap()).unwrap();
    assert_eq!((&report["verdict"], &report["runs"]), (&json!("passed"), &json!(printed)));
    assert_eq!(files(pipeline), ["gapless.toml", "report.json"]);
    report
}

on_both_backends!(links_that_fail, kills_and_poison);

async fn links_that_fail(backend: Backend) {
    passes(&Pipeline::new(backend), &["lossy-link", "dropping-broker"]);
}

async fn kills_and_poison(backend: Backend) {
    let report = passes(&Pipeline::new(backend), &["kill-before-receipt", "poison-record"]);
    let count = |run: usize, term| report["runs"][run]["equation"][term].as_u64().unwrap();
    assert!(count(0, "duplicates_received") > 0 && count(0, "collected") == count(0, "stored"));
    assert!(count(1, "quarantined") >= 4 && count(1, "collected") == count(1, "stored") + count(1, "quarantined"));
    assert_eq!(report["on"]["gapless-edge"], env!("CARGO_PKG_VERSION"));
    assert_eq!(report["on"]["store"].is_string(), backend == Backend::Cluster);
}

#[test]
fn links_that_are_cut_or_go_silent() {
    passes(&Pipeline::new(Backend::Standalone), &["link-cut", "half-open"]);
}

#[test]
fn damage_and_a_wrong_clock() {
    let report = passes(&Pipeline::new(Backend::Standalone), &["damaged-spool", "clock-jump"]);
    assert!(report["runs"][0]["equation"]["lost"].as_u64().unwrap() > 0);
}

#[test]
fn full_disks() {
    if run(Command::new("sh").args(["-c", "unshare -Urm mount -t tmpfs trial /mnt"]), "").status != Some(0) {
        return skipped("full disks, since this machine lets no process mount its own");
    }
    passes(&Pipeline::new(Backend::Standalone), &["edge-disk-full", "centre-disk-full"]);
}

#[test]
fn a_storm_and_a_short_soak() {
    let arguments = ["reconnect-storm", "soak", "--for", "10s", "--rate", "600", "--seed", "3"];
    let report = passes(&Pipeline::new(Backend::Standalone), &arguments);
    assert_eq!(report["runs"][0]["equation"]["stored"], 100_000);
    assert!(report["runs"][1]["usage"].as_array().unwrap().iter().all(|usage| usage["peak"].is_number()));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn store_outage_and_frozen_consumer() {
    let _shared = SERVERS.read().await;
    passes(&Pipeline::new(Backend::Cluster), &["store-outage", "frozen-consumer"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn registry_outage_and_retention() {
    let _shared = SERVERS.read().await;
    let pipeline = Pipeline::new(Backend::Cluster);
    pipeline.servers.run(&["start", "registry"]);
    passes(&pipeline, &["registry-outage", "kafka-retention", "--registry", &pipeline.servers.registry()]);
}

#[test]
fn a_gateway_that_forgets_its_spool_fails_the_drill() {
    let pipeline = Pipeline::new(Backend::Standalone);
    let edge = binary("gapless-edge").get_program().to_str().unwrap().to_owned();
    pipeline.write("forgetful", &format!("#!/bin/sh\nrm -f gapless-drill-*/*/gateway-spool/*\nexec '{edge}' \"$@\"\n"));
    std::fs::set_permissions(pipeline.path("forgetful"), PermissionsExt::from_mode(0o755)).unwrap();
    let failed = drill(&pipeline, &["link-cut", "--edge", "./forgetful", "--patience", "30s"]).exited(1);
    let line = failed.lines().remove(0);
    assert!(line["verdict"] == "failed" && line["equation"]["missing"].as_u64().unwrap() >= 300, "{line}");
    let kept = files(&pipeline).into_iter().find(|name| name.starts_with("gapless-drill-")).unwrap();
    assert!(failed.stderr.contains(&kept) && pipeline.path(&kept).join("link-cut/gateway.log").exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_drill_that_cannot_run_or_is_interrupted_has_no_verdict_and_leaves_nothing() {
    let pipeline = Pipeline::new(Backend::Standalone);
    let mut running = gapless_tests::Process::start(command(&pipeline, &["soak", "--rate", "100"]), 0);
    until("it has begun", async || running.log().contains("readings flow").then_some(())).await;
    running.signal("INT");
    assert_eq!(running.ended().await, Some(2));
    assert_eq!(files(&pipeline), ["gapless.toml"]);
    let left = run(Command::new("pgrep").arg("-f").arg(pipeline.path("gapless-drill-")), "");
    assert_eq!(left.stdout, "");

    assert!(drill(&pipeline, &["store-outage"]).exited(2).stderr.contains("needs --kafka and --scylla"));
    assert!(drill(&pipeline, &["--edge", "nowhere"]).exited(2).stderr.contains("--edge FILE"));
}
