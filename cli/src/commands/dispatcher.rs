//! `gapless dispatcher`

use std::sync::Arc;

use anyhow::Context;
use gapless_dispatcher::{SHARDS, Service};
use gapless_kafka::{KafkaDownlink, follow_signals};
use gapless_service::{health, retry};
use gapless_store::cql::CqlStore;

use crate::{
    cluster::{GroupArgs, ScyllaArgs},
    config::Config,
    service::ServiceArgs,
};

#[derive(clap::Args)]
#[command(after_help = "The dispatchers' own group is the consumers', followed by .dispatchers.")]
pub(crate) struct Args {
    #[command(flatten)]
    kafka: GroupArgs,
    #[command(flatten)]
    scylla: ScyllaArgs,
    #[command(flatten)]
    service: ServiceArgs,
}

pub(super) async fn run(args: Args, config: &Config) -> anyhow::Result<()> {
    let settings = config.commands.settings()?.context("commands are off; set `commands.enabled = true`")?;
    let (kafka, scylla) = (args.kafka.settings(config)?, args.scylla.settings(config)?);

    let downlink = Arc::new(KafkaDownlink::new(&kafka)?);
    let stop = args.service.start(config, 8084)?;
    // A keyspace that is missing or out of date is waited for too, since another process makes it.
    let connecting = retry::forever("store", || CqlStore::open(&scylla, &config.store));
    let Some(store) = stop.run_until_cancelled(connecting).await else { return Ok(()) };
    health::starting("group");
    health::works("process");
    let ((signals, inbox), (shards, held)) = (gapless_dispatcher::inbox(), tokio::sync::watch::channel([].into()));
    let service = Service { store: Arc::new(store), settings, downlink: downlink.clone() };
    let serving = tokio::spawn(service.run(inbox, held, stop.clone()));
    follow_signals(&kafka, SHARDS, shards, signals, gapless_dispatcher::as_old_news, stop).await?;
    serving.await?;
    downlink.flush().await;
    Ok(())
}
