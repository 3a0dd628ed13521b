//! CSV that is safe to open in a spreadsheet, and whose numbers read back exactly.

use std::{
    borrow::Cow,
    fmt::Write as _,
    io::{self, Write},
};

use gapless_model::Value;

use crate::sheet::{Cell, Column, Sheet};

const BUFFER_BYTES: usize = 256 << 10;

pub(crate) struct CsvSheet<W: Write> {
    writer: csv::Writer<W>,
    scratch: String,
}

impl<W: Write> CsvSheet<W> {
    pub(crate) fn new(columns: &[Column], out: W) -> io::Result<Self> {
        let mut writer = csv::WriterBuilder::new().buffer_capacity(BUFFER_BYTES).from_writer(out);
        writer.write_record(columns.iter().map(|column| text(&column.name).into_owned())).map_err(failure)?;
        Ok(Self { writer, scratch: String::new() })
    }

    fn shown(&mut self, value: impl std::fmt::Display) -> csv::Result<()> {
        self.scratch.clear();
        write!(self.scratch, "{value}").ok();
        self.writer.write_field(&self.scratch)
    }
}

impl<W: Write + Send> Sheet for CsvSheet<W> {
    fn row(&mut self, cells: &[Cell<'_>]) -> io::Result<()> {
        let mut write = |cell: &Cell<'_>| match *cell {
            Cell::Empty => self.writer.write_field(""),
            Cell::Time(time) => self.shown(time),
            Cell::Number(number) if (1e-5..1e15).contains(&number.abs()) => {
                let mut buffer = zmij::Buffer::new();
                let digits = buffer.format_finite(number).as_bytes();
                self.writer.write_field(digits.strip_suffix(b".0").unwrap_or(digits))
            }
            Cell::Number(number) => self.shown(Value::Number(number)),
            Cell::Integer(integer) => self.shown(integer),
            Cell::Boolean(boolean) => self.shown(boolean),
            Cell::Text(words) => self.writer.write_field(text(words).as_bytes()),
        };
        cells.iter().try_for_each(&mut write).and_then(|()| self.writer.write_record(None::<&[u8]>)).map_err(failure)
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.writer.flush()
    }
}

/// Keeps the kind, by which a closed pipe is known.
fn failure(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

/// Puts an apostrophe wherever a spreadsheet would start a formula: at the start of the cell, or after a mark that a
/// spreadsheet in another locale takes for the start of one.
fn text(text: &str) -> Cow<'_, str> {
    const BREAKS: [char; 4] = [';', '\t', '\r', '\n'];
    let is_formula = |part: &str| part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']);
    if !text.split(BREAKS).any(is_formula) {
        return text.into();
    }
    let lead = if text.starts_with(BREAKS) { "'" } else { "" };
    [lead]
        .into_iter()
        .chain(text.split_inclusive(BREAKS).flat_map(|part| [if is_formula(part) { "'" } else { "" }, part]))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::text;

    #[test]
    fn no_part_of_a_text_can_start_a_formula() {
        let cases =
            [("=1+1", "'=1+1"), (" @SUM(A1)", "' @SUM(A1)"), ("a;=2", "a;'=2"), ("\t=2", "'\t'=2"), ("a-b=c", "a-b=c")];
        assert_eq!(cases.map(|(raw, _)| text(raw)), cases.map(|(_, safe)| safe));
    }
}
