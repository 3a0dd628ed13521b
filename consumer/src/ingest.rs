//! Takes one partition's batches into the store, one after another.
//! - `write` returns once the batch is durable, however long the store is down.
//! - Receipts go out after that, and never wait for keys.
//! - Keys are written after their readings and their changes, and a partition's progress after its keys.
//! - If a call is abandoned halfway, the `Ingest` must be dropped with it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use gapless_model::{Batch, Downlink, Reading, Reason, Timestamp};
use gapless_service::{logs::Throttle, retry};
use gapless_store::{Changes, Mark, Progress, Trust, Writes};
use metrics::{counter, histogram};
use tracing::warn;

use crate::{
    Memory,
    dedup::{Dedup, Verdict},
    receipts::Receipts,
};

const LATE: Duration = Duration::from_secs(5);
const LOADS_AT_ONCE: usize = 32;
/// The end-to-end latency is taken from one reading in this many.
const LATENCY_SAMPLE: usize = 16;

/// One partition's way into the store.
pub struct Ingest {
    store: Arc<dyn Writes>,
    dedup: Dedup,
    downlink: Option<Arc<dyn Downlink>>,
}

impl Ingest {
    /// `progress` is what the store has recorded for the group.
    pub fn new(store: Arc<dyn Writes>, memory: Arc<Memory>, progress: &[Progress]) -> Self {
        // Any partition's keys may concern us, since adding partitions moves devices.
        let newest_key = progress.iter().map(|progress| progress.newest_key).max().unwrap_or(Timestamp::MIN);
        Self { dedup: Dedup::new(memory, store.layout().clone(), newest_key), store, downlink: None }
    }

    /// Makes it give receipts for the records that have an origin.
    pub fn with_downlink(self, downlink: Arc<dyn Downlink>) -> Self {
        Self { downlink: Some(downlink), ..self }
    }

    /// Writes the batch's new readings and its quarantined items. Returns how many readings were new.
    pub async fn write(&mut self, mut batch: Batch, trust: Trust, now: Timestamp) -> usize {
        let (receipts, mut changes) = (Receipts::of(&batch), Changes::arriving(&batch, now));
        // These readings may already show as a gap. Once their gateway has its receipt, that gap would count as lost.
        let is_late =
            |reading: &Reading| reading.origin.is_some() && reading.received_at.since(reading.collected_at()) > LATE;
        let is_overdue = batch.readings.iter().any(|reading| reading.always_write || is_late(reading));
        let corrections = self.dedup.memory.retractions.fresh(&*self.store).await;
        let retracted = batch.readings.extract_if(.., |reading| corrections.bar(reading)).count();
        counter!("gapless_readings_retracted_total").increment(retracted as u64);
        let mut screening = self.dedup.screen(&batch, trust, now);
        counter!("gapless_dedup_suspects_total").increment(screening.suspected as u64);

        let (store, ids_max) = (self.store.clone(), self.dedup.memory.window_keys_max);
        let load = move |(window, suspects)| {
            let store = store.clone();
            async move { (suspects, retry::forever("store", || store.keys(&window, ids_max)).await) }
        };
        let memory = self.dedup.memory.clone();
        let affordable = screening.wanted.into_iter().take_while(move |_| memory.may_load());
        let mut loads = stream::iter(affordable).map(load).buffered(LOADS_AT_ONCE);
        while let Some((suspects, runs)) = loads.next().await {
            counter!("gapless_dedup_key_loads_total").increment(1);
            self.dedup.handle_keys(&batch, &suspects, runs, &mut screening.verdicts);
        }
        let mut verdicts = screening.verdicts.iter();
        batch.readings.retain(|_| verdicts.next() == Some(&Verdict::New));

        changes.add_written(&batch.readings);
        let (batch, started) = (Arc::new(batch), Instant::now());
        if !batch.is_empty() || !changes.is_empty() {
            let trust = if batch.readings.iter().any(|reading| reading.always_write) { Trust::Nothing } else { trust };
            retry::forever("store", || self.store.write(batch.clone(), &changes, trust, now)).await;
            histogram!("gapless_store_write_seconds").record(started.elapsed());
            self.dedup.memory.retractions.undo(&*self.store, &batch.readings, &corrections).await;
            self.write_changes(is_overdue, now).await;
        }
        if let Some(downlink) = &self.downlink {
            for message in receipts.messages() {
                counter!("gapless_receipts_total").increment(1);
                downlink.offer(message);
            }
        }
        report(&batch, &screening.verdicts, now.plus(started.elapsed()));
        batch.readings.len()
    }

    /// Whether it is time for [`write_keys`](Self::write_keys).
    pub fn keys_are_due(&self, now: Timestamp) -> bool {
        self.dedup.runs.are_due(now)
    }

    /// Tells the audit what has been written: at once, or else if that has gathered for long enough.
    pub async fn write_changes(&self, at_once: bool, now: Timestamp) {
        retry::forever("store", || self.store.write_changes(at_once, now)).await;
    }

    /// Records that the store and its changes hold all that a partition had at some time.
    pub async fn write_mark(&self, mark: &Mark, now: Timestamp) {
        self.write_changes(true, now).await;
        retry::forever("store", || self.store.write_mark(mark)).await;
    }

    /// Writes the changes and then the keys of all that has been written.
    pub async fn write_keys(&mut self, now: Timestamp) {
        self.write_changes(true, now).await;
        let runs: Arc<[_]> = self.dedup.runs.close().into();
        if !runs.is_empty() {
            retry::forever("store", || self.store.write_keys(runs.clone(), now)).await;
            self.dedup.handle_written(&runs);
        }
    }

    /// Records that everything before this offset is durable, with its key.
    pub async fn write_progress(&self, group: &str, topic: &str, partition: i32, next_offset: i64) {
        let progress = Progress { topic: topic.into(), partition, next_offset, newest_key: self.dedup.newest_key() };
        retry::forever("store", || self.store.write_progress(group, &progress)).await;
    }
}

fn report(written: &Batch, verdicts: &[Verdict], stored_at: Timestamp) {
    static EXPIRED: Throttle = Throttle::new();
    let count = |verdict| verdicts.iter().filter(|given| **given == verdict).count() as u64;
    counter!("gapless_readings_stored_total").increment(written.readings.len() as u64);
    counter!("gapless_duplicates_total", "tier" => "open_run").increment(count(Verdict::DuplicateInRun));
    counter!("gapless_duplicates_total", "tier" => "cache").increment(count(Verdict::DuplicateInCache));
    counter!("gapless_duplicates_total", "tier" => "key_table").increment(count(Verdict::DuplicateInTable));
    let expired = count(Verdict::Expired);
    counter!("gapless_readings_expired_total").increment(expired);
    if expired > 0 && EXPIRED.allows() {
        warn!(readings = expired, "readings arrived that are already past store.retention, and were not stored");
    }
    for reason in Reason::ALL.iter().filter(|_| !written.refused.is_empty()) {
        let items = written.refused.iter().filter(|item| item.refusal.reason == *reason).count();
        counter!("gapless_quarantined_total", "reason" => reason.to_string()).increment(items as u64);
    }
    let latency = histogram!("gapless_end_to_end_seconds");
    for reading in written.readings.iter().step_by(LATENCY_SAMPLE) {
        latency.record(stored_at.since(reading.received_at));
    }
}
