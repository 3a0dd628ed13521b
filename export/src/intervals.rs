//! A row for each device and interval: how complete it is, and five figures for each value.

use std::io;

use compact_str::CompactString;
use gapless_audit::{Contents, Grid, Kinds, Series, Stats};
use gapless_model::DeviceId;

use crate::sheet::{self, Cell, Column, Sheet, Type};

/// Intervals times names that are worked out at once.
const CELLS_AT_ONCE: usize = 200_000;
const INTERVALS_AT_ONCE: usize = 4032;

pub(crate) struct IntervalLayout {
    pub(crate) columns: Vec<Column>,
    names: Vec<CompactString>,
}

/// Some of one device's intervals.
pub(crate) struct Intervals {
    pub(crate) grid: Grid,
    pub(crate) counts: Vec<gapless_audit::Cell>,
    pub(crate) series: Series,
    /// Whether anything says how many readings were due.
    pub(crate) is_checked: bool,
}

impl IntervalLayout {
    pub(crate) fn new(contents: &Contents) -> Self {
        let numeric = contents
            .names
            .iter()
            .filter(|(_, kinds)| kinds.has(&[Kinds::WHOLE, Kinds::FRACTION, Kinds::LARGE, Kinds::BOOLEAN]));
        let names: Vec<_> = numeric.map(|(name, _)| name.clone()).collect();
        let leading = [
            ("device", Type::Text),
            ("start", Type::Time),
            ("stored", Type::Signed),
            ("missing", Type::Signed),
            ("retracted", Type::Signed),
            ("completeness", Type::Double),
        ];
        let figures = [
            ("mean", Type::Double),
            ("min", Type::Double),
            ("max", Type::Double),
            ("std", Type::Double),
            ("count", Type::Signed),
        ];
        let values = names.iter().flat_map(|name| figures.map(|(figure, of)| (format!("{name}.{figure}"), of)));
        Self { columns: sheet::columns(leading.map(|(name, of)| (name.into(), of)).into_iter().chain(values)), names }
    }

    /// How many intervals of a device with so many names to work out at once.
    pub(crate) fn at_once(names: usize) -> usize {
        (CELLS_AT_ONCE / names.max(1)).clamp(1, INTERVALS_AT_ONCE)
    }

    pub(crate) fn write(
        &self,
        sheet: &mut dyn Sheet,
        device: &DeviceId,
        Intervals { grid, counts, series, is_checked }: &Intervals,
    ) -> io::Result<()> {
        let lines: Vec<_> = self.names.iter().map(|name| series.values.get(name)).collect();
        let mut cells = Vec::with_capacity(self.columns.len());
        for (column, count) in counts.iter().enumerate() {
            let due = count.stored as f64 + count.missing() as f64 + count.retracted as f64;
            let completeness = (*is_checked && due > 0.0).then(|| count.stored as f64 / due);
            cells.clear();
            cells.extend([Cell::Text(device.as_str()), Cell::Time(grid.start(column))]);
            cells.extend([
                count.stored.into(),
                count.missing().into(),
                count.retracted.into(),
                Cell::from(completeness),
            ]);
            for line in &lines {
                let stats = line.map(|line| &line[column]).filter(|stats| stats.count > 0);
                let figure = |pick: fn(&Stats) -> f64| Cell::from(stats.map(pick));
                cells.extend([figure(|stats| stats.mean), figure(|stats| stats.min), figure(|stats| stats.max)]);
                cells.extend([
                    stats.and_then(Stats::deviation).into(),
                    Cell::from(stats.map_or(0, |stats| stats.count)),
                ]);
            }
            sheet.row(&cells)?;
        }
        Ok(())
    }
}
