//! The seam between what receives readings and what keeps them.

use std::pin::Pin;

use crate::{Quarantined, Reading, Report};

/// Records that travel together.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Batch {
    /// Readings, in the order in which they arrived.
    pub readings: Vec<Reading>,
    /// Messages to keep in quarantine.
    pub refused: Vec<Quarantined>,
    /// Quarantined messages whose readings an earlier batch has made durable since.
    pub replayed: Vec<Quarantined>,
    /// Gateways' heartbeats.
    pub reports: Vec<Report>,
}

impl Batch {
    /// How many records it holds.
    pub fn len(&self) -> usize {
        self.readings.len() + self.refused.len() + self.replayed.len() + self.reports.len()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// About how much memory it takes, for queues that are bounded in bytes.
    pub fn bytes(&self) -> usize {
        let items = self.refused.iter().chain(&self.replayed).map(Quarantined::memory);
        let reports = self.reports.iter().map(|report| size_of::<Report>() + report.heartbeat.len());
        self.readings.iter().map(Reading::memory).chain(items).chain(reports).sum()
    }

    /// Moves another batch's records to the end of this one.
    pub fn append(&mut self, mut other: Self) {
        self.readings.append(&mut other.readings);
        self.refused.append(&mut other.refused);
        self.replayed.append(&mut other.replayed);
        self.reports.append(&mut other.reports);
    }
}

/// The batch may or may not be held, so it must not be acknowledged.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct SinkError(pub String);

/// Resolves once every record of a batch is durable. Dropping it does not withdraw the batch.
pub type Durable = Pin<Box<dyn Future<Output = Result<(), SinkError>> + Send>>;

/// Somewhere that holds records durably.
#[async_trait::async_trait]
pub trait Sink: Send + Sync {
    /// Waits for room, then queues the batch behind all that were submitted before it.
    async fn submit(&self, batch: Batch) -> Durable;
}
