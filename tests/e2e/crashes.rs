//! Processes and servers die under load, and every acknowledged reading is stored once.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use gapless_tests::{Backend, Load, PATIENCE, Pipeline, Process, Servers, publish, publisher, skipped, until};
use tokio::time::{Instant, sleep, timeout};

use crate::{SERVERS, kafka};

/// Publishes without a pause until it is told to finish. Once a reading is acknowledged it is never sent again, so one
/// that the pipeline loses after that stays lost.
pub(crate) struct Sender {
    finishing: Arc<AtomicBool>,
    task: tokio::task::JoinHandle<Load>,
}

impl Sender {
    pub(crate) async fn start(url: &str) -> Self {
        let (mut publisher, finishing) = (publisher(url, 2000).await, Arc::new(AtomicBool::new(false)));
        let told = finishing.clone();
        let task = tokio::spawn(async move {
            let mut load = Load { devices: 24, readings: 0 };
            while !told.load(Ordering::Relaxed) {
                for _ in 0..10 {
                    let (topic, payload) = load.message(load.readings);
                    publisher.publish(topic, payload).await;
                    load.readings += 1;
                }
                publisher.run_until(Instant::now() + Duration::from_millis(3)).await;
            }
            publisher.flush().await;
            load
        });
        Self { finishing, task }
    }

    /// The sender's own list of what was acknowledged.
    pub(crate) async fn finish(self) -> Load {
        self.finishing.store(true, Ordering::Relaxed);
        let load = timeout(PATIENCE, self.task).await.unwrap().unwrap();
        assert!(load.readings > 2000, "the faults came under a load of only {} readings", load.readings);
        load
    }
}

fn seeded() -> fastrand::Rng {
    let seed = std::env::var("SEED").map_or_else(|_| fastrand::u64(..), |seed| seed.parse().unwrap());
    println!("SEED={seed}");
    fastrand::Rng::with_seed(seed)
}

/// Kills the process at a random moment while it is handling readings, and starts it again.
async fn kill_at_work(process: &mut Process, progress: &str, random: &mut fastrand::Rng) {
    process.until_metric(progress, process.metric(progress) as usize + 1).await;
    sleep(Duration::from_millis(random.u64(..1500))).await;
    process.restart();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn killing_the_bridge_both_consumers_kafka_and_the_store_loses_and_doubles_nothing() {
    let _alone = SERVERS.write().await;
    let (pipeline, mut random) = (Pipeline::new(Backend::Cluster), seeded());
    pipeline.configure("kafka.properties.'session.timeout.ms' = 6000");
    let mut processes = [pipeline.intake(&[]).await, pipeline.consumer().await, pipeline.consumer().await];
    let sender = Sender::start(&pipeline.url()).await;
    for server in ["kafka", "cassandra"] {
        let mut order = [0, 0, 1, 2];
        random.shuffle(&mut order);
        for victim in order {
            let progress =
                if victim == 0 { "gapless_readings_received_total" } else { "gapless_readings_stored_total" };
            kill_at_work(&mut processes[victim], progress, &mut random).await;
        }
        if server == "cassandra" && Servers::outside_cql().is_some() {
            skipped("restarting the store, which is not ours");
            continue;
        }
        processes[1].until_metric("gapless_readings_stored_total", 1).await;
        pipeline.servers.run(&["kill", server]);
        pipeline.servers.run(&["start", server]);
    }
    let load = sender.finish().await;
    println!("{} readings", load.readings);
    pipeline.assert_holds(load).await;
    kafka::until_committed(&pipeline).await;
    assert_eq!(pipeline.lines(&["devices"], 0).await.len(), load.devices);
}

#[tokio::test(flavor = "multi_thread")]
async fn killing_standalone_loses_and_doubles_nothing() {
    let (pipeline, mut random) = (Pipeline::new(Backend::Standalone), seeded());
    let mut standalone = pipeline.intake(&[]).await;
    let sender = Sender::start(&pipeline.url()).await;
    for _ in 0..5 {
        kill_at_work(&mut standalone, "gapless_readings_stored_total", &mut random).await;
    }
    pipeline.assert_holds(sender.finish().await).await;
}

async fn until_unready(process: &Process, part: &str) {
    let names_it = async || process.get("/readyz").filter(|(status, body)| *status == 503 && body.contains(part));
    until(&format!("/readyz names {part}"), names_it).await;
    assert_eq!(process.get("/healthz").unwrap().0, 200);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn while_kafka_is_down_nothing_is_acknowledged_and_memory_stays_bounded() {
    let _alone = SERVERS.write().await;
    let pipeline = Pipeline::new(Backend::Cluster);
    let mut processes = pipeline.start(&[]).await;
    pipeline.servers.run(&["kill", "kafka"]);

    // More than the bridge may hold, from a sender whose window would let it send it all.
    let (mut publisher, mut sent) = (publisher(&pipeline.url(), 30_000).await, 0);
    let message =
        |index| format!(r#"{{"collected_at":{},"values":{{"text":"{}"}}}}"#, 1_772_366_400 + index, "x".repeat(40_000));
    while timeout(Duration::from_secs(5), publisher.publish("gapless/readings/large", message(sent))).await.is_ok() {
        sent += 1;
        assert!(sent < 4000, "the bridge never slowed the sender");
    }
    until_unready(&processes[0], "kafka").await;
    assert_eq!(publisher.acknowledged(), 0);
    assert!(processes[0].metric("gapless_unconfirmed_bytes") <= f64::from(64 << 20));
    assert!(processes[1].stop().await < Duration::from_secs(10));

    pipeline.servers.run(&["start", "kafka"]);
    timeout(PATIENCE, publisher.flush()).await.unwrap();
    processes[0].until_ready().await;
    let consumer = pipeline.consumer().await;
    consumer.until_metric("gapless_readings_stored_total", publisher.acknowledged() as usize).await;
    assert!(publisher.acknowledged() >= sent);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn while_the_store_is_down_no_offset_moves_and_the_lag_shows() {
    let _alone = SERVERS.write().await;
    if Servers::outside_cql().is_some() {
        return skipped("stopping the store, which is not ours");
    }
    let (pipeline, load) = (Pipeline::new(Backend::Cluster), Load { devices: 10, readings: 3000 });
    pipeline.configure("kafka.properties = { 'session.timeout.ms' = 6000, 'max.poll.interval.ms' = 6000 }");
    let mut processes = pipeline.start(&[]).await;
    publish(&pipeline.url(), load.messages().take(1000)).await;
    kafka::until_committed(&pipeline).await;
    let rebalances = processes[1].log().matches("rebalanced").count();

    pipeline.servers.run(&["kill", "cassandra"]);
    publish(&pipeline.url(), load.messages().skip(1000)).await;
    until_unready(&processes[1], "store").await;
    processes[1].until_metric("gapless_consumer_lag_records", 2000).await;
    sleep(Duration::from_secs(8)).await;
    assert!(processes[1].metric("gapless_consumer_lag_seconds") >= 6.0);
    assert_eq!(kafka::committed(&pipeline), 1000);
    assert_eq!(processes[1].log().matches("rebalanced").count(), rebalances, "the group evicted the consumer");
    assert!(processes[1].stop().await < Duration::from_secs(10));

    processes[1].restart();
    pipeline.servers.run(&["start", "cassandra"]);
    pipeline.assert_holds(load).await;
    assert!(pipeline.lines(&["quarantine", "list"], 0).await.is_empty());
}
