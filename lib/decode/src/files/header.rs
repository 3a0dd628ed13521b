//! Finds a table's separator and header in the head of its file, and knows the rows that hold no data.

use std::{cmp::Reverse, collections::BTreeSet};

use super::{
    FileOptions,
    cells::{Record, Splitter},
    clock::Clock,
    error::{FileError, quoted},
    face::Likeness,
    lines::Line,
    loggers::toa5_station,
    numbers::is_number,
    sample::{Sample, same_name},
    vocabulary::{self, TimeName},
};

/// Where two fit equally the earlier wins, since a comma may as well be a decimal mark.
const SEPARATORS: [u8; 4] = *b"\t;|,";
/// The most rows of units and the like between the names and the data.
const LABEL_ROWS_MAX: usize = 4;

fn same_row(a: &Record, b: &Record) -> bool {
    a.width() == b.width() && a.cells().zip(b.cells()).all(|(a, b)| same_name(a, b))
}

/// The rows above a table's data: titles, the names, and units.
pub(super) struct Header {
    pub separator: u8,
    pub rows: Vec<Record>,
    names_at: Option<usize>,
}

impl Header {
    pub(super) fn find(head: &[Line], options: &FileOptions, clock: &Clock) -> Result<(Self, Sample), FileError> {
        let declared = head[0].text.trim_matches(['"', ' ']).to_ascii_lowercase();
        let separators = match declared.strip_prefix("sep=").and_then(|rest| rest.bytes().next()) {
            Some(separator) if separator.is_ascii_punctuation() || separator == b'\t' => vec![separator],
            _ => SEPARATORS.into(),
        };
        let mut best = None;
        for separator in separators {
            let records = Splitter::new(separator).split_all(head)?;
            let (header, rows, fit) = Self::under(separator, records, options, clock);
            if best.as_ref().is_none_or(|(_, _, best_fit)| fit > *best_fit) {
                best = Some((header, rows, fit));
            }
        }
        let Some((header, rows, _)) = best.filter(|(.., (_, width))| *width > 1) else {
            return Err(FileError::unsettled(head[0].number, not_a_table(&head[0])));
        };
        if let Some(Line { number, flaw: Some(flaw), .. }) = header.names().map(|names| &names.line) {
            return Err(FileError::unsettled(*number, &flaw.cause));
        }
        let sample = header.sample(rows);
        Ok((header, sample))
    }

    /// The header and the rows if this is the separator, and how well they fit: how many rows have a time and
    /// stay within the header, and how wide the table is.
    fn under(
        separator: u8,
        mut records: Vec<Record>,
        options: &FileOptions,
        clock: &Clock,
    ) -> (Self, Vec<Record>, (usize, usize)) {
        let time_column = likeliest_time_column(&records, clock);
        let is_timed =
            |row: &Record| is_of_table(row) && time_column.is_some_and(|c| clock.likeness(row.cell(c)).is_dated());
        let has_number =
            |row: &Record| row.cells().enumerate().any(|(c, cell)| Some(c) != time_column && is_number(cell));
        // Export details can look like data, but they stand above the time's name and have another width than its row.
        let is_named =
            |row: &Record| time_column.is_some_and(|c| vocabulary::time_name(row.cell(c)) == TimeName::Wholly);
        let tops_data = |&at: &usize| {
            !records[..at].iter().any(|row| is_timed(row) && has_number(row) && row.width() == records[at].width())
        };
        let below = records.iter().position(is_named).filter(tops_data).unwrap_or(0)..records.len();
        let first_data = (below.clone().find(|&at| is_timed(&records[at]) && has_number(&records[at])))
            .or_else(|| below.clone().find(|&at| is_timed(&records[at])));
        let wanted =
            |cell: &str| options.time_column.as_ref().is_some_and(|name| !is_number(name) && same_name(cell, name));
        let names_at = (records.iter().position(|row| row.width() > 1 && row.cells().any(wanted) && !is_timed(row)))
            .or_else(|| likeliest_names(&records, first_data, clock));
        let is_toa5 = records.iter().any(|row| toa5_station(row).is_some());
        let data_at = match names_at {
            Some(at) => {
                let is_label = |row: &&Record| {
                    row.line.flaw.is_none()
                        && !row.cells().any(|cell| is_number(cell) || clock.likeness(cell).is_dated())
                };
                let labels = records[at + 1..].iter().take(LABEL_ROWS_MAX).take_while(is_label).count();
                at + 1 + if first_data.is_some() || is_toa5 { labels } else { 0 }
            }
            None => records.iter().position(is_timed).unwrap_or(0),
        };
        let rows = records.split_off(data_at);
        let width = names_at.map(|at| &records[at]).or(rows.first()).map_or(0, Record::len);
        let fitting = rows.iter().filter(|row| is_timed(row) && row.width() <= width).count();
        (Self { separator, rows: records, names_at }, rows, (fitting, if fitting > 0 { width.min(2) } else { width }))
    }

