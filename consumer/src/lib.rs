//! Dedup and ordered writes: the same [`Ingest`] behind a Kafka partition, or behind a sink in this process.

mod dedup;
#[cfg(feature = "kafka")]
mod group;
mod ingest;
mod local;
mod marks;
mod memory;
mod partition;
mod receipts;
mod retractions;
mod runs;
mod worker;

#[cfg(feature = "kafka")]
pub use group::consume;
pub use ingest::Ingest;
pub use local::LocalSink;
pub use memory::{DedupSettings, Memory};
pub use partition::{Partition, Records};
pub use worker::Worker;
