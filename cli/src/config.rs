//! The configuration file. One file serves every command, and each takes the parts that concern it.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
};

use gapless_consumer::DedupSettings;
use gapless_decode::Mapping;
use gapless_mqtt::{BrokerUrl, Version};
pub(crate) use gapless_service::config::{listen_address, secret};
use gapless_store::StoreSettings;
use serde::Deserialize;

use crate::security::Security;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    pub(crate) data: Option<PathBuf>,
    pub(crate) http: Option<SocketAddr>,
    pub(crate) register: Option<PathBuf>,
    pub(crate) mqtt: MqttSettings,
    #[cfg(feature = "cluster")]
    pub(crate) kafka: gapless_kafka::KafkaSettings,
    #[cfg(feature = "cluster")]
    pub(crate) scylla: gapless_store::cql::CqlSettings,
    pub(crate) security: Security,
    pub(crate) store: StoreSettings,
    pub(crate) dedup: DedupSettings,
    pub(crate) audit: gapless_audit::AuditSettings,
    pub(crate) console: gapless_console::ConsoleSettings,
    pub(crate) commands: crate::commanding::CommandSettings,
    #[serde(rename = "mapping")]
    pub(crate) mappings: Vec<Mapping>,
    /// The file, if one was given.
    #[serde(skip)]
    pub(crate) file: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct MqttSettings {
    pub(crate) listen: Option<SocketAddr>,
    pub(crate) broker: Option<BrokerUrl>,
    pub(crate) subscribe: Vec<String>,
    pub(crate) client_id: Option<String>,
    pub(crate) version: Option<Version>,
    #[serde(rename = "shard")]
    pub(crate) shards: Vec<gapless_bridge::Shard>,
}

impl Config {
    /// Paths in the file are taken from the file's own directory.
    pub(crate) fn load(path: Option<&Path>) -> anyhow::Result<Self> {
        let mut config = Self::read(path)?;
        config.security.resolve(path.and_then(Path::parent).unwrap_or(Path::new("")))?;
        Ok(config)
    }

    /// The broker that `--broker` or the file names, with its secrets.
    pub(crate) fn broker(&self, flag: Option<String>) -> std::io::Result<Option<BrokerUrl>> {
        let url = secret("--broker", flag)?.or_else(|| self.mqtt.broker.clone());
        url.map(|url| url.secured(&self.security.broker)).transpose()
    }

    fn read(path: Option<&Path>) -> anyhow::Result<Self> {
        let Some(path) = path else { return Ok(Self::default()) };
        let mut config: Self = gapless_service::config::load(path)?;
        let beside = |relative: PathBuf| path.parent().unwrap_or(path).join(relative);
        config.console.tokens.iter_mut().for_each(|token| token.secret_file = token.secret_file.take().map(beside));
        config.commands.key_file = config.commands.key_file.map(beside);
        (config.data, config.register) = (config.data.map(beside), config.register.map(beside));
        config.file = Some(path.into());
        if !config.store.group_retention.is_empty() {
            config.store.group_of = crate::decoding::groups(&config)?;
        }
        Ok(config)
    }
}
