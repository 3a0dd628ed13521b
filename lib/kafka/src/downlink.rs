//! The downlink topic. Consumers and the console write it for gateways, and bridges write gateways' answers to it.
//! Every bridge and the console read all of it, from its end, in no group.
//! - A record's key is an MQTT topic, and its value the payload.
//! - Only the first partition is used: every bridge reads everything, so more would spread no work.
//! - Nothing here waits or is tried for long. What is missed is made good end to end.

use std::{sync::Arc, time::Duration};

use gapless_model::{Downlink, Downward};
use gapless_service::retry;
use rdkafka::{
    ClientContext, Message, Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer},
    producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer},
};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{Error, KafkaSettings, PATIENCE, blocking};

const PARTITION: i32 = 0;
const POLL: Duration = Duration::from_millis(200);
const FAREWELL: Duration = Duration::from_secs(1);

/// These replace what protects readings. With 16 MiB queued, or after 30 s, a message is dropped.
const WRITING: [(&str, &str); 5] = [
    ("enable.idempotence", "false"),
    ("acks", "1"),
    ("message.timeout.ms", "30000"),
    ("queue.buffering.max.kbytes", "16384"),
    ("linger.ms", "1"),
];

/// Writes the downlink topic, or another whose records may be lost.
pub struct KafkaDownlink {
    producer: ThreadedProducer<Drops>,
    topic: String,
    partition: fn(&Downward) -> Option<u16>,
}

/// Counts a drop.
struct Drops(fn());

impl ClientContext for Drops {}

impl ProducerContext for Drops {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if result.is_err() {
            self.0();
        }
    }
}

fn count_drop() {
    metrics::counter!("gapless_downlink_dropped_total", "at" => "kafka").increment(1);
}

impl KafkaDownlink {
    /// Connects in the background.
    pub fn new(settings: &KafkaSettings) -> Result<Self, Error> {
        Self::to(settings, settings.downlink_topic(), |_| Some(PARTITION as u16), count_drop)
    }

    pub(crate) fn to(
        settings: &KafkaSettings,
        topic: String,
        partition: fn(&Downward) -> Option<u16>,
        count_drop: fn(),
    ) -> Result<Self, Error> {
        let mut config = settings.client_config()?;
        config.extend(WRITING.map(|(name, value)| (name.to_owned(), value.to_owned())));
        Ok(Self { producer: config.create_with_context(Drops(count_drop))?, topic, partition })
    }

    /// Gives what is queued a moment to leave.
    pub async fn flush(self: Arc<Self>) {
        blocking(move || self.producer.flush(FAREWELL)).await.ok();
    }
}

impl Downlink for KafkaDownlink {
    fn offer(&self, message: Downward) {
        let record = BaseRecord::to(&self.topic).key(&message.topic).payload(&message.payload);
        if (self.partition)(&message).is_none_or(|number| self.producer.send(record.partition(number.into())).is_err())
        {
            self.producer.context().0();
        }
    }
}

pub(crate) fn downward(record: &impl Message) -> Downward {
    let topic = String::from_utf8_lossy(record.key().unwrap_or_default()).into();
    Downward { topic, payload: record.payload().unwrap_or_default().into() }
}

/// Offers `onward` every message that is written from the time this returns, until the guard is dropped.
pub async fn follow_downlink(settings: &KafkaSettings, onward: Arc<dyn Downlink>) -> Result<DropGuard, Error> {
    let (consumer, topic) = (Arc::<BaseConsumer>::new(settings.client_config()?.create()?), settings.downlink_topic());
    let watermarks = || {
        let (consumer, topic) = (consumer.clone(), topic.clone());
        blocking(move || consumer.fetch_watermarks(&topic, PARTITION, PATIENCE))
    };
    let (_, end) = retry::when("kafka", Error::is_passing, watermarks).await?;
    let mut list = TopicPartitionList::new();
    list.add_partition_offset(&topic, PARTITION, Offset::Offset(end))?;
    consumer.assign(&list)?;
    let stop = CancellationToken::new();
    let guard = stop.clone().drop_guard();
    // A thread of its own, so that a flood of readings cannot starve it.
    std::thread::spawn(move || {
        while !stop.is_cancelled() {
            match consumer.poll(POLL) {
                Some(Ok(record)) => onward.offer(downward(&record)),
                Some(Err(error)) => crate::group::report(&error),
                None => {}
            }
        }
    });
    Ok(guard)
}
