//! Builds the decoder from presets, mappings and the device register.

use std::{path::PathBuf, sync::Arc, time::Duration};

use gapless_decode::{Decoder, Mapping, Register};
use gapless_model::DeviceId;
use gapless_store::{GroupOf, Store};
use tracing::{info, warn};

use crate::config::Config;

const RELOAD_INTERVAL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(crate) struct DecodingArgs {
    /// Read payloads of this shape, ahead of the file's mappings; may be repeated
    #[arg(long, env = "GAPLESS_PRESET", value_name = "NAME", value_delimiter = ',')]
    #[arg(value_parser = clap::builder::PossibleValuesParser::new(Mapping::preset_names()))]
    preset: Vec<String>,
    /// The device, where the payload or the file names none
    #[arg(long, value_name = "NAME")]
    pub(crate) device: Option<DeviceId>,
    /// The zone of times that state none, such as UTC or Europe/Paris
    #[arg(long, env = "GAPLESS_TIMEZONE", value_name = "ZONE")]
    pub(crate) timezone: Option<String>,
    #[command(flatten)]
    register: RegisterArgs,
}

impl DecodingArgs {
    /// Whether anything says how to decode, beyond the defaults.
    pub(crate) fn is_given(&self, config: &Config) -> bool {
        config.file.is_some()
            || !self.preset.is_empty()
            || self.device.is_some()
            || self.timezone.is_some()
            || self.register.register.is_some()
    }

    pub(crate) fn register(&self, config: &Config) -> anyhow::Result<Option<Arc<Register>>> {
        self.register.load(config)
    }

    /// `--device` and `--timezone` apply to the presets named with them or, with none, to topics that have no mapping.
    pub(crate) fn decoder(&self, config: &Config) -> anyhow::Result<Decoder> {
        let adjusted = |name: &str| {
            let mut mapping = Mapping::preset(name)?;
            if let Some(device) = &self.device {
                mapping.set_device(device);
            }
            if let Some(zone) = &self.timezone {
                mapping.set_timezone(zone)?;
            }
            anyhow::Ok(mapping)
        };
        let mut mappings = self.preset.iter().map(|name| adjusted(name)).collect::<Result<Vec<_>, _>>()?;
        mappings.extend(config.mappings.iter().cloned());
        if self.preset.is_empty() && (self.device.is_some() || self.timezone.is_some()) {
            mappings.push(adjusted("plain")?);
        }
        let register = self.register(config)?;
        let mut decoder = Decoder::new(&mappings, register.clone())?;
        if let Some(credentials) = config.security.credentials()? {
            decoder = decoder.with_senders(credentials);
        }
        if let Some(register) = register {
            std::thread::spawn(move || keep_fresh(&register));
        }
        Ok(decoder)
    }
}

#[derive(Default, clap::Args)]
pub(crate) struct RegisterArgs {
    /// The device register: intervals, types, sites, groups and earlier names
    #[arg(long, env = "GAPLESS_REGISTER", value_name = "FILE")]
    register: Option<PathBuf>,
}

impl RegisterArgs {
    /// With none given, the one that the store's console last ran with.
    pub(crate) async fn or_stored(&self, config: &Config, store: &dyn Store) -> anyhow::Result<Option<Arc<Register>>> {
        match self.load(config)? {
            None => Ok(gapless_audit::stored_register(store).await?),
            given => Ok(given),
        }
    }

    fn load(&self, config: &Config) -> anyhow::Result<Option<Arc<Register>>> {
        Ok(self.register.as_ref().or(config.register.as_ref()).map(Register::load).transpose()?.map(Arc::new))
    }
}

/// Devices' groups by the file's register, as it changes.
pub(crate) fn groups(config: &Config) -> anyhow::Result<Option<GroupOf>> {
    let Some(register) = RegisterArgs::default().load(config)? else { return Ok(None) };
    if let Some(group) = config.store.group_retention.keys().find(|group| !register.has_group(group)) {
        anyhow::bail!("store.group_retention names the group {group:?}, and no device in the register is in it");
    }
    let watched = register.clone();
    std::thread::spawn(move || keep_fresh(&watched));
    Ok(Some(Arc::new(move |device| match register.entry(device) {
        Some(entry) => Some(entry.group.as_ref().map(|group| group.to_lowercase())),
        None => register.accepts_unlisted().then_some(None),
    })))
}

fn keep_fresh(register: &Register) {
    let mut last_fault = None;
    loop {
        std::thread::sleep(RELOAD_INTERVAL);
        let outcome = register.reload().map_err(|error| error.to_string());
        match &outcome {
            Ok(true) => info!("read the changed device register"),
            Err(cause) if last_fault.as_ref() != Some(cause) => warn!(cause, "keeping the device register as it was"),
            Ok(false) | Err(_) => {}
        }
        last_fault = outcome.err();
    }
}
