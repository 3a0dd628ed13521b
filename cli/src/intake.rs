//! The ways in that `standalone` and `bridge` share.

use std::{net::SocketAddr, sync::Arc};

use gapless_bridge::{Gateways, Onward, Shards, access::Gate};
use gapless_decode::Decoder;
use gapless_model::{Downlink, Sink, Timestamp};
use gapless_mqtt::{BrokerUrl, ClientOptions};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::{
    config::{Config, listen_address},
    decoding::DecodingArgs,
    service::bind,
};

#[derive(clap::Args)]
pub(crate) struct BrokerArgs {
    /// Subscribe to this broker: mqtt[s]://[USER:PASSWORD@]HOST:PORT
    #[arg(long, env = "GAPLESS_BROKER", value_name = "URL", hide_env_values = true)]
    broker: Option<String>,
    /// A topic filter to subscribe to; may be repeated [default: the mappings' topics or, with no mapping, #]
    #[arg(long, env = "GAPLESS_SUBSCRIBE", value_name = "FILTER")]
    subscribe: Vec<String>,
}

impl BrokerArgs {
    pub(crate) fn url(&self, config: &Config) -> anyhow::Result<Option<BrokerUrl>> {
        Ok(config.broker(self.broker.clone())?)
    }

    pub(crate) fn filters(&self, config: &Config, decoder: &Decoder) -> anyhow::Result<Vec<String>> {
        let named = if self.subscribe.is_empty() { &config.mqtt.subscribe } else { &self.subscribe };
        gapless_bridge::filters(named.clone(), decoder).map_err(anyhow::Error::msg)
    }

    /// The configuration's shards, if it has any.
    pub(crate) fn shards(
        &self,
        config: &Config,
        held: Vec<String>,
        decoder: &Decoder,
    ) -> anyhow::Result<Option<Shards>> {
        if config.mqtt.shards.is_empty() && held.is_empty() {
            return Ok(None);
        }
        let shards = Shards::new(config.mqtt.shards.clone(), held, decoder).map_err(anyhow::Error::msg)?;
        anyhow::ensure!(self.url(config)?.is_some(), "[[mqtt.shard]] needs --broker URL");
        let is_alone = self.subscribe.is_empty() && config.mqtt.subscribe.is_empty();
        anyhow::ensure!(is_alone, "with [[mqtt.shard]], every topic filter goes in a shard; leave out --subscribe");
        Ok(Some(shards))
    }
}

#[derive(clap::Args)]
pub(crate) struct IntakeArgs {
    /// Listen for devices on this address. Off loopback it needs [security.listener]
    #[arg(long, env = "GAPLESS_MQTT", value_name = "ADDR", value_parser = listen_address)]
    mqtt: Option<SocketAddr>,
    #[command(flatten)]
    broker: BrokerArgs,
    /// Names the session that the broker keeps for us; each process needs its own [default: gapless-COMMAND]
    #[arg(long, env = "GAPLESS_CLIENT_ID", value_name = "ID")]
    client_id: Option<String>,
    /// A [[mqtt.shard]] for this process to hold; may be repeated [default: all of them]
    #[arg(long, env = "GAPLESS_SHARD", value_name = "NAME", value_delimiter = ',')]
    shard: Vec<String>,
    #[command(flatten)]
    decoding: DecodingArgs,
}

/// The ways in, checked and bound, and waiting for a sink.
pub(crate) struct Intake {
    decoder: Arc<Decoder>,
    gateways: Gateways,
    listener: Option<(TcpListener, Gate)>,
    subscription: Option<(ClientOptions, Vec<String>)>,
    shards: Option<Shards>,
}

impl IntakeArgs {
    /// With neither an address nor a broker, it listens on `usual`.
    pub(crate) fn prepare(self, config: &Config, command: &str, usual: Option<SocketAddr>) -> anyhow::Result<Intake> {
        let decoder = Arc::new(self.decoding.decoder(config)?);
        let filters = self.broker.filters(config, &decoder)?;
        let shards = self.broker.shards(config, self.shard, &decoder)?;
        let client_id =
            self.client_id.or(config.mqtt.client_id.clone()).unwrap_or_else(|| format!("gapless-{command}"));
        let options = |url| ClientOptions { url, client_id, persistent: true, version: config.mqtt.version };
        let subscription = self.broker.url(config)?.map(|url| (options(url), filters));
        anyhow::ensure!(subscription.is_some() || self.broker.subscribe.is_empty(), "--subscribe needs --broker URL");
        let address = self.mqtt.or(config.mqtt.listen).or(usual.filter(|_| subscription.is_none()));
        anyhow::ensure!(
            address.is_some() || subscription.is_some(),
            "give --mqtt ADDR to listen, or --broker URL to subscribe"
        );
        let listen = |address| {
            let gate = Gate::new(&config.security.listener, config.security.credentials()?, address)?;
            anyhow::Ok((bind(address, "--mqtt")?, gate))
        };
        let listener = address.map(listen).transpose()?;
        Ok(Intake { decoder, gateways: Gateways::default(), listener, subscription, shards })
    }
}

impl Intake {
    /// The way to the gateways that come in here.
    pub(crate) fn downlink(&self) -> Arc<dyn Downlink> {
        Arc::new(self.gateways.switchboard.clone())
    }

    pub(crate) fn decoder(&self) -> Arc<Decoder> {
        self.decoder.clone()
    }

    /// Has gateways' answers to reconciliation passed on there.
    pub(crate) fn pass_answers_to(&mut self, answers: Arc<dyn Downlink>) {
        self.gateways.answers = Some(answers);
    }

    /// Turns commands on: replies to them go here.
    pub(crate) fn pass_replies(&mut self, signals: Arc<dyn Downlink>) {
        self.gateways.replies = Some(signals);
    }

    /// Runs until `stop`, and until all that came in has reached the sink.
    pub(crate) async fn run(self, sink: Arc<dyn Sink>, stop: CancellationToken) -> anyhow::Result<()> {
        let clock =
            async || Timestamp::now().is_from_a_set_clock().then_some(()).ok_or("this machine's clock is not set");
        if stop.run_until_cancelled(gapless_service::retry::forever("clock", clock)).await.is_none() {
            return Ok(());
        }
        let onward = Onward { decoder: self.decoder, sink, gateways: Some(self.gateways) };
        let mut ways = tokio::task::JoinSet::new();
        if let Some((listener, gate)) = self.listener {
            info!("listening for MQTT on {}", listener.local_addr()?);
            ways.spawn(gapless_bridge::listen(listener, gate, onward.clone(), stop.clone()));
        }
        if let Some((options, filters)) = self.subscription {
            gapless_service::health::starting("broker");
            match self.shards {
                Some(shards) => ways.spawn(shards.subscribe(options, onward, stop)),
                None => ways.spawn(gapless_bridge::subscribe(options, filters, onward, stop)),
            };
        }
        gapless_service::health::works("process");
        ways.join_all().await;
        Ok(())
    }
}
