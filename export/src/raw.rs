//! A row for each reading, and a column for each value's name.

use std::io;

use compact_str::CompactString;
use gapless_audit::{Contents, Kinds};
use gapless_decode::{ValueType, glob};
use gapless_model::{DeviceId, Quality, Reading};
use gapless_store::{conflicts, instants};
use itertools::Itertools;

use crate::sheet::{self, Cell, Column, Sheet, Type, came_late};

pub(crate) struct RawLayout {
    pub(crate) columns: Vec<Column>,
    /// In order, each with whether it has a column for its quality.
    names: Vec<(CompactString, bool)>,
    patterns: Vec<String>,
    has_conflicts: bool,
    has_epoch: bool,
}

impl RawLayout {
    /// `has_epoch` adds the time as a number too. `patterns` are what the names were chosen by, if by anything.
    pub(crate) fn new(
        contents: &Contents,
        patterns: &[String],
        has_epoch: bool,
        registered: impl Fn(&str) -> Option<ValueType>,
    ) -> Self {
        let values = contents.names.iter().flat_map(|(name, kinds)| {
            let quality = kinds.has(&[Kinds::DOUBTED]).then(|| (format!("{name}.quality"), Type::Text));
            [(name.to_string(), Type::of(*kinds, registered(name)))].into_iter().chain(quality)
        });
        let leading = [("device".into(), Type::Text), ("collected_at".into(), Type::Time)];
        let trailing =
            [(contents.has_conflicts, "conflicts", Type::Text), (has_epoch, "collected_at_ns", Type::Signed)];
        let trailing = trailing.into_iter().filter(|(is_there, ..)| *is_there).map(|(_, name, of)| (name.into(), of));
        Self {
            columns: sheet::columns(leading.into_iter().chain(values).chain(trailing)),
            names: contents.names.iter().map(|(name, kinds)| (name.clone(), kinds.has(&[Kinds::DOUBTED]))).collect(),
            patterns: patterns.into(),
            has_conflicts: contents.has_conflicts,
            has_epoch,
        }
    }

    pub(crate) fn write(&self, sheet: &mut dyn Sheet, device: &DeviceId, page: &[Reading]) -> io::Result<()> {
        let disputed: Vec<_> =
            instants(page).filter(|_| self.has_conflicts).map(|instant| conflicts(instant).iter().join(" ")).collect();
        let mut cells = Vec::with_capacity(self.columns.len());
        for (place, instant) in instants(page).enumerate() {
            if !self.has_conflicts && instant.len() > 1 && !conflicts(instant).is_empty() {
                return Err(came_late());
            }
            for reading in instant {
                cells.clear();
                cells.extend([Cell::Text(device.as_str()), Cell::Time(reading.collected_at())]);
                self.add_values(reading, &mut cells).ok_or_else(came_late)?;
                cells.extend(
                    disputed.get(place).map(|names| if names.is_empty() { Cell::Empty } else { Cell::Text(names) }),
                );
                cells.extend(self.has_epoch.then(|| Cell::Integer(reading.collected_at().0.into())));
                sheet.row(&cells)?;
            }
        }
        Ok(())
    }

    /// `None` if the header has no place for something in the reading.
    fn add_values<'a>(&self, reading: &'a Reading, cells: &mut Vec<Cell<'a>>) -> Option<()> {
        let mut fields = reading.fields().iter().filter(|field| is_chosen(&self.patterns, &field.name)).peekable();
        for (name, has_quality) in &self.names {
            let field = fields.next_if(|field| field.name == *name && (*has_quality || field.quality == Quality::Good));
            cells.push(field.and_then(|field| field.value.as_ref()).map_or(Cell::Empty, Cell::from));
            cells.extend(has_quality.then(|| field.map_or(Cell::Empty, |field| Cell::Text(field.quality.as_str()))));
        }
        fields.next().is_none().then_some(())
    }
}

pub(crate) fn is_chosen(patterns: &[String], name: &str) -> bool {
    patterns.is_empty() || patterns.iter().any(|pattern| glob::matches(pattern, name))
}
