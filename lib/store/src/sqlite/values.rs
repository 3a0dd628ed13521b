//! A reading's values as JSON that SQLite's own functions can read.

use std::collections::BTreeMap;

use compact_str::CompactString;
use gapless_model::{Field, Reading, Refusal, Value};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::value::RawValue;

use crate::{Result, StoreError};

/// NaN or an infinity, which JSON has no number for.
#[derive(Serialize, Deserialize)]
struct NotFinite<T> {
    number: T,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Stored<'a> {
    Plain(&'a Value),
    NotFinite(NotFinite<&'a Value>),
}

pub(super) fn write_values(reading: &Reading, out: &mut Vec<u8>) {
    let stored = |value| match value {
        &Value::Number(number) if !number.is_finite() => Stored::NotFinite(NotFinite { number: value }),
        _ => Stored::Plain(value),
    };
    let values = reading.fields().iter().filter_map(|field| Some((&field.name, stored(field.value.as_ref()?))));
    serde_json::Serializer::new(out).collect_map(values).expect("values are JSON");
}

pub(super) fn write_quality(reading: &Reading) -> Option<String> {
    let doubts: BTreeMap<_, _> = reading.doubts().map(|(name, quality)| (name, quality.as_str())).collect();
    (!doubts.is_empty()).then(|| serde_json::to_string(&doubts).expect("words are JSON"))
}

pub(super) fn read_fields(values: &str, quality: Option<&str>) -> Result<Vec<Field>> {
    let mut fields = serde_json::Deserializer::from_str(values).deserialize_map(Fields).map_err(StoreError::damaged)?;
    if let Some(quality) = quality {
        let words: BTreeMap<CompactString, &str> = json(quality)?;
        let doubts = words.into_iter().map(|(name, word)| Ok((name, word.parse()?)));
        Field::apply_quality(&mut fields, doubts.collect::<Result<Vec<_>, Refusal>>()?);
    }
    Ok(fields)
}

struct Fields;

impl<'de> de::Visitor<'de> for Fields {
    type Value = Vec<Field>;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object of values")
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut values: A) -> Result<Vec<Field>, A::Error> {
        let mut fields = Vec::with_capacity(8);
        while let Some((name, value)) = values.next_entry::<CompactString, &RawValue>()? {
            fields.push(Field::good(name, read_value(value.get()).map_err(de::Error::custom)?));
        }
        Ok(fields)
    }
}

fn read_value(text: &str) -> Result<Value> {
    let number = match text.as_bytes().first() {
        Some(b'"') => return json(text).map(Value::Text),
        Some(b't' | b'f') => return json(text).map(Value::Boolean),
        Some(b'{') => json::<NotFinite<&str>>(text)?.number,
        _ => text,
    };
    Ok(Value::parse_number(number).ok_or_else(|| StoreError::damaged(text))??)
}

fn json<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
    serde_json::from_str(text).map_err(StoreError::damaged)
}
