//! A reading as a CQL row, and back.
//! A statement names only the columns that its row fills: a null would write a tombstone, and an unset value still
//! costs the server time.

use std::time::Duration;

use gapless_model::{DeviceId, Field, Reading, Refusal, TimeSource, Timestamp, Value};
use itertools::Itertools;
use scylla::{
    deserialize::value::{DeserializeValue, MapIterator},
    errors::SerializationError,
    serialize::{
        row::{RowSerializationContext, SerializeRow},
        writers::{CellOverflowError, RowWriter},
    },
    value::{CqlTimestamp, CqlVarintBorrowed},
};

use super::batching::Insert;
use crate::{Result, StoreError, quarantine::origin_from};

/// What Cassandra counts for a row beside its content.
pub(super) const ROW_OVERHEAD_BYTES: usize = 160;
const MILLISECOND: Duration = Duration::from_millis(1);

/// One bit of a shape for each, in this order.
const OPTIONAL_COLUMNS: [&str; 9] = [
    "numbers",
    "integers",
    "booleans",
    "texts",
    "quality",
    "time_source",
    "possible_repeat",
    "message_id",
    "gateway, epoch, sequence_no",
];
const EXPIRES: u16 = 1 << OPTIONAL_COLUMNS.len();

/// The two clustering columns of an instant.
pub(super) fn split_time(time: Timestamp) -> (CqlTimestamp, i32) {
    (CqlTimestamp(time.millis()), time.since(time.floor(MILLISECOND)).subsec_nanos() as i32)
}

pub(super) fn join_time(millis: CqlTimestamp, nanos: i32) -> Timestamp {
    Timestamp(Timestamp::from_millis(millis.0).0.saturating_add(nanos.into()))
}

pub(super) struct ReadingRow<'a> {
    pub(super) reading: &'a Reading,
    pub(super) bucket: Timestamp,
    ttl: i32,
    shape: u16,
}

impl<'a> ReadingRow<'a> {
    /// A `ttl` of zero means for ever.
    pub(super) fn new(reading: &'a Reading, bucket: Timestamp, ttl: i32) -> Self {
        let filled = [
            reading.numbers().next().is_some(),
            reading.integers().next().is_some(),
            reading.booleans().next().is_some(),
            reading.texts().next().is_some(),
            reading.doubts().next().is_some(),
            reading.time_source != TimeSource::Source,
            reading.possible_repeat,
            reading.message_id().is_some(),
            reading.origin.is_some(),
            ttl != 0,
        ];
        Self { reading, bucket, ttl, shape: (0..).zip(filled).map(|(bit, filled)| u16::from(filled) << bit).sum() }
    }

    fn bind(&self, writer: &mut RowWriter<'_>) -> Result<(), CellOverflowError> {
        let (reading, (millis, nanos)) = (self.reading, split_time(self.reading.collected_at()));
        cell(writer, reading.device().as_str())?;
        cell(writer, self.bucket.millis().to_be_bytes())?;
        cell(writer, millis.0.to_be_bytes())?;
        cell(writer, nanos.to_be_bytes())?;
        cell(writer, reading.id().0)?;
        cell(writer, reading.received_at.0.to_be_bytes())?;
        map(writer, reading.numbers(), f64::to_be_bytes)?;
        map(writer, reading.integers(), varint)?;
        map(writer, reading.booleans(), |boolean| [u8::from(boolean)])?;
        map(writer, reading.texts(), |text| text)?;
        map(writer, reading.doubts(), |quality| quality.as_str())?;
        if reading.time_source != TimeSource::Source {
            cell(writer, reading.time_source.as_str())?;
        }
        if reading.possible_repeat {
            cell(writer, [1])?;
        }
        if let Some(message_id) = reading.message_id() {
            cell(writer, message_id)?;
        }
        if let Some(origin) = &reading.origin {
            cell(writer, origin.gateway.as_str())?;
            cell(writer, origin.epoch.to_be_bytes())?;
            cell(writer, origin.sequence_no.to_be_bytes())?;
        }
        if self.ttl != 0 {
            cell(writer, self.ttl.to_be_bytes())?;
        }
        Ok(())
    }
}

impl SerializeRow for ReadingRow<'_> {
    fn serialize(&self, _: &RowSerializationContext<'_>, writer: &mut RowWriter<'_>) -> Result<(), SerializationError> {
        self.bind(writer).map_err(SerializationError::new)
    }

    fn is_empty(&self) -> bool {
        false
    }
}

