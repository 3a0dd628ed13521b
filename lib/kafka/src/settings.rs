//! The `[kafka]` table of the configuration, and the librdkafka properties that follow from it.

use std::collections::{BTreeMap, BTreeSet};

use gapless_security::Secrets;
use rdkafka::ClientConfig;

use crate::{Error, KINDS, Kind, RegistryUrl};

/// Kafka's own default limit on a batch of records. Ours are sized to fit it.
pub(crate) const RECORD_BYTES_MAX: usize = 1_048_588;

/// A property that the promises rest on: its name, its other names, its value, and what another value would risk.
struct Fixed(&'static str, &'static [&'static str], &'static str, &'static str);

const FIXED: [Fixed; 12] = [
    Fixed("acks", &["request.required.acks"], "all", "a record could be acknowledged before every replica has it"),
    Fixed("enable.idempotence", &[], "true", "a retry could reorder a device's records"),
    Fixed(
        "message.timeout.ms",
        &["delivery.timeout.ms"],
        "0",
        "a time-out leaves the outcome unknown and breaks order",
    ),
    Fixed("retries", &["message.send.max.retries"], "2147483647", "giving up on a record breaks order"),
    Fixed("partitioner", &[], "murmur2_random", "a device would move to another partition"),
    Fixed("delivery.report.only.error", &[], "false", "nothing would ever be acknowledged"),
    Fixed("message.max.bytes", &[], "1048576", "a record could be refused for its size"),
    Fixed("allow.auto.create.topics", &[], "false", "a topic could be made with too few replicas"),
    Fixed("enable.auto.commit", &["auto.commit.enable"], "false", "an offset could pass a record that is not stored"),
    Fixed("enable.auto.offset.store", &[], "false", "an offset could pass a record that is not stored"),
    Fixed("auto.offset.reset", &[], "earliest", "records could be skipped"),
    Fixed("partition.assignment.strategy", &[], "cooperative-sticky", "every rebalance would stop every partition"),
];

const TUNED: [(&str, &str); 11] = [
    ("client.id", "gapless"),
    ("socket.keepalive.enable", "true"),
    ("reconnect.backoff.max.ms", "2000"),
    ("compression.codec", "lz4"),
    // Each partition is a request of its own, and more of them cost the broker more than the wait saves.
    ("linger.ms", "10"),
    // The sink's budget in bytes is the bound that counts.
    ("queue.buffering.max.messages", "0"),
    ("fetch.queue.backoff.ms", "10"),
    ("queued.max.messages.kbytes", "16384"),
    ("fetch.max.bytes", "4194304"),
    ("session.timeout.ms", "10000"),
    ("heartbeat.interval.ms", "1000"),
];

/// Where Kafka is, and how to use it.
#[derive(Clone, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KafkaSettings {
    /// `HOST:PORT`, separated by commas.
    pub hosts: String,
    /// A Confluent-compatible schema registry.
    pub registry: Option<RegistryUrl>,
    /// The topic of readings.
    pub topic: String,
    /// The topic of refused messages. By default, `topic` followed by `.quarantine`.
    pub quarantine_topic: Option<String>,
    /// The topic of gateways' heartbeats. By default, `topic` followed by `.heartbeats`.
    pub heartbeat_topic: Option<String>,
    /// The topic of receipts. By default, `topic` followed by `.downlink`.
    pub downlink_topic: Option<String>,
    /// The consumer group.
    pub group: String,
    /// For a topic of readings that we make.
    pub partitions: u16,
    /// Passed to librdkafka.
    pub properties: BTreeMap<String, Property>,
    /// `[security.kafka]`.
    #[serde(skip)]
    pub secrets: Secrets,
}

/// A property's value, which TOML lets users write without quotes.
#[derive(Clone, serde::Deserialize)]
#[serde(untagged, expecting = "a text, a whole number or a boolean; put a name that has dots in quotes")]
pub enum Property {
    Text(String),
    Number(i64),
    Switch(bool),
}

impl Default for KafkaSettings {
    fn default() -> Self {
        let (hosts, registry, quarantine_topic, heartbeat_topic, downlink_topic, properties) = Default::default();
        let (topic, group) = ("gapless.readings".into(), "gapless".into());
        Self {
            hosts,
            registry,
            topic,
            quarantine_topic,
            heartbeat_topic,
            downlink_topic,
            group,
            partitions: 12,
            properties,
            secrets: Secrets::default(),
        }
    }
}

impl KafkaSettings {
    /// The topic that holds this kind of record.
    pub fn topic_of(&self, kind: Kind) -> String {
        match kind {
            Kind::Reading => self.topic.clone(),
            Kind::Quarantined => self.quarantine_topic.clone().unwrap_or_else(|| format!("{}.quarantine", self.topic)),
            Kind::Heartbeat => self.heartbeat_topic.clone().unwrap_or_else(|| format!("{}.heartbeats", self.topic)),
        }
    }

    pub(crate) fn downlink_topic(&self) -> String {
        self.downlink_topic.clone().unwrap_or_else(|| format!("{}.downlink", self.topic))
    }

    /// Every topic of the pipeline, once each.
    pub(crate) fn topics(&self) -> BTreeSet<String> {
        KINDS.iter().map(|kind| self.topic_of(*kind)).chain([self.downlink_topic()]).collect()
    }

    /// Finds a wrong setting before any server is waited for.
    pub fn check(&self) -> Result<(), Error> {
        self.client_config()?.create_native_config()?;
        Ok(())
    }

    /// One set for producers and consumers alike; each takes what concerns it.
    pub(crate) fn client_config(&self) -> Result<ClientConfig, Error> {
        if self.topics().len() <= KINDS.len() {
            let names = "kafka.topic, kafka.quarantine_topic, kafka.heartbeat_topic and kafka.downlink_topic";
            return Err(Error::Unusable(format!("{names} must differ")));
        }
        // Started by librdkafka, OpenSSL would free itself at exit, under threads that still draw random numbers from it.
        openssl::init();
        let mut config = ClientConfig::new();
        config.extend(TUNED.map(|(name, value)| (name.to_owned(), value.to_owned())));
        config.extend(FIXED.map(|Fixed(name, _, value, _)| (name.to_owned(), value.to_owned())));
        crate::security::apply(&self.secrets, &self.hosts, &mut config)
            .map_err(|error| Error::Unusable(error.to_string()))?;
        for (name, value) in &self.properties {
            let value = match value {
                Property::Text(text) => text.clone(),
                Property::Number(number) => number.to_string(),
                Property::Switch(switch) => switch.to_string(),
            };
            check(name, &value).map_err(|why| Error::Unusable(format!("the Kafka property {name} {why}")))?;
            // Two names for one property would be applied in no set order.
            let name = match name.as_str() {
                "compression.type" => "compression.codec",
                "queue.buffering.max.ms" => "linger.ms",
                "sasl.mechanism" => "sasl.mechanisms",
                name => name,
            };
            config.set(name, value);
        }
        config.set("bootstrap.servers", &self.hosts).set("group.id", &self.group);
        Ok(config)
    }
}

fn check(name: &str, value: &str) -> Result<(), String> {
    let name = name.strip_prefix("topic.").unwrap_or(name);
    match FIXED.iter().find(|fixed| fixed.0 == name || fixed.1.contains(&name)) {
        Some(Fixed("acks", ..)) if value == "-1" => Ok(()),
        Some(Fixed(_, _, fixed, risk)) if !value.eq_ignore_ascii_case(fixed) => {
            Err(format!("must be {fixed}, or {risk}"))
        }
        _ if name == "transactional.id" => Err("cannot be set: gapless uses no transactions".into()),
        _ if name == "group.id" => Err("is set by --group".into()),
        _ if matches!(name, "bootstrap.servers" | "metadata.broker.list") => Err("is set by --kafka".into()),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config_with(name: &str, value: &str) -> Result<ClientConfig, Error> {
        let properties = [(name.to_owned(), Property::Text(value.into()))].into();
        KafkaSettings { properties, ..KafkaSettings::default() }.client_config()
    }

    #[test]
    fn property_that_breaks_a_promise_is_refused_under_each_of_its_names() {
        for name in ["acks", "request.required.acks", "topic.acks", "delivery.timeout.ms", "enable.auto.commit"] {
            let refusal = config_with(name, "1").expect_err(name).to_string();
            assert!(refusal.contains(name) && refusal.contains("must be"), "{refusal}");
        }
    }

    #[test]
    fn other_properties_replace_our_tuning() {
        assert_eq!(config_with("compression.type", "zstd").unwrap().get("compression.codec"), Some("zstd"));
        assert_eq!(config_with("acks", "-1").unwrap().get("acks"), Some("-1"));
    }
}
