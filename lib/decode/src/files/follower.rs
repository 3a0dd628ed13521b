//! A file that is still being written, read a piece at a time.
//! - A line counts once its line end is there. A row whose quote is open, or whose time is in the repeated hour, waits
//!   for the rows that settle it.
//! - Opened at the [`Position`] that came with a piece, the file gives exactly the rows after that piece.

use std::{collections::VecDeque, fs::File, path::Path, sync::Arc, time::Duration};

use gapless_model::{Field, Quality, Reading, Refusal, Timestamp};

use super::{
    FileError, FileOptions, Format, Row, Source,
    clock::Clock,
    detect,
    face::Likeness,
    header::Header,
    json_objects,
    lines::{HEAD_BYTES_MAX, Line, Lines, encoding_named},
    numbers::is_number,
    repeated_hour::RepeatedHour,
    whole_lines::WholeLines,
};

/// About how much of the file one piece covers.
const PIECE_BYTES: u64 = 64 << 10;
const PIECE_ROWS_MAX: usize = 4096;
/// With no sound row in so many lines, the file is past its header, and its faults are real.
const HEADER_LINES_MAX: usize = 64;
/// A device that fell silent in the repeated hour holds up the others only until they are this far past it.
const REPEAT_WAIT: Duration = Duration::from_secs(3 * 3600);
const WAITING_ROWS_MAX: usize = 20_000;

/// Where to go on in a file. The default is its start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Position {
    /// No row before this byte is still waiting.
    pub offset: u64,
    lines_before: u64,
    after_carriage_return: bool,
    /// Rows up to this line have been given, though some may lie after `offset`.
    line_given: u64,
}

/// What a followed file cannot say of itself.
#[derive(Clone, Copy)]
pub struct Lineage<'a> {
    /// The device if nothing else names one. A rotated file's own name would make it another device.
    pub name: Option<&'a str>,
    /// The [header](Follower::header) of an earlier file, for one that starts without.
    pub header: &'a str,
}

/// The rows of a growing file. After an error it must be opened again.
pub struct Follower {
    file: WholeLines,
    lines: Lines,
    source: Box<dyn Source>,
    header: String,
    /// The header's last line.
    header_end: u64,
    waiting: RepeatedHour,
    /// Each waiting row's text, and the time that it has so far.
    texts: VecDeque<(String, Option<Timestamp>)>,
    position: Position,
    read_to: u64,
    failure: Option<FileError>,
}

impl Follower {
    /// Finds the layout from the file's head. `None` while it has no row to find it from.
    pub fn open(
        (file, path): (Arc<File>, &Path),
        lineage: Lineage<'_>,
        options: &FileOptions,
        position: Position,
        now: Timestamp,
    ) -> Result<Option<Self>, FileError> {
        let mut lines = Lines::growing(path, lineage.name);
        let file = WholeLines::new(file, encoding_named(options.encoding.as_deref())?).map_err(|e| lines.fault(e))?;
        lines.feed(file.text(0..file.end(0, HEAD_BYTES_MAX as u64).map_err(|cause| lines.fault(cause))?));
        let mut head = match lines.peek_head() {
            Err(FileError::Empty) => return Ok(None),
            head => head?,
        };
        let clock = Clock::new(options, now)?;
        if !json_objects::is_json(&head)
            && Header::find(&head, options, &clock).is_ok_and(|(own, _)| own.names().is_none())
        {
            head.splice(0..0, lineage.header.lines().map(|text| Line { text: text.into(), ..Line::default() }));
        }
        let mut sample = Lines::growing(path, lineage.name);
        sample.put_back(head.clone());
        let detected = detect(&head, &mut sample, options, now);
        let header_lines = head.len() - sample.lines_put_back();
        let rows = &head[header_lines..];
        if head.len() < HEADER_LINES_MAX && !rows.iter().any(|line| may_be_row(line, &clock)) {
            return Ok(None);
        }
        let source = detected?;
        let mut lines = Lines::growing(path, lineage.name);
        lines.resume(position.lines_before, position.after_carriage_return);
        let summary = source.summary();
        let header = head[..header_lines].iter().filter(|_| summary.header_line.is_some());
        Ok(Some(Self {
            header: header.flat_map(|line| [&line.text, "\n"]).collect(),
            header_end: head[..header_lines].last().map_or(0, |line| line.number),
            waiting: RepeatedHour::new(summary.name_column.is_some()),
            texts: VecDeque::new(),
            read_to: position.offset,
            failure: None,
            file,
            lines,
            source,
            position,
        }))
    }

