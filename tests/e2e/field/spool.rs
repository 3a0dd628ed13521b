//! A gateway's spool: larger than its memory, and wiped.

use gapless_tests::{Backend, FlakyLink, Gateway, Pipeline};
use itertools::Itertools;

use super::{noise, picture, runs_long_tests};
use crate::proof::{after, line};

#[tokio::test(flavor = "multi_thread")]
async fn backlog_of_many_times_the_agents_memory_outlasts_a_restart_and_drains() {
    const PICTURES: usize = 4000;
    if !runs_long_tests("a backlog of 400 MB") {
        return;
    }
    let pipeline = Pipeline::new(Backend::Standalone);
    let mut gateway = Gateway::start(&pipeline, "north", &pipeline.url());
    for second in 0..PICTURES {
        gateway.write([picture(second, &noise(100_000))]).await;
    }
    let on_disk = gateway.until("collected", PICTURES).await["disk_bytes"].as_f64().unwrap();
    gateway.agent.restart();
    gateway.until("running", true).await;

    let (centre, mut open_files) = (pipeline.intake(&[]).await, 0);
    for stored in (0..=PICTURES).step_by(100) {
        centre.until_metric("gapless_readings_stored_total", stored).await;
        open_files = open_files.max(gateway.agent.open_files());
    }
    gateway.assert_closed(PICTURES, 0).await;
    let megabytes = gateway.agent.peak_megabytes();
    println!("{on_disk} bytes on disk, {megabytes} MB of memory, {open_files} open files");
    assert!(megabytes * 1e6 < on_disk / 4.0 && open_files < 40);
}

#[tokio::test(flavor = "multi_thread")]
async fn wiped_gateway_counts_from_one_again_and_both_runs_are_stored_apart() {
    let pipeline = Pipeline::new(Backend::Standalone);
    let (_centre, link) = (pipeline.intake(&[]).await, FlakyLink::to(&pipeline.url()));
    let _deaf = link.up(&["--lose-downlink", "1"]).await;
    let old = Gateway::start(&pipeline, "north", &link.url());
    old.write((0..20).map(|second| line("pump", after(second), 1.0))).await;
    pipeline.readings("pump", 20).await;
    assert_eq!(old.until("collected", 20).await["waiting"], 20);
    drop(old);

    std::fs::remove_dir_all(pipeline.path("spool-north")).unwrap();
    let new = Gateway::start(&pipeline, "north", &pipeline.url());
    new.write((0..20).map(|second| line("pump", after(second), 2.0))).await;
    new.assert_closed(20, 0).await;
    let stored = pipeline.readings("pump", 0).await;
    let runs = stored.iter().into_group_map_by(|reading| (&reading["origin"]["epoch"], &reading["values"]["v"]));
    assert_eq!((runs.len(), runs.keys().map(|(epoch, _)| epoch).unique().count()), (2, 2));
    for run in runs.values() {
        assert!(run.iter().map(|reading| reading["origin"]["sequence_no"].as_u64().unwrap()).eq(1..=20));
    }
}
