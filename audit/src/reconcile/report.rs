//! What one reconciliation found. Reports are stored as this JSON.

use std::ops::Range;

use gapless_model::{DeviceId, GatewayId, Timestamp};
use gapless_wire::{Counts, Window};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::compare::Tally;

/// Further differences are only counted.
const DIFFERENCES_MAX: usize = 1000;

/// Why it ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    /// Somebody asked.
    Manual,
    /// The regular look at recent readings.
    Recent,
    /// The sweep of all that the gateway holds.
    Weekly,
    /// A sequence gap that the gateway would not have filled by itself.
    Gap,
}

/// How it came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// It has not ended.
    Running,
    /// The store had everything.
    Matched,
    /// It lacked some readings, and has them now.
    Healed,
    /// It still lacks some.
    Mismatch,
    /// The gateway stopped answering, or never did.
    Unreachable,
    /// The gateway is retired, so nothing was compared, and its equation is its last.
    Retired,
}

/// Readings of one device, numbered in a row, that the store lacked.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Difference {
    /// The device.
    #[schema(value_type = String)]
    pub device: DeviceId,
    /// The first one's time.
    #[schema(value_type = String, format = DateTime)]
    pub from: Timestamp,
    /// The last one's time.
    #[schema(value_type = String, format = DateTime)]
    pub to: Timestamp,
    /// How many.
    pub missing: u64,
    /// How many of them the store has now.
    pub healed: u64,
}

/// Over the spool's whole life, `collected` is the sum of the rest.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Equation {
    /// Accepted from sources.
    pub collected: u64,
    /// Acknowledged by the centre, less the duplicates, the retracted and the missing.
    pub stored: u64,
    /// Of those compared, the ones that are stored under another number or from another source.
    pub duplicate: u64,
    /// Of those compared, the ones in stretches that were deleted.
    pub retracted: u64,
    /// Refused by the centre.
    pub quarantined: u64,
    /// In the spool, with no receipt yet.
    pub waiting: u64,
    /// Dropped or thinned by the spool's policy.
    pub dropped: u64,
    /// Lost to damage in the spool.
    pub lost: u64,
    /// Acknowledged, and not in the store.
    pub missing: u64,
}

/// One reconciliation of one gateway.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Report {
    /// Its start, in nanoseconds since 1970.
    pub id: String,
    /// The gateway.
    #[schema(value_type = String)]
    pub gateway: GatewayId,
    /// Why it ran.
    pub trigger: Trigger,
    /// Who asked.
    pub by: Option<String>,
    /// When it started.
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Timestamp,
    /// When it ended.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub finished_at: Option<Timestamp>,
    /// The earliest time that it looked at, if it had one.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub from: Option<Timestamp>,
    /// The end of the times that it looked at, if it had one.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub to: Option<Timestamp>,
    /// How it came out.
    pub outcome: Outcome,
    /// How many readings were compared.
    pub compared: u64,
    /// In how many windows.
    pub windows: u64,
    /// How many of those were narrowed or healed.
    pub windows_differing: u64,
    /// How many readings the store lacked, with those that the gateway no longer holds.
    pub missing: u64,
    /// How many of them it has now.
    pub healed: u64,
    /// The first thousand stretches of those that the gateway holds.
    pub differences: Vec<Difference>,
    /// It is there once the gateway has answered to the end.
    pub equation: Option<Equation>,
}

impl Report {
    pub(super) fn new(gateway: &GatewayId, trigger: Trigger, times: &Range<Timestamp>, by: Option<String>) -> Self {
        Self {
            id: String::new(),
            gateway: gateway.clone(),
            trigger,
            by,
            started_at: Timestamp::MIN,
            finished_at: None,
            from: Some(times.start).filter(|from| *from > Timestamp::MIN),
            to: Some(times.end).filter(|to| *to < Timestamp::MAX),
            outcome: Outcome::Running,
            compared: 0,
            windows: 0,
            windows_differing: 0,
            missing: 0,
            healed: 0,
            differences: vec![],
            equation: None,
        }
    }

    pub(super) fn count(&mut self, tallies: &[Tally]) {
        self.compared = tallies.iter().map(Tally::records).fold(self.compared, u64::saturating_add);
        self.windows += tallies.len() as u64;
        self.windows_differing += tallies.iter().filter(|tally| !tally.is_whole()).count() as u64;
    }

    /// `left` are those of the absent windows that were not healed.
    pub(super) fn note(&mut self, absent: &[Window], left: &[Window]) {
        let mut absent: Vec<_> = absent.iter().collect();
        absent.sort_by_key(|Window { numbers, .. }| (&numbers.device, numbers.epoch, numbers.range.start));
        let in_a_row = |a: &&Window, b: &&Window| {
            (&a.numbers.device, a.numbers.epoch, a.numbers.range.end)
                == (&b.numbers.device, b.numbers.epoch, b.numbers.range.start)
        };
        for row in absent.chunk_by(in_a_row) {
            let Window { numbers, from, to, .. } = row[0].clone();
            let mut difference = Difference { device: numbers.device, from, to, missing: 0, healed: 0 };
            for window in row {
                (difference.from, difference.to) = (difference.from.min(window.from), difference.to.max(window.to));
                difference.missing = difference.missing.saturating_add(window.fingerprint.count);
                difference.healed =
                    difference.healed.saturating_add(if left.contains(window) { 0 } else { window.fingerprint.count });
            }
            self.missing = self.missing.saturating_add(difference.missing);
            self.healed = self.healed.saturating_add(difference.healed);
            if self.differences.len() < DIFFERENCES_MAX {
                self.differences.push(difference);
            }
        }
    }

    /// `gone` counts the sequence gaps that were not found in the gateway's spool.
    pub(super) fn close(
        &mut self,
        counts: Option<Counts>,
        (duplicate, retracted): (u64, u64),
        gone: u64,
        now: Timestamp,
    ) {
        self.finished_at = Some(now);
        let Some(Counts { collected, acknowledged, waiting, dead, dropped, lost, .. }) = counts else {
            return self.outcome = Outcome::Unreachable;
        };
        let missing = (self.missing - self.healed).saturating_add(gone).min(acknowledged);
        self.missing = self.missing.saturating_add(gone);
        let duplicate = duplicate.min(acknowledged - missing);
        let retracted = retracted.min(acknowledged - missing - duplicate);
        let stored = acknowledged - missing - duplicate - retracted;
        self.equation = Some(Equation {
            collected,
            stored,
            duplicate,
            retracted,
            quarantined: dead,
            waiting,
            dropped,
            lost,
            missing,
        });
        self.outcome = match self.missing {
            0 => Outcome::Matched,
            missing if missing == self.healed => Outcome::Healed,
            _ => Outcome::Mismatch,
        };
    }
}
