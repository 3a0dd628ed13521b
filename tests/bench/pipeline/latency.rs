//! From a reading's turn to be published until a query finds it, under a steady load.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, channel::mpsc};
use gapless_tests::{Load, PATIENCE, Pipeline, publisher};
use scylla::value::CqlTimestamp;
use tokio::time::Instant;

use crate::stand::Stand;

const RATE: usize = 10_000;
const WARM_UP_SECONDS: usize = 15;
const SECONDS: usize = 30;
/// A prime, so that the probes visit every device.
const PROBE_EVERY: usize = 199;
const POLL: Duration = Duration::from_millis(3);
const LOAD: Load = Load { devices: 50, readings: RATE * (WARM_UP_SECONDS + SECONDS) };
const STORED: &str = "gapless_readings_stored_total";

pub(super) async fn p99_millis(stand: &Stand) -> anyhow::Result<f64> {
    let pipeline = stand.pipeline().await?;
    let processes = pipeline.start(&[]).await;
    let [_, p99, _] = probe(stand, &pipeline).await?;
    processes[1].until_metric(STORED, LOAD.readings).await;
    drop(processes);
    stand.check_stored(&pipeline.name, LOAD).await?;
    stand.clear(&pipeline).await?;
    Ok(p99.as_secs_f64() * 1e3)
}

/// The longest that a reading waits while one consumer becomes four, and four become one.
pub(super) async fn rescaling_pause_seconds(stand: &Stand) -> anyhow::Result<f64> {
    let pipeline = std::sync::Arc::new(stand.pipeline().await?);
    let (processes, scaled) = (pipeline.start(&[]).await, pipeline.clone());
    let scale = async move || {
        tokio::time::sleep(Duration::from_secs(WARM_UP_SECONDS as u64)).await;
        let mut joined = futures::future::join_all([(); 3].map(|()| scaled.consumer())).await;
        for consumer in &joined {
            consumer.until_metric(STORED, RATE).await;
        }
        futures::future::join_all(joined.iter_mut().map(|consumer| consumer.stop())).await;
        Instant::now()
    };
    // Its calls block, and must not hold up the probes.
    let scaling = tokio::task::spawn_blocking(move || tokio::runtime::Handle::current().block_on(scale()));
    let [.., most] = probe(stand, &pipeline).await?;
    let probed_after = scaling.await?.elapsed();
    anyhow::ensure!(probed_after > Duration::from_secs(5), "the load ended before the consumers had left");
    gapless_tests::until("every row is stored", async || stand.check_stored(&pipeline.name, LOAD).await.ok()).await;
    drop(processes);
    stand.clear(&pipeline).await?;
    Ok(most.as_secs_f64())
}

/// Publishes the load, and gives the median, the 99th percentile and the most.
async fn probe(stand: &Stand, pipeline: &Pipeline) -> anyhow::Result<[Duration; 3]> {
    let load = LOAD;
    let select =
        format!("SELECT nanos FROM {}.readings WHERE device = ? AND bucket = ? AND collected_at = ?", pipeline.name);
    let select = stand.session.prepare(select).await?;
    let (mut publisher, (probes, probed)) = (publisher(&pipeline.url(), 8192).await, mpsc::unbounded());
    let publishing = tokio::spawn(async move {
        let started = Instant::now();
        for (index, (topic, payload)) in load.messages().enumerate() {
            let due = started + Duration::from_secs(1) * index as u32 / RATE as u32;
            if due > Instant::now() {
                publisher.run_until(due).await;
            }
            publisher.publish(topic, payload).await;
            if index % PROBE_EVERY == 0 {
                probes.unbounded_send((index, due)).ok();
            }
        }
        publisher.flush().await;
    });
    let probe = async |(index, due): (usize, Instant)| {
        let time = load.time(index);
        let key = (
            load.device(index),
            CqlTimestamp(time.floor(Duration::from_secs(3600)).millis()),
            CqlTimestamp(time.millis()),
        );
        loop {
            tokio::time::sleep(POLL).await;
            if stand.session.execute_unpaged(&select, &key).await?.into_rows_result()?.rows_num() > 0 {
                return Ok(due.elapsed());
            }
            anyhow::ensure!(due.elapsed() < PATIENCE, "a reading never arrived");
        }
    };
    let mut latencies: Vec<_> = probed.map(probe).buffered(8).try_collect().await?;
    publishing.await?;
    latencies.drain(..RATE * WARM_UP_SECONDS / PROBE_EVERY);
    latencies.sort_unstable();
    let [p50, p99, most] = [50, 99, 100].map(|percent| latencies[(latencies.len() - 1) * percent / 100]);
    println!("  gapless, {} probes: median {p50:.1?}, p99 {p99:.1?}, most {most:.1?}", latencies.len());
    Ok([p50, p99, most])
}
