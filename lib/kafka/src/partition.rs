//! One partition, for as long as the group gives it to this process.

use std::sync::Arc;

use rdkafka::{
    Offset, TopicPartitionList,
    consumer::{BaseConsumer, CommitMode, Consumer},
    error::KafkaResult,
};
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;

use crate::{
    Error, Kind, PATIENCE, Records, blocking,
    fetcher::{Chunk, Order},
    group::{Membership, Shared},
    lag::Position,
};

/// A partition that is ours.
pub struct Partition {
    /// Its topic.
    pub topic: String,
    /// Its number.
    pub number: i32,
    /// Cancelled when it is to be given up. Its work then has a few seconds to finish and commit.
    pub revoked: CancellationToken,
    pub(crate) kind: Kind,
    pub(crate) position: Arc<Position>,
    pub(crate) shared: Arc<Shared>,
    pub(crate) member: Arc<BaseConsumer<Membership>>,
}

impl Partition {
    /// The offset that the group has committed.
    pub async fn committed(&self) -> Result<Option<i64>, Error> {
        let committed = self.ask(Offset::Invalid, |member, list| member.committed_offsets(list, PATIENCE)).await?;
        let element = committed.find_partition(&self.topic, self.number);
        let element = element.ok_or_else(|| Error::Unavailable("Kafka did not give the committed offset".into()))?;
        element.error()?;
        Ok(if let Offset::Offset(offset) = element.offset() { Some(offset) } else { None })
    }

    /// The offsets of the oldest record that Kafka still has, and of the next one to be written.
    pub async fn watermarks(&self) -> Result<(i64, i64), Error> {
        let (topic, number) = (self.topic.clone(), self.number);
        self.ask(Offset::Invalid, move |member, _| member.fetch_watermarks(&topic, number, PATIENCE)).await
    }

    /// Tells the group that everything before this offset is durable.
    pub async fn commit(&self, offset: i64) -> Result<(), Error> {
        self.ask(Offset::Offset(offset), |member, list| member.commit(&list, CommitMode::Sync)).await
    }

    /// Starts fetching.
    pub fn read_from(&self, offset: i64) -> Records<'_> {
        self.stored_up_to(offset);
        Records::start(self, offset)
    }

    /// Notes, for the lag metrics, that the records before this offset are in the store.
    pub fn stored_up_to(&self, offset: i64) {
        self.position.advance(offset);
    }

    pub(crate) fn order(&self, start: Option<(i64, UnboundedSender<Chunk>)>) {
        let order = Order { topic: self.topic.clone(), partition: self.number, start };
        self.shared.fetcher.send(order).expect("the fetcher runs while anyone can give it orders");
    }

    async fn ask<T: Send + 'static>(
        &self,
        offset: Offset,
        call: impl FnOnce(&BaseConsumer<Membership>, TopicPartitionList) -> KafkaResult<T> + Send + 'static,
    ) -> Result<T, Error> {
        let (member, mut list) = (self.member.clone(), TopicPartitionList::new());
        list.add_partition_offset(&self.topic, self.number, offset)?;
        blocking(move || call(&member, list)).await
    }
}
