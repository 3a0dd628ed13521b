//! What sources hand their readings to.

use std::{collections::BTreeMap, sync::Arc};

use gapless_model::{Action, Arrival, Batch, Durable, Message, Quarantined, Reading, Refusal, Sink, SinkError};
use gapless_service::{Budget, Share};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use crate::{Now, Request, Status, Submission};

/// With this much waiting for a sync, sources wait too.
const QUEUED_BYTES_MAX: u32 = 6 << 20;
/// Sources that cannot wait have room of their own, which never stays full.
const OFFERED_BYTES_MAX: u32 = 1 << 20;
/// So that a flood of empty batches is bounded too.
const SUBMISSION_BYTES: usize = 256;

pub(crate) type Bookmarks = Arc<Mutex<BTreeMap<String, Vec<u8>>>>;

pub(crate) enum Command {
    Store(Submission, Waiter),
    Answer(Request, oneshot::Sender<std::io::Result<Vec<String>>>),
}

pub(crate) struct Waiter {
    pub(crate) can_wait: bool,
    pub(crate) outcome: oneshot::Sender<Result<(), SinkError>>,
    pub(crate) share: Share,
}

/// The way into a running agent's spool. It is cheap to clone.
///
/// As a [`Sink`], a batch is durable after its `fsync`, which it shares with whatever else is waiting. While the spool
/// is full, `submit` and its outcome wait. A reading with [`TimeSource::Arrival`](gapless_model::TimeSource) counts as
/// stamped by this gateway's clock, and is corrected if that clock proves wrong.
#[derive(Clone)]
pub struct Handle {
    pub(crate) commands: mpsc::UnboundedSender<Command>,
    bookmarks: Bookmarks,
    prefix: Arc<str>,
    queued: Budget,
    offered: Budget,
}

impl Handle {
    pub(crate) fn new(commands: mpsc::UnboundedSender<Command>, bookmarks: Bookmarks, prefix: &str) -> Self {
        let (queued, offered) = (Budget::new(QUEUED_BYTES_MAX), Budget::new(OFFERED_BYTES_MAX));
        Self { commands, bookmarks, prefix: prefix.into(), queued, offered }
    }

    /// Stores readings, and returns once they are on disk.
    pub async fn record(&self, readings: Vec<Reading>) -> Result<(), SinkError> {
        self.submit(Batch { readings, ..Batch::default() }).await.await
    }

    /// As `submit`, and saves how far the named source has got, in the same transaction. The batch may be empty.
    pub async fn submit_at(&self, batch: Batch, source: &str, position: Vec<u8>) -> Durable {
        self.queue(batch, Some((source.into(), position)), true).await
    }

    /// The position that this source last saved, in this run or an earlier one.
    pub fn position(&self, source: &str) -> Option<Vec<u8>> {
        self.bookmarks.lock().get(source).cloned()
    }

    /// As `submit`, for a source that cannot be made to wait, such as a poll. If the spool is full the outcome is an
    /// error, and the readings are reported to the centre as refused, by device and time.
    pub async fn offer(&self, batch: Batch) -> Durable {
        self.queue(batch, None, false).await
    }

    /// How the agent is doing.
    pub async fn status(&self) -> std::io::Result<Status> {
        Ok(serde_json::from_str(&self.ask(Request::Status).await?.concat())?)
    }

    /// Asks the agent, which answers with lines of JSON.
    pub async fn ask(&self, request: Request) -> std::io::Result<Vec<String>> {
        let (reply, answer) = oneshot::channel();
        self.commands.send(Command::Answer(request, reply)).ok();
        answer.await.map_err(|_| std::io::Error::other("the agent has stopped"))?
    }

    async fn queue(&self, mut batch: Batch, bookmark: Option<(String, Vec<u8>)>, can_wait: bool) -> Durable {
        let at = Now::read();
        batch.replayed.clear();
        self.add_prefix(&mut batch);
        let bytes = SUBMISSION_BYTES + batch.bytes() + bookmark.as_ref().map_or(0, |(_, position)| position.len());
        let share = if can_wait { &self.queued } else { &self.offered }.take(bytes).await;
        let (outcome, durable) = oneshot::channel();
        self.commands
            .send(Command::Store(Submission { batch, bookmark, at }, Waiter { can_wait, outcome, share }))
            .ok();
        Box::pin(async { durable.await.unwrap_or_else(|_| Err(SinkError("the agent has stopped".into()))) })
    }

    fn add_prefix(&self, batch: &mut Batch) {
        if self.prefix.is_empty() {
            return;
        }
        batch.readings.retain_mut(|reading| {
            let device = [&self.prefix, reading.device().as_str()].concat().parse();
            let moved = device.and_then(|device| reading.moved(device, reading.collected_at()));
            moved
                .map(|moved| *reading = moved)
                .map_err(|refusal| batch.refused.push(quarantined(reading, refusal)))
                .is_ok()
        });
    }
}

#[async_trait::async_trait]
impl Sink for Handle {
    async fn submit(&self, batch: Batch) -> Durable {
        self.queue(batch, None, true).await
    }
}

/// A reading that the gateway cannot take, as a message for the centre's quarantine.
pub(crate) fn quarantined(reading: &Reading, refusal: Refusal) -> Quarantined {
    let payload = &serde_json::to_vec(reading).unwrap_or_default();
    let arrival = Arrival { at: reading.received_at, nonce: 0 };
    let message = Message { topic: "gapless/readings", payload, arrival, redelivered: false, retained: false };
    Quarantined::new(&message, refusal, Action::Held)
}