    /// The lines that name the columns, if there are any.
    pub fn header(&self) -> &str {
        &self.header
    }

    /// Where to go on after the rows that have been given.
    pub fn position(&self) -> Position {
        self.position
    }

    /// How far the file has been read.
    pub fn read_to(&self) -> u64 {
        self.read_to
    }

    /// The next rows, each with its text, or `None` if there is nothing more to read for now. The first piece with a
    /// row ends with that row. If the file has `ended`, nothing waits, and a last line with no line end is uncertain.
    pub fn read(&mut self, ended: bool, now: Timestamp) -> Result<Option<Vec<(Row, String)>>, FileError> {
        let mut rows = self.release(false);
        if rows.is_empty() {
            if let Some(failure) = self.failure.take() {
                return Err(failure);
            }
            let bytes = if self.position.line_given == 0 && self.texts.is_empty() { 0 } else { PIECE_BYTES };
            let mut end = self.file.end(self.read_to, bytes).map_err(|cause| self.lines.fault(cause))?;
            let is_last = ended && end == self.read_to;
            if is_last {
                end = self.file.length().map_err(|cause| self.lines.fault(cause))?.max(end);
            }
            if end == self.read_to && !(is_last && self.position.offset < end) {
                return Ok(None);
            }
            // The rows before a fault are sound.
            self.failure = self.take(end, is_last, now).err();
            rows = self.release(is_last);
        }
        if self.texts.is_empty() && self.lines.lines_put_back() == 0 && self.failure.is_none() {
            (self.position.lines_before, self.position.after_carriage_return) = self.lines.place();
            self.position.offset = self.read_to;
        }
        Ok(Some(rows))
    }

    fn take(&mut self, end: u64, is_last: bool, now: Timestamp) -> Result<(), FileError> {
        self.lines.feed(self.file.text(std::mem::replace(&mut self.read_to, end)..end));
        self.lines.may_grow = !is_last;
        while self.lines.place().0 < self.header_end && self.lines.read(&mut Line::default())? {}
        self.source.set_now(now);
        // JSON shows by itself whether it is whole.
        let is_table = is_last && self.source.summary().format != Format::JsonLines;
        while let Some(mut draft) = self.source.next(&mut self.lines)? {
            let line = self.source.line();
            if is_table && line.unterminated {
                draft.row.reading = draft.row.reading.and_then(|reading| doubted(&reading));
            }
            self.texts.push_back((line.text.clone(), draft.row.reading.as_ref().ok().map(Reading::collected_at)));
            self.waiting.hold(draft);
        }
        Ok(())
    }

    fn release(&mut self, ended: bool) -> Vec<(Row, String)> {
        let mut rows = vec![];
        while rows.len() < PIECE_ROWS_MAX
            && let Some(row) = self.waiting.release(ended || self.has_waited_enough())
            && let Some((text, _)) = self.texts.pop_front()
        {
            if row.line > self.position.line_given {
                self.position.line_given = row.line;
                rows.push((row, text));
            }
        }
        rows
    }

    fn has_waited_enough(&self) -> bool {
        let (oldest, newest) = (self.texts.front().and_then(|row| row.1), self.texts.back().and_then(|row| row.1));
        self.texts.len() > WAITING_ROWS_MAX
            || oldest.zip(newest).is_some_and(|(oldest, newest)| newest.since(oldest) > REPEAT_WAIT)
    }
}

/// Whether the line is an object, or has a time and something beside it, as no names or units have.
fn may_be_row(line: &Line, clock: &Clock) -> bool {
    let cells: Vec<_> = line.text.split(['\t', ';', '|', ',']).map(|cell| cell.trim_matches([' ', '"'])).collect();
    let has_time = cells.iter().any(|cell| clock.likeness(cell) != Likeness::Nothing);
    // Year, month, day and hour may each have a column.
    let has_numbers = cells.iter().filter(|cell| is_number(cell)).count() > 3;
    json_objects::is_json(std::slice::from_ref(line))
        || (cells.len() > 1 && cells[0] != "TOA5" && (has_time || has_numbers))
}

fn doubted(reading: &Reading) -> Result<Reading, Refusal> {
    let doubt = |field: &Field| match field.quality {
        Quality::Good => Field { quality: Quality::Uncertain, ..field.clone() },
        Quality::Uncertain | Quality::Bad => field.clone(),
    };
    let (fields, message_id) = (reading.fields().iter().map(doubt).collect(), reading.message_id().map(Into::into));
    Reading::new(reading.device().clone(), reading.collected_at(), fields, message_id, reading.received_at)
}
