//! `reading.avsc`. Records go as tuples in the schema's order, which spares a look-up of each field's name.

use std::{fmt, marker::PhantomData};

use compact_str::{CompactString, ToCompactString};
use gapless_model::{Field, Reading, Refusal, TimeSource, Timestamp, Value};
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{MapAccess, Visitor},
    ser::SerializeMap,
};
use serde_bytes::{ByteBuf, Bytes};

use crate::{Kind, Parsed, Record, origin_from, origin_parts};

/// Appends the reading's datum.
pub fn write_reading(reading: &Reading, out: &mut Vec<u8>) {
    let id = reading.id();
    let record = (
        reading.device().as_str(),
        reading.collected_at().0,
        reading.received_at.0,
        Map(reading.numbers()),
        Map(reading.integers().map(|(name, integer)| (name, integer.to_compact_string()))),
        Map(reading.booleans()),
        Map(reading.texts()),
        Map(reading.doubts().map(|(name, quality)| (name, quality.as_str()))),
        Some(reading.time_source).filter(|source| *source != TimeSource::Source).map(TimeSource::as_str),
        reading.possible_repeat,
        reading.message_id(),
        reading.origin.as_ref().map(origin_parts).map(|(gateway, epoch, n)| (gateway, epoch, n, reading.always_write)),
        Bytes::new(&id.0),
    );
    Kind::Reading.codec().writer.write_ser(out, &record).expect("a reading fits its schema");
}

type Layout = (
    CompactString,
    i64,
    i64,
    Entries<f64>,
    Entries<CompactString>,
    Entries<bool>,
    Entries<CompactString>,
    Entries<CompactString>,
    Option<CompactString>,
    bool,
    Option<CompactString>,
    Option<(CompactString, i64, i64, bool)>,
    ByteBuf,
);

pub(crate) fn parse(datum: &mut &[u8], logged_at: Timestamp) -> Result<Parsed, apache_avro::Error> {
    let mut layout: Layout = Kind::Reading.codec().reader.read_deser(datum)?;
    let claimed_id = std::mem::take(&mut layout.12).into_vec();
    Ok(Parsed { record: build(layout, logged_at).map(Record::Reading), claimed_id })
}

fn build(layout: Layout, logged_at: Timestamp) -> Result<Reading, Refusal> {
    let (device, collected_at, received_at, numbers, integers, booleans, texts, quality, source, repeat, id, origin, _) =
        layout;
    let mut fields = Vec::with_capacity(numbers.0.len() + integers.0.len() + booleans.0.len() + texts.0.len());
    fields.extend(numbers.0.into_iter().map(|(name, number)| Field::good(name, Value::Number(number))));
    for (name, digits) in integers.0 {
        let integer =
            digits.parse().map_err(|_| Refusal::malformed(format!("{name} is not an integer: {digits:?}")))?;
        fields.push(Field::good(name, Value::Integer(integer)));
    }
    fields.extend(booleans.0.into_iter().map(|(name, boolean)| Field::good(name, Value::Boolean(boolean))));
    fields.extend(texts.0.into_iter().map(|(name, text)| Field::good(name, Value::Text(text))));
    let doubts: Result<Vec<_>, Refusal> = quality.0.into_iter().map(|(name, word)| Ok((name, word.parse()?))).collect();
    Field::apply_quality(&mut fields, doubts?);

    let received_at = if received_at == 0 { logged_at } else { Timestamp(received_at) };
    let collected_at = Timestamp(collected_at).plausible_at(received_at.max(logged_at))?;
    let mut reading = Reading::new(device.parse()?, collected_at, fields, id, received_at)?;
    reading.time_source = source.map_or(Ok(TimeSource::Source), |word| word.parse())?;
    reading.possible_repeat = repeat;
    if let Some((gateway, epoch, sequence_no, always_write)) = origin {
        (reading.origin, reading.always_write) = (Some(origin_from((gateway, epoch, sequence_no))?), always_write);
    }
    Ok(reading)
}

/// Writes pairs as a map whose length is given first, which Avro needs to write it unbuffered.
struct Map<I>(I);

impl<'a, V: Serialize, I: Iterator<Item = (&'a str, V)> + Clone> Serialize for Map<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(self.0.clone().count()))?;
        self.0.clone().try_for_each(|(name, value)| map.serialize_entry(name, &value))?;
        map.end()
    }
}

/// Reads a map as its pairs, with no hashing.
struct Entries<V>(Vec<(CompactString, V)>);

impl<'de, V: Deserialize<'de>> Deserialize<'de> for Entries<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(EntriesVisitor(PhantomData))
    }
}

struct EntriesVisitor<V>(PhantomData<V>);

impl<'de, V: Deserialize<'de>> Visitor<'de> for EntriesVisitor<V> {
    type Value = Entries<V>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Entries<V>, A::Error> {
        let mut entries = Vec::with_capacity(map.size_hint().unwrap_or(0).min(64));
        while let Some(entry) = map.next_entry()? {
            entries.push(entry);
        }
        Ok(Entries(entries))
    }
}
