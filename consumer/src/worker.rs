//! One Kafka partition's way into the store.
//! - The order is readings, keys, the store's record of the offset, and Kafka's. A crash between any two repeats work.
//! - So the store's offset is never behind Kafka's unless the store has lost writes. It is then replayed from there,
//!   trusting no key, and Kafka's offset stays where it was, so that a crash during the replay resumes it.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::StreamExt;
use gapless_model::{Downlink, Timestamp};
use gapless_service::retry;
use gapless_store::{Mark, Progress, Trust, Writes};
use tokio::time::{Instant, MissedTickBehavior};
use tracing::{debug, error, warn};

use crate::{
    Ingest, Memory, Partition, Records,
    marks::{self, Completion},
};

const TICK: Duration = Duration::from_millis(500);
/// How often a quiet partition looks whether the store has gone back.
const CHECK_INTERVAL: Duration = Duration::from_secs(10);

/// Takes one partition into the store.
pub struct Worker<P> {
    /// The partition.
    pub partition: P,
    /// The consumer group, under whose name the store records the offsets.
    pub group: String,
    /// The store.
    pub store: Arc<dyn Writes>,
    /// The process's memory of keys.
    pub memory: Arc<Memory>,
    /// Where receipts go.
    pub downlink: Arc<dyn Downlink>,
}

/// Where a partition stands.
struct Offsets {
    /// Records before this are in the store.
    next: i64,
    /// What the store says.
    recorded: Option<i64>,
    /// What Kafka says.
    committed: Option<i64>,
    /// Records before this were taken for stored once, and may not be.
    replay_until: i64,
}

impl<P: Partition> Worker<P> {
    /// Runs until the partition is revoked.
    pub async fn run(self) {
        let mut distrusted_until = 0;
        while let Some((ingest, offsets)) =
            self.partition.revoked().run_until_cancelled(self.start(distrusted_until)).await
        {
            distrusted_until = self.follow(ingest, offsets).await;
        }
    }

    async fn start(&self, distrusted_until: i64) -> (Ingest, Offsets) {
        let (topic, partition) = self.partition.name();
        let committed = retry::forever("kafka", || self.partition.committed()).await;
        committed.into_iter().for_each(|offset| self.partition.stored_up_to(offset));
        let (oldest, end) = retry::forever("kafka", || self.partition.watermarks()).await;
        let (progress, recorded) = self.progress().await;
        // Offsets past the end belong to an earlier topic of this name.
        let next =
            recorded.zip(committed).map(|(a, b)| a.min(b)).filter(|next| *next <= end).unwrap_or(oldest).max(oldest);
        if let Some(recorded) = recorded.filter(|recorded| *recorded < oldest) {
            self.report_deleted(recorded, oldest).await;
        }
        let replay_until = committed.or(recorded.map(|_| end)).unwrap_or(0).max(distrusted_until).min(end);
        if next < replay_until {
            warn!(topic, partition, from = next, to = replay_until, "the store is behind Kafka; replaying");
        }
        let ingest =
            Ingest::new(self.store.clone(), self.memory.clone(), &progress).with_downlink(self.downlink.clone());
        // With a start on record, whatever retention deletes from now on is known to be a loss.
        ingest.write_progress(&self.group, topic, partition, next).await;
        (
            ingest,
            Offsets { next, recorded: Some(next), committed: committed.filter(|offset| *offset <= end), replay_until },
        )
    }

    /// Follows the partition until it is revoked or the store goes back. Returns how far it had got.
    async fn follow(&self, mut ingest: Ingest, mut offsets: Offsets) -> i64 {
        let mut records = self.partition.read_from(offsets.next);
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut checked_at = Instant::now();
        let (mut ends, mut completion) = (pin!(marks::ends(&self.partition)), Completion::default());
        loop {
            tokio::select! {
                biased;
                () = self.partition.revoked().cancelled() => {}
                _ = ticks.tick() => ingest.write_changes(false, Timestamp::now()).await,
                Some(end) = ends.next() => {
                    completion.handle_end(end);
                    if let Some(complete_to) = completion.complete_to(offsets.next) {
                        ingest.write_mark(&self.mark(offsets.next, complete_to), Timestamp::now()).await;
                    }
                }
                Some((span, fetched)) = records.next() => {
                    if span.start > offsets.next {
                        self.report_deleted(offsets.next, span.start).await;
                    }
                    let trust = if span.start < offsets.replay_until { Trust::Nothing } else { Trust::Memory };
                    ingest.write(records.decode(&fetched).await, trust, Timestamp::now()).await;
                    offsets.next = span.end;
                    self.partition.stored_up_to(offsets.next);
                }
            }
            let revoked = self.partition.revoked().is_cancelled();
            let due = revoked || ingest.keys_are_due(Timestamp::now());
            if due {
                ingest.write_keys(Timestamp::now()).await;
            }
            if due || checked_at.elapsed() >= CHECK_INTERVAL {
                checked_at = Instant::now();
                if self.progress().await.1 < offsets.recorded {
                    return offsets.next.max(offsets.replay_until);
                }
                if due && offsets.recorded != Some(offsets.next) {
                    let (topic, partition) = self.partition.name();
                    ingest.write_progress(&self.group, topic, partition, offsets.next).await;
                    offsets.recorded = Some(offsets.next);
                }
                self.commit(&mut offsets).await;
            }
            if revoked {
                return offsets.next;
            }
        }
    }

    fn mark(&self, next_offset: i64, complete_to: Timestamp) -> Mark {
        let (topic, partition) = self.partition.name();
        Mark { group: self.group.clone(), topic: topic.into(), partition, next_offset, complete_to }
    }

    /// A commit that fails is tried again at the next checkpoint.
    async fn commit(&self, offsets: &mut Offsets) {
        let Some(offset) = offsets.recorded.filter(|offset| Some(*offset) > offsets.committed) else { return };
        match self.partition.commit(offset).await {
            Ok(()) => offsets.committed = Some(offset),
            Err(error) => debug!(%error, "a commit failed"),
        }
    }

    /// The whole group's progress, and this partition's offset in it.
    async fn progress(&self) -> (Vec<Progress>, Option<i64>) {
        let progress = retry::forever("store", || self.store.progress(&self.group)).await;
        let own = progress.iter().find(|p| (p.topic.as_str(), p.partition) == self.partition.name());
        let recorded = own.map(|own| own.next_offset);
        (progress, recorded)
    }

    /// Offsets are also skipped by other writers' transactions, so only Kafka's oldest offset tells of a loss.
    async fn report_deleted(&self, expected: i64, found: i64) {
        let (oldest, _) = retry::forever("kafka", || self.partition.watermarks()).await;
        let records = oldest.min(found) - expected;
        if records > 0 {
            let (topic, partition) = self.partition.name();
            error!(
                topic,
                partition,
                from = expected,
                records,
                "Kafka's retention deleted records before they were stored"
            );
            metrics::counter!("gapless_records_lost_to_retention_total").increment(records as u64);
        }
    }
}
