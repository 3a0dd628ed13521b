//! Lines to cells.
//! - Padding around a cell is dropped, outside its quotes and inside.
//! - A quoted cell may run over several lines, but a quote that is never closed costs only its own row.

use std::ops::Range;

use csv_core::ReadFieldResult;
use gapless_model::{FIELDS_MAX, Refusal};

use super::{
    error::FileError,
    face::Likeness,
    lines::{LINE_BYTES_MAX, Line, Lines, trim},
};

/// The most cells in one row.
pub const COLUMNS_MAX: usize = FIELDS_MAX;
/// A quote that is still open after this many more lines was never closed.
const CONTINUATION_LINES_MAX: usize = 64;

/// One row's cells.
#[derive(Clone, Debug, Default)]
pub(super) struct Record {
    pub line: Line,
    /// The line, then the content of its quoted cells.
    text: String,
    cells: Vec<Range<usize>>,
}

impl Record {
    pub(super) fn of<'a>(number: u64, cells: impl IntoIterator<Item = &'a str>) -> Self {
        let mut record = Self { line: Line { number, ..Line::default() }, ..Self::default() };
        cells.into_iter().for_each(|cell| record.push(cell));
        record
    }

    pub(super) fn len(&self) -> usize {
        self.cells.len()
    }

    /// A cell that the row lacks is empty.
    pub(super) fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", |range| &self.text[range.clone()])
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|column| self.cell(column))
    }

    /// How many cells there are up to the last that is not empty.
    pub(super) fn width(&self) -> usize {
        self.cells.iter().rposition(|range| !range.is_empty()).map_or(0, |last| last + 1)
    }

    fn push(&mut self, cell: &str) {
        let start = self.text.len();
        self.text.push_str(trim(cell));
        self.cells.push(start..self.text.len());
    }

    #[inline]
    fn push_from_line(&mut self, range: Range<usize>) {
        let bytes = &self.text.as_bytes()[range.clone()];
        let is_bare = bytes.first().is_none_or(u8::is_ascii_graphic) && bytes.last().is_none_or(u8::is_ascii_graphic);
        self.cells.push(if is_bare { range } else { self.without_padding(range) });
    }

    #[cold]
    fn without_padding(&self, range: Range<usize>) -> Range<usize> {
        let cell = &self.text[range.clone()];
        let trimmed = trim(cell);
        let start = range.start + (trimmed.as_ptr().addr() - cell.as_ptr().addr());
        start..start + trimmed.len()
    }
}

#[derive(PartialEq)]
enum Quotes {
    Closed,
    Open,
    /// A cell of several lines ended at what is really the opening quote of another.
    Crossed,
}

pub(super) struct Splitter {
    pub separator: u8,
    csv: Box<csv_core::Reader>,
    unquoted: Vec<u8>,
}

impl Splitter {
    pub(super) fn new(separator: u8) -> Self {
        let csv = Box::new(csv_core::ReaderBuilder::new().delimiter(separator).build());
        Self { separator, csv, unquoted: Vec::new() }
    }

    pub(super) fn split_all(&mut self, lines: &[Line]) -> Result<Vec<Record>, FileError> {
        let (mut lines, mut records, mut record) = (Lines::replay(lines), Vec::new(), Record::default());
        while self.read(&mut lines, &mut record)? {
            records.push(std::mem::take(&mut record));
        }
        Ok(records)
    }

