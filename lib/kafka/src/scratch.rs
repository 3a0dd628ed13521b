//! What a drill does to topics of its own.

use std::{collections::BTreeMap, sync::Arc};

use rdkafka::{Offset, TopicPartitionList, admin::AdminOptions};

use crate::{Error, KafkaSettings, PATIENCE, blocking, topics::Admin};

/// Acts on topics whose records nobody needs.
pub struct Scratch {
    admin: Arc<Admin>,
    settings: KafkaSettings,
}

impl Scratch {
    /// Connects in the background.
    pub fn new(settings: &KafkaSettings) -> Result<Self, Error> {
        Ok(Self { admin: Arc::new(settings.client_config()?.create()?), settings: settings.clone() })
    }

    /// The broker that leads each partition, or -1.
    pub async fn leaders(&self, topic: &str) -> Result<BTreeMap<i32, i32>, Error> {
        let (admin, topic) = (self.admin.clone(), topic.to_owned());
        blocking(move || {
            let metadata = admin.inner().fetch_metadata(Some(&topic), PATIENCE)?;
            let partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
            Ok::<_, Error>(partitions.map(|partition| (partition.id(), partition.leader())).collect())
        })
        .await
    }

    /// Deletes every record, and gives where each partition now starts.
    pub async fn empty(&self, topic: &str) -> Result<BTreeMap<i32, i64>, Error> {
        let mut ends = TopicPartitionList::new();
        for partition in self.leaders(topic).await?.into_keys() {
            ends.add_partition_offset(topic, partition, Offset::End)?;
        }
        let starts = self.admin.delete_records(&ends, &options()).await?;
        let starts = starts.elements();
        starts
            .iter()
            .map(|start| Ok((start.partition(), start.error().map(|()| start.offset().to_raw().unwrap_or(0))?)))
            .collect()
    }

    /// Removes a topic of readings and those that are named after it. Kafka then forgets its group by itself.
    pub async fn remove(&self, topic: &str) -> Result<(), Error> {
        let (quarantine_topic, heartbeat_topic, downlink_topic) = Default::default();
        let own = KafkaSettings {
            topic: topic.into(),
            quarantine_topic,
            heartbeat_topic,
            downlink_topic,
            ..self.settings.clone()
        };
        let topics = own.topics();
        let names: Vec<_> = topics.iter().map(String::as_str).collect();
        let mut refusals = self.admin.delete_topics(&names, &options()).await?.into_iter().filter_map(Result::err);
        match refusals.find(|(_, code)| *code != rdkafka::error::RDKafkaErrorCode::UnknownTopicOrPartition) {
            Some((topic, code)) => Err(Error::Unusable(format!("cannot remove the topic {topic}: {code}"))),
            None => Ok(()),
        }
    }
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(4 * PATIENCE)).operation_timeout(Some(3 * PATIENCE))
}
