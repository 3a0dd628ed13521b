//! One contender on one stretch of the pipeline. Each run is timed by what has arrived, and checked.

use anyhow::ensure;
use gapless_tests::{Backend, Load, Pipeline, Process, publish};
use rusqlite::Connection;

use crate::{
    peers::{self, Json},
    report::Run,
    stand::{self, Stand, rate_of_publishing, watch},
};

const STORED: &str = "gapless_readings_stored_total";

#[derive(Clone, Copy, Debug)]
pub(super) enum Peer {
    Bento,
    Telegraf,
}

impl Peer {
    async fn mqtt_to_kafka(self, pipeline: &Pipeline) -> Process {
        match self {
            Self::Bento => peers::bento(pipeline, "mqtt-to-kafka.yaml", &[]).await,
            Self::Telegraf => peers::telegraf_from_mqtt(pipeline, "to-kafka.toml").await,
        }
    }
}

/// Mosquitto would go on queueing for a persistent session that is over.
fn forget_sessions(servers: &gapless_tests::Servers) {
    servers.run(&["kill", "mosquitto"]);
    servers.run(&["start", "mosquitto"]);
}

pub(super) async fn bridge(stand: &Stand, load: Load, through_mosquitto: bool) -> anyhow::Result<Run> {
    let (pipeline, mosquitto) = (stand.pipeline().await?, stand.servers.broker("mosquitto"));
    forget_sessions(&stand.servers);
    let (name, bridge, url) = match through_mosquitto {
        true => ("gapless, through Mosquitto", pipeline.intake(&["--broker", &mosquitto]).await, mosquitto),
        false => ("gapless, listening", pipeline.intake(&[]).await, pipeline.url()),
    };
    let rate = rate_of_publishing(&url, load, || stand.records_in(&pipeline.name)).await?;
    let run = Run::of(name, rate, load.readings, &[&bridge]);
    drop(bridge);
    stand.clear(&pipeline).await.map(|()| run)
}

pub(super) async fn peer_bridge(stand: &Stand, peer: Peer, load: Load) -> anyhow::Result<Run> {
    let pipeline = stand.pipeline().await?;
    forget_sessions(&stand.servers);
    let bridge = peer.mqtt_to_kafka(&pipeline).await;
    let rate =
        rate_of_publishing(&stand.servers.broker("mosquitto"), load, || stand.records_in(&pipeline.name)).await?;
    let run = Run::of(&format!("{peer:?}, through Mosquitto"), rate, load.readings, &[&bridge]);
    drop(bridge);
    stand.clear(&pipeline).await.map(|()| run)
}

