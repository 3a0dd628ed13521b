//! `gapless consumer`

use std::sync::Arc;

use gapless_consumer::Memory;
use gapless_model::Timestamp;
use gapless_service::{health, retry};
use gapless_store::{StoreError, cql::CqlStore};

use crate::{
    cluster::{GroupArgs, ScyllaArgs},
    config::Config,
    service::ServiceArgs,
    when,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    kafka: GroupArgs,
    #[command(flatten)]
    scylla: ScyllaArgs,
    /// Write again everything that reached Kafka since this time, then carry on
    #[arg(long, value_name = "TIME", value_parser = when::parse)]
    replay_from: Option<Timestamp>,
    #[command(flatten)]
    service: ServiceArgs,
}

pub(super) async fn run(args: Args, config: &Config) -> anyhow::Result<()> {
    let (kafka, scylla) = (args.kafka.settings(config)?, args.scylla.settings(config)?);

    let memory = Memory::new(config.dedup).map_err(anyhow::Error::msg)?;
    let stop = args.service.start(config, 8082)?;
    let connecting = retry::when("store", StoreError::is_passing, || CqlStore::create(&scylla, &config.store));
    let Some(store) = stop.run_until_cancelled(connecting).await.transpose()? else { return Ok(()) };
    health::starting("group");
    health::works("process");
    Ok(gapless_consumer::consume(&kafka, Arc::new(store), memory, args.replay_from, stop).await?)
}
