//! Finds the columns that are not values: the device, the row's number, and a long layout's names.

use std::collections::BTreeSet;

use compact_str::format_compact;
use gapless_model::{DeviceId, Field, Quality, Reason, Refusal, Value};

use super::{
    FileOptions, Summary,
    error::FileError,
    face::Likeness,
    numbers::is_number,
    sample::Sample,
    time_columns::TimeColumns,
    vocabulary::{self, DeviceName},
};

/// A layout with one value in each row, and its name beside it.
pub(super) struct Long {
    pub name: usize,
    pub value: usize,
    value_name: String,
}

impl Long {
    fn find(sample: &Sample, device: Option<usize>) -> Option<Self> {
        let named = |test: fn(&str) -> bool| sample.columns().filter(move |&column| test(&sample.names[column]));
        let value = named(vocabulary::is_value).next()?;
        let is_label = |&column: &usize| Some(column) != device && sample.mostly(column, |cell| !is_measurement(cell));
        let name =
            named(vocabulary::names_values).filter(is_label).rev().max_by_key(|&column| distinct(sample, &[column]))?;
        Some(Self { name, value, value_name: sample.name(value) })
    }

    /// Gives the row's value its name and quality. Its other cells become `NAME.unit` and the like, since under their
    /// columns' names they would conflict with those of the next row.
    pub(super) fn rename(&self, name: &str, fields: &mut Vec<Field>) -> Result<(), Refusal> {
        if name.is_empty() {
            return Err(Refusal::malformed("the row does not name its value"));
        }
        let mut quality = None;
        fields.retain_mut(|field| {
            if field.name == self.value_name {
                field.name = name.into();
            } else if let Some(stated) = stated_quality(field) {
                quality = Some(stated);
                return false;
            } else {
                field.name = format_compact!("{name}.{}", field.name);
            }
            true
        });
        Field::apply_quality(fields, quality.filter(|&quality| quality != Quality::Good).map(|q| (name.into(), q)));
        Ok(())
    }
}

fn stated_quality(field: &Field) -> Option<Quality> {
    let Some(Value::Text(word)) = &field.value else { return None };
    word.to_ascii_lowercase().parse().ok().filter(|_| vocabulary::is_quality(&field.name))
}

/// Where each row's device comes from.
pub(super) struct Devices {
    column: Option<usize>,
    fixed: Option<DeviceId>,
}

impl Devices {
    /// `fallback` is the device if neither a column nor an option names one.
    pub(super) fn new(
        column: Option<usize>,
        options: &FileOptions,
        fallback: Option<&str>,
        line: u64,
    ) -> Result<Self, FileError> {
        let fixed = match (&options.device, column) {
            (Some(name), _) => Some(
                name.parse().map_err(|why| FileError::wrong_option("--device", name, format!("is refused: {why}")))?,
            ),
            (None, Some(_)) => None,
            (None, None) => Some(fallback.and_then(|name| name.parse().ok()).ok_or_else(|| {
                FileError::unsettled(line, "nothing names the device; give --device or --device-column")
            })?),
        };
        Ok(Self { column, fixed })
    }

    pub(super) fn of<'a>(&self, cell: impl FnOnce(usize) -> &'a str) -> Result<DeviceId, Refusal> {
        let cell = self.column.map_or("", cell);
        match &self.fixed {
            Some(device) if cell.is_empty() => Ok(device.clone()),
            None if cell.is_empty() => Err(Refusal::new(
                Reason::NO_DEVICE,
                "the row names no device; give one for such rows with --device, beside --device-column",
            )),
            _ => cell.parse(),
        }
    }
}

pub(super) struct Roles {
    pub time: TimeColumns,
    pub devices: Devices,
    pub long: Option<Long>,
}

impl Roles {
    /// `stated` is the device that a logger's header names, and `own_name` is the file's.
    pub(super) fn find(
        sample: &Sample,
        time: TimeColumns,
        options: &FileOptions,
        stated: Option<&str>,
        own_name: Option<&str>,
    ) -> Result<Self, FileError> {
        let column = match &options.device_column {
            Some(wanted) => Some(sample.find("--device-column", wanted)?),
            None if options.device.is_some() || stated.is_some() => None,
            None => device_column(sample, &time)?,
        };
        Ok(Self {
            time,
            devices: Devices::new(column, options, stated.or(own_name), sample.line)?,
            long: Long::find(sample, column),
        })
    }

