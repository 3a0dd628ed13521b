//! Fault scenarios against real processes.
//! A drill makes up its readings, notes which were acknowledged, and compares the store's rows with that record.
//! It believes no count of the pipeline's own.

pub mod faults;
mod record;
mod report;
mod scenarios;
mod stage;
mod tally;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use gapless_store::Store;

pub use report::{Report, Run, Step, Usage, Verdict};
pub use scenarios::{SCENARIOS, Scenario};
pub use tally::Equation;

/// What every scenario of a drill is given.
pub struct Plan {
    /// The `gapless` program.
    pub gapless: PathBuf,
    /// The `gapless-edge` program.
    pub edge: PathBuf,
    /// Where spools, stores and logs go. It is absolute.
    pub directory: PathBuf,
    /// With none, the centre is standalone.
    pub cluster: Option<Arc<dyn Cluster>>,
    /// A shell command that kills the Kafka broker whose id is in `BROKER_ID`.
    pub kill_broker: Option<String>,
    /// How long to wait for anything that should happen.
    pub patience: Duration,
    /// How long the soak lasts.
    pub soak_for: Duration,
    /// The soak's readings a second.
    pub soak_rate: u32,
    /// Draws the soak's faults.
    pub seed: u64,
    /// Told of each step as it happens.
    pub watcher: Box<dyn Fn(&Step)>,
}

/// Kafka and a CQL store, on which the drill has names of its own.
#[async_trait::async_trait]
pub trait Cluster {
    /// A configuration that reaches the servers, and uses the drill's keyspace.
    fn config(&self) -> toml::Table;

    /// The drill's keyspace.
    fn store(&self) -> Arc<dyn Store>;

    /// Whether the store is reached with TLS, so that no proxy can stand in for it.
    fn store_has_tls(&self) -> bool;

    /// How many brokers are up.
    fn brokers(&self) -> usize;

    /// Names a topic and its consumer group, which are removed after the drill.
    fn claim(&self, scenario: &str) -> String;

    /// The broker that leads a topic's first partition.
    async fn leader(&self, topic: &str) -> anyhow::Result<i32>;

    /// Deletes all that a topic holds, as retention would, and gives where each partition now starts.
    async fn expire(&self, topic: &str) -> anyhow::Result<BTreeMap<i32, i64>>;
}
