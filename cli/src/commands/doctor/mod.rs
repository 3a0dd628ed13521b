//! `gapless doctor`
//! - It changes nothing, unless it is asked to measure a broker's queue.
//! - What cannot be checked is reported as unknown, never as well.

mod broker;
mod certificates;
mod findings;
#[cfg(feature = "cluster")]
mod kafka;
mod machine;
#[cfg(feature = "cluster")]
mod store;

use std::{io::Write, net::SocketAddr, path::PathBuf};

use gapless_bridge::access::Gate;
use gapless_consumer::Memory;
use gapless_model::Timestamp;
use gapless_mqtt::ClientOptions;

use self::findings::{Findings, Level};
use crate::{
    Outcome,
    config::{Config, listen_address},
    decoding::DecodingArgs,
    intake::BrokerArgs,
    print,
};

#[derive(clap::Args)]
#[command(after_help = "It checks each server that is named. The exit status is 1 if anything fails.")]
pub(crate) struct Args {
    /// The directory of a standalone store
    #[arg(long, env = "GAPLESS_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    #[cfg(feature = "cluster")]
    #[command(flatten)]
    kafka: crate::cluster::KafkaArgs,
    #[cfg(feature = "cluster")]
    #[command(flatten)]
    scylla: crate::cluster::ScyllaArgs,
    /// The address that a bridge would listen on
    #[arg(long, env = "GAPLESS_MQTT", value_name = "ADDR", value_parser = listen_address)]
    mqtt: Option<SocketAddr>,
    #[command(flatten)]
    broker: BrokerArgs,
    /// Find whether the broker keeps this many messages for a client that is away, by publishing them. Subscribers to #
    /// get them too, so do it before going live
    #[arg(long, value_name = "MESSAGES")]
    try_queue: Option<usize>,
    #[command(flatten)]
    decoding: DecodingArgs,
}

pub(super) async fn run(args: Args, config: &Config, json: bool) -> anyhow::Result<Outcome> {
    let mut findings = Findings::default();
    let filters = findings.about("configuration").or_fail("settings", check_settings(&args, config));
    if filters.is_some() {
        findings.add(Level::Ok, "settings", "they can be used");
    }
    if let Some(address) = args.mqtt.or(config.mqtt.listen) {
        let gate = config.security.credentials().and_then(|known| Gate::new(&config.security.listener, known, address));
        if findings.or_fail("listener", gate).is_some() {
            findings.add(Level::Ok, "listener", format!("it may listen on {address}"));
        }
    }
    certificates::check(&mut findings, &config.security, Timestamp::now());
    machine::check_clock(findings.about("this machine"));
    let mut servers = 0;
    if let Some(directory) = args.data.as_ref().or(config.data.as_ref()) {
        servers += 1;
        machine::check_directory(findings.about(directory.display()), directory, &config.store);
    }
    #[cfg(feature = "cluster")]
    {
        if args.kafka.hosts.is_given(config) {
            servers += 1;
            if let Some(settings) = findings.about("Kafka").or_fail("settings", args.kafka.settings(config)) {
                kafka::check(&mut findings, &settings).await;
            }
        }
        if args.scylla.hosts.is_given(config) {
            servers += 1;
            store::check(&mut findings, &args.scylla.settings(config)?, &config.store).await;
        }
    }
    if let Some(url) = args.broker.url(config)? {
        servers += 1;
        let options = ClientOptions { version: config.mqtt.version, ..ClientOptions::passing(url, "doctor") };
        broker::check(findings.about(&options.url), &options, &filters.unwrap_or_default(), args.try_queue).await;
    } else {
        anyhow::ensure!(args.try_queue.is_none(), "--try-queue needs --broker URL");
    }
    if servers == 0 {
        let next = "none is named; give --config FILE, or --data, --kafka, --scylla or --broker";
        findings.about("configuration").add(Level::Unknown, "servers", next);
    }
    let mut out = print::stdout();
    findings.print(&mut out, json)?;
    out.flush()?;
    Ok(if findings.has_failure() { Outcome::Finding } else { Outcome::Success })
}

/// Gives every topic filter that a bridge would subscribe to.
fn check_settings(args: &Args, config: &Config) -> anyhow::Result<Vec<String>> {
    Memory::new(config.dedup).map_err(anyhow::Error::msg)?;
    crate::console::prepare(config)?;
    let decoder = args.decoding.decoder(config)?;
    match args.broker.shards(config, vec![], &decoder)? {
        Some(_) => Ok(config.mqtt.shards.iter().flat_map(|shard| shard.subscribe.clone()).collect()),
        None => args.broker.filters(config, &decoder),
    }
}
