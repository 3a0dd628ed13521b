//! A device's values in steps of time. Steps of five minutes or more come from the summaries, as far as those go.

use std::{collections::BTreeMap, ops::Range};

use compact_str::CompactString;
use futures::TryStreamExt;
use gapless_model::{Reading, Timestamp};
use gapless_store::{Between, HOUR, Result};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    Grid, History, Kinds, Stats,
    summary::{self, Summary},
};

/// Names times steps. Names past it are left out, and the series says so.
const CELLS_MAX: usize = 1_000_000;

/// The least, mean and greatest of each value in each step.
pub struct Series {
    grid: Grid,
    /// By name. A step with no number has a count of zero.
    pub values: BTreeMap<CompactString, Vec<Stats>>,
    /// How many readings each step has. Those of one time count once.
    pub readings: Vec<u64>,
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

impl History<'_> {
    /// The device's values over the grid.
    pub async fn series(&self, grid: Grid) -> Result<Series> {
        let mut series = Series {
            grid,
            values: BTreeMap::new(),
            readings: vec![0; grid.columns],
            is_partial: false,
            backfilled: vec![],
        };
        let (range, is_coarse) = (grid.range(), grid.is_in_slices());
        let (mut unsummed, mut last_before) = (range.start, None);
        self.each_summary(&range, |Summary { timing, values }| {
            let late = timing.backfilled.iter().filter(|run| run.from < range.end && run.to >= range.start);
            for run in late {
                // It goes on from the hour before if that ended late and this one begins so.
                match series
                    .backfilled
                    .last_mut()
                    .filter(|last| (Some(last.to), run.from) == (last_before, timing.first))
                {
                    Some(last) => last.to = run.to,
                    None => series.backfilled.push(*run),
                }
            }
            last_before = Some(timing.last);
            let counts = timing.slices().filter(|(start, ..)| is_coarse && range.contains(start));
            counts.for_each(|(start, readings, _)| series.readings[grid.column(start)] += readings);
            let slices = values.iter(timing.hour()).filter(|(_, start, _)| is_coarse && range.contains(start));
            slices.for_each(|(name, start, stats)| series.add(name, start, stats));
            unsummed = unsummed.max(Timestamp(timing.last.0 + 1));
        })
        .await?;
        let unsummed = if is_coarse { unsummed.min(range.end) } else { range.start };
        let mut pages = self.readings(unsummed..range.end);
        while let Some(page) = pages.try_next().await? {
            for instant in gapless_store::instants(&page) {
                let time = instant[0].collected_at();
                series.readings[grid.column(time)] += 1;
                summary::numbers(instant).for_each(|(name, number)| series.add(name, time, Stats::of(number)));
            }
        }
        Ok(series)
    }

    /// Each hour of the range that has readings or lacks some.
    pub async fn hours(&self, range: &Range<Timestamp>) -> Result<Vec<HourSummary>> {
        let grid = Grid::of(range, HOUR);
        let cells = self.examine(&grid.range()).await?.cells(&grid);
        let hours = cells.iter().enumerate().map(|(column, cell)| {
            let (hour, stored, missing) = (grid.start(column), cell.stored, cell.missing());
            HourSummary { hour, stored, missing, good: cell.good, conflicts: 0, values: BTreeMap::new() }
        });
        let mut hours: Vec<_> = hours.collect();
        self.each_summary(&grid.range(), |Summary { timing, values }| {
            let hour = &mut hours[grid.column(timing.first)];
            hour.conflicts = timing.conflicts;
            for (name, _, stats) in values.iter(timing.hour()) {
                hour.values.entry(name.to_string()).or_insert(Stats::NONE).merge(stats);
            }
        })
        .await?;
        hours.retain(|hour| hour.stored + hour.missing > 0);
        Ok(hours)
    }

    /// What its readings in the range hold. Readings are read only where the range cuts an hour, and then only
    /// `exactly`: without that, such an hour counts with all that it holds.
    pub async fn contents(&self, range: &Range<Timestamp>, exactly: bool) -> Result<Contents> {
        let (mut contents, mut cut) = (Contents::default(), vec![]);
        self.each_summary(range, |Summary { timing, values }| {
            let part = timing.first.max(range.start)..Timestamp(timing.last.0 + 1).min(range.end);
            if part.is_empty() {
                return;
            }
            let times = Between { from: part.start, to: Timestamp(part.end.0 - 1) };
            contents.times.get_or_insert(times).widen(times);
            if exactly && (values.is_full() || !range.contains(&timing.first) || !range.contains(&timing.last)) {
                cut.push(part);
            } else {
                contents.has_conflicts |= timing.conflicts > 0;
                values.kinds().for_each(|(name, kinds)| contents.add(name, kinds));
            }
        })
        .await?;
        for part in cut {
            let mut pages = self.readings(part);
            while let Some(page) = pages.try_next().await? {
                contents.has_conflicts |=
                    gapless_store::instants(&page).any(|instant| !gapless_store::conflicts(instant).is_empty());
                page.iter().flat_map(Reading::fields).for_each(|field| contents.add(&field.name, Kinds::of(field)));
            }
        }
        Ok(contents)
    }
}

/// What some readings hold.
#[derive(Default)]
pub struct Contents {
    /// The kinds of each name's values.
    pub names: BTreeMap<CompactString, Kinds>,
    /// Some of them disagree.
    pub has_conflicts: bool,
    /// They are all within these times.
    pub times: Option<Between>,
}

impl Contents {
    /// Takes in another's names and conflicts.
    pub fn merge(&mut self, other: Self) {
        other.names.iter().for_each(|(name, kinds)| self.add(name, *kinds));
        self.has_conflicts |= other.has_conflicts;
    }

    fn add(&mut self, name: &CompactString, kinds: Kinds) {
        self.names.entry(name.clone()).or_default().add(kinds);
    }
}