    /// The columns that say when, whose or what a row is, and so hold no value.
    pub(super) fn columns(&self) -> impl Iterator<Item = usize> {
        self.time.columns().chain(self.devices.column).chain(self.long.as_ref().map(|long| long.name))
    }

    pub(super) fn describe(&self, sample: &Sample) -> Summary {
        Summary {
            time_columns: self.time.columns().map(|column| sample.name(column)).collect(),
            device_column: self.devices.column.map(|column| sample.name(column)),
            device: self.devices.fixed.as_ref().map(DeviceId::to_string),
            name_column: self.long.as_ref().map(|long| sample.name(long.name)),
            ..Summary::default()
        }
    }
}

/// Whether a column only counts the rows. That changes with each export, so it must not be part of a reading.
pub(super) fn numbers_rows(sample: &Sample, column: usize) -> bool {
    let name = &sample.names[column];
    let numbers = || sample.filled(column).filter_map(|cell| cell.replace(',', ".").parse::<f64>().ok());
    let steps = || numbers().zip(numbers().skip(1)).map(|(a, b)| b - a);
    // Rows may have been deleted since they were numbered.
    let counts_up =
        || steps().all(|step| step >= 1.0) && steps().filter(|&step| step == 1.0).count() * 2 > steps().count();
    name == "#" || (vocabulary::may_number_rows(name) && (column == 0 || !name.is_empty()) && counts_up())
}

fn distinct(sample: &Sample, columns: &[usize]) -> usize {
    let keys = sample.rows.iter().map(|row| columns.iter().map(|&column| row.cell(column)).collect::<Vec<_>>());
    keys.collect::<BTreeSet<_>>().len()
}

fn is_measurement(cell: &str) -> bool {
    let is_state = ["on", "off", "ok", "running", "stopped"].iter().any(|state| cell.eq_ignore_ascii_case(state));
    is_number(cell) || is_state || vocabulary::boolean(cell).is_some() || vocabulary::means_no_value(cell)
}

fn device_column(sample: &Sample, time: &TimeColumns) -> Result<Option<usize>, FileError> {
    let times: Vec<usize> = time.columns().collect();
    let rows = sample.rows.len();
    let distinct_times = distinct(sample, &times);
    let is_text = |column| sample.mostly(column, |cell| !is_measurement(cell) && !Likeness::of(cell).is_dated());
    let is_whole = |column| sample.mostly(column, |cell| cell.bytes().all(|byte| byte.is_ascii_digit()));
    // Rows that share their times are from several devices, and this column tells them apart.
    let parts_rows =
        |column| distinct_times * 3 <= rows * 2 && distinct(sample, &[&times[..], &[column]].concat()) == rows;
    let long_name = Long::find(sample, None).map(|long| long.name);
    let rank = |column: usize| {
        let repeats = || distinct(sample, &[column]) < rows;
        match vocabulary::device_name(&sample.names[column]) {
            _ if times.contains(&column) => None,
            Some((DeviceName::Anything, _)) if long_name == Some(column) || !(repeats() || parts_rows(column)) => None,
            Some((kind, is_identifier)) => {
                let may_be_number = is_identifier || kind == DeviceName::Device || parts_rows(column);
                // In a long layout `sensor` is the device only if nothing else is.
                (is_text(column) || (may_be_number && is_whole(column)))
                    .then_some((long_name != Some(column), Some(kind)))
            }
            None => {
                (long_name.is_none() && is_text(column) && repeats() && parts_rows(column)).then_some((false, None))
            }
        }
    };
    let ranks: Vec<_> = sample.columns().map(rank).collect();
    let Some(best) = ranks.iter().flatten().max() else { return Ok(None) };
    let tied: Vec<usize> = sample.columns().filter(|&column| ranks[column].as_ref() == Some(best)).collect();
    // An id and a name for the same things are no conflict.
    if tied.iter().all(|&column| distinct(sample, &[column]) == distinct(sample, &tied)) {
        return Ok(Some(tied[0]));
    }
    let cause =
        format!("each of {} may name the device; choose with --device-column, or give --device", sample.list(tied));
    Err(FileError::unsettled(sample.line, cause))
}
