//! Where readings rest: SQLite or CQL behind the same traits.
//! - A write that returns is durable, and any write may be repeated.
//! - Nothing is incremented, so a replay, or a consumer that wakes after losing its partition, does no harm.

mod audits;
mod changes;
mod commands;
mod corrections;
#[cfg(feature = "cql")]
pub mod cql;
mod gateways;
mod keys;
mod quarantine;
mod query;
mod settings;
pub mod sqlite;

use std::{ops::Range, sync::Arc};

use async_trait::async_trait;
use futures::stream::BoxStream;
use gapless_model::{Batch, DeviceId, GatewayId, QuarantineId, Reading, Refusal, Timestamp};
use gapless_wire::{Loss, Stream};

pub use audits::{Audits, HourRow, Hours, Mark, seal, unseal};
pub use changes::{Arrived, Between, Changes, Cursor, HOUR};
pub use commands::{COMMANDS_KEPT_FOR, CommandLog, DEAD_COMMANDS, Logged};
pub use corrections::{CORRECTIONS_FRESH_FOR, Correction, Corrections, Corrects, Retirement, Retraction};
pub use gateways::{GatewayLine, GatewayState};
pub use keys::{KeyRun, Progress, Window};
pub use quarantine::{QuarantineEntry, Status};
pub use query::{Disputed, conflicts, instants, latest, readings};
pub use settings::{GroupOf, Layout, StoreSettings};

/// Why the store did not do as asked.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// It may work later. A write may or may not have landed.
    #[error("{0}")]
    Unavailable(String),
    /// It will not work until someone changes a setting or the store.
    #[error("{0}")]
    Unusable(String),
}

impl StoreError {
    /// Whether waiting may help.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Unavailable(_))
    }

    fn damaged(cause: impl std::fmt::Display) -> Self {
        Self::Unusable(format!("a stored row is damaged: {cause}"))
    }

    fn from_later_release(found: usize, known: usize) -> Self {
        Self::Unusable(format!("the store has schema version {found} and this gapless knows up to {known}; upgrade it"))
    }
}

impl From<Refusal> for StoreError {
    fn from(refusal: Refusal) -> Self {
        Self::damaged(refusal)
    }
}

/// The outcome of a call to the store.
pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// Rows, a page at a time. A page may be empty.
pub type Pages<T> = BoxStream<'static, Result<Vec<T>>>;

/// Whether a write may rely on what is remembered of earlier ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    /// What was written is still there.
    Memory,
    /// Rows may have been lost, as after a restore, so everything is written again.
    Nothing,
}

/// What ingest needs.
#[async_trait]
pub trait Writes: Corrects {
    /// The bucket width and retention in force.
    fn layout(&self) -> &Layout;

    /// Writes each device's readings in the order given, the quarantined items and the heartbeats.
    /// The changes are on record then, or once [`write_changes`](Self::write_changes) has run.
    async fn write(&self, batch: Arc<Batch>, changes: &Changes, trust: Trust, now: Timestamp) -> Result<()>;

    /// Records the changes of all that is written: at once, or else only if they have gathered for long enough.
    async fn write_changes(&self, at_once: bool, now: Timestamp) -> Result<()>;

    /// Records how far a partition is complete.
    async fn write_mark(&self, mark: &Mark) -> Result<()>;

    /// Records the keys of readings that are already durable.
    async fn write_keys(&self, runs: Arc<[KeyRun]>, now: Timestamp) -> Result<()>;

    /// The runs of keys in a window: all of them, or enough to hold `ids_max` ids.
    async fn keys(&self, window: &Window, ids_max: usize) -> Result<Vec<KeyRun>>;

    /// How far each partition of a group has got.
    async fn progress(&self, group: &str) -> Result<Vec<Progress>>;

    /// Records how far a partition has got.
    async fn write_progress(&self, group: &str, progress: &Progress) -> Result<()>;
}

/// What queries need.
#[async_trait]
pub trait Reads: Send + Sync {
    /// Every device that has had a reading, by name.
    async fn devices(&self) -> Result<Vec<DeviceId>>;

    /// The times of a device's first and last readings.
    async fn span(&self, device: &DeviceId) -> Result<Option<(Timestamp, Timestamp)>>;

    /// A device's readings by time and then id. [`readings`] also puts ties in their order.
    fn scan(&self, device: &DeviceId, range: Range<Timestamp>) -> Pages<Reading>;
}

/// What the quarantine commands need.
#[async_trait]
pub trait Quarantine: Send + Sync {
    /// The items from one id up to another, both included. Ids sort by time of arrival.
    fn quarantined(&self, first: QuarantineId, last: QuarantineId) -> Pages<QuarantineEntry>;

    /// Records what became of these items.
    async fn set_status(&self, ids: Vec<QuarantineId>, status: Status) -> Result<()>;
}

/// What gateways have said of themselves.
#[async_trait]
pub trait Gateways: Send + Sync {
    /// Every gateway that has sent a heartbeat, by name. What a retired one still held counts as lost.
    async fn gateways(&self) -> Result<Vec<GatewayState>>;

    /// The sequence numbers that a gateway has given out, by epoch and device, each with when its newest was first heard of.
    async fn streams(&self, gateway: &GatewayId) -> Result<Vec<(Stream, Timestamp)>>;

    /// Every loss that a gateway has reported, by epoch and id.
    async fn losses(&self, gateway: &GatewayId) -> Result<Vec<Loss>>;
}

/// A whole store.
pub trait Store: Writes + Reads + Quarantine + Gateways + Audits {}

impl<T: Writes + Reads + Quarantine + Gateways + Audits> Store for T {}
