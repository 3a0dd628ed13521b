//! Cells to values.
//! - A number is read with its column's decimal mark, or else the file's. One that contradicts it is refused.
//! - Text in a column of numbers is kept as it is written, and marked bad.

use compact_str::CompactString;
use gapless_model::{Field, Quality, Reason, Refusal, Value};

use super::{
    cells::Record,
    error::{Fault, quoted},
    numbers::{Evidence, Mark, is_number, majority},
    sample::Sample,
    vocabulary,
};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Numbers,
    /// Here `None` and `007` are text like the rest.
    Text,
    Mixed,
}

pub(super) struct Column {
    pub index: usize,
    pub name: CompactString,
    kind: Kind,
    mark: Option<Mark>,
    /// What is typed beside its numbers, as in `12.5 kW`.
    unit: Option<String>,
}

impl Column {
    /// `is_mixed` is for a long layout's one column of values, which are of every kind.
    pub(super) fn new(sample: &Sample, index: usize, name: &str, is_mixed: bool) -> Self {
        let is_blank = |cell: &str| vocabulary::means_no_value(cell) || vocabulary::is_spreadsheet_error(cell);
        let cells: Vec<&str> = sample.filled(index).filter(|cell| !is_blank(cell)).collect();
        let unit = cells.iter().find_map(|cell| unit_of(cell)).map(String::from);
        let unit = unit.filter(|unit| cells.iter().all(|cell| unit_of(cell).is_none_or(|other| other == unit)));
        let mut column = Self { index, name: name.into(), kind: Kind::Mixed, mark: None, unit };
        let evidence: Vec<_> = cells.iter().map(|cell| Evidence::of(column.without_unit(cell))).collect();
        let texts = evidence.iter().filter(|&&evidence| evidence == Evidence::NoNumber).count();
        if texts * 2 > cells.len() && !is_mixed {
            (column.kind, column.unit) = (Kind::Text, None);
        } else {
            column.kind = if texts * 2 < cells.len() && !is_mixed { Kind::Numbers } else { Kind::Mixed };
            column.mark = majority(evidence.into_iter());
        }
        column
    }

    fn without_unit<'a>(&self, cell: &'a str) -> &'a str {
        self.unit.as_ref().and_then(|unit| cell.strip_suffix(unit.as_str())).map_or(cell, str::trim_end)
    }
}

/// A letter straight after a number, as in `2A`, is likelier a label than a unit.
fn unit_of(cell: &str) -> Option<&str> {
    let (number, unit) = cell.split_at(cell.find(|c: char| c.is_alphabetic() || "%°℃℉".contains(c))?);
    let stands_apart = number.ends_with(char::is_whitespace) || !unit.starts_with(char::is_alphabetic);
    (stands_apart && vocabulary::is_unit(unit) && is_number(number.trim_end())).then_some(unit)
}

/// How one file writes its values.
pub(super) struct Spelling {
    pub mark: Option<Mark>,
    /// Semicolons come from locales where `1.234` may be a thousand and more. Elsewhere a lone point is a decimal one.
    doubts_points: bool,
    nan_is_no_value: bool,
}

impl Spelling {
    pub(super) fn new(given: Option<Mark>, columns: &mut [Column], separator: u8, nan_is_no_value: bool) -> Self {
        if given.is_some() {
            columns.iter_mut().for_each(|column| column.mark = None);
        }
        let found = majority(columns.iter().filter_map(|column| column.mark.map(Evidence::Only)));
        Self { mark: given.or(found), doubts_points: separator == b';', nan_is_no_value }
    }

    /// Whether the file should be searched for a number that shows its mark.
    pub(super) fn is_open(&self, columns: &[Column], sample: &Sample) -> bool {
        let is_ambiguous = |row| evidence(columns, row).any(|evidence| evidence == Evidence::Either);
        self.mark.is_none() && (self.doubts_points || sample.rows.iter().any(is_ambiguous))
    }

