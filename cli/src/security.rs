//! The `[security]` tables of the configuration.

use std::{
    io,
    path::Path,
    sync::{Arc, OnceLock},
};

use gapless_bridge::access::Credentials;
use gapless_security::{ListenerSettings, Secrets};

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Security {
    pub(crate) listener: ListenerSettings,
    pub(crate) broker: Secrets,
    pub(crate) kafka: Secrets,
    pub(crate) registry: Secrets,
    pub(crate) scylla: Secrets,
    #[serde(skip)]
    credentials: OnceLock<Arc<Credentials>>,
}

impl Security {
    /// Applies the variables, and takes paths from this directory.
    pub(crate) fn resolve(&mut self, directory: &Path) -> io::Result<()> {
        self.listener.resolve(directory)?;
        self.broker.resolve("broker", directory)?;
        self.kafka.resolve("kafka", directory)?;
        self.registry.resolve("registry", directory)?;
        self.scylla.resolve("scylla", directory)
    }

    /// The listener's credentials, which are read when they are first wanted and watched from then on.
    pub(crate) fn credentials(&self) -> io::Result<Option<Arc<Credentials>>> {
        if let (Some(path), None) = (&self.listener.credentials, self.credentials.get()) {
            self.credentials.set(Arc::new(Credentials::watch(path)?)).ok();
        }
        Ok(self.credentials.get().cloned())
    }
}
