//! What the topics hold, as seen from outside the consumer group, so that lag shows when every consumer is dead.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use rdkafka::{
    Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer, ConsumerContext},
    error::KafkaResult,
};

use crate::{Error, KINDS, KafkaSettings, PATIENCE, blocking};

/// Looks at the topics that consumers read.
pub struct Extents {
    client: Arc<BaseConsumer>,
    topics: [String; KINDS.len()],
}

impl Extents {
    /// Connects in the background.
    pub fn new(settings: &KafkaSettings) -> Result<Self, Error> {
        Ok(Self {
            client: Arc::new(settings.client_config()?.create()?),
            topics: KINDS.map(|kind| settings.topic_of(kind)),
        })
    }

    /// The offsets in each topic's partitions.
    pub async fn read(&self) -> Result<BTreeMap<(String, i32), Range<i64>>, Error> {
        let (client, topics) = (self.client.clone(), self.topics.clone());
        blocking(move || {
            // Nothing else takes the client's events, and they would pile up.
            while client.poll(std::time::Duration::ZERO).is_some() {}
            let mut partitions = TopicPartitionList::new();
            for topic in &topics {
                for partition in
                    client.fetch_metadata(Some(topic), PATIENCE)?.topics().iter().flat_map(|found| found.partitions())
                {
                    partitions.add_partition(topic, partition.id());
                }
            }
            let [starts, ends] = [Offset::Beginning, Offset::End].map(|end| offsets(&client, partitions.clone(), end));
            let starts = starts?;
            KafkaResult::Ok(
                ends?.into_iter().filter_map(|(key, end)| Some((key.clone(), *starts.get(&key)?..end))).collect(),
            )
        })
        .await
    }
}

/// Kafka takes the two ends of a partition as special times, so one request asks for all of them.
pub(crate) fn offsets<C: ConsumerContext>(
    client: &BaseConsumer<C>,
    mut partitions: TopicPartitionList,
    end: Offset,
) -> KafkaResult<BTreeMap<(String, i32), i64>> {
    partitions.set_all_offsets(end)?;
    let found = client.offsets_for_times(partitions, PATIENCE)?;
    let offsets = found.to_topic_map().into_iter();
    Ok(offsets
        .filter_map(|(key, offset)| if let Offset::Offset(offset) = offset { Some((key, offset)) } else { None })
        .collect())
}