    pub(super) fn observe(&mut self, columns: &[Column], record: &Record) {
        self.mark = self.mark.or_else(|| majority(evidence(columns, record)));
    }

    /// Adds the cell's field, unless it holds no value.
    #[inline]
    pub(super) fn read(&mut self, column: &Column, cell: &str, fields: &mut Vec<Field>) -> Result<(), Fault> {
        if cell.is_empty() || (self.nan_is_no_value && cell.eq_ignore_ascii_case("nan")) {
            return Ok(());
        }
        if column.kind != Kind::Text
            && let Some(number) = column.mark.or(self.mark).and_then(|mark| mark.parse_short(cell))
        {
            fields.push(Field::good(column.name.clone(), Value::Number(number)));
            return Ok(());
        }
        self.read_unusual(column, cell, fields)
    }

    #[inline(never)]
    fn read_unusual(&mut self, column: &Column, cell: &str, fields: &mut Vec<Field>) -> Result<(), Fault> {
        let (value, quality) = match self.number(column, column.without_unit(cell))? {
            Some(number) => (Some(number), Quality::Good),
            None => word(column, cell)?,
        };
        if value.is_some() || quality != Quality::Good {
            fields.push(Field { name: column.name.clone(), value, quality });
        }
        Ok(())
    }

    fn number(&mut self, column: &Column, cell: &str) -> Result<Option<Value>, Fault> {
        if column.kind == Kind::Text {
            let number = Value::parse_number(cell).and_then(Result::ok);
            return Ok(number.filter(|number| number.to_string() == cell));
        }
        let mark = match column.mark.or(self.mark) {
            Some(mark) => mark,
            None => self.learn_mark(column, cell)?,
        };
        Ok(mark.parse(cell).transpose()?)
    }

    fn learn_mark(&mut self, column: &Column, cell: &str) -> Result<Mark, Fault> {
        if !cell.contains(['.', ',']) {
            return Ok(Mark::Point);
        }
        match Evidence::of(cell) {
            Evidence::NoNumber | Evidence::Unmarked => Ok(Mark::Point),
            Evidence::Only(mark) => Ok(*self.mark.insert(mark)),
            Evidence::Either if !self.doubts_points && cell.contains('.') => Ok(*self.mark.insert(Mark::Point)),
            Evidence::Either => Err(Fault::Unsettled(format!(
                "{} in column {:?} has either a decimal mark or a thousands mark; \
                 name the decimal mark with --decimal point or --decimal comma",
                quoted(cell),
                column.name
            ))),
        }
    }
}

fn evidence<'a>(columns: &'a [Column], record: &'a Record) -> impl Iterator<Item = Evidence> + 'a {
    let cells = columns.iter().filter(|c| c.kind != Kind::Text).map(|c| c.without_unit(record.cell(c.index)));
    cells.filter(|cell| cell.contains(['.', ','])).map(Evidence::of)
}

fn word(column: &Column, cell: &str) -> Result<(Option<Value>, Quality), Refusal> {
    let text = Some(Value::Text(cell.into()));
    Ok(match (column.kind, vocabulary::boolean(cell)) {
        (_, Some(boolean)) => (Some(Value::Boolean(boolean)), Quality::Good),
        _ if vocabulary::is_spreadsheet_error(cell) => (None, Quality::Bad),
        (Kind::Text, _) if cell != "#N/A" => (text, Quality::Good),
        _ if vocabulary::means_no_value(cell) => (None, Quality::Good),
        _ if is_number(column.without_unit(cell)) => {
            let (cell, name) = (quoted(cell), &column.name);
            let cause = format!("{cell} in column {name:?} has another decimal mark than the rest; see --decimal");
            return Err(Refusal::new(Reason::WRONG_TYPE, cause));
        }
        (Kind::Numbers, _) => (text, Quality::Bad),
        _ => (text, Quality::Good),
    })
}
