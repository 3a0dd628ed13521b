//! The head of a file as a table, from which the columns' roles are found.

use super::{
    cells::Record,
    error::{FileError, quoted},
};

/// The columns' names as written, and the first rows of data.
pub(super) struct Sample {
    /// The header's line, or else the first row's.
    pub line: u64,
    pub names: Vec<String>,
    pub rows: Vec<Record>,
}

impl Sample {
    pub(super) fn columns(&self) -> std::ops::Range<usize> {
        0..self.names.len()
    }

    /// A column's cells that are not empty.
    pub(super) fn filled(&self, column: usize) -> impl Iterator<Item = &str> {
        self.rows.iter().map(move |row| row.cell(column)).filter(|cell| !cell.is_empty())
    }

    /// Whether more than half of a column's cells that are not empty pass a test.
    pub(super) fn mostly(&self, column: usize, test: impl Fn(&str) -> bool) -> bool {
        self.filled(column).map(|cell| if test(cell) { 1 } else { -1 }).sum::<i64>() > 0
    }

    /// A column's name, or one made from its number.
    pub(super) fn name(&self, column: usize) -> String {
        match self.names[column].as_str() {
            "" => format!("column_{}", column + 1),
            name => name.into(),
        }
    }

    /// The column that an option names, exactly, in another letter case, or by its number.
    pub(super) fn find(&self, flag: &'static str, wanted: &str) -> Result<usize, FileError> {
        (self.names.iter().position(|name| name == wanted))
            .or_else(|| self.columns().find(|&column| same_name(&self.name(column), wanted)))
            .or_else(|| wanted.parse::<usize>().ok()?.checked_sub(1).filter(|column| self.columns().contains(column)))
            .ok_or_else(|| {
                FileError::wrong_option(
                    flag,
                    wanted,
                    format!("is not among the columns: {}", self.list(self.columns())),
                )
            })
    }

    /// Some columns' names, for a message.
    pub(super) fn list(&self, columns: impl IntoIterator<Item = usize>) -> String {
        columns.into_iter().take(50).map(|column| quoted(&self.name(column))).collect::<Vec<_>>().join(", ")
    }
}

pub(super) fn same_name(a: &str, b: &str) -> bool {
    a.trim().to_lowercase() == b.trim().to_lowercase()
}
