//! A table that is written a cell at a time, whatever its file's format.

use std::io;

use gapless_audit::Kinds;
use gapless_decode::ValueType;
use gapless_model::{Timestamp, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Time,
    Double,
    Signed,
    Unsigned,
    Boolean,
    Text,
}

impl Type {
    /// The narrowest type that holds every one of a name's values exactly.
    pub(crate) fn of(kinds: Kinds, registered: Option<ValueType>) -> Self {
        let has = |kind| kinds.has(&[kind]);
        let is_number = kinds.has(&[Kinds::WHOLE, Kinds::FRACTION, Kinds::LARGE]);
        match () {
            () if has(Kinds::TEXT) || (has(Kinds::BOOLEAN) && is_number) => Self::Text,
            () if has(Kinds::BOOLEAN) => Self::Boolean,
            () if (has(Kinds::LARGE) && has(Kinds::FRACTION)) || (has(Kinds::UNSIGNED) && has(Kinds::NEGATIVE)) => {
                Self::Text
            }
            () if has(Kinds::UNSIGNED) => Self::Unsigned,
            () if has(Kinds::LARGE) || (registered == Some(ValueType::Integer) && !has(Kinds::FRACTION)) => {
                Self::Signed
            }
            () => Self::Double,
        }
    }
}

pub(crate) struct Column {
    pub(crate) name: String,
    pub(crate) of: Type,
}

/// Gives each column a name that no earlier one has, in any letter case, since a value may be called `device`.
pub(crate) fn columns(wanted: impl IntoIterator<Item = (String, Type)>) -> Vec<Column> {
    let mut taken = std::collections::BTreeSet::new();
    let column = |(mut name, of): (String, Type)| {
        while !taken.insert(name.to_lowercase()) {
            name.push('_');
        }
        Column { name, of }
    };
    wanted.into_iter().map(column).collect()
}

#[derive(Clone, Copy)]
pub(crate) enum Cell<'a> {
    Empty,
    Time(Timestamp),
    Number(f64),
    Integer(i128),
    Boolean(bool),
    Text(&'a str),
}

impl<'a> From<&'a Value> for Cell<'a> {
    fn from(value: &'a Value) -> Self {
        match value {
            Value::Number(number) => Self::Number(*number),
            Value::Integer(integer) => Self::Integer(*integer),
            Value::Boolean(boolean) => Self::Boolean(*boolean),
            Value::Text(text) => Self::Text(text),
        }
    }
}

impl From<u64> for Cell<'_> {
    fn from(count: u64) -> Self {
        Self::Integer(count.into())
    }
}

impl From<Option<f64>> for Cell<'_> {
    fn from(number: Option<f64>) -> Self {
        number.map_or(Self::Empty, Self::Number)
    }
}

/// The columns were chosen before this came.
pub(crate) fn came_late() -> io::Error {
    io::Error::other("late data with a new name, type or quality arrived during the export; run it again")
}

pub(crate) trait Sheet: Send {
    /// One cell for each column.
    fn row(&mut self, cells: &[Cell<'_>]) -> io::Result<()>;

    fn finish(self: Box<Self>) -> io::Result<()>;
}
