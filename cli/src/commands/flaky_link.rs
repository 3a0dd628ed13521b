//! `gapless flaky-link`: a bad link, to rehearse on. It passes MQTT between gateways and the centre.

use std::{net::SocketAddr, time::Duration};

use anyhow::Context;
use gapless_mqtt::{Connection, Error, Packet, QoS};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::{sleep, timeout},
};
use tracing::{debug, info};

use super::simulate::within;
use crate::{
    config::{Config, listen_address, secret},
    service::{ServiceArgs, bind},
};

const CONNECTIONS_MAX: usize = 1024;
/// With this much unsent to one side, the other is not read.
const UNSENT_BYTES_MAX: usize = 1 << 20;
const HANDSHAKE: Duration = Duration::from_secs(10);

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
    #[command(flatten)]
    loss: Loss,
    #[command(flatten)]
    service: ServiceArgs,
}

#[derive(Clone, Copy, clap::Args)]
struct Loss {
    /// The share of messages to the centre that are lost, from 0 to 1
    #[arg(long, default_value_t = 0.0, value_name = "SHARE", value_parser = |text: &str| within(text, 0.0, 1.0))]
    lose_uplink: f64,
    /// The share of messages from the centre that are lost, from 0 to 1
    #[arg(long, default_value_t = 0.0, value_name = "SHARE", value_parser = |text: &str| within(text, 0.0, 1.0))]
    lose_downlink: f64,
}

pub(super) async fn run(args: Args, config: &Config) -> anyhow::Result<()> {
    let centre: gapless_mqtt::BrokerUrl = secret("--broker", Some(args.broker))?.context("give --broker URL")?;
    // It would open a listener on loopback, which asks for no credentials, to the network.
    anyhow::ensure!(args.mqtt.ip().is_loopback(), "flaky-link listens only on loopback; run it on the gateway");
    anyhow::ensure!(!centre.is_tls(), "flaky-link reads the messages that it passes, so it cannot carry TLS");
    let (centre, stop) = (centre.address(), args.service.start(config, 0)?);
    let cycles = async {
        loop {
            let listener = bind(args.mqtt, "--mqtt")?;
            gapless_service::health::works("process");
            info!("the link is up");
            if let Ok(Err(error)) =
                timeout(args.up_for.unwrap_or(Duration::MAX), serve(listener, &centre, args.loss)).await
            {
                return Err(error).context("cannot accept a connection");
            }
            info!("the link is down for {}", humantime::format_duration(args.down_for));
            sleep(args.down_for).await;
        }
    };
    stop.run_until_cancelled(cycles).await.unwrap_or(Ok(()))
}

/// Dropping it cuts every connection.
async fn serve(listener: TcpListener, centre: &str, loss: Loss) -> std::io::Result<()> {
    let mut connections = JoinSet::new();
    loop {
        let ((gateway, _), centre) = (listener.accept().await?, centre.to_owned());
        while connections.try_join_next().is_some() {}
        if connections.len() < CONNECTIONS_MAX {
            connections.spawn(async move {
                relay(gateway, &centre, loss).await.inspect_err(|error| debug!(%error, "a connection has ended"))
            });
        }
    }
}

async fn relay(gateway: TcpStream, centre: &str, loss: Loss) -> Result<(), Error> {
    let centre = TcpStream::connect(centre).await?;
    gateway.set_nodelay(true).and(centre.set_nodelay(true))?;
    let mut gateway = Connection::new(gateway, None);
    let connect = gateway.receive(HANDSHAKE).await?;
    let mut centre = Connection::new(centre, gateway.version());
    centre.queue(connect)?;
    let error = loop {
        pass(&mut gateway, &mut centre, loss.lose_uplink, "uplink")?;
        pass(&mut centre, &mut gateway, loss.lose_downlink, "downlink")?;
        let [up, down] = [&centre, &gateway].map(|to| to.unsent_bytes() < UNSENT_BYTES_MAX);
        if let Err(error) =
            tokio::select! { moved = gateway.exchange(up) => moved, moved = centre.exchange(down) => moved }
        {
            break error;
        }
    };
    tokio::join!(gateway.close(), centre.close());
    Err(error)
}

fn pass(
    from: &mut Connection<TcpStream>,
    to: &mut Connection<TcpStream>,
    share_lost: f64,
    way: &'static str,
) -> Result<(), Error> {
    while let Some(packet) = from.next_packet()? {
        match packet {
            Packet::Publish(publish) if publish.qos == QoS::AtMostOnce && fastrand::f64() < share_lost => {
                metrics::counter!("gapless_flaky_link_lost_total", "way" => way).increment(1);
            }
            packet => to.queue(packet)?,
        }
    }
    Ok(())
}
