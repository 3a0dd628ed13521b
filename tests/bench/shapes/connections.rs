//! A fleet whose devices each hold a connection, and send 40,000 readings a second in all.

use std::time::Duration;

use futures::{StreamExt, stream};
use gapless_model::Timestamp;
use gapless_tests::{Load, Pipeline, publisher};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep_until},
};

use super::{AREA, cpu};
use crate::{
    report::{Report, Run, Target::AtLeast},
    stand::watch,
};

const DEVICES_WANTED: u64 = 100_000;
/// One address has about 28,000 ports to connect from.
const PORTS: u64 = 25_000;
const DESCRIPTORS_SPARE: u64 = 1000;
const PER_SECOND: usize = 40_000;
const SECONDS: usize = 20;

pub(super) async fn run(pipeline: Pipeline, store: &str, report: &mut Report) -> anyhow::Result<()> {
    let allowed = rlimit::increase_nofile_limit(DEVICES_WANTED + DESCRIPTORS_SPARE)?.saturating_sub(DESCRIPTORS_SPARE);
    let devices = allowed.min(PORTS) as usize;
    println!("{devices} connected devices, which is what this machine allows of {DEVICES_WANTED}, {store}");
    let (processes, url) = (pipeline.start(&[]).await, pipeline.url());
    let rounds = PER_SECOND * SECONDS / devices;
    let (load, period) =
        (Load { devices, readings: rounds * devices }, Duration::from_secs(SECONDS as u64) / rounds as u32);
    let clients: Vec<_> = stream::iter(0..devices).map(|_| publisher(&url, 64)).buffered(256).collect().await;
    let (before, started, from) = (cpu(&processes), Instant::now(), Timestamp::now());
    let mut sending = JoinSet::new();
    for (device, mut client) in clients.into_iter().enumerate() {
        sending.spawn(async move {
            for round in 0..rounds {
                let (index, due) =
                    (round * devices + device, period * round as u32 + period * device as u32 / devices as u32);
                sleep_until(started + due).await;
                let payload =
                    format!(r#"{{"collected_at":"{}","values":{}}}"#, from.plus(due), load.values_json(index));
                client.publish(format!("gapless/readings/{}", load.device(index)), payload).await;
                client.flush().await;
            }
            client
        });
    }
    let _clients = sending.join_all().await;
    watch(load.readings, || processes[processes.len() - 1].metric("gapless_readings_stored_total") as usize).await?;
    let rate = load.readings as f64 / started.elapsed().as_secs_f64();
    let megabytes = processes.iter().map(|process| process.peak_megabytes()).sum();
    Run::new("each waits for its PUBACK", rate, (cpu(&processes) - before) / load.readings as u32, megabytes);
    let name = format!("{devices} connections, {store}: share of 40,000 readings/s");
    report.add(AREA, &name, rate / PER_SECOND as f64, AtLeast(0.95));
    Ok(())
}
