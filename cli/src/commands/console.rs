//! `gapless console`

use std::sync::Arc;

use gapless_audit::{Extent, Queue};
use gapless_console::quarantine::Replayer;
use gapless_kafka::{Extents, KafkaDownlink, follow_downlink};
use gapless_service::{health, retry};
use gapless_store::{Store, StoreError, cql::CqlStore};

use crate::{
    cluster::{GroupArgs, ScyllaArgs},
    config::Config,
    console::{self, Wiring},
    decoding::DecodingArgs,
    service::ServiceArgs,
};

#[derive(clap::Args)]
#[command(after_help = "Run exactly one. Give it the bridge's mappings and register, for replays and intervals.")]
pub(crate) struct Args {
    #[command(flatten)]
    kafka: GroupArgs,
    #[command(flatten)]
    scylla: ScyllaArgs,
    #[command(flatten)]
    decoding: DecodingArgs,
    #[command(flatten)]
    service: ServiceArgs,
}

struct Topics {
    extents: Extents,
    group: String,
}

#[async_trait::async_trait]
impl Queue for Topics {
    fn group(&self) -> &str {
        &self.group
    }

    async fn extents(&self) -> Result<Vec<Extent>, String> {
        let extents = self.extents.read().await.map_err(|error| format!("Kafka: {error}"))?;
        Ok(extents.into_iter().map(|((topic, partition), offsets)| Extent { topic, partition, offsets }).collect())
    }
}

pub(super) async fn run(args: Args, config: &Config) -> anyhow::Result<()> {
    let (kafka, scylla) = (args.kafka.settings(config)?, args.scylla.settings(config)?);

    config.commands.settings()?;
    let replayer =
        Replayer { decoder: Arc::new(args.decoding.decoder(config)?), is_configured: args.decoding.is_given(config) };
    let stop = args.service.start(config, 8080)?;
    let prepared = console::prepare(config)?;
    let serving = async {
        let store = retry::when("store", StoreError::is_passing, || CqlStore::create(&scylla, &config.store)).await?;
        let desk = config.commands.on_kafka(Arc::new(store.clone()), &kafka).await?;
        let store: Arc<dyn Store> = Arc::new(store);
        let topics = Topics { extents: Extents::new(&kafka)?, group: kafka.group.clone() };
        let (downlink, stores) = (Arc::new(KafkaDownlink::new(&kafka)?), [store.clone(), store]);
        let audit = prepared
            .start(config, Wiring { stores, file: None, replayer, downlink, queue: Some(Arc::new(topics)), desk });
        gapless_kafka::ensure_topics(&kafka).await?;
        let _following = follow_downlink(&kafka, audit.reconciler.answers()).await?;
        health::works("process");
        std::future::pending().await
    };
    stop.run_until_cancelled(serving).await.unwrap_or(Ok(()))
}
