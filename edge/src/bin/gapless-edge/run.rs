//! `gapless-edge run`.

use std::{
    net::SocketAddr,
    num::{NonZeroU64, NonZeroUsize},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use anyhow::Context as _;
use bytesize::ByteSize;
use gapless_decode::Decoder;
use gapless_edge::{
    Backfill, Edge, Limits, Policy, Settings,
    sources::{self, Context},
};
use gapless_security::Secrets;
use gapless_service::config::{listen_address, secret};
use tokio::task::JoinSet;

use crate::{Config, Outcome};

const USUAL_HTTP_PORT: u16 = 8083;
/// A source that a full spool holds up is not waited for longer than this. It has acknowledged nothing that is not stored.
const SOURCES_STOP_WITHIN: Duration = Duration::from_secs(4);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// This gateway's name, which no other gateway may have
    #[arg(long, env = "GAPLESS_ID", value_name = "NAME")]
    id: Option<String>,
    /// The centre, or a broker that it subscribes to: mqtt[s]://HOST:PORT
    #[arg(long, env = "GAPLESS_BROKER", value_name = "URL", hide_env_values = true)]
    broker: Option<String>,
    /// The directory that `gapless credentials issue --out` wrote, in place of [security.broker]
    #[arg(long, value_name = "DIR")]
    secrets: Option<PathBuf>,
    /// Read JSON Lines from standard input, and keep running when it ends
    #[arg(long)]
    stdin: bool,
    /// Put this before every device's name, such as site-a/
    #[arg(long, env = "GAPLESS_DEVICE_PREFIX", value_name = "TEXT")]
    device_prefix: Option<String>,
    /// The most disk that the spool takes [default: 1GiB]
    #[arg(long, env = "GAPLESS_SPOOL_SIZE_MAX", value_name = "SIZE")]
    spool_size_max: Option<ByteSize>,
    /// What to do when unconfirmed readings fill the spool [default: refuse]
    #[arg(long, env = "GAPLESS_WHEN_FULL", value_name = "POLICY")]
    when_full: Option<Policy>,
    /// Send the backlog at no more readings a second than this
    #[arg(long, env = "GAPLESS_BACKFILL_READINGS", value_name = "COUNT")]
    backfill_readings: Option<NonZeroU64>,
    /// Send the backlog at no more bytes a second than this, such as 64kB
    #[arg(long, env = "GAPLESS_BACKFILL_BYTES", value_name = "SIZE")]
    backfill_bytes: Option<ByteSize>,
    /// Fix how many readings may be unconfirmed at once [default: follow the receipts]
    #[arg(long, env = "GAPLESS_BACKFILL_WINDOW", value_name = "COUNT")]
    backfill_window: Option<NonZeroUsize>,
    /// Where to serve /metrics, /healthz and /readyz [default: loopback, on the port that is logged at the start]
    #[arg(long, env = "GAPLESS_HTTP", value_name = "ADDR", value_parser = listen_address)]
    http: Option<SocketAddr>,
}

impl Args {
    fn settings(&self, config: &Config, spool: PathBuf) -> anyhow::Result<Settings> {
        let (id, broker) = (self.id.clone(), secret("--broker", self.broker.clone())?);
        let id = id.or(config.id.clone()).context("the gateway has no name: give --id NAME")?;
        let broker = broker.or(config.broker.clone()).context("no centre is named: give --broker mqtt://HOST:PORT")?;
        let secrets = self.secrets.as_ref().map(|directory| Secrets::in_directory("broker", directory)).transpose()?;
        Ok(Settings {
            id,
            spool,
            broker: broker.secured(secrets.as_ref().unwrap_or(&config.security.broker))?,
            device_prefix: self.device_prefix.clone().or(config.device_prefix.clone()).unwrap_or_default(),
            limits: Limits {
                size_max: self.spool_size_max.or(config.spool.size_max).unwrap_or(Limits::default().size_max),
                when_full: self.when_full.or(config.spool.when_full).unwrap_or_default(),
            },
            backfill: Backfill {
                readings_per_second: self.backfill_readings.or(config.backfill.readings_per_second),
                bytes_per_second: self.backfill_bytes.or(config.backfill.bytes_per_second),
                window: self.backfill_window.or(config.backfill.window),
            },
            commands: crate::commands::prepare(config)?,
        })
    }
}

pub(crate) fn run(args: Args, config: Config, spool: PathBuf) -> anyhow::Result<Outcome> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let outcome = runtime.block_on(serve(args, config, spool));
    runtime.shutdown_background();
    outcome
}

async fn serve(args: Args, config: Config, spool: PathBuf) -> anyhow::Result<Outcome> {
    let settings = args.settings(&config, spool)?;
    gapless_model::Timestamp::doubt_own_clock();
    let decoder = Arc::new(Decoder::new(&config.mappings, None)?);
    let stop = gapless_service::shutdown::on_signal()?;
    gapless_service::health::starting("link");
    gapless_service::health::starting("sources");
    gapless_service::http::start(args.http.or(config.http), USUAL_HTTP_PORT)?;
    let edge = Edge::start(settings.clone()).await?;

    let context = Context { handle: edge.handle(), decoder, stop: stop.clone() };
    let stdin = args.stdin || config.stdin;
    let mut running: JoinSet<()> = crate::sources::prepare(config, &settings, &context)?.into_iter().collect();
    gapless_service::health::works("sources");
    if stdin {
        running.spawn(sources::stdin::run(std::io::stdin(), context.clone()));
    }

    stop.cancelled().await;
    tokio::time::timeout(SOURCES_STOP_WITHIN, running.join_all()).await.ok();
    edge.stop().await;
    Ok(Outcome::Success)
}
