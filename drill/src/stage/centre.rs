//! Standalone, or a bridge and its consumers.

use std::{net::SocketAddr, sync::Arc};

use anyhow::Context;
use gapless_store::{Store, StoreSettings, sqlite::SqliteStore};
use toml::{Table, Value, toml};

use super::{Needs, Process, Stage, process::Port};
use crate::faults::{Carries, Proxy};

const DATA: &str = "data";
const CQL_PORT: u16 = 9042;

/// How a scenario wants the centre.
#[derive(Default)]
pub(crate) struct Layout {
    /// It subscribes here, and does not listen.
    pub(crate) broker: Option<SocketAddr>,
    pub(crate) has_second_consumer: bool,
    pub(crate) has_small_disk: bool,
    /// A proxy stands before it.
    pub(crate) cuttable: Option<Server>,
}

#[derive(Clone, Copy)]
pub(crate) enum Server {
    Store,
    Registry,
}

pub(crate) struct Centre {
    /// It takes MQTT.
    pub(crate) intake: Process,
    /// Standalone has none.
    pub(crate) consumers: Vec<Process>,
    /// Also the consumer group.
    pub(crate) topic: String,
    mqtt: Port,
    cuttable: Option<Proxy>,
    has_small_disk: bool,
}

impl Centre {
    pub(crate) async fn start(stage: &Stage<'_>, layout: Layout) -> anyhow::Result<Self> {
        let (mqtt, cluster, data) = (Port::new()?, stage.plan.cluster.as_deref(), stage.path(DATA));
        let (mut topic, mut cuttable) = (String::new(), None);
        let mut config = toml! { data = (data.to_string_lossy().into_owned()) };
        if let Some(cluster) = cluster {
            (config, topic) = (cluster.config(), cluster.claim(stage.scenario));
            let kafka = table(&mut config, "kafka");
            kafka.extend(toml! { topic = (topic.as_str()) group = (topic.as_str()) partitions = 4 });
            // The least that Kafka allows by default, so that an outage need not last minutes to pass them.
            table(kafka, "properties").extend(toml! { "session.timeout.ms" = 6000 "max.poll.interval.ms" = 6000 });
            cuttable = layout.cuttable.map(|server| interpose(server, &mut config)).transpose()?;
        }
        table(&mut config, "mqtt").extend(match layout.broker {
            Some(broker) => toml! { broker = (format!("mqtt://{broker}")) subscribe = ["gapless/readings"] },
            None => toml! { listen = (mqtt.address.to_string()) },
        });
        let start = |name, subcommand| {
            let small_disk = layout.has_small_disk.then_some(data.as_path());
            Process::start(stage, name, (&stage.plan.gapless, subcommand), &config, small_disk)
        };
        let subcommand = if cluster.is_some() { "bridge" } else { "standalone" };
        let intake = start(subcommand, subcommand)?;
        intake.ready(stage, &[]).await?;
        let names =
            &["consumer", "second-consumer"][..cluster.map_or(0, |_| 1 + usize::from(layout.has_second_consumer))];
        let consumers: Vec<_> = names.iter().map(|name| start(name, "consumer")).collect::<Result<_, _>>()?;
        for consumer in &consumers {
            consumer.ready(stage, &[]).await?;
        }
        Ok(Self { intake, consumers, topic, mqtt, cuttable, has_small_disk: layout.has_small_disk })
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.mqtt.address
    }

    pub(crate) fn processes(&self) -> impl Iterator<Item = &Process> {
        std::iter::once(&self.intake).chain(&self.consumers)
    }

    /// The first of those that write the store.
    pub(crate) fn writer(&self) -> &Process {
        self.consumers.first().unwrap_or(&self.intake)
    }

    /// The link to the server that the layout made cuttable.
    pub(crate) fn cuttable(&self) -> Option<&Proxy> {
        self.cuttable.as_ref()
    }

    /// Standalone's folder, as it sees it.
    pub(crate) fn data(&self, stage: &Stage<'_>) -> std::path::PathBuf {
        self.intake.its(&stage.path(DATA))
    }

    pub(crate) async fn duplicates(&self) -> u64 {
        futures::future::join_all(self.processes().map(Process::duplicates)).await.into_iter().sum()
    }

    pub(crate) fn store(&self, stage: &Stage<'_>) -> anyhow::Result<Arc<dyn Store>> {
        if let Some(cluster) = &stage.plan.cluster {
            return Ok(cluster.store());
        }
        let mut data = stage.path(DATA);
        if self.has_small_disk {
            // SQLite resolves links itself, and so cannot be led into another process's mounts.
            data = tempfile::tempdir_in(stage.path(""))?.keep();
            self.intake.freeze(true)?;
            for file in std::fs::read_dir(self.data(stage))? {
                let file = file?;
                std::fs::copy(file.path(), data.join(file.file_name()))?;
            }
            self.intake.freeze(false)?;
        }
        Ok(Arc::new(SqliteStore::open(&data, &StoreSettings::default())?))
    }
}

fn table<'a>(parent: &'a mut Table, key: &str) -> &'a mut Table {
    let value = parent.entry(key).or_insert_with(|| Table::new().into());
    value.as_table_mut().expect("the configuration was checked when it was read")
}

/// Starts a proxy to the server, and points the configuration at it.
fn interpose(server: Server, config: &mut Table) -> anyhow::Result<Proxy> {
    match server {
        Server::Store => {
            let scylla = table(config, "scylla");
            let hosts = scylla.get("hosts").and_then(Value::as_str).context("no store is named")?;
            let first = hosts.split(',').next().unwrap_or(hosts).trim();
            let has_port = first.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
            let proxy = Proxy::to(if has_port { first.into() } else { format!("{first}:{CQL_PORT}") }, Carries::Bytes)?;
            scylla.insert("hosts".into(), proxy.address().to_string().into());
            Ok(proxy)
        }
        Server::Registry => {
            let kafka = table(config, "kafka");
            let url = kafka.get("registry").and_then(Value::as_str).and_then(|url| url.parse::<url::Url>().ok());
            let mut url =
                url.filter(|url| url.scheme() == "http").ok_or(Needs("--registry, with an http:// address"))?;
            let target = format!("{}:{}", url.host_str().unwrap_or_default(), url.port().unwrap_or(80));
            let proxy = Proxy::to(target, Carries::Bytes)?;
            let moved = url.set_ip_host(proxy.address().ip()).and(url.set_port(Some(proxy.address().port())));
            moved.ok().context("the registry's address has no host")?;
            kafka.insert("registry".into(), url.as_str().into());
            Ok(proxy)
        }
    }
}
