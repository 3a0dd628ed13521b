//! The agent's configuration file.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
};

use bytesize::ByteSize;
use gapless_decode::Mapping;
use gapless_edge::{Backfill, Policy, sources};
use gapless_mqtt::BrokerUrl;
use gapless_security::{ListenerSettings, Secrets};
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    pub(crate) id: Option<String>,
    pub(crate) broker: Option<BrokerUrl>,
    pub(crate) device_prefix: Option<String>,
    pub(crate) http: Option<SocketAddr>,
    pub(crate) stdin: bool,
    pub(crate) spool: SpoolConfig,
    pub(crate) security: Security,
    pub(crate) backfill: Backfill,
    #[serde(rename = "mapping")]
    pub(crate) mappings: Vec<Mapping>,
    pub(crate) mqtt: Option<sources::mqtt::Settings>,
    pub(crate) post: Option<sources::post::Settings>,
    pub(crate) commands: crate::commands::Table,
    pub(crate) frames: Option<sources::frames::Settings>,
    pub(crate) file: Vec<sources::file::Settings>,
    pub(crate) modbus: Vec<sources::modbus::Settings>,
    #[cfg(feature = "opcua")]
    pub(crate) opcua: Vec<sources::opcua::Settings>,
    #[cfg(not(feature = "opcua"))]
    pub(crate) opcua: Vec<serde::de::IgnoredAny>,
    /// Where the file is.
    #[serde(skip)]
    pub(crate) directory: PathBuf,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SpoolConfig {
    pub(crate) path: Option<PathBuf>,
    pub(crate) size_max: Option<ByteSize>,
    pub(crate) when_full: Option<Policy>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Security {
    /// For the link to the centre.
    pub(crate) broker: Secrets,
    /// For the broker that `[mqtt]` subscribes to.
    pub(crate) source: Secrets,
    /// For `[mqtt]` and `[post]`.
    pub(crate) listener: ListenerSettings,
}

impl Config {
    /// Paths in the file are taken from the file's own directory.
    pub(crate) fn load(path: Option<&Path>) -> anyhow::Result<Self> {
        let mut config: Self = path.map(gapless_service::config::load).transpose()?.unwrap_or_default();
        config.directory = path.and_then(Path::parent).unwrap_or(Path::new("")).into();
        config.security.broker.resolve("broker", &config.directory)?;
        config.security.source.resolve("source", &config.directory)?;
        config.security.listener.resolve(&config.directory)?;
        config.spool.path = config.spool.path.map(|relative| config.directory.join(relative));
        Ok(config)
    }
}
