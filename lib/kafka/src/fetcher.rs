//! Reads the partitions that it is told to, from the offsets that it is told to.
//! It is no member of the group, so it can simply wait while the store is down, and nobody evicts it.

use std::{collections::BTreeMap, sync::mpsc, time::Duration};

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

/// Fetched and not yet stored, over all partitions.
const BUFFERED_BYTES_MAX: u32 = 32 << 20;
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
}

struct Fetcher {
    orders: mpsc::Receiver<Order>,
    routes: BTreeMap<String, BTreeMap<i32, Route>>,
    budget: Budget,
    runtime: Handle,
}

/// Starts the thread, which ends when nobody is left to give it orders.
pub(crate) fn spawn(settings: &KafkaSettings) -> Result<mpsc::Sender<Order>, Error> {
    let consumer: BaseConsumer = settings.client_config()?.create()?;
    let (sender, orders) = mpsc::channel();
    let fetcher = Fetcher {
        orders,
        routes: BTreeMap::new(),
        budget: Budget::new(BUFFERED_BYTES_MAX),
        runtime: Handle::current(),
    };
    std::thread::spawn(move || fetcher.run(&consumer));
    Ok(sender)
}

impl Fetcher {
    fn run(mut self, consumer: &BaseConsumer) {
        loop {
            match self.orders.try_recv() {
                Ok(order) => self.obey(consumer, order).expect("a partition that is not assigned can be assigned"),
                Err(mpsc::TryRecvError::Empty) if self.hand_on() => self.gather(consumer),
                Err(mpsc::TryRecvError::Empty) => {}
                Err(mpsc::TryRecvError::Disconnected) => return,
            }
        }
    }

    fn obey(&mut self, consumer: &BaseConsumer, Order { topic, partition, start }: Order) -> KafkaResult<()> {
        let mut list = TopicPartitionList::new();
        list.add_partition(&topic, partition);
        let routes = self.routes.entry(topic).or_default();
        if routes.remove(&partition).is_some() {
            consumer.incremental_unassign(&list)?;
        }
        if let Some((offset, chunks)) = start {
            list.set_all_offsets(Offset::Offset(offset))?;
            consumer.incremental_assign(&list)?;
            routes.insert(partition, Route { gathered: Chunk::default(), chunks });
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

    /// Whether all that was gathered has gone. If not, the budget is spent, and orders get their turn meanwhile.
    fn hand_on(&mut self) -> bool {
        for route in self.routes.values_mut().flat_map(BTreeMap::values_mut).filter(|route| route.gathered.bytes() > 0)
        {
            let share = self.budget.take(route.gathered.bytes());
            let Ok(share) = self.runtime.block_on(async { tokio::time::timeout(IDLE, share).await }) else {
                return false;
            };
            route.gathered.share = Some(share);
            route.chunks.send(std::mem::take(&mut route.gathered)).ok();
        }
        true
    }
}
