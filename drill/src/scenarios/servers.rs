//! Faults of Kafka, the store and the registry. Only the leader's kill touches anything but the drill's own.

use std::{process::Command, time::Duration};

use anyhow::{Context, Result, ensure};

use crate::stage::{Layout, Needs, Process, Server, Site, Stage};

/// Twice the consumers' poll interval.
const OUTAGE: Duration = Duration::from_secs(12);

async fn partitions(consumer: &Process) -> u64 {
    consumer.metric("gapless_consumer_partitions").await
}

pub(super) async fn store_outage(stage: &Stage<'_>) -> Result<()> {
    ensure!(!stage.cluster()?.store_has_tls(), Needs("a store without TLS, so that a proxy can stand in for it"));
    let site = Site::usual(stage, Layout { cuttable: Some(Server::Store), ..Layout::default() }).await?;
    let (store, consumer) = (site.centre.cuttable().context("no proxy")?, site.centre.writer());
    let held = partitions(consumer).await;
    store.cut();
    stage.note("cut the consumer off from the store");
    stage.see("the consumer says that the store is away", async || consumer.complains_of("store").await).await?;
    tokio::time::sleep(OUTAGE).await;
    site.see_backlog(OUTAGE.as_secs() / 2).await?;
    stage.see("the consumer holds its partitions still", async || partitions(consumer).await == held).await?;
    consumer.kill_and_start().await?;
    stage.note("killed the consumer, and started it again");
    store.mend();
    stage.note("the store is back");
    site.see_flow().await?;
    site.settle(false).await
}

pub(super) async fn frozen_consumer(stage: &Stage<'_>) -> Result<()> {
    stage.cluster()?;
    let site = Site::usual(stage, Layout { has_second_consumer: true, ..Layout::default() }).await?;
    let (mut sleeper, mut other) = (&site.centre.consumers[0], &site.centre.consumers[1]);
    let is_at_work = async |consumer: &Process| {
        let before = consumer.metric("gapless_readings_stored_total").await;
        tokio::time::sleep(Duration::from_millis(500)).await;
        consumer.metric("gapless_readings_stored_total").await > before
    };
    let both_hold =
        async || partitions(&site.centre.consumers[0]).await > 0 && partitions(&site.centre.consumers[1]).await > 0;
    let one_is_at_work = async || {
        std::mem::swap(&mut sleeper, &mut other);
        both_hold().await && is_at_work(sleeper).await
    };
    stage.see("two consumers share the partitions", one_is_at_work).await?;
    let held = partitions(other).await;
    sleeper.freeze(true)?;
    stage.note("froze one that was storing readings");
    stage.see("its partitions have moved to the other", async || partitions(other).await > held).await?;
    site.see_flow().await?;
    let all = partitions(other).await;
    sleeper.freeze(false)?;
    stage.note("woke it");
    stage.see("it has rejoined", async || partitions(other).await < all && both_hold().await).await?;
    site.see_flow().await?;
    site.settle(false).await
}

pub(super) async fn registry_outage(stage: &Stage<'_>) -> Result<()> {
    stage.cluster()?;
    let site = Site::usual(stage, Layout { cuttable: Some(Server::Registry), ..Layout::default() }).await?;
    let registry = site.centre.cuttable().context("no proxy")?;
    registry.cut();
    stage.note("cut everything off from the registry");
    // A consumer needs no registry for the bridge's own records, and the bridge needs it only to start.
    site.centre.writer().kill_and_start().await?;
    stage.note("killed the consumer, and started it again");
    site.see_flow().await?;
    let bridge = &site.centre.intake;
    bridge.kill_and_start().await?;
    stage.note("killed the bridge, and started it again");
    stage.see("the bridge waits for the registry", async || bridge.complains_of("registry").await).await?;
    site.see_backlog(1).await?;
    registry.mend();
    stage.note("the registry is back");
    site.see_flow().await?;
    site.settle(false).await
}

/// Plain devices are left out: Kafka had the only copy of their readings.
pub(super) async fn retention(stage: &Stage<'_>) -> Result<()> {
    let cluster = stage.cluster()?;
    let mut site = Site::new(stage, Layout::default()).await?;
    site.add_gateway(site.record("gateway"), 1, false).await?;
    site.see_flow().await?;
    let (consumer, topic) = (site.centre.writer(), &site.centre.topic);
    consumer.stop(stage).await?;
    stage.note("stopped the consumer");
    site.see_backlog(2).await?;
    let (starts, progress) = (cluster.expire(topic).await?, cluster.store().progress(topic).await?);
    let progress = progress.iter().filter(|progress| progress.topic == *topic);
    let unread: i64 = progress.filter_map(|read| Some(starts.get(&read.partition)? - read.next_offset)).sum();
    ensure!(unread > 0, "Kafka held nothing unread");
    stage.note(format!("had Kafka delete {unread} records that were never read"));
    consumer.start_again()?;
    let is_reported = async || consumer.metric("gapless_records_lost_to_retention_total").await == unread as u64;
    stage.see("the consumer, started again, reports just that many", is_reported).await?;
    site.see_flow().await?;
    site.settle(false).await
}

pub(super) async fn leader_kill(stage: &Stage<'_>) -> Result<()> {
    let cluster = stage.cluster()?;
    let command = stage.plan.kill_broker.clone().filter(|_| cluster.brokers() >= 3);
    let command = command.ok_or(Needs("three Kafka brokers, and --kill-broker"))?;
    let site = Site::usual(stage, Layout::default()).await?;
    let leader = cluster.leader(&site.centre.topic).await?;
    let kill = move || Command::new("sh").args(["-c", &command]).env("BROKER_ID", leader.to_string()).output();
    let output = tokio::task::spawn_blocking(kill).await??;
    ensure!(output.status.success(), "--kill-broker failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    stage.note(format!("killed broker {leader}"));
    let has_moved = async || cluster.leader(&site.centre.topic).await.is_ok_and(|new| new >= 0 && new != leader);
    stage.see("another broker leads", has_moved).await?;
    site.see_flow().await?;
    site.settle(false).await
}
