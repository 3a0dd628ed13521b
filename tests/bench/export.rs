//! Exports and reports, through the command, and what a reading takes on disk.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::ensure;
use futures::{StreamExt, TryStreamExt, stream};
use gapless_model::Timestamp;
use gapless_tests::{Backend, Load, Pipeline, Process, root};
use scylla::value::CqlTimestamp;

use crate::{
    Choice,
    filled::{Filled, messages},
    report::{
        Report,
        Target::{AtLeast, AtMost},
    },
    stand::Stand,
};

const AREA: &str = "export";
const SCANS_AT_ONCE: usize = 8;

pub(crate) async fn run(choice: &Choice, readings: usize, report: &mut Report) -> anyhow::Result<()> {
    let takes = |case| choice.takes(AREA, case);
    if !["export-files", "month"].into_iter().any(takes) {
        return Ok(());
    }
    let stand = Stand::start("periodic").await?;
    for (backend, store) in [(Backend::Standalone, "SQLite"), (Backend::Cluster, "CQL")] {
        if takes("export-files") {
            println!("Export from {store}");
            files(&stand, backend, store, Load { devices: 50, readings: 4 * readings }, report).await?;
        }
        if takes("month") {
            println!("A month's report on 1,000 devices that report every ten minutes, {store}");
            let (load, start) =
                (Load { devices: 1000, readings: 1000 * 31 * 144 }, "2026-03-01T00:00:00Z".parse::<Timestamp>()?);
            let mut filled = Filled::with(&stand, backend, messages(load, start, Duration::from_secs(600))).await?;
            filled.stop().await;
            let started = Instant::now();
            let lines = filled.pipeline.run(&["report", "--month", "2026-03", "--json"]).exited(0).lines();
            report.add(
                AREA,
                &format!("a month's report, 1,000 devices, {store}: seconds"),
                started.elapsed().as_secs_f64(),
                AtMost(2.0),
            );
            ensure!(lines.len() == 1001 && lines[1000]["stored"] == load.readings, "the report is wrong");
            println!(
                "  {:.0} bytes a reading on disk",
                bytes_on_disk(&stand, &filled.pipeline).await? / load.readings as f64
            );
            filled.clear(&stand).await?;
        }
    }
    Ok(())
}

async fn files(stand: &Stand, backend: Backend, store: &str, load: Load, report: &mut Report) -> anyhow::Result<()> {
    let mut filled = Filled::with(stand, backend, load.messages()).await?;
    filled.stop().await;
    println!("  {:.0} bytes a reading on disk", bytes_on_disk(stand, &filled.pipeline).await? / load.readings as f64);
    let mut bare = None;
    for _ in (0..2).filter(|_| backend == Backend::Cluster) {
        // The first warms the server's read path.
        bare = Some(bare_scan(stand, &filled.pipeline, load).await?);
    }
    for format in ["csv", "parquet"] {
        let (_, tenth_megabytes) = export(&filled.pipeline, format, load, load.readings / 10).await?;
        let (rate, megabytes) = export(&filled.pipeline, format, load, load.readings).await?;
        match bare {
            Some(bare) => {
                report.add(AREA, &format!("{format} from {store}: share of a bare scan"), rate / bare, AtLeast(0.8))
            }
            None => report.add(AREA, &format!("{format} from {store}: readings/s"), rate, AtLeast(1e6)),
        }
        report.add(
            AREA,
            &format!("{format} from {store}: memory at ten times the rows, as a ratio"),
            megabytes / tenth_megabytes,
            AtMost(1.5),
        );
    }
    filled.clear(stand).await
}

/// The rate and the peak memory of exporting the load's first readings, from the command's start to its end.
async fn export(pipeline: &Pipeline, format: &str, load: Load, readings: usize) -> anyhow::Result<(f64, f64)> {
    let (file, to) = (pipeline.path(&format!("out.{format}")), load.time(readings).to_string());
    let (started, mut megabytes) = (Instant::now(), 0.0f64);
    let mut command = Process::start(pipeline.command(&["export", "--to", &to, "-o", &file.to_string_lossy()]), 0);
    while command.is_running() {
        megabytes = megabytes.max(command.peak_megabytes());
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    let rate = readings as f64 / started.elapsed().as_secs_f64();
    ensure!(command.log().contains(&format!("{readings} rows")), "{}", command.log());
    let bytes = file.metadata()?.len() as f64 / readings as f64;
    println!("  {format:8} {readings:9} rows {rate:9.0} readings/s {megabytes:6.0} MB {bytes:5.1} bytes each");
    std::fs::remove_file(file)?;
    Ok((rate, megabytes))
}

/// The driver alone, on the columns that this load fills, with no order and no file.
async fn bare_scan(stand: &Stand, pipeline: &Pipeline, load: Load) -> anyhow::Result<f64> {
    let (session, keyspace, started) = (&stand.session, &pipeline.name, Instant::now());
    let select = format!(
        "SELECT collected_at, nanos, received_ns, numbers FROM {keyspace}.readings WHERE device = ? AND bucket = ?"
    );
    let select = &session.prepare(select).await?;
    let partitions = session.query_iter(format!("SELECT device, bucket FROM {keyspace}.buckets"), ()).await?;
    let partitions: Vec<(String, CqlTimestamp)> = partitions.rows_stream()?.try_collect().await?;
    let scan = async |partition| {
        let rows = session.execute_iter(select.clone(), partition).await?;
        let rows = rows.rows_stream::<(CqlTimestamp, i32, i64, std::collections::BTreeMap<String, f64>)>()?;
        anyhow::Ok(rows.try_fold(0, async |count, _| Ok(count + 1)).await?)
    };
    let counts: Vec<usize> = stream::iter(partitions).map(scan).buffer_unordered(SCANS_AT_ONCE).try_collect().await?;
    ensure!(counts.iter().sum::<usize>() == load.readings, "the bare scan missed rows");
    let rate = load.readings as f64 / started.elapsed().as_secs_f64();
    println!("  bare scan {rate:9.0} readings/s");
    Ok(rate)
}

/// All tables, with keys and summaries. Cassandra is first made to flush them.
async fn bytes_on_disk(stand: &Stand, pipeline: &Pipeline) -> anyhow::Result<f64> {
    if pipeline.cql.is_empty() {
        return Ok(size(&pipeline.path("data")) as f64);
    }
    for table in ["readings", "event_keys", "buckets", "hours"] {
        let alter = format!("ALTER TABLE {}.{table} WITH memtable_flush_period_in_ms = 60000", pipeline.name);
        stand.session.query_unpaged(alter, ()).await?;
    }
    let (directory, mut before) =
        (root().join("target/servers/20000/cassandra/data/data").join(&pipeline.name), u64::MAX);
    while std::mem::replace(&mut before, size(&directory)) != before {
        tokio::time::sleep(Duration::from_secs(3)).await;
    }
    Ok(before as f64)
}

fn size(path: &Path) -> u64 {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| size(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0, |file| file.len()),
    }
}