    fn sample(&self, mut rows: Vec<Record>) -> Sample {
        rows.retain(|row| row.line.flaw.is_none() && !self.rows.iter().any(|above| same_row(above, row)));
        let first = self.names().or(rows.first());
        let mut names: Vec<String> = match self.names() {
            Some(names) => names.cells().map(|name| name.split_whitespace().collect::<Vec<_>>().join(" ")).collect(),
            None => vec![String::new(); first.map_or(0, Record::len)],
        };
        if let Some(name) = names.first_mut().filter(|name| name.starts_with("# ")) {
            name.drain(..2);
        }
        Sample { line: first.map_or(1, |row| row.line.number), names, rows }
    }

    pub(super) fn names(&self) -> Option<&Record> {
        self.names_at.map(|at| &self.rows[at])
    }

    /// A column's name, and the units under it.
    pub(super) fn labels(&self, column: usize) -> impl Iterator<Item = &str> {
        self.rows[self.names_at.unwrap_or(self.rows.len())..].iter().map(move |row| row.cell(column))
    }

    pub(super) fn station(&self) -> Option<&str> {
        self.rows.iter().find_map(toa5_station)
    }

    /// Whether a row with no time is a repeat of the header, a comment or a footer, as against a faulty row.
    /// Another table's header is an error, since its rows would be read under the wrong names.
    pub(super) fn explains(&self, record: &Record, time_column: usize) -> Result<bool, FileError> {
        let station = toa5_station(record);
        if self.rows.iter().any(|above| same_row(above, record)) || (station.is_some() && station == self.station()) {
            return Ok(true);
        }
        let time_name = self.names().map(|names| names.cell(time_column)).filter(|name| !name.is_empty());
        let time = record.cell(time_column);
        let names_time = vocabulary::time_name(time) == TimeName::Wholly
            || time_name.is_some_and(|name| record.cells().any(|cell| same_name(name, cell)));
        let has_data = record.cells().any(|cell| is_number(cell) || Likeness::of(cell).is_dated());
        if station.is_some() || (!has_data && record.width() > 1 && names_time) {
            let cause =
                format!("another table starts here, {}; save each in a file of its own", quoted(&record.line.text));
            return Err(FileError::unsettled(record.line.number, cause));
        }
        let first = record.cells().find(|cell| !cell.is_empty()).unwrap_or_default();
        let is_remark = time == first || !time.contains(|c: char| c.is_ascii_digit());
        // A device's name or a spreadsheet's error may start with # too.
        let is_cell = (has_data && time_column > 0) || vocabulary::is_spreadsheet_error(first) || first == "#N/A";
        let is_comment = record.line.is_comment() && !is_cell;
        Ok(is_comment || (is_remark && vocabulary::opens_footer(first)))
    }
}

/// Whether a row may be names or data. TOA5's first line and InfluxDB's annotations are neither, though they look it.
fn is_of_table(row: &Record) -> bool {
    row.len() > 1 && toa5_station(row).is_none() && !matches!(row.cell(0), "#datatype" | "#group" | "#default")
}

/// The column in which most rows have a date. Numbers count for less, since a value can have a date's size.
fn likeliest_time_column(records: &[Record], clock: &Clock) -> Option<usize> {
    const ROWS_WEIGHED_MAX: usize = 200;
    let mut weights = vec![0; records.iter().map(Record::len).max()?];
    for row in records.iter().take(ROWS_WEIGHED_MAX).filter(|row| is_of_table(row)) {
        for (weight, cell) in weights.iter_mut().zip(row.cells()) {
            *weight += match clock.likeness(cell) {
                Likeness::DateAndTime | Likeness::Date => 3,
                Likeness::Count => 2,
                Likeness::Serial => 1,
                Likeness::TimeOfDay | Likeness::Nothing => 0,
            };
        }
    }
    (0..weights.len()).filter(|&column| weights[column] > 0).max_by_key(|&column| (weights[column], Reverse(column)))
}

/// Of the rows above the data, the one that names most columns. Titles name fewer, and units are no names.
fn likeliest_names(records: &[Record], first_data: Option<usize>, clock: &Clock) -> Option<usize> {
    let width = first_data.map_or(usize::MAX, |at| records[at].len());
    let score = |(at, row): (usize, &Record)| {
        let cells = || row.cells().take(width).filter(|cell| !cell.is_empty());
        let time_name = cells().map(vocabulary::time_name).max()?;
        let has_date = cells().any(|cell| matches!(clock.likeness(cell), Likeness::Date | Likeness::DateAndTime));
        let words: Vec<_> = cells().filter(|cell| !is_number(cell) && !vocabulary::is_unit(cell)).collect();
        let named = if time_name == TimeName::No { words.len() } else { cells().count() };
        let is_enough = time_name != TimeName::No || first_data.is_none() || named * 2 >= width;
        let distinct = BTreeSet::from_iter(words).len();
        let nearness = if first_data.is_some() { at } else { records.len() - at };
        (!has_date && is_enough).then_some(((named, time_name, distinct, nearness), at))
    };
    let above = records[..first_data.unwrap_or(records.len())].iter().enumerate();
    above.filter(|(_, row)| is_of_table(row)).filter_map(score).max().map(|(_, at)| at)
}

fn not_a_table(first: &Line) -> String {
    match &first.flaw {
        _ if first.text.starts_with("PK\x03\x04") => {
            "this is a workbook or a zip archive; save the table as CSV".into()
        }
        Some(flaw) => flaw.cause.clone(),
        None => format!("{} starts no table: no comma, semicolon, tab or bar divides the rows", quoted(&first.text)),
    }
}
