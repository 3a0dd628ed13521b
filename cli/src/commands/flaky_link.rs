//! `gapless flaky-link`: a bad link, to rehearse on. It passes MQTT between gateways and the centre.

use std::{net::SocketAddr, time::Duration};

use anyhow::Context;
use gapless_drill::faults::{self, Carries, Proxy};
use tokio::time::sleep;
use tracing::info;

use super::simulate::within;
use crate::{
    config::{Config, listen_address, secret},
    service::{ServiceArgs, bind},
};

#[derive(clap::Args)]
#[command(after_help = "Only messages at QoS 0 are lost, which is all that gateways and their receipts use.")]
pub(crate) struct Args {
    /// Listen for gateways on this address
    #[arg(long, value_name = "ADDR", value_parser = listen_address)]
    mqtt: SocketAddr,
    /// The centre's listener, or a broker: mqtt://HOST:PORT
    #[arg(long, value_name = "URL")]
    broker: String,
    /// Drop out after being up this long, such as 20s [default: never]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    up_for: Option<Duration>,
    /// Stay out this long
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration, default_value = "10s")]
    down_for: Duration,
    /// The share of messages to the centre that are lost, from 0 to 1
    #[arg(long, default_value_t = 0.0, value_name = "SHARE", value_parser = |text: &str| within(text, 0.0, 1.0))]
    lose_uplink: f64,
    /// The share of messages from the centre that are lost, from 0 to 1
    #[arg(long, default_value_t = 0.0, value_name = "SHARE", value_parser = |text: &str| within(text, 0.0, 1.0))]
    lose_downlink: f64,
    #[command(flatten)]
    service: ServiceArgs,
}

pub(super) async fn run(args: Args, config: &Config) -> anyhow::Result<()> {
    let centre: gapless_mqtt::BrokerUrl = secret("--broker", Some(args.broker))?.context("give --broker URL")?;
    // It would open a listener on loopback, which asks for no credentials, to the network.
    anyhow::ensure!(args.mqtt.ip().is_loopback(), "flaky-link listens only on loopback; run it on the gateway");
    anyhow::ensure!(!centre.is_tls(), "flaky-link reads the messages that it passes, so it cannot carry TLS");
    let (centre, stop) = (centre.address(), args.service.start(config, 0)?);
    let link = Proxy::start(bind(args.mqtt, "--mqtt")?, centre, Carries::Mqtt)?;
    link.lose(faults::Loss { uplink: args.lose_uplink, downlink: args.lose_downlink });
    gapless_service::health::works("process");
    let cycles = async {
        loop {
            info!("the link is up");
            sleep(args.up_for.unwrap_or(Duration::MAX)).await;
            link.cut();
            info!("the link is down for {}", humantime::format_duration(args.down_for));
            sleep(args.down_for).await;
            link.mend();
        }
    };
    stop.run_until_cancelled(cycles).await.unwrap_or(Ok(()))
}
