//! Parquet, a row group of bounded size at a time.

use std::{
    io::{self, Write},
    sync::Arc,
};

use gapless_model::Value;
use parquet::{
    basic::{Compression, Encoding, LogicalType, Repetition, TimeUnit, Type as Physical},
    data_type::{BoolType, ByteArray, ByteArrayType, DoubleType, Int64Type},
    errors::ParquetError,
    file::{properties::WriterProperties, writer::SerializedFileWriter},
    schema::types::Type as Schema,
};

use crate::sheet::{Cell, Column, Sheet, Type, came_late};

/// A row group is written when its cells take about this much memory.
const GROUP_BYTES: usize = 32 << 20;
const CELL_BYTES: usize = 16;

enum Values {
    Whole(Vec<i64>),
    Double(Vec<f64>),
    Boolean(Vec<bool>),
    Text(Vec<ByteArray>),
}

struct Gathered {
    of: Type,
    values: Values,
    /// 1 for each row that has a value.
    levels: Vec<i16>,
}

pub(crate) struct ParquetSheet<W: Write + Send> {
    writer: SerializedFileWriter<W>,
    columns: Vec<Gathered>,
    bytes: usize,
}

impl<W: Write + Send> ParquetSheet<W> {
    pub(crate) fn new(columns: &[Column], out: W) -> io::Result<Self> {
        let fields = columns.iter().map(|column| field(column).map(Arc::new)).collect::<Result<_, _>>()?;
        let schema = Schema::group_type_builder("readings").with_fields(fields).build()?;
        let mut properties =
            WriterProperties::builder().set_compression(Compression::SNAPPY).set_dictionary_enabled(false);
        for Column { name, of } in columns {
            properties = match of {
                Type::Time | Type::Signed => {
                    properties.set_column_encoding(name.as_str().into(), Encoding::DELTA_BINARY_PACKED)
                }
                Type::Text => properties.set_column_dictionary_enabled(name.as_str().into(), true),
                Type::Double | Type::Unsigned | Type::Boolean => properties,
            };
        }
        let writer = SerializedFileWriter::new(out, schema.into(), properties.build().into())?;
        Ok(Self { writer, columns: columns.iter().map(|column| Gathered::new(column.of)).collect(), bytes: 0 })
    }

    fn write_group(&mut self) -> Result<(), ParquetError> {
        let mut group = self.writer.next_row_group()?;
        for column in &mut self.columns {
            let Gathered { values, levels, .. } = std::mem::replace(column, Gathered::new(column.of));
            let (mut writer, levels) = (group.next_column()?.expect("the schema has each column"), Some(&levels[..]));
            match &values {
                Values::Whole(values) => writer.typed::<Int64Type>().write_batch(values, levels, None),
                Values::Double(values) => writer.typed::<DoubleType>().write_batch(values, levels, None),
                Values::Boolean(values) => writer.typed::<BoolType>().write_batch(values, levels, None),
                Values::Text(values) => writer.typed::<ByteArrayType>().write_batch(values, levels, None),
            }?;
            writer.close()?;
        }
        self.bytes = 0;
        group.close().map(drop)
    }
}

impl<W: Write + Send> Sheet for ParquetSheet<W> {
    fn row(&mut self, cells: &[Cell<'_>]) -> io::Result<()> {
        for (column, cell) in self.columns.iter_mut().zip(cells) {
            column.add(*cell).ok_or_else(came_late)?;
            self.bytes +=
                CELL_BYTES + if let Cell::Text(text) = cell { text.len() + size_of::<ByteArray>() } else { 0 };
        }
        if self.bytes >= GROUP_BYTES {
            self.write_group()?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        if self.bytes > 0 {
            self.write_group()?;
        }
        self.writer.into_inner()?.flush()
    }
}

impl Gathered {
    fn new(of: Type) -> Self {
        let values = match of {
            Type::Time | Type::Signed | Type::Unsigned => Values::Whole(vec![]),
            Type::Double => Values::Double(vec![]),
            Type::Boolean => Values::Boolean(vec![]),
            Type::Text => Values::Text(vec![]),
        };
        Self { of, values, levels: vec![] }
    }

    /// `None` if the column cannot hold the cell exactly.
    fn add(&mut self, cell: Cell<'_>) -> Option<()> {
        self.levels.push(i16::from(!matches!(cell, Cell::Empty)));
        let whole = |integer: i128| match self.of {
            Type::Unsigned => u64::try_from(integer).ok().map(u64::cast_signed),
            _ => i64::try_from(integer).ok(),
        };
        match (&mut self.values, cell) {
            (_, Cell::Empty) => {}
            (Values::Whole(values), Cell::Time(time)) => values.push(time.0),
            (Values::Whole(values), Cell::Integer(integer)) => values.push(whole(integer)?),
            (Values::Whole(values), Cell::Number(number)) if number.fract() == 0.0 => {
                values.push(whole(number as i128)?)
            }
            (Values::Double(values), Cell::Number(number)) => values.push(number),
            (Values::Boolean(values), Cell::Boolean(boolean)) => values.push(boolean),
            (Values::Text(values), Cell::Text(text)) => {
                // A device's name comes on every row, and its copies share their bytes.
                values.push(
                    values.last().filter(|last| last.data() == text.as_bytes()).cloned().unwrap_or_else(|| text.into()),
                );
            }
            (Values::Text(values), Cell::Number(number)) => {
                values.push(Value::Number(number).to_string().as_str().into())
            }
            (Values::Text(values), Cell::Integer(integer)) => values.push(integer.to_string().as_str().into()),
            (Values::Text(values), Cell::Boolean(boolean)) => values.push(boolean.to_string().as_str().into()),
            _ => return None,
        }
        Some(())
    }
}

fn field(Column { name, of }: &Column) -> Result<Schema, ParquetError> {
    let (physical, logical) = match of {
        Type::Time => (Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::NANOS))),
        Type::Signed => (Physical::INT64, None),
        Type::Unsigned => (Physical::INT64, Some(LogicalType::integer(64, false))),
        Type::Double => (Physical::DOUBLE, None),
        Type::Boolean => (Physical::BOOLEAN, None),
        Type::Text => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
    };
    Schema::primitive_type_builder(name, physical)
        .with_repetition(Repetition::OPTIONAL)
        .with_logical_type(logical)
        .build()
}
