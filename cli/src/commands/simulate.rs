//! `gapless simulate`

use std::{io::Write, time::Duration};

use anyhow::Context;
use gapless_model::Timestamp;
use gapless_mqtt::{ClientOptions, Publisher};
use tokio::time::Instant;

use crate::{
    config::Config,
    print,
    simulation::{Faults, Plant, Simulation},
};

const WINDOW: u16 = 8192;

#[derive(clap::Args)]
#[command(after_help = "With --json, the readings are printed and not published.")]
pub(crate) struct Args {
    /// Publish to this broker or listener [default: mqtt://127.0.0.1:1883]
    #[arg(long, env = "GAPLESS_BROKER", value_name = "URL", hide_env_values = true)]
    broker: Option<String>,
    /// The size of the wind farm
    #[arg(long, default_value_t = 50, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    turbines: u32,
    /// A fleet of this many cold-store sensors, in place of the wind farm
    #[arg(long, visible_alias = "devices", value_name = "N", conflicts_with = "turbines")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    fleet: Option<u32>,
    /// Readings a second from each device [default: 20 for turbines, 0.1 for a fleet]
    #[arg(long, value_name = "HZ", value_parser = |text: &str| within(text, 1e-5, 1e4))]
    rate: Option<f64>,
    /// Stop after this long, such as 10m [default: at Ctrl-C]
    #[arg(long, value_parser = humantime::parse_duration)]
    duration: Option<Duration>,
    /// Send the readings of the past --duration as fast as they are taken
    #[arg(long, requires = "duration")]
    backlog: bool,
    /// The share of readings that are sent twice, from 0 to 1
    #[arg(long, default_value_t = 0.0, value_name = "SHARE", value_parser = |text: &str| within(text, 0.0, 1.0))]
    duplicates: f64,
    /// The share of readings that are held back for up to a minute, from 0 to 1
    #[arg(long, default_value_t = 0.0, value_name = "SHARE", value_parser = |text: &str| within(text, 0.0, 1.0))]
    late: f64,
    /// The same seed gives the same values
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

pub(super) fn within(text: &str, least: f64, most: f64) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|number| (least..=most).contains(number))
        .ok_or(format!("give a number from {least} to {most}"))
}

pub(super) async fn run(args: Args, config: &Config, json: bool) -> anyhow::Result<()> {
    let (plant, usual_rate) =
        args.fleet.map_or_else(|| (Plant::wind_farm(args.turbines), 20.0), |size| (Plant::fleet(size), 0.1));
    let period = Duration::from_secs_f64(1.0 / args.rate.unwrap_or(usual_rate));
    let (now, began) = (Timestamp::now().floor(Duration::from_millis(1)), Instant::now());
    let start = if args.backlog { now.minus(args.duration.unwrap_or_default()) } else { now };
    let end = args.duration.map_or(Timestamp::MAX, |duration| start.plus(duration));
    let mut simulation =
        Simulation::new(plant, start..end, period, Faults { duplicates: args.duplicates, late: args.late }, args.seed);

    let (stop, mut out) = (gapless_service::shutdown::on_signal()?, print::stdout());
    let mut publisher = if json { None } else { Some(connect(args.broker, config).await?) };
    while let Some((due, message)) = simulation.next_message() {
        let due = began + due.since(now);
        if due > Instant::now() && !stop.is_cancelled() {
            out.flush()?;
            match &mut publisher {
                Some(publisher) => stop.run_until_cancelled(publisher.run_until(due)).await,
                None => stop.run_until_cancelled(tokio::time::sleep_until(due)).await,
            };
        }
        if stop.is_cancelled() {
            simulation.end();
        }
        match &mut publisher {
            Some(publisher) => publisher.publish(format!("gapless/readings/{}", message.device), message.payload).await,
            None => writeln!(out, "{}", message.payload)?,
        }
    }
    if let Some(publisher) = &mut publisher {
        publisher.flush().await;
    }
    out.flush()?;
    eprintln!("{} in {:.1?}", simulation.counts, began.elapsed());
    Ok(())
}

async fn connect(broker: Option<String>, config: &Config) -> anyhow::Result<Publisher> {
    let own_listener = || config.mqtt.listen.map_or("127.0.0.1:1883".into(), |address| address.to_string());
    let broker = broker.or_else(|| config.mqtt.broker.is_none().then(own_listener));
    let url = config.broker(broker)?.expect("a flag, the file or the listener has named one");
    let cannot = format!("cannot connect to {url} (start `gapless standalone` first, or name another with --broker)");
    Publisher::connect(ClientOptions::passing(url, "simulate"), WINDOW).await.context(cannot)
}
