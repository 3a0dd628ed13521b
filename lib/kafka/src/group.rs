//! Membership of the consumer group. The member only holds partitions and commits; the fetcher reads them.
//! So the member always polls in time, however long the store is down.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock, Weak, mpsc},
    time::Duration,
};

use futures::future::BoxFuture;
use gapless_model::Timestamp;
use gapless_service::{health, logs::Throttle};
use parking_lot::Mutex;
use rdkafka::{
    ClientContext, Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance},
    error::{KafkaError, RDKafkaErrorCode},
};
use tokio::{runtime::Handle, task::JoinHandle, time::Instant};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::{
    Error, KINDS, KafkaSettings, Kind, PATIENCE, Partition, blocking, ensure_topics,
    fetcher::{self, Order},
    lag::{self, Position},
    records::Schemas,
};

/// How long revoked partitions may take to finish and commit. What they leave undone, the next owner repeats.
const HANDOVER: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(200);
const LAG_INTERVAL: Duration = Duration::from_secs(2);

type Work = Box<dyn Fn(Partition) -> BoxFuture<'static, ()> + Send + Sync>;

/// What a member's partitions share.
pub(crate) struct Shared {
    pub(crate) fetcher: mpsc::Sender<Order>,
    pub(crate) schemas: Schemas,
}

struct Held {
    revoked: CancellationToken,
    position: Arc<Position>,
    task: JoinHandle<()>,
}

pub(crate) struct Membership {
    kinds: BTreeMap<String, Kind>,
    shared: Arc<Shared>,
    work: Work,
    stop: CancellationToken,
    runtime: Handle,
    member: OnceLock<Weak<BaseConsumer<Self>>>,
    held: Mutex<BTreeMap<(String, i32), Held>>,
}

/// This process's place in the consumer group.
pub struct Group {
    member: Arc<BaseConsumer<Membership>>,
    topics: [String; KINDS.len()],
}

impl Group {
    /// Waits until the topics exist. Once it [runs](Self::run), each partition that it gets is given to `work`.
    pub async fn new(
        settings: &KafkaSettings,
        stop: CancellationToken,
        work: impl Fn(Partition) -> BoxFuture<'static, ()> + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        ensure_topics(settings).await?;
        let membership = Membership {
            kinds: KINDS.map(|kind| (settings.topic_of(kind), kind)).into(),
            shared: Arc::new(Shared {
                fetcher: fetcher::spawn(settings)?,
                schemas: Schemas::new(settings.registry.clone()),
            }),
            work: Box::new(work),
            stop,
            runtime: Handle::current(),
            member: OnceLock::new(),
            held: Mutex::default(),
        };
        let member: Arc<BaseConsumer<_>> = Arc::new(settings.client_config()?.create_with_context(membership)?);
        member.context().member.get_or_init(|| Arc::downgrade(&member));
        Ok(Self { member, topics: KINDS.map(|kind| settings.topic_of(kind)) })
    }

    /// For every partition of our topics, the offset of the first record written at or after this time.
    /// A partition with no such record gives its end.
    pub async fn offsets_at(&self, time: Timestamp) -> Result<Vec<(String, i32, i64)>, Error> {
        let (member, topics) = (self.member.clone(), self.topics.clone());
        blocking(move || {
            let mut list = TopicPartitionList::new();
            for topic in
                member.fetch_metadata(None, PATIENCE)?.topics().iter().filter(|t| topics.iter().any(|n| n == t.name()))
            {
                list.add_partition_range(topic.name(), 0, topic.partitions().len() as i32 - 1);
            }
            list.set_all_offsets(Offset::Offset(time.millis().max(0)))?;
            let offset = |element: &rdkafka::topic_partition_list::TopicPartitionListElem<'_>| {
                element.error()?;
                let offset = match element.offset() {
                    Offset::Offset(offset) => offset,
                    _ => member.fetch_watermarks(element.topic(), element.partition(), PATIENCE)?.1,
                };
                Ok((element.topic().to_owned(), element.partition(), offset))
            };
            member.offsets_for_times(list, PATIENCE)?.elements().iter().map(offset).collect::<Result<_, KafkaError>>()
        })
        .await
    }

    /// Takes part in the group until told to stop, then hands its partitions over and leaves.
    pub async fn run(self) -> Result<(), Error> {
        self.member.subscribe(&self.topics.each_ref().map(String::as_str))?;
        let member = self.member.clone();
        let polling = blocking(move || {
            while !member.context().stop.is_cancelled() {
                match member.poll(POLL) {
                    Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => return Err(error),
                    Some(Err(error)) => report(&error),
                    Some(Ok(_)) | None => {}
                }
            }
            member.context().release(|_| true);
            member.close_queue()?;
            while !member.closed() {
                member.poll(POLL / 10);
            }
            Ok(())
        });
        tokio::select! { outcome = polling => outcome, never = self.watch_lag() => never }
    }

    async fn watch_lag(&self) -> Result<(), Error> {
        loop {
            let (member, topic) = (self.member.clone(), self.topics[0].clone());
            match blocking(move || measure_lag(&member, &topic)).await {
                Ok(()) => health::works("kafka"),
                Err(error) => health::fails("kafka", error),
            }
            tokio::time::sleep(LAG_INTERVAL).await;
        }
    }
}

