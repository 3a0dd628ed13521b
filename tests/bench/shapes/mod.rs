//! Inputs that nothing was tuned to, on both stores, each at its usual size and at ten times that.

mod connections;
mod inputs;
mod reads;

use std::time::{Duration, Instant};

use anyhow::ensure;
use gapless_tests::{Backend, Pipeline, Process, publisher};

use self::inputs::{SHAPES, Shape};
use crate::{
    Choice,
    filled::until_checked,
    report::{Report, Run, Target::AtMost},
    stand::{Stand, watch},
};

const AREA: &str = "shapes";
/// Ten times the readings may cost each of them this much more.
const GROWTH_MAX: f64 = 1.5;
const IDLE_FOR: Duration = Duration::from_secs(20);

pub(crate) async fn run(choice: &Choice, readings: usize, report: &mut Report) -> anyhow::Result<()> {
    let takes = |case| choice.takes(AREA, case);
    if !SHAPES.iter().map(|shape| shape.name).chain(["idle", "connections"]).any(takes) {
        return Ok(());
    }
    let stand = Stand::start("periodic").await?;
    for (backend, store) in [(Backend::Standalone, "SQLite"), (Backend::Cluster, "CQL")] {
        let fresh =
            async || if backend == Backend::Cluster { stand.pipeline().await } else { Ok(Pipeline::new(backend)) };
        for shape in SHAPES.iter().filter(|shape| takes(shape.name)) {
            println!("{}, {store}", shape.about);
            let large = readings / shape.fewer;
            let (usual, large) =
                (take(shape, large / 10, fresh().await?).await?, take(shape, large, fresh().await?).await?);
            let name = format!("{}, {store}: CPU a reading at ten times the size", shape.name);
            report.add(AREA, &name, large.cpu_micros / usual.cpu_micros, AtMost(GROWTH_MAX));
        }
        if takes("connections") {
            connections::run(fresh().await?, store, report).await?;
        }
        if takes("idle") {
            idle(fresh().await?, backend, report).await;
        }
    }
    Ok(())
}

/// Stores so many readings, and times each way of reading them.
async fn take(shape: &Shape, count: usize, pipeline: Pipeline) -> anyhow::Result<Run> {
    let (mut processes, messages) = (pipeline.start(&[]).await, (shape.messages)(count));
    let distinct = messages.iter().collect::<std::collections::HashSet<_>>().len();
    let mut publisher = publisher(&pipeline.url(), shape.window).await;
    let (before, started) = (cpu(&processes), Instant::now());
    for (topic, payload) in messages {
        publisher.publish(topic, payload).await;
    }
    publisher.flush().await;
    let writer = &processes[processes.len() - 1];
    watch(count, || {
        (writer.metric("gapless_readings_stored_total") + writer.metric("gapless_duplicates_total")) as usize
    })
    .await?;
    let (rate, cpu) = (count as f64 / started.elapsed().as_secs_f64(), cpu(&processes) - before);
    let megabytes = processes.iter().map(Process::peak_megabytes).sum();
    let run = Run::new(&format!("{count} readings"), rate, cpu / count as u32, megabytes);

    let (stored_at, (console, api)) = (Instant::now(), pipeline.console(&processes).await);
    processes.extend(console);
    until_checked(&api).await?;
    println!("    checked {:.1} s later", stored_at.elapsed().as_secs_f64());
    let rows = reads::time(&pipeline, &api);
    ensure!(rows == distinct, "{rows} rows are stored for {distinct} readings");
    Ok(run)
}

fn cpu(processes: &[Process]) -> Duration {
    processes.iter().map(Process::cpu).sum()
}

async fn idle(pipeline: Pipeline, backend: Backend, report: &mut Report) {
    println!("Idle, {backend:?}");
    let mut processes = pipeline.start(&[]).await;
    let console = pipeline.console(&processes).await.0;
    processes.extend(console);
    let gateway = gapless_tests::Gateway::start(&pipeline, "idle", &pipeline.url());
    gateway.until("connected", true).await;
    let names: &[_] =
        if backend == Backend::Cluster { &["bridge", "consumer", "console"] } else { &["standalone", "gapless-edge"] };
    let all: Vec<_> = names.iter().zip(processes.iter().chain([&gateway.agent])).collect();
    tokio::time::sleep(IDLE_FOR / 4).await;
    let before: Vec<_> = all.iter().map(|(_, process)| process.cpu()).collect();
    tokio::time::sleep(IDLE_FOR).await;
    for ((name, process), before) in all.into_iter().zip(before) {
        let share = (process.cpu() - before).div_duration_f64(IDLE_FOR);
        report.add(AREA, &format!("idle {name}: per cent of a core"), 100.0 * share, AtMost(1.0));
    }
}
