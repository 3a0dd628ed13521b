//! A device's values in steps of time. Steps of five minutes or more come from the summaries, as far as those go.

use std::{collections::BTreeMap, ops::Range};

use compact_str::CompactString;
use futures::TryStreamExt;
use gapless_model::{DeviceId, Timestamp};
use gapless_store::{Between, HOUR, Hours, Result};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    Auditor, Grid, Stats,
    summary::{self, SLICE, Summary},
};

/// Summaries are read so many at a time.
const HOURS_A_READ: u32 = 24 * 31;
/// Names times steps. Names past it are left out, and the series says so.
const CELLS_MAX: usize = 1_000_000;

/// The least, mean and greatest of each value in each step.
pub struct Series {
    grid: Grid,
    /// By name. A step with no number has a count of zero.
    pub values: BTreeMap<CompactString, Vec<Stats>>,
    /// Some names did not fit.
    pub is_partial: bool,
    /// Stretches whose readings came late.
    pub backfilled: Vec<Between>,
}

/// One device's hour.
#[derive(Serialize, ToSchema)]
pub struct HourSummary {
    /// Its start.
    #[schema(value_type = String, format = DateTime)]
    pub hour: Timestamp,
    /// Readings. Those of one time count once, here and below.
    pub stored: u64,
    /// Readings that it lacks.
    pub missing: u64,
    /// Readings whose values are all of good quality.
    pub good: u64,
    /// Times at which a value has two readings that disagree.
    pub conflicts: u64,
    /// By name.
    pub values: BTreeMap<String, Stats>,
}

impl Series {
    fn add(&mut self, name: &CompactString, time: Timestamp, stats: Stats) {
        let (column, has_room) = (self.grid.column(time), (self.values.len() + 1) * self.grid.columns <= CELLS_MAX);
        match self.values.get_mut(name) {
            Some(steps) => steps[column].merge(stats),
            None if has_room => {
                self.values.entry(name.clone()).or_insert(vec![Stats::NONE; self.grid.columns])[column] = stats;
            }
            None => self.is_partial = true,
        }
    }
}

impl Auditor {
    /// The device's values over the grid.
    pub async fn series(&self, device: &DeviceId, grid: Grid) -> Result<Series> {
        let mut series = Series { grid, values: BTreeMap::new(), is_partial: false, backfilled: vec![] };
        let (range, is_coarse) = (grid.range(), grid.step.as_nanos().is_multiple_of(SLICE.as_nanos()));
        let mut unsummed = range.start;
        self.each_summary(device, &range, |Summary { timing, values }| {
            let late = timing.backfilled.iter().filter(|run| run.from < range.end && run.to >= range.start);
            for (place, run) in late.enumerate() {
                let goes_on =
                    |last: &&mut Between| place == 0 && run.from == timing.first && last.to.plus(HOUR) > run.from;
                match series.backfilled.last_mut().filter(goes_on).filter(|last| Timestamp(last.to.0 + 1) >= unsummed) {
                    Some(last) => last.to = run.to,
                    None => series.backfilled.push(*run),
                }
            }
            let slices = values.iter(timing.hour()).filter(|(_, start, _)| is_coarse && range.contains(start));
            slices.for_each(|(name, start, stats)| series.add(name, start, stats));
            unsummed = unsummed.max(Timestamp(timing.last.0 + 1));
        })
        .await?;
        let unsummed = if is_coarse { unsummed.min(range.end) } else { range.start };
        let mut pages = gapless_store::readings(&*self.store, device, unsummed..range.end);
        while let Some(page) = pages.try_next().await? {
            for instant in gapless_store::instants(&page) {
                let time = instant[0].collected_at();
                summary::numbers(instant).for_each(|(name, number)| series.add(name, time, Stats::of(number)));
            }
        }
        Ok(series)
    }

    /// Each hour of the range that has readings or lacks some.
    pub async fn hours(&self, device: &DeviceId, range: &Range<Timestamp>) -> Result<Vec<HourSummary>> {
        let grid = Grid::of(range, HOUR);
        let cells = self.examine(device, &grid.range()).await?.cells(&grid);
        let hours = cells.iter().enumerate().map(|(column, cell)| {
            let (hour, stored, missing) = (grid.start(column), cell.stored, cell.missing());
            HourSummary { hour, stored, missing, good: 0, conflicts: 0, values: BTreeMap::new() }
        });
        let mut hours: Vec<_> = hours.collect();
        self.each_summary(device, &grid.range(), |Summary { timing, values }| {
            let hour = &mut hours[grid.column(timing.first)];
            (hour.good, hour.conflicts) = (timing.good, timing.conflicts);
            for (name, _, stats) in values.iter(timing.hour()) {
                hour.values.entry(name.to_string()).or_insert(Stats::NONE).merge(stats);
            }
        })
        .await?;
        hours.retain(|hour| hour.stored + hour.missing > 0);
        Ok(hours)
    }

    async fn each_summary(
        &self,
        device: &DeviceId,
        range: &Range<Timestamp>,
        mut visit: impl FnMut(Summary),
    ) -> Result<()> {
        let mut rest = range.start.floor(HOUR)..range.end;
        while let Some(next) = self.store.hours(device, Hours::First(rest.clone(), 1)).await?.pop() {
            rest.start = next.hour.plus(HOUR * HOURS_A_READ).min(rest.end);
            for row in self.store.hours(device, Hours::Whole(next.hour..rest.start)).await? {
                visit(Summary::from_row(&row)?);
            }
        }
        Ok(())
    }
}