impl Insert for ReadingRow<'_> {
    const TABLE: &'static str = "readings";

    fn partition(&self) -> (&str, i64) {
        (self.reading.device().as_str(), self.bucket.0)
    }

    fn bytes(&self) -> usize {
        self.reading.bytes() + 4 * self.reading.fields().len() + ROW_OVERHEAD_BYTES
    }

    fn shape(&self) -> u16 {
        self.shape
    }

    fn statement(&self) -> String {
        let filled = (0..).zip(OPTIONAL_COLUMNS).filter(|(bit, _)| self.shape >> bit & 1 == 1).map(|(_, name)| name);
        let columns =
            ["device, bucket, collected_at, nanos, event_id, received_ns"].into_iter().chain(filled).join(", ");
        let markers = columns.split(',').map(|_| "?").join(", ");
        let ttl = if self.shape & EXPIRES == 0 { "" } else { " USING TTL ?" };
        format!("INSERT INTO $.readings ({columns}) VALUES ({markers}){ttl}")
    }
}

fn cell(writer: &mut RowWriter<'_>, bytes: impl AsRef<[u8]>) -> Result<(), CellOverflowError> {
    writer.make_cell_writer().set_value(bytes.as_ref()).map(drop)
}

/// Writes nothing for an empty map. The driver's own map types would need a tree or a table built for every row.
fn map<'a, V, B: AsRef<[u8]>>(
    writer: &mut RowWriter<'_>,
    entries: impl Iterator<Item = (&'a str, V)> + Clone,
    bytes: impl Fn(V) -> B,
) -> Result<(), CellOverflowError> {
    let count = entries.clone().count() as i32;
    if count == 0 {
        return Ok(());
    }
    let mut map = writer.make_cell_writer().into_value_builder();
    map.append_bytes(&count.to_be_bytes());
    for (name, value) in entries {
        map.make_sub_writer().set_value(name.as_bytes())?;
        map.make_sub_writer().set_value(bytes(value).as_ref())?;
    }
    map.finish().map(drop)
}

/// Two's complement in the fewest bytes.
fn varint(integer: i128) -> Vec<u8> {
    let sign_bits = if integer < 0 { integer.leading_ones() } else { integer.leading_zeros() };
    integer.to_be_bytes()[(sign_bits as usize - 1) / 8..].to_vec()
}

fn from_varint(varint: CqlVarintBorrowed<'_>) -> Value {
    let bytes = varint.as_signed_bytes_be_slice();
    let sign = if bytes.first().is_some_and(|byte| *byte >= 0x80) { -1 } else { 0 };
    Value::Integer(bytes.iter().fold(sign, |sum: i128, byte| sum << 8 | i128::from(*byte)))
}

pub(super) const SELECT_READINGS: &str = "SELECT collected_at, nanos, received_ns, numbers, integers, booleans, texts, \
    quality, time_source, possible_repeat, message_id, gateway, epoch, sequence_no FROM $.readings \
    WHERE device = ? AND bucket = ? AND (collected_at, nanos) >= (?, ?) AND (collected_at, nanos) < (?, ?)";

type Map<'a, V> = Option<MapIterator<'a, 'a, &'a str, V>>;

/// A row of [`SELECT_READINGS`].
pub(super) type Selected<'a> = (
    CqlTimestamp,
    i32,
    i64,
    Map<'a, f64>,
    Map<'a, CqlVarintBorrowed<'a>>,
    Map<'a, bool>,
    Map<'a, &'a str>,
    Map<'a, &'a str>,
    Option<&'a str>,
    Option<bool>,
    Option<&'a str>,
    Option<&'a str>,
    Option<i64>,
    Option<i64>,
);

pub(super) fn reading(device: &DeviceId, row: Selected<'_>) -> Result<Reading> {
    let (
        millis,
        nanos,
        received,
        numbers,
        integers,
        booleans,
        texts,
        quality,
        source,
        repeat,
        id,
        gateway,
        epoch,
        number,
    ) = row;
    let mut fields = vec![];
    extend(&mut fields, numbers, Value::Number)?;
    extend(&mut fields, integers, from_varint)?;
    extend(&mut fields, booleans, Value::Boolean)?;
    extend(&mut fields, texts, |text| Value::Text(text.into()))?;
    let words: Vec<_> = quality.into_iter().flatten().try_collect().map_err(StoreError::damaged)?;
    let doubts = words.into_iter().map(|(name, word)| Ok((name.into(), word.parse()?)));
    Field::apply_quality(&mut fields, doubts.collect::<Result<Vec<_>, Refusal>>()?);

    let collected_at = join_time(millis, nanos);
    let mut reading = Reading::new(device.clone(), collected_at, fields, id.map(Into::into), Timestamp(received))?;
    reading.time_source = source.map_or(Ok(TimeSource::Source), str::parse)?;
    reading.possible_repeat = repeat.unwrap_or(false);
    reading.origin = origin_from((gateway, epoch, number))?;
    Ok(reading)
}

fn extend<'a, V: DeserializeValue<'a, 'a>>(
    fields: &mut Vec<Field>,
    map: Map<'a, V>,
    value: fn(V) -> Value,
) -> Result<()> {
    for entry in map.into_iter().flatten() {
        let (name, stored) = entry.map_err(StoreError::damaged)?;
        fields.push(Field::good(name, value(stored)));
    }
    Ok(())
}
