//! A drill's own topics and keyspace on the user's servers.

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{Arc, Mutex},
};

use anyhow::{Context, ensure};
use gapless_kafka::Scratch;
use gapless_store::{Store, StoreSettings, cql::CqlStore};
use toml::{Table, Value};

use crate::{
    cluster::{KafkaHostArgs, ScyllaHostArgs},
    config::Config,
};

/// The keys of the user's file that say how to reach a server. The rest describes the real pipeline.
const REACH: [(&str, &[&str]); 3] = [
    ("kafka", &["registry", "properties"]),
    ("scylla", &["datacenter", "consistency"]),
    ("security", &["kafka", "registry", "scylla"]),
];
const PATH_KEYS: [&str; 5] = ["secrets", "ca", "certificate", "key", "password_file"];

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Args {
    #[command(flatten)]
    kafka: KafkaHostArgs,
    #[command(flatten)]
    scylla: ScyllaHostArgs,
}

pub(super) struct Servers {
    /// The keyspace, and the start of each topic's name.
    name: String,
    config: Table,
    kafka: Scratch,
    brokers: usize,
    store: CqlStore,
    store_has_tls: bool,
    topics: Mutex<Vec<String>>,
}

impl Args {
    /// Makes the keyspace, and says in `on` what the servers are. Gives none if none is named.
    pub(super) async fn connect(
        self,
        config: &Config,
        on: &mut BTreeMap<&'static str, String>,
    ) -> anyhow::Result<Option<Arc<Servers>>> {
        if !self.kafka.is_given(config) && !self.scylla.is_given(config) {
            return Ok(None);
        }
        let (name, registry) = (format!("gapless_drill_{:08x}", fastrand::u32(..)), self.kafka.registry.clone());
        let (kafka, mut scylla) = (self.kafka.settings(config)?, self.scylla.settings(config)?);
        scylla.keyspace = name.clone();
        let mut own = reach(config.file.as_deref())?;
        let given = [
            ("kafka", "hosts", Some(kafka.hosts.clone())),
            ("kafka", "registry", registry),
            ("scylla", "hosts", Some(scylla.hosts.clone())),
            ("scylla", "keyspace", Some(name.clone())),
        ];
        for (part, key, value) in given {
            own[part].as_table_mut().context("a table")?.extend(value.map(|value| (key.into(), value.into())));
        }

        let brokers = gapless_kafka::survey(&kafka).await?.brokers;
        ensure!(brokers > 0, "no Kafka broker is up at {}", kafka.hosts);
        let nodes = gapless_store::cql::survey(&scylla, &StoreSettings::default()).await?.nodes;
        let versions: Vec<_> = nodes.iter().map(|node| node.version.as_deref().unwrap_or("unknown")).collect();
        on.insert("centre", "a bridge and consumers".into());
        on.insert("kafka", format!("{}; brokers: {brokers}", kafka.hosts));
        on.insert("store", format!("{}; its nodes' versions: {}", scylla.hosts, versions.join(", ")));
        let (kafka, store_has_tls) = (Scratch::new(&kafka)?, scylla.secrets.use_tls_with(&scylla.hosts)?);
        let store = CqlStore::create(&scylla, &StoreSettings::default()).await?;
        Ok(Some(Arc::new(Servers {
            name,
            config: own,
            kafka,
            brokers,
            store,
            store_has_tls,
            topics: Mutex::default(),
        })))
    }
}

/// The part of a configuration file that reaches the servers, with its paths made absolute.
fn reach(file: Option<&Path>) -> anyhow::Result<Table> {
    let all: Table = file.map(gapless_service::config::load).transpose()?.unwrap_or_default();
    let file = file.map(std::path::absolute).transpose()?.unwrap_or_default();
    let kept = |(part, keys): (&str, &[&str])| {
        let values = keys.iter().filter_map(|key| Some((key.to_string(), all.get(part)?.get(key)?.clone())));
        (part.into(), Value::Table(values.collect()))
    };
    let mut own: Table = REACH.into_iter().map(kept).collect();
    let servers = own["security"].as_table_mut().into_iter().flatten().filter_map(|(_, server)| server.as_table_mut());
    for (key, value) in servers.flatten() {
        if let Some(path) = value.as_str().filter(|_| PATH_KEYS.contains(&key.as_str())) {
            *value = file.parent().unwrap_or(&file).join(path).to_string_lossy().into_owned().into();
        }
    }
    Ok(own)
}

impl Servers {
    /// What cannot be removed is named, and does not change the verdict.
    pub(super) async fn clean_up(&self) {
        for topic in self.topics.lock().map(|topics| topics.clone()).unwrap_or_default() {
            if let Err(error) = self.kafka.remove(&topic).await {
                eprintln!("remove the topics {topic}* yourself: {error}");
            }
        }
        if let Err(error) = self.store.drop_keyspace().await {
            eprintln!("remove the keyspace {} yourself: {error}", self.name);
        }
    }
}

#[async_trait::async_trait]
impl gapless_drill::Cluster for Servers {
    fn config(&self) -> Table {
        self.config.clone()
    }

    fn store(&self) -> Arc<dyn Store> {
        Arc::new(self.store.clone())
    }

    fn store_has_tls(&self) -> bool {
        self.store_has_tls
    }

    fn brokers(&self) -> usize {
        self.brokers
    }

    fn claim(&self, scenario: &str) -> String {
        let topic = format!("{}-{scenario}", self.name);
        self.topics.lock().iter_mut().for_each(|topics| topics.push(topic.clone()));
        topic
    }

    async fn leader(&self, topic: &str) -> anyhow::Result<i32> {
        self.kafka.leaders(topic).await?.into_values().next().with_context(|| format!("{topic} has no partition"))
    }

    async fn expire(&self, topic: &str) -> anyhow::Result<BTreeMap<i32, i64>> {
        Ok(self.kafka.empty(topic).await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_way_to_the_servers_is_taken_from_the_users_file() {
        let directory = tempfile::tempdir().unwrap();
        let text = "register = 'devices.toml'
            kafka = { topic = 'real', quarantine_topic = 'real-q', group = 'real', properties = { 'linger.ms' = 5 } }
            scylla = { keyspace = 'real', datacenter = 'west' }
            security = { kafka = { ca = 'ca.crt', username = 'me' }, listener = { secrets = 'real' } }";
        std::fs::write(directory.path().join("gapless.toml"), text).unwrap();
        let ca = directory.path().join("ca.crt").to_string_lossy().into_owned();
        let wanted = toml::toml! {
            kafka = { properties = { "linger.ms" = 5 } }
            scylla = { datacenter = "west" }
            security = { kafka = { ca = ca, username = "me" } }
        };
        assert_eq!(reach(Some(&directory.path().join("gapless.toml"))).unwrap(), wanted);
    }
}
