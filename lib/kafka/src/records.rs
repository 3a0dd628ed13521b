//! A partition's records, decoded. One that cannot be read becomes an item for quarantine and blocks nothing.

use std::{sync::Arc, time::Duration};

use gapless_model::{Action, Arrival, Batch, Message, Quarantined, Refusal, Timestamp};
use gapless_schemas::{Frame, Record, WriterSchema};
use gapless_service::retry;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::{Partition, RegistryUrl, fetcher::Chunk};

/// The size of a batch for the store, when there is a backlog. In a large fleet it then holds several readings of each
/// device, which cost the store far less together than apart.
const BATCH_BYTES: usize = 2560 << 10;

/// The registry's answers. They expire, since an id that is unknown now may be registered later.
pub(crate) struct Schemas {
    registry: Option<RegistryUrl>,
    known: moka::sync::Cache<u32, Option<Arc<Result<WriterSchema, Refusal>>>>,
}

impl Schemas {
    pub(crate) fn new(registry: Option<RegistryUrl>) -> Self {
        Self {
            registry,
            known: moka::sync::Cache::builder().max_capacity(1000).time_to_live(Duration::from_secs(600)).build(),
        }
    }

    /// Waits for as long as the registry is down: that does not make a record poison.
    async fn get(&self, id: u32) -> Option<Arc<Result<WriterSchema, Refusal>>> {
        let registry = self.registry.as_ref()?;
        if let Some(known) = self.known.get(&id) {
            return known;
        }
        let schema = retry::forever("registry", || registry.schema(id)).await.map(|text| Arc::new(text.parse()));
        self.known.insert(id, schema.clone());
        schema
    }
}

/// The records of a partition from some offset on. Dropping it stops the fetching.
pub struct Records<'a> {
    partition: &'a Partition,
    chunks: UnboundedReceiver<Chunk>,
}

/// Records that have been fetched. While it is held, it counts against the fetcher's budget.
pub struct Fetched {
    chunks: Vec<Chunk>,
    /// The first record's offset.
    pub first_offset: i64,
    /// The offset after the last record's.
    pub next_offset: i64,
}

impl<'a> Records<'a> {
    pub(crate) fn start(partition: &'a Partition, offset: i64) -> Self {
        let (sender, chunks) = unbounded_channel();
        partition.order(Some((offset, sender)));
        Self { partition, chunks }
    }

    /// Waits for records, and takes as many as make a good batch. Safe to cancel.
    pub async fn next(&mut self) -> Option<Fetched> {
        let mut chunks = vec![self.chunks.recv().await?];
        let mut bytes = chunks[0].bytes();
        while bytes < BATCH_BYTES
            && let Ok(chunk) = self.chunks.try_recv()
        {
            bytes += chunk.bytes();
            chunks.push(chunk);
        }
        let (first_offset, logged_at, _) = chunks[0].records().next()?;
        let next_offset = chunks.last()?.records().last()?.0 + 1;
        self.partition.position.working_on(logged_at);
        Some(Fetched { chunks, first_offset, next_offset })
    }

    /// The records as readings and quarantined items.
    pub async fn decode(&self, fetched: &Fetched) -> Batch {
        let Partition { kind, topic, number, .. } = self.partition;
        let mut batch = Batch::default();
        for chunk in &fetched.chunks {
            for (offset, logged_at, value) in chunk.records() {
                let frame = Frame::parse(value);
                let record = match kind.read_proven(frame.datum, logged_at) {
                    Some(record) => Ok(record),
                    None => self.read_unproven(&frame, logged_at).await,
                };
                let record = record.unwrap_or_else(|refusal| {
                    let (topic, arrival) =
                        (&format!("kafka:{topic}/{number}/{offset}"), Arrival { at: logged_at, nonce: offset });
                    let message = Message { topic, payload: value, arrival, redelivered: false, retained: false };
                    Record::Refused(Quarantined::new(&message, refusal, Action::Held))
                });
                record.add_to(&mut batch);
            }
        }
        batch
    }

    async fn read_unproven(&self, frame: &Frame<'_>, logged_at: Timestamp) -> Result<Record, Refusal> {
        let kind = self.partition.kind;
        let schema = match frame.schema_id {
            Some(id) => self.partition.shared.schemas.get(id).await,
            None => None,
        };
        match schema.as_deref() {
            Some(Ok(writer)) => kind.read_resolved(frame.datum, writer, logged_at),
            Some(Err(refusal)) => Err(refusal.clone()),
            None => kind.read_exact(frame.datum, logged_at),
        }
    }
}

impl Drop for Records<'_> {
    fn drop(&mut self) {
        self.partition.order(None);
    }
}
