//! Reads the rows of CSV, TSV and TOA5 files.

use std::collections::BTreeSet;

use gapless_model::{Field, Reading, Refusal, Timestamp};

use super::{
    FileOptions, Format, Source, Summary,
    cells::{Record, Splitter},
    clock::Clock,
    error::{Fault, FileError},
    header::Header,
    lines::{Line, Lines},
    loggers,
    numbers::Mark,
    repeated_hour::Draft,
    roles::{self, Roles},
    sample::Sample,
    time_columns::TimeColumns,
    values::{Column, Spelling},
};

pub(super) struct Table {
    splitter: Splitter,
    header: Header,
    clock: Clock,
    layout: Layout,
    record: Record,
    joined_time: String,
    summary: Summary,
}

/// What makes a reading of a row, once its time is known.
struct Layout {
    roles: Roles,
    /// In the order of their names, which spares every reading a sort.
    columns: Vec<Column>,
    spelling: Spelling,
    /// The logger's own count of its records.
    counter: Option<usize>,
    width: usize,
    /// How many cells a row has, where that is more than the columns with names: a note may be typed in the rest.
    padded_width: usize,
    /// Some programs leave out empty cells at the end, but a row that stops short of this has lost a cell.
    width_min: usize,
    now: Timestamp,
}

impl Table {
    /// Finds the layout, and leaves `lines` at the first row of data.
    pub(super) fn detect(
        head: &[Line],
        lines: &mut Lines,
        options: &FileOptions,
        now: Timestamp,
    ) -> Result<Self, FileError> {
        let mut clock = Clock::new(options, now)?;
        let (header, mut sample) = Header::find(head, options, &clock)?;
        let time = TimeColumns::find(&sample, options.time_column.as_deref(), &mut clock)?;
        clock.take_zone_from(time.columns().flat_map(|column| header.labels(column)));

        // Footers and faulty rows say nothing about the columns.
        let is_timed = |row: &Record| clock.likeness(time.text(row, &mut String::new())).is_dated();
        if sample.rows.iter().any(is_timed) {
            sample.rows.retain(is_timed);
        }
        let mut names: Vec<String> = sample.columns().map(|column| sample.name(column)).collect();
        let serial = loggers::take_hobo_serial(&mut names);
        let stated = header.station().filter(|station| !station.is_empty()).or(serial.as_deref());
        let roles = Roles::find(&sample, time, options, stated, lines.own_name())?;
        let summary = Summary {
            format: if header.station().is_some() { Format::Toa5 } else { Format::Delimited },
            separator: Some(header.separator.into()),
            header_line: header.names().map(|names| names.line.number),
            lines_without_data: (header.rows.len() - usize::from(header.names().is_some())) as u64,
            ..roles.describe(&sample)
        };
        let layout = Layout::new(&sample, &names, roles, &header, options, now)?;
        let (splitter, record) = (Splitter::new(header.separator), Record::default());
        let mut table = Self { splitter, header, clock, layout, record, joined_time: String::new(), summary };
        table.gather_evidence(&sample, lines)?;
        table.skip_header(lines)?;
        Ok(table)
    }

    fn skip_header(&mut self, lines: &mut Lines) -> Result<(), FileError> {
        (0..self.header.rows.len()).try_for_each(|_| self.splitter.read(lines, &mut self.record).map(drop))
    }

    /// Settles the order of day and month and the decimal mark, reading on past the head for as long as that takes.
    fn gather_evidence(&mut self, sample: &Sample, lines: &mut Lines) -> Result<(), FileError> {
        for row in &sample.rows {
            self.clock.observe(row.line.number, self.layout.roles.time.text(row, &mut self.joined_time))?;
        }
        let seeks_mark = self.layout.spelling.is_open(&self.layout.columns, sample);
        if seeks_mark || self.clock.order.is_open() {
            let mut lines = lines.second_pass()?;
            self.skip_header(&mut lines)?;
            let Self { splitter, clock, layout, record, joined_time, .. } = self;
            while (clock.order.is_open() || (seeks_mark && layout.spelling.mark.is_none()))
                && splitter.read(&mut lines, record)?
            {
                if layout.check_shape(record).is_ok() {
                    layout.spelling.observe(&layout.columns, record);
                    if clock.order.is_open() {
                        clock.observe(record.line.number, layout.roles.time.text(record, joined_time))?;
                    }
                }
            }
        }
        self.clock.order.conclude();
        Ok(())
    }
}

