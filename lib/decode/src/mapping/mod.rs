//! A mapping as the user writes it.

use serde::Deserialize;

/// A mapping cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct MappingError(pub(crate) String);

/// One `[[mapping]]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mapping {
    device: Option<String>,
    timezone: Option<String>,
}

impl Mapping {
    /// The preset of this name.
    pub fn preset(name: &str) -> Result<Self, MappingError> {
        Err(MappingError(format!("there is no preset named {name:?}")))
    }

    /// The names of the presets.
    pub fn preset_names() -> impl Iterator<Item = &'static str> {
        std::iter::empty()
    }

    /// Gives every reading this device.
    pub fn set_device(&mut self, device: &gapless_model::DeviceId) {
        self.device = Some(device.to_string());
    }

    /// Sets the zone of times that state no offset.
    pub fn set_timezone(&mut self, name: &str) -> Result<(), MappingError> {
        crate::time::zone_named(name).map_err(|refusal| MappingError(refusal.cause))?;
        self.timezone = Some(name.into());
        Ok(())
    }
}
