//! `gapless decode`

use std::{
    io::{IsTerminal, Read, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;
use gapless_decode::{Decoded, Decoder};
use gapless_model::{Arrival, Message, PAYLOAD_BYTES_MAX, Timestamp};
use gapless_mqtt::{Client, ClientOptions, Packet, QoS, filter};

use crate::{
    Outcome,
    config::Config,
    decoding::DecodingArgs,
    files::{LayoutArgs, Rows},
    intake::BrokerArgs,
    print,
};

#[derive(clap::Args)]
#[command(after_help = "Readings go to stdout as JSON Lines. Refusals go to stderr, and make the exit status 1.")]
pub(crate) struct Args {
    /// A CSV, TSV, JSON Lines or TOA5 file
    #[arg(conflicts_with_all = ["topic", "count", "duration"])]
    file: Option<PathBuf>,
    /// Decode standard input as one payload on this MQTT topic
    #[arg(long)]
    topic: Option<String>,
    #[command(flatten)]
    decoding: DecodingArgs,
    #[command(flatten, next_help_heading = "Live traffic")]
    broker: BrokerArgs,
    /// Stop after this many messages
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// Stop after this long, such as 30s
    #[arg(long, value_parser = humantime::parse_duration)]
    duration: Option<Duration>,
    #[command(flatten, next_help_heading = "Files")]
    layout: LayoutArgs,
}

pub(super) async fn run(args: Args, config: &Config) -> anyhow::Result<Outcome> {
    let mut out = print::stdout();
    let refused = match (&args.file, &args.topic) {
        (Some(path), _) => file(path, &args, config, &mut out),
        (None, Some(topic)) => payload(topic, &args.decoding.decoder(config)?, &mut out),
        (None, None) => preview(&args, config, &mut out).await,
    };
    out.flush()?;
    Ok(if refused? > 0 { Outcome::Finding } else { Outcome::Success })
}

fn file(path: &Path, args: &Args, config: &Config, out: &mut impl Write) -> anyhow::Result<usize> {
    let mut rows = Rows::open(path, &args.layout.options(&args.decoding), args.decoding.register(config)?)?;
    let (mut read, mut refused) = (0, 0);
    while let Some(row) = rows.next().transpose()? {
        match row.reading {
            Ok(reading) => {
                print::json_line(out, &reading)?;
                read += 1;
            }
            Err(refusal) => {
                eprintln!("{}", rows.refusal(row.line, &refusal));
                refused += 1;
            }
        }
    }
    out.flush()?;
    eprintln!("{}: {read} readings, {refused} rows refused; {}", path.display(), rows.layout());
    Ok(refused)
}

fn payload(topic: &str, decoder: &Decoder, out: &mut impl Write) -> anyhow::Result<usize> {
    if std::io::stdin().is_terminal() {
        eprintln!("type the payload, then Ctrl-D");
    }
    let mut payload = vec![];
    std::io::stdin().take(PAYLOAD_BYTES_MAX as u64 + 1).read_to_end(&mut payload)?;
    show(decoder, topic, &payload, false, out)
}

/// Listens at QoS 0 on a clean session and publishes nothing, so the broker and its devices stay as they were.
async fn preview(args: &Args, config: &Config, out: &mut impl Write) -> anyhow::Result<usize> {
    let url =
        args.broker.url(config)?.context("give a FILE, or --topic TOPIC with a payload on stdin, or --broker URL")?;
    let decoder = args.decoding.decoder(config)?;
    let filters = args.broker.filters(config, &decoder)?;
    let options = ClientOptions { version: config.mqtt.version, ..ClientOptions::passing(url, "decode") };
    let stop = gapless_service::shutdown::on_signal()?;
    let mut client = Client::connect(&options).await.with_context(|| format!("cannot connect to {}", options.url))?;
    client.subscribe(&filter::disjoint(&filters), QoS::AtMostOnce)?;
    let mut time_is_up = std::pin::pin!(tokio::time::sleep(args.duration.unwrap_or(Duration::MAX)));
    let (mut left, mut refused) = (args.count.unwrap_or(u64::MAX), 0);
    while left > 0 {
        match client.next_packet()? {
            Some(Packet::Publish(publish)) if filters.iter().any(|wanted| filter::matches(wanted, &publish.topic)) => {
                refused += show(&decoder, &publish.topic, &publish.payload, publish.retain, out)?;
                left -= 1;
            }
            Some(Packet::SubscribeAck(_)) => eprintln!("subscribed to {} on {}", filters.join(" and "), options.url),
            Some(_) => {}
            None => {
                out.flush()?;
                tokio::select! {
                    () = stop.cancelled() => break,
                    () = &mut time_is_up => break,
                    moved = client.exchange(true) => moved.with_context(|| format!("lost {}", options.url))?,
                }
            }
        }
    }
    client.close().await;
    Ok(refused)
}

/// Prints one message's readings, and returns how many refusals it had.
fn show(decoder: &Decoder, topic: &str, payload: &[u8], retained: bool, out: &mut impl Write) -> anyhow::Result<usize> {
    let (arrival, mut decoded) = (Arrival { at: Timestamp::now(), nonce: fastrand::i64(..) }, Decoded::default());
    decoder.decode(&Message { topic, payload, arrival, redelivered: false, retained }, &mut decoded);
    decoded.batch.readings.iter().try_for_each(|reading| print::json_line(out, reading))?;
    let topic = print::printable(topic);
    for item in &decoded.batch.refused {
        eprintln!("{topic}: {}: {}", item.refusal.reason, print::printable(&item.refusal.cause));
    }
    if decoded.ignored > 0 {
        eprintln!(
            "{topic}: {}",
            if retained { "retained, and holds no reading with a time" } else { "holds no reading" }
        );
    }
    Ok(decoded.batch.refused.len())
}
