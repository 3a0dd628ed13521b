//! The `[commands]` table, and the wiring that follows from it.

use std::{collections::BTreeSet, num::NonZeroU32, path::PathBuf, sync::Arc};

use anyhow::{Context, bail};
use gapless_commands::{Key, Settings, scheduler::Limits};
use gapless_dispatcher::{Desk, SHARDS, Service, Signals};
use gapless_model::DeviceId;
use gapless_service::retry;
use gapless_store::{CommandLog, StoreError, sqlite::SqliteStore};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use crate::intake::Intake;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CommandSettings {
    enabled: bool,
    pub(crate) key_file: Option<PathBuf>,
    system: BTreeSet<String>,
    unsigned: BTreeSet<DeviceId>,
    frames_per_second: Option<NonZeroU32>,
    bytes_per_second: Option<NonZeroU32>,
}

impl CommandSettings {
    pub(crate) fn is_enabled(&self) -> anyhow::Result<bool> {
        let variable = std::env::var("GAPLESS_COMMANDS");
        variable.map_or(Ok(self.enabled), |text| text.parse()).context("GAPLESS_COMMANDS must be true or false")
    }

    pub(crate) fn key(&self) -> anyhow::Result<Key> {
        let (place, text) = match (std::env::var("GAPLESS_COMMANDS_KEY"), &self.key_file) {
            (Ok(text), _) => ("GAPLESS_COMMANDS_KEY".into(), Ok(text)),
            (_, Some(path)) => (path.display().to_string(), std::fs::read_to_string(path)),
            (_, None) => bail!("commands need a key: set `commands.key_file` to a file from `openssl rand -hex 32`"),
        };
        let key = text.map_err(|error| error.to_string()).and_then(|text| text.parse());
        key.map_err(anyhow::Error::msg).with_context(|| format!("cannot use the key in {place}"))
    }

    /// `None` while commands are off.
    pub(crate) fn settings(&self) -> anyhow::Result<Option<Settings>> {
        let limits = Limits {
            frames_per_second: self.frames_per_second.unwrap_or(Limits::default().frames_per_second),
            bytes_per_second: self.bytes_per_second.unwrap_or(Limits::default().bytes_per_second),
        };
        let settings = || Ok(Settings { key: self.key()?, unsigned: self.unsigned.clone(), limits });
        self.is_enabled()?.then(settings).transpose()
    }

    /// Opens the desk, and has it watch staged commands for as long as the process runs.
    async fn desk(&self, store: Arc<dyn CommandLog>, signals: Signals) -> anyhow::Result<Arc<Desk>> {
        let key = self.key()?;
        let open = || Desk::open(store.clone(), signals.clone(), key.clone(), self.system.clone());
        let desk = Arc::new(retry::when("commands", StoreError::is_passing, open).await?);
        tokio::spawn(desk.clone().watch_stages());
        Ok(desk)
    }

    /// If commands are on, runs a dispatcher for every shard in this process, and gives its desk.
    pub(crate) async fn standalone(
        &self,
        store: &SqliteStore,
        intake: &mut Intake,
        stop: &CancellationToken,
    ) -> anyhow::Result<Option<Arc<Desk>>> {
        let Some(settings) = self.settings()? else { return Ok(None) };
        let ((signals, inbox), (_, held)) =
            (gapless_dispatcher::inbox(), tokio::sync::watch::channel((0..SHARDS).collect()));
        intake.pass_replies(signals.clone());
        tokio::spawn(Service { store: Arc::new(store.with_own_reader()?), settings, downlink: intake.downlink() }.run(
            inbox,
            held,
            stop.clone(),
        ));
        self.desk(Arc::new(store.with_own_reader()?), signals).await.map(Some)
    }

    /// If commands are on, the desk of a cluster.
    #[cfg(feature = "cluster")]
    pub(crate) async fn on_kafka(
        &self,
        store: Arc<dyn CommandLog>,
        kafka: &gapless_kafka::KafkaSettings,
    ) -> anyhow::Result<Option<Arc<Desk>>> {
        if self.is_enabled()? { self.desk(store, signals(kafka).await?).await.map(Some) } else { Ok(None) }
    }
}

/// The way to the dispatchers through Kafka.
#[cfg(feature = "cluster")]
pub(crate) async fn signals(kafka: &gapless_kafka::KafkaSettings) -> anyhow::Result<Signals> {
    Ok(Arc::new(gapless_kafka::write_signals(kafka, SHARDS, gapless_dispatcher::shard_of).await?))
}
