//! What a worker needs of its partition: Kafka's, or a simulation's.

use std::{fmt::Display, ops::Range};

use gapless_model::Batch;
use tokio_util::sync::CancellationToken;

/// A log of records, for as long as the group gives it to this process.
pub trait Partition: Send + Sync {
    /// Why a call failed. A commit that fails may have landed.
    type Error: Display + Send;

    /// Its topic and number.
    fn name(&self) -> (&str, i32);

    /// Cancelled when it is to be given up.
    fn revoked(&self) -> &CancellationToken;

    /// The offset that the group has committed.
    fn committed(&self) -> impl Future<Output = Result<Option<i64>, Self::Error>> + Send;

    /// The offsets of the oldest record that it still has, and of the next one to be written.
    fn watermarks(&self) -> impl Future<Output = Result<(i64, i64), Self::Error>> + Send;

    /// Tells the group that everything before this offset is durable.
    fn commit(&self, offset: i64) -> impl Future<Output = Result<(), Self::Error>> + Send;

    /// Starts fetching.
    fn read_from(&self, offset: i64) -> impl Records;

    /// Notes, for whoever measures the lag, that the records before this offset are in the store.
    fn stored_up_to(&self, _offset: i64) {}
}

/// A partition's records from some offset on.
pub trait Records: Send + Sync {
    /// Records that have yet to be decoded.
    type Fetched: Send + Sync;

    /// Waits for records, and gives them with the offsets that they span. Safe to cancel.
    fn next(&mut self) -> impl Future<Output = Option<(Range<i64>, Self::Fetched)>> + Send;

    /// The records as readings and quarantined items.
    fn decode(&self, fetched: &Self::Fetched) -> impl Future<Output = Batch> + Send;
}

#[cfg(feature = "kafka")]
impl Partition for gapless_kafka::Partition {
    type Error = gapless_kafka::Error;

    fn name(&self) -> (&str, i32) {
        (&self.topic, self.number)
    }

    fn revoked(&self) -> &CancellationToken {
        &self.revoked
    }

    async fn committed(&self) -> Result<Option<i64>, Self::Error> {
        self.committed().await
    }

    async fn watermarks(&self) -> Result<(i64, i64), Self::Error> {
        self.watermarks().await
    }

    async fn commit(&self, offset: i64) -> Result<(), Self::Error> {
        self.commit(offset).await
    }

    fn read_from(&self, offset: i64) -> impl Records {
        self.read_from(offset)
    }

    fn stored_up_to(&self, offset: i64) {
        self.stored_up_to(offset);
    }
}

#[cfg(feature = "kafka")]
impl Records for gapless_kafka::Records<'_> {
    type Fetched = gapless_kafka::Fetched;

    async fn next(&mut self) -> Option<(Range<i64>, Self::Fetched)> {
        self.next().await.map(|fetched| (fetched.first_offset..fetched.next_offset, fetched))
    }

    async fn decode(&self, fetched: &Self::Fetched) -> Batch {
        self.decode(fetched).await
    }
}
