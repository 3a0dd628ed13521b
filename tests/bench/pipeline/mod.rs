//! The pipeline's targets.

mod latency;
mod runs;

use gapless_tests::Load;

use self::runs::Peer;
use crate::{
    Choice, bare,
    report::{
        Report,
        Target::{AtLeast, AtMost},
    },
    stand::Stand,
};

const AREA: &str = "pipeline";
const ON_KAFKA: [&str; 7] = ["to-kafka", "to-cql", "fleet", "whole", "latency", "rescale", "batch-sync"];

pub(crate) async fn run(choice: &Choice, readings: usize, report: &mut Report) -> anyhow::Result<()> {
    let farm = Load { devices: 50, readings };
    let chosen = |case| choice.takes(AREA, case);
    if chosen("standalone") {
        println!("MQTT to SQLite, 50 devices");
        let (ours, peer) = (runs::standalone(farm).await?, runs::telegraf_to_sqlite(farm).await?);
        report.add(AREA, "standalone, times Telegraf into SQLite", ours.rate / peer.rate, AtLeast(5.0));
    }
    if !ON_KAFKA.into_iter().any(chosen) {
        return Ok(());
    }
    let stand = warmed_up("periodic", farm).await?;
    if chosen("to-kafka") {
        to_kafka(&stand, farm, report).await?;
    }
    if chosen("to-cql") {
        println!("Kafka to CQL, 50 devices");
        let (limit, (ours, _)) = (bare::run(&stand, "bare limit", farm).await?, runs::consumer(&stand, farm).await?);
        let peer = runs::bento_consumer(&stand, farm, false).await?;
        report.add(AREA, "Kafka to CQL, 50 devices, times Bento without dedup", ours.rate / peer.rate, AtLeast(2.5));
        report.add(AREA, "Kafka to CQL, 50 devices, share of the bare limit", ours.rate / limit.rate, AtLeast(0.75));
    }
    if chosen("fleet") {
        fleet(&stand, Load { devices: 100_000, readings: 2 * readings }, report).await?;
    }
    if chosen("whole") {
        println!("MQTT to Kafka to CQL, 50 devices");
        let ours = runs::whole(&stand, "gapless", farm).await?;
        let pairs =
            [runs::peer_pair(&stand, Peer::Bento, farm).await?, runs::peer_pair(&stand, Peer::Telegraf, farm).await?];
        let best = pairs[0].rate.max(pairs[1].rate);
        report.add(AREA, "MQTT to Kafka to CQL, times the best pair of peers", ours.rate / best, AtLeast(3.5));
    }
    if chosen("latency") {
        println!("Publish to stored, at 10,000 readings/s");
        report.add(
            AREA,
            "publish to stored at 10,000 readings/s, p99 in ms",
            latency::p99_millis(&stand).await?,
            AtMost(50.0),
        );
    }
    if chosen("rescale") {
        println!("From one consumer to four and back, at 10,000 readings/s");
        let pause = latency::rescaling_pause_seconds(&stand).await?;
        report.add(AREA, "one consumer to four and back, longest pause in s", pause, AtMost(5.0));
    }
    if chosen("batch-sync") {
        stand.servers.run(&["stop", "cassandra"]);
        let stand = warmed_up("batch", farm).await?;
        println!("Kafka to CQL, 50 devices, with commitlog_sync: batch (no target)");
        bare::run(&stand, "bare limit", farm).await?;
        runs::consumer(&stand, farm).await?;
        runs::bento_consumer(&stand, farm, false).await?;
        stand.servers.run(&["stop", "cassandra"]);
    }
    Ok(())
}

/// Java's compiler needs a few million records before the servers reach their speed.
async fn warmed_up(sync: &'static str, farm: Load) -> anyhow::Result<Stand> {
    let stand = Stand::start(sync).await?;
    println!("Warming up, with commitlog_sync: {sync}");
    bare::run(&stand, "bare, across partitions", Load { devices: 100_000, readings: farm.readings / 2 }).await?;
    runs::whole(&stand, "gapless", farm).await?;
    bare::run(&stand, "bare", farm).await?;
    Ok(stand)
}

async fn to_kafka(stand: &Stand, farm: Load, report: &mut Report) -> anyhow::Result<()> {
    println!("MQTT to Kafka, 50 devices");
    let ours = runs::bridge(stand, farm, false).await?;
    runs::bridge(stand, farm, true).await?;
    let peers =
        [runs::peer_bridge(stand, Peer::Telegraf, farm).await?, runs::peer_bridge(stand, Peer::Bento, farm).await?];
    let best = if peers[0].rate > peers[1].rate { peers[0] } else { peers[1] };
    report.add(AREA, "MQTT to Kafka, times the best peer", ours.rate / best.rate, AtLeast(5.0));
    report.add(AREA, "MQTT to Kafka, share of the best peer's CPU", ours.cpu_micros / best.cpu_micros, AtMost(0.2));
    Ok(())
}

async fn fleet(stand: &Stand, fleet: Load, report: &mut Report) -> anyhow::Result<()> {
    println!("Kafka to CQL, 100,000 devices");
    bare::run(stand, "bare limit", fleet).await?;
    let ((ours, rows), peer) = (runs::consumer(stand, fleet).await?, runs::bento_consumer(stand, fleet, true).await?);
    report.add(AREA, "Kafka to CQL, 100,000 devices, times Bento with dedup", ours.rate / peer.rate, AtLeast(2.0));
    report.add(AREA, "Kafka to CQL, 100,000 devices, MB resident", ours.megabytes, AtMost(500.0));
    report.add(
        AREA,
        "Kafka to CQL, 100,000 devices, rows for each reading",
        rows as f64 / fleet.readings as f64,
        AtMost(1.25),
    );
    Ok(())
}
