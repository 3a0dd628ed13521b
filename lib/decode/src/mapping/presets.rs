//! The mappings that ship in the binary.

use std::str::FromStr;

use super::Mapping;

macro_rules! embed {
    ($($name:literal,)+) => { &[$(($name, include_str!(concat!("../../presets/", $name, ".toml"))),)+] };
}

const PRESETS: &[(&str, &str)] = embed![
    "esphome-scalar",
    "influx-line-protocol",
    "kepware-iot-gateway",
    "neuron",
    "opcua-pubsub-json",
    "plain",
    "senml-json",
    "shelly-notify-status",
    "sparkplug-b",
    "tasmota-sensor",
    "telegraf-json",
    "things-stack-uplink",
    "thingsboard-device",
    "thingsboard-gateway",
    "zigbee2mqtt",
];

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    PRESETS.iter().map(|(name, _)| *name)
}

#[derive(Clone, Debug)]
pub(super) struct Preset {
    pub(super) name: &'static str,
    pub(super) mapping: Box<Mapping>,
}

impl FromStr for Preset {
    type Err = String;

    fn from_str(wanted: &str) -> Result<Self, String> {
        let Some((name, text)) = PRESETS.iter().find(|(name, _)| *name == wanted) else {
            return Err(format!(
                "there is no preset {wanted:?}: use one of {}",
                names().collect::<Vec<_>>().join(", ")
            ));
        };
        Ok(Self { name, mapping: toml::from_str(text).map_err(|error| format!("the preset {name}: {error}"))? })
    }
}
