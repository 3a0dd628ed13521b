//! Finds a device's gaps and their causes. Nothing here does I/O.
//! - A sequence gap is exact. A time gap is inferred, so it is told only as far as no sequence gap explains it.
//! - Nothing is missing until the store has caught up past the time at which it should have arrived.

mod arrivals;
mod excused;
mod grid;
mod rhythm;
mod sequence;
mod timeline;
mod verdict;

use gapless_model::{DeviceId, GatewayId, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub(crate) use self::{
    arrivals::Arrivals,
    rhythm::{POOL_HOURS, POOL_STEPS},
    sequence::{Told, Wanted, is_backlogged, is_silent},
    verdict::{Evidence, Route, Verdict},
};
pub use self::{
    grid::{Cell, Grid},
    verdict::{CheckedBy, IntervalSource},
};

/// How a gap is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A gateway took readings that have not arrived.
    Sequence,
    /// No reading was taken when one was due.
    Time,
}

/// Why readings are missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// They are in a gateway's spool, on their way.
    Waiting,
    /// The gateway cannot be heard, or was not running.
    GatewayOffline,
    /// The device sent none.
    DeviceSilent,
    /// They were refused.
    Quarantined,
    /// A filling spool's policy kept one in ten.
    Thinned,
    /// A full spool's policy dropped them or turned them away.
    Dropped,
    /// A spool was damaged, or the store lacks what it had acknowledged.
    Lost,
}

impl Cause {
    /// Each of them.
    pub const ALL: [Self; 7] = [
        Self::Waiting,
        Self::GatewayOffline,
        Self::DeviceSilent,
        Self::Quarantined,
        Self::Thinned,
        Self::Dropped,
        Self::Lost,
    ];

    /// Whether a gateway's outage accounts for it.
    pub(crate) fn is_outage(self) -> bool {
        matches!(self, Self::Waiting | Self::GatewayOffline)
    }
}

/// Readings that are missing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub struct Gap {
    /// Whose they are.
    #[schema(value_type = String)]
    pub device: DeviceId,
    /// How they are known.
    pub kind: Kind,
    /// The time of the reading before them, or else of the first of them.
    #[schema(value_type = String, format = DateTime)]
    pub from: Timestamp,
    /// The time of the reading after them, or else of the last of them.
    #[schema(value_type = String, format = DateTime)]
    pub to: Timestamp,
    /// How many.
    pub missing: u64,
    /// Why.
    pub cause: Cause,
    /// The device's gateway, if it has one.
    #[schema(value_type = Option<String>)]
    pub gateway: Option<GatewayId>,
    /// It reaches the present, and grows.
    pub open: bool,
}

impl Gap {
    /// Whether any of it may lie in the range.
    pub fn touches(&self, range: &std::ops::Range<Timestamp>) -> bool {
        self.from < range.end && (self.to > range.start || self.from >= range.start)
    }
}
