//! What operators have decided about the data. Corrections are kept for ever, and are few enough to be read whole.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use async_trait::async_trait;
use gapless_model::{DeviceId, GatewayId, Reading, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{Between, Result, StoreError};

/// Ingest acts on no list of corrections that is older than this.
pub const CORRECTIONS_FRESH_FOR: Duration = Duration::from_secs(1);

/// A stretch of one device's readings that was deleted, and stays so.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retraction {
    /// The device.
    pub device: DeviceId,
    /// From this time on.
    pub from: Timestamp,
    /// Up to this time, which is left out.
    pub to: Timestamp,
    /// How many readings were deleted. Those of one time count once.
    pub readings: u64,
    /// When they were taken: evenly spaced runs, each with its count.
    pub runs: Vec<(Between, u64)>,
    /// Why.
    pub reason: String,
    /// Who did it.
    pub by: String,
    /// When.
    pub at: Timestamp,
}

impl Retraction {
    /// Its times.
    pub fn range(&self) -> Range<Timestamp> {
        self.from..self.to
    }

    /// The times of the first and the last reading that it deleted.
    pub fn deleted(&self) -> Option<Between> {
        Some(Between { from: self.runs.first()?.0.from, to: self.runs.last()?.0.to })
    }

    /// Only an import that came after it may fill the stretch. Reconciliation never asks for any of it.
    pub fn bars(&self, reading: &Reading) -> bool {
        self.range().contains(&reading.collected_at()) && !(reading.always_write && reading.received_at > self.at)
    }
}

/// A gateway that is given up for dead. Its next heartbeat, if there ever is one, brings it back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retirement {
    /// The gateway.
    pub gateway: GatewayId,
    /// Who did it.
    pub by: String,
    /// When.
    pub at: Timestamp,
}

/// One of them, as it is stored in JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Correction {
    /// Readings were deleted.
    Retraction(Retraction),
    /// A gateway was retired.
    Retirement(Retirement),
}

impl Correction {
    pub(crate) fn row(&self) -> (i64, String, String) {
        let (Self::Retraction(Retraction { at, device: subject, .. })
        | Self::Retirement(Retirement { at, gateway: subject, .. })) = self;
        (at.0, subject.to_string(), serde_json::to_string(self).expect("a correction is JSON"))
    }
}

/// All of them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Corrections {
    /// By device, oldest first.
    pub retractions: BTreeMap<DeviceId, Vec<Retraction>>,
    /// When each gateway was last retired.
    pub retirements: BTreeMap<GatewayId, Timestamp>,
}

impl Corrections {
    pub(crate) fn from_rows(entries: Vec<String>) -> Result<Self> {
        let mut all = Self::default();
        for entry in entries {
            match serde_json::from_str(&entry).map_err(StoreError::damaged)? {
                Correction::Retraction(retraction) => {
                    all.retractions.entry(retraction.device.clone()).or_default().push(retraction)
                }
                Correction::Retirement(Retirement { gateway, at, .. }) => drop(all.retirements.insert(gateway, at)),
            }
        }
        Ok(all)
    }

    /// One device's retractions.
    pub fn of(&self, device: &DeviceId) -> &[Retraction] {
        self.retractions.get(device).map_or(&[], Vec::as_slice)
    }

    /// Whether a retraction keeps this reading out.
    pub fn bar(&self, reading: &Reading) -> bool {
        self.of(reading.device()).iter().any(|retraction| retraction.bars(reading))
    }
}

/// What corrections need.
#[async_trait]
pub trait Corrects: Send + Sync {
    /// All that there are.
    async fn corrections(&self) -> Result<Corrections>;

    /// Records one, or replaces the one of that time and subject.
    async fn write_correction(&self, correction: &Correction) -> Result<()>;

    /// Deletes a device's readings in a range. Their keys stay.
    async fn delete(&self, device: &DeviceId, range: Range<Timestamp>) -> Result<()>;
}
