//! More consumers, bridges and partitions, and then fewer, under load.

use futures::future::join_all;
use gapless_tests::{Backend, Gateway, Load, Pipeline, Process, publish, until};
use itertools::Itertools;

use super::{examples, own_broker};
use crate::{SERVERS, crashes::Sender, kafka};

const STORED: &str = "gapless_readings_stored_total";
const RECEIVED: &str = "gapless_readings_received_total";

async fn until_it_grows(process: &Process, metric: &str) {
    process.until_metric(metric, process.metric(metric) as usize + 100).await;
}

async fn until_it_holds(consumer: &Process, partitions: f64) {
    let holds = async || (consumer.metric("gapless_consumer_partitions") == partitions).then_some(());
    until(&format!("a consumer holds {partitions} partitions"), holds).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn one_consumer_to_four_and_back_loses_and_doubles_nothing() {
    let _shared = SERVERS.read().await;
    let pipeline = Pipeline::new(Backend::Cluster);
    let (_bridge, first) = (pipeline.intake(&[]).await, pipeline.consumer().await);
    let sender = Sender::start(&pipeline.url()).await;
    until_it_grows(&first, STORED).await;

    let mut consumers = join_all([(); 3].map(|()| pipeline.consumer())).await;
    consumers.push(first);
    // Twelve of readings, three of refused messages and one of heartbeats.
    for consumer in &consumers {
        until_it_holds(consumer, 4.0).await;
    }
    join_all(consumers[1..].iter_mut().map(Process::stop)).await;
    until_it_holds(&consumers[0], 16.0).await;
    until_it_grows(&consumers[0], STORED).await;
    pipeline.assert_holds(sender.finish().await).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn adding_partitions_loses_and_doubles_nothing() {
    let _shared = SERVERS.read().await;
    let (pipeline, load) = (Pipeline::new(Backend::Cluster), Load { devices: 24, readings: 2400 });
    pipeline.configure("kafka = { partitions = 1, properties = { 'topic.metadata.refresh.interval.ms' = 500 } }");
    let mut processes = pipeline.start(&[]).await;
    publish(&pipeline.url(), load.messages().take(1200)).await;
    kafka::grow_to(&pipeline, 4).await;
    until_it_holds(&processes[1], 6.0).await;
    processes[0].restart();
    processes[0].until_ready().await;
    // The first half again, now to partitions that have never seen it.
    publish(&pipeline.url(), load.messages()).await;
    kafka::until_committed(&pipeline).await;
    pipeline.assert_holds(load).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn shards_change_hands_and_nothing_is_lost() {
    let _shared = SERVERS.read().await;
    let (pipeline, (_broker, url)) = (Pipeline::new(Backend::Cluster), own_broker(0, true));
    let load = Load { devices: 24, readings: 600 };
    let shard = |number| {
        let topics: Vec<_> = (number..load.devices).step_by(3).map(|device| load.message(device).0).collect();
        format!("[[mqtt.shard]]\nname = 's{number}'\nsubscribe = {topics:?}\n")
    };
    pipeline.configure(&(0..3).map(shard).join(""));
    let bridge = async |shards| pipeline.intake(&["--broker", &url, "--shard", shards]).await;
    let (_consumer, mut three) = (pipeline.consumer().await, join_all(["s0", "s1", "s2"].map(bridge)).await);
    let sender = Sender::start(&url).await;
    until_it_grows(&three[2], RECEIVED).await;

    // The successor starts first, so for a while two processes contend for each session.
    let mut one = bridge("s0,s1,s2").await;
    join_all(three.iter_mut().map(Process::stop)).await;
    one.until_metric("gapless_shard_subscribed", 3).await;
    until_it_grows(&one, RECEIVED).await;
    // And for a while none holds them.
    one.kill();
    let two = join_all(["s0,s2", "s1"].map(bridge)).await;
    until_it_grows(&two[1], RECEIVED).await;
    pipeline.assert_holds(sender.finish().await).await;

    let gateway = Gateway::start(&pipeline, "north", &url);
    gateway.collect(load, 0..load.readings).await;
    gateway.assert_closed(load.readings, 0).await;
    assert_eq!(two[1].metric("gapless_uplink_batches_total"), 0.0, "only the first shard takes gateways");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn shards_of_the_manual_each_take_their_own_topics_once() {
    let (pipeline, (_broker, url)) = (Pipeline::new(Backend::Standalone), own_broker(1, false));
    pipeline.configure(&examples("scaling.md", "toml")[0]);
    let mut standalone = pipeline.intake(&["--broker", &url]).await;
    standalone.until_metric("gapless_shard_subscribed", 2).await;
    standalone.stop().await;
    publish(&url, [("plant/north/kiln", "1"), ("plant/south/pump", "2"), ("plant/north/kiln", "1")]).await;

    let mut north = pipeline.intake(&["--broker", &url, "--shard", "north"]).await;
    pipeline.readings("plant/north/kiln", 2).await;
    assert!(north.get("/metrics").unwrap().1.contains("gapless_shard_subscribed{shard=\"south\"} 0"));
    north.stop().await;
    assert!(pipeline.readings("plant/south/pump", 0).await.is_empty());
    standalone.restart();
    assert_eq!(pipeline.readings("plant/south/pump", 1).await.len(), 1);
}
