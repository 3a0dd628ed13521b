//! Kafka as a [`Sink`].
//! - A batch is durable once every in-sync replica has each of its records.
//! - While Kafka is down, records wait without a time-out, and a full budget makes senders wait too.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use gapless_model::{Batch, Durable, Sink, SinkError, Timestamp};
use gapless_schemas::{Frame, Kind};
use gapless_service::{Budget, Share, health, retry};
use rdkafka::{
    ClientContext,
    error::{KafkaError, RDKafkaErrorCode},
    producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer},
};
use tokio::{sync::oneshot, time::Instant};

use crate::{Error, KafkaSettings, PATIENCE, blocking, ensure_topics};

const UNCONFIRMED_BYTES_MAX: u32 = 64 << 20;
const WATCH_INTERVAL: Duration = Duration::from_secs(2);

/// Writes readings, quarantined items and heartbeats to their topics.
pub struct KafkaSink {
    producer: ThreadedProducer<Reports>,
    readings: Destination,
    quarantine: Destination,
    heartbeats: Destination,
    budget: Budget,
    confirmed_at: Arc<parking_lot::Mutex<Instant>>,
}

struct Destination {
    topic: String,
    prefix: Vec<u8>,
}

/// Shared by a batch's records; when the last of them is reported, it is dropped and the batch is settled.
struct Delivery {
    failure: OnceLock<KafkaError>,
    settled: Option<oneshot::Sender<Option<KafkaError>>>,
    confirmed_at: Arc<parking_lot::Mutex<Instant>>,
    started: Instant,
    _share: Share,
}

impl Drop for Delivery {
    fn drop(&mut self) {
        match self.failure.get() {
            Some(error) => health::fails("kafka writes", error),
            None => {
                health::works("kafka writes");
                *self.confirmed_at.lock() = Instant::now();
                metrics::histogram!("gapless_kafka_write_seconds").record(self.started.elapsed());
            }
        }
        if let Some(settled) = self.settled.take() {
            settled.send(self.failure.take()).ok();
        }
    }
}

struct Reports;

impl ClientContext for Reports {
    fn error(&self, error: rdkafka::error::KafkaError, reason: &str) {
        crate::security::report(&error, reason);
    }
}

impl ProducerContext for Reports {
    type DeliveryOpaque = Arc<Delivery>;

    fn delivery(&self, result: &DeliveryResult<'_>, delivery: Arc<Delivery>) {
        if let Err((error, _)) = result {
            delivery.failure.get_or_init(|| error.clone());
        }
    }
}

impl KafkaSink {
    /// Waits until the topics exist and, if there is a registry, it has our schemas.
    pub async fn connect(settings: &KafkaSettings) -> Result<Arc<Self>, Error> {
        ensure_topics(settings).await?;
        let destination = async |kind: Kind| {
            let topic = settings.topic_of(kind);
            let schema_id = match &settings.registry {
                Some(registry) => Some(
                    retry::when("registry", Error::is_passing, || registry.register(&topic, kind.schema_text()))
                        .await?,
                ),
                None => None,
            };
            Ok::<_, Error>(Destination { topic, prefix: Frame::prefix(kind, schema_id) })
        };
        Ok(Arc::new(Self {
            readings: destination(Kind::Reading).await?,
            quarantine: destination(Kind::Quarantined).await?,
            heartbeats: destination(Kind::Heartbeat).await?,
            producer: settings.client_config()?.create_with_context(Reports)?,
            budget: Budget::new(UNCONFIRMED_BYTES_MAX),
            confirmed_at: Arc::new(Instant::now().into()),
        }))
    }

    /// Keeps Kafka's health up to date, and returns only if the producer can never work again.
    pub async fn watch(self: Arc<Self>) -> Error {
        let mut idle_at = Instant::now();
        loop {
            if let Some((_, cause)) = self.producer.client().fatal_error() {
                return Error::Unusable(format!("the Kafka producer has failed, and a restart renews it: {cause}"));
            }
            metrics::gauge!("gapless_unconfirmed_bytes").set(self.budget.used() as f64);
            if self.budget.used() == 0 {
                idle_at = Instant::now();
            }
            let stalled = idle_at.max(*self.confirmed_at.lock()).elapsed() > 2 * PATIENCE;
            let sink = self.clone();
            match blocking(move || {
                sink.producer.client().fetch_metadata(Some(&sink.readings.topic), PATIENCE).map(drop)
            })
            .await
            {
                Err(_) => health::fails("kafka", "no broker answers; messages are held back, unacknowledged"),
                Ok(()) if stalled => {
                    health::fails("kafka", "brokers answer but confirm nothing; are enough replicas in sync?")
                }
                Ok(()) => health::works("kafka"),
            }
            tokio::time::sleep(WATCH_INTERVAL).await;
        }
    }

    async fn send(&self, to: &Destination, key: &str, value: &[u8], now: i64, delivery: &Arc<Delivery>) {
        let mut record = BaseRecord::with_opaque_to(&to.topic, delivery.clone()).key(key).payload(value).timestamp(now);
        while let Err((error, unsent)) = self.producer.send(record) {
            if error.rdkafka_error_code() != Some(RDKafkaErrorCode::QueueFull) {
                delivery.failure.get_or_init(|| error);
                return;
            }
            record = unsent;
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}

#[async_trait::async_trait]
impl Sink for KafkaSink {
    async fn submit(&self, batch: Batch) -> Durable {
        let (settled, outcome) = oneshot::channel();
        let delivery = Arc::new(Delivery {
            _share: self.budget.take(batch.bytes()).await,
            failure: OnceLock::new(),
            settled: Some(settled),
            confirmed_at: self.confirmed_at.clone(),
            started: Instant::now(),
        });
        // A record's timestamp is ours and never the device's, or retention would delete a backfill at once.
        let now = Timestamp::now().millis();
        let mut value = Vec::with_capacity(256);
        for reading in &batch.readings {
            value.clone_from(&self.readings.prefix);
            gapless_schemas::write_reading(reading, &mut value);
            self.send(&self.readings, reading.device().as_str(), &value, now, &delivery).await;
        }
        for (items, replayed) in [(&batch.refused, false), (&batch.replayed, true)] {
            for item in items {
                value.clone_from(&self.quarantine.prefix);
                gapless_schemas::write_quarantined(item, replayed, &mut value);
                self.send(&self.quarantine, &item.topic, &value, now, &delivery).await;
            }
        }
        for report in &batch.reports {
            value.clone_from(&self.heartbeats.prefix);
            gapless_schemas::write_report(report, &mut value);
            self.send(&self.heartbeats, report.gateway.as_str(), &value, now, &delivery).await;
        }
        Box::pin(async move {
            match outcome.await {
                Ok(None) => Ok(()),
                Ok(Some(error)) => Err(SinkError(format!("Kafka did not take a record: {error}"))),
                Err(_) => Err(SinkError("the Kafka producer has stopped".into())),
            }
        })
    }
}