fn measure_lag(member: &BaseConsumer<Membership>, topic: &str) -> Result<(), KafkaError> {
    let mut ends = TopicPartitionList::new();
    for (topic, partition) in member.context().held.lock().keys() {
        ends.add_partition_offset(topic, *partition, Offset::End)?;
    }
    if ends.count() == 0 {
        return member.fetch_metadata(Some(topic), PATIENCE).map(drop);
    }
    for end in member.offsets_for_times(ends, PATIENCE)?.elements() {
        let held = member.context().held.lock();
        if let (Offset::Offset(offset), Some(held)) = (end.offset(), held.get(&(end.topic().into(), end.partition()))) {
            lag::publish(end.topic(), end.partition(), held.position.lag(offset, Timestamp::now()));
        }
    }
    Ok(())
}

/// A broker that is away shows in the health report; anything else is worth a line.
pub(crate) fn report(error: &KafkaError) {
    use RDKafkaErrorCode::{AllBrokersDown, BrokerTransportFailure};
    static THROTTLE: Throttle = Throttle::new();
    if !matches!(error.rdkafka_error_code(), Some(AllBrokersDown | BrokerTransportFailure)) && THROTTLE.allows() {
        warn!(%error, "Kafka reports an error");
    }
}

impl Membership {
    fn take(&self, topic: &str, number: i32) {
        let Some(member) = self.member.get().and_then(Weak::upgrade) else { return };
        let (revoked, position) = (self.stop.child_token(), Arc::<Position>::default());
        let task = self.runtime.spawn((self.work)(Partition {
            topic: topic.into(),
            number,
            revoked: revoked.clone(),
            kind: self.kinds[topic],
            position: position.clone(),
            shared: self.shared.clone(),
            member,
        }));
        self.held.lock().insert((topic.into(), number), Held { revoked, position, task });
    }

    fn release(&self, mut chosen: impl FnMut(&(String, i32)) -> bool) {
        let released: Vec<_> = self.held.lock().extract_if(.., |key, _| chosen(key)).collect();
        released.iter().for_each(|(_, held)| held.revoked.cancel());
        let deadline = Instant::now() + HANDOVER;
        for ((topic, partition), Held { mut task, .. }) in released {
            self.runtime.block_on(async {
                if tokio::time::timeout_at(deadline, &mut task).await.is_err() {
                    warn!(
                        topic,
                        partition, "giving up a partition before its work is committed; the next owner repeats it"
                    );
                    task.abort();
                    task.await.ok();
                }
            });
            lag::publish(&topic, partition, (0.0, 0.0));
        }
    }
}

impl ClientContext for Membership {
    fn error(&self, error: rdkafka::error::KafkaError, reason: &str) {
        crate::security::report(&error, reason);
    }
}

impl ConsumerContext for Membership {
    fn pre_rebalance(&self, _: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        match rebalance {
            Rebalance::Assign(_) => {}
            Rebalance::Revoke(list) => self.release(|(topic, number)| list.find_partition(topic, *number).is_some()),
            Rebalance::Error(_) => self.release(|_| true),
        }
    }

    fn post_rebalance(&self, member: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        if let Rebalance::Assign(list) = rebalance {
            if let Err(error) = member.pause(list) {
                report(&error);
            }
            list.elements().iter().for_each(|element| self.take(element.topic(), element.partition()));
            health::works("group");
        }
        let partitions = self.held.lock().len();
        metrics::gauge!("gapless_consumer_partitions").set(partitions as f64);
        info!(partitions, "the group has rebalanced");
    }
}