/// The time includes the stop, in which the last keys are written. Also gives the rows written in all tables.
pub(super) async fn consumer(stand: &Stand, load: Load) -> anyhow::Result<(Run, usize)> {
    let pipeline = stand.pipeline().await?;
    let bridge = pipeline.intake(&[]).await;
    publish(&pipeline.url(), load.messages()).await;
    drop(bridge);
    let mut consumer = Process::serve(pipeline.command(&["consumer"]));
    let (before, started) = watch(load.readings, || consumer.metric(STORED) as usize).await?;
    let mut rows = consumer.metric(r#"gapless_store_rows_written_total{table="offsets"}"#) as usize;
    let (cpu, megabytes) = (consumer.cpu(), consumer.peak_megabytes());
    consumer.stop().await;
    let run = Run::new(
        "gapless",
        (load.readings - before) as f64 / started.elapsed().as_secs_f64(),
        cpu / load.readings as u32,
        megabytes,
    );
    ensure!(!consumer.log().contains("giving up"), "the consumer did not finish writing its keys");
    stand.check_stored(&pipeline.name, load).await?;
    rows += load.readings
        + stand.rows_in(&pipeline.name, "event_keys").await?
        + stand.rows_in(&pipeline.name, "buckets").await?;
    stand.clear(&pipeline).await.map(|()| (run, rows))
}

pub(super) async fn bento_consumer(stand: &Stand, load: Load, dedup: bool) -> anyhow::Result<Run> {
    let pipeline = stand.pipeline().await?;
    stand.fill_with_json(&pipeline.name, load)?;
    let bento = peers::bento_to_cql(stand, &pipeline, Json::Native, dedup).await?;
    let (before, started) = watch(load.readings, || peers::sent_by(&bento)).await?;
    let rate = (load.readings - before) as f64 / started.elapsed().as_secs_f64();
    let run = Run::of(if dedup { "Bento, with dedup" } else { "Bento, without dedup" }, rate, load.readings, &[&bento]);
    drop(bento);
    stand.check_stored(&pipeline.name, load).await?;
    stand.clear(&pipeline).await.map(|()| run)
}

pub(super) async fn whole(stand: &Stand, name: &str, load: Load) -> anyhow::Result<Run> {
    let pipeline = stand.pipeline().await?;
    let (bridge, consumer) = (pipeline.intake(&[]).await, pipeline.consumer().await);
    let rate = rate_of_publishing(&pipeline.url(), load, || consumer.metric(STORED) as usize).await?;
    let run = Run::of(name, rate, load.readings, &[&bridge, &consumer]);
    drop((bridge, consumer));
    stand.check_stored(&pipeline.name, load).await?;
    stand.clear(&pipeline).await.map(|()| run)
}

/// Telegraf has no CQL output, so the second of a pair is always Bento.
pub(super) async fn peer_pair(stand: &Stand, first: Peer, load: Load) -> anyhow::Result<Run> {
    let pipeline = stand.pipeline().await?;
    forget_sessions(&stand.servers);
    let json = if matches!(first, Peer::Telegraf) { Json::FromTelegraf } else { Json::Native };
    let (bento, bridge) =
        (peers::bento_to_cql(stand, &pipeline, json, false).await?, first.mqtt_to_kafka(&pipeline).await);
    let rate = rate_of_publishing(&stand.servers.broker("mosquitto"), load, || peers::sent_by(&bento)).await?;
    let run = Run::of(&format!("{first:?}, then Bento without dedup"), rate, load.readings, &[&bridge, &bento]);
    drop((bridge, bento));
    stand.check_stored(&pipeline.name, load).await?;
    stand.clear(&pipeline).await.map(|()| run)
}

pub(super) async fn standalone(load: Load) -> anyhow::Result<Run> {
    let pipeline = Pipeline::new(Backend::Standalone);
    let standalone = pipeline.intake(&[]).await;
    let rate = rate_of_publishing(&pipeline.url(), load, || standalone.metric(STORED) as usize).await?;
    let run = Run::of("gapless standalone", rate, load.readings, &[&standalone]);
    let rows = count(&Connection::open(pipeline.path("data/gapless.db"))?, "SELECT count(*) FROM readings");
    ensure!(rows == load.readings, "{rows} rows are stored");
    Ok(run)
}

pub(super) async fn telegraf_to_sqlite(load: Load) -> anyhow::Result<Run> {
    let pipeline = Pipeline::on(Backend::Standalone, stand::servers("periodic"), String::new());
    forget_sessions(&pipeline.servers);
    let telegraf = peers::telegraf_from_mqtt(&pipeline, "to-sqlite.toml").await;
    let database = Connection::open(pipeline.path("telegraf.db"))?;
    let arrived = || count(&database, "SELECT max(rowid) FROM readings");
    let rate = rate_of_publishing(&pipeline.servers.broker("mosquitto"), load, arrived).await?;
    let run = Run::of("Telegraf, through Mosquitto", rate, load.readings, &[&telegraf]);
    let rows = count(&database, "SELECT count(*) FROM (SELECT DISTINCT * FROM readings)");
    ensure!(rows == load.readings, "{rows} rows are stored");
    Ok(run)
}

fn count(database: &Connection, query: &str) -> usize {
    database.query_one(query, [], |row| row.get::<_, u32>(0)).unwrap_or(0) as usize
}
