//! Ingest in this process, as a [`Sink`]. Whatever arrives during one write shares the next one, and its sync.

use std::{sync::Arc, time::Duration};

use gapless_model::{Batch, Downlink, Durable, Sink, SinkError, Timestamp};
use gapless_service::{Budget, Share, retry};
use gapless_store::{Mark, Trust, Writes};
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinHandle,
};

use crate::{Ingest, Memory};

const QUEUED_BYTES_MAX: u32 = 32 << 20;
const RECORDS_A_WRITE: usize = 16_384;
const TICK: Duration = Duration::from_millis(500);
const MARK_EVERY: Duration = Duration::from_secs(2);
/// Stands for the group and the topic in the store's record of progress.
const NAME: &str = "standalone";

struct Queued {
    batch: Batch,
    durable: oneshot::Sender<()>,
    share: Share,
    at: Timestamp,
}

/// The way into a store with no Kafka between.
pub struct LocalSink {
    queue: mpsc::UnboundedSender<Queued>,
    budget: Budget,
}

impl LocalSink {
    /// Starts ingest. Its task ends once the sink is dropped and the last keys are written.
    pub fn start(store: Arc<dyn Writes>, memory: Arc<Memory>, downlink: Arc<dyn Downlink>) -> (Self, JoinHandle<()>) {
        let (queue, queued) = mpsc::unbounded_channel();
        (Self { queue, budget: Budget::new(QUEUED_BYTES_MAX) }, tokio::spawn(run(store, memory, downlink, queued)))
    }
}

#[async_trait::async_trait]
impl Sink for LocalSink {
    async fn submit(&self, batch: Batch) -> Durable {
        let (share, (durable, outcome)) = (self.budget.take(batch.bytes()).await, oneshot::channel());
        self.queue.send(Queued { batch, durable, share, at: Timestamp::now() }).ok();
        Box::pin(async { outcome.await.map_err(|_| SinkError("ingest has stopped".into())) })
    }
}

async fn run(
    store: Arc<dyn Writes>,
    memory: Arc<Memory>,
    downlink: Arc<dyn Downlink>,
    mut queued: mpsc::UnboundedReceiver<Queued>,
) {
    let progress = retry::forever("store", || store.progress(NAME)).await;
    let mut ingest = Ingest::new(store, memory, &progress).with_downlink(downlink);
    let mut marked_at = Timestamp::MIN;
    loop {
        let first = tokio::time::timeout(TICK, queued.recv()).await;
        let closed = matches!(first, Ok(None));
        let mut complete_to = Timestamp::now();
        if let Ok(Some(Queued { mut batch, durable, share, at })) = first {
            complete_to = at;
            let mut waiting = vec![(durable, share)];
            while batch.len() < RECORDS_A_WRITE
                && let Ok(next) = queued.try_recv()
            {
                batch.append(next.batch);
                complete_to = next.at;
                waiting.push((next.durable, next.share));
            }
            ingest.write(batch, Trust::Memory, Timestamp::now()).await;
            for (durable, _share) in waiting {
                durable.send(()).ok();
            }
        }
        if closed || complete_to.since(marked_at) >= MARK_EVERY || complete_to < marked_at.minus(MARK_EVERY) {
            marked_at = complete_to;
            let mark = Mark { group: NAME.into(), topic: NAME.into(), partition: 0, next_offset: 0, complete_to };
            ingest.write_mark(&mark, complete_to).await;
        }
        if closed || ingest.keys_are_due(Timestamp::now()) {
            ingest.write_keys(Timestamp::now()).await;
            ingest.write_progress(NAME, NAME, 0, 0).await;
        }
        if closed {
            return;
        }
    }
}
