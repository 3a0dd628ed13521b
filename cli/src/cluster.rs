//! The flags that name Kafka and ScyllaDB.

use gapless_kafka::KafkaSettings;
use gapless_store::cql::CqlSettings;

use crate::config::{Config, secret};

#[derive(clap::Args)]
pub(crate) struct KafkaHostArgs {
    /// Kafka's brokers: HOST:PORT, separated by commas
    #[arg(long, env = "GAPLESS_KAFKA", value_name = "HOSTS")]
    kafka: Option<String>,
    /// A Confluent-compatible schema registry: http[s]://[USER:PASSWORD@]HOST:PORT[/PATH]
    #[arg(long, env = "GAPLESS_REGISTRY", value_name = "URL", hide_env_values = true)]
    pub(crate) registry: Option<String>,
}

impl KafkaHostArgs {
    pub(crate) fn is_given(&self, config: &Config) -> bool {
        self.kafka.is_some() || !config.kafka.hosts.is_empty()
    }

    pub(crate) fn settings(self, config: &Config) -> anyhow::Result<KafkaSettings> {
        let file = config.kafka.clone();
        let hosts = self.kafka.unwrap_or(file.hosts);
        anyhow::ensure!(!hosts.is_empty(), "give Kafka's brokers with --kafka HOST:PORT");
        let registry = secret("--registry", self.registry)?.or(file.registry);
        let registry = registry.map(|url| url.secured(&config.security.registry)).transpose()?;
        Ok(KafkaSettings { hosts, registry, secrets: config.security.kafka.clone(), ..file })
    }
}

#[derive(clap::Args)]
pub(crate) struct KafkaArgs {
    #[command(flatten)]
    pub(crate) hosts: KafkaHostArgs,
    /// The Kafka topic of readings [default: gapless.readings]
    #[arg(long, env = "GAPLESS_TOPIC", value_name = "NAME")]
    topic: Option<String>,
}

impl KafkaArgs {
    pub(crate) fn settings(self, config: &Config) -> anyhow::Result<KafkaSettings> {
        let settings = self.hosts.settings(config)?;
        Ok(KafkaSettings { topic: self.topic.unwrap_or(settings.topic), ..settings })
    }
}

#[derive(clap::Args)]
pub(crate) struct GroupArgs {
    #[command(flatten)]
    kafka: KafkaArgs,
    /// The consumers' group [default: gapless]
    #[arg(long, env = "GAPLESS_GROUP", value_name = "NAME")]
    group: Option<String>,
}

impl GroupArgs {
    pub(crate) fn settings(self, config: &Config) -> anyhow::Result<KafkaSettings> {
        let settings = self.kafka.settings(config)?;
        let settings = KafkaSettings { group: self.group.unwrap_or(settings.group), ..settings };
        settings.check()?;
        Ok(settings)
    }
}

#[derive(clap::Args)]
pub(crate) struct ScyllaHostArgs {
    /// ScyllaDB's or Cassandra's nodes: HOST[:PORT], separated by commas. GAPLESS_SCYLLA_USERNAME and
    /// GAPLESS_SCYLLA_PASSWORD give credentials
    #[arg(long, env = "GAPLESS_SCYLLA", value_name = "HOSTS")]
    pub(crate) scylla: Option<String>,
}

impl ScyllaHostArgs {
    pub(crate) fn is_given(&self, config: &Config) -> bool {
        self.scylla.is_some() || !config.scylla.hosts.is_empty()
    }

    pub(crate) fn settings(self, config: &Config) -> anyhow::Result<CqlSettings> {
        let mut settings = config.scylla.clone();
        settings.hosts = self.scylla.unwrap_or(settings.hosts);
        settings.secrets = config.security.scylla.clone();
        anyhow::ensure!(!settings.hosts.is_empty(), "give the store's nodes with --scylla HOST:PORT");
        Ok(settings)
    }
}

#[derive(clap::Args)]
pub(crate) struct ScyllaArgs {
    #[command(flatten)]
    pub(crate) hosts: ScyllaHostArgs,
    /// The keyspace [default: gapless]
    #[arg(long, env = "GAPLESS_KEYSPACE", value_name = "NAME")]
    keyspace: Option<String>,
}

impl ScyllaArgs {
    pub(crate) fn settings(self, config: &Config) -> anyhow::Result<CqlSettings> {
        let mut settings = self.hosts.settings(config)?;
        settings.keyspace = self.keyspace.unwrap_or(settings.keyspace);
        Ok(settings)
    }
}
