//! Data files to readings: CSV, TSV, JSON Lines and Campbell TOA5.
//! - Every line becomes a reading or a refusal, or is blank, or is counted in the [`Summary`] as holding no data.
//! - What neither the file nor the options settle is an error that names the option. It is never guessed.
//! - Rows come in the file's order, and memory does not grow with the file.
//!
//! The layout is found from the file's head. The rest is searched only where the head leaves the order of day and
//! month, or the decimal mark, open.

mod cells;
mod clock;
mod date_order;
mod error;
mod face;
mod follower;
mod header;
mod json_lines;
mod json_objects;
mod lines;
mod loggers;
mod numbers;
mod repeated_hour;
mod roles;
mod sample;
mod summary;
mod table;
mod time_columns;
mod values;
mod vocabulary;
mod whole_lines;
mod zones;

use std::path::Path;

use gapless_model::{Reading, Refusal, Timestamp};

pub use self::{
    cells::COLUMNS_MAX,
    error::FileError,
    follower::{Follower, Lineage, Position},
    lines::LINE_BYTES_MAX,
    summary::{Format, Summary},
};
use self::{
    json_lines::JsonLines,
    lines::{Line, Lines},
    repeated_hour::{Draft, RepeatedHour},
    table::Table,
};

/// What settles an ambiguous file. Each field is the flag of the same name.
#[derive(Clone, Debug, Default)]
pub struct FileOptions {
    /// The device of every row or, with `device_column`, of the rows that name none.
    pub device: Option<String>,
    /// The column that names the device, by its name or its number from 1.
    pub device_column: Option<String>,
    /// The column of the time, by its name or its number from 1. `Date+Time` joins two with a space.
    pub time_column: Option<String>,
    /// `dmy`, `mdy`, `ymd`, `serial`, `unix`, `unix_ms`, `unix_us`, `unix_ns`, or a pattern such as `%d/%m/%Y %H:%M`.
    pub time_format: Option<String>,
    /// The zone of times for which the file states none: `UTC`, `Europe/Paris` or `+01:00`.
    pub timezone: Option<String>,
    /// The decimal mark: `point` or `comma`.
    pub decimal: Option<String>,
    /// The encoding of a file with no byte-order mark that is not UTF-8, such as `windows-1252`.
    pub encoding: Option<String>,
}

/// One row of a file.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// The line on which it starts, from 1.
    pub line: u64,
    /// Its reading, or why it has none.
    pub reading: Result<Reading, Refusal>,
}

impl FileOptions {
    /// Finds an option that is wrong whatever the file.
    pub fn check(&self) -> Result<(), FileError> {
        clock::Clock::new(self, Timestamp::EARLIEST_PLAUSIBLE)?;
        self.decimal.as_deref().map(numbers::Mark::from_option).transpose()?;
        lines::encoding_named(self.encoding.as_deref()).map(drop)
    }
}

/// The rows of one format.
trait Source: Send {
    /// The next row, or `None` at the end of the file.
    fn next(&mut self, lines: &mut Lines) -> Result<Option<Draft>, FileError>;

    /// The text of the row that came last.
    fn line(&self) -> &Line;

    fn set_now(&mut self, now: Timestamp);

    fn summary(&self) -> Summary;
}

/// Finds the layout, and leaves `lines` at the first row of data.
fn detect(
    head: &[Line],
    lines: &mut Lines,
    options: &FileOptions,
    now: Timestamp,
) -> Result<Box<dyn Source>, FileError> {
    Ok(match json_objects::is_json(head) {
        true => Box::new(JsonLines::detect(head, lines, options, now)?),
        false => Box::new(Table::detect(head, lines, options, now)?),
    })
}

/// The rows of a file, in order. It ends after its first error.
pub struct FileReader {
    lines: Lines,
    source: Box<dyn Source>,
    waiting: RepeatedHour,
    ended: bool,
    failure: Option<FileError>,
}

impl FileReader {
    /// Finds the layout of a file or a pipe. `now` is every reading's `received_at`, and bounds its time.
    pub fn open(path: &Path, options: &FileOptions, now: Timestamp) -> Result<Self, FileError> {
        let mut lines = Lines::open(path, options.encoding.as_deref())?;
        let head = lines.peek_head()?;
        let mut source = detect(&head, &mut lines, options, now)?;
        let mut waiting = RepeatedHour::new(source.summary().name_column.is_some());
        // Most ambiguities show in the first row, and are better reported before anything is printed or sent.
        if let Some(first) = source.next(&mut lines)? {
            waiting.hold(first);
        }
        Ok(Self { lines, source, waiting, ended: false, failure: None })
    }

    /// What was detected, and what has been passed over so far.
    pub fn summary(&self) -> Summary {
        self.source.summary()
    }

    /// How many of the file's own bytes have been read. It runs ahead of the rows by a buffer's length.
    pub fn bytes_read(&self) -> u64 {
        self.lines.bytes_read()
    }
}

impl Iterator for FileReader {
    type Item = Result<Row, FileError>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(row) = self.waiting.release(self.ended) {
                return Some(Ok(row));
            }
            if self.ended {
                return self.failure.take().map(Err);
            }
            match self.source.next(&mut self.lines) {
                Ok(Some(draft)) if self.waiting.lets_pass(&draft) => return Some(Ok(draft.row)),
                Ok(Some(draft)) => self.waiting.hold(draft),
                Ok(None) => self.ended = true,
                Err(error) => (self.ended, self.failure) = (true, Some(error)),
            }
        }
    }
}