impl Source for Table {
    fn next(&mut self, lines: &mut Lines) -> Result<Option<Draft>, FileError> {
        let Self { splitter, header, clock, layout, record, joined_time, summary } = self;
        while splitter.read(lines, record)? {
            let time = clock.read(layout.roles.time.text(record, joined_time));
            if time.is_err() && header.explains(record, layout.roles.time.first())? {
                summary.lines_without_data += 1;
                continue;
            }
            return Ok(Some(match layout.check_shape(record) {
                Ok(()) => Draft::new(record.line.number, time, |instant| layout.reading(record, instant))?,
                Err(refusal) => Draft::refused(record.line.number, refusal),
            }));
        }
        Ok(None)
    }

    fn line(&self) -> &Line {
        &self.record.line
    }

    fn set_now(&mut self, now: Timestamp) {
        (self.clock.now, self.layout.now) = (now, now);
    }

    fn summary(&self) -> Summary {
        self.clock
            .describe(Summary { decimal_mark: self.layout.spelling.mark.map(Mark::symbol), ..self.summary.clone() })
    }
}

impl Layout {
    fn new(
        sample: &Sample,
        names: &[String],
        roles: Roles,
        header: &Header,
        options: &FileOptions,
        now: Timestamp,
    ) -> Result<Self, FileError> {
        let is_toa5 = header.station().is_some();
        let counter = names.iter().position(|name| is_toa5 && name.eq_ignore_ascii_case("RECORD"));
        // A separator that ends every line makes no column, and must not hide a row that has a cell too many.
        let is_used = |&column: &usize| {
            !sample.names[column].is_empty()
                || header.names().is_none()
                || sample.filled(column).count() * 2 > sample.rows.len()
        };
        let width = sample.columns().rfind(is_used).map_or(0, |last| last + 1);
        let is_usual = |&column: &usize| sample.filled(column).count() * 2 >= sample.rows.len();
        let width_min = (0..width).rfind(is_usual).map_or(0, |last| last + 1);

        let is_padded = sample.rows.iter().filter(|row| row.len() == names.len()).count() * 2 > sample.rows.len();
        let padded_width = if is_padded { names.len() } else { width };

        let mut taken = BTreeSet::new();
        let mut columns = Vec::new();
        for index in (0..padded_width).filter(|&c| {
            roles.columns().all(|taken| taken != c) && Some(c) != counter && !roles::numbers_rows(sample, c)
        }) {
            let mut name = names[index].clone();
            while !taken.insert(name.clone()) {
                name = format!("{name} (column {})", index + 1);
            }
            let column = Column::new(sample, index, &name, roles.long.as_ref().is_some_and(|long| long.value == index));
            columns.push(column);
        }
        columns.sort_by(|a, b| a.name.cmp(&b.name));
        let given = options.decimal.as_deref().map(Mark::from_option).transpose()?;
        let spelling = Spelling::new(given, &mut columns, header.separator, is_toa5);
        Ok(Self { roles, columns, spelling, counter, width, padded_width, width_min, now })
    }

    /// With a cell too many or too few, the others may be under the wrong names.
    fn check_shape(&self, record: &Record) -> Result<(), Refusal> {
        let (found, width) = (record.len(), self.width);
        let cause = match &record.line.flaw {
            Some(flaw) => return Err(flaw.clone()),
            None if found < width && record.line.unterminated => {
                format!("the file ends in the middle of a row, after {found} of {width} cells")
            }
            None if found < self.width_min || (found > self.padded_width && record.width() > width) => {
                format!("the row has {found} cells, and the table has {width} columns")
            }
            None => return Ok(()),
        };
        Err(Refusal::malformed(cause))
    }

    fn reading(&mut self, record: &Record, time: Timestamp) -> Result<Reading, Fault> {
        let device = self.roles.devices.of(|column| record.cell(column))?;
        let mut fields: Vec<Field> = Vec::with_capacity(self.columns.len());
        for column in &self.columns {
            self.spelling.read(column, record.cell(column.index), &mut fields)?;
        }
        if let Some(long) = &self.roles.long {
            long.rename(record.cell(long.name), &mut fields)?;
        }
        let counter = self.counter.map(|column| record.cell(column).into());
        Ok(Reading::new(device, time, fields, counter, self.now)?)
    }
}
