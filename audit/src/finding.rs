//! What was found of one device, and the ways to look at it.

use std::{ops::Range, sync::Arc};

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use gapless_decode::Entry;
use gapless_model::{DeviceId, GatewayId, Reading, Timestamp};
use gapless_store::{Between, HOUR, Result, Retraction, Store};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{Cause, Cell, CheckedBy, Gap, Grid, IntervalSource, gaps::Verdict, summary::Timing};

/// How a device is doing over some range of time.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Device {
    /// Its name.
    #[schema(value_type = String)]
    pub device: DeviceId,
    /// From the register.
    pub site: Option<String>,
    /// From the register.
    pub group: Option<String>,
    /// The gateway that was last heard of those that collect it.
    #[schema(value_type = Option<String>)]
    pub gateway: Option<GatewayId>,
    /// What its completeness rests on.
    pub checked_by: CheckedBy,
    /// How often it reports.
    pub interval_seconds: Option<f64>,
    /// How that is known.
    pub interval_source: Option<IntervalSource>,
    /// The time of its latest reading that has been checked.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub last: Option<Timestamp>,
    /// Readings in the range. Those of one time count once.
    pub stored: u64,
    /// Readings that the range lacks.
    pub missing: u64,
    /// Readings that were deleted and have not been replaced.
    pub retracted: u64,
    /// The cause of the most of those that are missing.
    pub cause: Option<Cause>,
}

/// What was found of one device.
pub struct Finding {
    pub(crate) device: DeviceId,
    pub(crate) names: Vec<DeviceId>,
    pub(crate) entry: Option<Arc<Entry>>,
    pub(crate) hours: Vec<Timing>,
    pub(crate) retractions: Vec<Retraction>,
    pub(crate) verdict: Verdict,
}

impl Finding {
    /// Its gaps that touch the range, in the order of time.
    pub fn gaps<'a>(&'a self, range: &'a Range<Timestamp>) -> impl Iterator<Item = &'a Gap> {
        self.verdict.gaps.iter().filter(|gap| gap.touches(range))
    }

    /// The readings of each time in the range at which they disagree. Only the hours that have some are read.
    pub fn conflicts(
        &self,
        store: &Arc<dyn Store>,
        range: &Range<Timestamp>,
    ) -> BoxStream<'static, Result<Vec<Reading>>> {
        let hours = self.hours.iter().filter(|hour| hour.conflicts > 0);
        let parts = hours.map(|hour| hour.first.max(range.start)..Timestamp(hour.last.0 + 1).min(range.end));
        let (parts, store, names): (Vec<_>, _, _) =
            (parts.filter(|part| !part.is_empty()).collect(), store.clone(), self.names.clone());
        let disputed = |page: Vec<Reading>| {
            let instants =
                gapless_store::instants(&page).filter(|instant| !gapless_store::conflicts(instant).is_empty());
            stream::iter(instants.map(|instant| Ok(instant.to_vec())).collect::<Vec<_>>())
        };
        stream::iter(parts)
            .flat_map(move |part| crate::readings(&*store, &names, part))
            .map_ok(disputed)
            .try_flatten()
            .boxed()
    }

    /// Its counts in each column.
    pub fn cells(&self, grid: &Grid) -> Vec<Cell> {
        let range = grid.range();
        let hours = &self.hours[self.hours.partition_point(|hour| hour.last < range.start)..];
        let hours = &hours[..hours.partition_point(|hour| hour.first < range.end)];
        let mut cells = grid.count(hours, &self.verdict.gaps);
        grid.count_retracted(hours, &self.retractions, &mut cells);
        cells
    }

    /// The part of the range for which anything is known to have been due, if that is clearly less than all of it.
    pub fn part_covered(&self, range: &Range<Timestamp>) -> Option<Between> {
        let hours = self.hours.iter().map(|hour| (hour.first, hour.last));
        let gaps = self.verdict.gaps.iter().map(|gap| (gap.from, gap.to));
        let deleted = self.retractions.iter().filter_map(Retraction::deleted).map(|times| (times.from, times.to));
        let (from, to) = hours.chain(gaps).chain(deleted).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
        let slack = self.verdict.interval.map_or(HOUR, |(interval, _)| HOUR.max(interval.saturating_mul(2)));
        let is_partial = from.since(range.start).max(range.end.since(to)) > slack;
        Some(Between { from: from.max(range.start), to: to.min(range.end) })
            .filter(|part| is_partial && part.from <= part.to)
    }

    /// The device, with the sum of these counts.
    pub fn describe(&self, cells: &[Cell]) -> Device {
        let mut total = Cell::default();
        cells.iter().for_each(|cell| total.merge(cell));
        let (entry, (interval, interval_source)) = (self.entry.as_deref(), self.verdict.interval.unzip());
        Device {
            device: self.device.clone(),
            site: entry.and_then(|entry| entry.site.as_deref()).map(Into::into),
            group: entry.and_then(|entry| entry.group.as_deref()).map(Into::into),
            gateway: self.verdict.gateway.clone(),
            checked_by: if self.hours.is_empty() && self.verdict.gateway.is_none() {
                CheckedBy::Nothing
            } else {
                self.verdict.checked_by()
            },
            interval_seconds: interval.map(|interval| interval.as_secs_f64()),
            interval_source,
            last: self.hours.last().map(|hour| hour.last),
            stored: total.stored,
            missing: total.missing(),
            retracted: total.retracted,
            cause: total.cause(),
        }
    }
}
