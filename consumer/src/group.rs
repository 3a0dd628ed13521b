//! The consumer: a worker for each partition that the group gives to this process.

use std::sync::Arc;

use gapless_kafka::{Error, Group, KafkaDownlink, KafkaSettings};
use gapless_model::Timestamp;
use gapless_service::retry;
use gapless_store::{Progress, Writes};
use tokio_util::sync::CancellationToken;

use crate::{Memory, Worker};

/// Runs until `stop`, then drains and commits.
pub async fn consume(
    settings: &KafkaSettings,
    store: Arc<dyn Writes>,
    memory: Arc<Memory>,
    replay_from: Option<Timestamp>,
    stop: CancellationToken,
) -> Result<(), Error> {
    metrics::counter!("gapless_records_lost_to_retention_total").increment(0);
    let downlink = Arc::new(KafkaDownlink::new(settings)?);
    let (name, workers_store, workers_downlink) = (settings.group.clone(), store.clone(), downlink.clone());
    let joining = Group::new(settings, stop.clone(), move |partition| {
        let (store, downlink) = (workers_store.clone(), workers_downlink.clone());
        Box::pin(Worker { partition, group: name.clone(), store, memory: memory.clone(), downlink }.run())
    });
    let Some(group) = stop.run_until_cancelled(joining).await.transpose()? else { return Ok(()) };
    if let Some(time) = replay_from {
        rewind(&group, &settings.group, &*store, time).await;
    }
    let outcome = group.run().await;
    downlink.flush().await;
    outcome
}

/// Sets the store's offsets back, so that whichever process holds a partition finds the store behind and replays it.
async fn rewind(group: &Group, name: &str, store: &dyn Writes, time: Timestamp) {
    let recorded = retry::forever("store", || store.progress(name)).await;
    for (topic, partition, offset) in retry::forever("kafka", || group.offsets_at(time)).await {
        let progress = match recorded.iter().find(|known| known.topic == topic && known.partition == partition) {
            Some(known) => Progress { next_offset: offset.min(known.next_offset), ..known.clone() },
            None => Progress { topic, partition, next_offset: offset, newest_key: Timestamp::MIN },
        };
        retry::forever("store", || store.write_progress(name, &progress)).await;
    }
}
