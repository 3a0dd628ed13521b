//! The servers that every contender shares, and the counts by which each is timed and checked.

use std::time::{Duration, Instant};

use anyhow::ensure;
use bytes::Bytes;
use futures::TryStreamExt;
use gapless_tests::{Backend, Load, PATIENCE, Pipeline, Servers, publish};
use rdkafka::{
    ClientConfig, Offset, TopicPartitionList,
    admin::{AdminClient, AdminOptions, NewTopic, TopicReplication},
    client::DefaultClientContext,
    consumer::{BaseConsumer, Consumer},
    producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer},
};
use scylla::client::{session::Session, session_builder::SessionBuilder};

const PARTITIONS: i32 = 12;
const ANSWER: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(50);

pub(crate) struct Stand {
    pub(crate) servers: Servers,
    pub(crate) session: Session,
    kafka: ClientConfig,
    watcher: BaseConsumer,
}

/// Mosquitto queues without limit, so that no peer is failed by its drops.
pub(crate) fn servers(sync: &'static str) -> Servers {
    Servers::at(20_000).with("CASSANDRA_SYNC", sync).with("CASSANDRA_HEAP", "6g").with("MOSQUITTO_UNBOUNDED", "1")
}

impl Stand {
    pub(crate) async fn start(sync: &'static str) -> anyhow::Result<Self> {
        let servers = servers(sync);
        servers.run(&["start", "kafka", "cassandra", "mosquitto"]);
        let session = SessionBuilder::new().known_node(servers.cassandra()).build().await?;
        let kafka = ClientConfig::new().set("bootstrap.servers", servers.kafka()).clone();
        Ok(Self { servers, session, watcher: kafka.create()?, kafka })
    }

    /// Fresh names for a run, with its topic made.
    pub(crate) async fn pipeline(&self) -> anyhow::Result<Pipeline> {
        let pipeline = Pipeline::on(Backend::Cluster, self.servers.clone(), self.servers.cassandra());
        let admin: AdminClient<DefaultClientContext> = self.kafka.create()?;
        let topic = NewTopic::new(&pipeline.name, PARTITIONS, TopicReplication::Fixed(1));
        admin.create_topics([&topic], &AdminOptions::new().operation_timeout(Some(ANSWER))).await?;
        Ok(pipeline)
    }

    /// Deletes a run's keyspace and topic, so that no flush or compaction of its data slows the next.
    pub(crate) async fn clear(&self, pipeline: &Pipeline) -> anyhow::Result<()> {
        self.session.query_unpaged(format!("DROP KEYSPACE IF EXISTS {}", pipeline.name), ()).await?;
        let admin: AdminClient<DefaultClientContext> = self.kafka.create()?;
        admin.delete_topics(&[&pipeline.name], &AdminOptions::new()).await?;
        Ok(())
    }

    pub(crate) fn records_in(&self, topic: &str) -> usize {
        let mut ends = TopicPartitionList::new();
        ends.add_partition_range(topic, 0, PARTITIONS - 1);
        let ends = ends.set_all_offsets(Offset::End).and_then(|()| self.watcher.offsets_for_times(ends, ANSWER));
        ends.map_or(0, |ends| {
            ends.elements().iter().filter_map(|end| end.offset().to_raw()).map(|end| end.max(0) as usize).sum()
        })
    }

    /// Puts the load in a topic as JSON, keyed by device, for a peer to read.
    pub(crate) fn fill_with_json(&self, topic: &str, load: Load) -> anyhow::Result<()> {
        let mut config = self.kafka.clone();
        config
            .set("queue.buffering.max.messages", "0")
            .set("partitioner", "murmur2_random")
            .set("compression.codec", "lz4");
        let producer: ThreadedProducer<DefaultProducerContext> = config.set("enable.idempotence", "true").create()?;
        for index in 0..load.readings {
            let (key, payload) = (load.device(index), load.message(index).1);
            producer.send(BaseRecord::to(topic).key(&key).payload(&payload[..])).map_err(|(error, _)| error)?;
        }
        Ok(producer.flush(PATIENCE)?)
    }

    pub(crate) async fn rows_in(&self, keyspace: &str, table: &str) -> anyhow::Result<usize> {
        let pager = self.session.query_iter(format!("SELECT bucket FROM {keyspace}.{table}"), ()).await?;
        let rows = pager.rows_stream::<(scylla::value::CqlTimestamp,)>()?;
        Ok(rows.try_fold(0, async |count, _| Ok(count + 1)).await?)
    }

    /// Every reading has a key of its own, so a count of rows that is right means that each arrived.
    pub(crate) async fn check_stored(&self, keyspace: &str, load: Load) -> anyhow::Result<()> {
        let rows = self.rows_in(keyspace, "readings").await?;
        ensure!(rows == load.readings, "{rows} rows are stored for {} readings", load.readings);
        Ok(())
    }
}

/// Publishes the load as fast as it is acknowledged. Gives the rate from the first message until `arrived` has all.
pub(crate) async fn rate_of_publishing(url: &str, load: Load, arrived: impl FnMut() -> usize) -> anyhow::Result<f64> {
    let (url, messages): (_, Vec<(String, Bytes)>) = (url.to_owned(), load.messages().collect());
    let started = Instant::now();
    let publishing = tokio::spawn(async move { publish(&url, messages).await });
    watch(load.readings, arrived).await?;
    let rate = load.readings as f64 / started.elapsed().as_secs_f64();
    publishing.await?;
    Ok(rate)
}

/// Waits until `arrived` reaches the total. Gives the first count that was seen, and when, so that a rate can leave out
/// the time that a consumer takes to join its group.
pub(crate) async fn watch(total: usize, mut arrived: impl FnMut() -> usize) -> anyhow::Result<(usize, Instant)> {
    let (mut first, mut last) = (None, (0, Instant::now()));
    while last.0 < total {
        tokio::time::sleep(POLL).await;
        let count = arrived();
        if count > last.0 {
            last = (count, Instant::now());
            first.get_or_insert(last);
        }
        ensure!(last.1.elapsed() < PATIENCE, "only {count} of {total} readings arrived");
    }
    ensure!(last.0 == total, "{} readings arrived, and {total} were sent", last.0);
    Ok(first.unwrap_or(last))
}
