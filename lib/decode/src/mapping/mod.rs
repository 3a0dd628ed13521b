//! A mapping as the user writes it. `docs/mappings.md` describes the language.
//! - Each key's syntax is checked as it is read, so that the error has its line.
//! - What concerns several keys is checked when a [`Route`] is made of the mapping.

mod condition;
mod path;
mod presets;
mod quality;
mod route;
mod rule;
mod scope;
mod settings;
mod template;
mod topic;
mod values;
mod walk;

use std::collections::BTreeMap;

use compact_str::CompactString;
use gapless_model::DeviceId;
use serde::Deserialize;

use self::{
    condition::Conditions,
    path::{Each, Selector},
    presets::Preset,
    quality::QualityCodes,
    settings::{List, TimeFormat, Zone, listed},
    template::{Source, Split, Template},
};
pub(crate) use self::{
    quality::from_opc_da,
    route::{Format, Route},
    rule::Rule,
    scope::Scope,
    topic::{TopicPattern, filters},
    values::Fields,
    walk::records,
};
use crate::{clock::ArrivalTime, time::Unit};

/// A mapping cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct MappingError(pub(crate) String);

/// Lists the keys once, for the table and for inheritance.
macro_rules! keys {
    ($($(#[$attribute:meta])* $key:ident: $type:ty,)+) => {
        /// One `[[mapping]]` table: which topics it takes, and how their payloads become readings.
        #[derive(Clone, Debug, Default, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct Mapping {
            $($(#[$attribute])* $key: Option<$type>,)+
        }

        impl Mapping {
            /// Takes from `base` each key that is not set here.
            fn over(&self, base: &Self) -> Self {
                Self { $($key: self.$key.as_ref().or(base.$key.as_ref()).cloned(),)+ }
            }

            fn keys_set(&self) -> impl Iterator<Item = &'static str> {
                [$(self.$key.as_ref().map(|_| stringify!($key)),)+].into_iter().flatten()
            }
        }
    };
}

keys! {
    preset: Preset,
    topic: List<TopicPattern>,
    ignore: List<TopicPattern>,
    namespace: List<TopicPattern>,
    format: Format,
    part: Vec<Mapping>,
    each: Each,
    split: BTreeMap<Selector, Split>,
    when: Conditions,
    unless: Conditions,
    device: Template,
    message_id: Source,
    time: Source,
    time_unit: Unit,
    time_format: TimeFormat,
    timezone: Zone,
    time_offset: Source,
    time_step: Source,
    offset_unit: Unit,
    arrival_time: ArrivalTime,
    name: Template,
    #[serde(alias = "value")]
    values: List<Selector>,
    include: List<String>,
    exclude: List<String>,
    rename: BTreeMap<CompactString, CompactString>,
    as_number: List<String>,
    as_text: List<String>,
    absent: List<String>,
    quality: Source,
    quality_codes: QualityCodes,
}

impl Mapping {
    /// The preset of this name. `plain` is how a topic with no mapping is read.
    pub fn preset(name: &str) -> Result<Self, MappingError> {
        Ok(Self { preset: Some(name.parse().map_err(MappingError)?), ..Self::default() })
    }

    /// The names of the presets, in order.
    pub fn preset_names() -> impl Iterator<Item = &'static str> {
        presets::names()
    }

    /// Gives every reading this device.
    pub fn set_device(&mut self, device: &DeviceId) {
        self.device = Some(Template::fixed(device.as_str()));
    }

    /// Sets the zone of times that state no offset.
    pub fn set_timezone(&mut self, name: &str) -> Result<(), MappingError> {
        self.timezone = Some(name.parse().map_err(MappingError)?);
        Ok(())
    }
}