    /// Reads the next row that is not empty into `record`. False at the end of the file.
    pub(super) fn read(&mut self, lines: &mut Lines, record: &mut Record) -> Result<bool, FileError> {
        while lines.read(&mut record.line)? {
            if self.split(record) == Quotes::Open && !self.continue_quote(lines, record)? {
                return Ok(false);
            }
            if record.width() > 0 || record.line.flaw.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// False if the rest of the row is yet to be written. It is then put back.
    fn continue_quote(&mut self, lines: &mut Lines, record: &mut Record) -> Result<bool, FileError> {
        let (mut joined, mut taken, mut next) = (record.clone(), Vec::new(), Line::default());
        let mut quotes = Quotes::Open;
        while quotes == Quotes::Open && taken.len() < CONTINUATION_LINES_MAX {
            if !lines.read(&mut next)? {
                if !lines.may_grow {
                    break;
                }
                taken.insert(0, record.line.clone());
                lines.put_back(taken);
                return Ok(false);
            }
            taken.push(next.clone());
            if joined.line.text.len() + next.text.len() >= LINE_BYTES_MAX || self.starts_a_row(&next.text) {
                break;
            }
            joined.line.text.extend(["\n", &next.text]);
            joined.line.flaw = joined.line.flaw.or(next.flaw.take());
            joined.line.unterminated = next.unterminated;
            quotes = self.split(&mut joined);
        }
        if quotes == Quotes::Closed {
            *record = joined;
        } else {
            lines.put_back(taken);
            record.line.flaw.get_or_insert(Refusal::malformed("a quote is opened and never closed"));
        }
        Ok(true)
    }

    /// Whether the part of a line that an open quote would swallow has a time in a cell of its own.
    fn starts_a_row(&self, line: &str) -> bool {
        let swallowed = line.split('"').next().unwrap_or_default();
        let separator = char::from(self.separator);
        swallowed.contains(separator) && swallowed.split(separator).any(|cell| Likeness::of(trim(cell)).is_dated())
    }

    fn split(&mut self, record: &mut Record) -> Quotes {
        record.cells.clear();
        record.text.clone_from(&record.line.text);
        let length = record.text.len();
        let mut start = 0;
        while start <= length {
            if record.len() == COLUMNS_MAX {
                let cells = COLUMNS_MAX + record.line.text[start..].split(char::from(self.separator)).count();
                record.line.flaw.get_or_insert(Refusal::too_large("cells in one row", cells, COLUMNS_MAX));
                break;
            }
            let rest = &record.line.text.as_bytes()[start..];
            let padding = rest.iter().take_while(|&&byte| byte == b' ').count();
            if rest.get(padding) == Some(&b'"') {
                match self.unquote(record, start + padding) {
                    Ok(next) => start = next,
                    Err(quotes) => return quotes,
                }
            } else {
                let end = start + rest.iter().position(|&byte| byte == self.separator).unwrap_or(rest.len());
                record.push_from_line(start..end);
                start = end + 1;
            }
        }
        Quotes::Closed
    }

    /// Adds the quoted cell at `start`, and gives the start of the next.
    fn unquote(&mut self, record: &mut Record, start: usize) -> Result<usize, Quotes> {
        let rest = &record.line.text[start..];
        // Nearly always the content stands between the quotes as it is, and needs no copy.
        if let Some(length) = rest.bytes().skip(1).position(|byte| byte == b'"')
            && rest.as_bytes().get(length + 2).is_none_or(|&next| next == self.separator)
        {
            record.push_from_line(start + 1..start + 1 + length);
            return Ok(start + length + 3);
        }
        if self.unquoted.len() <= rest.len() {
            self.unquoted.resize(rest.len() + 1, 0);
        }
        self.csv.reset();
        let (result, read, written) = self.csv.read_field(rest.as_bytes(), &mut self.unquoted);
        let at_line_end = result == ReadFieldResult::InputEmpty;
        if at_line_end && self.csv.read_field(b"\n", &mut [0]).0 == ReadFieldResult::InputEmpty {
            return Err(Quotes::Open);
        }
        let end = read - usize::from(!at_line_end);
        let content = &self.unquoted[..written];
        let closes_cleanly =
            || trim(&rest[1..end]).replace("\"\"", "").split_once('"').is_some_and(|(_, after)| after.is_empty());
        if content.contains(&b'\n') && !closes_cleanly() {
            return Err(Quotes::Crossed);
        }
        record.push(&String::from_utf8_lossy(content));
        Ok(start + end + 1)
    }
}
