//! `gapless migrate`

use gapless_kafka::{Error, KafkaSink};
use gapless_service::retry;
use gapless_store::{StoreError, cql::CqlStore};
use itertools::Itertools;
use serde_json::json;

use crate::{
    cluster::{KafkaArgs, ScyllaArgs},
    config::Config,
    print,
};

#[derive(clap::Args)]
#[command(after_help = "It waits for a server that is down. Running it again changes nothing.")]
pub(crate) struct Args {
    #[command(flatten)]
    kafka: KafkaArgs,
    #[command(flatten)]
    scylla: ScyllaArgs,
    /// Make nothing until there are this many brokers, and nodes in each data centre, since a cluster that is still
    /// forming gives too few replicas [default: as many as are named, up to 3]
    #[arg(long, value_name = "COUNT", default_value_t = 1, hide_default_value = true)]
    nodes: usize,
}

pub(super) async fn run(args: Args, config: &Config, json: bool) -> anyhow::Result<()> {
    let (kafka, scylla, wanted) = (args.kafka.settings(config)?, args.scylla.settings(config)?, args.nodes);
    let too_few =
        |found: usize, what: &str| format!("{found} of the {wanted} {what} that --nodes asks for have joined");
    let brokers = async || match gapless_kafka::survey(&kafka).await? {
        found if found.brokers >= wanted || found.topics.iter().all(|topic| topic.partitions > 0) => Ok(()),
        found => Err(Error::Unavailable(too_few(found.brokers, "brokers"))),
    };
    retry::when("kafka", Error::is_passing, brokers).await?;
    KafkaSink::connect(&kafka).await?;

    let tables = async || {
        let found = gapless_store::cql::survey(&scylla, &config.store).await?;
        let fewest = found.nodes.iter().map(|node| &node.datacenter).counts().into_values().min().unwrap_or(0);
        if fewest < wanted && found.replicas.is_none() {
            return Err(StoreError::Unavailable(too_few(fewest, "nodes")));
        }
        CqlStore::create(&scylla, &config.store).await
    };
    retry::when("store", StoreError::is_passing, tables).await?;
    let words = format!("the topics of {} and the keyspace {} are up to date", kafka.topic, scylla.keyspace);
    Ok(print::summary(json, &json!({ "topic": kafka.topic, "keyspace": scylla.keyspace }), &words)?)
}
