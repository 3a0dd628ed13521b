//! The gateway agent: intake beside Telegraf's disk buffer, a large backlog, and its cost on the link.

use std::{
    os::unix::fs::MetadataExt,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use gapless_model::Timestamp;
use gapless_store::{Reads, StoreSettings, sqlite::SqliteStore};
use gapless_tests::{Backend, Gateway, Load, PATIENCE, Pipeline, VALUE_NAMES, binary, shared};
use itertools::Itertools;
use tokio::time::sleep;

use crate::{
    Choice, peers,
    report::{
        Report, Run,
        Target::{AtLeast, AtMost},
    },
    stand::rate_of_publishing,
};

const AREA: &str = "edge";
const DEVICES: usize = 50;
const LINES_A_WRITE: usize = 20_000;
const LIVE_EVERY: Duration = Duration::from_millis(50);
const POLL: Duration = Duration::from_millis(10);
/// An idle agent repeats itself with this period: one heartbeat and two pings.
const IDLE_PERIOD: Duration = Duration::from_secs(120);
/// Those take eight TCP segments with their answers and acknowledgements, each with 52 bytes of headers.
const IDLE_HEADER_BYTES: f64 = 8.0 * 52.0;

pub(crate) async fn run(choice: &Choice, readings: usize, report: &mut Report) -> anyhow::Result<()> {
    if choice.takes(AREA, "spool") {
        let bytes = Path::new(binary("gapless-edge").get_program()).metadata()?.len();
        report.add(AREA, "binary, MB", bytes as f64 / 1e6, AtMost(15.0));
        intake(Load { devices: DEVICES, readings }, report).await?;
    }
    if choice.takes(AREA, "backlog") {
        backlog(Load { devices: DEVICES, readings: 10 * readings }, report).await?;
    }
    if choice.takes(AREA, "link") {
        link(report).await?;
    }
    Ok(())
}

fn disk_bytes(path: &Path) -> std::io::Result<u64> {
    if path.is_dir() {
        path.read_dir()?.map(|entry| disk_bytes(&entry?.path())).sum()
    } else {
        Ok(path.metadata()?.blocks() * 512)
    }
}

/// As [`Gateway::until`], but closely enough to time.
async fn wait_for(gateway: &Gateway, key: &str, count: usize) -> anyhow::Result<()> {
    let started = Instant::now();
    while gateway.run(&["status"]).lines().pop().is_none_or(|status| status[key] != count || status["running"] != true)
    {
        ensure!(started.elapsed() < PATIENCE, "the gateway's {key} never came to {count}");
        sleep(POLL).await;
    }
    Ok(())
}

async fn intake(load: Load, report: &mut Report) -> anyhow::Result<()> {
    println!("Into a gateway's disk, with the link down");
    let scratch = Pipeline::new(Backend::Standalone);
    let text = load.messages().map(|(_, payload)| payload).collect_vec().join(&b'\n');
    let gateway = Gateway::start(&scratch, "bench", &scratch.url());
    wait_for(&gateway, "collected", 0).await?;
    let started = Instant::now();
    gateway.write([text]).await;
    wait_for(&gateway, "collected", load.readings).await?;
    let rate = load.readings as f64 / started.elapsed().as_secs_f64();
    let ours = Run::of("gapless-edge, JSON, synced", rate, load.readings, &[&gateway.agent]);
    let our_bytes = disk_bytes(&scratch.path("spool-bench"))?;
    drop(gateway);

    let line = |index| {
        let fields =
            VALUE_NAMES.iter().zip(load.values(index)).map(|(name, value)| format!("{name}={value}")).join(",");
        format!("wt,device={} {fields} {}\n", load.device(index), load.time(index).0)
    };
    let buffer = |readings: usize| {
        std::fs::remove_dir_all(scratch.path("buffer")).ok();
        (0..readings).chunks(LINES_A_WRITE).into_iter().enumerate().for_each(|(part, indexes)| {
            scratch.write(&format!("{part}.lp"), &indexes.map(line).collect::<String>());
        });
        let started = Instant::now();
        let mut command = peers::telegraf(&scratch, &["disk-buffer.toml"]);
        let log = gapless_tests::run(command.arg("--once").env("CLOSED_PORT", scratch.port.to_string()), "").stderr;
        ensure!(log.contains(&format!("unable to send {readings} metrics")), "Telegraf did not buffer them all: {log}");
        Ok(started.elapsed())
    };
    // The first run warms the cache, and the second gives the time that starting and stopping take.
    let (_, idle, busy) = (buffer(1)?, buffer(1)?, buffer(load.readings)?);
    let rate = load.readings as f64 / busy.saturating_sub(idle).as_secs_f64();
    let peer = Run::new("Telegraf, line protocol, not synced", rate, Duration::ZERO, 0.0);
    let peer_bytes = disk_bytes(&scratch.path("buffer"))?;
    let [our_each, peer_each] = [our_bytes, peer_bytes].map(|bytes| bytes as f64 / load.readings as f64);
    println!("  on disk: {our_each:.1} bytes a reading, and Telegraf {peer_each:.1}");
    report.add(AREA, "synced intake, times Telegraf's unsynced", ours.rate / peer.rate, AtLeast(3.0));
    report.add(AREA, "disk, share of Telegraf's", our_each / peer_each, AtMost(0.2));
    Ok(())
}

async fn backlog(load: Load, report: &mut Report) -> anyhow::Result<()> {
    println!("A backlog of {} readings, into standalone", load.readings);
    let full_speed = fed_directly(Load { readings: load.readings / 10, ..load }).await?;
    let pipeline = Pipeline::new(Backend::Standalone);
    let mut gateway = Gateway::start(&pipeline, "bench", &pipeline.url());
    for first in (0..load.readings).step_by(LINES_A_WRITE) {
        gateway.write((first..load.readings.min(first + LINES_A_WRITE)).map(|index| load.message(index).1)).await;
    }
    wait_for(&gateway, "waiting", load.readings).await?;
    println!("  collecting took {:.0} MB at the most", gateway.agent.peak_megabytes());

    let centre = pipeline.intake(&[]).await;
    let restarted = Instant::now();
    gateway.agent.restart();
    wait_for(&gateway, "collected", load.readings).await?;
    report.add(AREA, "start with the backlog, after kill -9, s", restarted.elapsed().as_secs_f64(), AtMost(1.0));

    let store = SqliteStore::open(&pipeline.path("data"), &StoreSettings::default())?;
    let stored_before = centre.metric("gapless_readings_stored_total") as usize;
    let started = Instant::now();
    let latencies = live_until_drained(&gateway, &store).await?;
    let rate = (load.readings - stored_before) as f64 / started.elapsed().as_secs_f64();
    let drained = Run::of("drained; the agent's CPU and memory", rate, load.readings, &[&gateway.agent]);
    gateway.assert_closed(load.readings + latencies.len(), 0).await;
    let stored = centre.metric("gapless_readings_stored_total") as usize;
    ensure!(stored == load.readings + latencies.len(), "{stored} readings were stored");
    let share = |part: usize| latencies.get(latencies.len() * part / 100).map_or(f64::NAN, Duration::as_secs_f64);
    println!("  {} live readings: median {:.3} s, p99 {:.3} s", latencies.len(), share(50), share(99));
    report.add(AREA, "drain, times the centre fed directly", drained.rate / full_speed.rate, AtLeast(1.0));
    report.add(AREA, "live reading to stored row while draining, p99, s", share(99), AtMost(1.0));
    report.add(AREA, "resident while draining, peak, MB", drained.megabytes, AtMost(25.0));
    Ok(())
}

async fn fed_directly(load: Load) -> anyhow::Result<Run> {
    let pipeline = Pipeline::new(Backend::Standalone);
    let centre = pipeline.intake(&[]).await;
    let stored = || centre.metric("gapless_readings_stored_total") as usize;
    let rate = rate_of_publishing(&pipeline.url(), load, stored).await?;
    Ok(Run::of("the centre, fed a tenth of it over plain MQTT", rate, load.readings, &[&centre]))
}

/// Writes live readings while there is a backlog, and gives the time from each write to its row, shortest first.
async fn live_until_drained(gateway: &Gateway, store: &SqliteStore) -> anyhow::Result<Vec<Duration>> {
    let (device, mut written, mut seen) = ("live".parse()?, Vec::<Timestamp>::new(), std::collections::BTreeMap::new());
    let (mut is_draining, mut asked_at, started) = (true, Instant::now(), Instant::now());
    while is_draining || seen.len() < written.len() {
        let now = Timestamp::now();
        if is_draining && written.last().is_none_or(|last| now.since(*last) >= LIVE_EVERY) {
            gateway.write([format!(r#"{{"device":"live","collected_at":"{now}","values":{{"rpm":1}}}}"#)]).await;
            written.push(now);
        }
        if let Some(oldest) = written.iter().find(|time| !seen.contains_key(*time)) {
            let rows: Vec<_> = futures::TryStreamExt::try_concat(store.scan(&device, *oldest..Timestamp::MAX)).await?;
            for time in rows.iter().map(|row| row.collected_at()) {
                seen.entry(time).or_insert(Timestamp::now().since(time));
            }
        }
        if asked_at.elapsed() >= 25 * POLL {
            let status = gateway.run(&["status"]).lines().pop().context("no status")?;
            is_draining = status["waiting"].as_u64().context("no count")? as usize > written.len();
            asked_at = Instant::now();
        }
        ensure!(started.elapsed() < 10 * PATIENCE, "the backlog does not drain");
        sleep(POLL).await;
    }
    Ok(seen.into_values().sorted().collect())
}

async fn link(report: &mut Report) -> anyhow::Result<()> {
    let Some(path) = shared("data/la-haute-borne-scada.csv") else { return Ok(()) };
    println!("Bytes on the link, both ways");
    let pipeline = Pipeline::new(Backend::Standalone);
    let decoded = pipeline.run(&["decode", "--json", &path.to_string_lossy()]).exited(0);
    let readings = decoded.lines();
    let values: usize = readings.iter().filter_map(|reading| Some(reading["values"].as_object()?.len())).sum();
    let gateway = Gateway::start(&pipeline, "bench", &pipeline.url());
    gateway.write(decoded.stdout.lines()).await;
    wait_for(&gateway, "waiting", readings.len()).await?;
    let _centre = pipeline.intake(&[]).await;
    let bytes = async || {
        let status = gateway.until("waiting", 0).await;
        ["link_bytes_sent", "link_bytes_received"].iter().filter_map(|key| status[key].as_f64()).sum::<f64>()
    };
    report.add(AREA, "La Haute Borne's backlog, bytes a value", bytes().await / values as f64, AtMost(6.0));

    // The heartbeats that follow a change are over by then.
    sleep(Duration::from_secs(35)).await;
    let before = bytes().await;
    sleep(IDLE_PERIOD).await;
    let idle = bytes().await - before;
    println!("  idle: {idle} bytes of MQTT in {IDLE_PERIOD:?}");
    let daily = (idle + IDLE_HEADER_BYTES) * 86_400.0 / IDLE_PERIOD.as_secs_f64();
    report.add(AREA, "idle, MB a day with TCP/IP headers, from two minutes", daily / 1e6, AtMost(1.0));
    Ok(())
}
