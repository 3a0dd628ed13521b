//! Reads the values of a mapping's keys from TOML, so that a wrong one is reported with its line.

use std::{fmt, marker::PhantomData, str::FromStr};

use jiff::tz::TimeZone;
use serde::{Deserialize, Deserializer, de};

use super::{
    path::{Each, Selector},
    presets::Preset,
    template::{Source, Split, Template},
    topic::TopicPattern,
};
use crate::time;

/// Reads a type from a TOML string through its `FromStr`.
macro_rules! from_toml_string {
    ($($type:ty),+) => {$(
        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_str(Parsed(PhantomData))
            }
        }
    )+};
}
from_toml_string!(Each, Preset, Selector, Source, Split, Template, TimeFormat, TopicPattern, Zone);

/// Parses inside the visitor, where TOML's reader still knows the line.
struct Parsed<T>(PhantomData<T>);

impl<T: FromStr<Err = String>> de::Visitor<'_> for Parsed<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Zone(pub(super) TimeZone);

impl FromStr for Zone {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        time::zone_named(name).map(Self).map_err(|refusal| refusal.cause)
    }
}

#[derive(Clone, Debug)]
pub(super) struct TimeFormat(pub(super) String);

impl FromStr for TimeFormat {
    type Err = String;

    /// A format must be able to read what it writes, and a zone's name in the text would go unheeded.
    fn from_str(format: &str) -> Result<Self, String> {
        let sample = jiff::Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC);
        let written = jiff::fmt::strtime::format(format, &sample).ok();
        match written.map(|text| time::from_format(&text, format)) {
            Some(Ok(_)) if !format.contains("%Q") && !format.contains("%:Q") => Ok(Self(format.into())),
            _ => Err(format!("{format:?} does not give a date and time: write it as in \"%d.%m.%Y %H:%M:%S\"")),
        }
    }
}

/// One string, or a list of them.
#[derive(Clone, Debug)]
pub(super) struct List<T>(pub(super) Vec<T>);

pub(super) fn listed<T>(list: Option<List<T>>) -> Vec<T> {
    list.map_or_else(Vec::new, |list| list.0)
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(Vec::new()))
    }
}

impl<'de, T: Deserialize<'de>> de::Visitor<'de> for List<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or a list of strings")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        Ok(Self(vec![T::deserialize(de::value::StrDeserializer::new(text))?]))
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Self, A::Error> {
        Vec::deserialize(de::value::SeqAccessDeserializer::new(items)).map(Self)
    }
}
