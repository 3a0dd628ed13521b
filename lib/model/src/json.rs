//! A reading as commands print it.

use serde::{Serialize, Serializer, ser::SerializeMap};

use crate::{Field, Reading, TimeSource, Value};

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Number(number) if !number.is_finite() => serializer.collect_str(self),
            Self::Number(number) if number.abs() < 1e18 && *number as i64 as f64 == *number => {
                serializer.serialize_i64(*number as i64)
            }
            Self::Number(number) => serializer.serialize_f64(*number),
            Self::Integer(integer) => serializer.serialize_i128(*integer),
            Self::Boolean(boolean) => serializer.serialize_bool(*boolean),
            Self::Text(text) => serializer.serialize_str(text),
        }
    }
}

struct Values<'a>(&'a [Field]);

impl Serialize for Values<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().filter_map(|field| Some((&field.name, field.value.as_ref()?))))
    }
}

struct Doubts<'a>(&'a Reading);

impl Serialize for Doubts<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.doubts().map(|(name, quality)| (name, quality.as_str())))
    }
}

impl Serialize for Reading {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("device", self.device())?;
        map.serialize_entry("collected_at", &self.collected_at())?;
        map.serialize_entry("values", &Values(self.fields()))?;
        if self.doubts().next().is_some() {
            map.serialize_entry("quality", &Doubts(self))?;
        }
        if let Some(message_id) = self.message_id() {
            map.serialize_entry("message_id", message_id)?;
        }
        map.serialize_entry("event_id", &self.id())?;
        map.serialize_entry("received_at", &self.received_at)?;
        if self.time_source != TimeSource::Source {
            map.serialize_entry("time_source", self.time_source.as_str())?;
        }
        if self.possible_repeat {
            map.serialize_entry("possible_repeat", &true)?;
        }
        if let Some(origin) = &self.origin {
            map.serialize_entry("origin", origin)?;
        }
        map.end()
    }
}
