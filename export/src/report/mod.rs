//! Data availability: how many of the readings that were due are stored, by device and site. It reads only summaries.

mod forms;
mod period;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use gapless_audit::{Auditor, Cause, Cell, CheckedBy, Device, Grid};
use gapless_model::{DeviceId, Timestamp};
use gapless_store::Between;
use serde::Serialize;
use tokio_util::task::AbortOnDropHandle;
use utoipa::ToSchema;

pub use self::period::Period;
use crate::Error;

const DEVICES_AT_ONCE: usize = 8;

/// One period's availability.
#[derive(Serialize, ToSchema)]
#[schema(as = Availability)]
pub struct Report {
    /// The month or the range, in words.
    pub period: String,
    /// The zone that it is in.
    pub timezone: String,
    /// Its start.
    #[schema(value_type = String, format = DateTime)]
    pub from: Timestamp,
    /// Its end, which is left out.
    #[schema(value_type = String, format = DateTime)]
    pub to: Timestamp,
    /// It counts what had reached the centre by this time.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub complete_to: Option<Timestamp>,
    /// Each site's devices, then that site; and at the end, all of them.
    pub lines: Vec<Line>,
}

/// What a line sums up.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// One device.
    Device,
    /// One site's devices.
    Site,
    /// All the devices.
    Total,
}

/// `expected` is `stored` + `missing` + `retracted`.
#[derive(Serialize, ToSchema)]
pub struct Line {
    /// What it sums up.
    pub level: Level,
    /// From the register.
    pub site: Option<String>,
    /// On a device's line.
    #[schema(value_type = Option<String>)]
    pub device: Option<DeviceId>,
    /// On a device's line: what says how many readings were due.
    pub checked_by: Option<CheckedBy>,
    /// On the line of a device whose readings cover only part of the period, the `from` and `to` of that part.
    #[schema(value_type = Option<Object>)]
    pub only: Option<Between>,
    /// Readings that were due.
    pub expected: u64,
    /// Readings of one time count once.
    pub stored: u64,
    /// Stored, with every value of good quality.
    pub good: u64,
    /// Due, and never stored.
    pub missing: u64,
    /// The same, by cause.
    pub by_cause: BTreeMap<Cause, u64>,
    /// Deleted by an operator, and not replaced.
    pub retracted: u64,
    /// Stored as a share of expected. It is null where nothing says what was due.
    pub availability: Option<f64>,
}

impl Line {
    /// `checked` are the counts of those of its devices for which anything says what was due.
    fn new(level: Level, site: Option<String>, Sum { all, checked }: &Sum) -> Self {
        let expected = |cell: &Cell| cell.stored.saturating_add(cell.missing()).saturating_add(cell.retracted);
        Self {
            level,
            site,
            device: None,
            checked_by: None,
            only: None,
            expected: expected(all),
            stored: all.stored,
            good: all.good,
            missing: all.missing(),
            by_cause: Cause::ALL.into_iter().zip(all.by_cause).collect(),
            retracted: all.retracted,
            availability: (expected(checked) > 0).then(|| checked.stored as f64 / expected(checked) as f64),
        }
    }
}

#[derive(Default)]
struct Sum {
    all: Cell,
    checked: Cell,
}

impl Sum {
    fn add(&mut self, (device, cell, _): &(Device, Cell, Option<Between>)) {
        self.all.merge(cell);
        if device.checked_by != CheckedBy::Nothing {
            self.checked.merge(cell);
        }
    }
}

impl Report {
    /// For these devices, by their present names.
    pub async fn make(auditor: &Arc<Auditor>, devices: Vec<DeviceId>, period: Period) -> Result<Self, Error> {
        let Period { words, timezone, range } = period;
        let grid =
            Grid { from: range.start, step: range.end.since(range.start).max(Duration::from_nanos(1)), columns: 1 };
        let count = |device: DeviceId| {
            let auditor = auditor.clone();
            let counting = AbortOnDropHandle::new(tokio::spawn(async move {
                let finding = auditor.examine(&device, &grid.range()).await?;
                Ok::<_, Error>((finding.describe(&[]), finding.cells(&grid)[0], finding.part_covered(&grid.range())))
            }));
            async { counting.await.map_err(std::io::Error::other)? }
        };
        let mut found: Vec<_> = stream::iter(devices).map(count).buffered(DEVICES_AT_ONCE).try_collect().await?;
        found.sort_by_key(|(device, ..)| (device.site.is_none(), device.site.clone()));
        let (mut lines, mut total) = (vec![], Sum::default());
        for at_site in found.chunk_by(|a, b| a.0.site == b.0.site) {
            let (site, mut sum) = (at_site[0].0.site.clone(), Sum::default());
            for counted @ (device, _, only) in at_site {
                let mut own = Sum::default();
                [&mut own, &mut sum, &mut total].into_iter().for_each(|sum| sum.add(counted));
                let (device, checked_by) = (Some(device.device.clone()), Some(device.checked_by));
                lines.push(Line { device, checked_by, only: *only, ..Line::new(Level::Device, site.clone(), &own) });
            }
            lines.extend(site.is_some().then(|| Line::new(Level::Site, site, &sum)));
        }
        lines.push(Line::new(Level::Total, None, &total));
        Ok(Self {
            period: words,
            timezone,
            from: range.start,
            to: range.end,
            complete_to: auditor.complete_to(),
            lines,
        })
    }
}
