//! Reads the partitions that it is told to, from the offsets that it is told to.
//! It is no member of the group, so however long the store is down, nobody evicts it.

use std::{collections::BTreeMap, sync::mpsc, time::Duration};

use futures::FutureExt;
use gapless_model::Timestamp;
use gapless_service::{Budget, Share};
use rdkafka::{
    Message, Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer},
    error::KafkaResult,
};
use tokio::{runtime::Handle, sync::mpsc::UnboundedSender};
use tracing::debug;

use crate::{Error, KafkaSettings};

/// Fetched and not yet stored, for each partition.
const BUFFERED_BYTES_MAX: u32 = 6 << 20;
/// A partition that has had no room for this long is paused, so that it holds up no other. Pausing at once would be
/// slow, since it throws away what has been fetched ahead.
const STUCK: Duration = Duration::from_secs(2);
/// Records are handed on once this much has gathered, or as soon as no more are waiting.
const GATHER_BYTES: usize = 256 << 10;
const IDLE: Duration = Duration::from_millis(100);

/// Consecutive records of one partition.
#[derive(Default)]
pub(crate) struct Chunk {
    values: Vec<u8>,
    /// Each record's offset, its timestamp, and where its value ends.
    records: Vec<(i64, Timestamp, usize)>,
    share: Option<Share>,
}

impl Chunk {
    pub(crate) fn bytes(&self) -> usize {
        self.values.len() + size_of_val(&self.records[..])
    }

    pub(crate) fn records(&self) -> impl Iterator<Item = (i64, Timestamp, &[u8])> {
        let mut start = 0;
        self.records
            .iter()
            .map(move |&(offset, at, end)| (offset, at, &self.values[std::mem::replace(&mut start, end)..end]))
    }
}

/// Starts reading a partition from an offset into a channel or, with `None`, stops.
pub(crate) struct Order {
    pub(crate) topic: String,
    pub(crate) partition: i32,
    pub(crate) start: Option<(i64, UnboundedSender<Chunk>)>,
}

struct Route {
    gathered: Chunk,
    chunks: UnboundedSender<Chunk>,
    budget: Budget,
    paused: bool,
}

struct Fetcher {
    orders: mpsc::Receiver<Order>,
    routes: BTreeMap<String, BTreeMap<i32, Route>>,
    runtime: Handle,
}

/// Starts the thread, which ends when nobody is left to give it orders.
pub(crate) fn spawn(settings: &KafkaSettings) -> Result<mpsc::Sender<Order>, Error> {
    let consumer: BaseConsumer = settings.client_config()?.create()?;
    let (sender, orders) = mpsc::channel();
    let fetcher = Fetcher { orders, routes: BTreeMap::new(), runtime: Handle::current() };
    std::thread::spawn(move || fetcher.run(&consumer));
    Ok(sender)
}

impl Fetcher {
    fn run(mut self, consumer: &BaseConsumer) {
        loop {
            match self.orders.try_recv() {
                Ok(order) => self.obey(consumer, order).expect("a partition that is not assigned can be assigned"),
                Err(mpsc::TryRecvError::Empty) => {
                    self.gather(consumer);
                    self.hand_on(consumer).expect("a partition that is assigned can be paused and resumed");
                }
                Err(mpsc::TryRecvError::Disconnected) => return,
            }
        }
    }

    fn obey(&mut self, consumer: &BaseConsumer, Order { topic, partition, start }: Order) -> KafkaResult<()> {
        let mut list = TopicPartitionList::new();
        list.add_partition(&topic, partition);
        let routes = self.routes.entry(topic).or_default();
        if routes.remove(&partition).is_some() {
            consumer.resume(&list)?;
            consumer.incremental_unassign(&list)?;
        }
        if let Some((offset, chunks)) = start {
            list.set_all_offsets(Offset::Offset(offset))?;
            consumer.incremental_assign(&list)?;
            let budget = Budget::new(BUFFERED_BYTES_MAX);
            routes.insert(partition, Route { gathered: Chunk::default(), chunks, budget, paused: false });
        }
        Ok(())
    }

    fn gather(&mut self, consumer: &BaseConsumer) {
        let mut bytes = 0;
        while bytes < GATHER_BYTES {
            let message = match consumer.poll(if bytes == 0 { IDLE } else { Duration::ZERO }) {
                Some(Ok(message)) => message,
                Some(Err(error)) => return crate::group::report(&error),
                None => return,
            };
            let Some(route) =
                self.routes.get_mut(message.topic()).and_then(|routes| routes.get_mut(&message.partition()))
            else {
                debug!("a record came for a partition that was given up");
                continue;
            };
            let (chunk, value) = (&mut route.gathered, message.payload().unwrap_or_default());
            chunk.values.extend_from_slice(value);
            let logged_at = message.timestamp().to_millis().map_or_else(Timestamp::now, Timestamp::from_millis);
            chunk.records.push((message.offset(), logged_at, chunk.values.len()));
            bytes += value.len() + 1;
        }
    }

    fn hand_on(&mut self, consumer: &BaseConsumer) -> KafkaResult<()> {
        let deadline = tokio::time::Instant::now() + STUCK;
        for (topic, routes) in &mut self.routes {
            for (partition, route) in routes.iter_mut().filter(|(_, route)| route.gathered.bytes() > 0) {
                let share = route.budget.take(route.gathered.bytes());
                route.gathered.share = match route.paused {
                    true => share.now_or_never(),
                    false => self.runtime.block_on(async { tokio::time::timeout_at(deadline, share).await.ok() }),
                };
                let stuck = route.gathered.share.is_none();
                if !stuck {
                    route.chunks.send(std::mem::take(&mut route.gathered)).ok();
                }
                if std::mem::replace(&mut route.paused, stuck) != stuck {
                    let mut list = TopicPartitionList::new();
                    list.add_partition(topic, *partition);
                    if stuck { consumer.pause(&list) } else { consumer.resume(&list) }?;
                }
            }
        }
        Ok(())
    }
}
