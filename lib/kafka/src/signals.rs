//! The topic that takes replies, and word of new commands, to the dispatcher that holds each shard of the peers.
//! - A record's partition is its shard, its key says what it is, and its value is the payload.
//! - No offset is committed. A new holder is shown what a partition still has, as old news, since the result of a
//!   device that cannot be asked again may be among it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use gapless_model::{Downlink, Downward};
use gapless_service::{health, retry};
use parking_lot::Mutex;
use rdkafka::{
    ClientContext, Message, Offset,
    consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance},
    error::KafkaError,
};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::{
    Error, KafkaDownlink, KafkaSettings, PATIENCE, blocking, downlink::downward, extents::offsets, group::report,
    topics::ensure_short_lived,
};

const POLL: Duration = Duration::from_millis(200);

/// The shards, and where each partition ended when it came to this process.
struct Holder(watch::Sender<BTreeSet<u16>>, Mutex<BTreeMap<i32, i64>>);

impl ClientContext for Holder {}

impl ConsumerContext for Holder {
    fn pre_rebalance(&self, member: &BaseConsumer<Self>, change: &Rebalance<'_>) {
        if let Rebalance::Assign(partitions) = change {
            let ends = offsets(member, (*partitions).clone(), Offset::End).unwrap_or_default();
            self.1.lock().extend(ends.into_iter().map(|((_, partition), end)| (partition, end)));
        }
    }

    fn post_rebalance(&self, member: &BaseConsumer<Self>, _: &Rebalance<'_>) {
        let held = member.assignment().unwrap_or_default();
        let held: BTreeSet<_> = held.elements().iter().map(|element| element.partition() as u16).collect();
        info!(partitions = held.len(), "the dispatchers have rebalanced");
        metrics::gauge!("gapless_dispatcher_partitions").set(held.len() as f64);
        self.0.send_if_modified(|known| std::mem::replace(known, held) != *known);
        health::works("group");
    }
}

impl KafkaSettings {
    /// The topic of signals to dispatchers.
    pub fn commands_topic(&self) -> String {
        format!("{}.commands", self.topic)
    }
}

/// A writer of the topic, once that exists.
pub async fn write_signals(
    settings: &KafkaSettings,
    shards: u16,
    shard_of: fn(&Downward) -> Option<u16>,
) -> Result<KafkaDownlink, Error> {
    ensure_short_lived(settings, settings.commands_topic(), shards).await?;
    let count_drop = || metrics::counter!("gapless_command_signals_dropped_total").increment(1);
    KafkaDownlink::to(settings, settings.commands_topic(), shard_of, count_drop)
}

/// Takes part in the dispatchers' group until `stop`. It keeps `held` true, and offers `onward` what comes for those.
pub async fn follow_signals(
    settings: &KafkaSettings,
    shards: u16,
    held: watch::Sender<BTreeSet<u16>>,
    onward: Arc<dyn Downlink>,
    as_old_news: fn(Downward) -> Option<Downward>,
    stop: CancellationToken,
) -> Result<(), Error> {
    let (mut config, topic) = (settings.client_config()?, settings.commands_topic());
    ensure_short_lived(settings, topic.clone(), shards).await?;
    config.set("group.id", format!("{}.dispatchers", settings.group)).set("auto.offset.reset", "earliest");
    let member: Arc<BaseConsumer<_>> = Arc::new(config.create_with_context(Holder(held, Mutex::default()))?);
    let partitions = || {
        let (member, topic) = (member.clone(), topic.clone());
        let count = move |found: rdkafka::metadata::Metadata| found.topics().iter().map(|t| t.partitions().len()).sum();
        blocking(move || member.fetch_metadata(Some(&topic), PATIENCE).map(count))
    };
    let partitions: usize = retry::when("kafka", Error::is_passing, partitions).await?;
    if partitions < shards.into() {
        return Err(Error::Unusable(format!("the topic {topic} has {partitions} partitions; give it {shards}")));
    }
    member.subscribe(&[&topic])?;
    blocking(move || {
        while !stop.is_cancelled() {
            match member.poll(POLL) {
                Some(Ok(record)) => {
                    let is_old =
                        member.context().1.lock().get(&record.partition()).is_some_and(|end| record.offset() < *end);
                    let signal = if is_old { as_old_news(downward(&record)) } else { Some(downward(&record)) };
                    signal.into_iter().for_each(|signal| onward.offer(signal));
                }
                Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => return Err(error),
                Some(Err(error)) => report(&error),
                None => {}
            }
        }
        Ok(())
    })
    .await
}
